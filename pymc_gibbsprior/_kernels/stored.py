"""The stored form of an ensemble: one float64 vector for each draw. See docs/format.md.

Slot 0 holds a statistic for PyMC's convergence check. The other slots are a ring that holds
the payload at a random offset and NaN elsewhere, so that R-hat is NaN for every one of them.
"""

import math

import numpy as np

from .forest import HINGE_UP, LEAF, SUBSET, VOID
from .jit import Array, entry, inline

FORMAT_VERSION = 1

# The header. The centers and then the scales follow it, and then each learner in preorder.
(
    VERSION,
    LEARNER,
    N_LEARNERS,
    N_OUTPUTS,
    N_COLUMNS,
    NAMES_CHECKSUM,
    LEVELS_CHECKSUM,
    N_USED,
    N_SPLITS,
    SPREAD,
    HEADER_SIZE,
) = range(11)

WORD_BITS = 52  # levels of a subset in one float


def capacity(m: int, n_outputs: int, max_splits: int, max_levels: int, hinges: bool) -> int:
    """Return a length that holds any ensemble within the limits, with a tenth to spare."""
    split = max(5 if hinges else 3, 4 + max_levels // WORD_BITS)
    side = 1 if hinges else 1 + n_outputs
    payload = HEADER_SIZE + 2 * n_outputs + m * (1 + n_outputs) + max_splits * (split + side)
    return 2 + payload + payload // 10


@inline
def first_record(payload: Array) -> int:
    """Return where the first learner starts."""
    return HEADER_SIZE + 2 * int(payload[N_OUTPUTS])


@inline
def next_record(payload: Array, at: int) -> int:
    """Return where the node after the one at `at` starts."""
    if payload[at] == VOID:
        return at + 1
    if payload[at] == LEAF:
        return at + 1 + int(payload[N_OUTPUTS])
    if payload[at + 1] == SUBSET:
        return at + 4 + int(payload[at + 2]) // WORD_BITS
    return at + (5 if payload[at + 1] >= HINGE_UP else 3)


@inline
def subset_bit(payload: Array, at: int, level: int) -> int:
    """Return 1 if a subset sends a level left. Level 0 is the missing one."""
    return (int(payload[at + 3 + level // WORD_BITS]) >> (level % WORD_BITS)) & 1


@entry
def unwrap(vector: Array) -> Array:
    """Return the payload of a stored vector."""
    n, start, length = len(vector) - 1, -1, 0
    for i in range(n):
        if not math.isnan(vector[1 + i]):
            length += 1
            if math.isnan(vector[i if i > 0 else n]):
                start = i if start == -1 else n
    if not 0 <= start < n or length <= HEADER_SIZE:
        raise ValueError("This is not a stored forest. Forests cannot be averaged, cut or filled.")
    payload = np.empty(length)
    for i in range(length):
        payload[i] = vector[1 + (start + i if start + i < n else start + i - n)]
    if payload[VERSION] != FORMAT_VERSION:
        raise ValueError("The forest has an unknown format version. Upgrade pymc_gibbsprior.")
    return payload


def wrap(payload: Array, statistic: float, offset: int, out: Array) -> None:
    """Write a payload into a stored vector, starting `offset` slots into the ring."""
    head = min(len(payload), len(out) - 1 - offset)
    out.fill(np.nan)
    out[0] = statistic
    out[1 + offset : 1 + offset + head] = payload[:head]
    out[1 : 1 + len(payload) - head] = payload[head:]
