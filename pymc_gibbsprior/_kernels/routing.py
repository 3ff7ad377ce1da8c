"""Sending binned rows down a tree."""

from .forest import has_cut
from .gates import GATES, LEAF, SUBSET
from .jit import Array, inner
from .lanes import WIDTH, between, equal, load, splat, store, where
from .learner import Learner
from .rules import MISSING_BIN, cut_bin


@inner
def route(state: Learner, slot: int, start: int, stop: int, leaf_of: Array) -> None:
    """Move the rows that stand at a run of a tree's nodes down to their leaves."""
    nodes = state.forest.nodes[slot]
    for i in range(start, stop):
        node = nodes[i]
        if node.column == LEAF:
            continue
        column = state.grid.columns[node.column]
        if node.gate == SUBSET:
            levels, goes_left = state.rows.levels[column.row], state.forest.subsets[slot, i]
            right, step = nodes[i + 1].end, nodes[i + 1].end - i - 1
            for row in range(len(levels)):
                side = right - step * goes_left[levels[row]]
                leaf_of[row] += (side - i) * (leaf_of[row] == i)
            continue
        # The bins that go left. As a byte, -1 is the missing bin.
        low = -int(GATES[node.gate].missing_left)
        high = cut_bin(column, node) if has_cut(node) else low if low else MISSING_BIN - 1
        bins, left, right = state.rows.bins[column.row], splat(i + 1), splat(nodes[i + 1].end)
        for row in range(0, len(leaf_of), WIDTH):
            side, at = where(between(load(bins, row), low, high), left, right), load(leaf_of, row)
            store(leaf_of, row, where(equal(at, splat(i)), side, at))
