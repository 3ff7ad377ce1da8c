"""How much work a draw does."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from .._kernels.moves.table import Plan, new_menu
from .pace import Pace

_FEW_ROWS = 750
_FEW_VARIABLES = 100
_USUAL_LEARNERS = 50
_MOST_STIFFNESS = 3.0


class Work(NamedTuple):
    """What tuning chooses."""

    sweeps: int  # in a draw
    transfers: int  # in a sweep


@dataclass(frozen=True)
class Effort:
    """The work of a draw, for one learner on one path. Sweeps are for a table with few rows."""

    moves: Mapping[str, int]  # how often each is chosen
    tries: int  # moves in a visit
    tuning_sweeps: int
    sweeps: int  # unless tuning chooses
    most_sweeps: int  # if they had no transfers
    usual_slowness: float  # the `Pace.slowness` that `sweeps` will do for
    stiff_rate: float  # a `Pace.change_rate` below this gets the most sweeps
    most_transfers: int  # with the usual number of learners
    transfer_cost: float  # in sweeps
    fewest: int = 1  # with more rows the sweeps fall in proportion, down to this
    widening: float = 1.0  # the factor on the sweeps for ten times the variables, twice at most
    slides: float = 0.0  # the chance that a visit slides a cut

    def _width_factor(self, n_variables: int) -> float:
        decades = min(math.log10(max(n_variables / _FEW_VARIABLES, 1)), 2)
        return float(self.widening**decades)

    def default_sweeps(self, tuning: bool, n_rows: int, n_variables: int) -> int:
        """Return the sweeps of a draw until tuning has chosen."""
        sweeps = (self.tuning_sweeps if tuning else self.sweeps) * self._width_factor(n_variables)
        if n_rows <= _FEW_ROWS:
            return int(sweeps)
        return max(int(sweeps * _FEW_ROWS / n_rows), self.fewest)

    def choose(self, pace: Pace, n_rows: int, n_variables: int, visits: int) -> Work:
        """Return more sweeps the slower the variables come and go, and the most if splits stick.

        On a wide table the slowest variables may never show in tuning, so its floor is higher.
        """
        transfers = self.transfers(pace.transfer_rate, visits)
        cost = 1 + self.transfer_cost * transfers * _USUAL_LEARNERS / visits
        ceiling = self.most_sweeps * min(1.5 * _FEW_ROWS / max(n_rows, 1), 1) / cost
        wanted = self.sweeps * (pace.slowness / self.usual_slowness) ** 2
        if pace.change_rate < self.stiff_rate:
            wanted = ceiling
        default = self.default_sweeps(False, n_rows, n_variables)
        floor = min(self.fewest * self._width_factor(n_variables) ** 2, default)
        return Work(round(max(min(wanted, ceiling), floor)), transfers)

    def stiffness(self, pace: Pace) -> float:
        """Return the factor on the sweeps where latent precisions hold the splits in place."""
        shortfall = 2 * self.stiff_rate / max(pace.change_rate, 1e-9)
        return min(max(shortfall, 1.0) ** 2, _MOST_STIFFNESS)

    def transfers(self, rate: float, visits: int) -> int:
        """Return the transfers of a sweep, which are the most if a third are accepted."""
        return math.ceil(self.most_transfers * min(3 * rate, 1) * visits / _USUAL_LEARNERS) or 1

    def plan(self, work: Work, visits: int, particles: int, can_split: bool) -> Plan:
        """Spell out a draw for the kernels."""
        menu = new_menu(self.moves if can_split else {"refresh": 1})
        transfers = work.transfers if can_split else 0
        return Plan(work.sweeps, visits, self.tries, particles, menu, self.slides, transfers)


@dataclass(frozen=True)
class Settings:
    """What the user can say about the work."""

    sweeps: int | None
    particles: int
    tuning_batch: float  # the share of the learners that a sweep visits
    batch: float
