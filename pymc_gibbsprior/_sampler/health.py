"""Signs that a chain's draws, after tuning, cannot be taken at face value."""

import numpy as np
from numpy.typing import NDArray

from .._kernels.moves import MOVES
from .._kernels.sweeps import ACCEPTED, EVALUATED, NO_ROOM, TRIED

# The others only adjust the splits that a learner has, so they go on in a chain that is frozen.
STRUCTURE_MOVES = ("birth", "death", "insert", "remove", "change", "prior", "particle")
LEAST_ACCEPTED = 0.005  # the share of those that a moving chain accepts
_LEAST_OF_EVALUATED = 0.02
_ENOUGH_TRIES = 1000
_STRUCTURE_ROWS = np.isin(MOVES, STRUCTURE_MOVES)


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


class Health:
    """Add up one chain's moves, and report each fault once."""

    def __init__(self, name: str, draws: int) -> None:
        self._name = name
        self._draws_left = draws
        self._structure = np.zeros(4, np.int64)
        self._reported: set[str] = set()

    def record(self, tally: NDArray[np.int64], collapsed: bool) -> list[str]:
        """Take in one draw, and return the messages that are new."""
        self._structure += tally[_STRUCTURE_ROWS].sum(axis=0)
        self._draws_left -= 1
        messages = []
        if collapsed:
            messages.append(collapse_message(self._name))
        if tally[:, NO_ROOM].any():
            messages.append(no_room_message(self._name))
        if self._draws_left == 0:
            tried, accepted, evaluated = self._structure[[TRIED, ACCEPTED, EVALUATED]]
            least = max(LEAST_ACCEPTED * tried, _LEAST_OF_EVALUATED * evaluated)
            if tried >= _ENOUGH_TRIES and accepted < least:
                messages.append(frozen_message(self._name, accepted / tried))
        new = [message for message in messages if message not in self._reported]
        self._reported.update(new)
        return new
