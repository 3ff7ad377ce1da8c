"""The Pólya-Gamma law (Polson, Scott and Windle, 2013), which makes logistic terms normal.

exp(a x) / (1 + exp(x))^b is proportional to the mean of exp((a - b / 2) x - w x² / 2) over a
precision w from PG(b, 0). Given x, that precision is from PG(b, x).
"""

import math

from numpy.random import Generator

from ..compiler.jit import inline, inner
from .laplace import inverse_gaussian_reciprocal

_LARGEST = 50.0  # of 4 PG(1, 0), which lies beyond it with a chance below 1e-26


@inner
def polya_gamma(shape: float, tilt: float, rng: Generator) -> float:
    """Draw from PG(shape, tilt), as a sum of draws whose shapes are at most 1."""
    total = 0.0
    while shape > 0:
        part = min(shape, 1.0)
        while True:
            reciprocal = inverse_gaussian_reciprocal(part * abs(tilt) / 2, rng) / (part * part)
            if not reciprocal < 1 / _LARGEST and _accepts(part, reciprocal, rng.random()):
                break
        total += 0.25 / reciprocal
        shape -= 1
    return total


@inline
def _accepts(shape: float, reciprocal: float, uniform: float) -> bool:
    """Judge a proposal x for 4 PG, from the inverse Gaussian of the mean 2 b / |tilt| and shape b².

    The ratio of the densities is at most 1, and has a mean of at least 2^-b. It is the alternating
    sum of Γ(n + b) (2n + b) / (Γ(b + 1) n!) exp(-2n (n + b) / x). Those terms rise and then fall,
    and from there on the partial sums bracket it.
    """
    decay = math.exp(-2 * (1 + shape) * reciprocal)
    step = decay if shape == 1 else math.exp(-4 * reciprocal)
    n, total, term = 0, 1.0, 1.0
    while True:
        ratio = decay * (n + shape) * (2 * n + shape + 2) / ((n + 1) * (2 * n + shape))
        term *= -ratio
        if not ratio >= 1 and not min(total, total + term) < uniform < max(total, total + term):
            return not uniform >= max(total, total + term)
        n, total, decay = n + 1, total + term, decay * step
