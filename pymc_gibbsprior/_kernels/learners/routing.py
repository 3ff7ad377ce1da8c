"""Sending binned rows down a tree."""

from typing import Annotated

from ..arrays import Bytes, Record
from ..compiler.jit import inline, inner
from ..compiler.lanes import WIDTH, between, equal, load, splat, store, where
from ..structure.gates import GATES, LEAF, MISSINGNESS, SUBSET
from ..structure.grid import MISSING_BIN, cut_bin, has_missing_below
from .interface import Learner


@inline
def left_bins(column: Record, node: Record) -> tuple[int, int]:
    """Return the first and the last bin that go left. As a byte, -1 is the missing bin."""
    missing_left = has_missing_below(column, node)
    if GATES[node.gate].family != MISSINGNESS:
        return -1 if missing_left else 0, cut_bin(column, node)
    return (-1, -1) if missing_left else (0, MISSING_BIN - 1)


@inner
def route(
    state: Learner, slot: int, start: int, stop: int, leaf_of: Annotated[Bytes, "padded rows"]
) -> None:
    """Move the rows that stand at a run of a tree's nodes down to their leaves."""
    nodes = state.forest.nodes[slot]
    for i in range(start, stop):
        node = nodes[i]
        if node.column == LEAF:
            continue
        column = state.grid.columns[node.column]
        left = i + 1
        right = nodes[left].end
        if node.gate == SUBSET:
            levels = state.rows.levels[column.row]
            goes_left = state.forest.subsets[slot, i]
            for row in range(len(levels)):
                child = right - (right - left) * goes_left[levels[row]]
                leaf_of[row] += (child - i) * (leaf_of[row] == i)
            continue
        low, high = left_bins(column, node)
        bins = state.rows.bins[column.row]
        for row in range(0, len(leaf_of), WIDTH):
            side = where(between(load(bins, row), low, high), splat(left), splat(right))
            at = load(leaf_of, row)
            store(leaf_of, row, where(equal(at, splat(i)), side, at))
