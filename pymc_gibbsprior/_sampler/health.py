"""Signs that a chain's draws, after tuning, cannot be taken at face value."""

import zlib

from .._checks import listing
from .._covariates.grid import columns_off_grid
from .._kernels.arrays import Codes
from .._kernels.moves.table import IS_STRUCTURE, MOVES, Tally
from .ensemble import Ensemble
from .memory import Memory

STRUCTURE_MOVES = [name for name, move in MOVES.items() if move.changes_structure]
LEAST_ACCEPTED = 0.005  # the share of those that a moving chain accepts
_LEAST_OF_EVALUATED = 0.02
_ENOUGH_TRIES = 1000


def off_grid_messages(ensemble: Ensemble, codes: Codes) -> list[str]:
    """Return a message if the model's rows have changed so much that the grid misses them."""
    if zlib.crc32(codes.data) == ensemble.data_checksum:
        return []
    columns = columns_off_grid(codes, ensemble.candidates.grid, ensemble.candidates.allowed)
    names = [ensemble.schema.encoding.names[j] for j in columns]
    message = (
        f"The rows of {ensemble.name!r} have changed, and in {listing(names)} they mostly lie "
        "beyond or between the cuts that were fixed when it was created. The fit cannot tell "
        "them apart, so its selection will be wrong. Build the model again from the new table."
    )
    return [message] if names else []


def no_room_message(name: str) -> str:
    """Say that proposals were refused for lack of room."""
    return (
        f"{name!r} ran out of room for splits, so larger ensembles were rejected. "
        "Raise `max_splits`."
    )


def frozen_message(name: str, share: float) -> str:
    """Say that a chain accepted only this share of the moves on its structure."""
    return (
        f"A chain of {name!r} accepted only {share:.2%} of the changes to its splits, so it has "
        "barely moved and its draws cannot be trusted. Tune for longer, and check that `center` "
        "and `scale` are on the scale of f."
    )


def collapse_message(name: str) -> str:
    """Say that the likelihood has become all but infinitely sharp."""
    return (
        f"The noise has collapsed towards zero: {name!r} fits the data exactly, and its draws "
        "cannot be trusted. The likely cause is repeated rows, a response with no noise, or the "
        "response left in X. Remove it, or keep the noise away from zero with its prior."
    )


def off_scale_message(name: str) -> str:
    """Say that Y gave f a prior that does not suit it."""
    return (
        f"The fit shows that Y is not on the scale of {name!r}, so the center and the cap on s "
        "that Y set do not suit it, and effects may be shrunk or lost. Give Y on the scale of f, "
        "such as np.log(counts + 0.5) for a log link, or give `center` and `scale` in its place."
    )


class Health(Memory):
    """Add up one chain's moves on its structure, and report each fault once."""

    def __init__(self, name: str, draws: int) -> None:
        self._name = name
        self._draws_left = draws
        self._off_scale_lead = 0  # the draws that were off the scale, less those that were not
        self._counts = dict.fromkeys(("tried", "accepted", "evaluated"), 0)
        self._reported: set[str] = set()

    def record(self, tally: Tally, collapsed: bool, off_scale: bool = False) -> list[str]:
        """Take in one draw, and return the messages that are new."""
        structure = tally[IS_STRUCTURE]
        for outcome in self._counts:
            self._counts[outcome] += sum(structure[outcome].tolist())
        self._draws_left -= 1
        self._off_scale_lead += 1 if off_scale else -1
        messages = []
        if collapsed:
            messages.append(collapse_message(self._name))
        if tally["no_room"].any():
            messages.append(no_room_message(self._name))
        if self._draws_left == 0:
            if self._off_scale_lead > 0:
                messages.append(off_scale_message(self._name))
            tried, accepted, evaluated = self._counts.values()
            least = max(LEAST_ACCEPTED * tried, _LEAST_OF_EVALUATED * evaluated)
            if tried >= _ENOUGH_TRIES and accepted < least:
                messages.append(frozen_message(self._name, accepted / tried))
        new = [message for message in messages if message not in self._reported]
        self._reported.update(new)
        return new
