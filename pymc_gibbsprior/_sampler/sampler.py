"""One chain of one ensemble, from its start through tuning to its last draw."""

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
from .._kernels.structure.grid import Rows
from .blocks import Blocks
from .chain import Chain, Snapshot
from .collapse import bearable_shares, noise_has_collapsed
from .density import Augmenter, Density, QuadraticDensity, Remembering, Target
from .effort import Settings, Work
from .ensemble import Ensemble
from .pace import Pace
from .prior_draw import draw_learners
from .proposal import ProposalTuner
from .schedule import Path, Schedule
from .start import find_level, scatter
from .sweeps import sweep_quadratic
from .switch import switch
from .updates import UPDATES, UPDATES_IF_EMPTY
from .warmup import Warmup


class Report(NamedTuple):
    """What happened in one draw."""

    tally: Tally
    sweeps: int
    log_likelihood: float
    gradient: Fit
    curvature: Fit
    is_gaussian: bool
    is_latent: bool
    collapsed: bool


@dataclass(frozen=True)
class SamplerState:
    """All that a sampler's future draws depend on, but for its random numbers."""

    chain: Snapshot | None  # None before the first draw
    last_stored: bytes
    warmup: Warmup
    tuner: ProposalTuner | None
    pace: Pace | None
    chosen: dict[bool, Work] | None
    blocks: Blocks


class Sampler:
    """Makes the draws of an ensemble, given a density at each."""

    def __init__(self, ensemble: Ensemble, rows: Rows, settings: Settings, path: Path) -> None:
        self.ensemble = ensemble
        self.rows = rows
        self.schedule = Schedule(ensemble, rows.n_rows, settings, path)
        self.reset(0)

    def reset(self, n_tune: int, starts_apart: bool = False) -> None:
        """Forget the chain, and all that tuning has learned."""
        self.warmup = Warmup(n_tune)
        self._starts_apart = starts_apart
        self._chain: Chain | None = None
        self._tuner: ProposalTuner | None = None
        self._blocks = Blocks()
        self.schedule.reset()
        self._last_stored = b""

    def continue_with(self, sweeps: int | None) -> None:
        """Take the chain for one that has reached the posterior, with these sweeps if known."""
        self.warmup.is_continued = True
        self.warmup.earlier_sweeps = sweeps or 0

    @contextmanager
    def rehearsing(self) -> Iterator[None]:
        """Make draws do no sweeps, while they still load every kernel."""
        plans = self.schedule.plans
        self.schedule.plans = {key: plan._replace(sweeps=0) for key, plan in plans.items()}
        log_scores(self.rows.bins[:0], np.zeros((len(self.ensemble.center), 0)))
        yield
        if self._chain is not None:  # no first draw has a block
            flat = QuadraticDensity(0.0, 0 * self._chain.fit, 0 * self._chain.fit)
            plan = self.schedule.plan(True, True)
            rng = np.random.default_rng(0)
            sweep_quadratic(self._chain, flat, 1.0, plan, new_tally(), rng)
            if self.ensemble.p_empty:
                draw_learners(self.ensemble, self._chain.forest, self._chain.urn, rng)
        self.schedule.plans = plans

    def resume(self, vector: StoredVector) -> Chain:
        """Return the chain, which starts anew if this is not the forest that it last stored."""
        if self._chain is None or vector.tobytes() != self._last_stored:
            self._chain = Chain(self.ensemble, self.rows, vector)
            self._tuner = ProposalTuner.start(self._chain)
        return self._chain

    def _start(
        self, chain: Chain, density: Density, exact: QuadraticDensity | None, rng: Generator
    ) -> None:
        """Place a new chain. A forest that the user gave keeps its splits."""
        is_blank = not (chain.size or chain.fit.any())
        if self._starts_apart and is_blank and self.ensemble.candidates.n_variables:
            flat = Target(exact or density, np.zeros_like(chain.fit), 1.0)
            with np.errstate(all="ignore"):
                scatter(chain, flat, self.schedule.plan(flat.is_gaussian, True), rng)
        find_level(chain, density)

    def draw(
        self,
        chain: Chain,
        density: Density,
        exact: QuadraticDensity | None,
        tuning: bool,
        rng: Generator,
        augmenter: Augmenter | None = None,
    ) -> Report:
        """Run the updates once. `exact` is the density as a quadratic, if it is one."""
        if tuning and self.warmup.progress == 0:
            self._start(chain, density, exact, rng)
        given_latents = augmenter(chain.fit, rng) if augmenter else None
        density = exact or Remembering(density)
        target, collapsed = self._target(chain, density, exact or given_latents, tuning, rng)
        target.augmenter = None if collapsed else augmenter
        tally = new_tally()
        leading, plan = self._run_blocks(chain, target, tuning, tally, rng)
        for update in UPDATES_IF_EMPTY if chain.is_empty else UPDATES:
            update(chain, target, plan, tally, rng)
        if tuning:
            self._learn(chain, density, target, leading, tally)
        if self.ensemble.p_empty and (self.warmup.progress == 1 or not tuning):
            switch(chain, target, rng)
        log_likelihood, gradient = density(chain.fit)
        return Report(
            tally=tally,
            sweeps=leading.sweeps,
            log_likelihood=float(log_likelihood),
            gradient=gradient,
            curvature=target.curvature,
            is_gaussian=target.is_gaussian and not augmenter,
            is_latent=augmenter is not None,
            collapsed=collapsed,
        )

    def _run_blocks(
        self, chain: Chain, target: Target, tuning: bool, tally: Tally, rng: Generator
    ) -> tuple[Plan, Plan]:
        """Make any blocks. Return the plan that does most of the draw, and what is left to do."""
        plan = self.schedule.plan(target.is_gaussian, tuning)
        if target.is_gaussian or chain.is_empty:
            return plan, plan
        in_blocks = self.schedule.plan(True, tuning)
        if not self._blocks.run(chain, target, in_blocks, tuning, tally, rng):
            return plan, plan
        return in_blocks, self._blocks.leftover(plan, rng)

    def _learn(
        self, chain: Chain, density: Density, target: Target, plan: Plan, tally: Tally
    ) -> None:
        """Take in a tuning draw. Learners that are switched off say nothing of the data."""
        self.warmup.learn_from(chain, tally)
        if chain.is_empty or self._tuner is None:
            return
        self._tuner.observe(chain, density(chain.fit)[1])
        self.schedule.watch(chain.urn, tally, plan, self.warmup)
        if not target.is_gaussian:
            self._blocks.learn_from(chain, density, tally, self.warmup.learning_rate / 4)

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
            snapshot,
            self._last_stored,
            self.warmup,
            self._tuner,
            self.schedule.pace,
            self.schedule.chosen,
            self._blocks,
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
        self.schedule.pace = state.pace
        self.schedule.chosen = state.chosen
        self._blocks = state.blocks

    def __getstate__(self) -> dict[str, object]:
        """Leave out the chain, whose arrays must be aligned, and keep its snapshot."""
        return self.__dict__ | {"_chain": None, "state": self.state}

    def __setstate__(self, fields: dict[str, object]) -> None:
        for name, value in fields.items():
            setattr(self, name, value)
