"""The sweeps of a draw, on the Gaussian path and on the general one."""

import math

import numpy as np
from numpy.random import Generator

from .._kernels.moves.gaussian import gaussian_sweeps
from .._kernels.moves.general import Evaluation, general_sweeps
from .._kernels.moves.table import Plan, Tally
from .chain import Chain
from .density import QuadraticDensity, Target


def sweep(chain: Chain, target: Target, plan: Plan, tally: Tally, rng: Generator) -> None:
    """Update every learner's structure and coefficients, and then the parameters of their prior."""
    if target.augmenter is not None:
        for _ in range(plan.sweeps):
            target.density = quadratic = target.augmenter(chain.fit, rng)
            target.curvature = quadratic.curvature
            sweep_quadratic(chain, quadratic, target.power, plan._replace(sweeps=1), tally, rng)
    elif isinstance(target.density, QuadraticDensity):
        sweep_quadratic(chain, target.density, target.power, plan, tally, rng)
    else:
        curvature = target.power * target.curvature
        with np.errstate(all="ignore"):
            chain.request.current.fit[:, : chain.n_rows] = chain.fit
            _evaluate(target, chain.request.current, chain.n_rows)
            gradient = chain.request.current.gradient[:, : chain.n_rows]
            chain.set_quadratic(curvature, gradient + curvature * chain.fit, gradient)
            _answer_requests(chain, target, plan, tally, rng)
        chain.refresh_fit()


def sweep_quadratic(
    chain: Chain, density: QuadraticDensity, power: float, plan: Plan, tally: Tally, rng: Generator
) -> None:
    """Make the sweeps with the coefficients integrated out."""
    curvature = power * density.curvature
    linear = power * density.linear
    chain.set_quadratic(curvature, linear, linear - curvature * chain.fit)
    gaussian_sweeps(chain.state, chain.urn, chain.quadratic, plan, tally, rng)
    chain.refresh_fit()


def _evaluate(target: Target, evaluation: Evaluation, n_rows: int) -> None:
    """Fill in the log-likelihood and the gradient at an evaluation's fit."""
    log_likelihood, slope = target.density(np.ascontiguousarray(evaluation.fit[:, :n_rows]))
    evaluation.log_likelihood[0] = target.power * float(log_likelihood)
    gradient = np.multiply(slope, target.power, out=evaluation.gradient[:, :n_rows])
    if not math.isfinite(gradient.sum()):  # any rule is valid, if it is always used
        gradient[~np.isfinite(gradient)] = 0.0


def _answer_requests(
    chain: Chain, target: Target, plan: Plan, tally: Tally, rng: Generator
) -> None:
    request = chain.request
    questions = general_sweeps(chain.state, chain.urn, chain.quadratic, request, plan, tally, rng)
    try:
        for _ in questions:
            _evaluate(target, request.trial, chain.n_rows)
    finally:  # a compiled generator holds its arguments until it ends
        for _ in questions:
            request.trial.log_likelihood[0] = np.nan
