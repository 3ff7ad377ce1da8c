"""Measuring, late in tuning, how hard a chain finds it to move. Only counts are used."""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
from numpy.typing import NDArray

from .._kernels.arrays import PerVariable
from .._kernels.moves.table import IS_STRUCTURE, TRANSFER, Tally
from .._kernels.structure.urn import Urn
from .memory import Memory

_MOST_OVER_MEAN = 7.0


@dataclass(eq=False)
class Pace(Memory):
    """Sums over the draws that have been watched."""

    was_used: Annotated[NDArray[np.bool_], "variables"]
    uses: PerVariable
    switches: PerVariable  # from in use to unused, or back
    n_draws: int = 0
    n_sweeps: int = 0
    changes_tried: int = 0
    changes_accepted: int = 0
    transfers_tried: int = 0
    transfers_accepted: int = 0

    @classmethod
    def start(cls, urn: Urn) -> Self:
        """Begin at a chain's present counts."""
        used = urn.variables["count"] > 0
        return cls(used, np.zeros(len(used)), np.zeros(len(used)))

    def observe(self, urn: Urn, tally: Tally, sweeps: int) -> None:
        """Take in one draw."""
        used = urn.variables["count"] > 0
        self.uses += used
        self.n_draws += 1
        self.n_sweeps += sweeps
        self.switches += used != self.was_used
        self.was_used = used
        self.changes_tried += int(tally["tried"][IS_STRUCTURE].sum())
        self.changes_accepted += int(tally["accepted"][IS_STRUCTURE].sum())
        self.transfers_tried += int(tally["tried"][TRANSFER])
        self.transfers_accepted += int(tally["accepted"][TRANSFER])

    @property
    def slowness(self) -> float:
        """The largest product of a variable's p(1 - p) and the sweeps it takes to enter or leave.

        The variance of its estimated probability is in proportion to this. One slow variable
        among many is cheaper to leave to `extend`, so it counts for a few times the mean at most.
        """
        shares = self.uses / self.n_draws
        variances = shares * (1 - shares)
        time_constants = 2 * variances * self.n_sweeps / (self.switches + 1)
        products = variances * time_constants
        return float(min(products.max(), _MOST_OVER_MEAN * products.mean()))

    @property
    def change_rate(self) -> float:
        """The share of the changes to the splits that were accepted."""
        return self.changes_accepted / self.changes_tried if self.changes_tried else 1.0

    @property
    def transfer_rate(self) -> float:
        """The share of the transfers that were accepted."""
        return self.transfers_accepted / max(self.transfers_tried, 1)
