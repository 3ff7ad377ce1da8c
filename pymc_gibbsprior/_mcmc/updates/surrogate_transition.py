"""Surrogate transitions (Liu, 2001): Gaussian sweeps under a quadratic G, then one decision.

The sweeps run forwards or backwards at random, so they are reversible under G's posterior. With
the log-likelihood l, a transition from f to g is then accepted with the ratio
exp(l(g) - G(g) - l(f) + G(f)). That is exact for any l.
"""

import math

import numpy as np
from numpy.random import Generator

from ..._kernels.moves.table import SURROGATE, Plan, Tally, new_tally
from ..chain import Chain
from ..density import Target, accepts
from ..parameters import Parameters
from ..surrogate import fit_surrogate


@np.errstate(all="ignore")
def make_surrogate_transitions(
    chain: Chain, target: Target, parameters: Parameters, tally: Tally, rng: Generator
) -> None:
    """Share the draw's sweeps among transitions. A move counts as accepted if its transition is."""
    own = parameters.surrogate
    if own is None:
        return
    if (surrogate := fit_surrogate(target.density, own.moments, target.curvature, rng)) is None:
        return
    whole = parameters.plans.gaussian._replace(is_whole=False, rounds=1)
    number = max(math.ceil(whole.sweeps / own.length), 1)
    plan = _part(whole, whole.sweeps / number)

    def gap() -> float:
        return target.log_likelihood(chain.fit) - target.power * surrogate(chain.fit)

    current = gap()
    before = None
    for _ in range(min(number, own.most_transitions)):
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
