"""The change in one draw of f when a feature is shuffled, for every feature in one pass."""

import math
from typing import Annotated, NamedTuple

import numpy as np

from ..arrays import Codes, Fit, Floats, Integers
from ..compiler.jit import entry, inline, inner
from ..structure.forest import MAX_NODES
from ..structure.gates import LEAF
from .gates import apply_gate
from .records import VALUES, NodeRecords, Outline
from .vector import StoredForest

type Changes = Annotated[Floats, "features, outputs, rows"]

_CHUNK = 256  # rows


class Shuffled(NamedTuple):
    """For each feature in use, in order."""

    changes: Changes
    n_moved: Annotated[Integers, "features"]  # the rows that have got another value


class _Work(NamedTuple):
    """A draw, where its columns and features are, and room for one learner on a chunk of rows."""

    records: NodeRecords
    outline: Outline
    used: Annotated[Integers, "columns in use"]
    labels: Annotated[Integers, "columns in use"]  # the places of their features in the result
    places: Annotated[Integers, "nodes"]  # of the splits' columns in `used`
    right: Annotated[Integers, "nodes"]  # each split's right child
    values: Annotated[Floats, "columns in use, chunk + 1"]
    moved: Annotated[Integers, "features, chunk"]
    gates: Annotated[Floats, "nodes of a learner, chunk + 1"]
    subtrees: Annotated[Floats, "nodes of a learner + 1, chunk"]  # the last has the root unshuffled


def shuffle(
    forest: StoredForest, codes: Codes, order: Integers, feature_of_column: Integers
) -> Shuffled:
    """Go through the rows in an order, and give each a feature's values in the next one.

    The last takes those of the first. The changes are in that order too.
    """
    used = np.flatnonzero(np.bincount(forest.split_columns))
    features = np.flatnonzero(np.bincount(feature_of_column[used]))
    n = len(features)
    work = _Work(
        forest.records,
        forest.outline,
        used,
        labels=features.searchsorted(feature_of_column[used]),
        places=used.searchsorted(forest.outline["column"]),
        right=np.empty(len(forest.outline), np.int64),
        values=np.empty((len(used), _CHUNK + 1)),
        moved=np.empty((n, _CHUNK), np.int64),
        gates=np.empty((MAX_NODES, _CHUNK + 1)),
        subtrees=np.empty((MAX_NODES + 1, _CHUNK)),
    )
    out = Shuffled(np.zeros((n, len(forest.constant), len(order))), np.zeros(n, np.int64))
    _shuffle(np.ascontiguousarray(codes), np.append(order, order[0]), work, out)
    return out


@entry
def _shuffle(codes: Codes, rows: Integers, work: _Work, out: Shuffled) -> None:
    outline = work.outline
    for i in range(len(outline)):
        if outline[i].parent >= 0:
            work.right[outline[i].parent] = i  # the later child stays
    for start in range(0, len(rows) - 1, _CHUNK):
        chunk = rows[start : start + _CHUNK + 1]
        _read_chunk(codes, chunk, work, out.n_moved)
        stop = len(outline)
        for root in range(stop - 1, -1, -1):
            if outline[root].parent < 0:
                _add_changes(work, root, stop, start, len(chunk) - 1, out.changes)
                stop = root


@entry
def sum_changes(changes: Changes, fit: Fit) -> Floats:
    """Return three sums over the rows, for each feature.

    They are of the squared changes over the variance of f, and of the roots and squares of those.
    """
    n_features, n_outputs, n_rows = changes.shape
    weights = np.zeros(n_outputs)
    for output in range(n_outputs):
        total = squares = 0.0
        for value in fit[output]:
            total += value
        for value in fit[output]:
            squares += (value - total / n_rows) * (value - total / n_rows)
        weights[output] = n_rows / squares if squares > 0 else 0.0
    sums = np.zeros((3, n_features))
    for j in range(n_features):
        sizes = roots = size_squares = 0.0
        for i in range(n_rows):
            size = 0.0
            for output in range(n_outputs):
                size += changes[j, output, i] * changes[j, output, i] * weights[output]
            sizes += size
            roots += math.sqrt(size)
            size_squares += size * size
        sums[0, j], sums[1, j], sums[2, j] = sizes, roots, size_squares
    return sums


@inner
def _read_chunk(codes: Codes, rows: Integers, work: _Work, n_moved: Integers) -> None:
    for i in range(len(rows)):
        row = codes[rows[i]]
        for place in range(len(work.used)):
            work.values[place, i] = row[np.uint64(work.used[place])]
    for label in range(len(n_moved)):
        for i in range(len(rows) - 1):
            work.moved[label, i] = 0
    for place in range(len(work.used)):
        moved = work.moved[work.labels[place]]
        x = work.values[place]
        for i in range(len(rows) - 1):
            moved[i] |= (x[i] != x[i + 1]) & ~(np.isnan(x[i]) & np.isnan(x[i + 1]))
    for label in range(len(n_moved)):
        count = 0
        for i in range(len(rows) - 1):
            count += work.moved[label, i]
        n_moved[label] += count


@inline
def _label(work: _Work, i: int) -> int:
    """Return the place of a split's feature, or -1 for another node."""
    return int(work.labels[work.places[i]]) if work.outline[i].column >= 0 else -1


@inline
def _terminal_value(work: _Work, i: int, output: int) -> float:
    node = work.outline[i]
    return float(work.records[node.offset + VALUES + output]) if node.column == LEAF else 0.0


@inner
def _evaluate(work: _Work, root: int, stop: int, output: int, shuffled: int, out: Floats) -> None:
    """Find a learner's value, from the leaves up. A shuffled gate is read one row further on."""
    for i in range(stop - 1, root - 1, -1):
        if _label(work, i) < 0:
            continue
        gate = work.gates[i - root][int(_label(work, i) == shuffled) :]
        own = out if i == root else work.subtrees[i - root][: len(out)]
        left, right = work.subtrees[i + 1 - root], work.subtrees[work.right[i] - root]
        left_ends, right_ends = _label(work, i + 1) < 0, _label(work, work.right[i]) < 0
        left_value = _terminal_value(work, i + 1, output)
        right_value = _terminal_value(work, work.right[i], output)
        for row in range(len(own)):
            a, b = left[row], right[row]
            a, b = left_value if left_ends else a, right_value if right_ends else b
            own[row] = b + gate[row] * (a - b)


@inner
def _add_changes(work: _Work, root: int, stop: int, start: int, n_rows: int, out: Changes) -> None:
    """Add those of the learner whose nodes run from `root` to `stop`."""
    for i in range(root, stop):
        if _label(work, i) >= 0:
            x = work.values[work.places[i]][: n_rows + 1]
            apply_gate(work.records, work.outline[i].offset, x, work.gates[i - root])
    before, after = work.subtrees[-1][:n_rows], work.subtrees[0][:n_rows]
    for output in range(out.shape[1]):
        _evaluate(work, root, stop, output, -1, before)
        for i in range(root, stop):
            label = _label(work, i)
            is_new = label >= 0
            for earlier in range(root, i):
                is_new &= _label(work, earlier) != label
            if is_new:
                _evaluate(work, root, stop, output, label, after)
                change = out[label, output][start : start + n_rows]
                for row in range(n_rows):
                    change[row] += after[row] - before[row]
