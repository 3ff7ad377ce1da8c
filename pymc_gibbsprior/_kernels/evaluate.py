"""Reading stored ensembles: their predictions, and which columns they use."""

import math

import numpy as np

from . import stored
from .forest import BELOW, BELOW_OR_MISSING, HINGE_UP, LEAF, MAX_SPLITS, MISSING, SUBSET
from .jit import Array, entry, inline, inner

_BLOCK = 256  # rows evaluated together


@inner
def apply_gate(payload: Array, at: int, x: Array, weight: Array, out: Array) -> None:
    """Set `out` to `weight` times the gate of the split at `at`, for the values `x`."""
    gate, cut = payload[at + 1], payload[at + 2]
    if gate == BELOW:
        for row in range(len(x)):
            out[row] = weight[row] * (x[row] <= cut)
    elif gate == BELOW_OR_MISSING:
        for row in range(len(x)):
            out[row] = weight[row] * (not x[row] > cut)
    elif gate >= HINGE_UP:
        slope, median = payload[at + 3], payload[at + 4]
        for row in range(len(x)):
            value = median if math.isnan(x[row]) else x[row]
            out[row] = weight[row] * max(0.0, slope * (value - cut))
    elif gate == SUBSET:
        for row in range(len(x)):
            level = int(x[row]) + 1 if 0 <= x[row] < cut else 0
            out[row] = weight[row] * stored.subset_bit(payload, at, level)
    else:
        for row in range(len(x)):
            out[row] = weight[row] * (math.isnan(x[row]) == (gate == MISSING))


@inline
def descend(payload: Array, at: int, x: Array, stack: Array, top: int) -> None:
    """Replace the weights on top of the stack by those of a split's right, then left side."""
    right, left = stack[top], stack[top + 1]
    apply_gate(payload, at, x, right, left)
    for row in range(len(x)):
        right[row] -= left[row]


@inline
def fill(out: Array, value: float) -> None:
    """Set every entry of a vector."""
    for i in range(len(out)):
        out[i] = value


@inline
def add_leaf(payload: Array, at: int, share: float, weight: Array, out: Array, start: int) -> None:
    """Add a leaf's values, times `share` and each weight, to `out` from `start` on."""
    for output in range(len(out)):
        value, target = share * payload[at + 1 + output], out[output][start:]
        for row in range(len(weight)):
            target[row] += value * weight[row]


@inner
def _add_learners(payload: Array, X: Array, stack: Array, out: Array) -> None:
    for start in range(0, len(X), _BLOCK):
        n, top, at = min(_BLOCK, len(X) - start), -1, stored.first_record(payload)
        while at < len(payload):
            if top < 0:
                top = 0
                fill(stack[0][:n], 1.0)
            if payload[at] >= 0:
                descend(payload, at, X[start : start + n, int(payload[at])], stack, top)
            elif payload[at] == LEAF:
                add_leaf(payload, at, 1.0, stack[top][:n], out, start)
            top += 1 if payload[at] >= 0 else -1
            at = stored.next_record(payload, at)


@entry
def predict(payload: Array, X: Array) -> Array:
    """Return f, as (outputs, rows), for a matrix whose categorical columns hold codes."""
    if X.shape[1] != payload[stored.N_COLUMNS]:
        raise ValueError("X has a different number of columns than the X that was fitted.")
    out = np.empty((int(payload[stored.N_OUTPUTS]), len(X)))
    for output in range(len(out)):
        fill(out[output], payload[stored.HEADER_SIZE + output])
    _add_learners(payload, X, np.empty((MAX_SPLITS + 1, _BLOCK)), out)
    return out


@entry
def outline(payload: Array) -> Array:
    """Return a row (offset, column, parent) for each node. A root's parent is -1."""
    nodes, waiting = np.empty((len(payload), 3), np.int64), np.empty(MAX_SPLITS + 2, np.int64)
    at, n, top = stored.first_record(payload), 0, -1
    while at < len(payload):
        nodes[n, 0], nodes[n, 1] = at, int(payload[at])
        nodes[n, 2] = waiting[top] if top >= 0 else -1
        top = max(top - 1, -1)
        if payload[at] >= 0:
            waiting[top + 1] = waiting[top + 2] = n
            top += 2
        n, at = n + 1, stored.next_record(payload, at)
    return nodes[:n]
