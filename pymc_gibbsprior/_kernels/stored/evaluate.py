"""The value of a stored forest on rows."""

import math
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from ..arrays import Codes, Fit, Floats
from ..compiler.jit import entry, inline, inner
from ..structure.forest import MAX_SPLITS
from ..structure.gates import GATES, HINGE, LEAF, LEVELS, MISSINGNESS, RAMP, THRESHOLD
from . import records as field
from .records import NodeRecords, Outline, subset_bit
from .vector import StoredForest

type Stack = Annotated[Floats, "depth, rows"]  # the weights of the nodes that wait their turn

DEPTH = MAX_SPLITS + 1
_BLOCK = 256  # rows evaluated together


def predict(forest: StoredForest, codes: Codes) -> Fit:
    """Return f on some rows."""
    if codes.shape[1] != forest.header.n_columns:
        raise ValueError("X has a different number of columns than the X that was fitted.")
    out = np.repeat(forest.intercept[:, None], len(codes), axis=1)
    if (forest.outline["column"] == LEAF).all():  # as at a chain's start: nothing to compile
        places = forest.outline["offset"] + field.VALUES + np.arange(len(out))[:, None]
        out += forest.records[places].sum(axis=1, keepdims=True)
    else:
        _add_learners(forest.records, forest.outline, codes, np.empty((DEPTH, _BLOCK)), out)
    return out


@inline
def _ramp(records: NodeRecords, at: int, x: float) -> float:
    """Fall from 1 to 0, by an equal amount between each two of the record's points."""
    n_pieces = int(records[at + field.N_POINTS]) - 1
    passed = 0.0
    for point in range(at + field.POINTS, at + field.POINTS + n_pieces):
        if x > records[point]:
            passed += min((x - records[point]) / (records[point + 1] - records[point]), 1.0)
    return 1 - passed / n_pieces


@inner
def apply_gate(records: NodeRecords, at: int, x: Floats, weight: Floats, out: Floats) -> None:
    """Set `out` to `weight` times the gate of the split at `at`, for the values `x`."""
    gate = GATES[int(records[at + field.GATE])]
    missing_left = gate.missing_left
    if gate.family == THRESHOLD:
        cut = records[at + field.CUT]
        for row in range(len(x)):
            out[row] = weight[row] * ((x[row] <= cut) | (missing_left & math.isnan(x[row])))
    elif gate.family == HINGE:
        knot = records[at + field.KNOT]
        slope = records[at + field.SLOPE]
        median = records[at + field.MEDIAN]
        ceiling = records[at + field.CEILING] if gate.capped else np.inf
        for row in range(len(x)):
            value = median if math.isnan(x[row]) else x[row]
            out[row] = weight[row] * min(max(0.0, slope * (value - knot)), ceiling)
    elif gate.family == LEVELS:
        n_levels = records[at + field.N_LEVELS]
        for row in range(len(x)):
            level = int(x[row]) + 1 if 0 <= x[row] < n_levels else 0
            out[row] = weight[row] * subset_bit(records, at, level)
    elif gate.family == MISSINGNESS:
        for row in range(len(x)):
            out[row] = weight[row] * (math.isnan(x[row]) == missing_left)
    elif gate.family == RAMP:
        for row in range(len(x)):
            share = 1.0 * missing_left if math.isnan(x[row]) else _ramp(records, at, x[row])
            out[row] = weight[row] * share


@inline
def descend(records: NodeRecords, at: int, x: Floats, stack: Stack, top: int) -> None:
    """Replace the weights on top of the stack by those of a split's right, then left side."""
    right = stack[top]
    left = stack[top + 1]
    apply_gate(records, at, x, right, left)
    for row in range(len(x)):
        right[row] -= left[row]


@inline
def repeat_top(stack: NDArray[Any], top: int) -> None:
    """Give both sides of a split the weights that it has."""
    source = stack[top]
    target = stack[top + 1]
    for i in range(len(source)):
        target[i] = source[i]


@inline
def fill(out: Floats, value: float) -> None:
    """Set every entry of a vector."""
    for i in range(len(out)):
        out[i] = value


@inline
def add_leaf(
    records: NodeRecords, at: int, share: float, weight: Floats, out: Fit, start: int
) -> None:
    """Add a leaf's values, times `share` and each weight, to `out` from `start` on."""
    for output in range(len(out)):
        value = share * records[at + field.VALUES + output]
        target = out[output][start:]
        for row in range(len(weight)):
            target[row] += value * weight[row]


@entry
def _add_learners(
    records: NodeRecords, outline: Outline, codes: Codes, stack: Stack, out: Fit
) -> None:
    for start in range(0, len(codes), _BLOCK):
        n = min(_BLOCK, len(codes) - start)
        top = 0
        for node in outline:
            if node.parent < 0:
                top = 0
                fill(stack[0][:n], 1.0)
            if node.column >= 0:
                descend(records, node.offset, codes[start : start + n, node.column], stack, top)
            elif node.column == LEAF:
                add_leaf(records, node.offset, 1.0, stack[top][:n], out, start)
            top += 1 if node.column >= 0 else -1
