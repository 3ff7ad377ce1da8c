"""A draw as one float64 vector, in each version of the format.

Slot 0 holds a statistic for PyMC's convergence check. The other slots are a ring that holds
the payload at a random offset and NaN elsewhere, so that R-hat is NaN for every one of them.
"""

import math
import zlib
from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..arrays import Floats, PerOutput
from ..compiler.jit import entry
from .records import GRAMMARS, PLACE, WORD_BITS, NodeRecords, Outline, fill_outline

FORMAT_VERSION = 5

type StoredVector = Annotated[Floats, "slots"]
type Flags = Annotated[NDArray[np.bool_], "features in use"]

# Every version's payload opens with ten numbers, then the centers, then the scales.
N_OUTPUTS = 3
N_USED = 7
N_SPLITS = 8
N_LEADING = 10
_N_CUT_TYPES = 3
_N_ADDED = 2 + _N_CUT_TYPES  # the numbers that version 2 has after its intercepts

_DAMAGED = (
    "This is not a stored forest. Forests cannot be averaged, cut, filled or edited, "
    "and only PGBARTGibbs can sample them."
)
ROUNDED = (
    "The forests have been rounded to float32, and that loss of precision changes their splits. "
    "Use the trace as `pm.sample` returned it, and save its `_forest` variables as float64."
)


class Settled(NamedTuple):
    """The prior on the size of f that a draw was made under, and the model that it is from."""

    scale: PerOutput  # of the prior on s
    cap: PerOutput  # on s, or infinity
    intercept_scale: PerOutput  # of the intercept's prior; 0 if f has no intercept
    fingerprint: int = 0  # of the model and its data; 0 in a draw from the prior


class Header(NamedTuple):
    """All that a draw holds but its nodes."""

    learner: int  # a key of GRAMMARS
    n_learners: int
    n_columns: int
    names_checksum: int  # 0 if the columns have no names
    levels_checksum: int
    n_used: int  # 0 in the null model
    inverse_concentration: float
    center: PerOutput
    scale: PerOutput
    intercept: PerOutput
    schema_checksum: int  # 0 in version 1
    is_null: bool = False  # whether f is the constant alone
    cut_shares: tuple[float, ...] = (1.0, 0.0, 0.0)  # of the cut types; hinges have the rest
    settled: Settled | None = None  # None in versions 1 and 2
    is_relevant: Flags | None = None  # None before version 4, in tuning and in a prior draw


class StoredForest(NamedTuple):
    """A draw that has been checked. f is `constant` plus the learners in `outline`."""

    header: Header
    records: NodeRecords
    outline: Outline  # of no node in the null model, though `records` keeps them

    @property
    def constant(self) -> PerOutput:
        """The part of f that is in no learner."""
        return self.header.center + self.header.intercept

    @property
    def split_columns(self) -> Annotated[np.ndarray, "splits"]:
        """The column of each split."""
        columns = self.outline["column"]
        return np.asarray(columns[columns >= 0])


def capacity(n_outputs: int, longest_records: int) -> int:
    """Return a length that holds any such draw, and leaves every slot NaN in some draws."""
    common = N_LEADING + 2 * n_outputs + longest_records
    added = n_outputs + _N_ADDED + _n_settled(n_outputs) + 1
    return 2 + common + max(common // 10, added + 3)  # the flags of relevance fit in the margin


def _n_settled(n_outputs: int) -> int:
    return 3 * n_outputs + 1


def cut_shares_at(n_outputs: int) -> slice:
    """Return where the present version has the shares of the cut types."""
    stop = N_LEADING + 3 * n_outputs + _N_ADDED
    return slice(stop - _N_CUT_TYPES, stop)


def write_forest(
    header: Header,
    records: NodeRecords,
    n_splits: int,
    statistic: float,
    offset: int,
    out: StoredVector,
) -> None:
    """Write a draw in the present version, starting `offset` slots into the ring."""
    leading = (
        FORMAT_VERSION,
        header.learner,
        header.n_learners,
        len(header.center),
        header.n_columns,
        header.names_checksum,
        header.levels_checksum,
        header.n_used,
        n_splits,
        header.inverse_concentration,
    )
    added = (header.schema_checksum, header.is_null, *header.cut_shares)
    assert header.settled is not None
    scale, cap, intercept_scale, fingerprint = header.settled
    fields = [
        *leading,
        *header.center.tolist(),
        *header.scale.tolist(),
        *header.intercept.tolist(),
        *added,
        *scale.tolist(),
        *(0.0 if math.isinf(most) else most for most in cap.tolist()),
        *intercept_scale.tolist(),
        fingerprint,
        *_packed(header.is_relevant),
    ]
    payload = np.empty(len(fields) + len(records) + 1)
    payload[: len(fields)] = fields
    payload[len(fields) : -1] = records
    payload[-1] = _checksum(payload[:-1])
    head = min(len(payload), len(out) - 1 - offset)
    out.fill(np.nan)
    out[0] = statistic
    out[1 + offset : 1 + offset + head] = payload[:head]
    out[1 : 1 + len(payload) - head] = payload[head:]


def _packed(flags: Flags | None) -> list[int]:
    """Return the number of flags, or -1 for None, and then the words that hold them."""
    if flags is None:
        return [-1]
    words = [0] * math.ceil(len(flags) / WORD_BITS)
    for place, flag in enumerate(flags.tolist()):
        words[place // WORD_BITS] |= flag << place % WORD_BITS
    return [len(flags), *words]


def _unpacked(fields: Floats, n_used: int) -> tuple[Flags | None, NodeRecords]:
    """Undo `_packed`, and return the fields that follow too."""
    if fields[0] == -1:
        return None, fields[1:]
    stop = 1 + math.ceil(n_used / WORD_BITS)
    if fields[0] != n_used or len(fields) < stop:
        raise ValueError(_DAMAGED)
    words = [_count(word, 0, 2**WORD_BITS) for word in fields[1:stop].tolist()]
    bits = np.array(words, np.int64)[:, None] >> np.arange(WORD_BITS) & 1
    return bits.ravel()[:n_used] > 0, fields[stop:]


def with_intercept_shifted(
    vector: StoredVector, output: int, amount: float, settled: Settled
) -> StoredVector:
    """Return a draw, of any version, in the present one with a constant added to one output."""
    header, records, outline = read_forest(vector)
    header.intercept[output] += amount
    n_splits = len(outline[outline["column"] >= 0])
    shifted = np.empty_like(vector)
    write_forest(header._replace(settled=settled), records, n_splits, vector[0], 0, shifted)
    return shifted


def intercept_change(before: StoredVector, after: StoredVector) -> PerOutput | None:
    """Return what `with_intercept_shifted` has added, or None if these are two forests."""
    old = read_forest(before)
    new = read_forest(after)
    is_same = old.header.is_null == new.header.is_null and np.array_equal(old.records, new.records)
    return new.constant - old.constant if is_same else None


def read_forest(vector: StoredVector) -> StoredForest:
    """Read a draw of any version. Raise a ValueError unless it is whole."""
    payload = _unwrap(np.asarray(vector, dtype=np.float64))
    version = float(payload[0])
    if version.is_integer() and FORMAT_VERSION < version < 100 and _has_its_checksum(payload):
        raise ValueError(f"The forest has format version {version:.0f}. Upgrade pymc_gibbsprior.")
    has_checksum = version in range(2, FORMAT_VERSION + 1)
    if version == 1:
        body = _from_version_1(payload)
    elif has_checksum and _has_its_checksum(payload):
        body = payload[:-1]
    else:
        raise ValueError(ROUNDED if has_checksum and _is_float32(payload) else _DAMAGED)
    header, records = _read_header(body)
    return stored_forest(header, records, body[N_SPLITS])


@entry
def leading_fields(vector: StoredVector, count: int) -> Floats:
    """Return the first numbers of a payload of any version."""
    n = len(vector) - 1
    for start in range(n):
        if math.isnan(vector[start if start > 0 else n]) and not math.isnan(vector[1 + start]):
            fields = np.empty(count)
            for i in range(count):
                fields[i] = vector[1 + (start + i) % n]
            return fields
    raise ValueError(_DAMAGED)


def _unwrap(vector: StoredVector) -> Floats:
    ring = vector[1:]
    twice = np.concatenate([ring, ring])
    blank = np.isnan(twice)
    starts = np.flatnonzero(blank[: len(ring)] > blank[1 : len(ring) + 1]) + 1
    length = len(ring) - np.count_nonzero(blank) // 2
    if len(starts) != 1 or length <= N_LEADING:
        raise ValueError(_DAMAGED)
    payload = twice[starts[0] : starts[0] + length].copy()
    if np.isinf(payload).any():
        raise ValueError(_DAMAGED)
    return payload


def _checksum(numbers: Floats) -> int:
    return zlib.crc32(numbers.astype("<f8", copy=False).data)


def _has_its_checksum(payload: Floats) -> bool:
    return bool(payload[-1] == _checksum(payload[:-1]))


def _is_float32(payload: Floats) -> bool:
    with np.errstate(over="ignore"):
        return bool((payload.astype(np.float32) == payload).all())


def _count(value: float, low: int, high: int) -> int:
    if not (low <= value <= high and value.is_integer()):
        raise ValueError(_DAMAGED)
    return int(value)


def _from_version_1(payload: Floats) -> Floats:
    """Add the fields of version 2. With no checksum, rounding shows in the leaves' digits."""
    if _is_float32(payload):
        raise ValueError(ROUNDED)
    n_outputs = _count(payload[N_OUTPUTS], 1, len(payload))
    stop = N_LEADING + 2 * n_outputs
    added = (0, False, *Header._field_defaults["cut_shares"])
    return np.concatenate([payload[:stop], np.zeros(n_outputs), added, payload[stop:]])


def _read_header(body: Floats) -> tuple[Header, NodeRecords]:
    k = _count(body[N_OUTPUTS], 1, (len(body) - N_LEADING - _N_ADDED) // 3)
    leading = body[:N_LEADING].tolist()
    _, learner, m, _, n_columns, names, levels, n_used, n_splits, inverse_concentration = leading
    stop = N_LEADING + 3 * k
    center, scale, intercept = body[N_LEADING:stop].reshape(3, k)
    schema_checksum, is_null, *cut_shares = body[stop : stop + _N_ADDED].tolist()
    if inverse_concentration < 0 or scale.min() <= 0:
        raise ValueError(_DAMAGED)
    header = Header(
        learner=_count(learner, 0, len(GRAMMARS) - 1),
        n_learners=_count(m, 1, len(body)),
        n_columns=_count(n_columns, 1, 2**31),
        names_checksum=_count(names, 0, 2**32),
        levels_checksum=_count(levels, 0, 2**32),
        n_used=_count(n_used, 0, _count(n_splits, 0, len(body))),
        inverse_concentration=inverse_concentration,
        center=center,
        scale=scale,
        intercept=intercept,
        schema_checksum=_count(schema_checksum, 0, 2**32),
        is_null=bool(_count(is_null, 0, 1)),
        cut_shares=tuple(cut_shares),
    )
    rest = body[stop + _N_ADDED :]
    if body[0] < 3:
        return header, rest
    if len(rest) <= _n_settled(k):
        raise ValueError(_DAMAGED)
    scale, cap, intercept_scale = rest[: 3 * k].reshape(3, k)
    fingerprint = _count(float(rest[3 * k]), 0, 2**32)
    settled = Settled(scale, np.where(cap > 0, cap, np.inf), intercept_scale, fingerprint)
    rest = rest[_n_settled(k) :]
    is_relevant, records = (None, rest) if body[0] < 4 else _unpacked(rest, header.n_used)
    return header._replace(settled=settled, is_relevant=is_relevant), records


def stored_forest(header: Header, records: NodeRecords, n_splits: float) -> StoredForest:
    """Outline the records. Raise a ValueError unless they are whole learners, with these splits."""
    outline = np.empty(len(records), PLACE)
    grammar = GRAMMARS[header.learner]
    n_nodes = fill_outline(records, len(header.center), header.n_columns, *grammar, outline)
    outline = outline[: max(n_nodes, 0)]
    n_roots = np.count_nonzero(outline["parent"] < 0)
    if n_roots != header.n_learners or n_nodes != n_roots + 2 * n_splits:
        raise ValueError(_DAMAGED)
    return StoredForest(header, records, outline[:0] if header.is_null else outline)
