"""Updating the intercept. `_kernels/moves/intercept.py` has its prior."""

import math

from numpy.random import Generator

from ..._kernels.arrays import Fit
from ..._kernels.moves.intercept import trade_intercept
from ..chain import Chain
from ..density import Target, accepts


def draw_intercept(chain: Chain, target: Target, rng: Generator) -> None:
    """Update the intercept given the learners, and then against them."""
    if chain.ensemble.has_intercept:
        for output in range(len(chain.fit)):
            _follow_the_data(chain, target, output, rng)
            if not chain.is_null:
                trade_intercept(chain.pinned.forest, output, rng)


def _follow_the_data(chain: Chain, target: Target, output: int, rng: Generator) -> None:
    """Propose a Newton step with noise, which under a quadratic density is an exact draw."""
    linear, prior = chain.shift_prior(output)
    precision = prior + target.power * target.density.curvature[output].sum()
    before, slope = _along_constant(target, chain.fit, output)
    noise = rng.standard_normal()
    amount = (linear + slope) / precision + noise / math.sqrt(precision)
    trial = chain.fit.copy()
    trial[output] += amount
    after, new_slope = _along_constant(target, trial, output)
    way_back = amount + (linear - prior * amount + new_slope) / precision
    log_ratio = after - before + amount * (linear - prior * amount / 2)
    if accepts(log_ratio + (noise * noise - precision * way_back * way_back) / 2, rng):
        chain.shift(output, amount)


def _along_constant(target: Target, fit: Fit, output: int) -> tuple[float, float]:
    """Return the log-likelihood, and its slope as one output is shifted, or 0 if it has none."""
    value, gradient = target.density(fit)
    slope = target.power * float(gradient[output].sum())
    return target.power * float(value), slope if math.isfinite(slope) else 0.0
