"""Learning which variables to propose, apart from those that the urn offers.

A column with a chance association holds real posterior mass. Among thousands it is seldom proposed,
and so is as seldom dropped. Proposing it more often speeds up both directions.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from ..._data.partners import some_rows
from ..._kernels.arrays import Bytes, Fit, Floats, PerVariable
from ..._kernels.structure.urn import set_proposal
from ..chain import Chain

_WINDOW = 25  # draws
_RATE = 0.12
_BY_WEIGHT, _BY_SCORE, _BY_VARIANCE = 0.3, 0.3, 0.4
_MOST_ROWS = 2000
_CHUNK = 500  # columns
_N_BINS = 256


@dataclass
class ProposalAdaptation:
    """Mixes the prior weights, the evidence for a stump, and p (1 - p) for the inclusion p."""

    scores: PerVariable | float = 0.0  # this and the next are running means over the windows
    inclusion: PerVariable | float = 0.0
    gradient: Fit | float = 0.0  # this and the next are sums over the present window
    uses: PerVariable | float = 0.0
    n_draws: int = 0

    def observe(self, chain: Chain, gradient: Fit) -> None:
        """Take in one tuning draw, and at the end of a window update the urn's proposal."""
        self.gradient = gradient = self.gradient + np.where(np.isfinite(gradient), gradient, 0.0)
        self.uses += np.sign(chain.urn.variables["count"], dtype=np.float64)
        self.n_draws += 1
        if self.n_draws % _WINDOW or not np.any(self.uses) or not chain.n_rows:
            return
        weights = chain.urn.variables["weight"]
        evidence = special.softmax(_log_evidence(chain, gradient) + np.log(weights))
        self.scores += _RATE * (evidence - self.scores)
        rate = max(_RATE, 3 / (2 + self.n_draws / _WINDOW))  # so that the start is soon forgotten
        self.inclusion += rate * (self.uses / _WINDOW - self.inclusion)
        variance = self.inclusion * (1 - self.inclusion) + 0.01 * weights
        mixture = _BY_WEIGHT * weights + _BY_SCORE * self.scores
        set_proposal(chain.urn, mixture + _BY_VARIANCE * variance / variance.sum())
        self.gradient = self.uses = 0.0


def _log_evidence(chain: Chain, gradient: Fit) -> PerVariable:
    """Score each variable by its best ordered column, on the standardised gradient."""
    rows = some_rows(chain.n_rows, _MOST_ROWS)
    centred = gradient[:, rows] - gradient[:, rows].mean(axis=1, keepdims=True)
    centred /= np.maximum(np.abs(centred).max(axis=1, keepdims=True), 1e-300)
    centred /= np.maximum(centred.std(axis=1, keepdims=True), 1e-300)
    columns = chain.grid.columns[chain.grid.members]
    ordered = np.flatnonzero(columns["n_levels"] == 0)
    scores = np.zeros(len(columns))
    for chunk in np.array_split(ordered, len(ordered) // _CHUNK + 1):
        scores[chunk] = _stump_scores(chain.rows.bins[np.ix_(columns["row"][chunk], rows)], centred)
    return np.maximum.reduceat(scores, chain.grid.first_member[:-1])


def _stump_scores(bins: Bytes, gradient: Fit) -> Floats:
    """Return each column's log mean over cuts of exp(z² / 2), where z compares the two sides."""
    cells = (bins + _N_BINS * np.arange(len(bins))[:, None]).ravel()
    counts, *sums = (
        np.bincount(cells, np.tile(values, len(bins)), _N_BINS * len(bins)).reshape(-1, _N_BINS)
        for values in (np.ones(bins.shape[1]), *gradient)
    )
    left = counts.cumsum(axis=1)
    variances = np.where(counts > 0, left * (1 - left / bins.shape[1]), 0.0)  # 0 for no cut
    squares = (np.cumsum(sums, axis=2) ** 2).sum(axis=0) / np.where(variances, variances, np.inf)
    weights = (variances > 0) / np.maximum(np.count_nonzero(variances, axis=1), 1)[:, None]
    return np.asarray(np.maximum(special.logsumexp(squares / 2, 1, weights), -100.0))
