"""Adding draws or chains to a fit."""

import contextlib
import math
import re
from concurrent.futures import Executor
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from pymc.stats.convergence import log_warnings, run_convergence_checks

from .._posterior.agreement import doubts_of_probabilities
from .._posterior.checks import warn_of_faults
from .._posterior.precision import Precision, precision_of
from .._posterior.probabilities import probabilities_of
from .._posterior.progress import progress_bar
from .._posterior.statistics import own_statistics
from .._posterior.trace import Fitted, find_ensemble
from .._posterior.usage import read_usage
from .._pymc.forest_rv import declared_ensembles, forest_values
from .._validation import check_integer, check_real, listing, warn
from .belonging import check_belongs
from .continuation import Recipe
from .growing import ROUND, Growing, Workers, warn_of_interrupt
from .joining import check_variables

MOST_DRAWS = 10_000  # that `mcse` adds to a chain, unless `draws` says otherwise
MOST_CHAINS = 60  # that it adds, unless `chains` says otherwise
_USUAL_TUNING = 1000  # of `pm.sample`
_MARGIN = 1.2  # on the size that should reach `mcse`, so that luck seldom ends a run
_GROUPS_THAT_GROW = ("posterior", "sample_stats")


def extend(
    idata: xr.DataTree,
    model: pm.Model | None = None,
    *,
    draws: int | None = None,
    chains: int | None = None,
    mcse: float | None = None,
    tune: int = 300,
    random_seed: int | None = None,
    cores: int | None = None,
    executor: Executor | None = None,
    progressbar: bool = True,
    compile_kwargs: dict[str, Any] | None = None,
    **step_kwargs: Any,
) -> xr.DataTree:
    """Add draws to the chains of a fit, or add chains, and return a trace that begins with the old.

    An interrupt or an error returns the new chains that have finished, and the new draws less at
    most 50 or about 20 seconds' worth. A chain that fails does not stop the others. The
    log-likelihood is computed again if `idata` has it. Predictions are left out, with a warning.

    Parameters
    ----------
    idata : DataTree
        A fit with all its free variables, perhaps loaded from disk. It is not changed.
    model : Model, optional
        The model of the fit, or one built in the same way. By default, the one in context. One
        with other data, priors or likelihood is refused.
    draws : int, optional
        The draws to add to each chain. With `mcse` it is the most to add, by default 10,000.
    chains : int, optional
        The chains to add. They start afresh, and become as long as the others. With `mcse` it is
        the most to add, by default 60.
    mcse : float, optional
        Go on until every `mcse` and `relevance_mcse` of `inclusion`, in every ensemble, is at most
        this. That adds chains while they stay apart, and otherwise draws.
    tune : int
        Draws that tune the steps again, and are thrown away. New chains tune for as long as the
        first ones did, if that is longer.
    random_seed : int, optional
        The seed of the first fit may be used again.
    cores : int, optional
        How many processes run the chains, if there is no `executor`. By default new chains use all
        the CPUs that this process is allowed, and more draws use one.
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
    if draws is None and chains is None and mcse is None:
        raise ValueError("Give `draws`, `chains` or `mcse`.")
    draws = None if draws is None else check_integer("draws", draws, 1)
    chains = None if chains is None else check_integer("chains", chains, 1 if mcse is None else 0)
    if mcse is not None:
        mcse = check_real("mcse", mcse, lambda error: 0 < error < 1, "between 0 and 1")
    tune = check_integer("tune", tune, 50)
    cores = None if cores is None else check_integer("cores", cores, 1)
    if random_seed is not None:
        random_seed = check_integer("random_seed", random_seed, 0)
    forest_values(None, model)  # which refuses a model with no ensemble
    names = list(declared_ensembles(model))
    old = _finished_part(idata, find_ensemble(idata, names[0]))
    check_variables(old["posterior"].to_dataset(), model)
    continuing, starting = _recipes(old, model, tune, step_kwargs, compile_kwargs)
    bar = progress_bar(bool(progressbar))
    stack = contextlib.ExitStack()
    workers = (
        Workers(continuing, executor, cores or 1, stack),
        Workers(starting, executor, cores, stack),
    )
    growing = Growing(old, model, random_seed, *workers, bar)
    try:
        with bar, stack:
            if mcse:
                most_chains = MOST_CHAINS if chains is None else chains
                _reach(growing, names, mcse, draws or MOST_DRAWS, most_chains)
            if draws and not mcse:
                growing.add_draws(draws)
            if chains and not mcse:
                growing.add_chains(chains, growing.shape[1])
    except (KeyboardInterrupt, Exception) as error:
        if growing.trace is old and isinstance(error, Exception):
            raise
        warn_of_interrupt(error)
    result = growing.trace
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


def _recipes(
    old: xr.DataTree,
    model: pm.Model,
    tune: int,
    step_kwargs: dict[str, Any],
    compile_kwargs: dict[str, Any] | None,
) -> tuple[Recipe, Recipe]:
    """Return that of the chains that go on, and that of new ones."""
    if "target_accept" in step_kwargs:
        target = {"target_accept": step_kwargs.pop("target_accept")}
        step_kwargs["nuts"] = step_kwargs.get("nuts", {}) | target
    fits = [find_ensemble(old, name) for name in declared_ensembles(model)]
    statistics = {fitted.name: own_statistics(old, fitted) for fitted in fits}
    sweeps = {name: int(np.nanmax(own.get("sweeps", 0))) for name, own in statistics.items()}
    earlier = {
        "_recorded": check_belongs(old, model),
        "_earlier_sweeps": sweeps,
        "_is_silent": True,
    }
    is_zarr = any(name.startswith("sampler_0__") for name in old.get("sample_stats") or ())

    def recipe(tune: int, is_continued: bool) -> Recipe:
        own = step_kwargs.get("pgbart_gibbs", {}) | earlier | {"_is_continued": is_continued}
        options = step_kwargs | {"pgbart_gibbs": own}
        return Recipe(model, list(old.posterior), is_zarr, tune, options, compile_kwargs)

    first_tuning = int(old.posterior.attrs.get("tuning_steps", _USUAL_TUNING))
    return recipe(tune, True), recipe(max(tune, first_tuning), False)


def _precision(idata: xr.DataTree, names: list[str]) -> Precision:
    """Return that of all the probabilities. A chain too short to have one has an infinite error."""
    fits = [find_ensemble(idata, name) for name in names]
    events = np.hstack([each for fitted in fits for each in read_usage(fitted).events.values()])
    mcse, is_apart = precision_of(events.reshape(*fits[0].shape, -1))
    return Precision(np.nan_to_num(mcse, nan=np.inf), is_apart)


def _reach(growing: Growing, names: list[str], mcse: float, draws: int, chains: int) -> None:
    """Add what should reach a precision, but no more than would double the trace, until it does."""
    most_chains, most_draws = np.add(growing.shape, (chains, draws)).tolist()
    while True:
        precision = _precision(growing.trace, names)
        excess = precision.mcse.max(initial=0.0) / mcse
        if excess <= 1:
            return
        growth = min(_MARGIN * excess**2 - 1, 1)
        n_chains, n_draws = growing.shape
        if chains and precision.needs_chains(mcse):
            if n_chains == most_chains:
                return
            growing.add_chains(min(math.ceil(growth * n_chains), most_chains - n_chains), n_draws)
        else:
            if n_draws == most_draws:
                return
            wanted = ROUND * math.ceil(growth * n_draws / ROUND)
            growing.add_draws(min(wanted, most_draws - n_draws))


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
        warn(f"The new trace leaves out {listing(dropped)}. Compute them again from it.")
    if mcse and (largest := _precision(result, names).mcse.max(initial=0.0)) > mcse:
        warn(
            f"The largest `mcse` is still {largest:.2g}, above the {mcse} that was asked for. "
            "Extend the result again, or raise `draws` and `chains`, which are the limits."
        )
    for name in names:
        fitted = find_ensemble(result, name)
        doubts = doubts_of_probabilities(probabilities_of(fitted, read_usage(fitted)))
        warn_of_faults(result, fitted, doubts)
    log_warnings(run_convergence_checks(result, model))
