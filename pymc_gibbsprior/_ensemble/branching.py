"""The prior on the learners' shapes, and the room for splits that it calls for."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Self

import numpy as np
from scipy import special

from .._kernels.arrays import Floats
from .._kernels.structure.forest import MAX_SPLITS, split_probabilities
from .._validation import MAX_TOTAL_SPLITS

USUAL_LEARNERS = 50
# A learned beta has a normal prior on this grid. It is narrow because deep learners mix slowly, so
# they must gain much before they are taken. Every learner has a say in beta, so the prior keeps its
# weight against them only if its variance falls with their number.
_BETAS = np.linspace(1, 3, 21)
_BETA_MEAN, _BETA_SD = 2.0, 0.2


@dataclass(frozen=True)
class Branching:
    """A node at depth d splits with the chance alpha (1 + d)^-beta. All learners share beta."""

    alpha: float  # under a monotone constraint, the most that a first split's chance can be
    betas: Floats  # the values that beta may take
    log_chances: Floats  # and their prior
    right_side_void: bool

    @classmethod
    @lru_cache(maxsize=16)
    def of(cls, alpha: float, beta: float | None, m: int, right_side_void: bool) -> Self:
        """Fix beta or, if it is None, give it its prior for m learners."""
        betas = _BETAS if beta is None else np.array([beta])
        precision = max(m / USUAL_LEARNERS, 1) / _BETA_SD**2
        log_chances = special.log_softmax(-precision * (betas - _BETA_MEAN) ** 2 / 2)
        return cls(alpha, betas, log_chances, right_side_void)

    @property
    def chances(self) -> Floats:
        """The prior of `betas`."""
        return np.exp(self.log_chances)

    @property
    def likeliest(self) -> int:
        """The place of the beta that a chain starts from."""
        return int(self.log_chances.argmax())

    @cached_property
    def rho(self) -> Floats:
        """The chance of a split, as (betas, depths)."""
        return np.array([split_probabilities(self.alpha, beta) for beta in self.betas])

    @cached_property
    def size_pmfs(self) -> Floats:
        """For each beta, the probabilities of 0, ..., MAX_SPLITS splits in one learner."""
        pmfs = np.zeros((len(self.betas), MAX_SPLITS + 1))
        for pmf, rho in zip(pmfs, self.rho, strict=True):
            for chance in rho[::-1]:
                below = pmf if self.right_side_void else np.convolve(pmf, pmf)
                pmf[:] = np.append(1 - chance, chance * below[:MAX_SPLITS])
        return pmfs

    def room(self, m: int, n_rows: int) -> int:
        """Return far more splits than the prior, or a fit to this many rows, will use.

        The more learners there are, the fewer splits each needs beyond those of its prior.
        """
        sizes, deepest = np.arange(MAX_SPLITS + 1), self.size_pmfs[0]
        mean = deepest @ sizes
        by_prior = m * mean + 10 * np.sqrt(m * (deepest @ (sizes - mean) ** 2))
        at_least = max(m, USUAL_LEARNERS)
        beyond = (2 + n_rows ** (1 / 3) / 4) * (USUAL_LEARNERS / at_least) ** 0.5
        return int(min(max(by_prior, at_least * (mean + beyond)), m * MAX_SPLITS, MAX_TOTAL_SPLITS))
