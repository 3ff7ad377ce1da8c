"""Signs that a chain's draws, after tuning, cannot be taken at face value."""

import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import _findings as findings
from .._data.grid import columns_off_grid
from .._ensemble.prior import Ensemble
from .._findings import Finding
from .._kernels.arrays import Codes, Fit
from .._kernels.moves.table import IS_STRUCTURE, MOVES, Tally
from .chain import Chain

STRUCTURE_MOVES = [name for name, move in MOVES.items() if move.changes_structure]
LEAST_ACCEPTED = 0.005  # the share of those that a moving chain accepts
_LEAST_OF_EVALUATED = 0.02
_ENOUGH_TRIES = 1000
_LEAST_NOISE = 3e-5  # as a share of the range of f
_FAR = 10.0  # in scales; the prior on s has 0.06% beyond


def check_grid(ensemble: Ensemble, codes: Codes) -> list[Finding]:
    """Say whether the model's rows have changed so much that the grid misses them."""
    if zlib.crc32(codes.data) == ensemble.data_checksum:
        return []
    columns = columns_off_grid(codes, ensemble.candidates.grid, ensemble.candidates.allowed)
    names = [ensemble.schema.encoding.names[j] for j in columns]
    return [findings.off_grid(ensemble.name, names)] if names else []


def noise_has_collapsed(curvature: Fit, fit: Fit) -> bool:
    """Say whether most rows pin f down to a tiny part of its range."""
    if not fit.size or curvature.max() * np.vdot(fit, fit) < _LEAST_NOISE**-2 / 2:  # a quick bound
        return False
    is_sharp = curvature * np.ptp(fit, axis=1, keepdims=True) ** 2 > _LEAST_NOISE**-2
    return bool(2 * np.count_nonzero(is_sharp) > fit.shape[1])


def is_off_scale(chain: Chain) -> bool:
    """Say whether f is far larger than its `scale`. An intercept may lie anywhere."""
    ensemble = chain.ensemble
    if np.vdot(chain.fit, chain.fit) <= chain.n_rows * (_FAR * min(ensemble.scale)) ** 2:
        return False
    fit = chain.fit - ensemble.has_intercept * chain.fit.mean(axis=1, keepdims=True)
    return bool(
        (np.einsum("on,on->o", fit, fit) > chain.n_rows * (_FAR * ensemble.scale) ** 2).any()
    )


@dataclass
class Checks:
    """What one chain's draws after tuning add up to."""

    draws_left: int
    off_scale_lead: int = 0  # the draws that were off the scale, less those that were not
    counts: Any = 0  # the sum of the tallies, as integers

    def record(self, chain: Chain, tally: Tally, collapsed: bool, off_scale: bool) -> list[Finding]:
        """Take in one draw, and return its faults."""
        name = chain.ensemble.name
        self.counts = self.counts + tally.view(np.int64)
        self.draws_left -= 1
        self.off_scale_lead += 1 if off_scale else -1
        found = [findings.collapse(name)] if collapsed else []
        if tally["no_room"].any():
            found.append(findings.no_room(name, chain.ensemble.max_splits))
        if self.draws_left == 0:
            if self.off_scale_lead > 0:
                found.append(findings.off_scale(name, np.sqrt(np.mean(chain.fit**2))))
            own = self.counts.view(tally.dtype)[IS_STRUCTURE]
            tried, accepted, evaluated = (own[x].sum() for x in ("tried", "accepted", "evaluated"))
            least = max(LEAST_ACCEPTED * tried, _LEAST_OF_EVALUATED * evaluated)
            if tried >= _ENOUGH_TRIES and accepted < least:
                found.append(findings.frozen(name, accepted / tried))
        return found
