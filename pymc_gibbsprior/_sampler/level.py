"""Updates of the level, the constant that f has beside its learners.

Its Student-t prior is a normal whose precision has a gamma prior. Each draw begins by drawing
that precision, so the rest of the draw sees a normal prior.
"""

import math

from numpy.random import Generator

from .._kernels.moves import scale
from .._kernels.moves.table import Plan, Tally
from .chain import Chain
from .density import Target, accepts
from .ensemble import LEVEL_DOF


def draw_level_precision(
    chain: Chain, target: Target, plan: Plan, tally: Tally, rng: Generator
) -> None:
    """Draw the precision of the level's prior, given the level."""
    if chain.ensemble.has_level:
        rate = (LEVEL_DOF * chain.ensemble.level_scale**2 + chain.level**2) / 2
        draws = rng.standard_gamma((LEVEL_DOF + 1) / 2, len(rate))
        chain.forest.outputs["level_precision"] = draws / rate


def move_level(chain: Chain, target: Target, plan: Plan, tally: Tally, rng: Generator) -> None:
    """Update the level given the learners, and then against them."""
    if chain.ensemble.has_level:
        for output in range(len(chain.fit)):
            _follow_the_data(chain, target, output, rng)
            if not chain.is_empty:
                _trade_with_learners(chain, output, rng)


def _follow_the_data(chain: Chain, target: Target, output: int, rng: Generator) -> None:
    """Propose a Newton step with noise, which on the Gaussian path is an exact draw."""
    linear, prior = chain.level_prior(output)
    precision = prior + target.power * target.curvature[output].sum()
    before, slope = target.along_constant(chain.fit, output)
    noise = rng.standard_normal()
    amount = (linear + slope) / precision + noise / math.sqrt(precision)
    if target.is_gaussian:
        chain.shift(output, amount)
        return
    trial = chain.fit.copy()
    trial[output] += amount
    after, new_slope = target.along_constant(trial, output)
    way_back = amount + (linear - prior * amount + new_slope) / precision
    log_ratio = after - before + amount * (linear - prior * amount / 2)
    if accepts(log_ratio + (noise * noise - precision * way_back * way_back) / 2, rng):
        chain.shift(output, amount)


def _trade_with_learners(chain: Chain, output: int, rng: Generator) -> None:
    """Draw a constant that the learners gain and the level loses. f stays as it is."""
    their_linear, their_precision = scale.level_prior(chain.forest, output)
    if their_precision:
        own_linear, own_precision = chain.level_prior(output)
        precision = their_precision + own_precision
        amount = (their_linear - own_linear) / precision + rng.normal(0, precision**-0.5)
        scale.transform(chain.forest, output, 1.0, amount)
        chain.level[output] -= amount
