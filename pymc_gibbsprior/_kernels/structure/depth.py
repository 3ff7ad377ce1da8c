"""The learners' shapes by depth, which are all that the depth penalty's conditional depends on."""

from typing import Annotated

from ..arrays import Floats
from ..compiler.jit import entry
from .forest import ByDepth, Forest, index, set_split_chance, spare_slot
from .gates import LEAF, VOID

type Counts = Annotated[Floats, "2, depths"]  # of the splits, and of the leaves


@entry
def count_by_depth(forest: Forest, out: Counts) -> None:
    """Add the nodes that have split, and those that could have."""
    for t in range(spare_slot(forest)):
        for i in range(forest.slots[t].size):
            node = forest.nodes[t, i]
            out[int(node.column == LEAF), node.depth] += node.column != VOID


@entry
def set_branching(forest: Forest, rho: ByDepth) -> None:
    """Set the chances of a split below the root, and bring the learners' log priors up to date."""
    for depth in range(1, len(rho)):
        set_split_chance(forest, depth, rho[depth])
    for t in range(spare_slot(forest)):
        index(forest, t, forest.slots[t].size)
