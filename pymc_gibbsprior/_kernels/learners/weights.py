"""The weight of each row in each node of a soft tree.

Weights are kept for two trees only: the one being updated, and the candidate. The two share the
vectors of the nodes that a move leaves alone. The root's are all 1, so few of them are read.
"""

from typing import Annotated, NamedTuple

import numpy as np

from ..arrays import Floats, Integers
from ..compiler import lanes
from ..compiler.jit import inline, inner
from ..structure.forest import MAX_NODES, MAX_SPLITS, Forest, spare_slot
from ..structure.gates import LEAF
from .gating import Pieces, new_pieces, share_by_gate
from .interface import Learner

OWN, CANDIDATE = range(2)  # the two sides


class Weights(NamedTuple):
    """The vectors of weights, and which node has which."""

    pool: Annotated[Floats, "vectors, padded rows"]  # the first is all ones
    vector_of: Annotated[Integers, "sides, nodes"]
    leaves: Annotated[Integers, "sides, leaves"]  # their nodes, in order
    n_leaves: Annotated[Integers, "sides"]
    pieces: Pieces


def new_weights(forest: Forest, n_padded: int) -> Weights:
    """Make room for the largest trees. Vectors that are never used take no memory."""
    pool = lanes.zeros((2 * MAX_NODES + 1, n_padded))
    pool[0] = 1.0
    return Weights(
        pool,
        vector_of=np.zeros((2, MAX_NODES), np.int64),
        leaves=np.zeros((2, MAX_SPLITS + 1), np.int64),
        n_leaves=np.zeros(2, np.int64),
        pieces=new_pieces(forest),
    )


@inline
def leaf_vector(weights: Weights, side: int, a: int) -> int:
    """Return the vector of the leaf that has a others before it."""
    return int(weights.vector_of[side, weights.leaves[side, a]])


@inner
def share_out(state: Learner, slot: int, side: int, start: int, stop: int, unused: int) -> None:
    """Weigh the children of each split in a run of nodes, in the vectors from `unused` on."""
    weights = state.weights
    nodes = state.forest.nodes[slot]
    for i in range(start, stop):
        if nodes[i].column == LEAF:
            continue
        weights.vector_of[side, i + 1] = unused
        weights.vector_of[side, nodes[i + 1].end] = unused + 1
        whole = weights.pool[weights.vector_of[side, i]]
        left = weights.pool[unused]
        right = weights.pool[unused + 1]
        unused += 2
        share_by_gate(state, slot, i, weights.pieces, whole, left, right)


@inner
def _list_leaves(state: Learner, slot: int, side: int) -> None:
    count = 0
    for i in range(state.forest.slots[slot].size):
        if state.forest.nodes[slot, i].column == LEAF:
            state.weights.leaves[side, count] = i
            count += 1
    state.weights.n_leaves[side] = count


@inner
def weigh_own(state: Learner, t: int) -> None:
    """Weigh all the nodes of tree t."""
    share_out(state, t, OWN, 0, state.forest.slots[t].size, 1)
    _list_leaves(state, t, OWN)


@inner
def first_unused(state: Learner, t: int) -> int:
    """Return a vector from which on tree t holds none, with room for any other tree."""
    size = state.forest.slots[t].size
    last = 0
    for i in range(size):
        last = max(last, state.weights.vector_of[OWN, i])
    if last < MAX_NODES:
        return last + 1
    weigh_own(state, t)
    return int(size)


@inline
def weigh_candidate(state: Learner, t: int, root: int) -> None:
    """Weigh the candidate, which differs from tree t at `root` and below."""
    forest = state.forest
    vector_of = state.weights.vector_of
    spare = spare_slot(forest)
    unused = first_unused(state, t)
    growth = forest.slots[spare].size - forest.slots[t].size
    for i in range(root + 1):
        vector_of[CANDIDATE, i] = vector_of[OWN, i]
    for i in range(forest.nodes[t, root].end, forest.slots[t].size):
        vector_of[CANDIDATE, i + growth] = vector_of[OWN, i]
    share_out(state, spare, CANDIDATE, root, forest.nodes[spare, root].end, unused)
    _list_leaves(state, spare, CANDIDATE)


@inline
def adopt_weights(weights: Weights) -> None:
    """Make the candidate's weights those of the tree being updated."""
    n_leaves = weights.n_leaves[CANDIDATE]
    weights.n_leaves[OWN] = n_leaves
    for a in range(n_leaves):
        weights.leaves[OWN, a] = weights.leaves[CANDIDATE, a]
    for i in range(2 * n_leaves - 1):
        weights.vector_of[OWN, i] = weights.vector_of[CANDIDATE, i]
