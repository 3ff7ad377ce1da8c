"""Blocks of Gaussian updates under a stand-in, each put right by one Metropolis decision.

A block runs forwards or backwards, at random, so it is reversible under the stand-in's posterior.
The ratio is then the change in the gap between the log-likelihood and the stand-in.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from .._kernels.moves.table import BLOCK, Plan, Tally, new_tally
from .chain import Chain
from .density import Density, Target, accepts
from .standin import Moments, StandIn, couples_rows, fit_stand_in
from .sweeps import sweep_quadratic

_MOST_OUTPUTS = 10  # a stand-in grows with their square
_ENOUGH_FOR_MOMENTS = 15  # draws of tuning
_TARGET_ACCEPTANCE = 0.4
_SHORTEST = 0.1  # in sweeps
_LONGEST = 4.0
_LEAST_GAIN = 0.05  # the accepted sweeps for each block, below which single proposals do better
_MOST_BLOCKS = {True: 20, False: 60}  # in a draw of tuning, and in any other


@dataclass
class Blocks:
    """What tuning has learned about one chain's blocks."""

    moments: Moments | None = None  # stays None if the density does not suit blocks
    n_seen: int = 0
    length: float = 0.5  # in sweeps
    acceptance: float = _TARGET_ACCEPTANCE

    @property
    def pay(self) -> bool:
        """Whether blocks are to do the work of a draw."""
        return self.length * self.acceptance > _LEAST_GAIN

    def leftover(self, plan: Plan, rng: Generator) -> Plan:
        """Return a few single proposals, which free a chain where the stand-in is too low.

        They are made the more often, the more blocks are rejected.
        """
        sweeps = int(rng.random() < 2 * (1 - self.acceptance))
        return plan._replace(sweeps=sweeps, visits=math.ceil(plan.visits / 20), transfers=0)

    def learn_from(self, chain: Chain, density: Density, tally: Tally, rate: float) -> None:
        """Take in a tuning draw. Lengthen the blocks if many were accepted, or shorten them."""
        self.n_seen += 1
        if self.n_seen == 1 and _suits_blocks(chain, density):
            self.moments = Moments(chain.fit.copy(), np.zeros_like(chain.fit))
        elif self.moments is not None:
            self.moments.observe(chain.fit, density(chain.fit)[1], rate)
        if tried := int(tally["tried"][BLOCK]):
            accepted = int(tally["accepted"][BLOCK]) / tried
            self.acceptance += 0.03 * (accepted - self.acceptance)
            self.length *= math.exp(0.3 * (accepted - _TARGET_ACCEPTANCE))
            self.length = min(max(self.length, _SHORTEST), _LONGEST)

    def run(
        self, chain: Chain, target: Target, plan: Plan, tuning: bool, tally: Tally, rng: Generator
    ) -> bool:
        """Follow a plan of the Gaussian path, and say whether that has done the draw's work.

        While blocks do not pay, each tuning draw makes one as a trial.
        """
        if self.moments is None or self.n_seen < _ENOUGH_FOR_MOMENTS or not (tuning or self.pay):
            return False
        with np.errstate(all="ignore"):
            stand_in = fit_stand_in(target.density, self.moments, target.curvature, rng)
            if stand_in is None:
                return False
            number = max(math.ceil(plan.sweeps / self.length), 1)
            part = _part(plan, plan.sweeps / number)
            number = min(number, _MOST_BLOCKS[tuning]) if self.pay else 1
            _run_blocks(chain, target, stand_in, part, number, tally, rng)
        return self.pay


def _suits_blocks(chain: Chain, density: Density) -> bool:
    if not chain.n_rows or len(chain.fit) > _MOST_OUTPUTS:
        return False
    return not couples_rows(density, chain.fit, 0.01 * float(chain.ensemble.scale.min()))


def _part(plan: Plan, sweeps: float) -> Plan:
    if sweeps >= 1 or not sweeps:
        return plan._replace(sweeps=round(sweeps))
    visits = math.ceil(sweeps * plan.visits)
    return plan._replace(sweeps=1, visits=visits, transfers=math.ceil(sweeps * plan.transfers))


def _run_blocks(
    chain: Chain,
    target: Target,
    stand_in: StandIn,
    plan: Plan,
    number: int,
    tally: Tally,
    rng: Generator,
) -> None:
    """Make the blocks. A move counts as accepted only if its block is."""

    def gap() -> float:
        return target.log_likelihood(chain.fit) - target.power * stand_in(chain.fit)

    current = gap()
    before = None
    for _ in range(number):
        before = before or chain.snapshot()
        own_tally = new_tally()
        quadratic = stand_in.separable(chain.fit, target.power, rng)
        directed = plan._replace(backwards=rng.random() < 0.5)
        sweep_quadratic(chain, quadratic, 1.0, directed, own_tally, rng)
        proposed = gap()
        tally["tried"] += own_tally["tried"]
        tally["tried"][BLOCK] += 1
        if accepts(proposed - current, rng):
            tally["accepted"] += own_tally["accepted"]
            tally["accepted"][BLOCK] += 1
            tally["no_room"] += own_tally["no_room"]
            current = proposed
            before = None
        else:
            chain.restore(before)
