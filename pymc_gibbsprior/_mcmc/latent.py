"""Likelihoods that are normal given a latent precision for each observation.

The precisions are drawn given f, used for one sweep, and dropped, so no other step sees them.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from .._kernels.arrays import Fit, Floats, Integers
from .density import QuadraticDensity

type Family = Callable[..., tuple[Floats, Floats | float]]
"""From the residuals r, a generator and the parameters to w and c in exp(-w r² / 2 - c r)."""


def student_t(residual: Floats, rng: Generator, nu: Floats, sigma: Floats) -> tuple[Floats, float]:
    """Draw each w from Gamma((nu + 1) / 2, (nu sigma² + r²) / 2)."""
    rate = (nu * sigma * sigma + residual * residual) / 2
    return rng.standard_gamma((nu + 1) / 2, len(residual)) / rate, 0.0


def asymmetric_laplace(
    residual: Floats, rng: Generator, b: Floats, kappa: Floats
) -> tuple[Floats, Floats]:
    """Draw inverse Gaussian precisions, in a form that holds as a residual nears 0."""
    rate = b * (kappa + 1 / kappa) / 2
    size = rate * np.abs(residual)
    half_square = rng.standard_normal(len(size)) ** 2 / 2
    larger_root = size + half_square + np.sqrt(half_square * (2 * size + half_square))
    is_larger = rng.random(len(size)) * (larger_root + size) <= larger_root
    variance = np.where(is_larger, larger_root, size * size / larger_root)
    return rate * rate / variance, b * (kappa - 1 / kappa) / 2


class Observations(NamedTuple):
    """One variable's values. Each has the residual `at_center` - `slope` x its entry of the fit."""

    family: Family
    entries: Integers  # in the flattened fit
    slope: Floats
    at_center: Floats
    parameters: Sequence[Floats]


def draw_quadratic(variables: Sequence[Observations], fit: Fit, rng: Generator) -> QuadraticDensity:
    """Draw the latent precisions, and return the log-likelihood given them, up to a constant."""
    linear = np.zeros(fit.size)
    curvature = np.zeros(fit.size)
    for family, entries, slope, at_center, parameters in variables:
        precision, tilt = family(at_center - slope * fit.ravel()[entries], rng, *parameters)
        linear += np.bincount(entries, slope * (precision * at_center + tilt), fit.size)
        curvature += np.bincount(entries, slope * slope * precision, fit.size)
    return QuadraticDensity(0.0, linear.reshape(fit.shape), curvature.reshape(fit.shape))
