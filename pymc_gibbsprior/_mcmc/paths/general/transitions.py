"""Surrogate transitions (Liu, 2001): Gaussian sweeps under a quadratic G, then one decision.

The sweeps run forwards or backwards at random, so they are reversible under G's posterior. With
the log-likelihood l, a transition from f to g is then accepted with the ratio
exp(l(g) - G(g) - l(f) + G(f)). That is exact for any l.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from ...._kernels.moves.table import SURROGATE, Plan, Tally, new_tally
from ...._kernels.stored.records import HARD_TREES, HINGE_PRODUCTS, MIXED_PRODUCTS, SOFT_TREES
from ...chain import Chain
from ...density import Density, Target, accepts
from ...plans import HARD_MOVES, HINGE_MOVES, MIXED_MOVES, SOFT_MOVES, Defaults, Sweeps
from .surrogate import Moments, Surrogate, couples_rows, fit_surrogate

# With no joint updates, trees need more sweeps. They fall later, since the density's own cost
# grows with the rows too.
DEFAULTS = {
    HARD_TREES: Defaults(
        HARD_MOVES, 2, Sweeps(7, 750, 1, 100, 0.4, 4), Sweeps(32, 3375, 1, 1000, 0.4, 4), 3, 0.8
    ),
    SOFT_TREES: Defaults(
        SOFT_MOVES, 3, Sweeps(6, 750, 1, 100, 0.4, 3), Sweeps(18, 3375, 1, 1000, 0.4, 3), 3, 0.5
    ),
    HINGE_PRODUCTS: Defaults(HINGE_MOVES, 2, Sweeps(2, 750), Sweeps(4, 3375), 12),
    MIXED_PRODUCTS: Defaults(MIXED_MOVES, 4, Sweeps(2, 750), Sweeps(3, 3375), 6),
}
_MOST_OUTPUTS = 10  # a surrogate grows with their square
_ENOUGH_FOR_MOMENTS = 15  # draws
_TARGET_ACCEPTANCE = 0.4
_SHORTEST, _LONGEST = 0.1, 4.0  # in sweeps
_LEAST_GAIN = 0.05  # accepted sweeps for each transition, below which single proposals do better
_MOST_TRANSITIONS = {True: 20, False: 60}  # in a draw of tuning, and in any other


@dataclass
class Transitions:
    """The running moments of f, and the length at which about 40% of transitions are accepted."""

    moments: Moments | None = None  # stays None if the density does not suit a surrogate
    n_seen: int = 0
    length: float = 0.5  # in sweeps
    acceptance: float = _TARGET_ACCEPTANCE

    @property
    def pays(self) -> bool:
        """Whether they do better than single proposals. If not, tuning still tries one a draw."""
        return self.length * self.acceptance > _LEAST_GAIN

    def make(
        self, chain: Chain, target: Target, plan: Plan, tuning: bool, tally: Tally, rng: Generator
    ) -> None:
        """Share a plan's sweeps among transitions, once there are moments to match."""
        most = _MOST_TRANSITIONS[tuning] if self.pays else int(tuning)
        if self.moments is None or self.n_seen < _ENOUGH_FOR_MOMENTS or not most:
            return
        if surrogate := fit_surrogate(target.density, self.moments, target.density.curvature, rng):
            number = max(math.ceil(plan.sweeps / self.length), 1)
            part = _part(plan, plan.sweeps / number)
            _transit(chain, target, surrogate, part, min(number, most), tally, rng)

    def observe(self, chain: Chain, density: Density, tally: Tally, rate: float) -> None:
        """Take in a tuning draw, with some weight in the moments."""
        self.n_seen += 1
        if self.moments is not None:
            self.moments.observe(chain.fit, density(chain.fit)[1], rate)
        elif self.n_seen == 1 and chain.n_rows and len(chain.fit) <= _MOST_OUTPUTS:
            step = 0.01 * float(chain.ensemble.scale.min())
            if not couples_rows(density, chain.fit, step):
                self.moments = Moments(chain.fit.copy(), np.zeros_like(chain.fit))
        if tried := int(tally["tried"][SURROGATE]):
            accepted = int(tally["accepted"][SURROGATE]) / tried
            self.acceptance += 0.03 * (accepted - self.acceptance)
            self.length *= math.exp(0.3 * (accepted - _TARGET_ACCEPTANCE))
            self.length = min(max(self.length, _SHORTEST), _LONGEST)


def _transit(
    chain: Chain,
    target: Target,
    surrogate: Surrogate,
    plan: Plan,
    number: int,
    tally: Tally,
    rng: Generator,
) -> None:
    """Make some transitions. A move counts as accepted if its transition is."""

    def gap() -> float:
        return target.log_likelihood(chain.fit) - target.power * surrogate(chain.fit)

    current = gap()
    before = None
    for _ in range(number):
        before = before or chain.snapshot()
        inner = new_tally()
        quadratic = surrogate.separable(chain.fit, target.power, rng)
        directed = plan._replace(backwards=rng.random() < 0.5)
        chain.follow(directed, quadratic, 1.0, inner, rng)
        proposed = gap()
        tally["tried"] += inner["tried"]
        tally["tried"][SURROGATE] += 1
        if accepts(proposed - current, rng):
            tally["accepted"] += inner["accepted"]
            tally["accepted"][SURROGATE] += 1
            tally["no_room"] += inner["no_room"]
            current = proposed
            before = None
        else:
            chain.restore(before)


def _part(plan: Plan, sweeps: float) -> Plan:
    if sweeps >= 1 or not sweeps:
        return plan._replace(sweeps=round(sweeps))
    visits = math.ceil(sweeps * plan.visits)
    return plan._replace(sweeps=1, visits=visits, transfers=math.ceil(sweeps * plan.transfers))
