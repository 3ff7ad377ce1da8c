"""An asymmetric Laplace error, as for a quantile. Its `shape` is kappa, and its `scale` 1 / b.

It is normal given a variance whose conditional law is the reciprocal of an inverse Gaussian.
"""

import math

from numpy.random import Generator

from ..arrays import Record
from ..compiler.jit import inline, inner
from .family import Family, Pair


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


@inline
def _term(own: Record, x: float) -> Pair:
    error = own.offset - x
    rate = own.shape if error > 0 else -1 / own.shape
    return -rate * error, rate


@inline
def _draw_latent(own: Record, x: float, rng: Generator) -> Pair:
    rate = (own.shape + 1 / own.shape) / 2
    precision = rate * rate / inverse_gaussian_reciprocal(rate * abs(own.offset - x), rng)
    return precision, precision * own.offset + (own.shape - 1 / own.shape) / 2


@inline
def _log_constant(own: Record) -> float:
    return -math.log(own.scale) - math.log(own.shape + 1 / own.shape)


LAPLACE = Family(
    _term,
    _draw_latent,
    _log_constant,
    sweeps=3,
    distributions={"AsymmetricLaplace": lambda b, kappa, mu: (mu, 1 / b.astype("float64"), kappa)},
)
