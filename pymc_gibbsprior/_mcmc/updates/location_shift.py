"""Location shifts: f gains a constant t, and an offset such as an intercept cancels it.

The likelihood is flat along that line, so a slice step on the priors proposes t. The ratio of the
likelihoods accepts it, which keeps the move exact wherever the offset cancels f only roughly.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from ..chain import Chain
from ..density import Density, Point, Shift, Target, accepts, slice_step

_WINDOW = 6.0  # of the slice, in sds of the prior on t


def shift_location(
    chain: Chain,
    target: Target,
    shift: Shift,
    density_at: Callable[[Point], Density],
    rng: Generator,
) -> Point:
    """Make a shift. If it is accepted, change `target.likelihood` and return the new point."""
    if not (amount := _propose(shift, chain, rng)):
        return {}
    likelihood = density_at(point := shift.point(amount))
    proposed = likelihood(chain.fit + amount * shift.outputs[:, None])[0]
    if not accepts(float(proposed - target.likelihood(chain.fit)[0]), rng):
        return {}
    for output in np.flatnonzero(shift.outputs).tolist():
        chain.shift(output, amount)
    target.likelihood = likelihood
    return point


def _propose(shift: Shift, chain: Chain, rng: Generator) -> float:
    priors = np.array([chain.shift_prior(i) for i in np.flatnonzero(shift.outputs).tolist()])
    if not priors[:, 1].all():
        return 0.0
    linear, precision = priors.sum(axis=0)

    def log_prior(amount: float) -> float:
        return float(shift.log_prior(amount) + amount * (linear - precision * amount / 2))

    return slice_step(log_prior, _WINDOW / math.sqrt(precision), rng)
