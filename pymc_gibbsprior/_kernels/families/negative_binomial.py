"""A negative binomial count y, whose `shape` is alpha.

With x - `offset` = log(mean / alpha), its chance is proportional to exp(y x) / (1 + exp(x))^(y +
alpha), which is normal given a Pólya-Gamma precision.
"""

import math

import numpy as np
from numpy.random import Generator

from ..arrays import Record
from ..compiler.jit import inline
from .family import Family, Observations, Pair
from .logit import log_expit
from .polya_gamma import polya_gamma

# The mean of y + alpha. The cost of a precision grows with it, and so does its hold on f.
MOST_TRIALS = 16.0


@inline
def _term(own: Record, x: float) -> Pair:
    log_odds, trials = x - own.offset, own.count + own.shape
    value, slope = log_expit(-log_odds)
    return own.count * log_odds + trials * value, own.count - trials * slope


@inline
def _draw_latent(own: Record, x: float, rng: Generator) -> Pair:
    precision = polya_gamma(own.count + own.shape, x - own.offset, rng)
    return precision, precision * own.offset + (own.count - own.shape) / 2


@inline
def _log_constant(own: Record) -> float:
    return math.lgamma(own.count + own.shape) - math.lgamma(own.shape) - math.lgamma(own.count + 1)


def _suits(counts: Observations) -> bool:
    """Leave large counts, a near Poisson and an exposure of 0 to the general path."""
    is_small = (counts["count"] + counts["shape"]).mean() <= MOST_TRIALS
    return bool(is_small and np.isfinite(counts["offset"]).all())


NEGATIVE_BINOMIAL = Family(_term, _draw_latent, _log_constant, information=0.7, suits=_suits)
