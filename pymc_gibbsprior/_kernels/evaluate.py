"""Reading stored ensembles: predictions, partial dependence, and which columns they use."""

import math

import numpy as np

from . import stored
from .forest import BELOW, BELOW_OR_MISSING, HINGE_UP, LEAF, MAX_SPLITS, MISSING, SUBSET
from .jit import Array, entry, inline, inner

_BLOCK = 256  # rows evaluated together


@inner
def _apply_gate(payload: Array, at: int, x: Array, weight: Array, out: Array) -> None:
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
def _descend(payload: Array, at: int, x: Array, stack: Array, top: int) -> None:
    """Replace the weights on top of the stack by those of a split's right, then left side."""
    right, left = stack[top], stack[top + 1]
    _apply_gate(payload, at, x, right, left)
    for row in range(len(x)):
        right[row] -= left[row]


@inline
def _fill(out: Array, value: float) -> None:
    for i in range(len(out)):
        out[i] = value


@inline
def _add_leaf(payload: Array, at: int, share: float, weight: Array, out: Array, start: int) -> None:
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
                _fill(stack[0][:n], 1.0)
            if payload[at] >= 0:
                _descend(payload, at, X[start : start + n, int(payload[at])], stack, top)
            elif payload[at] == LEAF:
                _add_leaf(payload, at, 1.0, stack[top][:n], out, start)
            top += 1 if payload[at] >= 0 else -1
            at = stored.next_record(payload, at)


@entry
def predict(payload: Array, X: Array) -> Array:
    """Return f, as (outputs, rows), for a matrix whose categorical columns hold codes."""
    if X.shape[1] != payload[stored.N_COLUMNS]:
        raise ValueError("X has a different number of columns than the X that was fitted.")
    out = np.empty((int(payload[stored.N_OUTPUTS]), len(X)))
    for output in range(len(out)):
        _fill(out[output], payload[stored.HEADER_SIZE + output])
    _add_learners(payload, X, np.empty((MAX_SPLITS + 1, _BLOCK)), out)
    return out


@entry
def recode(X: Array, codebook: Array) -> Array:
    """Replace numeric labels by their codes, and unknown labels by NaN.

    `codebook` has a sorted row (column, label) for each level of each such column.
    """
    if len(codebook) == 0:
        return X
    coded, start = X.copy(), 0
    for stop in range(1, len(codebook) + 1):
        if stop < len(codebook) and codebook[stop, 0] == codebook[start, 0]:
            continue
        column = int(codebook[start, 0])
        for row in range(len(X) if column < X.shape[1] else 0):
            low, high = start, stop - 1
            while low < high:
                middle = (low + high) // 2
                low, high = (
                    (middle + 1, high) if codebook[middle, 1] < X[row, column] else (low, middle)
                )
            coded[row, column] = low - start if codebook[low, 1] == X[row, column] else np.nan
        start = stop
    return coded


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


@inner
def _add_average(
    payload: Array,
    nodes: Array,
    columns: Array,
    target: int,
    grid: Array,
    stacks: Array,
    out: Array,
) -> None:
    """Add one learner's mean over the rows, with a column set to each value of `grid`.

    A leaf's weight is a product of gates, so it is a factor on the grid times one on the rows.
    """
    on_grid, on_rows, top, n = stacks[0], stacks[1], 0, columns.shape[1]
    _fill(on_grid[0][: len(grid)], 1.0)
    _fill(on_rows[0][:n], 1.0)
    for node in nodes:
        at, column = node[0], node[1]
        if column == target:
            _descend(payload, at, grid, on_grid, top)
            for row in range(n):
                on_rows[top + 1, row] = on_rows[top, row]
        elif column >= 0:
            _descend(payload, at, columns[column], on_rows, top)
            for row in range(len(grid)):
                on_grid[top + 1, row] = on_grid[top, row]
        elif column == LEAF:
            total = 0.0
            for row in range(n):
                total += on_rows[top, row]
            _add_leaf(payload, at, total / n, on_grid[top][: len(grid)], out, 0)
        top += 1 if column >= 0 else -1


@entry
def partial_dependence(payload: Array, columns: Array, targets: Array, grids: Array) -> Array:
    """Return the mean of f over rows, as (targets, outputs, grid), with a column held fixed.

    `columns` is X transposed. A learner that does not use the target is averaged only once.
    """
    nodes, k = outline(payload), int(payload[stored.N_OUTPUTS])
    out, plain = np.zeros((len(targets), k, grids.shape[1])), np.zeros((k, 1))
    stacks = np.empty((2, MAX_SPLITS + 1, max(columns.shape[1], grids.shape[1])))
    start = 0
    for stop in range(1, len(nodes) + 1):
        if stop < len(nodes) and nodes[stop, 2] >= 0:
            continue
        own, start = nodes[start:stop], stop
        plain.fill(0.0)
        _add_average(payload, own, columns, len(columns), grids[0][:1], stacks, plain)
        for j in range(len(targets)):
            uses = False
            for node in own:
                uses |= node[1] == targets[j]
            if uses:
                _add_average(payload, own, columns, targets[j], grids[j], stacks, out[j])
            for output in range(k):
                level = payload[stored.HEADER_SIZE + output] if own[0, 0] == nodes[0, 0] else 0.0
                for point in range(grids.shape[1]):
                    out[j, output, point] += level + (0.0 if uses else plain[output, 0])
    return out
