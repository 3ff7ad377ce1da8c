"""One chain of one ensemble, from its start through tuning to its last draw."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from .._kernels.arrays import Fit
from .._kernels.moves.screening import log_scores
from .._kernels.moves.table import Plan, Tally, new_tally
from .._kernels.stored.vector import StoredVector
from .._kernels.structure.rules import Rows
from .chain import Chain, Snapshot
from .collapse import bearable_shares, noise_has_collapsed
from .density import Density, QuadraticDensity, Target
from .effort import Effort, Settings, Work
from .ensemble import Ensemble
from .pace import Pace
from .proposal import ProposalTuner
from .start import find_level, scatter
from .updates import UPDATES
from .warmup import Warmup

_WATCHED_SHARE = 0.85  # of tuning. The rest runs at the pace that is then chosen
_ENOUGH_WATCHED = 20  # draws
_FIRST_TRANSFER_RATE = 0.04  # what is assumed until then


class Report(NamedTuple):
    """What happened in one draw."""

    tally: Tally
    sweeps: int
    log_likelihood: float
    gradient: Fit
    curvature: Fit
    is_gaussian: bool
    collapsed: bool


@dataclass(frozen=True)
class SamplerState:
    """All that a sampler's future draws depend on, but for its random numbers."""

    chain: Snapshot | None  # None before the first draw
    last_stored: bytes
    warmup: Warmup
    tuner: ProposalTuner | None
    pace: Pace | None
    chosen: Work | None


class Sampler:
    """Makes the draws of an ensemble, given a density at each."""

    def __init__(self, ensemble: Ensemble, rows: Rows, settings: Settings, gaussian: bool) -> None:
        self.ensemble = ensemble
        self.rows = rows
        self.settings = settings
        self.expects_gaussian = gaussian
        self.plans = {
            (is_gaussian, tuning): self._plan(is_gaussian, tuning)
            for is_gaussian in (True, False)
            for tuning in (True, False)
        }
        self.reset(0)

    def _effort(self, is_gaussian: bool) -> Effort:
        return self.ensemble.kind.gaussian if is_gaussian else self.ensemble.kind.general

    @property
    def _table_size(self) -> tuple[int, int]:
        return self.rows.values.shape[1], self.ensemble.candidates.n_variables

    def _plan(self, is_gaussian: bool, tuning: bool) -> Plan:
        """Plan a draw. A quadratic that turns out convex keeps the Gaussian path's sweeps."""
        settings = self.settings
        default = self._effort(self.expects_gaussian).default_sweeps(tuning, *self._table_size)
        visits = math.ceil((settings.tuning_batch if tuning else settings.batch) * self.ensemble.m)
        effort = self._effort(is_gaussian)
        work = Work(settings.sweeps or default, effort.transfers(_FIRST_TRANSFER_RATE, visits))
        return effort.plan(work, visits, settings.particles, self._table_size[1] > 0)

    def _present_plan(self, is_gaussian: bool, tuning: bool) -> Plan:
        plan = self.plans[is_gaussian, tuning]
        if self._chosen is None:
            return plan
        transfers = self._chosen.transfers if plan.transfers else 0
        sweeps = plan.sweeps if self.settings.sweeps else self._chosen.sweeps
        return plan._replace(sweeps=sweeps, transfers=transfers)

    @property
    def sweeps(self) -> int:
        """The sweeps for each draw after tuning, as far as they have been chosen."""
        return self._present_plan(self.expects_gaussian, False).sweeps

    def reset(self, n_tune: int, starts_apart: bool = False) -> None:
        """Forget the chain, and all that tuning has learned."""
        self.warmup = Warmup(n_tune)
        self._starts_apart = starts_apart
        self._chain: Chain | None = None
        self._tuner: ProposalTuner | None = None
        self._pace: Pace | None = None
        self._chosen: Work | None = None
        self._last_stored = b""

    def continue_with(self, sweeps: int | None) -> None:
        """Take the chain for one that has reached the posterior, with these sweeps if known."""
        self.warmup.is_continued = True
        self.warmup.earlier_sweeps = sweeps or 0

    @contextmanager
    def rehearsing(self) -> Iterator[None]:
        """Make draws do no sweeps, while they still load every kernel."""
        plans = self.plans
        self.plans = {key: plan._replace(sweeps=0) for key, plan in plans.items()}
        log_scores(self.rows.bins[:0], np.zeros((len(self.ensemble.center), 0)))
        yield
        self.plans = plans

    def resume(self, vector: StoredVector, density: Density) -> Chain:
        """Return the chain, which starts anew if this is not the forest that it last stored."""
        if self._chain is None or vector.tobytes() != self._last_stored:
            self._chain = Chain(self.ensemble, self.rows, vector)
            self._tuner = ProposalTuner.start(self._chain)
        return self._chain

    def _start(
        self, chain: Chain, density: Density, exact: QuadraticDensity | None, rng: Generator
    ) -> None:
        """Place a new chain. A forest that the user gave keeps its splits."""
        if self._starts_apart and self._table_size[1] and not (chain.size or chain.fit.any()):
            flat = Target(exact or density, np.zeros_like(chain.fit), 1.0)
            with np.errstate(all="ignore"):
                scatter(chain, flat, self.plans[flat.is_gaussian, True], rng)
        find_level(chain, density)

    def draw(
        self,
        chain: Chain,
        density: Density,
        exact: QuadraticDensity | None,
        tuning: bool,
        rng: Generator,
    ) -> Report:
        """Run the updates once. `exact` is the density as a quadratic, if it is one."""
        if tuning and self.warmup.progress == 0:
            self._start(chain, density, exact, rng)
        target, collapsed = self._target(chain, density, exact, tuning, rng)
        plan = self._present_plan(target.is_gaussian, tuning)
        tally = new_tally()
        for update in UPDATES:
            update(chain, target, plan, tally, rng)
        log_likelihood, gradient = (density if collapsed else target.density)(chain.fit)
        if tuning and self._tuner is not None:
            self._tuner.observe(chain, gradient)
            self.warmup.learn_from(chain, tally)
            self._watch(chain, tally, plan)
        return Report(
            tally=tally,
            sweeps=plan.sweeps,
            log_likelihood=float(log_likelihood),
            gradient=gradient,
            curvature=target.curvature,
            is_gaussian=target.is_gaussian,
            collapsed=collapsed,
        )

    def _watch(self, chain: Chain, tally: Tally, plan: Plan) -> None:
        """Measure the chain's pace once tempering is over, and then choose its work."""
        warmup = self.warmup
        if warmup.progress < 1 or self._chosen is not None:
            return
        if self._pace is None:
            self._pace = Pace.start(chain.urn)
            return
        self._pace.observe(chain.urn, tally, plan.sweeps)
        is_due = warmup.iteration >= _WATCHED_SHARE * warmup.n_tune
        if is_due and self._pace.n_draws >= _ENOUGH_WATCHED:
            effort = self._effort(self.expects_gaussian)
            work = effort.choose(self._pace, *self._table_size, plan.visits)
            self._chosen = work._replace(sweeps=warmup.earlier_sweeps or work.sweeps)

    def _target(
        self,
        chain: Chain,
        density: Density,
        exact: QuadraticDensity | None,
        tuning: bool,
        rng: Generator,
    ) -> tuple[Target, bool]:
        """Return what this draw samples from, and whether the noise has collapsed."""
        if exact is not None:
            curvature = exact.curvature
        elif tuning or self.warmup.curvature is None:
            curvature = self.warmup.probe(chain, density, rng)
        else:
            curvature = self.warmup.curvature
        shares = bearable_shares(curvature, chain.forest.outputs["precision"])
        collapsed = shares is not None or noise_has_collapsed(curvature, chain.fit)
        if shares is not None:
            curvature = shares * curvature
            exact = exact and QuadraticDensity(0.0, shares * exact.linear, curvature)
        density = exact or density
        power = self.warmup.power(chain, density, curvature) if tuning else 1.0
        return Target(density, curvature, power), collapsed

    def store(self, chain: Chain, out: StoredVector, rng: Generator) -> None:
        """Write the chain's stored form, and remember it."""
        chain.store(out, rng)
        self._last_stored = out.tobytes()

    @property
    def state(self) -> SamplerState:
        """The chain, and all that tuning has learned. Copy it to keep it."""
        snapshot = None if self._chain is None else self._chain.snapshot()
        return SamplerState(
            snapshot, self._last_stored, self.warmup, self._tuner, self._pace, self._chosen
        )

    @state.setter
    def state(self, state: SamplerState) -> None:
        self._chain = None
        if state.chain is not None:
            self._chain = Chain(self.ensemble, self.rows, self.ensemble.start())
            self._chain.restore(state.chain)
        self._last_stored = state.last_stored
        self.warmup = state.warmup
        self._tuner = state.tuner
        self._pace = state.pace
        self._chosen = state.chosen

    def __getstate__(self) -> dict[str, object]:
        """Leave out the chain, whose arrays must be aligned, and keep its snapshot."""
        return self.__dict__ | {"_chain": None, "state": self.state}

    def __setstate__(self, fields: dict[str, object]) -> None:
        for name, value in fields.items():
            setattr(self, name, value)
