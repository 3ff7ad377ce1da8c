"""Learning each row's curvature, for single proposals under a density that is not quadratic."""

from dataclasses import dataclass

import numpy as np

from ...._kernels.arrays import Fit
from ...._kernels.moves.table import Tally
from ...chain import Chain
from ...density import Density, secant_curvature

TARGET_ACCEPTANCE = 0.4  # of the proposals that the surrogate lets through


def _finite_curvature(density: Density, fit: Fit, step: Fit) -> Fit:
    return np.nan_to_num(secant_curvature(density, fit, step), nan=0.0, posinf=0.0, neginf=0.0)


@dataclass
class CurvatureAdaptation:
    """A running mean of differences of the gradient, as (outputs, rows)."""

    measured: Fit | None = None  # the running mean of the probes
    damping: float = 0.0  # added to every row's curvature, if too much is being rejected
    value: Fit | None = None

    def probe(self, chain: Chain, density: Density, rate: float, rng: np.random.Generator) -> Fit:
        """Update the curvature from gradients near the present fit.

        The steps are about half a noise sd, which smooths over kinks. Their signs are random,
        so that coupling between rows and outputs averages out.
        """
        leaf_sd = chain.forest.outputs["precision"][:, None] ** -0.5
        if self.measured is None:
            self.measured = _finite_curvature(density, chain.fit, np.minimum(leaf_sd, 0.1))
        typical = np.abs(self.measured).sum(axis=1, keepdims=True) / max(chain.fit.shape[1], 1)
        size = 1 / np.sqrt(4 * typical + 1 / leaf_sd**2)
        step = size * rng.choice([-1.0, 1.0], chain.fit.shape)
        change = _finite_curvature(density, chain.fit, step) - self.measured
        self.measured += rate * change
        positive = np.maximum(self.measured, 0.0)
        total = self.measured.sum(axis=1)
        excess = positive.sum(axis=1)
        shrink = np.clip(total / np.maximum(excess, 1e-300), 0.25, 1.0)[:, None]
        self.value = np.asarray(shrink * positive + self.damping)
        return self.value

    def observe(self, chain: Chain, tally: Tally) -> None:
        """Shorten the proposals if too few are accepted, and else lengthen them."""
        asked = tally["evaluated"].sum()
        accepted = tally["confirmed"].sum()
        if self.value is None or not asked or not self.value.size:
            return
        prior = chain.forest.outputs["precision"].min() / self.value.shape[1]
        least = 0.01 * (prior + self.value.mean() - self.damping)
        change = np.exp(2 * (TARGET_ACCEPTANCE - accepted / asked) * asked / (asked + 10))
        self.damping = min(max(self.damping, least) * change, 1e8 * least)
        if self.damping < least:
            self.damping = 0.0
