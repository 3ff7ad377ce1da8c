"""Making a fit longer."""

import contextlib
import functools
import math
import re
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor
from typing import Any

import cloudpickle
import numpy as np
import pymc as pm
import xarray as xr
from pymc.stats.convergence import log_warnings, run_convergence_checks
from pytensor.graph import graph_replace
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from .._interrupts import deferred_interrupts
from .._posterior.checks import warn_of_faults
from .._posterior.selection import summarise
from .._posterior.statistics import own_statistics
from .._posterior.trace import Fitted, find_ensemble
from .._pymc.forest_rv import declared_ensembles, forest_values
from .._validation import check_integer, check_real, listing, warn
from .belonging import check_belongs
from .continuation import Bookmark, Recipe, Runner, run_packed
from .jobs import run_jobs
from .joining import check_variables, joined

type Advance = Callable[[list[Bookmark], int], list[tuple[xr.DataTree, Bookmark]]]

MOST_DRAWS = 10_000  # that `mcse` adds to a chain, unless `draws` says otherwise
# After a round all chains have one length again. Rounds start at this many draws, and double
# until one takes this many seconds. Their lengths do not change the draws.
_ROUND = 50
_LONG_ROUND = 10.0
_MARGIN = 1.2  # on the length that should reach `mcse`, so that luck seldom ends a run
_GROUPS_THAT_GROW = ("posterior", "sample_stats")


def extend(
    idata: xr.DataTree,
    model: pm.Model | None = None,
    *,
    draws: int | None = None,
    mcse: float | None = None,
    tune: int = 300,
    random_seed: int | None = None,
    cores: int = 1,
    executor: Executor | None = None,
    progressbar: bool = True,
    compile_kwargs: dict[str, Any] | None = None,
    **step_kwargs: Any,
) -> xr.DataTree:
    """Continue every chain of a fit, and return a longer trace that begins with the old draws.

    An interrupt or an error returns the draws so far, less at most 50 or about 20 seconds' worth.
    The log-likelihood is computed again if `idata` has it. Predictions are left out, with a
    warning.

    Parameters
    ----------
    idata : DataTree
        A fit with all its free variables, perhaps loaded from disk. It is not changed.
    model : Model, optional
        The model of the fit, or one built in the same way. By default, the one in context. One
        with other data, priors or likelihood is refused.
    draws : int, optional
        The draws to add to each chain. With `mcse` it is the most to add, by default 10,000.
    mcse : float, optional
        Go on until every `mcse` of `inclusion`, in every ensemble, is at most this.
    tune : int
        Draws that tune the steps again, and are thrown away.
    random_seed : int, optional
        The seed of the first fit may be used again.
    cores : int
        How many processes run the chains, if there is no `executor`.
    executor : concurrent.futures.Executor, optional
        Runs the chains, with the same result. For Dask, pass ``client.get_executor()``.
    progressbar : bool
    compile_kwargs, **step_kwargs
        As for `pm.sample`, such as ``target_accept=0.9``. Each chain keeps the sweeps
        that it had, unless you pass ``pgbart_gibbs={"sweeps": ...}``.

    Examples
    --------
    >>> longer = pgp.extend(idata, model, draws=50, progressbar=False)
    >>> longer.posterior.sizes["draw"] - idata.posterior.sizes["draw"]
    50
    """
    model = pm.modelcontext(model)
    if draws is None and mcse is None:
        raise ValueError("Give `draws`, `mcse` or both.")
    most = MOST_DRAWS if draws is None else check_integer("draws", draws, 1)
    if mcse is not None:
        mcse = check_real("mcse", mcse, lambda error: 0 < error < 1, "between 0 and 1")
    tune = check_integer("tune", tune, 50)
    cores = check_integer("cores", cores, 1)
    if random_seed is not None:
        random_seed = check_integer("random_seed", random_seed, 0)
    forest_values(None, model)  # which refuses a model with no ensemble
    names = list(declared_ensembles(model))
    old = _finished_part(idata, find_ensemble(idata, names[0]))
    check_variables(old["posterior"].to_dataset(), model)
    fits = [find_ensemble(old, name) for name in names]
    if "target_accept" in step_kwargs:
        target = {"target_accept": step_kwargs.pop("target_accept")}
        step_kwargs["nuts"] = step_kwargs.get("nuts", {}) | target
    statistics = {fitted.name: own_statistics(old, fitted) for fitted in fits}
    sweeps = {name: int(np.nanmax(own.get("sweeps", 0))) for name, own in statistics.items()}
    earlier = {"_recorded": check_belongs(old, model), "_continued": sweeps}
    step_kwargs["pgbart_gibbs"] = step_kwargs.get("pgbart_gibbs", {}) | earlier
    is_zarr = any(name.startswith("sampler_0__") for name in old.get("sample_stats") or ())
    recipe = Recipe(model, list(old.posterior), is_zarr, tune, step_kwargs, compile_kwargs)
    bookmarks = _last_draws(old, model, random_seed)
    rounds: list[Sequence[xr.DataTree]] = []

    def so_far() -> xr.DataTree:
        return joined(old, rounds) if rounds else old

    bar = Progress(
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        console=Console(),
        auto_refresh=False,
        disable=not progressbar,
    )
    try:
        with bar, _advancing(recipe, executor, min(cores, len(bookmarks))) as advance:
            task = bar.add_task("Draws")
            done = 0
            length = _ROUND
            while more := min(_wanted(so_far(), names, mcse) if mcse else most, most - done):
                goal = done + more
                while done < goal:
                    bar.update(task, total=goal, completed=done, refresh=True)
                    n_draws = min(length, goal - done)
                    deadline = time.monotonic() + _LONG_ROUND
                    finished = advance(bookmarks, n_draws)
                    bookmarks = [bookmark for _, bookmark in finished]
                    rounds.append([run for run, _ in finished])
                    done += n_draws
                    length = 2 * n_draws if time.monotonic() < deadline else length
                bar.update(task, completed=done, refresh=True)
    except (KeyboardInterrupt, Exception) as error:
        if not rounds and isinstance(error, Exception):
            raise
        warn(f"Sampling was interrupted by {error!r}. The draws so far are kept.")
    with deferred_interrupts(deliver=False):
        result = so_far()
    try:
        _finish(result, idata, model, names, mcse)
    except (KeyboardInterrupt, Exception) as error:
        warn(f"The draws are kept, but {error!r} stopped their log-likelihood and their checks.")
    return result


def _finished_part(idata: xr.DataTree, fitted: Fitted) -> xr.DataTree:
    """Return the draws that all chains have, without the groups that would not grow with them."""
    result = idata.copy()
    for group in idata.children:
        if group in _GROUPS_THAT_GROW:
            draws = idata[group].to_dataset()
            for dim in {"chain", "draw"} & set(draws.dims):
                draws = draws.isel({dim: draws[dim].isin(fitted.vectors[dim].values).values})
                if draws.indexes[dim].has_duplicates:  # as `xr.concat` leaves them
                    draws = draws.assign_coords({dim: np.arange(draws.sizes[dim])})
            result[group] = draws
        elif "draw" in idata[group].dims and not re.match("warmup_|prior|sample_stats_", group):
            del result[group]
    return result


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


@contextlib.contextmanager
def _advancing(recipe: Recipe, executor: Executor | None, cores: int) -> Iterator[Advance]:
    """Yield a function that makes the same number of draws in each chain."""
    is_here = executor is None and cores == 1
    run = (
        Runner(recipe).run if is_here else functools.partial(run_packed, cloudpickle.dumps(recipe))
    )
    is_given = is_here or executor is not None
    with contextlib.nullcontext(executor) if is_given else ProcessPoolExecutor(cores) as pool:

        def advance(starts: list[Bookmark], n_draws: int) -> list[tuple[xr.DataTree, Bookmark]]:
            jobs = {chain: (start, n_draws) for chain, start in enumerate(starts)}
            outcomes = dict(run_jobs(run, jobs, pool))
            if errors := [each for each in outcomes.values() if isinstance(each, Exception)]:
                raise errors[0]
            return [outcomes[chain] for chain in jobs]

        yield advance


def _largest_mcse(idata: xr.DataTree, names: list[str]) -> float:
    """Return it, or infinity if the chains are too short to have one."""
    errors = [summarise(find_ensemble(idata, name))[0]["mcse"].max(skipna=False) for name in names]
    return float(np.nan_to_num(np.max(errors), nan=np.inf))


def _wanted(idata: xr.DataTree, names: list[str], mcse: float) -> int:
    """Return the draws that should reach a precision, but no more than would double the chains."""
    n_draws: int = idata.posterior.sizes["draw"]
    excess = _largest_mcse(idata, names) / mcse
    if excess <= 1:
        return 0
    return _ROUND * math.ceil(n_draws * min(_MARGIN * excess * excess - 1, 1) / _ROUND)


def _finish(
    result: xr.DataTree, idata: xr.DataTree, model: pm.Model, names: list[str], mcse: float | None
) -> None:
    """Bring back the log-likelihood, and warn of all that is still wrong."""
    dropped = [group for group in idata.children if group not in result.children]
    if "log_likelihood" in dropped:
        terms = list(idata.log_likelihood.data_vars)
        if observed := [rv.name for rv in model.observed_RVs if rv.name in terms]:
            pm.compute_log_likelihood(result, var_names=observed, model=model, progressbar=False)
        dropped.remove("log_likelihood")
        dropped += [f"log_likelihood/{name}" for name in terms if name not in observed]
    if dropped:
        warn(f"The longer trace leaves out {listing(dropped)}. Compute them again from it.")
    if mcse and (largest := _largest_mcse(result, names)) > mcse:
        warn(
            f"The largest `mcse` is still {largest:.2g}, above the {mcse} that was asked for. "
            "Extend the result again, or raise `draws`, which is the limit."
        )
    for name in names:
        warn_of_faults(result, find_ensemble(result, name))
    log_warnings(run_convergence_checks(result, model))
