"""Signs that a chain's draws, after tuning, cannot be taken at face value."""

import zlib
from dataclasses import dataclass, field

import numpy as np

from .._data.grid import columns_off_grid
from .._ensemble.prior import Ensemble
from .._kernels.arrays import Codes, Fit
from .._kernels.moves.table import IS_STRUCTURE, MOVES, Tally
from .._validation import listing
from .chain import Chain

STRUCTURE_MOVES = [name for name, move in MOVES.items() if move.changes_structure]
LEAST_ACCEPTED = 0.005  # the share of those that a moving chain accepts
_LEAST_OF_EVALUATED = 0.02
_ENOUGH_TRIES = 1000
_LEAST_NOISE = 3e-5  # as a share of the range of f
_FAR = 10.0  # in scales; the prior on s has 0.06% beyond


def off_grid_messages(ensemble: Ensemble, codes: Codes) -> dict[str, str]:
    """Return a message if the model's rows have changed so much that the grid misses them."""
    if zlib.crc32(codes.data) == ensemble.data_checksum:
        return {}
    columns = columns_off_grid(codes, ensemble.candidates.grid, ensemble.candidates.allowed)
    names = [ensemble.schema.encoding.names[j] for j in columns]
    message = (
        f"The rows of {ensemble.name!r} have changed, and in {listing(names)} they mostly lie "
        "beyond or between the cuts that were fixed when it was created. The fit cannot tell "
        "them apart, so its selection will be wrong. Build the model again from the new table."
    )
    return {"off grid": message} if names else {}


def no_room_message(name: str, n_splits: int) -> str:
    """Say that proposals were refused for lack of room, at about this many splits."""
    return (
        f"{name!r} ran out of room for splits, so larger ensembles were rejected and f may be too "
        f"simple. Raise `max_splits`: create it with max_splits={max(4 * n_splits, 200)}."
    )


def frozen_message(name: str, share: float) -> str:
    """Say that a chain accepted only this share of the moves on its structure."""
    return (
        f"A chain of {name!r} accepted only {share:.2%} of the changes to its splits, so it has "
        "barely moved and its draws cannot be trusted. Sample again with pm.sample(tune=3000), "
        "and leave out any `center` and `scale` that may not be in the units of f."
    )


def collapse_message(name: str) -> str:
    """Say that the likelihood has become all but infinitely sharp."""
    return (
        f"The noise has collapsed towards zero: {name!r} fits the data exactly, and its draws "
        "cannot be trusted. Drop any column of X that is the response, and any repeated rows. If "
        "the response has no noise, fix the noise scale at a small number, such as np.std(y) / 100."
    )


def off_scale_message(name: str, size: float) -> str:
    """Say that f, which is about this far from its center, is too large for its prior."""
    return (
        f"{name!r} is over 10 times as large as the `scale` of its prior, so its effects may be "
        f"shrunk. Create it with scale={size:.2g}, and with a `center` near its mean."
    )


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
    counts: dict[str, int] = field(default_factory=dict)  # of the moves on the structure

    def record(
        self, chain: Chain, tally: Tally, collapsed: bool, off_scale: bool
    ) -> dict[str, str]:
        """Take in one draw, and return a message for each fault, by its cause."""
        name = chain.ensemble.name
        structure = tally[IS_STRUCTURE]
        for outcome in ("tried", "accepted", "evaluated"):
            self.counts[outcome] = self.counts.get(outcome, 0) + sum(structure[outcome].tolist())
        self.draws_left -= 1
        self.off_scale_lead += 1 if off_scale else -1
        messages = {}
        if collapsed:
            messages["collapse"] = collapse_message(name)
        if tally["no_room"].any():
            messages["no room"] = no_room_message(name, chain.ensemble.max_splits)
        if self.draws_left == 0:
            if self.off_scale_lead > 0:
                messages["off scale"] = off_scale_message(name, np.sqrt(np.mean(chain.fit**2)))
            tried, accepted, evaluated = self.counts.values()
            least = max(LEAST_ACCEPTED * tried, _LEAST_OF_EVALUATED * evaluated)
            if tried >= _ENOUGH_TRIES and accepted < least:
                messages["frozen"] = frozen_message(name, accepted / tried)
        return messages
