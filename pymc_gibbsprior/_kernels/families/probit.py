"""A normal error in a known interval. The error is the latent variable (Albert and Chib, 1993)."""

import math

import numpy as np
from numpy.random import Generator

from ..arrays import Record
from ..compiler.jit import inline
from ..structure.chance import log_normal_ratio, normal_excess
from .family import Family, Pair

_ROOT_HALF = math.sqrt(0.5)
_NORMAL_PEAK = 1 / math.sqrt(2 * math.pi)


@inline
def between(lower: float, upper: float) -> Pair:
    """Return the log chance of a standard normal between two bounds, and its slope as they fall."""
    sign = -1.0 if lower + upper > 0 else 1.0  # so that the chances are small, and precise
    low, high = (lower, upper) if sign > 0 else (-upper, -lower)
    if high > -30:
        chance = math.erfc(-high * _ROOT_HALF) / 2
        change = -math.exp(-high * high / 2)
        if low > -np.inf:
            chance -= math.erfc(-low * _ROOT_HALF) / 2
            change += math.exp(-low * low / 2)
        return math.log(chance), sign * _NORMAL_PEAK * change / chance
    gap = (high - low) * (high + low) / 2
    ratio = log_normal_ratio(high)
    ratio += math.log(-math.expm1(gap + log_normal_ratio(low) - ratio))
    return ratio - high * high / 2, sign * _NORMAL_PEAK * math.expm1(gap) * math.exp(-ratio)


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


@inline
def _term(own: Record, x: float) -> Pair:
    return between(own.offset - x, own.upper - x)


@inline
def _draw_latent(own: Record, x: float, rng: Generator) -> Pair:
    return 1.0, x + truncated_normal(own.offset - x, own.upper - x, rng)


PROBIT = Family(
    _term,
    _draw_latent,
    information=0.5,
    ordinal="OrderedProbit",
    binary={
        ("Erf", 0.5, 1.0): math.sqrt(2),
        ("Erf", 0.5, 0.0): -math.sqrt(2),
        ("Erfc", 1.0, 0.5): math.sqrt(2),
        ("Erfc", 0.0, 0.5): -math.sqrt(2),
    },
)
