"""What tuning does on every path: the start, tempering, and learning what to propose."""

from dataclasses import dataclass, field

import numpy as np
from numpy.random import Generator

from ..._kernels.arrays import Fit
from ..chain import Chain
from ..checks import noise_has_collapsed
from ..density import Density, Target, bearable_shares
from .proposal import ProposalAdaptation
from .start import scatter, shift_to_best_constant

TEMPERED_SHARE = 0.6  # of tuning


@dataclass
class Adaptation:
    """One chain's. Nothing here changes once tuning has ended."""

    n_tune: int
    is_continued: bool = False  # from an earlier chain, so that it needs no start and no tempering
    starts_apart: bool = False
    iteration: int = 0
    start_precision: float = 0.0
    proposal: ProposalAdaptation = field(default_factory=ProposalAdaptation)

    @property
    def progress(self) -> float:
        """How far tempering has come, from 0 to 1."""
        if self.is_continued or not self.n_tune:
            return 1.0
        return min(1.0, self.iteration / (TEMPERED_SHARE * self.n_tune))

    @property
    def rate(self) -> float:
        """The weight of this draw in a running mean, which falls once tempering is over."""
        return 1 / (3 + max(self.iteration - TEMPERED_SHARE * self.n_tune, 0) / 2)

    def start(self, chain: Chain, density: Density, rng: Generator) -> None:
        """Place a chain before its first draw."""
        if self.starts_apart:
            scatter(chain, density, rng)
        shift_to_best_constant(chain, density)

    def target(self, chain: Chain, likelihood: Density, tuning: bool, rng: Generator) -> Target:
        """Temper the likelihood early in tuning, and lighten rows too sharp to compute with."""
        precision = chain.forest.outputs["precision"]
        is_too_sharp = bearable_shares(likelihood.curvature, precision) is not None
        has_collapsed = is_too_sharp or noise_has_collapsed(likelihood.curvature, chain.fit)
        is_tempered = tuning and self.progress < 1
        if not (has_collapsed or is_tempered):
            return Target(likelihood, likelihood)
        rough = likelihood.given_latent(chain.fit, rng)
        if has_collapsed and (shares := bearable_shares(rough.curvature, precision)) is not None:
            rough = rough.lightened(shares)
        power = self.power(chain, rough) if is_tempered else 1.0
        return Target(likelihood, rough if has_collapsed else likelihood, power, has_collapsed)

    def power(self, chain: Chain, density: Density) -> float:
        """Return the likelihood's power, (H0 / H) ** (1 - progress), for its total precision H.

        At H0, all that the first fit leaves unexplained looks like noise. The power acts on the
        precision itself, so it does not compound with a free sigma that is still large.
        """
        if not (precision := float(density.curvature.sum())) > 0:
            return 1.0
        if not self.start_precision:
            self.start_precision = precision**2 / np.nansum(density(chain.fit)[1] ** 2)
        if not 0 < self.start_precision < precision:
            return 1.0
        return float((self.start_precision / precision) ** (1 - self.progress))

    def observe(self, chain: Chain, gradient: Fit) -> None:
        """Take in a tuning draw. In the null model, the learners say nothing of the data."""
        self.iteration += 1
        if not chain.is_null:
            self.proposal.observe(chain, gradient)
