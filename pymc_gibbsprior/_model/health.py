"""Warnings about a chain whose draws, after tuning, cannot be taken at face value."""

import numpy as np

from .._checks import warn
from .._kernels.sweeps import ACCEPTED, EVALUATED, NO_ROOM, TRIED
from .chain import Tally
from .ensemble import Ensemble

_ENOUGH_TRIES = 1000
_LEAST_OF_TRIED, _LEAST_OF_EVALUATED = 0.005, 0.02  # shares that a moving chain accepts


class Health:
    """Add up one chain's moves, and say so if it runs out of room or freezes."""

    def __init__(self, ensemble: Ensemble, draws: int) -> None:
        self._ensemble, self._draws_left = ensemble, draws
        self._totals = np.zeros(4, np.int64)

    def record(self, tally: Tally) -> None:
        """Take in one draw."""
        name, totals = self._ensemble.name, tally.sum(axis=0)
        if totals[NO_ROOM] and not self._totals[NO_ROOM]:
            warn(
                f"{name!r} is out of room at {self._ensemble.max_splits} splits, so larger "
                "ensembles are being rejected. Raise `max_splits`."
            )
        self._totals += totals
        self._draws_left -= 1
        if self._draws_left:
            return
        tried, accepted, evaluated = self._totals[[TRIED, ACCEPTED, EVALUATED]]
        least = max(_LEAST_OF_TRIED * tried, _LEAST_OF_EVALUATED * evaluated)
        if tried >= _ENOUGH_TRIES and accepted < least:
            warn(
                f"A chain of {name!r} accepted only {accepted} of {tried} proposals after tuning, "
                "so it has barely moved and its draws cannot be trusted. Tune for longer, and "
                "check that `center` and `scale` are on the scale of f."
            )
