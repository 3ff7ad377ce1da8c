"""The log-likelihood, as the sampler sees it."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from .._kernels.arrays import Fit, Floats, PerOutput
from .._kernels.likelihoods import families

# The data's precision on a coefficient over its prior's. Past this, rounding decides the moves.
_MOST_INFORMATION = 1e13
_MOST_SHRINKS = 30  # of a slice

type Path = Literal["gaussian", "latent", "general"]
type Density = Callable[[Fit], Sequence[Any]]
"""From u = f - center, as (outputs, rows), to the log-density and its gradient in u."""


@dataclass(slots=True)
class QuadraticDensity:
    """A `Density` that is constant + sum(linear * u - curvature * u² / 2)."""

    constant: float
    linear: Fit
    curvature: Fit

    def __call__(self, fit: Fit) -> Sequence[Any]:
        gradient = self.linear - self.curvature * fit
        return self.constant + np.vdot(self.linear + gradient, fit) / 2, gradient


class LatentDensity:
    """A `Density` that is quadratic given latent variables.

    Those are drawn given f, used for a while and dropped, so no other step sees them.
    """

    def __init__(self, observations: families.Observations, shape: tuple[int, ...]) -> None:
        self.observations = observations
        self.shape = shape

    def __call__(self, fit: Fit) -> Sequence[Any]:
        gradient = np.zeros(self.shape)
        return families.evaluate(self.observations, np.ascontiguousarray(fit), gradient), gradient

    def gradients(self, fits: Floats) -> Floats:
        """Return the gradient at each of a stack of fits."""
        out = np.zeros(fits.shape)
        families.add_gradients(self.observations, np.ascontiguousarray(fits), out)
        return out

    @cached_property
    def curvature(self) -> Fit:
        """About the information of each row. It does not depend on f."""
        curvature = np.zeros(self.shape)
        families.add_typical_curvature(self.observations, curvature)
        return curvature

    def draw_quadratic(self, fit: Fit, rng: np.random.Generator) -> QuadraticDensity:
        """Draw the latent variables, and return the density given them, up to a constant."""
        linear, curvature = np.zeros(self.shape), np.zeros(self.shape)
        families.draw_quadratic(self.observations, fit, linear, curvature, rng)
        return QuadraticDensity(0.0, linear, curvature)


class Shift(NamedTuple):
    """Something that moves against a shift of f. Each function takes the size of that shift."""

    outputs: PerOutput  # 1 for those that are shifted, and 0 for the rest
    log_prior: Callable[[float], float]  # with the Jacobian, up to a constant
    likelihood: Callable[[float], Density]  # once it has moved
    commit: Callable[[float], None]


class Conditioned(NamedTuple):
    """The rest of the model, at the values that the other steps have left."""

    likelihood: Density
    proved: QuadraticDensity | LatentDensity | None = None  # the same, but on the general path
    shifts: Iterable[Shift] = ()  # each is made as it is needed, after those before it have moved


@dataclass(slots=True)
class Target:
    """What one draw samples from: a density, raised to a power that is 1 after tuning."""

    likelihood: Density  # the model's own
    density: Density  # the same, unless the noise has collapsed
    curvature: Fit  # the density's own if it is quadratic, and otherwise a typical one
    power: float
    shifts: Iterable[Shift] = ()

    @property
    def is_gaussian(self) -> bool:
        """Whether the coefficients can be integrated out, given any latent variables."""
        return isinstance(self.density, QuadraticDensity | LatentDensity)

    def log_likelihood(self, fit: Fit) -> float:
        """Return the log-density at a fit, times the power."""
        return self.power * float(self.density(fit)[0])

    def along_constant(self, fit: Fit, output: int) -> tuple[float, float]:
        """Return `log_likelihood`, and its slope as one output is shifted or 0 if it has none."""
        with np.errstate(all="ignore"):
            value, gradient = self.density(fit)
            slope = self.power * float(gradient[output].sum())
        return self.power * float(value), slope if math.isfinite(slope) else 0.0


def bearable_shares(curvature: Fit, prior_precision: PerOutput) -> Fit | None:
    """Return the share of each row's weight that can be computed with, or None if all can.

    As the noise heads for zero, the posterior turns improper or too sharp for float64.
    """
    most = _MOST_INFORMATION / max(curvature.shape[1], 1)
    if curvature.max(initial=0) <= most * min(prior_precision):  # a quick bound
        return None
    limit = most * prior_precision[:, None]
    if (curvature <= limit).all():
        return None
    return np.asarray(limit / np.maximum(curvature, limit))


def climb(score: Callable[[float], float], steps: Iterable[float], least_gain: float) -> float:
    """Return a high point of a function, by trying each step to both sides, from 0."""
    best, highest = 0.0, -math.inf
    for step in (0.0, *steps):
        for trial in (best - step, best + step):
            if highest + least_gain < (value := score(trial)) < math.inf:
                best, highest = float(trial), value
    return best


def accepts(log_ratio: float, rng: np.random.Generator) -> bool:
    """Take a Metropolis decision. A ratio that is not finite is a rejection."""
    return bool(-rng.standard_exponential() < log_ratio < math.inf)


def slice_step(
    log_density: Callable[[float], float], window: float, rng: np.random.Generator
) -> float:
    """Take a slice-sampling step from 0, in a window that shrinks (Neal, 2003)."""
    height = log_density(0.0) - rng.standard_exponential()
    low = -window * rng.random()
    high = low + window
    for _ in range(_MOST_SHRINKS if math.isfinite(height) else 0):
        amount = rng.uniform(low, high)
        if log_density(amount) > height:
            return amount
        low, high = (amount, high) if amount < 0 else (low, amount)
    return 0.0
