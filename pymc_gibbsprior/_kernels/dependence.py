"""Partial dependence of a stored ensemble.

A leaf's weight is a product of gates, so with one column held fixed it is a factor on the grid
times a factor on the rows. The mean over rows is then taken once, not once for each grid point.
"""

import math
from typing import NamedTuple

import numpy as np

from . import stored
from .evaluate import add_leaf, apply_gate, descend, fill, outline
from .forest import LEAF, MAX_SPLITS, SUBSET
from .jit import Array, entry, inline, inner
from .reference import refer


class Averaging(NamedTuple):
    """The rows to average over, and room to work. Trees' weights are bits, and hinges' floats."""

    columns: Array  # (columns, N), X transposed
    on_grid: Array  # (depth, grid) stack of weights
    on_rows: Array  # (depth, N) stack; for trees, a row of ones and a row of scratch
    on_bits: Array  # (depth, words) stack; empty for hinges
    rules: Array  # (cells, 3), the latest rule that fell on each cell. Draws share most rules
    sides: Array  # (cells, words), the rows that it sends left


def new_averaging(X: Array, n_points: int, binary: bool) -> Averaging:
    """Make room for grids of a given length."""
    depth, words = MAX_SPLITS + 1, -(-len(X) // 64) * binary
    cells = (min(2**16, 2**23 // max(words, 1)) - 1 | 1) * binary
    return Averaging(
        np.array(X.T, order="C"),
        np.zeros((depth, n_points)),
        np.ones((2, len(X))) if binary else np.zeros((depth, len(X))),
        np.zeros((depth, words), np.uint64),
        np.full((cells, 3), -1.0),
        np.zeros((cells, words), np.uint64),
    )


@inline
def _count_bits(word: np.uint64) -> int:
    """Count in the well-known way, which compilers turn into one instruction."""
    u = np.uint64
    word -= (word >> u(1)) & u(0x5555555555555555)
    word = (word & u(0x3333333333333333)) + ((word >> u(2)) & u(0x3333333333333333))
    return int((((word + (word >> u(4))) & u(0x0F0F0F0F0F0F0F0F)) * u(0x0101010101010101)) >> u(56))


@inline
def _left_side(work: Averaging, payload: Array, at: int) -> int:
    """Return the cell of `sides` that has the rows which a rule sends left."""
    column, gate, cut = payload[at], payload[at + 1], payload[at + 2]
    mantissa, exponent = math.frexp(cut)
    cell = int(mantissa * 2**45 + 31 * exponent + 7919 * column + 104729 * gate) % len(work.rules)
    rule, side = work.rules[cell], work.sides[cell]
    if gate == SUBSET or rule[0] != column or rule[1] != gate or rule[2] != cut:
        rule[0], rule[1], rule[2] = column, gate, cut
        apply_gate(payload, at, work.columns[int(column)], work.on_rows[0], work.on_rows[1])
        for word in range(len(side)):
            gates, bits = work.on_rows[1][64 * word : 64 * word + 64], np.uint64(0)
            for bit in range(len(gates)):
                bits |= np.uint64(gates[bit] > 0) << np.uint64(bit)
            side[word] = bits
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
def _repeat_top(stack: Array, top: int) -> None:
    source, target = stack[top], stack[top + 1]
    for i in range(len(source)):
        target[i] = source[i]


@inline
def _split_rows(work: Averaging, payload: Array, at: int, top: int) -> None:
    right, left = work.on_bits[top], work.on_bits[top + 1]
    if len(right) == 0:
        descend(payload, at, work.columns[int(payload[at])], work.on_rows, top)
        return
    side = work.sides[_left_side(work, payload, at)]
    for word in range(len(side)):
        left[word], right[word] = right[word] & side[word], right[word] & ~side[word]


@inline
def _mean_weight(work: Averaging, top: int) -> float:
    count, total = 0, 0.0
    for word in range(work.on_bits.shape[1]):
        count += _count_bits(work.on_bits[top, word])
    if work.on_bits.shape[1] == 0:
        for row in range(work.on_rows.shape[1]):
            total += work.on_rows[top, row]
    return float((count + total) / work.columns.shape[1])


@inner
def _add_average(
    work: Averaging, payload: Array, nodes: Array, target: int, grid: Array, out: Array
) -> None:
    """Add one learner's mean over the rows, with a column set to each value of `grid`."""
    top, n = 0, len(grid)
    fill(work.on_grid[0][:n], 1.0)
    _start_rows(work)
    for node in nodes:
        at, column = node[0], node[1]
        if column == target:
            descend(payload, at, grid, work.on_grid, top)
            if work.on_bits.shape[1]:
                _repeat_top(work.on_bits, top)
            else:
                _repeat_top(work.on_rows, top)
        elif column >= 0:
            _split_rows(work, payload, at, top)
            for point in range(n):
                work.on_grid[top + 1, point] = work.on_grid[top, point]
        elif column == LEAF:
            add_leaf(payload, at, _mean_weight(work, top), work.on_grid[top][:n], out, 0)
        top += 1 if column >= 0 else -1


@entry
def partial_dependence(payload: Array, averaging: Averaging, targets: Array, grids: Array) -> Array:
    """Return the mean of f over the rows, as (targets, outputs, grid).

    A learner that does not use a target is averaged once for all such targets.
    """
    work, nodes, k = refer(averaging), outline(payload), int(payload[stored.N_OUTPUTS])
    out, levels = np.zeros((len(targets), k, grids.shape[1])), np.zeros((len(targets), k))
    plain, start = np.zeros((k, 1)), 0
    for stop in range(1, len(nodes) + 1):
        if stop < len(nodes) and nodes[stop, 2] >= 0:
            continue
        plain.fill(0.0)
        _add_average(work, payload, nodes[start:stop], len(work.columns), grids[0][:1], plain)
        for j in range(len(targets)):
            uses = False
            for i in range(start, stop):
                uses |= nodes[i, 1] == targets[j]
            if uses:
                _add_average(work, payload, nodes[start:stop], targets[j], grids[j], out[j])
            else:
                for output in range(k):
                    levels[j, output] += plain[output, 0]
        start = stop
    for j in range(len(targets)):
        for output in range(k):
            for point in range(grids.shape[1]):
                out[j, output, point] += levels[j, output] + payload[stored.HEADER_SIZE + output]
    return out
