"""Which plan each draw of a chain follows, before and after tuning has chosen its work."""

import math
from typing import Literal

from .._kernels.moves.table import Plan, Tally
from .._kernels.structure.urn import Urn
from .effort import Effort, Settings, Work
from .ensemble import Ensemble
from .pace import Pace
from .warmup import Warmup

type Path = Literal["gaussian", "latent", "general"]

_WATCHED_SHARE = 0.85  # of tuning. The rest runs with the work that is then chosen
_ENOUGH_WATCHED = 20  # draws
_FIRST_TRANSFER_RATE = 0.04  # what is assumed until then
# Around blocks, the evaluations of the density grow with the rows too. So sweeps are a smaller part
# of a draw, and are cut back only at this many times the rows.
_BLOCK_ALLOWANCE = 3


class Schedule:
    """The plans for both paths, in tuning and after it."""

    def __init__(self, ensemble: Ensemble, n_rows: int, settings: Settings, path: Path) -> None:
        self._ensemble = ensemble
        self._table_size = (n_rows, ensemble.candidates.n_variables)
        self._settings = settings
        self._path = path
        self.plans = {
            (is_gaussian, tuning): self._first_plan(is_gaussian, tuning)
            for is_gaussian in (True, False)
            for tuning in (True, False)
        }
        self.reset()

    def reset(self) -> None:
        """Forget what has been measured and chosen."""
        self.pace: Pace | None = None
        self.chosen: dict[bool, Work] | None = None  # for Gaussian sweeps, and for the others

    def _effort(self, is_gaussian: bool) -> Effort:
        return self._ensemble.kind.gaussian if is_gaussian else self._ensemble.kind.general

    def _first_plan(self, is_gaussian: bool, tuning: bool) -> Plan:
        settings = self._settings
        effort = self._effort(is_gaussian)
        default = effort.default_sweeps(tuning, *self._table_size)
        visits = math.ceil((settings.tuning_batch if tuning else settings.batch) * self._ensemble.m)
        work = Work(settings.sweeps or default, effort.transfers(_FIRST_TRANSFER_RATE, visits))
        return effort.plan(work, visits, settings.particles, self._table_size[1] > 0)

    def plan(self, is_gaussian: bool, tuning: bool) -> Plan:
        """Return the plan of the next draw."""
        plan = self.plans[is_gaussian, tuning]
        if self.chosen is None:
            return plan
        work = self.chosen[is_gaussian]
        transfers = work.transfers if plan.transfers else 0
        sweeps = plan.sweeps if self._settings.sweeps else work.sweeps
        return plan._replace(sweeps=sweeps, transfers=transfers)

    @property
    def sweeps(self) -> int:
        """The sweeps for each draw after tuning, as far as they have been chosen."""
        return self.plan(self._path != "general", False).sweeps

    def watch(self, urn: Urn, tally: Tally, plan: Plan, warmup: Warmup) -> None:
        """Take in a tuning draw. Measure the pace once tempering is over, and then choose."""
        if warmup.progress < 1 or self.chosen is not None:
            return
        if self.pace is None:
            self.pace = Pace.start(urn)
            return
        self.pace.observe(urn, tally, plan.sweeps)
        is_due = warmup.iteration >= _WATCHED_SHARE * warmup.n_tune
        if is_due and self.pace.n_draws >= _ENOUGH_WATCHED:
            self.chosen = {
                is_gaussian: self._choose(
                    is_gaussian, self.pace, plan.visits, warmup.earlier_sweeps
                )
                for is_gaussian in (True, False)
            }

    def _choose(self, is_gaussian: bool, pace: Pace, visits: int, earlier_sweeps: int) -> Work:
        effort = self._effort(is_gaussian)
        n_rows, n_variables = self._table_size
        if is_gaussian and self._path == "general":
            n_rows //= _BLOCK_ALLOWANCE
        work = effort.choose(pace, n_rows, n_variables, visits)
        factor = effort.stiffness(pace) if self._path == "latent" else 1.0
        return work._replace(sweeps=earlier_sweeps or round(factor * work.sweeps))
