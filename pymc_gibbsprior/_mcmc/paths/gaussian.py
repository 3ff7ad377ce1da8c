"""The Gaussian path: the log-likelihood is a sum of quadratics, each in one entry of f.

The coefficients are then integrated out of every move, and the sweeps run in compiled code.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.random import Generator

from ..._kernels.arrays import Fit, Floats, Integers, PerOutput
from ..._kernels.families.family import OBSERVATION, Observations
from ..._kernels.moves.table import Tally
from ..._kernels.stored.records import HARD_TREES, HINGE_PRODUCTS, MIXED_PRODUCTS, SOFT_TREES
from ..._kernels.stored.shuffle import Changes
from ..chain import Chain
from ..density import Density, Function, Point, Target
from ..plans import HARD_MOVES, HINGE_MOVES, MIXED_MOVES, SOFT_MOVES, Defaults, Sweeps, Work
from . import Path

_IN_TUNING, _AFTER_IT = (2250, 2 / 3, 20, 0.4), (1125, 2 / 3, 20, 0.25)  # for trees of either kind
DEFAULTS = {
    HARD_TREES: Defaults(HARD_MOVES, 2, Sweeps(4, *_IN_TUNING), Sweeps(16, *_AFTER_IT), 3, 0.8, 8),
    SOFT_TREES: Defaults(SOFT_MOVES, 3, Sweeps(3, *_IN_TUNING), Sweeps(8, *_AFTER_IT), 3, 0.5, 4),
    HINGE_PRODUCTS: Defaults(HINGE_MOVES, 2, Sweeps(2, 750), Sweeps(4, 1125), 12),
    MIXED_PRODUCTS: Defaults(MIXED_MOVES, 4, Sweeps(2, 750), Sweeps(3, 1125), 6),
}
_NO_OBSERVATIONS = np.zeros(0, OBSERVATION)


@dataclass
class QuadraticDensity(Density):
    """constant + sum(linear * u - curvature * u² / 2)."""

    constant: float
    linear: Fit
    curvature: Fit

    def __call__(self, fit: Fit) -> Sequence[Any]:
        gradient = self.linear - self.curvature * fit
        return self.constant + np.vdot(self.linear + gradient, fit) / 2, gradient

    def load(self, power: float, linear: Fit, curvature: Fit) -> Observations:
        """Write a power of it where the kernels read it."""
        np.multiply(power, self.linear, out=linear)
        np.multiply(power, self.curvature, out=curvature)
        return _NO_OBSERVATIONS

    def lightened(self, shares: Fit) -> Self:
        return type(self)(0.0, shares * self.linear, shares * self.curvature)

    def curvature_near(self, fit: Fit, scale: PerOutput, rng: Generator) -> Fit:
        return self.curvature

    def z_squared(self, fit: Fit, changes: Changes, order: Integers) -> Floats:
        halves = self.curvature.take(order, axis=1) / 2
        return np.asarray(np.einsum("jon,jon,on->j", changes, changes, halves))


class CompiledPath(Path):
    """A path whose densities can `load` themselves into the kernels."""

    def sweep(
        self, chain: Chain, target: Target, tuning: bool, tally: Tally, rng: Generator
    ) -> int:
        density: Any = target.density
        chain.follow(self.plans[tuning], density, target.power, tally, rng)
        return self.plans[tuning].sweeps


class GaussianPath(CompiledPath):
    """`given` returns a function that is proved quadratic. `step` is a fit that f holds exactly."""

    name = "gaussian"

    def __init__(self, given: Callable[[Point], Function], step: Fit, work: Work) -> None:
        self._given, self._step, self._zero = given, step, np.zeros_like(step)
        self.plans = work.plans(DEFAULTS)

    def density(self, point: Point) -> QuadraticDensity | None:
        """Read it off the gradient g: linear = g(0), and curvature = -Δg / Δf.

        A term that is convex, or not finite, cannot be integrated out.
        """
        function = self._given(point)
        constant, linear = function(self._zero)
        curvature = (linear - function(self._step)[1]) / self._step
        if math.isfinite(curvature.sum() + constant) and curvature.min(initial=0) >= 0:
            return QuadraticDensity(float(constant), linear, curvature)
        return None
