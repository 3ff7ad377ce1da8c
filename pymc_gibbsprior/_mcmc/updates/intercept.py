"""Updates of the intercept, where no compiled draw makes them."""

import math

from numpy.random import Generator

from ..._kernels.moves import intercept
from ..._kernels.moves.table import Tally
from ..chain import Chain
from ..density import Target, accepts
from ..parameters import Parameters


def draw_intercept_precision(
    chain: Chain, target: Target, parameters: Parameters, tally: Tally, rng: Generator
) -> None:
    """Make the intercept's prior a normal, for the rest of the draw."""
    intercept.draw_precision(chain.forest, rng)


def draw_intercept(
    chain: Chain, target: Target, parameters: Parameters, tally: Tally, rng: Generator
) -> None:
    """Update the intercept given the learners, and then against them."""
    if chain.ensemble.has_intercept:
        for output in range(len(chain.fit)):
            _follow_the_data(chain, target, output, rng)
            if not chain.is_null:
                intercept.trade(chain.forest, output, rng)


def _follow_the_data(chain: Chain, target: Target, output: int, rng: Generator) -> None:
    """Propose a Newton step with noise, which under a quadratic density is an exact draw."""
    linear, prior = chain.shift_prior(output)
    precision = prior + target.power * target.curvature[output].sum()
    before, slope = target.along_constant(chain.fit, output)
    noise = rng.standard_normal()
    amount = (linear + slope) / precision + noise / math.sqrt(precision)
    trial = chain.fit.copy()
    trial[output] += amount
    after, new_slope = target.along_constant(trial, output)
    way_back = amount + (linear - prior * amount + new_slope) / precision
    log_ratio = after - before + amount * (linear - prior * amount / 2)
    if accepts(log_ratio + (noise * noise - precision * way_back * way_back) / 2, rng):
        chain.shift(output, amount)
