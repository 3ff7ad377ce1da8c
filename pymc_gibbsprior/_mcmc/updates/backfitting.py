"""Bayesian backfitting (Chipman, George and McCulloch, 2010): each learner, given the others.

A sweep visits the learners in turn, and then draws the parameters of their prior. Where the
likelihood is Gaussian the coefficients are integrated out. Elsewhere each proposal is screened
under a surrogate and then put to the likelihood: delayed acceptance (Christen and Fox, 2005).
"""

import math

import numpy as np
from numpy.random import Generator

from ..._kernels.moves.general import Evaluation, general_sweeps
from ..._kernels.moves.table import SURROGATE, TRANSFER, Plan, Tally
from ..._kernels.moves.transfer import begin_held_transfer, end_held_transfer
from ..chain import Chain
from ..density import LatentDensity, QuadraticDensity, Target, accepts
from ..parameters import Parameters

_FEW = 1 / 20  # of the learners


def draw_in_kernels(
    chain: Chain, target: Target, parameters: Parameters, tally: Tally, rng: Generator
) -> None:
    """Sweep under a Gaussian likelihood, and update all the leaves, the intercept and s."""
    assert isinstance(target.density, QuadraticDensity | LatentDensity)
    chain.follow(parameters.plans.gaussian, target.density, target.power, tally, rng)


def make_single_proposals(
    chain: Chain, target: Target, parameters: Parameters, tally: Tally, rng: Generator
) -> None:
    """Sweep under any other likelihood, which is evaluated for each proposal that passes.

    After surrogate transitions only a few are made, to free a chain where the surrogate is too low.
    """
    plan = parameters.plans.single_proposals
    chance = parameters.surrogate.p_single_proposals if parameters.surrogate else None
    if chance is not None and tally["tried"][SURROGATE]:
        if rng.random() >= chance:
            return
        plan = plan._replace(sweeps=1, visits=math.ceil(_FEW * plan.visits), transfers=0)
    sweep_general(chain, target, plan, tally, rng)
    if plan.transfers:
        _transfer(chain, target, plan.transfers * max(plan.sweeps, 1), tally, rng)


def sweep_general(chain: Chain, target: Target, plan: Plan, tally: Tally, rng: Generator) -> None:
    """Follow a plan by delayed acceptance. The kernel yields whenever it needs the likelihood."""
    request = chain.request
    curvature = target.power * target.curvature
    with np.errstate(all="ignore"):
        request.current.fit[:, : chain.n_rows] = chain.fit
        _evaluate(target, request.current, chain.n_rows)
        gradient = request.current.gradient[:, : chain.n_rows]
        chain.set_quadratic(curvature, gradient + curvature * chain.fit, gradient)
        trials = general_sweeps(*chain.pinned, plan, tally, rng)
        try:
            for _ in trials:
                _evaluate(target, request.trial, chain.n_rows)
        finally:  # a compiled generator holds its arguments until it ends
            for _ in trials:
                request.trial.log_likelihood[0] = np.nan
    chain.refresh_fit()


def _evaluate(target: Target, evaluation: Evaluation, n_rows: int) -> None:
    """Fill in the log-likelihood and the gradient at an evaluation's fit."""
    log_likelihood, slope = target.density(np.ascontiguousarray(evaluation.fit[:, :n_rows]))
    evaluation.log_likelihood[0] = target.power * float(log_likelihood)
    gradient = np.multiply(slope, target.power, out=evaluation.gradient[:, :n_rows])
    if not math.isfinite(gradient.sum()):  # any rule is valid, if it is always used
        gradient[~np.isfinite(gradient)] = 0.0


def _transfer(chain: Chain, target: Target, number: int, tally: Tally, rng: Generator) -> None:
    """Make transfers that hold the coefficients, for one evaluation of the likelihood each."""
    current = target.log_likelihood(chain.fit)
    for _ in range(number):
        log_ratio = begin_held_transfer(chain.forest, chain.grid, chain.urn, rng)
        proposed = -math.inf
        if log_ratio > -math.inf:
            chain.refresh_fit(is_stale=True)
            proposed = target.log_likelihood(chain.fit)
        keep = accepts(log_ratio + proposed - current, rng)
        end_held_transfer(chain.forest, chain.urn, keep)
        current = proposed if keep else current
        tally["tried"][TRANSFER] += 1
        tally["accepted"][TRANSFER] += keep
    chain.refresh_fit(is_stale=True)
