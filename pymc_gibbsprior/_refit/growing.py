"""A trace that gains draws and chains, and that is whole whenever it is interrupted."""

import contextlib
import functools
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor
from dataclasses import dataclass, field

import cloudpickle
import joblib
import numpy as np
import pymc as pm
import xarray as xr
from pytensor.graph import graph_replace
from rich.progress import Progress

from .._interrupts import deferred_interrupts
from .._posterior.agreement import EXTENDING_TIME
from .continuation import Bookmark, Recipe, Runner, run_packed
from .jobs import run_jobs
from .joining import joined

type Run = tuple[xr.DataTree, Bookmark]

# After a round all chains have one length again. Rounds start at this many draws, and double
# until one takes this many seconds. Their lengths do not change the draws.
ROUND = 50
_LONG_ROUND = 10.0


@dataclass
class Workers:
    """Runs chains by one recipe. It compiles, or starts its processes, when first asked."""

    recipe: Recipe
    executor: Executor | None
    cores: int | None  # None for all
    stack: contextlib.ExitStack  # which ends the processes
    _function: Callable[..., Run] | None = None
    _at_once: int | None = None

    def run(self, starts: Mapping[int, Bookmark], n_draws: int) -> Iterator[tuple[int, Run]]:
        """Yield each chain's number and run, as they finish. Raise any error only after that."""
        if self._function is None:
            cores = min(self.cores or joblib.cpu_count(), len(starts))
            if self.executor is None and cores > 1:
                self._at_once = cores
                self.executor = self.stack.enter_context(ProcessPoolExecutor(cores))
            if self.executor is None:
                self._function = Runner(self.recipe).run
            else:
                self._function = functools.partial(run_packed, cloudpickle.dumps(self.recipe))
        jobs = {chain: (start, n_draws) for chain, start in starts.items()}
        outcomes, errors = run_jobs(self._function, jobs, self.executor, self._at_once), []
        with contextlib.closing(outcomes):
            for chain, outcome in outcomes:
                if isinstance(outcome, Exception):
                    errors.append(outcome)
                else:
                    yield chain, outcome
        if errors:
            raise errors[0]


@dataclass
class Growing:
    """A trace, and where each of its chains stands."""

    trace: xr.DataTree
    model: pm.Model
    seed: int | None
    continuing: Workers
    starting: Workers
    bar: Progress
    _bookmarks: list[Bookmark] = field(init=False)

    def __post_init__(self) -> None:
        self._bookmarks = _last_draws(self.trace, self.model, self.seed)
        self._round = ROUND

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of chains and of draws."""
        return self.trace.posterior.sizes["chain"], self.trace.posterior.sizes["draw"]

    def add_draws(self, n_draws: int) -> None:
        """Make every chain longer. An interrupt keeps the rounds that all have finished."""
        rounds: list[Sequence[xr.DataTree]] = []
        task = self.bar.add_task("Draws", total=n_draws)
        done = 0
        with self._keeping(lambda: joined(self.trace, rounds, "draw") if rounds else self.trace):
            while length := min(self._round, n_draws - done):
                deadline = time.monotonic() + _LONG_ROUND
                starts = dict(enumerate(self._bookmarks))
                runs = dict(self.continuing.run(starts, length))
                self._bookmarks = [runs[chain][1] for chain in starts]
                rounds.append([runs[chain][0] for chain in starts])
                done += length
                self._round = 2 * length if time.monotonic() < deadline else self._round
                self.bar.update(task, completed=done, refresh=True)

    def add_chains(self, n_chains: int) -> None:
        """Add chains that start afresh. An interrupt keeps those that have finished."""
        first, n_draws = self.shape
        seeds = np.random.SeedSequence(self.seed, spawn_key=(n_draws, first, 0))
        starts = {
            chain: Bookmark(None, seed)
            for chain, seed in enumerate(seeds.generate_state(n_chains).tolist())
        }
        runs: dict[int, Run] = {}
        task = self.bar.add_task("Chains", total=n_chains)

        def wider() -> xr.DataTree:
            finished = [runs[chain] for chain in sorted(runs)]
            self._bookmarks += [bookmark for _, bookmark in finished]
            return (
                joined(self.trace, [[run for run, _ in finished]], "chain") if runs else self.trace
            )

        with self._keeping(wider):
            for chain, run in self.starting.run(starts, n_draws):
                runs[chain] = run
                self.bar.update(task, completed=len(runs), refresh=True)

    @contextlib.contextmanager
    def _keeping(self, join: Callable[[], xr.DataTree]) -> Iterator[None]:
        """Take in what has been drawn, and the time that it took, however the block ends."""
        self.bar.refresh()
        start = time.monotonic()
        try:
            yield
        finally:
            with deferred_interrupts():
                before, self.trace = self.trace, join()
                if self.trace is not before:
                    seconds = before.attrs.get(EXTENDING_TIME, 0.0) + time.monotonic() - start
                    self.trace.attrs = before.attrs | {EXTENDING_TIME: seconds}


def _last_draws(idata: xr.DataTree, model: pm.Model, seed: int | None) -> list[Bookmark]:
    n_chains, n_draws = (idata.posterior.sizes[dim] for dim in ("chain", "draw"))
    # The length is part of the seed, so that no two stretches of a chain share their numbers.
    seeds = np.random.SeedSequence(seed, spawn_key=(n_draws, n_chains)).generate_state(n_chains)
    # `initvals` would do this, but for the transforms of `pymc.dims`.
    inputs = {rv: rv.type() for rv in model.free_RVs}
    outputs = []
    for rv, given in inputs.items():
        transform = model.rvs_to_transforms[rv]
        value = given if transform is None else transform.forward(given, *rv.owner.inputs)
        outputs.append(graph_replace(value, inputs, strict=False))
    to_point = pm.compile(list(inputs.values()), outputs, mode="FAST_COMPILE")
    bookmarks = []
    for chain, own_seed in enumerate(seeds.tolist()):
        last = idata.posterior.isel(chain=chain, draw=-1)
        values = to_point(*(np.asarray(last[rv.name], rv.dtype) for rv in inputs))
        point = {
            v.name: np.array(x, v.dtype) for v, x in zip(model.value_vars, values, strict=True)
        }
        bookmarks.append(Bookmark(point, own_seed))
    return bookmarks
