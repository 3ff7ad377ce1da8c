"""The records of a forest's nodes, end to end in preorder, and the check that they are whole."""

import math
from typing import Annotated, NamedTuple

import numpy as np

from ..arrays import Floats, Records
from ..compiler.jit import entry, inline
from ..structure.forest import MAX_SPLITS
from ..structure.gates import GATES, HINGE, LEAF, LEVELS, MISSINGNESS, RAMP, THRESHOLD, VOID

# The fields of a record. A leaf has its values in place of all but the column.
COLUMN = 0
GATE = 1
VALUES = 1
CUT = 2
N_LEVELS = 2
WORDS = 3
KNOT = 2
SLOPE = 3
MEDIAN = 4
CEILING = 5
N_POINTS = 2
WIDTH = 3
POINTS = 4

WORD_BITS = 52  # levels of a subset in one float

PLACE = np.dtype([("offset", "i8"), ("column", "i8"), ("parent", "i8")])  # a root's parent is -1
type Outline = Annotated[Records, PLACE, "nodes"]
type NodeRecords = Annotated[Floats, "fields of all nodes"]


class Grammar(NamedTuple):
    """What a learner may be made of."""

    gates: int  # a bit for each
    right_side_void: bool


def _gates_of(*families: int, may_rise: bool) -> int:
    is_listed = np.isin(GATES["family"], [MISSINGNESS, LEVELS, *families])
    return int(np.sum(1 << np.flatnonzero(is_listed & (may_rise | (GATES["sign"] <= 0)))))


HARD_TREES, HINGE_PRODUCTS, SOFT_TREES, MIXED_PRODUCTS = range(4)
GRAMMARS = {
    HARD_TREES: Grammar(_gates_of(THRESHOLD, may_rise=False), right_side_void=False),
    HINGE_PRODUCTS: Grammar(_gates_of(HINGE, may_rise=True), right_side_void=True),
    SOFT_TREES: Grammar(_gates_of(THRESHOLD, RAMP, may_rise=False), right_side_void=False),
    MIXED_PRODUCTS: Grammar(_gates_of(THRESHOLD, RAMP, HINGE, may_rise=True), right_side_void=True),
}


@inline
def split_length(gate: int, count: int) -> int:
    """Return the length of a split's record, given a subset's levels or a ramp's points."""
    length = int(GATES[gate]["n_fields"])  # by key, since Python calls this too
    if GATES[gate]["family"] == LEVELS:
        return length + count // WORD_BITS + 1
    if GATES[gate]["family"] == RAMP:
        return length + count
    return length


@inline
def subset_bit(records: NodeRecords, at: int, level: int) -> int:
    """Return 1 if a subset sends a level left. Level 0 is the missing one."""
    word = int(records[at + WORDS + level // WORD_BITS])
    return (word >> (level % WORD_BITS)) & 1


@inline
def _is_whole(value: float, low: int, stop: int) -> bool:
    return low <= value < stop and value == math.floor(value)


@inline
def _checked_split_length(records: NodeRecords, at: int, gates: int) -> int:
    """Return the length of the split at `at`, or 0 if it has none of these gates."""
    if at + CUT >= len(records) or not _is_whole(records[at + GATE], 0, len(GATES)):
        return 0
    gate = int(records[at + GATE])
    family = GATES[gate].family
    if not (gates >> gate) & 1:
        return 0
    if family == LEVELS and not _is_whole(records[at + N_LEVELS], 1, 2**31):
        return 0
    if family == RAMP and not _is_whole(records[at + N_POINTS], 2, 2**31):
        return 0
    return split_length(gate, int(records[at + N_LEVELS]))


@entry
def fill_outline(
    records: NodeRecords,
    n_outputs: int,
    n_columns: int,
    gates: int,
    right_side_void: bool,
    outline: Outline,
) -> int:
    """List the nodes, and return their number, or -1 unless the records are whole learners.

    `outline` must be as long as `records`.
    """
    at = n_nodes = root = 0
    parent = -1  # of the next node
    while at < len(records):
        if not _is_whole(records[at + COLUMN], VOID, n_columns):
            return -1
        column = int(records[at + COLUMN])
        if parent < 0:
            root = n_nodes
        is_right = 0 <= parent < n_nodes - 1
        if (column == VOID) != (right_side_void and is_right) or n_nodes - root > 2 * MAX_SPLITS:
            return -1
        outline[n_nodes].offset = at
        outline[n_nodes].column = column
        outline[n_nodes].parent = parent
        if column >= 0:
            length = _checked_split_length(records, at, gates)
            if length == 0:
                return -1
            parent = n_nodes
        else:
            length = 1 + n_outputs if column == LEAF else 1
            child = n_nodes
            while 0 <= parent < child - 1:  # climb to a split whose right side is still to come
                child = parent
                parent = outline[parent].parent
        at += length
        n_nodes += 1
    return n_nodes if at == len(records) and parent < 0 else -1
