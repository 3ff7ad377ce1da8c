"""What happens in tuning only: tempering, and learning the curvature."""

from dataclasses import dataclass

import numpy as np

from .._kernels.arrays import Fit
from .._kernels.moves.table import Tally
from .chain import Chain
from .density import Density
from .memory import Memory

TEMPERED_SHARE = 0.6  # of tuning
TARGET_ACCEPTANCE = 0.4  # of the proposals that the stand-in lets through


def secant_curvature(density: Density, fit: Fit, step: Fit) -> Fit:
    """Return minus the slope of the gradient between fit - step and fit + step."""
    with np.errstate(all="ignore"):
        curvature = (density(fit - step)[1] - density(fit + step)[1]) / (2 * step)
    return np.where(np.isfinite(curvature), curvature, 0.0)


@dataclass(eq=False)
class Warmup(Memory):
    """One chain's adaptation. Once tuning ends, `curvature` is fixed and the power is 1."""

    n_tune: int
    is_continued: bool = False  # whether the chain goes on from an earlier one, so needs no heat
    earlier_sweeps: int = 0  # of that one, if they are known
    iteration: int = 0
    start_precision: float = 0.0
    measured: Fit | None = None  # the running mean of the probes
    damping: float = 0.0  # added to every row's curvature, if too much is being rejected
    curvature: Fit | None = None

    @property
    def progress(self) -> float:
        """How far tempering has come, from 0 to 1."""
        if self.is_continued or not self.n_tune:
            return 1.0
        return min(1.0, self.iteration / (TEMPERED_SHARE * self.n_tune))

    @property
    def learning_rate(self) -> float:
        """The weight of this draw in a running mean, which falls once tempering is over."""
        return 1 / (3 + max(self.iteration - TEMPERED_SHARE * self.n_tune, 0) / 2)

    def power(self, chain: Chain, density: Density, curvature: Fit) -> float:
        """Return the likelihood's power, which lowers its precision to a rising ceiling.

        The ceiling starts where all that the first fit leaves unexplained looks like noise. It is
        on the precision itself, so it does not compound with a free sigma that is still large.
        """
        if self.progress == 1 or not (precision := float(curvature.sum())) > 0:
            return 1.0
        if not self.start_precision:
            with np.errstate(all="ignore"):
                self.start_precision = precision**2 / np.nansum(density(chain.fit)[1] ** 2)
        if not 0 < self.start_precision < precision:
            return 1.0
        return float((self.start_precision / precision) ** (1 - self.progress))

    def probe(self, chain: Chain, density: Density, rng: np.random.Generator) -> Fit:
        """Update the curvature of the general path from gradients near the present fit.

        The steps are about half a noise sd, which smooths over kinks. Their signs are random,
        so that coupling between rows and outputs averages out.
        """
        leaf_sd = chain.forest.outputs["precision"][:, None] ** -0.5
        if self.measured is None:
            self.measured = secant_curvature(density, chain.fit, np.minimum(leaf_sd, 0.1))
        typical = np.abs(self.measured).sum(axis=1, keepdims=True) / max(chain.fit.shape[1], 1)
        size = 1 / np.sqrt(4 * typical + 1 / leaf_sd**2)
        step = size * rng.choice([-1.0, 1.0], chain.fit.shape)
        change = secant_curvature(density, chain.fit, step) - self.measured
        self.measured += self.learning_rate * change
        positive = np.maximum(self.measured, 0.0)
        total = self.measured.sum(axis=1)
        excess = positive.sum(axis=1)
        shrink = np.clip(total / np.maximum(excess, 1e-300), 0.25, 1.0)[:, None]
        self.curvature = np.asarray(shrink * positive + self.damping)
        return self.curvature

    def learn_from(self, chain: Chain, tally: Tally) -> None:
        """Count a draw. Shorten the proposals if too few are accepted, and else lengthen them."""
        self.iteration += 1
        asked = tally["evaluated"].sum()
        accepted = tally["confirmed"].sum()
        if self.curvature is None or not asked or not self.curvature.size:
            return
        prior = chain.forest.outputs["precision"].min() / self.curvature.shape[1]
        least = 0.01 * (prior + self.curvature.mean() - self.damping)
        change = np.exp(2 * (TARGET_ACCEPTANCE - accepted / asked) * asked / (asked + 10))
        self.damping = min(max(self.damping, least) * change, 1e8 * least)
        if self.damping < least:
            self.damping = 0.0
