"""Partial dependence of a stored forest.

A leaf's weight is a product of gates, so with one column held fixed it is a factor on the grid
times a factor on the rows. The mean over rows is then taken once, not once for each grid point.
"""

import math
from typing import Annotated, NamedTuple

import numpy as np

from ..arrays import Bits, Codes, Fit, Floats, Integers
from ..compiler.jit import entry, inline, inner
from ..compiler.reference import refer
from ..structure.gates import LEAF, SUBSET
from .evaluate import DEPTH, Stack, add_leaf, apply_gate, descend, fill, repeat_top
from .records import COLUMN, CUT, GATE, HARD_TREES, NodeRecords, Outline
from .vector import StoredForest

type Grids = Annotated[Floats, "targets, grid"]
type Means = Annotated[Floats, "targets, outputs, grid"]


class Averaging(NamedTuple):
    """The rows to average over, and room to work. Hard trees' weights are bits, others' floats."""

    columns: Annotated[Floats, "columns, rows"]
    on_grid: Stack
    on_rows: Stack  # for hard trees, a row of ones and a row of scratch
    on_bits: Annotated[Bits, "depth, words"]  # empty but for hard trees
    rules: Annotated[Floats, "cells, 3"]  # the latest rule to fall on each cell; draws share most
    sides: Annotated[Bits, "cells, words"]  # the rows that it sends left


def new_averaging(codes: Codes, n_points: int, learner: int) -> Averaging:
    """Make room for grids of a given length, and forests of one kind of learner."""
    binary = learner == HARD_TREES
    words = -(-len(codes) // 64) * binary
    cells = (min(2**16, 2**23 // max(words, 1)) - 1 | 1) * binary
    return Averaging(
        columns=np.array(codes.T, order="C"),
        on_grid=np.zeros((DEPTH, n_points)),
        on_rows=np.ones((2, len(codes))) if binary else np.zeros((DEPTH, len(codes))),
        on_bits=np.zeros((DEPTH, words), np.uint64),
        rules=np.full((cells, 3), -1.0),
        sides=np.zeros((cells, words), np.uint64),
    )


def mean_curves(forest: StoredForest, work: Averaging, targets: Integers, grids: Grids) -> Means:
    """Return the mean of f over the rows, as each target column runs over its grid."""
    n_outputs = len(forest.intercept)
    out = np.zeros((len(targets), n_outputs, grids.shape[1]))
    flat = np.tile(forest.intercept, (len(targets), 1))
    scratch = np.zeros((n_outputs, 1))
    _add_means(forest.records, forest.outline, work, targets, grids, scratch, flat, out)
    return out + flat[..., None]


@inline
def _count_bits(word: np.uint64) -> int:
    """Count in the well-known way, which compilers turn into one instruction."""
    u = np.uint64
    word -= (word >> u(1)) & u(0x5555555555555555)
    word = (word & u(0x3333333333333333)) + ((word >> u(2)) & u(0x3333333333333333))
    return int((((word + (word >> u(4))) & u(0x0F0F0F0F0F0F0F0F)) * u(0x0101010101010101)) >> u(56))


@inline
def _left_side(work: Averaging, records: NodeRecords, at: int) -> int:
    """Return the cell of `sides` that has the rows which a rule sends left."""
    column = records[at + COLUMN]
    gate = records[at + GATE]
    cut = records[at + CUT]
    mantissa, exponent = math.frexp(cut)
    cell = int(mantissa * 2**45 + 31 * exponent + 7919 * column + 104729 * gate) % len(work.rules)
    rule = work.rules[cell]
    if gate != SUBSET and rule[COLUMN] == column and rule[GATE] == gate and rule[CUT] == cut:
        return cell
    rule[COLUMN] = column
    rule[GATE] = gate
    rule[CUT] = cut
    ones = work.on_rows[0]
    goes_left = work.on_rows[1]
    apply_gate(records, at, work.columns[int(column)], ones, goes_left)
    for word in range(work.sides.shape[1]):
        gates = goes_left[64 * word : 64 * word + 64]
        bits = np.uint64(0)
        for bit in range(len(gates)):
            bits |= np.uint64(gates[bit] > 0) << np.uint64(bit)
        work.sides[cell, word] = bits
    return cell


@inline
def _start_rows(work: Averaging) -> None:
    bits = work.on_bits[0]
    if len(bits) == 0:
        fill(work.on_rows[0], 1.0)
        return
    for word in range(len(bits)):
        bits[word] = ~np.uint64(0)
    bits[-1] >>= np.uint64(-work.columns.shape[1] % 64)


@inline
def _split_rows(work: Averaging, records: NodeRecords, at: int, top: int) -> None:
    right = work.on_bits[top]
    left = work.on_bits[top + 1]
    if len(right) == 0:
        descend(records, at, work.columns[int(records[at + COLUMN])], work.on_rows, top)
        return
    side = work.sides[_left_side(work, records, at)]
    for word in range(len(side)):
        left[word] = right[word] & side[word]
        right[word] &= ~side[word]


@inline
def _mean_weight(work: Averaging, top: int) -> float:
    count = 0
    for word in range(work.on_bits.shape[1]):
        count += _count_bits(work.on_bits[top, word])
    total = 0.0
    if work.on_bits.shape[1] == 0:
        for row in range(work.on_rows.shape[1]):
            total += work.on_rows[top, row]
    return float((count + total) / work.columns.shape[1])


@inner
def _add_mean(
    work: Averaging, records: NodeRecords, learner: Outline, target: int, grid: Floats, out: Fit
) -> None:
    """Add one learner's mean over the rows, with a column set to each value of `grid`."""
    top = 0
    n = len(grid)
    fill(work.on_grid[0][:n], 1.0)
    _start_rows(work)
    for node in learner:
        if node.column == target:
            descend(records, node.offset, grid, work.on_grid, top)
            if work.on_bits.shape[1]:
                repeat_top(work.on_bits, top)
            else:
                repeat_top(work.on_rows, top)
        elif node.column >= 0:
            _split_rows(work, records, node.offset, top)
            for point in range(n):
                work.on_grid[top + 1, point] = work.on_grid[top, point]
        elif node.column == LEAF:
            add_leaf(records, node.offset, _mean_weight(work, top), work.on_grid[top][:n], out, 0)
        top += 1 if node.column >= 0 else -1


@entry
def _add_means(
    records: NodeRecords,
    outline: Outline,
    averaging: Averaging,
    targets: Integers,
    grids: Grids,
    plain: Annotated[Floats, "outputs, 1"],
    flat: Annotated[Floats, "targets, outputs"],
    out: Means,
) -> None:
    """Add each learner to `out` or, for the targets that it does not use, its mean to `flat`."""
    work = refer(averaging)
    no_column = len(work.columns)
    start = 0
    for stop in range(1, len(outline) + 1):
        if stop < len(outline) and outline[stop].parent >= 0:
            continue
        learner = outline[start:stop]
        fill(plain[:, 0], 0.0)
        _add_mean(work, records, learner, no_column, grids[0][:1], plain)
        for j in range(len(targets)):
            uses = False
            for node in learner:
                uses |= node.column == targets[j]
            if uses:
                _add_mean(work, records, learner, targets[j], grids[j], out[j])
            else:
                for output in range(len(plain)):
                    flat[j, output] += plain[output, 0]
        start = stop
