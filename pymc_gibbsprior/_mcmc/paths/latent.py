"""The latent path: the log-likelihood is quadratic given a latent variable for each observation.

Those are drawn given f, used for one Gaussian sweep and dropped, so no other update sees them.
`_kernels/families` has the likelihoods.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.random import Generator

from ..._kernels.arrays import Fit, Floats, Integers
from ..._kernels.families import table
from ..._kernels.families.family import Observations
from ..._kernels.stored.shuffle import Changes
from ..density import Density, Point
from ..plans import Work
from .gaussian import DEFAULTS, CompiledPath, QuadraticDensity


class LatentDensity(Density):
    """That of some observations, with the latent variables integrated out."""

    def __init__(self, observations: Observations, shape: tuple[int, ...]) -> None:
        self._observations = observations
        self.curvature = np.zeros(shape)
        table.add_information(observations, self.curvature)

    def __call__(self, fit: Fit) -> Sequence[Any]:
        value, gradients = self._at_each(fit[None])
        return value, gradients[0]

    def _at_each(self, fits: Floats) -> tuple[float, Floats]:
        gradients = np.zeros(fits.shape)
        return table.evaluate(self._observations, np.ascontiguousarray(fits), gradients), gradients

    def load(self, power: float, linear: Fit, curvature: Fit) -> Observations:
        """Leave the quadratic to the kernels, which draw it from the observations."""
        curvature.fill(0.0)
        return self._observations

    def given_latent(self, fit: Fit, rng: Generator) -> QuadraticDensity:
        given = QuadraticDensity(0.0, np.zeros(fit.shape), np.zeros(fit.shape))
        table.draw_quadratic(self._observations, fit, 1.0, given.linear, given.curvature, rng)
        return given

    def z_squared(self, fit: Fit, changes: Changes, order: Integers) -> Floats:
        changes = changes.take(np.argsort(order), axis=2)
        products = (self._at_each(fit + changes)[1] - self(fit)[1]) * changes
        return np.asarray(np.abs(products.sum(axis=1)).sum(axis=1) / 2)


class LatentPath(CompiledPath):
    """After tuning, it makes `factor` times the sweeps of the Gaussian path."""

    name = "latent"

    def __init__(self, given: Callable[[Point], Density | None], factor: int, work: Work) -> None:
        self._given = given
        self.plans = work.plans(DEFAULTS, factor)

    def density(self, point: Point) -> Density | None:
        return self._given(point)
