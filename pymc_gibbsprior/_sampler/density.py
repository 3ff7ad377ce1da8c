"""The log-likelihood, as the sampler sees it."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._kernels.arrays import Fit

type Density = Callable[[Fit], Sequence[Any]]
"""From f - center to the log-density and its gradient."""


@dataclass(slots=True)
class QuadraticDensity:
    """A `Density` that is a separable quadratic."""

    constant: float
    linear: Fit
    curvature: Fit

    def __call__(self, fit: Fit) -> Sequence[Any]:
        gradient = self.linear - self.curvature * fit
        return self.constant + np.vdot(self.linear + gradient, fit) / 2, gradient


type Augmenter = Callable[[Fit, np.random.Generator], QuadraticDensity]
"""Draws latent variables given f - center, and returns the density given them."""


class Remembering:
    """A `Density` that answers again for its latest fits without being evaluated."""

    def __init__(self, density: Density) -> None:
        self._density = density
        self._answers: deque[tuple[bytes, Sequence[Any]]] = deque(maxlen=4)

    def __call__(self, fit: Fit) -> Sequence[Any]:
        key = fit.tobytes()
        for known, answer in self._answers:
            if known == key:
                return answer
        self._answers.append((key, self._density(fit)))
        return self._answers[-1][1]


@dataclass(slots=True)
class Target:
    """What one draw samples from: a density, raised to a power that is 1 after tuning."""

    density: Density
    curvature: Fit  # the density's own if it is quadratic, and otherwise its stand-in's
    power: float
    augmenter: Augmenter | None = None  # which renews the two first, on the latent path

    @property
    def is_gaussian(self) -> bool:
        """Whether the coefficients can be integrated out."""
        return isinstance(self.density, QuadraticDensity)

    def log_likelihood(self, fit: Fit) -> float:
        """Return the log-density at a fit, times the power."""
        return self.power * float(self.density(fit)[0])

    def along_constant(self, fit: Fit, output: int) -> tuple[float, float]:
        """Return `log_likelihood`, and its slope as one output is shifted or 0 if it has none."""
        with np.errstate(all="ignore"):
            value, gradient = self.density(fit)
            slope = self.power * float(gradient[output].sum())
        return self.power * float(value), slope if math.isfinite(slope) else 0.0


def accepts(log_ratio: float, rng: np.random.Generator) -> bool:
    """Take a Metropolis decision. A ratio that is not finite is a rejection."""
    return bool(-rng.standard_exponential() < log_ratio < math.inf)
