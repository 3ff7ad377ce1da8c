"""A Student-t error, which is normal given a precision from Gamma(nu / 2, nu / 2).

Its `shape` is nu.
"""

import math

from numpy.random import Generator

from ..arrays import Record
from ..compiler.jit import inline
from .family import Family, Pair


@inline
def _term(own: Record, x: float) -> Pair:
    error, nu = own.offset - x, own.shape
    return -(nu + 1) / 2 * math.log1p(error * error / nu), (nu + 1) * error / (nu + error * error)


@inline
def _draw_latent(own: Record, x: float, rng: Generator) -> Pair:
    error = own.offset - x
    precision = 2 * rng.standard_gamma((own.shape + 1) / 2) / (own.shape + error * error)
    return precision, precision * own.offset


@inline
def _log_constant(own: Record) -> float:
    gammas = math.lgamma((own.shape + 1) / 2) - math.lgamma(own.shape / 2)
    return gammas - math.log(own.shape * math.pi) / 2 - math.log(own.scale)


STUDENT = Family(
    _term,
    _draw_latent,
    _log_constant,
    information=0.7,
    distributions={"StudentT": lambda nu, mu, sigma: (mu, sigma, nu)},
)
