"""Filling the sampler's state from the prior."""

from numpy.random import Generator

from ..arrays import Integers
from ..compiler.jit import entry
from .forest import Forest, copy_learner, index, spare_slot, tightness
from .grid import Grid
from .growth import enter_urn, grow, leave_urn
from .ramps import update_shares
from .rules import draw_rule
from .urn import Urn


@entry
def grow_forest(forest: Forest, grid: Grid, urn: Urn, rng: Generator) -> None:
    """Replace the learners by a draw from the prior, with the variables unweighted."""
    for t in range(spare_slot(forest)):
        leave_urn(forest, urn, t)
        forest.slots[t].size = 0
    update_shares(forest, grid, rng)
    for t in range(spare_slot(forest)):
        while not grow(forest, grid, urn, rng):
            pass
        copy_learner(forest, spare_slot(forest), t)
        enter_urn(forest, urn, t)
        for i in range(forest.slots[t].size):
            for output in range(len(forest.outputs)):
                sd = (forest.outputs[output].precision * tightness(forest, t, i)) ** -0.5
                forest.coefficients[t, i, output].value = sd * rng.standard_normal()


@entry
def relabel(forest: Forest, grid: Grid, urn: Urn, variables: Integers, rng: Generator) -> None:
    """Redraw each rule on variable j as a rule on `variables[j]`."""
    for t in range(spare_slot(forest)):
        leave_urn(forest, urn, t)
    for t in range(spare_slot(forest)):
        for i in range(forest.slots[t].size):
            if forest.nodes[t, i].column >= 0:
                draw_rule(forest, grid, t, i, variables[forest.nodes[t, i].variable], rng)
        index(forest, t, forest.slots[t].size)
        enter_urn(forest, urn, t)
