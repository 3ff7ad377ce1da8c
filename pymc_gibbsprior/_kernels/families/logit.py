"""A logistic error in a known interval.

Its chance is expit(upper) expit(-lower) (1 - exp(lower - upper)). The last factor is free of x,
and each of the others is normal given a Pólya-Gamma precision.
"""

import math

import numpy as np
from numpy.random import Generator

from ..arrays import Record
from ..compiler.jit import inline, inner
from .family import Family, Pair
from .laplace import inverse_gaussian_reciprocal


@inner
def polya_gamma(tilt: float, rng: Generator) -> float:
    """Draw from PG(1, tilt) (Polson, Scott and Windle, 2013).

    4 PG has the density of an inverse Gaussian with the mean 2 / |tilt|, times a series in
    q = exp(-4 / x). By Jacobi's identity that is the product of (1 - q^k)³, which is below 1.
    So at least half of such proposals are accepted, and a few factors decide which.
    """
    while True:
        reciprocal = inverse_gaussian_reciprocal(abs(tilt) / 2, rng)
        power = q = math.exp(-4 * reciprocal)
        uniform = rng.random()
        product = 1.0
        while not uniform >= product:
            if not uniform * (1 - q) > product * (1 - q - 3 * power) and q != 1:
                return 0.25 / reciprocal
            product *= (1 - power) * (1 - power) * (1 - power)
            power *= q


@inline
def _log_expit(x: float) -> Pair:
    small = math.exp(-abs(x))
    return min(x, 0.0) - math.log(1 + small), (small if x > 0 else 1.0) / (1 + small)


@inline
def _term(own: Record, x: float) -> Pair:
    lower, upper = own.offset - x, own.upper - x
    value = slope = 0.0
    if lower != -np.inf:
        value, slope = _log_expit(-lower)
    if upper != np.inf:
        other_value, other_slope = _log_expit(upper)
        value += other_value + (math.log(-math.expm1(lower - upper)) if lower > -np.inf else 0.0)
        slope -= other_slope
    return value, slope


@inline
def _draw_latent(own: Record, x: float, rng: Generator) -> Pair:
    precision = linear = 0.0
    for bound, pull in ((own.offset, 0.5), (own.upper, -0.5)):
        if abs(bound - x) < np.inf:
            own_precision = polya_gamma(bound - x, rng)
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
