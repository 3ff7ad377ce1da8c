"""The ensemble's structure and coefficients, in one shape for every learner.

A learner is a binary tree in preorder. A split weighs its left side by a gate and its right
side by one minus the gate. A product of hinges is a chain that continues to the left, and whose
right sides are void. There are m + 1 slots: the last, the spare, holds the proposal.
"""

import math
from typing import NamedTuple

import numpy as np

from .gates import GATES, LEAF, SUBSET, THRESHOLD, VOID
from .jit import Array, inline, inner

MAX_SPLITS = 127  # in one learner, so that a node's number fits a byte
MAX_NODES = 2 * MAX_SPLITS + 1

NODE = np.dtype(
    [
        ("column", "i8"),  # or LEAF or VOID
        ("variable", "i8"),  # the column's entry in the urn
        ("position", "f8"),  # of a cut or knot, in (0, 1)
        ("gate", "i8"),
        ("depth", "i8"),  # this and the next two are stale until `index` has run
        ("parent", "i8"),
        ("end", "i8"),  # the first node after this one's subtree
    ]
)
_COEFFICIENT = np.dtype(
    [
        ("value", "f8"),
        ("trial", "f8"),  # a suggested value
        ("score", "f8"),  # the value, standardised by its conditional; NaN in a new leaf
        ("linear", "f8"),  # S and H less the prior's part; valid in a detached tree only
        ("precision", "f8"),
    ]
)
_SLOT = np.dtype([("size", "i8"), ("log_prior", "f8")])
_OUTPUT = np.dtype([("precision", "f8"), ("prior_scale", "f8")])  # of a coefficient; of s
_SETTINGS = np.dtype(
    [
        ("max_splits", "i8"),
        ("variance_share", "f8"),  # a coefficient's prior variance over s²
        ("chains", "?"),
        ("learn_scale", "?"),
    ],
    align=True,
)


class Forest(NamedTuple):
    """The learners, and the prior on their shapes and coefficients."""

    nodes: Array  # (m + 1, MAX_NODES) of NODE
    coefficients: Array  # (m + 1, MAX_NODES, outputs) of _COEFFICIENT, read at leaves
    subsets: Array  # (m + 1, MAX_NODES, most levels + 1) uint8: 1 if the level goes left
    slots: Array  # (m + 1,) of _SLOT
    outputs: Array  # (outputs,) of _OUTPUT
    branching: Array  # (MAX_SPLITS + 1, 3): rho(depth), its log, and the log of 1 - rho
    settings: Array  # (1,) of _SETTINGS


def split_probabilities(alpha: float, beta: float) -> Array:
    """Return rho(d) for every depth that a learner can reach."""
    return np.maximum(alpha * (1.0 + np.arange(MAX_SPLITS + 1)) ** -beta, 1e-300)


def new_forest(
    m: int,
    rho: Array,
    scale: Array,
    *,
    max_levels: int,
    max_splits: int,
    variance_share: float,
    chains: bool,
    learn_scale: bool,
) -> Forest:
    """Make m constant learners, all zero."""
    nodes = np.zeros((m + 1, MAX_NODES), NODE)
    nodes[:, 0] = (LEAF, 0, 0.0, 0, 0, -1, 1)
    return Forest(
        nodes,
        np.zeros((m + 1, MAX_NODES, len(scale)), _COEFFICIENT),
        np.zeros((m + 1, MAX_NODES, max_levels + 1), np.uint8),
        np.array([(1, math.log1p(-rho[0]))] * (m + 1), _SLOT),
        np.array([(1 / (variance_share * s**2), s) for s in scale], _OUTPUT),
        np.column_stack([rho, np.log(rho), np.log1p(-rho)]),
        np.array([(max_splits, variance_share, chains, learn_scale)], _SETTINGS),
    )


@inline
def spare_slot(forest: Forest) -> int:
    """Return the slot of the proposal, which is also the number of learners."""
    return len(forest.slots) - 1


@inline
def filler(forest: Forest) -> int:
    """Return what ends the side that a new split adds."""
    return VOID if forest.settings[0].chains else LEAF


@inline
def make_terminal(forest: Forest, slot: int, i: int, ending: int) -> None:
    """Make a node a new leaf, or void."""
    forest.nodes[slot, i].column = ending
    for output in range(len(forest.outputs)):
        forest.coefficients[slot, i, output].score = np.nan


@inline
def has_cut(node: Array) -> bool:
    """Say whether a split is a threshold, which narrows the cuts below it."""
    return bool(GATES[node.gate].family == THRESHOLD)


@inner
def copy_nodes(forest: Forest, source: int, start: int, stop: int, target: int, at: int) -> int:
    """Copy a run of nodes to another slot, and return the place after them."""
    for i in range(start, stop):
        node = forest.nodes[source, i]
        forest.nodes[target, at] = node
        if node.column == LEAF:
            for output in range(len(forest.outputs)):
                forest.coefficients[target, at, output] = forest.coefficients[source, i, output]
        elif node.gate == SUBSET:
            for level in range(forest.subsets.shape[2]):
                forest.subsets[target, at, level] = forest.subsets[source, i, level]
        at += 1
    return at


@inline
def copy_learner(forest: Forest, source: int, target: int) -> None:
    """Copy a whole learner to another slot."""
    copy_nodes(forest, source, 0, forest.slots[source].size, target, 0)
    forest.slots[target] = forest.slots[source]


@inline
def link(nodes: Array, i: int) -> None:
    """Set a node's parent and depth from the nodes before it."""
    parent = i - 1
    if i > 0 and nodes[parent].column < 0:
        while nodes[parent].parent != parent - 1:  # climb to the nearest left child
            parent = nodes[parent].parent
        parent -= 1
    nodes[i].parent = parent
    nodes[i].depth = nodes[parent].depth + 1 if i > 0 else 0


@inline
def cut_range(nodes: Array, i: int, column: int) -> tuple[float, float]:
    """Return the part of (0, 1) that a node's ancestors leave to a column."""
    low, high = 0.0, 1.0
    while i > 0:
        parent = nodes[i].parent
        if nodes[parent].column == column and has_cut(nodes[parent]):
            if i == parent + 1:
                high = min(high, nodes[parent].position)
            else:
                low = max(low, nodes[parent].position)
        i = parent
    return low, high


@inline
def log_cut_density(nodes: Array, i: int) -> float:
    """Return the log prior density of a split's cut, given its ancestors."""
    if not has_cut(nodes[i]):
        return 0.0
    low, high = cut_range(nodes, i, nodes[i].column)
    if not low < nodes[i].position < high:
        return -np.inf
    return -math.log(high - low) if high - low < 1 else 0.0


@inner
def index(forest: Forest, slot: int, size: int) -> float:
    """Link the first `size` nodes of a slot, and return the log prior of their shape and cuts."""
    nodes, log_prior = forest.nodes[slot], 0.0
    for i in range(size):
        link(nodes, i)
        if nodes[i].column == LEAF:
            log_prior += forest.branching[nodes[i].depth, 2]
        elif nodes[i].column != VOID:
            log_prior += forest.branching[nodes[i].depth, 1] + log_cut_density(nodes, i)
    for i in range(size - 1, -1, -1):
        nodes[i].end = i + 1 if nodes[i].column < 0 else nodes[nodes[i + 1].end].end
    forest.slots[slot].size = size
    forest.slots[slot].log_prior = log_prior
    return log_prior
