"""The gates that a split can have. Their numbers are part of the stored format.

A split weighs its left side by its gate, and its right side by one minus the gate.
"""

import numpy as np

LEAF = -1
VOID = -2

THRESHOLD, MISSINGNESS, LEVELS, HINGE, RAMP = range(5)  # the families
STEP, IN_RANKS, IN_VALUES, HINGED = range(4)  # the cut types

BELOW = 0
BELOW_OR_MISSING = 1
MISSING = 2
PRESENT = 3
SUBSET = 4
HINGE_UP = 5  # this and the next are only read, from saved traces
HINGE_DOWN = 6
CAPPED_UP = 7
CAPPED_DOWN = 8
RAMP_BELOW = 9
RAMP_OR_MISSING = 10
ABOVE = 11
ABOVE_OR_MISSING = 12
RAMP_ABOVE = 13
RAMP_ABOVE_OR_MISSING = 14

# In the sampler a cut's shape is its type. Its gate is one of the first two in a tree, and one of
# these in a product. Only the stored form has a gate for each shape.
RISING, FALLING = CAPPED_UP, CAPPED_DOWN

_GATE = np.dtype(
    [
        ("family", "i8"),
        ("twin", "i8"),  # the gate that differs only in direction, or in where missing values go
        ("n_fields", "i8"),  # in its stored record, without a subset's words or a ramp's points
        ("sign", "f8"),  # 1 if it rises with x, and -1 if it falls
        ("missing_left", "?"),
        ("capped", "?"),
    ],
    align=True,
)
_ROWS = {
    BELOW: (THRESHOLD, BELOW_OR_MISSING, 3, -1, False, False),
    BELOW_OR_MISSING: (THRESHOLD, BELOW, 3, -1, True, False),
    MISSING: (MISSINGNESS, PRESENT, 3, 0, True, False),
    PRESENT: (MISSINGNESS, MISSING, 3, 0, False, False),
    SUBSET: (LEVELS, SUBSET, 3, 0, False, False),
    HINGE_UP: (HINGE, HINGE_DOWN, 5, 1, False, False),
    HINGE_DOWN: (HINGE, HINGE_UP, 5, -1, False, False),
    CAPPED_UP: (HINGE, CAPPED_DOWN, 6, 1, False, True),
    CAPPED_DOWN: (HINGE, CAPPED_UP, 6, -1, False, True),
    RAMP_BELOW: (RAMP, RAMP_OR_MISSING, 4, -1, False, False),
    RAMP_OR_MISSING: (RAMP, RAMP_BELOW, 4, -1, True, False),
    ABOVE: (THRESHOLD, ABOVE_OR_MISSING, 3, 1, False, False),
    ABOVE_OR_MISSING: (THRESHOLD, ABOVE, 3, 1, True, False),
    RAMP_ABOVE: (RAMP, RAMP_ABOVE_OR_MISSING, 4, 1, False, False),
    RAMP_ABOVE_OR_MISSING: (RAMP, RAMP_ABOVE, 4, 1, True, False),
}
GATES = np.zeros(len(_ROWS), _GATE)
for _gate, _row in _ROWS.items():
    GATES[_gate] = _row

# The stored gate of a step or a ramp, by whether it rises and by its value where x is missing.
STORED_STEP = np.array([[BELOW, BELOW_OR_MISSING], [ABOVE, ABOVE_OR_MISSING]])
STORED_RAMP = np.array([[RAMP_BELOW, RAMP_OR_MISSING], [RAMP_ABOVE, RAMP_ABOVE_OR_MISSING]])
