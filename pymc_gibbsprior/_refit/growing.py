"""A trace that gains draws and chains, and that is whole whenever it is interrupted."""

import contextlib
import functools
import itertools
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
from .._posterior.progress import advance
from .._validation import warn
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
    is_new: bool = False  # the model, so that its steps must give their errors and warnings here
    _function: Callable[..., Run] | None = None
    _at_once: int | None = None

    def run(
        self, starts: Mapping[int, Bookmark], n_draws: int, show: Callable[[float], None]
    ) -> Iterator[tuple[int, Run]]:
        """Yield each chain's number and run, as they finish. Raise any error only after that.

        `show` is given the share that is done: after each draw here, or after each run elsewhere.
        """
        function = self._function = self._function or self._prepare(len(starts))
        total = sum(n_draws + self.recipe.tune * (not s.sampling_state) for s in starts.values())
        made = itertools.count(1)
        tick = [lambda: show(next(made) / total)] if self.executor is None else []
        jobs = {chain: (start, n_draws, *tick) for chain, start in starts.items()}
        outcomes, errors = run_jobs(function, jobs, self.executor, self._at_once), []
        with contextlib.closing(outcomes):
            for n_done, (chain, outcome) in enumerate(outcomes, 1):
                show(n_done / len(jobs))
                if isinstance(outcome, Exception):
                    errors.append(outcome)
                else:
                    yield chain, outcome
        if errors:
            raise errors[0]

    def _prepare(self, n_chains: int) -> Callable[..., Run]:
        cores = min(self.cores or joblib.cpu_count(), n_chains)
        if self.executor is None and cores == 1:
            return Runner(self.recipe).run
        if self.is_new:
            Runner(self.recipe)
        if self.executor is None:
            self._at_once = cores
            self.executor = self.stack.enter_context(ProcessPoolExecutor(cores))
        return functools.partial(run_packed, cloudpickle.dumps(self.recipe))


@dataclass
class Growing:
    """A trace, which may be empty at first, and where each of its chains stands."""

    trace: xr.DataTree
    model: pm.Model
    seed: int | None
    continuing: Workers
    starting: Workers
    bar: Progress
    _bookmarks: list[Bookmark] = field(init=False)

    def __post_init__(self) -> None:
        self._bookmarks = _last_draws(self.trace, self.model, self.seed) if all(self.shape) else []
        self._round = ROUND

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of chains and of draws."""
        sizes = self.trace["posterior"].sizes if self.trace.children else {}
        return sizes.get("chain", 0), sizes.get("draw", 0)

    def add_draws(self, n_draws: int) -> None:
        """Make every chain longer. An interrupt keeps the rounds that all have finished."""
        rounds: list[Sequence[xr.DataTree]] = []
        show, done = advance(self.bar, f"{n_draws} more draws in each chain"), 0

        def show_round(share: float) -> None:
            show((done + share * length) / n_draws)

        with self._keeping(lambda: joined(self.trace, rounds, "draw") if rounds else self.trace):
            while length := min(self._round, n_draws - done):
                deadline = time.monotonic() + _LONG_ROUND
                starts = dict(enumerate(self._bookmarks))
                runs = dict(self.continuing.run(starts, length, show_round))
                self._bookmarks = [runs[chain][1] for chain in starts]
                rounds.append([runs[chain][0] for chain in starts])
                done += length
                self._round = 2 * length if time.monotonic() < deadline else self._round

    def add_chains(self, n_chains: int, n_draws: int) -> None:
        """Add new chains, of the length of any others. An interrupt keeps the finished ones."""
        first = self.shape[0]
        seeds = np.random.SeedSequence(self.seed, spawn_key=(n_draws, first, 0))
        starts = {
            chain: Bookmark(None, seed)
            for chain, seed in enumerate(seeds.generate_state(n_chains).tolist())
        }
        runs: dict[int, Run] = {}
        show = advance(self.bar, f"{n_chains} new chains of {n_draws} draws")

        def wider() -> xr.DataTree:
            finished = [runs[chain] for chain in sorted(runs)]
            self._bookmarks += [bookmark for _, bookmark in finished]
            base, *new = [self.trace] * bool(first) + [run for run, _ in finished] or [self.trace]
            return joined(base, [new], "chain") if new else base

        start = time.monotonic()
        with self._keeping(wider):
            runs.update(self.starting.run(starts, n_draws, show))
        if not first:  # all the chains have shown their pace
            pace = (n_draws + self.starting.recipe.tune) / (time.monotonic() - start)
            self._round = max(ROUND, int(_LONG_ROUND * pace))

    @contextlib.contextmanager
    def _keeping(self, join: Callable[[], xr.DataTree]) -> Iterator[None]:
        """Take in what has been drawn, and the time that it took, however the block ends."""
        start = time.monotonic()
        try:
            yield
        finally:
            with deferred_interrupts():
                before, self.trace = self.trace, join()
                if self.trace is not before:
                    seconds = before.attrs.get(EXTENDING_TIME, 0.0) + time.monotonic() - start
                    self.trace.attrs = self.trace.attrs | {EXTENDING_TIME: seconds}


def warn_of_interrupt(error: BaseException) -> None:
    """Say that a trace is shorter than was asked for."""
    warn(f"Sampling was interrupted by {error!r}. The draws so far are kept.")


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
