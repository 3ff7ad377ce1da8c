"""Learning where f lies, and how long a surrogate transition can be."""

import math
from dataclasses import dataclass

import numpy as np

from ..._kernels.moves.table import SURROGATE, Tally
from ..chain import Chain
from ..density import Density
from ..parameters import SurrogateParameters
from ..surrogate import Moments, couples_rows

_MOST_OUTPUTS = 10  # a surrogate grows with their square
_ENOUGH_FOR_MOMENTS = 15  # draws
_TARGET_ACCEPTANCE = 0.4
_SHORTEST = 0.1  # in sweeps
_LONGEST = 4.0
_LEAST_GAIN = 0.05  # accepted sweeps for each transition, below which single proposals do better
_MOST_TRANSITIONS = {True: 20, False: 60}  # in a draw of tuning, and in any other


@dataclass
class SurrogateAdaptation:
    """The running moments of f, and the length at which about 40% of transitions are accepted."""

    moments: Moments | None = None  # stays None if the density does not suit a surrogate
    n_seen: int = 0
    length: float = 0.5
    acceptance: float = _TARGET_ACCEPTANCE

    def parameters(self, tuning: bool) -> SurrogateParameters | None:
        """Return None where transitions do not pay. A tuning draw still makes one, as a trial."""
        if self.moments is None or self.n_seen < _ENOUGH_FOR_MOMENTS:
            return None
        if self.length * self.acceptance > _LEAST_GAIN:
            most = _MOST_TRANSITIONS[tuning]
            return SurrogateParameters(self.moments, self.length, most, 2 * (1 - self.acceptance))
        return SurrogateParameters(self.moments, self.length, 1, None) if tuning else None

    def observe(self, chain: Chain, density: Density, tally: Tally, rate: float) -> None:
        """Take in a tuning draw, with some weight in the moments."""
        self.n_seen += 1
        if self.n_seen == 1 and _suits_a_surrogate(chain, density):
            self.moments = Moments(chain.fit.copy(), np.zeros_like(chain.fit))
        elif self.moments is not None:
            self.moments.observe(chain.fit, density(chain.fit)[1], rate)
        if tried := int(tally["tried"][SURROGATE]):
            accepted = int(tally["accepted"][SURROGATE]) / tried
            self.acceptance += 0.03 * (accepted - self.acceptance)
            self.length *= math.exp(0.3 * (accepted - _TARGET_ACCEPTANCE))
            self.length = min(max(self.length, _SHORTEST), _LONGEST)


def _suits_a_surrogate(chain: Chain, density: Density) -> bool:
    if not chain.n_rows or len(chain.fit) > _MOST_OUTPUTS:
        return False
    return not couples_rows(density, chain.fit, 0.01 * float(chain.ensemble.scale.min()))
