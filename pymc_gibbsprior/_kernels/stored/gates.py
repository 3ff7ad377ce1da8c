"""The value of a stored split's gate on rows."""

import math

import numpy as np

from ..arrays import Floats, Record
from ..compiler.jit import inline, inner
from ..structure.gates import GATES, HINGE, LEVELS, MISSINGNESS, RAMP, THRESHOLD
from . import records as field
from .records import NodeRecords, subset_bit


@inline
def _apply_ramp(records: NodeRecords, at: int, gate: Record, x: Floats, out: Floats) -> None:
    """Go between 0 and 1, by an equal amount between each two of the record's points."""
    n_pieces = int(records[at + field.N_POINTS]) - 1
    for row in range(len(x)):
        out[row] = 0.0
    for point in range(at + field.POINTS, at + field.POINTS + n_pieces):
        start = records[point]
        slope = 1 / (records[point + 1] - start)
        for row in range(len(x)):
            passed = (x[row] - start) * slope  # outside the branches, so that it is vectorised
            passed = passed if passed > 0 else 0.0
            out[row] += passed if passed < 1 else 1.0
    share = gate.sign / n_pieces
    if_low = 1.0 * (share < 0)
    if_missing = 1.0 * gate.missing_left
    for row in range(len(x)):
        value = if_low + share * out[row]
        out[row] = if_missing if math.isnan(x[row]) else value


@inline
def _apply_subset(records: NodeRecords, at: int, x: Floats, out: Floats) -> None:
    n_levels = records[at + field.N_LEVELS]
    word = int(records[at + field.WORDS])
    if n_levels < field.WORD_BITS:  # the usual case, which is vectorised
        for row in range(len(x)):
            code = x[row] if (x[row] >= 0) & (x[row] < n_levels) else -1.0
            out[row] = np.int32((word >> (np.int32(code) + 1)) & 1)
        return
    for row in range(len(x)):
        level = int(x[row]) + 1 if 0 <= x[row] < n_levels else 0
        out[row] = subset_bit(records, at, level)


@inner
def apply_gate(records: NodeRecords, at: int, x: Floats, out: Floats) -> None:
    """Set `out` to the gate of the split at `at`, for the values `x`."""
    gate = GATES[int(records[at + field.GATE])]
    missing_left = gate.missing_left
    if gate.family == THRESHOLD:
        cut = records[at + field.CUT]
        rises = gate.sign > 0
        on_missing = missing_left != rises  # a rising step is one less a falling one
        for row in range(len(x)):
            out[row] = ((x[row] <= cut) | (on_missing & math.isnan(x[row]))) != rises
    elif gate.family == HINGE:
        knot = records[at + field.KNOT]
        slope = records[at + field.SLOPE]
        median = records[at + field.MEDIAN]
        ceiling = records[at + field.CEILING] if gate.capped else np.inf
        for row in range(len(x)):
            value = median if math.isnan(x[row]) else x[row]
            out[row] = min(max(0.0, slope * (value - knot)), ceiling)
    elif gate.family == LEVELS:
        _apply_subset(records, at, x, out)
    elif gate.family == MISSINGNESS:
        for row in range(len(x)):
            out[row] = math.isnan(x[row]) == missing_left
    elif gate.family == RAMP:
        _apply_ramp(records, at, gate, x, out)
