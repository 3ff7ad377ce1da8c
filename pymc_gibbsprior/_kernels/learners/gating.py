"""A split's gate on the rows, for soft trees and products alike."""

from typing import Annotated

import numpy as np

from ..arrays import PaddedRows, Record, Records
from ..compiler import lanes
from ..compiler.jit import inline
from ..compiler.lanes import WIDTH, load, splat, store
from ..structure.cut_types import ramp_point
from ..structure.forest import Forest
from ..structure.gates import STEP, SUBSET
from ..structure.grid import MISSING_BIN, has_missing_below, hinge_shape
from .interface import Learner
from .routing import left_bins

_PIECE = np.dtype([("start", "f8"), ("slope", "f8")])
type Pieces = Annotated[Records, _PIECE, "pieces"]  # scratch: one ramp


def new_pieces(forest: Forest) -> Pieces:
    """Make room for any ramp."""
    return np.zeros(forest.cut_types["n_pieces"].max(), _PIECE)


@inline
def _share_by_ramp(
    state: Learner,
    node: Record,
    pieces: Pieces,
    whole: PaddedRows,
    left: PaddedRows,
    right: PaddedRows,
) -> None:
    n_pieces = state.forest.cut_types[node.cut_type].n_pieces
    start = 0.0
    for k in range(n_pieces + 1):
        stop = ramp_point(state.forest, state.grid, node, k)
        if k:
            pieces[k - 1].start = start
            pieces[k - 1].slope = 1 / (n_pieces * (stop - start))
        start = stop
    values = state.rows.values[node.column]
    column = state.grid.columns[node.column]
    bins = state.rows.bins[column.row]
    if_missing = splat(0.0 if has_missing_below(column, node) else 1.0)
    for row in range(0, len(whole), WIDTH):
        x = load(values, row)
        passed = splat(0.0)
        for k in range(n_pieces):
            rise = lanes.multiply(lanes.subtract(x, splat(pieces[k].start)), splat(pieces[k].slope))
            passed = lanes.add(
                passed, lanes.minimum(lanes.maximum(rise, splat(0.0)), splat(1 / n_pieces))
            )
        passed = lanes.where(lanes.equal(load(bins, row), splat(MISSING_BIN)), if_missing, passed)
        weight = load(whole, row * (node.depth > 0))
        to_right = lanes.multiply(weight, passed)
        store(left, row, lanes.subtract(weight, to_right))
        store(right, row, to_right)


@inline
def _share_by_step(
    state: Learner, node: Record, whole: PaddedRows, left: PaddedRows, right: PaddedRows
) -> None:
    column = state.grid.columns[node.column]
    low, high = left_bins(column, node)
    bins = state.rows.bins[column.row]
    for row in range(0, len(whole), WIDTH):
        goes_left = lanes.between(load(bins, row), low, high)
        weight = load(whole, row * (node.depth > 0))
        store(left, row, lanes.where(goes_left, weight, splat(0.0)))
        store(right, row, lanes.where(goes_left, splat(0.0), weight))


@inline
def share_by_gate(
    state: Learner,
    slot: int,
    i: int,
    pieces: Pieces,
    whole: PaddedRows,
    left: PaddedRows,
    right: PaddedRows,
) -> None:
    """Share the rows' weights between the sides of any split but a hinge. Low values go left.

    At a root the weights must be ones. Elsewhere either side may be `whole` itself.
    """
    node = state.forest.nodes[slot, i]
    if node.gate == SUBSET:
        levels = state.rows.levels[state.grid.columns[node.column].row]
        goes_left = state.forest.subsets[slot, i]
        for row in range(len(levels)):
            weight = whole[row]
            left[row] = weight * goes_left[levels[row]]
            right[row] = weight - left[row]
    elif node.cut_type == STEP:
        _share_by_step(state, node, whole, left, right)
    else:
        _share_by_ramp(state, node, pieces, whole, left, right)


@inline
def multiply_by_hinge(state: Learner, node: Record, whole: PaddedRows, out: PaddedRows) -> None:
    """Set `out` to the rows' weights times a hinge."""
    knot, slope, ceiling = hinge_shape(state.grid, node)
    column = state.grid.columns[node.column]
    values = state.rows.values[node.column]
    bins = state.rows.bins[column.row]
    for row in range(0, len(whole), WIDTH):
        is_missing = lanes.equal(load(bins, row), splat(MISSING_BIN))
        x = lanes.where(is_missing, splat(column.median), load(values, row))
        rise = lanes.multiply(splat(slope), lanes.subtract(x, splat(knot)))
        hinge = lanes.minimum(lanes.maximum(rise, splat(0.0)), splat(ceiling))
        store(out, row, lanes.multiply(load(whole, row), hinge))
