"""The ensemble's structure and coefficients, in one shape for every learner.

A learner is a binary tree in preorder. A split weighs its left side by a gate and its right
side by one minus the gate. A product of gates continues to the left, and its right sides are
void. There are m + 1 slots: the last, the spare, holds the candidate of a move. The arrays of
nodes have m more places after those, where a move that changes many learners keeps the old ones.
"""

import math
from typing import Annotated, NamedTuple

import numpy as np

from ..arrays import Bytes, Floats, PerOutput, Record, Records
from ..compiler.jit import inline, inner
from .gates import GATES, LEAF, STEP, SUBSET, THRESHOLD, VOID

MAX_SPLITS = 127  # in one learner, so that a node's number fits a byte
MAX_NODES = 2 * MAX_SPLITS + 1
# The factor on the prior sd of a tree's leaf that ramps alone lead to. Such a leaf cannot single
# out a few rows, and smooth shapes take larger coefficients than steps do.
RAMP_GAIN = 3.0

NODE = np.dtype(
    [
        ("column", "i8"),  # or LEAF or VOID
        ("variable", "i8"),  # the column's entry in the urn
        ("position", "f8"),  # of a cut or knot, in (0, 1)
        ("width", "f8"),  # of a ramp
        ("gate", "i4"),
        ("cut_type", "i4"),  # STEP, if the rule has no cut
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
_OUTPUT = np.dtype(
    [
        ("precision", "f8"),  # of a coefficient
        ("least_precision", "f8"),  # which the cap on s sets; 0 without one
        ("prior_scale", "f8"),  # of s
        ("intercept_precision", "f8"),
        ("intercept_scale", "f8"),  # of its Student-t prior
    ]
)
CUT_TYPE = np.dtype(
    [
        ("concentration", "f8"),  # of the Dirichlet prior on the shares; 0 rules the type out
        ("n_pieces", "i8"),  # 0 but for a ramp
        ("narrowest", "f8"),  # of the log-uniform prior on widths
        ("widest", "f8"),
        ("share", "f8"),
    ]
)
_DEPTH = np.dtype([("p_split", "f8"), ("log_split", "f8"), ("log_leaf", "f8")])
_SETTINGS = np.dtype(
    [
        ("max_splits", "i8"),
        ("fixed_cut_type", "i8"),  # of a cut that has no choice
        ("has_choice", "?"),  # whether the prior allows several cut types
        ("variance_share", "f8"),  # a coefficient's prior variance over s²
        ("right_side_void", "?"),
        ("learn_scale", "?"),
        ("has_intercept", "?"),
        ("is_constrained", "?"),  # whether f must be monotone in some column
        ("alpha", "f8"),  # the chance of a first split, or with a constraint the most that can be
    ],
    align=True,
)

type Nodes = Annotated[Records, NODE, "nodes"]
type CutTypes = Annotated[Records, CUT_TYPE, "cut_types"]
type Signs = Annotated[Floats, "columns"]  # of f's slope, or 0 where that is free
type ByDepth = Annotated[Floats, "depths"]


class Forest(NamedTuple):
    """The learners, and the prior on their shapes and coefficients."""

    nodes: Annotated[Records, NODE, "slots, nodes"]
    coefficients: Annotated[Records, _COEFFICIENT, "slots, nodes, outputs"]  # read at leaves
    subsets: Annotated[Bytes, "slots, nodes, levels + 1"]  # 1 if the level goes left
    slots: Annotated[Records, _SLOT, "slots"]
    outputs: Annotated[Records, _OUTPUT, "outputs"]
    intercepts: Annotated[Records, _COEFFICIENT, "outputs"]  # 0 unless f has an intercept
    cut_types: CutTypes
    monotone: Signs
    branching: Annotated[Records, _DEPTH, "depths"]
    settings: Annotated[Records, _SETTINGS, "1"]


def split_probabilities(alpha: float, beta: float) -> ByDepth:
    """Return rho(d) = alpha (1 + d) ** -beta, for every depth d that a learner can reach."""
    return np.maximum(alpha * (1.0 + np.arange(MAX_SPLITS + 1)) ** -beta, 1e-300)


def new_forest(
    m: int,
    rho: ByDepth,
    scale: PerOutput,
    *,
    max_levels: int,
    max_splits: int,
    variance_share: float,
    right_side_void: bool,
    learn_scale: bool,
    cap: PerOutput,
    intercept_scale: PerOutput,
    monotone: Signs,
    cut_types: CutTypes,
) -> Forest:
    """Make m constant learners, all zero. s starts at `scale`, or at its cap if that is lower."""
    nodes = np.zeros((2 * m + 1, MAX_NODES), NODE)
    nodes["column"][:, 0] = LEAF
    nodes["parent"][:, 0] = -1
    nodes["end"][: m + 1, 0] = 1
    outputs = np.zeros(len(scale), _OUTPUT)
    outputs["precision"] = 1 / (variance_share * np.minimum(scale, cap) ** 2)
    outputs["least_precision"] = 1 / (variance_share * cap**2)
    outputs["prior_scale"] = scale
    outputs["intercept_precision"] = scale**-2
    outputs["intercept_scale"] = intercept_scale
    allowed = np.flatnonzero(cut_types["concentration"])
    of_cuts = (allowed[0] if len(allowed) == 1 else STEP, len(allowed) > 1)
    flags = (right_side_void, learn_scale, intercept_scale.any(), monotone.any())
    settings = (max_splits, *of_cuts, variance_share, *flags, rho[0])
    return Forest(
        nodes=nodes,
        coefficients=np.zeros((*nodes.shape, len(scale)), _COEFFICIENT),
        subsets=np.zeros((*nodes.shape, max_levels + 1), np.uint8),
        slots=np.array([(1, math.log1p(-rho[0]))] * (m + 1), _SLOT),
        outputs=outputs,
        intercepts=np.zeros(len(scale), _COEFFICIENT),
        cut_types=cut_types.copy(),
        monotone=monotone.copy(),
        branching=np.array([(p, math.log(p), math.log1p(-p)) for p in rho], _DEPTH),
        settings=np.array([settings], _SETTINGS),
    )


@inline
def spare_slot(forest: Forest) -> int:
    """Return the slot of the candidate, which is also the number of learners."""
    return len(forest.slots) - 1


@inline
def set_split_chance(forest: Forest, depth: int, chance: float) -> None:
    """Set rho at one depth. The learners' log priors are stale until `index`."""
    branching = forest.branching[depth]  # by key, since Python calls this too
    branching["p_split"] = chance
    branching["log_split"] = math.log(chance)
    branching["log_leaf"] = math.log1p(-chance)


@inline
def added_terminal(forest: Forest) -> int:
    """Return what ends the side that a new split adds: a leaf, or void."""
    return VOID if forest.settings[0].right_side_void else LEAF


@inline
def make_terminal(forest: Forest, slot: int, i: int, terminal: int) -> None:
    """Make a node a new leaf, or void."""
    forest.nodes[slot, i].column = terminal
    for output in range(len(forest.outputs)):
        forest.coefficients[slot, i, output].score = np.nan


@inline
def hold_values(forest: Forest, slot: int) -> None:
    """Make a learner's values its trial values."""
    for i in range(forest.slots[slot].size):
        for output in range(len(forest.outputs)):
            coefficient = forest.coefficients[slot, i, output]
            coefficient.trial = coefficient.value


@inline
def keep_trials(forest: Forest, slot: int) -> None:
    """Make a learner's trial values its values."""
    for i in range(forest.slots[slot].size):
        for output in range(len(forest.outputs)):
            forest.coefficients[slot, i, output].value = forest.coefficients[slot, i, output].trial


@inline
def has_cut(node: Record) -> bool:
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
def link(nodes: Nodes, i: int) -> None:
    """Set a node's parent and depth from the nodes before it."""
    parent = i - 1
    if i > 0 and nodes[parent].column < 0:
        while nodes[parent].parent != parent - 1:  # climb to the nearest left child
            parent = nodes[parent].parent
        parent -= 1
    nodes[i].parent = parent
    nodes[i].depth = nodes[parent].depth + 1 if i > 0 else 0


@inline
def cut_range(nodes: Nodes, i: int, column: int) -> tuple[float, float]:
    """Return the part of (0, 1) that a node's ancestors leave to a column."""
    low = 0.0
    high = 1.0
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
def tightness(forest: Forest, slot: int, leaf: int) -> float:
    """Return a leaf's prior precision over the usual one."""
    nodes = forest.nodes[slot]
    i = leaf
    while i > 0 and nodes[nodes[i].parent].cut_type != STEP:
        i = nodes[i].parent
    has_gain = i == 0 < leaf and not forest.settings[0].right_side_void
    return 1 / (RAMP_GAIN * RAMP_GAIN) if has_gain else 1.0


@inner
def log_cut_density(nodes: Nodes, i: int) -> float:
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
    nodes = forest.nodes[slot]
    log_prior = 0.0
    for i in range(size):
        link(nodes, i)
        branching = forest.branching[nodes[i].depth]
        if nodes[i].column == LEAF:
            log_prior += branching.log_leaf
        elif nodes[i].column != VOID:
            log_prior += branching.log_split + log_cut_density(nodes, i)
    for i in range(size - 1, -1, -1):
        nodes[i].end = i + 1 if nodes[i].column < 0 else nodes[nodes[i + 1].end].end
    forest.slots[slot].size = size
    forest.slots[slot].log_prior = log_prior
    return log_prior


@inline
def _backup_place(forest: Forest, t: int) -> int:
    return len(forest.slots) + t


@inline
def has_backup(forest: Forest, t: int) -> bool:
    """Say whether there is a copy of learner t."""
    return bool(forest.nodes[_backup_place(forest, t), 0].end)


@inner
def back_up(forest: Forest, t: int) -> None:
    """Keep a copy of learner t, unless there is one already."""
    if not has_backup(forest, t):
        copy_nodes(forest, t, 0, forest.slots[t].size, _backup_place(forest, t), 0)


@inner
def load_backup(forest: Forest, t: int) -> bool:
    """Make the copy of learner t the candidate. Return False if there is none."""
    place = _backup_place(forest, t)
    size = forest.nodes[place, 0].end
    if size:
        copy_nodes(forest, place, 0, size, spare_slot(forest), 0)
        index(forest, spare_slot(forest), size)
    return bool(size)


@inline
def forget_backup(forest: Forest, t: int) -> None:
    """Drop the copy of learner t."""
    forest.nodes[_backup_place(forest, t), 0].end = 0
