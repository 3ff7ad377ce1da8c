"""The general path, which takes any likelihood.

Surrogate transitions do the work wherever tuning finds that they pay, and single proposals
elsewhere. Both are exact, whatever tuning has learned.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

from numpy.random import Generator

from ...._kernels.moves.table import SURROGATE, Tally
from ...chain import Chain
from ...density import Density, Function, Point, Target
from ...plans import Work
from .. import Path
from . import single_proposals, transitions
from .curvature import CurvatureAdaptation

_FEW = 1 / 20  # of the learners


@dataclass
class _Learned:
    curvature: CurvatureAdaptation = field(default_factory=CurvatureAdaptation)
    surrogate: transitions.Transitions = field(default_factory=transitions.Transitions)


class GeneralPath(Path):
    """`plans` are those of the transitions."""

    name = "general"
    learned: _Learned

    def __init__(self, given: Callable[[Point], Function], work: Work) -> None:
        self._given = given
        self.plans = work.plans(transitions.DEFAULTS)
        self.single_plans = work.plans(single_proposals.DEFAULTS)

    def density(self, point: Point) -> Density:
        return Density(self._given(point))

    def sweep(
        self, chain: Chain, target: Target, tuning: bool, tally: Tally, rng: Generator
    ) -> int:
        """Beside transitions, a few single proposals free a chain from too low a surrogate."""
        surrogate, plan, single = (
            self.learned.surrogate,
            self.plans[tuning],
            self.single_plans[tuning],
        )
        surrogate.make(chain, target, plan, tuning, tally, rng)
        if not (tally["tried"][SURROGATE] and surrogate.pays):
            single_proposals.make(chain, target, single, tally, rng)
            return single.sweeps
        if rng.random() < 2 * (1 - surrogate.acceptance):
            few = single._replace(sweeps=1, visits=math.ceil(_FEW * single.visits), transfers=0)
            single_proposals.make(chain, target, few, tally, rng)
        return plan.sweeps

    def reset(self) -> None:
        self.learned = _Learned()

    def prepare(self, density: Density, chain: Chain, rate: float, rng: Generator) -> None:
        curvature = self.learned.curvature
        if rate or curvature.value is None:
            density.curvature = curvature.probe(chain, density, rate, rng)
        else:
            density.curvature = curvature.value

    def observe(self, chain: Chain, target: Target, tally: Tally, rate: float) -> None:
        self.learned.curvature.observe(chain, tally)
        if not chain.is_null:
            self.learned.surrogate.observe(chain, target.likelihood, tally, rate / 4)
