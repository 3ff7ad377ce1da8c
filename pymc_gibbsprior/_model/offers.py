"""Learning, in tuning, which variables to propose apart from the urn."""

import numpy as np
from scipy import special

from .._covariates.encoding import Matrix
from .._kernels.screening import log_scores
from .._kernels.urn import set_offers
from .chain import Chain

_WINDOW = 25  # draws
_RATE = 0.12
_BY_WEIGHT, _BY_SCORE, _BY_DOUBT = 0.3, 0.3, 0.4


class Offers:
    """A mixture of the prior weights, columns that explain the residuals, and those in doubt.

    A column with a strong chance association holds real posterior mass. Among thousands it is
    seldom offered, and so is as seldom dropped: chains then disagree. Offering it more often
    speeds up both directions.
    """

    def __init__(self, chain: Chain) -> None:
        self._weights = chain.urn.variables["weight"].copy()
        self._scores, self._inclusion = self._weights.copy(), np.zeros(len(self._weights))
        self._gradient, self._uses = np.zeros_like(chain.fit), np.zeros(len(self._weights))
        self._count = 0

    def observe(self, chain: Chain, gradient: Matrix) -> None:
        """Take in one tuning draw, and at the end of a window update the chain's offers."""
        self._gradient += np.where(np.isfinite(gradient), gradient, 0.0)
        self._uses[chain.urn.order[: chain.size]] += 1
        self._count += 1
        if self._count % _WINDOW or not self._uses.any():
            return
        rate = max(_RATE, 3 / (2 + self._count / _WINDOW))  # so that the start is soon forgotten
        self._scores += _RATE * (self._promise(chain) - self._scores)
        self._inclusion += rate * (self._uses / _WINDOW - self._inclusion)
        doubt = self._inclusion * (1 - self._inclusion) + 0.01 * self._weights
        offers = _BY_WEIGHT * self._weights + _BY_SCORE * self._scores
        set_offers(chain.urn, offers + _BY_DOUBT * doubt / doubt.sum())
        self._gradient.fill(0.0)
        self._uses.fill(0.0)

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
