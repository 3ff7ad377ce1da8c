"""Sampling an estimator's model, for a set number of draws or until its answer would repeat."""

import contextlib
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pymc as pm
import xarray as xr

from .._ensemble.branching import USUAL_LEARNERS
from .._posterior.agreement import EXTENDING_TIME, Doubt, more_trees
from .._posterior.progress import progress_bar
from .._posterior.statistics import own_statistics
from .._posterior.trace import find_ensemble
from .._refit.continuation import Recipe
from .._refit.growing import ROUND, Growing, Workers, warn_of_interrupt

AUTO_TUNING = 500
_FIRST_DRAWS = 250  # in a chain, before the answer is first judged
_LONG_CHAIN = 1000  # draws, after which chains that still stay apart are taken to do so for good
_MOST_DRAWS = 4500  # with the tuning, for each chain that was asked for, and at the usual m
_USUAL_CHAINS = 4
_MARGIN = 1.2  # on the growth that would just end a doubt, so that luck seldom ends a run
_LEAST_GROWTH = 0.2


class Settings(NamedTuple):
    """An estimator's arguments, once they have been checked."""

    draws: int | None  # None for as many as the answer needs
    tune: int
    chains: int
    seed: int
    cores: int
    progressbar: bool | None  # None for one that only a terminal or a notebook shows
    may_add_trees: bool


def sample(
    build: Callable[[int | None], pm.Model],
    doubts_of: Callable[[xr.DataTree], Sequence[Doubt]],
    main: str,
    settings: Settings,
) -> tuple[pm.Model, xr.DataTree]:
    """Return a model and its trace. `build` takes a number of trees, or None for its own.

    Nothing that is decided here depends on the clock or on the cores, so the seed fixes the result.
    """
    kept, m = None, None
    while True:
        growing = None
        try:
            # NUTS overflows harmlessly while it looks for a step size.
            with contextlib.ExitStack() as stack, np.errstate(over="ignore"):
                growing = _start(build(m), settings, stack)
                growing.add_chains(
                    settings.chains, min(settings.draws or _FIRST_DRAWS, _FIRST_DRAWS)
                )
                if settings.draws is None:
                    m = _until_it_repeats(growing, doubts_of, main, settings)
                elif settings.draws > _FIRST_DRAWS:
                    growing.add_draws(settings.draws - _FIRST_DRAWS)
            kept, settings = growing, settings._replace(may_add_trees=False)
        except (KeyboardInterrupt, Exception) as error:
            kept, m = growing if growing and all(growing.shape) else kept, None
            if kept is None:
                raise
            warn_of_interrupt(error)
        if m is None:
            kept.trace["posterior"].attrs["sampling_time"] = kept.trace.attrs.pop(EXTENDING_TIME)
            return kept.model, kept.trace


def _start(model: pm.Model, settings: Settings, stack: contextlib.ExitStack) -> Growing:
    """Trace everything but each f on the rows, which is large and which the forests reproduce."""
    forests = {rv.name for rv in model.free_RVs if rv.name.endswith("_forest")}
    traced = [v.name for v in model.free_RVs + model.deterministics]
    traced = [name for name in traced if f"{name}_forest" not in forests]
    step_kwargs = {"pgbart_gibbs": {"_is_silent": True, "_is_thorough": settings.draws is None}}
    recipe = Recipe(model, traced, False, settings.tune, step_kwargs, None)
    workers = Workers(recipe, None, settings.cores, stack, is_new=True)
    bar = stack.enter_context(progress_bar(settings.progressbar))
    return Growing(xr.DataTree(), model, settings.seed, workers, workers, bar)


def _until_it_repeats(
    growing: Growing,
    doubts_of: Callable[[xr.DataTree], Sequence[Doubt]],
    main: str,
    settings: Settings,
) -> int | None:
    """Add draws, or chains if they stay apart. Return a larger m if that would serve better."""
    m = find_ensemble(growing.trace, main).first.header.n_learners
    cost = max(m / USUAL_LEARNERS, 1) ** 0.75  # so that the time grows far less than m does
    most = _MOST_DRAWS * max(settings.chains, _USUAL_CHAINS) / cost
    while doubts := doubts_of(growing.trace):
        n_chains, n_draws = growing.shape
        room = most - n_chains * (AUTO_TUNING + n_draws)
        growth = np.clip(_MARGIN * max(doubt.growth for doubt in doubts) - 1, _LEAST_GROWTH, 1)
        if n_draws >= _LONG_CHAIN and any(doubt.stay_apart for doubt in doubts):
            fitted = find_ensemble(growing.trace, main)
            more = more_trees(fitted, own_statistics(growing.trace, fitted))
            if more and settings.may_add_trees:
                return more
            if chains := min(math.ceil(growth * n_chains), int(room / (AUTO_TUNING + n_draws))):
                growing.add_chains(chains, n_draws)
                continue
        rounds = min(math.ceil(growth * n_draws / ROUND), int(room / n_chains / ROUND))
        if rounds <= 0:
            break
        growing.add_draws(ROUND * rounds)
    return None
