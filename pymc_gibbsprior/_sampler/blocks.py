"""Blocks of Gaussian updates under a stand-in, each put right by one Metropolis decision.

A block runs forwards or backwards, at random, so it is reversible under the stand-in's posterior.
The ratio is then the change in the gap between the log-likelihood and the stand-in.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

from numpy.random import Generator

from .._kernels.moves.table import BLOCK, Plan, Tally, new_tally
from .chain import Chain
from .density import Target, accepts
from .memory import Memory
from .standin import StandIn
from .sweeps import sweep_quadratic

MOST_OUTPUTS = 10  # a stand-in grows with their square
_TARGET_ACCEPTANCE = 0.4
_SHORTEST = 0.1  # in sweeps
_LONGEST = 4.0
_LEAST_GAIN = 0.05  # the accepted sweeps for each block, below which single proposals do better
_MOST_BLOCKS = 20  # in a draw


class Blocks(NamedTuple):
    """The blocks of one draw."""

    stand_in: StandIn
    plan: Plan  # of each
    number: int


@dataclass(eq=False)
class Stride(Memory):
    """How long a block is, as tuning has found."""

    length: float = 0.5  # in sweeps
    acceptance: float = _TARGET_ACCEPTANCE

    @property
    def pays(self) -> bool:
        """Whether blocks are to do the work of a draw."""
        return self.length * self.acceptance > _LEAST_GAIN

    def learn_from(self, tally: Tally) -> None:
        """Lengthen the blocks if many were accepted, and else shorten them."""
        if tried := int(tally["tried"][BLOCK]):
            rate = int(tally["accepted"][BLOCK]) / tried
            self.acceptance += 0.03 * (rate - self.acceptance)
            self.length *= math.exp(0.3 * (rate - _TARGET_ACCEPTANCE))
            self.length = min(max(self.length, _SHORTEST), _LONGEST)

    def divide(self, stand_in: StandIn, plan: Plan) -> Blocks:
        """Cut a plan of the Gaussian path into blocks. If they do not pay, make one as a trial."""
        number = max(math.ceil(plan.sweeps / self.length), 1)
        length = plan.sweeps / number
        if length >= 1 or not plan.sweeps:
            part = plan._replace(sweeps=round(length))
        else:
            visits = math.ceil(length * plan.visits)
            part = plan._replace(
                sweeps=1, visits=visits, transfers=math.ceil(length * plan.transfers)
            )
        return Blocks(stand_in, part, min(number, _MOST_BLOCKS) if self.pays else 1)


def run_blocks(chain: Chain, target: Target, blocks: Blocks, tally: Tally, rng: Generator) -> None:
    """Make the blocks. A move counts as accepted only if its block is."""

    def gap() -> float:
        return target.log_likelihood(chain.fit) - target.power * blocks.stand_in(chain.fit)

    current = gap()
    for _ in range(blocks.number):
        before = chain.snapshot()
        own_tally = new_tally()
        quadratic = blocks.stand_in.separable(chain.fit, target.power, rng)
        plan = blocks.plan._replace(backwards=rng.random() < 0.5)
        sweep_quadratic(chain, quadratic, 1.0, plan, own_tally, rng)
        proposed = gap()
        tally["tried"] += own_tally["tried"]
        tally["tried"][BLOCK] += 1
        if accepts(proposed - current, rng):
            tally["accepted"] += own_tally["accepted"]
            tally["accepted"][BLOCK] += 1
            tally["no_room"] += own_tally["no_room"]
            current = proposed
        else:
            chain.restore(before)
