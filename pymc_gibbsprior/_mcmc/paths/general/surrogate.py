"""The surrogate: a quadratic that matches the log-likelihood where the posterior lies.

It depends on what tuning has seen and on the model's other variables, but never on the present f.
"""

import itertools
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np
from numpy.random import Generator

from ...._kernels.arrays import Fit, Floats
from ...density import Function
from ..gaussian import QuadraticDensity

type Coupling = Annotated[Floats, "outputs, outputs, rows"]  # symmetric, with a diagonal of 0

_NEWTON_STEPS = 5


@dataclass
class Moments:
    """Running means of f - center, and of the square of what moves apart from its intercept."""

    mean: Fit
    variance: Fit
    has_free_sum: bool = False  # whether, as in a softmax, only the outputs' differences count

    def observe(self, fit: Fit, gradient: Fit, rate: float) -> None:
        """Take in a draw, with some weight."""
        if len(fit) > 1:
            self.has_free_sum = bool(abs(gradient.sum(0)).sum() < 1e-9 * abs(gradient).sum())
        change = fit - self.mean
        self.mean = self.mean + rate * change
        change -= change.mean(axis=1, keepdims=True)
        if self.has_free_sum:
            change -= change.mean(axis=0)
        self.variance = self.variance + rate * (change * change - self.variance)


@dataclass(frozen=True)
class Surrogate:
    """The sum over the rows of slope · d - d' H d / 2, for the row's outputs d less `middle`."""

    middle: Fit
    slope: Fit
    curvature: Fit
    coupling: Coupling | None  # H off its diagonal, if there are several outputs
    balance: Floats | float = 1.0  # for outputs i and j, j's unit over i's

    def __call__(self, fit: Fit) -> float:
        offset = fit - self.middle
        pull = self.curvature * offset
        if self.coupling is not None:
            pull += np.einsum("ijn,jn->in", self.coupling, offset)
        return float(np.vdot(self.slope - pull / 2, offset))

    @cached_property
    def _pairs(self) -> list[tuple[int, int, Floats, Floats]]:
        """Each pair of outputs, with factors whose product is minus its coupling, row by row."""
        if self.coupling is None:
            return []
        roots = np.sqrt(np.abs(self.coupling) * self.balance)
        signed = -np.sign(self.coupling) * roots
        pairs = itertools.combinations(range(len(roots)), 2)
        return [(i, j, roots[i, j], signed[j, i]) for i, j in pairs]

    @cached_property
    def _parted_curvature(self) -> Fit:
        if self.coupling is None:
            return self.curvature
        return np.asarray(self.curvature + (np.abs(self.coupling) * self.balance).sum(axis=1))

    def separable(self, fit: Fit, power: float, rng: Generator) -> QuadraticDensity:
        """Return its power, given a normal variable for each pair of outputs that parts them."""
        linear = self.slope + self._parted_curvature * self.middle
        offset = fit - self.middle
        for i, j, first, second in self._pairs:
            value = first * offset[i] + second * offset[j]
            value += rng.standard_normal(len(value)) / math.sqrt(power)
            linear[i] += first * value
            linear[j] += second * value
        return QuadraticDensity(0.0, power * linear, power * self._parted_curvature)


def couples_rows(density: Function, fit: Fit, step: float) -> bool:
    """Say whether moving the even rows changes the gradient of the odd ones.

    A surrogate would then hold f back along directions that the density leaves free.
    """
    moved = fit.copy()
    moved[:, ::2] += step
    before, after = (density(each)[1][:, 1::2] for each in (fit, moved))
    return not np.allclose(before, after, rtol=1e-9, atol=0, equal_nan=True)


def fit_surrogate(
    density: Function, moments: Moments, rough_curvature: Fit, rng: Generator
) -> Surrogate | None:
    """Match the mean slope and curvature under a normal with these moments, if they are finite.

    It is three-point Gauss-Hermite quadrature, one output at a time. The steps' signs are random,
    so that any coupling between rows averages out.
    """
    sd = np.sqrt(moments.variance)
    steps = math.sqrt(3) * sd * np.where(rng.random(sd.shape) < 0.5, 1.0, -1.0)
    middle, central = _at_best_constant(density, moments.mean, sd, rough_curvature)
    slope = central.copy()
    curvatures = np.zeros((len(sd), *sd.shape))
    for output, step in enumerate(steps):
        displacement = np.zeros_like(sd)
        displacement[output] = step
        above = density(middle + displacement)[1]
        below = density(middle - displacement)[1]
        slope += (above + below - 2 * central) / 6
        np.divide(below - above, 2 * step, out=curvatures[output], where=step != 0)
    if not math.isfinite(slope.sum() + curvatures.sum()):
        return None
    if len(sd) == 1:
        return Surrogate(middle, slope, np.maximum(curvatures[0], 0.0), None)
    coupling = (curvatures + curvatures.swapaxes(0, 1)) / 2 * (1 - np.eye(len(sd)))[..., None]
    own = -coupling.sum(axis=1) if moments.has_free_sum else curvatures.diagonal().T
    own = np.maximum(own, 0.0, order="C")
    # Parting two outputs adds curvature to both. In equal amounts, that would freeze the output
    # with the larger unit. Those of a softmax have one unit.
    sizes = np.sqrt(own.mean(axis=1))
    if moments.has_free_sum or not sizes.all():
        return Surrogate(middle, slope, own, coupling)
    return Surrogate(middle, slope, own, coupling, np.divide.outer(sizes, sizes)[..., None])


def _at_best_constant(density: Function, fit: Fit, sd: Fit, curvature: Fit) -> tuple[Fit, Fit]:
    """Shift a fit to where an intercept or the cutpoints now want it, and return its gradient."""
    precision = curvature.sum(axis=1, keepdims=True)
    tolerance = sd.mean(axis=1, keepdims=True) / 2
    gradient = density(fit)[1]
    for _ in range(_NEWTON_STEPS):
        shift = gradient.sum(axis=1, keepdims=True) / precision
        if not (np.abs(shift) > tolerance).any():
            break
        fit = fit + shift
        gradient = density(fit)[1]
    return fit, gradient
