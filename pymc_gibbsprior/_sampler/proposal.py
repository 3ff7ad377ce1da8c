"""Learning, in tuning, which variables to propose apart from the urn."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from .._kernels.arrays import Fit, PerVariable
from .._kernels.moves.screening import log_scores
from .._kernels.structure.urn import set_proposal
from .chain import Chain
from .memory import Memory

_WINDOW = 25  # draws
_RATE = 0.12
_BY_WEIGHT = 0.3
_BY_SCORE = 0.3
_BY_VARIANCE = 0.4


@dataclass(eq=False)
class ProposalTuner(Memory):
    """Mixes the prior weights, columns that explain the residuals, and uncertain variables.

    A column with a strong chance association holds real posterior mass. Among thousands it is
    seldom proposed, and so is as seldom dropped: chains then disagree. Proposing it more often
    speeds up both directions.
    """

    weights: PerVariable
    scores: PerVariable  # this and the next are running means over the windows
    inclusion: PerVariable
    gradient: Fit  # this and the next are sums over the present window
    uses: PerVariable
    n_draws: int = 0

    @classmethod
    def start(cls, chain: Chain) -> Self:
        """Begin with the prior weights."""
        weights = chain.urn.variables["weight"]
        return cls(
            weights=weights.copy(),
            scores=weights.copy(),
            inclusion=np.zeros(len(weights)),
            gradient=np.zeros_like(chain.fit),
            uses=np.zeros(len(weights)),
        )

    def observe(self, chain: Chain, gradient: Fit) -> None:
        """Take in one tuning draw, and at the end of a window update the chain's proposal."""
        self.gradient += np.where(np.isfinite(gradient), gradient, 0.0)
        self.uses += chain.urn.variables["count"] > 0
        self.n_draws += 1
        if self.n_draws % _WINDOW or not self.uses.any():
            return
        rate = max(_RATE, 3 / (2 + self.n_draws / _WINDOW))  # so that the start is soon forgotten
        self.scores += _RATE * (self._stump_evidence(chain) - self.scores)
        self.inclusion += rate * (self.uses / _WINDOW - self.inclusion)
        variance = self.inclusion * (1 - self.inclusion) + 0.01 * self.weights
        mixture = _BY_WEIGHT * self.weights + _BY_SCORE * self.scores
        set_proposal(chain.urn, mixture + _BY_VARIANCE * variance / variance.sum())
        self.gradient.fill(0.0)
        self.uses.fill(0.0)

    def _stump_evidence(self, chain: Chain) -> PerVariable:
        """Weigh each variable by the evidence for a stump on the window's mean residual."""
        if not self.gradient.size:
            return self.weights
        centred = self.gradient - self.gradient.mean(axis=1, keepdims=True)
        centred /= np.maximum(np.abs(centred).max(axis=1, keepdims=True), 1e-300)
        centred /= np.maximum(centred.std(axis=1, keepdims=True), 1e-300)
        columns = chain.grid.columns[chain.grid.members]
        is_ordered = columns["n_levels"] == 0
        scores = np.zeros(len(columns))
        scores[is_ordered] = log_scores(chain.rows.bins, centred)[columns["row"][is_ordered]]
        best = np.maximum.reduceat(scores, chain.grid.first_member[:-1])
        return np.asarray(special.softmax(best + np.log(self.weights)))
