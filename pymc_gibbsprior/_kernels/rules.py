"""The prior on a split's rule, and small changes to a rule."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from .forest import (
    BELOW,
    BELOW_OR_MISSING,
    HINGE_DOWN,
    HINGE_UP,
    MISSING,
    SUBSET,
    Forest,
    cut_range,
    has_cut,
)
from .jit import Array, inline, inner

MISSING_BIN = 255

COLUMN = np.dtype(
    [
        ("start", "i8"),  # of the column's run in `Grid.points`
        ("n_points", "i8"),
        ("n_levels", "i8"),  # 0 for an ordered column
        ("row", "i8"),  # in `Rows.bins` or `Rows.levels`
        ("variable", "i8"),  # the column's entry in the urn; -1 if it is no candidate
        ("p_missing", "f8"),  # the chance that a rule asks only whether the value is missing
        ("p_hinge_down", "f8"),
        ("range", "f8"),
        ("median", "f8"),
    ]
)


class Grid(NamedTuple):
    """What rules the columns allow. Fixed when the variable is created."""

    columns: Array  # (columns,) of COLUMN
    points: Array  # each column's thresholds (trees) or quantiles (hinges), end to end
    members: Array  # the candidate columns, sorted by their entry in the urn
    first_member: Array  # (P + 1,) where each entry starts in `members`


class Rows(NamedTuple):
    """The rows that are being fitted."""

    bins: Array  # (ordered columns, padded N) uint8, MISSING_BIN if missing
    levels: Array  # (categorical columns, N) uint16, 0 if missing, else the level's code + 1
    values: Array  # (N, columns) float64; trees get no columns


@inline
def pick(n: int, rng: Generator) -> int:
    """Draw uniformly from 0, ..., n - 1."""
    return int(rng.random() * n)


@inline
def cut_bin(column: Array, node: Array) -> int:
    """Return the last bin to the left of a cut."""
    return int(node.position * column.n_points)


@inline
def knot(grid: Grid, node: Array) -> float:
    """Return the quantile of a hinge's column at its position."""
    column = grid.columns[node.column]
    at = node.position * (column.n_points - 1)
    below, above = grid.points[column.start + int(at)], grid.points[column.start + int(at) + 1]
    return float(below + (at - int(at)) * (above - below))


@inline
def hinge_slope(column: Array, node: Array) -> float:
    """Return w in the hinge max(0, w (x - knot))."""
    return float((1.0 if node.gate == HINGE_UP else -1.0) / column.range)


@inner
def draw_rule(forest: Forest, grid: Grid, slot: int, i: int, variable: int, rng: Generator) -> None:
    """Give a linked node a rule on a variable, from the prior given its ancestors."""
    node, first = forest.nodes[slot, i], grid.first_member[variable]
    n_members = grid.first_member[variable + 1] - first
    node.variable = variable
    node.column = grid.members[first + (pick(n_members, rng) if n_members > 1 else 0)]
    column = grid.columns[node.column]
    if column.n_levels > 0:
        node.gate = SUBSET
        for level in range(column.n_levels + 1):
            forest.subsets[slot, i, level] = pick(2, rng)
    elif column.p_missing > 0 and rng.random() < column.p_missing:
        node.gate = MISSING + pick(2, rng)
    else:
        low, high = cut_range(forest.nodes[slot], i, node.column)
        node.position = low + rng.random() * (high - low)
        if forest.settings[0].chains:
            node.gate = HINGE_DOWN if rng.random() < column.p_hinge_down else HINGE_UP
        else:
            node.gate = BELOW + pick(2, rng)


@inner
def nudge_rule(forest: Forest, grid: Grid, slot: int, i: int, rng: Generator) -> bool:
    """Change a rule a little, symmetrically. Return False if that leaves the prior's support."""
    node = forest.nodes[slot, i]
    column = grid.columns[node.column]
    if node.gate == SUBSET:
        forest.subsets[slot, i, pick(column.n_levels + 1, rng)] ^= 1
        return True
    if has_cut(node):
        if column.p_missing > 0 and rng.random() < 0.25:
            node.gate = BELOW + BELOW_OR_MISSING - node.gate
            return True
    elif node.gate < HINGE_UP:
        return False
    elif column.p_hinge_down > 0 and rng.random() < 0.2:
        node.gate = HINGE_UP + HINGE_DOWN - node.gate
        return True
    node.position += 0.25 * math.exp(-3.5 * rng.random()) * rng.standard_normal()
    return bool(0 < node.position < 1)
