"""The prior on a split's rule, and small changes to a rule."""

import math

from numpy.random import Generator

from ..compiler.jit import inner
from .chance import pick
from .cut_types import draw_cut_type, has_choice
from .forest import Forest, cut_range
from .gates import GATES, HINGE, LEVELS, MISSING, PRESENT, STEP, SUBSET, THRESHOLD
from .grid import Grid


@inner
def draw_rule(forest: Forest, grid: Grid, slot: int, i: int, variable: int, rng: Generator) -> None:
    """Give a linked node a rule on a variable, from the prior given its ancestors."""
    node = forest.nodes[slot, i]
    first = grid.first_member[variable]
    n_members = grid.first_member[variable + 1] - first
    node.variable = variable
    node.column = grid.members[first + (pick(n_members, rng) if n_members > 1 else 0)]
    node.cut_type = STEP
    column = grid.columns[node.column]
    if column.n_levels > 0:
        node.gate = SUBSET
        for level in range(column.n_levels + 1):
            forest.subsets[slot, i, level] = pick(2, rng)
    elif column.p_missing > 0 and rng.random() < column.p_missing:
        node.gate = PRESENT if pick(2, rng) else MISSING
    else:
        low, high = cut_range(forest.nodes[slot], i, node.column)
        node.position = low + rng.random() * (high - low)
        node.gate = GATES[column.gate].twin if rng.random() < column.p_twin else column.gate
        node.cut_type = forest.settings[0].fixed_cut_type
        if has_choice(forest, grid, node):
            draw_cut_type(forest, node, -1, rng)


@inner
def nudge_rule(forest: Forest, grid: Grid, slot: int, i: int, rng: Generator) -> bool:
    """Change a rule a little, symmetrically. Return False if that leaves the prior's support."""
    node = forest.nodes[slot, i]
    column = grid.columns[node.column]
    gate = GATES[node.gate]
    if gate.family == LEVELS:
        forest.subsets[slot, i, pick(column.n_levels + 1, rng)] ^= 1
        return True
    if gate.family == THRESHOLD:
        p_flip = 0.25 * (column.p_missing > 0)
    elif gate.family == HINGE:
        p_flip = 0.2 * (column.p_twin > 0)
    else:
        return False
    if p_flip > 0 and rng.random() < p_flip:
        node.gate = gate.twin
        return True
    node.position += 0.25 * math.exp(-3.5 * rng.random()) * rng.standard_normal()
    return bool(0 < node.position < 1)
