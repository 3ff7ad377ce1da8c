"""Learning, in tuning, which variables to propose apart from the urn."""

import numpy as np
from scipy import special

from .._covariates.encoding import Matrix
from .._kernels.screening import log_scores
from .._kernels.urn import set_offers
from .chain import Chain

_WINDOW = 25  # draws
_RATE = 0.15
_BY_WEIGHT, _BY_SCORE, _BY_USE = 0.4, 0.4, 0.2


class Offers:
    """A mixture of the prior weights, the columns that explain the residuals, and those in use.

    A column with a strong chance association holds real posterior mass. Among thousands it is
    seldom offered, and so is as seldom dropped: chains then disagree. Offering it more often
    speeds up both directions.
    """

    def __init__(self, chain: Chain) -> None:
        self._weights = chain.urn.variables["weight"].copy()
        self._learned = (_BY_SCORE + _BY_USE) * self._weights
        self._gradient, self._used = np.zeros_like(chain.fit), np.zeros(len(self._weights), bool)
        self._count = 0

    def observe(self, chain: Chain, gradient: Matrix) -> None:
        """Take in one tuning draw, and at the end of a window update the chain's offers."""
        self._gradient += np.where(np.isfinite(gradient), gradient, 0.0)
        self._used[chain.urn.order[: chain.size]] = True
        self._count += 1
        if self._count % _WINDOW or not self._used.any():
            return
        target = _BY_SCORE * self._promise(chain) + _BY_USE * self._used / self._used.sum()
        self._learned += _RATE * (target - self._learned)
        set_offers(chain.urn, _BY_WEIGHT * self._weights + self._learned)
        self._gradient.fill(0.0)
        self._used.fill(False)

    def _promise(self, chain: Chain) -> Matrix:
        """Weigh each variable by the evidence for a stump on the window's mean residual."""
        if not self._gradient.size:
            return np.asarray(self._weights)
        centred = self._gradient - self._gradient.mean(axis=1, keepdims=True)
        centred /= np.maximum(np.abs(centred).max(axis=1, keepdims=True), 1e-300)
        centred /= np.maximum(centred.std(axis=1, keepdims=True), 1e-300)
        columns = chain.grid.columns[chain.grid.members]
        ordered, scores = columns["n_levels"] == 0, np.zeros(len(columns))
        scores[ordered] = log_scores(chain.state.rows.bins, centred)[columns["row"][ordered]]
        best = np.maximum.reduceat(scores, chain.grid.first_member[:-1])
        return np.asarray(special.softmax(best + np.log(self._weights)))
