"""Writing a changed copy of learner t to the spare slot. These make no choice of their own."""

from ..compiler.jit import inline, inner
from ..structure.forest import (
    Forest,
    added_terminal,
    copy_nodes,
    index,
    make_terminal,
    spare_slot,
)


@inline
def _copy_subtree(forest: Forest, t: int, root: int, at: int) -> int:
    return copy_nodes(forest, t, root, forest.nodes[t, root].end, spare_slot(forest), at)


@inner
def graft_at(forest: Forest, t: int, i: int, goes_right: bool) -> None:
    """Make node i one side of a new split, whose rule is still to be drawn."""
    spare = spare_slot(forest)
    end = forest.nodes[t, i].end
    copy_nodes(forest, t, 0, i + 1, spare, 0)
    _copy_subtree(forest, t, i, i + 1 + goes_right)
    make_terminal(forest, spare, i + 1 if goes_right else end + 1, added_terminal(forest))
    copy_nodes(forest, t, end, forest.slots[t].size, spare, end + 2)


@inner
def prune_at(forest: Forest, t: int, i: int, keep_right: bool) -> None:
    """Replace split i by one of its sides. The other must be a terminal."""
    spare = spare_slot(forest)
    copy_nodes(forest, t, 0, i, spare, 0)
    at = _copy_subtree(forest, t, i + 1 + keep_right, i)
    copy_nodes(forest, t, forest.nodes[t, i].end, forest.slots[t].size, spare, at)


@inner
def pivot_at(forest: Forest, t: int, child: int, keep_left: bool) -> None:
    """Exchange a split with its parent, keeping the region of one of its two sides."""
    spare = spare_slot(forest)
    nodes = forest.nodes[t]
    parent = nodes[child].parent
    child_is_left = child == parent + 1
    left = child + 1
    right = nodes[left].end
    kept = left if keep_left else right
    sibling = nodes[child].end if child_is_left else parent + 1
    at = copy_nodes(forest, t, 0, parent, spare, 0)
    at = copy_nodes(forest, t, child, child + 1, spare, at)
    if not keep_left:
        at = _copy_subtree(forest, t, left, at)
    at = copy_nodes(forest, t, parent, parent + 1, spare, at)
    at = _copy_subtree(forest, t, kept if child_is_left else sibling, at)
    at = _copy_subtree(forest, t, sibling if child_is_left else kept, at)
    if keep_left:
        at = _copy_subtree(forest, t, right, at)
    copy_nodes(forest, t, nodes[parent].end, forest.slots[t].size, spare, at)


@inner
def mirror_at(forest: Forest, t: int, i: int) -> None:
    """Exchange the two sides of split i, in a candidate that is already a copy."""
    at = _copy_subtree(forest, t, forest.nodes[t, i + 1].end, i + 1)
    _copy_subtree(forest, t, i + 1, at)


@inline
def log_shape_ratio(forest: Forest, t: int, added_splits: int) -> float:
    """Link the candidate, and return the log prior of its shape and cuts, less learner t's."""
    size = forest.slots[t].size + 2 * added_splits
    return float(index(forest, spare_slot(forest), size) - forest.slots[t].log_prior)
