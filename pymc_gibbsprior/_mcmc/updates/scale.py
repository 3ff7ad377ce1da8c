"""The joint move of s and the coefficients."""

import math

from numpy.random import Generator

from ..._kernels.moves.scale import propose_stretch
from ..chain import Chain
from ..density import Target, accepts


def rescale(chain: Chain, target: Target, rng: Generator) -> None:
    """Propose to multiply s and all coefficients by one factor."""
    for output in range(len(chain.fit)):
        factor, log_ratio = propose_stretch(chain.pinned.forest, output, rng)
        if log_ratio > -math.inf:
            log_ratio += target.log_likelihood(chain.stretched_fit(output, factor))
            if accepts(log_ratio - target.log_likelihood(chain.fit), rng):
                chain.stretch(output, factor)
