"""Draws from the laws that the latent variables have. Each returns, whatever NaN it is given."""

import math

import numpy as np
from numpy.random import Generator

from ..compiler.jit import inline, inner
from ..structure.chance import normal_excess


@inner
def inverse_gaussian_reciprocal(size: float, rng: Generator) -> float:
    """Draw 1 / x, for an inverse Gaussian x with the mean 1 / size and the shape 1.

    This is Michael, Schucany and Haas's method (1976), in a form that holds as the size nears 0.
    """
    normal = rng.standard_normal()
    half_square = normal * normal / 2
    larger_root = size + half_square + math.sqrt(half_square * (2 * size + half_square))
    is_larger = rng.random() * (larger_root + size) <= larger_root
    return larger_root if is_larger else size * size / larger_root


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
def truncated_normal(lower: float, upper: float, rng: Generator) -> float:
    """Draw a standard normal between two bounds, of which one may be infinite."""
    if not lower < upper:
        return lower
    sign = -1.0 if lower + upper < 0 else 1.0
    low, high = min(sign * lower, sign * upper), max(sign * lower, sign * upper)
    peak = max(low, 0.0)
    is_narrow = (high - peak) * (high + peak) < 2
    while True:
        if is_narrow:
            x = low + rng.random() * (high - low)
            if not 2 * rng.standard_exponential() < (x - peak) * (x + peak):
                return sign * x
        else:
            x = low + normal_excess(low, rng) if low > -np.inf else rng.standard_normal()
            if not x > high:
                return sign * x
