"""How much work a draw does."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from .._kernels.moves.table import Plan, new_menu

_FEW_ROWS = 750
_FEW_VARIABLES = 100


@dataclass(frozen=True)
class Effort:
    """The default work of a draw, for one learner on one path."""

    moves: Mapping[str, int]  # how often each is chosen
    tries: int  # moves in a visit
    tuning_sweeps: int  # in a draw with few rows
    sweeps: int
    fewest: int = 1  # with more rows the sweeps fall in proportion, down to this
    widening: float = 1.0  # the factor on the sweeps for ten times the variables, twice at most
    slides: float = 0.0  # the chance that a visit slides a cut

    def default_sweeps(self, tuning: bool, n_rows: int, n_variables: int) -> int:
        """Return the sweeps of a draw."""
        decades = min(math.log10(max(n_variables / _FEW_VARIABLES, 1)), 2)
        sweeps = (self.tuning_sweeps if tuning else self.sweeps) * self.widening**decades
        if n_rows <= _FEW_ROWS:
            return int(sweeps)
        return max(int(sweeps * _FEW_ROWS / n_rows), self.fewest)

    def plan(self, sweeps: int, visits: int, particles: int, can_split: bool) -> Plan:
        """Spell out a draw for the kernels."""
        menu = new_menu(self.moves if can_split else {"refresh": 1})
        return Plan(sweeps, visits, self.tries, particles, menu, self.slides)


@dataclass(frozen=True)
class Settings:
    """What the user can say about the work."""

    sweeps: int | None
    particles: int
    tuning_batch: float  # the share of the learners that a sweep visits
    batch: float
