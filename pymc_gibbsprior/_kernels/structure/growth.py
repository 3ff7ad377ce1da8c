"""Growing learners from the prior, and counting their splits in the urn."""

import numpy as np
from numpy.random import Generator

from ..arrays import Integers
from ..compiler.jit import entry, inner
from . import urn as polya
from .cut_types import update_shares
from .forest import (
    MAX_NODES,
    Forest,
    added_terminal,
    copy_learner,
    index,
    link,
    make_terminal,
    spare_slot,
    tightness,
)
from .gates import LEAF
from .grid import Grid
from .rules import draw_rule
from .urn import Urn


@inner
def grow(forest: Forest, grid: Grid, urn: Urn, rng: Generator) -> bool:
    """Grow the candidate from the prior, given the urn. Return False if it gets too large.

    Each split joins the urn while the learner grows. The weights of variables play no part.
    """
    spare = spare_slot(forest)
    nodes = forest.nodes[spare]
    size = 0
    unfinished = 1
    while unfinished > 0 and size + unfinished <= MAX_NODES:
        link(nodes, size)
        node = nodes[size]
        is_right = size > 0 and node.parent != size - 1
        make_terminal(forest, spare, size, added_terminal(forest) if is_right else LEAF)
        unfinished -= 1
        if node.column == LEAF and rng.random() < forest.branching[node.depth].p_split:
            draw_rule(forest, grid, spare, size, polya.draw(urn, False, rng), rng)
            polya.add(urn, node.variable)
            unfinished += 2
        size += 1
    for i in range(size):
        if nodes[i].column >= 0:
            polya.remove(urn, nodes[i].variable)
    return unfinished == 0 and index(forest, spare, size) > -np.inf


@inner
def enter_urn(forest: Forest, urn: Urn, slot: int) -> float:
    """Count a learner's splits, and return the log of its prior over its chance in `grow`."""
    log_importance = 0.0
    for i in range(forest.slots[slot].size):
        node = forest.nodes[slot, i]
        if node.column >= 0:
            if urn.totals[0].weighted:
                log_importance += polya.log_importance(urn, node.variable, False)
            polya.add(urn, node.variable)
    return log_importance


@inner
def leave_urn(forest: Forest, urn: Urn, slot: int) -> None:
    """Take a learner's splits out of the urn."""
    for i in range(forest.slots[slot].size):
        node = forest.nodes[slot, i]
        if node.column >= 0:
            polya.remove(urn, node.variable)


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
