"""Random choices that several kernels make."""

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
