"""The weight of each row in each node of a tree.

Weights are kept for two trees only: the one being updated, and the candidate. The two share the
vectors of the nodes that a move leaves alone. The root's are all 1, so few of them are read.

A long table is weighed a chunk at a time. Most candidates are rejected, so there their vectors are
*fleeting*: each chunk overwrites the one before.
"""

from typing import Annotated, NamedTuple

import numpy as np

from ..arrays import Floats, Integers, Records
from ..compiler import lanes
from ..compiler.jit import inline, inner
from ..structure.forest import MAX_NODES, MAX_SPLITS, Forest, spare_slot
from ..structure.gates import LEAF
from .gating import chunk_length, new_pieces, place_ramp, share_by_gate
from .interface import CANDIDATE, OWN, Learner

_N_VECTORS = 2 * MAX_NODES + 1
_FLEETING = np.dtype([("first_vector", "i8"), ("root", "i8")])  # and the subtree that they are of


class Weights(NamedTuple):
    """The vectors of weights, and which node has which."""

    pool: Annotated[Floats, "vectors x padded rows"]  # the first is all ones
    length: int  # of a vector
    chunk: int
    vector_of: Annotated[Integers, "sides, nodes"]
    leaves: Annotated[Integers, "sides, leaves"]  # their nodes, in order
    n_leaves: Annotated[Integers, "sides"]
    fleeting: Annotated[Records, _FLEETING, "1"]
    pieces: Annotated[Records, "nodes, pieces"]


def new_weights(forest: Forest, n_padded: int) -> Weights:
    """Make room for the largest trees. Vectors that are never used take no memory."""
    pool = lanes.zeros((_N_VECTORS * n_padded,))
    pool[:n_padded] = 1.0
    return Weights(
        pool,
        length=n_padded,
        chunk=chunk_length(n_padded),
        vector_of=np.zeros((2, MAX_NODES), np.int64),
        leaves=np.zeros((2, MAX_SPLITS + 1), np.int64),
        n_leaves=np.zeros(2, np.int64),
        fleeting=np.array([(_N_VECTORS, 0)], _FLEETING),
        pieces=new_pieces(forest, MAX_NODES),
    )


@inline
def chunk_starts(weights: Weights) -> range:
    """Return the first row of each chunk. A table of no rows has one, too."""
    return range(0, max(weights.length, 1), weights.chunk)


@inline
def chunk_stop(weights: Weights, start: int) -> int:
    """Return the row after a chunk."""
    return min(start + weights.chunk, weights.length)


@inline
def address(weights: Weights, side: int, node: int, start: int) -> int:
    """Return that of a node's vector, for the chunk at `start`."""
    vector = weights.vector_of[side, node]
    return int(vector * weights.length - start * (vector >= weights.fleeting[0].first_vector))


@inline
def leaf_address(weights: Weights, side: int, a: int, start: int) -> int:
    """Return that of the leaf that has a others before it."""
    return address(weights, side, weights.leaves[side, a], start)


@inline
def side_of(state: Learner, slot: int) -> int:
    """Say whether a slot is the candidate's, or that of the tree being updated."""
    return CANDIDATE if slot == spare_slot(state.forest) else OWN


@inner
def share_out(state: Learner, slot: int, side: int, root: int, unused: int, start: int) -> None:
    """Weigh all the nodes below one on a chunk, in the vectors from `unused` on."""
    weights = state.weights
    nodes = state.forest.nodes[slot]
    for i in range(root, nodes[root].end):
        if nodes[i].column == LEAF:
            continue
        right = nodes[i + 1].end
        if not start:
            weights.vector_of[side, i + 1] = unused
            weights.vector_of[side, right] = unused + 1
            unused += 2
            place_ramp(state, nodes[i], weights.pieces[i])
        sides = (
            address(weights, side, i, start),
            address(weights, side, i + 1, start),
            address(weights, side, right, start),
        )
        stop = chunk_stop(weights, start)
        share_by_gate(state, slot, i, weights.pieces[i], weights.pool, sides, start, stop)


@inner
def share_out_in_full(state: Learner, slot: int, side: int, root: int, unused: int) -> None:
    """Do that on all the rows, in vectors that last."""
    state.weights.fleeting[0].first_vector = _N_VECTORS
    for start in chunk_starts(state.weights):
        share_out(state, slot, side, root, unused, start)


@inner
def list_leaves(state: Learner, slot: int) -> None:
    """Begin to weigh a tree or the candidate."""
    side = side_of(state, slot)
    count = 0
    for i in range(state.forest.slots[slot].size):
        state.weights.leaves[side, count] = i
        count += state.forest.nodes[slot, i].column == LEAF
    state.weights.n_leaves[side] = count
    state.weights.fleeting[0].first_vector = _N_VECTORS


@inline
def share_own(state: Learner, t: int, start: int) -> None:
    """Weigh all the nodes of tree t on a chunk, once its leaves are listed."""
    share_out(state, t, np.int64(OWN), np.int64(0), np.int64(1), start)  # type: ignore[arg-type]


@inner
def weigh_own(state: Learner, t: int) -> None:
    """Weigh all the nodes of tree t."""
    list_leaves(state, t)
    for start in chunk_starts(state.weights):
        share_own(state, t, start)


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
def begin_candidate(state: Learner, t: int, root: int) -> int:
    """Prepare to weigh what differs from tree t, below `root`. Return the first vector for it."""
    forest = state.forest
    weights = state.weights
    unused = first_unused(state, t)
    growth = forest.slots[spare_slot(forest)].size - forest.slots[t].size
    for i in range(root + 1):
        weights.vector_of[CANDIDATE, i] = weights.vector_of[OWN, i]
    for i in range(forest.nodes[t, root].end, forest.slots[t].size):
        weights.vector_of[CANDIDATE, i + growth] = weights.vector_of[OWN, i]
    list_leaves(state, spare_slot(forest))
    if weights.length > weights.chunk:
        weights.fleeting[0].first_vector = unused
        weights.fleeting[0].root = root
    return unused


@inner
def keep_candidate(state: Learner) -> None:
    """Weigh the candidate again if its vectors were fleeting."""
    fleeting = state.weights.fleeting[0]
    if fleeting.first_vector < _N_VECTORS:
        spare = spare_slot(state.forest)
        share_out_in_full(state, spare, side_of(state, spare), fleeting.root, fleeting.first_vector)


@inline
def adopt_weights(state: Learner) -> None:
    """Make the candidate's weights those of the tree being updated."""
    keep_candidate(state)
    weights = state.weights
    n_leaves = weights.n_leaves[CANDIDATE]
    weights.n_leaves[OWN] = n_leaves
    for a in range(n_leaves):
        weights.leaves[OWN, a] = weights.leaves[CANDIDATE, a]
    for i in range(2 * n_leaves - 1):
        weights.vector_of[OWN, i] = weights.vector_of[CANDIDATE, i]
