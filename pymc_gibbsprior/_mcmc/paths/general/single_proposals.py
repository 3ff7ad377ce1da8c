"""Single proposals: the likelihood is evaluated for each change to one learner.

A proposal is first screened under a quadratic, and only one that passes is put to the likelihood.
That is delayed acceptance (Christen and Fox, 2005).
"""

import math

import numpy as np
from numpy.random import Generator

from ...._kernels.moves.general import Evaluation, general_sweeps
from ...._kernels.moves.table import TRANSFER, Plan, Tally
from ...._kernels.moves.transfer import begin_held_transfer, end_held_transfer
from ...._kernels.stored.records import HARD_TREES, HINGE_PRODUCTS, MIXED_PRODUCTS, SOFT_TREES
from ...chain import Chain
from ...density import Target, accepts
from ...plans import HARD_MOVES, HINGE_MOVES, MIXED_MOVES, SOFT_MOVES, Defaults, Sweeps

_HARD = HARD_MOVES | {"shift": 20, "prior": 4, "refresh": 8}
_SOFT = SOFT_MOVES | {"shift": 14, "prior": 4, "refresh": 8}
DEFAULTS = {
    HARD_TREES: Defaults(_HARD, 4, Sweeps(2, 750), Sweeps(4, 1125), 2),
    SOFT_TREES: Defaults(_SOFT, 4, Sweeps(2, 750), Sweeps(4, 1125), 2),
    HINGE_PRODUCTS: Defaults(HINGE_MOVES | {"refresh": 1}, 2, Sweeps(1, 750), Sweeps(2, 1125), 2),
    MIXED_PRODUCTS: Defaults(MIXED_MOVES | {"refresh": 1}, 2, Sweeps(1, 750), Sweeps(2, 1125), 2),
}


def make(chain: Chain, target: Target, plan: Plan, tally: Tally, rng: Generator) -> None:
    """Follow a plan. The kernel yields whenever it needs the likelihood."""
    request = chain.request
    curvature = target.power * target.density.curvature
    request.current.fit[:, : chain.n_rows] = chain.fit
    _evaluate(target, request.current, chain.n_rows)
    gradient = request.current.gradient[:, : chain.n_rows]
    chain.set_quadratic(curvature, gradient + curvature * chain.fit, gradient)
    state, urn, quadratic, own_request, _ = chain.pinned
    trials = general_sweeps(state, urn, quadratic, own_request, plan, tally, rng)
    try:
        for _ in trials:
            _evaluate(target, request.trial, chain.n_rows)
    finally:  # a compiled generator holds its arguments until it ends
        for _ in trials:
            request.trial.log_likelihood[0] = np.nan
    chain.refresh_fit()
    if plan.transfers:
        _transfer(chain, target, plan.transfers * max(plan.sweeps, 1), tally, rng)


def _evaluate(target: Target, evaluation: Evaluation, n_rows: int) -> None:
    """Fill in the log-likelihood and the gradient at an evaluation's fit."""
    log_likelihood, slope = target.density(np.ascontiguousarray(evaluation.fit[:, :n_rows]))
    evaluation.log_likelihood[0] = target.power * float(log_likelihood)
    gradient = np.multiply(slope, target.power, out=evaluation.gradient[:, :n_rows])
    if not math.isfinite(gradient.sum()):  # any rule is valid, if it is always used
        gradient[~np.isfinite(gradient)] = 0.0


def _transfer(chain: Chain, target: Target, number: int, tally: Tally, rng: Generator) -> None:
    """Make transfers that hold the coefficients, for one evaluation of the likelihood each."""
    state, urn, *_, forest = chain.pinned
    current = target.log_likelihood(chain.fit)
    for _ in range(number):
        log_ratio = begin_held_transfer(state, urn, rng)
        proposed = -math.inf
        if log_ratio > -math.inf:
            chain.refresh_fit(is_stale=True)
            proposed = target.log_likelihood(chain.fit)
        keep = accepts(log_ratio + proposed - current, rng)
        end_held_transfer(forest, urn, keep)
        current = proposed if keep else current
        tally["tried"][TRANSFER] += 1
        tally["accepted"][TRANSFER] += keep
    chain.refresh_fit(is_stale=True)
