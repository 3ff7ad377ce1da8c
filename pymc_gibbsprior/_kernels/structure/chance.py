"""Random choices that several kernels make."""

import math

from numpy.random import Generator

from ..compiler.jit import inline, inner


@inline
def pick(n: int, rng: Generator) -> int:
    """Draw uniformly from 0, ..., n - 1."""
    return int(rng.random() * n)


@inner
def accepts(log_ratio: float, rng: Generator) -> bool:
    """Take a Metropolis decision. NaN is a rejection.

    It always draws, so that the rounding of a ratio of 1 cannot change the later random numbers.
    """
    return log_ratio > -rng.standard_exponential()


@inner
def normal_excess(bound: float, rng: Generator) -> float:
    """Draw a standard normal above a bound (Robert, 1995), and return how far above it is."""
    while bound < 0:
        excess = rng.standard_normal() - bound
        if excess > 0:
            return excess
    gap = 2 / (bound + math.hypot(bound, 2.0))  # from the bound to the best exponential's rate
    while True:
        excess = rng.standard_exponential() / (bound + gap)
        if not 2 * rng.standard_exponential() < (excess - gap) * (excess - gap):
            return excess


@inline
def log_normal_ratio(z: float) -> float:
    """Return log(Phi(z)) + z² / 2, for the standard normal distribution function Phi."""
    if z > -30:
        return math.log(math.erfc(-z / math.sqrt(2)) / 2) + z * z / 2
    w = 1 / (z * z)  # the next term of this series is below 2e-12
    return math.log(
        (1 - w * (1 - 3 * w * (1 - 5 * w * (1 - 7 * w)))) / (-z * math.sqrt(2 * math.pi))
    )
