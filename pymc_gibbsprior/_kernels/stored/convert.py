"""Between the sampler's state and the records of its nodes."""

import math

import numpy as np

from ..arrays import Record, Records
from ..compiler.jit import entry, inline
from ..structure import gates
from ..structure import urn as polya
from ..structure.cut_types import cut_type_chance, is_ramp, ramp_point
from ..structure.forest import Forest, cut_range, index, link, spare_slot
from ..structure.grid import Grid, cut_bin, has_missing_below, hinge_shape
from ..structure.monotone import log_held_prior
from ..structure.urn import Urn
from . import records as field
from .records import WORD_BITS, NodeRecords, Outline, split_length, subset_bit

_ROUNDING = 1e-12  # a column's unit may differ in its last bits between machines


@inline
def _stored_gate(forest: Forest, column: Record, node: Record) -> int:
    """Return the gate that has a cut's shape, and its direction."""
    if node.cut_type == gates.HINGED or gates.GATES[node.gate].sign == 0:
        return int(node.gate)
    rises = gates.GATES[node.gate].sign > 0
    if_missing = has_missing_below(column, node) != rises
    if is_ramp(forest, node):
        return int(gates.STORED_RAMP[int(rises), int(if_missing)])
    return int(gates.STORED_STEP[int(rises), int(if_missing)])


@inline
def _write_ramp(forest: Forest, grid: Grid, node: Record, record: NodeRecords) -> int:
    n_points = forest.cut_types[node.cut_type].n_pieces + 1
    record[field.N_POINTS] = n_points
    record[field.WIDTH] = node.width
    for k in range(n_points):
        record[field.POINTS + k] = ramp_point(forest, grid, node, k)
    return int(field.POINTS + n_points)


@inline
def _write_split(forest: Forest, grid: Grid, t: int, i: int, record: NodeRecords) -> int:
    node = forest.nodes[t, i]
    column = grid.columns[node.column]
    stored = _stored_gate(forest, column, node)
    gate = gates.GATES[stored]
    record[field.GATE] = stored
    if gate.family == gates.RAMP:
        return _write_ramp(forest, grid, node, record)
    record[field.CUT] = 0.0
    if gate.family == gates.THRESHOLD:
        record[field.CUT] = grid.points[column.start + cut_bin(column, node)]
    elif gate.family == gates.HINGE:
        knot, slope, ceiling = hinge_shape(grid, node)
        record[field.KNOT] = knot
        record[field.SLOPE] = slope
        record[field.MEDIAN] = column.median
        record[field.CEILING] = ceiling
    elif gate.family == gates.LEVELS:
        record[field.N_LEVELS] = column.n_levels
        for level in range(column.n_levels + 1):
            word = field.WORDS + level // WORD_BITS
            bit = level % WORD_BITS
            record[word] = (record[word] if bit else 0) + (int(forest.subsets[t, i, level]) << bit)
    return split_length(stored, column.n_levels)


@entry
def write_records(forest: Forest, grid: Grid, records: NodeRecords) -> int:
    """Write the record of every node, and return their total length."""
    at = 0
    for t in range(spare_slot(forest)):
        for i in range(forest.slots[t].size):
            column = forest.nodes[t, i].column
            records[at + field.COLUMN] = column
            if column >= 0:
                at += _write_split(forest, grid, t, i, records[at:])
                continue
            at += 1
            if column == gates.LEAF:
                for output in range(len(forest.outputs)):
                    records[at] = forest.coefficients[t, i, output].value
                    at += 1
    return at


@inline
def _position(grid: Grid, nodes: Records, i: int, value: float) -> float:
    """Return a position that gives a stored cut or knot, or NaN if the grid has none."""
    column = grid.columns[nodes[i].column]
    is_knot = nodes[i].cut_type == gates.HINGED
    start = column.start + is_knot * column.n_points
    points = grid.points[start : start + (column.n_knots if is_knot else column.n_points)]
    below = 0
    while below < len(points) and points[below] < value:
        below += 1
    if below == len(points):
        return np.nan
    if not is_knot:
        low, high = cut_range(nodes, i, nodes[i].column)
        low = max(low, below / len(points))
        high = min(high, (below + 1) / len(points))
        return (low + high) / 2 if points[below] == value else np.nan
    if below == 0:
        return 1e-12
    share = (points[below] - value) / (points[below] - points[below - 1])
    return float(min((below - share) / (len(points) - 1), 1 - 1e-12))


@inline
def _read_ramp(forest: Forest, grid: Grid, nodes: Records, i: int, record: NodeRecords) -> bool:
    """Load a ramp at the cut that gives its ends, and say whether there is one."""
    node = nodes[i]
    n_pieces = int(record[field.N_POINTS]) - 1
    node.cut_type = gates.IN_VALUES if n_pieces == 1 else gates.IN_RANKS
    node.width = record[field.WIDTH]
    if n_pieces != forest.cut_types[node.cut_type].n_pieces:
        return False
    start = record[field.POINTS]
    stop = record[field.POINTS + n_pieces]
    low, high = cut_range(nodes, i, node.column)
    n_cuts = grid.columns[node.column].n_points
    for cut in range(int(low * n_cuts), math.ceil(high * n_cuts)):
        node.position = (max(low, cut / n_cuts) + min(high, (cut + 1) / n_cuts)) / 2
        miss = abs(ramp_point(forest, grid, node, 0) - start)
        miss += abs(ramp_point(forest, grid, node, n_pieces) - stop)
        if miss <= _ROUNDING * (stop - start):
            return True
    return False


@inline
def _read_split(forest: Forest, grid: Grid, t: int, i: int, record: NodeRecords) -> bool:
    """Load a rule, and say whether the prior allows it."""
    node = forest.nodes[t, i]
    column = grid.columns[node.column]
    node.variable = column.variable
    node.gate = int(record[field.GATE])
    node.position = 0.5
    node.cut_type = gates.STEP
    family = gates.GATES[node.gate].family
    if column.variable < 0:
        return False
    if family == gates.LEVELS:
        if record[field.N_LEVELS] != column.n_levels:
            return False
        for level in range(column.n_levels + 1):
            forest.subsets[t, i, level] = subset_bit(record, 0, level)
        return True
    if family == gates.MISSINGNESS:
        return bool(column.n_levels == 0 and column.p_missing > 0)
    stored = gates.GATES[node.gate]
    if forest.settings[0].right_side_void:
        node.gate = gates.RISING if stored.sign > 0 else gates.FALLING
    else:
        node.gate = gates.BELOW_OR_MISSING if stored.missing_left else gates.BELOW
    if family == gates.RAMP:
        is_on_grid = column.n_points > 0 and _read_ramp(forest, grid, forest.nodes[t], i, record)
    else:
        node.cut_type = gates.HINGED if family == gates.HINGE else gates.STEP
        node.position = _position(grid, forest.nodes[t], i, record[field.CUT])
        is_on_grid = 0 < node.position < 1
    has_gate = node.gate == column.gate or column.p_twin > 0
    has_gate &= _stored_gate(forest, column, node) == record[field.GATE]
    return bool(is_on_grid and has_gate and cut_type_chance(forest, grid, node) > 0)


@entry
def read_records(
    forest: Forest, grid: Grid, urn: Urn, records: NodeRecords, outline: Outline
) -> bool:
    """Load m learners into a new forest and urn. Return False if the prior rules them out."""
    t = -1
    i = 0
    for place in outline:
        if place.parent < 0:
            t += 1
            i = 0
        link(forest.nodes[t], i)
        forest.nodes[t, i].column = place.column
        if place.column >= 0:
            if not _read_split(forest, grid, t, i, records[place.offset :]):
                return False
            polya.add(urn, forest.nodes[t, i].variable)
        elif place.column == gates.LEAF:
            for output in range(len(forest.outputs)):
                value = records[place.offset + field.VALUES + output]
                forest.coefficients[t, i, output].value = value
        i += 1
        forest.slots[t].size = i
    for t in range(spare_slot(forest)):
        index(forest, t, forest.slots[t].size)
        if log_held_prior(forest, t) == -np.inf:
            return False
    return True
