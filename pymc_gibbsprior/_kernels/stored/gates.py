"""The value of a stored split's gate on rows."""

import math

import numpy as np

from ..arrays import Floats
from ..compiler.jit import inline, inner
from ..structure.gates import GATES, HINGE, LEVELS, MISSINGNESS, RAMP, THRESHOLD
from . import records as field
from .records import NodeRecords, subset_bit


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
def apply_gate(records: NodeRecords, at: int, x: Floats, out: Floats) -> None:
    """Set `out` to the gate of the split at `at`, for the values `x`."""
    gate = GATES[int(records[at + field.GATE])]
    missing_left = gate.missing_left
    if gate.family == THRESHOLD:
        cut = records[at + field.CUT]
        for row in range(len(x)):
            out[row] = (x[row] <= cut) | (missing_left & math.isnan(x[row]))
    elif gate.family == HINGE:
        knot = records[at + field.KNOT]
        slope = records[at + field.SLOPE]
        median = records[at + field.MEDIAN]
        ceiling = records[at + field.CEILING] if gate.capped else np.inf
        for row in range(len(x)):
            value = median if math.isnan(x[row]) else x[row]
            out[row] = min(max(0.0, slope * (value - knot)), ceiling)
    elif gate.family == LEVELS:
        n_levels = records[at + field.N_LEVELS]
        for row in range(len(x)):
            level = int(x[row]) + 1 if 0 <= x[row] < n_levels else 0
            out[row] = subset_bit(records, at, level)
    elif gate.family == MISSINGNESS:
        for row in range(len(x)):
            out[row] = math.isnan(x[row]) == missing_left
    elif gate.family == RAMP:
        for row in range(len(x)):
            out[row] = 1.0 * missing_left if math.isnan(x[row]) else _ramp(records, at, x[row])
