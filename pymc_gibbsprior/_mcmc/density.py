"""The log-likelihood, as the sampler sees it."""

import copy
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.random import Generator

from .._kernels.arrays import Fit, Floats, Integers, PerOutput
from .._kernels.stored.shuffle import Changes

# The data's precision on a coefficient over its prior's. Past this, rounding decides the moves.
_MOST_INFORMATION = 1e13
_MOST_SHRINKS = 30  # of a slice
_PROBE = 0.3  # in sds of a row's noise, or in scales of f if that is less

type Point = Mapping[str, Any]  # the values of the model's variables
type Function = Callable[[Fit], Sequence[Any]]
"""From u = f - center, as (outputs, rows), to the log-density and its gradient in u."""


class Density:
    """Any `Function`, with what the sampler asks of it. A path's subclass has short cuts."""

    curvature: Fit  # a typical one, which does not depend on the present f

    def __init__(self, function: Function) -> None:
        self._function = function

    def __call__(self, fit: Fit) -> Sequence[Any]:
        return self._function(fit)

    def given_latent(self, fit: Fit, rng: Generator) -> "Density":
        """Draw any latent variables, and return the density given them, up to a constant."""
        return self

    def lightened(self, shares: Fit) -> Self:
        """Return one whose rows have only these shares of their weight in the proposals."""
        other = copy.copy(self)
        other.curvature = shares * self.curvature
        return other

    def curvature_near(self, fit: Fit, scale: PerOutput, rng: Generator) -> Fit:
        """Return each row's own. Random signs of the steps let coupled rows average out."""
        steps = _PROBE * np.fmin(self.curvature**-0.5, scale[:, None])
        return secant_curvature(self, fit, steps * rng.choice([-1.0, 1.0], fit.shape))

    def z_squared(self, fit: Fit, changes: Changes, order: Integers) -> Floats:
        """Return sum(|d (g(f + d) - g(f))|) / 2 for each change d, whose rows are in `order`."""
        value, gradient = self(fit)
        z_squared = np.empty(len(changes))
        for j, change in enumerate(changes.take(np.argsort(order), axis=2)):
            new_value, new_gradient = self(fit + change)
            if gradient.any() and np.isfinite(new_value):
                z_squared[j] = np.abs(((new_gradient - gradient) * change).sum(axis=0)).sum() / 2
            else:  # the fall in the log-likelihood has the same mean, but varies more
                z_squared[j] = value - new_value
        return z_squared


class Shift(NamedTuple):
    """Something that moves against a shift of f. Each function takes the size of that shift."""

    outputs: PerOutput  # 1 for those that are shifted, and 0 for the rest
    log_prior: Callable[[float], float]  # with the Jacobian, up to a constant
    point: Callable[[float], Point]  # once it has moved


@dataclass(slots=True)
class Target:
    """What one draw samples from: a density, raised to a power that is 1 after tuning."""

    likelihood: Density  # the model's own
    density: Density  # the same, unless the noise has collapsed
    power: float = 1.0
    has_collapsed: bool = False

    def log_likelihood(self, fit: Fit) -> float:
        """Return the log-density at a fit, times the power."""
        return self.power * float(self.density(fit)[0])


def secant_curvature(density: Function, fit: Fit, step: Fit) -> Fit:
    """Return minus the slope of the gradient from fit - step to fit + step, which smooths kinks."""
    return np.asarray((density(fit - step)[1] - density(fit + step)[1]) / (2 * step))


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


def accepts(log_ratio: float, rng: Generator) -> bool:
    """Take a Metropolis decision. A ratio that is not finite is a rejection."""
    return bool(-rng.standard_exponential() < log_ratio < math.inf)


def slice_step(log_density: Callable[[float], float], window: float, rng: Generator) -> float:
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
