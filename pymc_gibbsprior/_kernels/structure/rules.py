"""The prior on a split's rule, and small changes to a rule."""

import math
from typing import Annotated, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from ..arrays import Bytes, Floats, Integers, Record, Records
from ..compiler.jit import inline, inner
from .chance import pick
from .forest import Forest, cut_range
from .gates import GATES, HINGE, LEVELS, MISSING, PRESENT, SUBSET, THRESHOLD

MISSING_BIN = 255

COLUMN = np.dtype(
    [
        ("start", "i8"),  # of the column's run in `Grid.points`
        ("n_points", "i8"),
        ("n_levels", "i8"),  # 0 for an ordered column
        ("row", "i8"),  # in `Rows.bins` or `Rows.levels`
        ("variable", "i8"),  # the column's entry in the urn; -1 if it is no candidate
        ("p_missing", "f8"),  # the chance that a rule asks only whether the value is missing
        ("gate", "i8"),  # of its other rules, if it is ordered
        ("p_twin", "f8"),  # the chance that such a rule has that gate's twin instead
        ("unit", "f8"),  # the run over which a hinge rises by 1
        ("low_fence", "f8"),  # hinges are flat beyond the fences
        ("high_fence", "f8"),
        ("lowest", "f8"),  # this and the next two are of the training values
        ("highest", "f8"),
        ("median", "f8"),
    ]
)
PARTNER = np.dtype(
    [
        ("variable", "i8"),
        ("chance", "f8"),  # that a transfer chooses it by this entry; 0 in an empty one
        ("is_opposed", "?"),  # whether the correlation is negative
    ],
    align=True,
)
type Partners = Annotated[Records, PARTNER, "variables, places"]


class Grid(NamedTuple):
    """What rules the columns allow. Fixed when the variable is created."""

    columns: Annotated[Records, COLUMN, "columns"]
    points: Annotated[Floats, "points"]  # each column's thresholds or quantiles, end to end
    members: Annotated[Integers, "candidate columns"]  # sorted by their entry in the urn
    first_member: Annotated[Integers, "variables + 1"]  # where each entry starts in `members`
    partners: Partners  # which only steer the proposals


class Rows(NamedTuple):
    """The rows that are being fitted."""

    bins: Annotated[Bytes, "ordered columns, padded rows"]  # MISSING_BIN if missing
    levels: Annotated[NDArray[np.uint16], "categorical columns, rows"]  # code + 1, or 0 if missing
    values: Annotated[Floats, "columns, rows"]  # with no columns, if the learner needs none


@inline
def cut_bin(column: Record, node: Record) -> int:
    """Return the last bin to the left of a cut."""
    return int(node.position * column.n_points)


@inline
def hinge_shape(grid: Grid, node: Record) -> tuple[float, float, float]:
    """Return the numbers of the hinge min(max(0, slope (x - knot)), ceiling), knot first."""
    column = grid.columns[node.column]
    at = node.position * (column.n_points - 1)
    below = grid.points[column.start + int(at)]
    above = grid.points[column.start + int(at) + 1]
    knot = below + (at - int(at)) * (above - below)
    slope = GATES[node.gate].sign / column.unit
    fence = column.high_fence if slope > 0 else column.low_fence
    return knot, slope, slope * (fence - knot)


@inner
def draw_rule(forest: Forest, grid: Grid, slot: int, i: int, variable: int, rng: Generator) -> None:
    """Give a linked node a rule on a variable, from the prior given its ancestors."""
    node = forest.nodes[slot, i]
    first = grid.first_member[variable]
    n_members = grid.first_member[variable + 1] - first
    node.variable = variable
    node.column = grid.members[first + (pick(n_members, rng) if n_members > 1 else 0)]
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
