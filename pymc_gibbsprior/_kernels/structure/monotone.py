"""The prior on a product that has factors on monotone columns.

No factor is negative. So a product rises with x if its factors on x all rise and its coefficient is
positive, or all fall and it is negative. The prior therefore draws one sign for a product, and
turns each of its k constrained factors to suit. The variables' prior stays as it was. The moves
propose directions with no constraint, over which those that agree have the density 2^(k - 1).

The coefficients are half-normals with that sign. Such products cannot cancel, so those that f does
not need would tilt its flat stretches, or take refuge in noise columns. They may be constants
instead: the chance of a first factor is learned, and is uniform between 0 and alpha.
"""

import math

import numpy as np
from numpy.random import Generator

from ..compiler.jit import entry, inline, inner
from .forest import Forest, index, set_split_chance, spare_slot
from .gates import GATES


@inline
def _asked_sign(forest: Forest, slot: int, i: int) -> float:
    """Return the sign that a node needs the coefficients to have, or 0 if it needs none."""
    node = forest.nodes[slot, i]
    if node.column < 0:
        return 0.0
    return float(forest.monotone[node.column] * GATES[node.gate].sign)


@inline
def _value(forest: Forest, slot: int, output: int) -> float:
    return float(forest.coefficients[slot, forest.slots[slot].size // 2, output].value)


@inner
def constraint_of(forest: Forest, slot: int) -> tuple[float, float]:
    """Return a learner's sign, or 0 if it has none, and the log density of its directions."""
    n_constrained = 0
    total = 0.0
    for i in range(forest.slots[slot].size if forest.settings[0].is_constrained else 0):
        sign = _asked_sign(forest, slot, i)
        n_constrained += sign != 0
        total += sign
    if n_constrained == 0:
        return 0.0, 0.0
    if abs(total) < n_constrained:
        return 0.0, -np.inf
    return total / n_constrained, (n_constrained - 1) * math.log(2)


@inner
def log_held_prior(forest: Forest, slot: int) -> float:
    """Return the log prior of a learner's directions and values, over that with no constraint."""
    sign, log_density = constraint_of(forest, slot)
    for output in range(len(forest.outputs) if sign else 0):
        log_density += math.log(2) if sign * _value(forest, slot, output) >= 0 else -np.inf
    return log_density


@inner
def update_first_split(forest: Forest, rng: Generator) -> None:
    """Propose that chance from its beta conditional, and accept it if it is below alpha."""
    if not forest.settings[0].is_constrained:
        return
    m = spare_slot(forest)
    n_constants = 0
    for t in range(m):
        n_constants += forest.slots[t].size == 1
    others = rng.standard_gamma(1.0 + m - n_constants)
    chance = others / (others + rng.standard_gamma(1.0 + n_constants))
    if chance < forest.settings[0].alpha:
        set_split_chance(forest, 0, chance)
        for t in range(m):
            index(forest, t, forest.slots[t].size)


@entry
def orient(forest: Forest) -> None:
    """Give each product of a draw with no constraint the sign of its first coefficient."""
    for t in range(spare_slot(forest)):
        leaf = forest.slots[t].size // 2
        sign = math.copysign(1.0, _value(forest, t, 0))
        for i in range(leaf):
            if _asked_sign(forest, t, i) == -sign:
                forest.nodes[t, i].gate = GATES[forest.nodes[t, i].gate].twin
        for output in range(len(forest.outputs) if constraint_of(forest, t)[0] else 0):
            forest.coefficients[t, leaf, output].value = sign * abs(_value(forest, t, output))
