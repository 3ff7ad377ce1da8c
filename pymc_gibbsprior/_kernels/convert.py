"""Filling the sampler's state from the prior or from a payload, and writing it out again."""

import math

import numpy as np
from numpy.random import Generator

from . import stored
from . import urn as polya
from .forest import (
    HINGE_UP,
    LEAF,
    SUBSET,
    Forest,
    copy_learner,
    cut_range,
    has_cut,
    index,
    link,
    spare_slot,
)
from .jit import Array, entry, inline, inner
from .moves import enter_urn, grow
from .rules import Grid, cut_bin, draw_rule, hinge_slope, knot
from .urn import Urn


@inline
def _write_split(forest: Forest, grid: Grid, t: int, i: int, record: Array) -> None:
    node = forest.nodes[t, i]
    column = grid.columns[node.column]
    record[1], record[2] = node.gate, 0.0
    if has_cut(node):
        record[2] = grid.points[column.start + cut_bin(column, node)]
    elif node.gate >= HINGE_UP:
        record[2], record[3], record[4] = knot(grid, node), hinge_slope(column, node), column.median
    elif node.gate == SUBSET:
        record[2] = column.n_levels
        for level in range(column.n_levels + 1):
            word, bit = 3 + level // stored.WORD_BITS, level % stored.WORD_BITS
            record[word] = (record[word] if bit else 0) + (int(forest.subsets[t, i, level]) << bit)


@entry
def write_payload(forest: Forest, grid: Grid, urn: Urn, payload: Array) -> int:
    """Complete a payload whose fixed fields and centers are set, and return its length."""
    m, k, totals = spare_slot(forest), len(forest.outputs), urn.totals[0]
    payload[stored.N_USED], payload[stored.N_SPLITS] = totals.n_used, totals.n_splits
    payload[stored.SPREAD] = totals.spread
    for output in range(k):
        payload[stored.HEADER_SIZE + k + output] = math.sqrt(m / forest.outputs[output].precision)
    at = stored.first_record(payload)
    for t in range(m):
        for i in range(forest.slots[t].size):
            payload[at] = forest.nodes[t, i].column
            if payload[at] >= 0:
                _write_split(forest, grid, t, i, payload[at:])
            elif payload[at] == LEAF:
                for output in range(k):
                    payload[at + 1 + output] = forest.coefficients[t, i, output].value
            at = stored.next_record(payload, at)
    return at


@inline
def _position(grid: Grid, nodes: Array, i: int, value: float) -> float:
    """Return a position that gives a stored cut or knot, or NaN if the grid has none."""
    column = grid.columns[nodes[i].column]
    points, below = grid.points[column.start : column.start + column.n_points], 0
    while below < len(points) and points[below] < value:
        below += 1
    if below == len(points):
        return np.nan
    if has_cut(nodes[i]):
        low, high = cut_range(nodes, i, nodes[i].column)
        low, high = max(low, below / len(points)), min(high, (below + 1) / len(points))
        return (low + high) / 2 if points[below] == value else np.nan
    if below == 0:
        return 1e-12
    share = (points[below] - value) / (points[below] - points[below - 1])
    return float(min((below - share) / (len(points) - 1), 1 - 1e-12))


@inner
def _read_split(forest: Forest, grid: Grid, t: int, i: int, record: Array) -> bool:
    node = forest.nodes[t, i]
    column = grid.columns[node.column]
    node.variable, node.gate, node.position = column.variable, int(record[1]), 0.5
    if node.gate == SUBSET:
        for level in range(column.n_levels + 1):
            forest.subsets[t, i, level] = stored.subset_bit(record, 0, level)
    elif has_cut(node) or node.gate >= HINGE_UP:
        node.position = _position(grid, forest.nodes[t], i, record[2])
    return bool(node.variable >= 0 and 0 < node.position < 1)


@entry
def read_payload(forest: Forest, grid: Grid, urn: Urn, payload: Array) -> bool:
    """Load a payload into a new forest and urn. Return False if the grid lacks one of its rules."""
    m, k = spare_slot(forest), len(forest.outputs)
    at = stored.first_record(payload)
    for t in range(m):
        size, unfinished = 0, 1
        while unfinished > 0:
            link(forest.nodes[t], size)
            forest.nodes[t, size].column = int(payload[at])
            if payload[at] >= 0 and not _read_split(forest, grid, t, size, payload[at:]):
                return False
            if payload[at] == LEAF:
                for output in range(k):
                    forest.coefficients[t, size, output].value = payload[at + 1 + output]
            unfinished += 1 if payload[at] >= 0 else -1
            size, at = size + 1, stored.next_record(payload, at)
        index(forest, t, size)
        for i in range(size):
            if forest.nodes[t, i].column >= 0:
                polya.add(urn, forest.nodes[t, i].variable)
    if urn.totals[0].learn_spread:
        urn.totals[0].spread = payload[stored.SPREAD]
    if forest.settings[0].learn_scale:
        for output in range(k):
            forest.outputs[output].precision = m / payload[stored.HEADER_SIZE + k + output] ** 2
    return True


@entry
def grow_forest(forest: Forest, grid: Grid, urn: Urn, rng: Generator) -> None:
    """Fill a new forest and urn from the prior, with the variables unweighted."""
    for t in range(spare_slot(forest)):
        while not grow(forest, grid, urn, rng):
            pass
        copy_learner(forest, spare_slot(forest), t)
        enter_urn(forest, urn, t)
        for i in range(forest.slots[t].size):
            for output in range(len(forest.outputs)):
                sd = forest.outputs[output].precision ** -0.5
                forest.coefficients[t, i, output].value = sd * rng.standard_normal()


@entry
def relabel(forest: Forest, grid: Grid, variables: Array, rng: Generator) -> None:
    """Redraw each rule on variable j as a rule on `variables[j]`."""
    for t in range(spare_slot(forest)):
        for i in range(forest.slots[t].size):
            if forest.nodes[t, i].column >= 0:
                draw_rule(forest, grid, t, i, variables[forest.nodes[t, i].variable], rng)
