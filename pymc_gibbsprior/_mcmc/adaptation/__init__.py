"""What tuning learns. It watches each draw, and sets the target and parameters of the next."""

from dataclasses import dataclass, field

import numpy as np
from numpy.random import Generator

from ..._kernels.arrays import Fit
from ..._kernels.moves.table import Tally
from ..chain import Chain
from ..density import Density, Target
from ..parameters import Parameters
from ..plans import Plans
from .curvature import CurvatureAdaptation
from .proposal import ProposalAdaptation
from .surrogate import SurrogateAdaptation

TEMPERED_SHARE = 0.6  # of tuning


@dataclass
class Adaptation:
    """One chain's. Nothing here changes once tuning has ended."""

    n_tune: int
    is_continued: bool = False  # from an earlier chain, so that it needs no start and no tempering
    iteration: int = 0
    start_precision: float = 0.0
    curvature: CurvatureAdaptation = field(default_factory=CurvatureAdaptation)
    surrogate: SurrogateAdaptation = field(default_factory=SurrogateAdaptation)
    proposal: ProposalAdaptation = field(default_factory=ProposalAdaptation)

    @property
    def progress(self) -> float:
        """How far tempering has come, from 0 to 1."""
        if self.is_continued or not self.n_tune:
            return 1.0
        return min(1.0, self.iteration / (TEMPERED_SHARE * self.n_tune))

    @property
    def _learning_rate(self) -> float:
        """The weight of this draw in a running mean, which falls once tempering is over."""
        return 1 / (3 + max(self.iteration - TEMPERED_SHARE * self.n_tune, 0) / 2)

    def power(self, chain: Chain, density: Density, curvature: Fit) -> float:
        """Return the likelihood's power, (H0 / H) ** (1 - progress), for its total precision H.

        At H0, all that the first fit leaves unexplained looks like noise. The power acts on the
        precision itself, so it does not compound with a free sigma that is still large.
        """
        if self.progress == 1 or not (precision := float(curvature.sum())) > 0:
            return 1.0
        if not self.start_precision:
            with np.errstate(all="ignore"):
                self.start_precision = precision**2 / np.nansum(density(chain.fit)[1] ** 2)
        if not 0 < self.start_precision < precision:
            return 1.0
        return float((self.start_precision / precision) ** (1 - self.progress))

    def curvature_of(self, density: Density, chain: Chain, tuning: bool, rng: Generator) -> Fit:
        """Return the curvature that stands for a density which is not quadratic."""
        if tuning or self.curvature.value is None:
            return self.curvature.probe(chain, density, self._learning_rate, rng)
        return self.curvature.value

    def parameters(self, plans: Plans, tuning: bool) -> Parameters:
        """Return those of the next draw."""
        return Parameters(
            plans, self.surrogate.parameters(tuning), self.progress == 1 or not tuning
        )

    def observe(self, chain: Chain, target: Target, tally: Tally) -> None:
        """Take in a tuning draw. In the null model, the learners say nothing of the data."""
        self.iteration += 1
        self.curvature.observe(chain, tally)
        if not chain.is_null:
            self.proposal.observe(chain, target.likelihood(chain.fit)[1])
            if not target.is_gaussian:
                self.surrogate.observe(chain, target.likelihood, tally, self._learning_rate / 4)
