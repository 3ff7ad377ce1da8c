"""Updates with the leaves of all the trees integrated out: transfers, and then s.

The data pin each tree down, given the others. So a tree can seldom give up a split that others
could make up for, the trees trade values only in small steps, and s, which follows the size of
those values, takes hundreds of sweeps to forget where it was.
"""

import math
from typing import Any

import numpy as np
from numpy.random import Generator

from ..arrays import Floats
from ..compiler.jit import dispatched, implements, inline, inner
from ..compiler.lanes import WIDTH, load, multiply_add, splat, store
from ..learners.contrasts import (
    Contrasts,
    Sums,
    draw_leaves,
    factorise,
    find_contrasts,
    sum_up,
    swap_functions,
)
from ..learners.interface import Learner, Quadratic
from ..learners.trees import Trees
from ..structure.chance import accepts
from ..structure.forest import Forest, forget_backup, has_backup, load_backup, spare_slot
from ..structure.urn import Urn
from .local import replace_learner
from .scale import log_stretch_prior
from .table import TRANSFER, Plan, Tally
from .transfer import relabel_splits

_WINDOW = 2.0  # of the slice, in log s
_MOST_SHRINKS = 30
# For each literal, Numba would compile the callee again.
_NO: Any = np.False_
_YES: Any = np.True_


@dispatched
def update_jointly(
    state: Learner, urn: Urn, quadratic: Quadratic, plan: Plan, tally: Tally, rng: Generator
) -> None:
    """Make the updates, and draw the leaves. This spoils the gradient.

    Products have no need of it, since their sweeps integrate out all the coefficients.
    """


@implements(update_jointly, Trees)
def _update_trees(
    state: Learner, urn: Urn, quadratic: Quadratic, plan: Plan, tally: Tally, rng: Generator
) -> None:
    forest, contrasts = state.forest, state.contrasts
    size = 1 + urn.totals[0].n_splits  # which nothing here changes, so the chance may depend on it
    if size > len(contrasts.values) or rng.random() * size * size >= plan.joint_effort:
        return
    for output in range(len(forest.outputs)):
        intercept = splat(-forest.intercepts[output].value)
        for row in range(0, quadratic.gradient.shape[1], WIDTH):
            linear = load(quadratic.linear[output], row)
            slopes = multiply_add(intercept, load(quadratic.curvature[output], row), linear)
            store(quadratic.gradient[output], row, slopes)
    sums, trial = contrasts.sums[0], contrasts.sums[1]
    sum_up(state, quadratic, _YES, sums, sums)
    is_one_chunk = quadratic.gradient.shape[1] <= contrasts.basis.shape[2]
    if is_one_chunk and plan.joint_transfers and size > 1:
        current = _log_marginal(forest, contrasts, sums, size)
        for _ in range(plan.joint_transfers):
            tally[TRANSFER].tried += 1
            log_ratio = relabel_splits(forest, state.grid, urn, _NO, rng)
            proposed, n_stale = -np.inf, 0
            if log_ratio > -np.inf:
                n_stale = sum_up(state, quadratic, _NO, sums, trial)
                proposed = _log_marginal(forest, contrasts, trial, size)
            keep = accepts(log_ratio + proposed - current, rng)
            if keep:
                tally[TRANSFER].accepted += 1
                sums, trial, current = trial, sums, proposed
            else:
                swap_functions(contrasts, n_stale)
            _settle(forest, contrasts, urn, keep)
    for output in range(len(forest.outputs)):
        _draw_precision(forest, contrasts, sums[output], output, size, rng)
        draw_leaves(forest, contrasts, output, size, rng)


@inner
def _log_marginal(forest: Forest, contrasts: Contrasts, sums: Sums, size: int) -> float:
    total = 0.0
    for output in range(len(sums)):
        total += factorise(contrasts, sums[output], size, forest.outputs[output].precision)
    return total


@inline
def _settle(forest: Forest, contrasts: Contrasts, urn: Urn, keep: bool) -> None:
    for t in range(spare_slot(forest)):
        if has_backup(forest, t):
            if not keep:
                load_backup(forest, t)
                replace_learner(forest, urn, t)
                find_contrasts(forest, contrasts, t)
            forget_backup(forest, t)


@inline
def _draw_precision(
    forest: Forest, contrasts: Contrasts, sums: Floats, output: int, size: int, rng: Generator
) -> None:
    """Take a slice step in log s (Neal, 2003), and leave the factor that goes with the new s."""
    own = forest.outputs[output]
    height = factorise(contrasts, sums, size, own.precision) - rng.standard_exponential()
    if not forest.settings[0].learn_scale:
        return
    low = -_WINDOW * rng.random()
    high = low + _WINDOW
    for _ in range(_MOST_SHRINKS):
        step = low + rng.random() * (high - low)
        precision = own.precision * math.exp(-2 * step)
        log_prior = log_stretch_prior(forest, output, step)
        if log_prior > -np.inf and log_prior + factorise(contrasts, sums, size, precision) > height:
            own.precision = precision
            return
        low, high = (step, high) if step < 0 else (low, step)
    factorise(contrasts, sums, size, own.precision)
