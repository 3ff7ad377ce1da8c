"""The updates of a draw, in order. Each leaves the ensemble's conditional invariant."""

import math
from collections.abc import Callable

from numpy.random import Generator

from .._kernels.moves.scale import SCALE_DOF
from .._kernels.moves.table import Plan, Tally
from .chain import Chain
from .density import Target, accepts
from .sweeps import sweep

type Update = Callable[[Chain, Target, Plan, Tally, Generator], None]


def rescale(chain: Chain, target: Target, plan: Plan, tally: Tally, rng: Generator) -> None:
    """Propose to multiply s and all coefficients by one factor.

    Given the coefficients, s can barely move. This frees it where the data say little.
    """
    if not chain.ensemble.learn_scale:
        return
    current = target.log_likelihood(chain.fit)
    for output, own in enumerate(chain.forest.outputs):
        log_factor = 1.5 * math.exp(-4 * rng.random()) * rng.standard_normal()
        factor = math.exp(log_factor)
        trial = chain.fit.copy()
        trial[output] *= factor
        proposed = target.log_likelihood(trial)
        variance = 1 / (chain.ensemble.variance_share * own["precision"])
        square = variance / own["prior_scale"] ** 2 / SCALE_DOF
        log_prior = (SCALE_DOF + 1) / 2 * (math.log1p(square) - math.log1p(square * factor**2))
        if accepts(proposed - current + log_factor + log_prior, rng):
            chain.stretch(output, factor)
            current = proposed


UPDATES: tuple[Update, ...] = (sweep, rescale)
