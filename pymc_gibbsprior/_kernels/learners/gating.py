"""A split's gate on the rows, for trees and products alike.

Weights lie end to end in a pool. A vector's *address* is the place that its row 0 has there, or
would have: a vector may hold only the rows from some start on.
"""

from typing import Annotated

import numpy as np

from ..arrays import Floats, PaddedRows, Record, Records
from ..compiler import lanes
from ..compiler.jit import inline, inner
from ..compiler.lanes import WIDTH, load, splat, store
from ..structure.cut_types import ramp_point
from ..structure.forest import Forest
from ..structure.gates import GATES, MISSINGNESS, STEP, SUBSET
from ..structure.grid import MISSING_BIN, cut_bin, has_missing_below, hinge_shape
from .interface import Learner

_PIECE = np.dtype([("start", "f8"), ("length", "f8"), ("slope", "f8")])
SHORT = 1280  # rows, which are then one chunk
CHUNK = 512
_SHORTEST = 1e-300  # a piece of no length is a step
type Pieces = Annotated[Records, _PIECE, "pieces"]  # scratch: one ramp
type Sides = tuple[int, int, int]  # the addresses of a split's whole, its left and its right


def chunk_length(n_padded: int) -> int:
    """Return the rows that are weighed and summed at a time, while they are in a fast cache."""
    return max(n_padded, WIDTH) if n_padded <= SHORT else CHUNK


def new_pieces(forest: Forest, *shape: int) -> Pieces:
    """Make room for any ramp, or for an array of them."""
    return np.zeros((*shape, forest.cut_types["n_pieces"].max()), _PIECE)


@inner
def place_ramp(state: Learner, node: Record, pieces: Pieces) -> None:
    """Find a split's pieces, if it is a ramp."""
    n_pieces = state.forest.cut_types[node.cut_type].n_pieces
    start = 0.0
    for k in range(n_pieces + 1 if n_pieces else 0):
        stop = ramp_point(state.forest, state.grid, node, k)
        if k:
            piece = pieces[k - 1]
            piece.start = start
            piece.length = max(stop - start, _SHORTEST)
            piece.slope = 1 / (n_pieces * piece.length)
        start = stop


@inline
def _share_by_ramp(
    state: Learner, node: Record, pieces: Pieces, pool: Floats, sides: Sides, start: int, stop: int
) -> None:
    whole, left, right = sides
    n_pieces = state.forest.cut_types[node.cut_type].n_pieces
    values = state.rows.values[node.column]
    column = state.grid.columns[node.column]
    bins = state.rows.bins[column.row]
    if_missing = splat(0.0 if has_missing_below(column, node) else 1.0)
    is_long = len(bins) > SHORT
    for row in range(start, stop, WIDTH):
        if is_long:
            lanes.prefetch(values, row + CHUNK)
            lanes.prefetch(pool, left + row + CHUNK)
            lanes.prefetch(pool, right + row + CHUNK)
        x = load(values, row)
        passed = splat(0.0)
        for k in range(n_pieces):
            run = lanes.maximum(lanes.subtract(x, splat(pieces[k].start)), splat(0.0))
            run = lanes.minimum(run, splat(pieces[k].length))
            passed = lanes.multiply_add(run, splat(pieces[k].slope), passed)
        passed = lanes.where(lanes.equal(load(bins, row), splat(MISSING_BIN)), if_missing, passed)
        weight = load(pool, whole + (row if node.depth else start))
        to_right = lanes.multiply(weight, passed)
        store(pool, left + row, lanes.subtract(weight, to_right))
        store(pool, right + row, to_right)


@inline
def _left_bins(column: Record, node: Record) -> tuple[int, int]:
    """Return the first and the last bin that go left. As a byte, -1 is the missing bin."""
    missing_left = has_missing_below(column, node)
    if GATES[node.gate].family != MISSINGNESS:
        return -1 if missing_left else 0, cut_bin(column, node)
    return (-1, -1) if missing_left else (0, MISSING_BIN - 1)


@inline
def _share_by_step(
    state: Learner, node: Record, pool: Floats, sides: Sides, start: int, stop: int
) -> None:
    whole, left, right = sides
    column = state.grid.columns[node.column]
    low, high = _left_bins(column, node)
    bins = state.rows.bins[column.row]
    for row in range(start, stop, WIDTH):
        goes_left = lanes.between(load(bins, row), low, high)
        weight = load(pool, whole + (row if node.depth else start))
        store(pool, left + row, lanes.where(goes_left, weight, splat(0.0)))
        store(pool, right + row, lanes.where(goes_left, splat(0.0), weight))


@inline
def _share_by_subset(
    state: Learner, slot: int, i: int, pool: Floats, sides: Sides, start: int, stop: int
) -> None:
    whole, left, right = sides
    column = state.grid.columns[state.forest.nodes[slot, i].column]
    levels = state.rows.levels[column.row]
    subset = state.forest.subsets[slot, i]
    if column.n_levels >= lanes.WORD:
        for row in range(start, stop):
            weight = pool[whole + row]
            pool[left + row] = weight * subset[levels[row]]
            pool[right + row] = weight - pool[left + row]
        return
    word = 0
    for level in range(column.n_levels + 1):
        word |= np.int64(subset[level]) << level  # type: ignore[assignment]
    for row in range(start, stop, WIDTH):
        goes_left = lanes.has_bit(word, load(levels, row))
        weights = load(pool, whole + row)
        store(pool, left + row, lanes.where(goes_left, weights, splat(0.0)))
        store(pool, right + row, lanes.where(goes_left, splat(0.0), weights))


@inner
def share_by_gate(
    state: Learner,
    slot: int,
    i: int,
    pieces: Pieces,
    pool: Floats,
    sides: Sides,
    start: int,
    stop: int,
) -> None:
    """Share some rows' weights between the sides of any split but a hinge. Low values go left.

    A ramp must have been placed. At a root the whole must be ones, and elsewhere it may be a side.
    """
    node = state.forest.nodes[slot, i]
    if node.gate == SUBSET:
        _share_by_subset(state, slot, i, pool, sides, start, stop)
    elif node.cut_type == STEP:
        _share_by_step(state, node, pool, sides, start, stop)
    else:
        _share_by_ramp(state, node, pieces, pool, sides, start, stop)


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
