"""A logistic error in a known interval.

Its chance is expit(upper) expit(-lower) (1 - exp(lower - upper)). The last factor is free of x,
and each of the others is normal given a Pólya-Gamma precision.
"""

import math

import numpy as np
from numpy.random import Generator

from ..arrays import Record
from ..compiler.jit import inline
from .family import Family, Pair
from .polya_gamma import polya_gamma


@inline
def log_expit(x: float) -> Pair:
    """Return it with its derivative."""
    small = math.exp(-abs(x))
    return min(x, 0.0) - math.log(1 + small), (small if x > 0 else 1.0) / (1 + small)


@inline
def _term(own: Record, x: float) -> Pair:
    lower, upper = own.offset - x, own.upper - x
    value = slope = 0.0
    if lower != -np.inf:
        value, slope = log_expit(-lower)
    if upper != np.inf:
        other_value, other_slope = log_expit(upper)
        value += other_value + (math.log(-math.expm1(lower - upper)) if lower > -np.inf else 0.0)
        slope -= other_slope
    return value, slope


@inline
def _draw_latent(own: Record, x: float, rng: Generator) -> Pair:
    precision = linear = 0.0
    for bound, pull in ((own.offset, 0.5), (own.upper, -0.5)):
        if abs(bound - x) < np.inf:
            own_precision = polya_gamma(1.0, bound - x, rng)
            precision += own_precision
            linear += own_precision * bound + pull
    return precision, linear


LOGIT = Family(
    _term,
    _draw_latent,
    information=0.2,
    ordinal="OrderedLogistic",
    binary={("Sigmoid", 0.0, 1.0): 1.0, ("Sigmoid", 1.0, 0.0): -1.0},
)
