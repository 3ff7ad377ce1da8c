"""Location shifts: f gains a constant t, and an offset such as an intercept cancels it.

The likelihood is flat along that line, so a slice step on the priors proposes t. The ratio of the
likelihoods accepts it, which keeps the move exact wherever the offset cancels f only roughly.
"""

import math

import numpy as np
from numpy.random import Generator

from ..._kernels.moves.table import Tally
from ..chain import Chain
from ..density import Shift, Target, accepts, slice_step
from ..parameters import Parameters

_WINDOW = 6.0  # of the slice, in sds of the prior on t


def shift_location(
    chain: Chain, target: Target, parameters: Parameters, tally: Tally, rng: Generator
) -> None:
    """Make each of the model's shifts. One that is accepted changes `target.likelihood`."""
    for shift in target.shifts:
        with np.errstate(all="ignore"):
            if not (amount := _propose(shift, chain, rng)):
                continue
            likelihood = shift.likelihood(amount)
            proposed = likelihood(chain.fit + amount * shift.outputs[:, None])[0]
            log_ratio = float(proposed - target.likelihood(chain.fit)[0])
        if accepts(log_ratio, rng):
            for output in np.flatnonzero(shift.outputs).tolist():
                chain.shift(output, amount)
            shift.commit(amount)
            target.likelihood = likelihood


def _propose(shift: Shift, chain: Chain, rng: Generator) -> float:
    priors = np.array([chain.shift_prior(i) for i in np.flatnonzero(shift.outputs).tolist()])
    if not priors[:, 1].all():
        return 0.0
    linear, precision = priors.sum(axis=0)

    def log_prior(amount: float) -> float:
        return float(shift.log_prior(amount) + amount * (linear - precision * amount / 2))

    return slice_step(log_prior, _WINDOW / math.sqrt(precision), rng)
