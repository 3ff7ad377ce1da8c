"""Updates of the intercept, the constant that f has beside its learners.

Its Student-t prior is a normal whose precision has a gamma prior. Each draw begins by drawing
that precision, so the rest of the draw sees a normal prior.
"""

import math

from numpy.random import Generator

from ..._ensemble.prior import INTERCEPT_DOF
from ..._kernels.moves import scale
from ..._kernels.moves.table import Tally
from ..chain import Chain
from ..density import Target, accepts
from ..parameters import Parameters


def draw_intercept_precision(
    chain: Chain, target: Target, parameters: Parameters, tally: Tally, rng: Generator
) -> None:
    """Draw it from Gamma((nu + 1) / 2, (nu scale² + intercept²) / 2), for nu degrees of freedom."""
    if chain.ensemble.has_intercept:
        rate = (INTERCEPT_DOF * chain.ensemble.intercept_scale**2 + chain.intercept**2) / 2
        draws = rng.standard_gamma((INTERCEPT_DOF + 1) / 2, len(rate))
        chain.forest.outputs["intercept_precision"] = draws / rate


def draw_intercept(
    chain: Chain, target: Target, parameters: Parameters, tally: Tally, rng: Generator
) -> None:
    """Update the intercept given the learners, and then against them."""
    if chain.ensemble.has_intercept:
        for output in range(len(chain.fit)):
            _follow_the_data(chain, target, output, rng)
            if not chain.is_null:
                _trade_with_learners(chain, output, rng)


def _follow_the_data(chain: Chain, target: Target, output: int, rng: Generator) -> None:
    """Propose a Newton step with noise, which on the Gaussian path is an exact draw."""
    linear, prior = chain.shift_prior(output)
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
    """Draw a constant that the learners gain and the intercept loses. f stays as it is."""
    their_linear, their_precision = scale.shift_prior(chain.forest, output)
    if their_precision:
        own_linear, own_precision = chain.shift_prior(output)
        precision = their_precision + own_precision
        amount = (their_linear - own_linear) / precision + rng.normal(0, precision**-0.5)
        scale.transform(chain.forest, output, 1.0, amount)
        chain.intercept[output] -= amount
