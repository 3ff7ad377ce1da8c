"""A normal error. It needs no latent variable, and is here to stand beside those that do."""

import math

from numpy.random import Generator

from ..arrays import Record
from ..compiler.jit import inline
from .family import Family, Pair


@inline
def _term(own: Record, x: float) -> Pair:
    error = own.offset - x
    return -error * error / 2, error


@inline
def _draw_latent(own: Record, x: float, rng: Generator) -> Pair:
    return 1.0, own.offset


@inline
def _log_constant(own: Record) -> float:
    return -math.log(math.sqrt(2 * math.pi) * own.scale)


NORMAL = Family(
    _term,
    _draw_latent,
    _log_constant,
    sweeps=1,
    distributions={"Normal": lambda mu, sigma: (mu, sigma, 0.0)},
)
