"""The joint move of s and the coefficients, where no compiled draw makes it."""

import math

from numpy.random import Generator

from ..._kernels.moves.scale import propose_stretch
from ..._kernels.moves.table import Tally
from ..chain import Chain
from ..density import Target, accepts
from ..parameters import Parameters


def rescale(
    chain: Chain, target: Target, parameters: Parameters, tally: Tally, rng: Generator
) -> None:
    """Propose to multiply s and all coefficients by one factor."""
    for output in range(len(chain.fit)):
        factor, log_ratio = propose_stretch(chain.forest, output, rng)
        if log_ratio > -math.inf:
            log_ratio += target.log_likelihood(chain.stretched_fit(output, factor))
            if accepts(log_ratio - target.log_likelihood(chain.fit), rng):
                chain.stretch(output, factor)
