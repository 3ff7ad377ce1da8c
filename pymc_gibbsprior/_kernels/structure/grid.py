"""The cuts and knots that the columns allow, and the rows as the kernels read them."""

import math
from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..arrays import Bytes, Floats, Integers, Record, Records
from ..compiler.jit import inline
from .gates import GATES, HINGE

MISSING_BIN = 255
# A ramp's unit is √12 sds of its column and a hinge's √2, which gives a hinge's square the mean
# 1/2 over the rows and knots, as a step's has.
_HINGE_UNIT = math.sqrt(2 / 12)

COLUMN = np.dtype(
    [
        ("start", "i8"),  # of the column's cuts in `Grid.points`
        ("n_points", "i8"),
        ("n_knots", "i8"),  # which follow them
        ("n_levels", "i8"),  # 0 for an ordered column
        ("row", "i8"),  # in `Rows.bins` or `Rows.levels`
        ("variable", "i8"),  # the column's entry in the urn; -1 if it is no candidate
        ("p_missing", "f8"),  # the chance that a rule asks only whether the value is missing
        ("gate", "i8"),  # of its other rules, if it is ordered
        ("p_twin", "f8"),  # the chance that such a rule has that gate's twin instead
        ("unit", "f8"),  # the run over which a ramp of width 1 falls
        ("low_fence", "f8"),  # hinges are flat beyond the fences
        ("high_fence", "f8"),
        ("first_tame", "i8"),  # the points within the fences, which place the ramps
        ("last_tame", "i8"),
        ("lowest", "f8"),  # this and the next two are of the training values
        ("highest", "f8"),
        ("median", "f8"),
        ("median_bin", "i8"),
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
    points: Annotated[Floats, "points"]  # each column's cuts and knots, end to end
    members: Annotated[Integers, "candidate columns"]  # sorted by their entry in the urn
    first_member: Annotated[Integers, "variables + 1"]  # where each entry starts in `members`
    partners: Partners  # which only steer the proposals


class Rows(NamedTuple):
    """The rows that are being fitted."""

    bins: Annotated[Bytes, "ordered columns, padded rows"]  # MISSING_BIN if missing
    levels: Annotated[NDArray[np.uint16], "other columns, padded rows"]  # code + 1, 0 if missing
    values: Annotated[Floats, "columns, padded rows"]  # with no columns, if the learner needs none
    n_rows: int  # without the padding


@inline
def cut_bin(column: Record, node: Record) -> int:
    """Return the last bin to the left of a cut."""
    return int(node.position * column.n_points)


@inline
def has_missing_below(column: Record, node: Record) -> bool:
    """Say whether a step or a ramp takes missing values for low. A factor goes by the median."""
    if GATES[node.gate].family == HINGE:
        return bool(column.median_bin <= cut_bin(column, node))
    return bool(GATES[node.gate].missing_left)


@inline
def hinge_shape(grid: Grid, node: Record) -> tuple[float, float, float]:
    """Return the numbers of the hinge min(max(0, slope (x - knot)), ceiling), knot first."""
    column = grid.columns[node.column]
    at = node.position * (column.n_knots - 1)
    below = grid.points[column.start + column.n_points + int(at)]
    above = grid.points[column.start + column.n_points + int(at) + 1]
    knot = below + (at - int(at)) * (above - below)
    slope = GATES[node.gate].sign / (_HINGE_UNIT * column.unit)
    fence = column.high_fence if slope > 0 else column.low_fence
    return knot, slope, slope * (fence - knot)
