"""One chain of one ensemble: `updates.draw`, with the adaptation around it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from .._data.grid import read_rows
from .._ensemble.prior import Ensemble
from .._ensemble.prior_draw import draw_learners
from .._kernels.arrays import Codes, Fit
from .._kernels.moves.table import SURROGATE, Tally, new_tally
from .._kernels.stored.vector import StoredVector, intercept_change
from . import updates
from .adaptation import Adaptation
from .adaptation.start import scatter, shift_to_best_constant
from .chain import Chain, Judge, Snapshot
from .checks import noise_has_collapsed
from .density import Conditioned, Density, LatentDensity, QuadraticDensity, Target, bearable_shares
from .plans import Plans


class Report(NamedTuple):
    """What happened in one draw."""

    target: Target
    log_likelihood: float
    gradient: Fit
    tally: Tally
    sweeps: int
    collapsed: bool


@dataclass(frozen=True)
class SamplerState:
    """All that a sampler's future draws depend on, but for its random numbers."""

    chain: Snapshot | None  # None before the first draw
    last_stored: bytes
    adaptation: Adaptation


def _bearable(density: Density, curvature: Fit, chain: Chain) -> tuple[Density, Fit]:
    """Lighten the rows that are too sharp to compute with."""
    shares = bearable_shares(curvature, chain.forest.outputs["precision"])
    if shares is None:
        return density, curvature
    if isinstance(density, QuadraticDensity):
        density = QuadraticDensity(0.0, shares * density.linear, shares * curvature)
    return density, shares * curvature


class Sampler:
    """Makes the draws of an ensemble, given the rest of the model at each."""

    adaptation: Adaptation
    _chain: Chain | None
    _last_stored: bytes

    def __init__(self, ensemble: Ensemble, codes: Codes, plans: dict[bool, Plans]) -> None:
        self.ensemble = ensemble
        self.codes = codes
        self.rows = read_rows(codes, ensemble.candidates.grid, ensemble.learner.needs_values)
        self.plans = plans  # in tuning, and after it
        self.reset(Adaptation(0))

    def reset(self, adaptation: Adaptation, starts_apart: bool = False) -> None:
        """Forget the chain, and all that tuning has learned."""
        self.state = SamplerState(None, b"", adaptation)
        self._starts_apart = starts_apart

    def load_kernels(self, vector: StoredVector, given: Conditioned, judge: Judge) -> None:
        """Make a draw of no sweeps, which calls every kernel that later ones will."""
        plans = self.plans
        idle = Plans(*(plan._replace(sweeps=0) for plan in plans[True]))
        self.plans = {True: idle}
        chain = self.resume(vector)
        rng = np.random.default_rng(0)
        self.draw(chain, given, True, rng)
        flat = QuadraticDensity(0.0, 0 * chain.fit, 0 * chain.fit)
        chain.follow(idle.gaussian, flat, 1.0, new_tally(), rng)
        chain.stretch(0, 1.0)
        chain.shift_prior(0)
        self.store(chain, np.empty_like(vector), rng, judge)
        if self.ensemble.p_empty:
            draw_learners(self.ensemble, chain.forest, chain.urn, rng)
        self.plans = plans

    def resume(self, vector: StoredVector) -> Chain:
        """Return the chain. It starts anew unless this is the forest that it last stored.

        Another ensemble's location shift may have changed that forest's intercept.
        """
        if self._chain is not None and vector.tobytes() == self._last_stored:
            return self._chain
        last = np.frombuffer(self._last_stored)
        change = None if self._chain is None else intercept_change(last, vector)
        if self._chain is None or change is None:
            self._chain = Chain(self.ensemble, self.codes, self.rows, vector)
        else:
            for output in np.flatnonzero(change).tolist():
                self._chain.shift(output, change[output])
        self._last_stored = vector.tobytes()
        return self._chain

    def draw(self, chain: Chain, given: Conditioned, tuning: bool, rng: Generator) -> Report:
        """Make one draw, and learn from it if it is one of tuning."""
        plans = self.plans[tuning]
        if tuning and self.adaptation.progress == 0:
            if self._starts_apart:
                scatter(chain, given, rng)
            shift_to_best_constant(chain, given.likelihood)
        target, collapsed = self._target(chain, given, tuning, rng)
        tally = updates.draw(chain, target, self.adaptation.parameters(plans, tuning), rng)
        if tuning:
            self.adaptation.observe(chain, target, tally)
        is_gaussian = target.is_gaussian or tally["tried"][SURROGATE]
        plan = plans.gaussian if is_gaussian else plans.single_proposals
        log_likelihood, gradient = target.likelihood(chain.fit)
        return Report(target, float(log_likelihood), gradient, tally, plan.sweeps, collapsed)

    def _target(
        self, chain: Chain, given: Conditioned, tuning: bool, rng: Generator
    ) -> tuple[Target, bool]:
        """Return what this draw samples from, and whether the noise has collapsed."""
        density = likelihood = given.proved or given.likelihood
        if given.proved:
            curvature = given.proved.curvature
        else:
            curvature = self.adaptation.curvature_of(likelihood, chain, tuning, rng)
        shares = bearable_shares(curvature, chain.forest.outputs["precision"])
        collapsed = shares is not None or noise_has_collapsed(curvature, chain.fit)
        is_tempered = tuning and self.adaptation.progress < 1
        rough = density, curvature
        if isinstance(density, LatentDensity) and (collapsed or is_tempered):
            quadratic = density.draw_quadratic(chain.fit, rng)
            rough = quadratic, quadratic.curvature
        if collapsed:
            density, curvature = rough = _bearable(*rough, chain)
        power = self.adaptation.power(chain, *rough) if is_tempered else 1.0
        return Target(likelihood, density, curvature, power, given.shifts), collapsed

    def store(
        self, chain: Chain, out: StoredVector, rng: Generator, judge: Judge | None = None
    ) -> None:
        """Write the chain's stored form, and remember it."""
        chain.store(out, rng, judge)
        self._last_stored = out.tobytes()

    @property
    def state(self) -> SamplerState:
        """The chain, and all that tuning has learned. Copy it to keep it."""
        snapshot = None if self._chain is None else self._chain.snapshot()
        return SamplerState(snapshot, self._last_stored, self.adaptation)

    @state.setter
    def state(self, state: SamplerState) -> None:
        self._chain = None
        if state.chain is not None:
            self._chain = Chain(self.ensemble, self.codes, self.rows, self.ensemble.start())
            self._chain.restore(state.chain)
        self._last_stored = state.last_stored
        self.adaptation = state.adaptation

    def __getstate__(self) -> dict[str, object]:
        """Leave out the chain, whose arrays must be aligned, and keep its snapshot."""
        return self.__dict__ | {"_chain": None, "state": self.state}

    def __setstate__(self, fields: dict[str, object]) -> None:
        for name, value in fields.items():
            setattr(self, name, value)
