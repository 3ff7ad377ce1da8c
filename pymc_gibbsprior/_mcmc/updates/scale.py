"""A joint move of the scale s and the coefficients. Given the coefficients, s can barely move."""

import math

from numpy.random import Generator

from ..._kernels.moves.scale import SCALE_DOF
from ..._kernels.moves.table import Tally
from ..chain import Chain
from ..density import Target, accepts
from ..parameters import Parameters


def rescale(
    chain: Chain, target: Target, parameters: Parameters, tally: Tally, rng: Generator
) -> None:
    """Propose to multiply s and all coefficients by one factor c, with log c symmetric about 0.

    The standardised coefficients stay, so the ratio is the likelihood's times c p(c s) / p(s).
    """
    if chain.is_null or not chain.ensemble.learn_scale:
        return
    current = target.log_likelihood(chain.fit)
    for output, own in enumerate(chain.forest.outputs):
        log_factor = 1.5 * math.exp(-4 * rng.random()) * rng.standard_normal()
        factor = math.exp(log_factor)
        if own["precision"] / factor**2 < own["least_precision"]:
            continue
        proposed = target.log_likelihood(chain.stretched_fit(output, factor))
        variance = 1 / (chain.ensemble.variance_share * own["precision"])
        square = variance / own["prior_scale"] ** 2 / SCALE_DOF
        log_prior = (SCALE_DOF + 1) / 2 * (math.log1p(square) - math.log1p(square * factor**2))
        if accepts(proposed - current + log_factor + log_prior, rng):
            chain.stretch(output, factor)
            current = proposed
