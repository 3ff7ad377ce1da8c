"""A stored forest as a sum over its leaves, each a value times a product of gates.

To leave some columns' gates out of a product gives the factor in the others. So a leaf is a factor
in any set of columns times a factor in the rest, and the two can be averaged over separate rows.
"""

from collections.abc import Iterator
from typing import Annotated, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ..arrays import Codes, Fit, Floats, Integers
from ..compiler.jit import entry, inline
from ..structure.gates import LEAF
from .gates import apply_gate
from .records import COLUMN, VALUES, NodeRecords, Outline
from .vector import StoredForest

type Columns = Annotated[Floats, "columns, rows"]  # the transpose of `Codes`
# The sides on the way to a leaf: i + 1 for the left of split i, -(i + 1) for its right, 0 for none.
type Paths = Annotated[Integers, "leaves, steps"]
type Steps = Annotated[NDArray[np.bool_], "leaves, steps"]
type Weights = Annotated[Floats, "leaves, rows"]

_GATE_ROWS = 256  # rows whose gates are held at once
_MOST_WEIGHTS = 2**17  # that a chunk has


class Products(NamedTuple):
    """Some leaves of one draw."""

    records: NodeRecords
    splits: Annotated[Integers, "splits"]  # their offsets
    paths: Paths
    columns: Annotated[Integers, "leaves, steps"]  # -1 where a path has ended
    values: Annotated[Floats, "outputs, leaves"]

    def labels(self, of_column: Integers) -> Annotated[Integers, "leaves, steps"]:
        """Return a label of each step's column, such as its feature, and -1 for no step."""
        return np.where(self.columns < 0, -1, of_column[self.columns])

    def of_leaves(self, leaves: Integers) -> Self:
        """Return some of the leaves."""
        return self._replace(
            paths=self.paths[leaves], columns=self.columns[leaves], values=self.values[:, leaves]
        )

    def factor(self, steps: Steps) -> Self:
        """Return the leaves with the gates of these steps alone."""
        return self._replace(paths=self.paths * steps)

    def apart(self, steps: Steps) -> tuple[Self, Self, Self]:
        """Return the leaves that have any of these steps: whole, with those alone, and without."""
        leaves = np.flatnonzero(steps.any(axis=1))
        whole = self.of_leaves(leaves)
        return whole, whole.factor(steps[leaves]), whole.factor(~steps[leaves])

    def weights(self, columns: Columns, rows: Integers) -> Weights:
        """Return each leaf's product of gates on some rows."""
        return _multiply(self.records, self.splits, self.paths, columns, rows)

    def chunks(self, columns: Columns) -> Iterator[Weights]:
        """Yield the weights on all the rows, a few at a time."""
        size = _MOST_WEIGHTS // max(len(self.paths), 1) + 1
        for start in range(0, columns.shape[1], size):
            yield self.weights(columns, np.arange(start, min(start + size, columns.shape[1])))

    def mean_weights(self, columns: Columns) -> Annotated[Floats, "leaves"]:
        """Return each leaf's mean weight over all the rows."""
        sums = [weights.sum(axis=1) for weights in self.chunks(columns)]
        return np.asarray(np.sum(sums, axis=0) / columns.shape[1])

    def total(self, columns: Columns, values: Floats | None = None) -> Fit:
        """Return the leaves' sum on all the rows, with their own values or (..., leaves) others."""
        values = self.values if values is None else values
        return np.concatenate([values @ weights for weights in self.chunks(columns)], axis=-1)


def products_of(forest: StoredForest) -> Products:
    """List a draw's leaves."""
    outline = forest.outline
    is_split = outline["column"] >= 0
    leaves = np.flatnonzero(outline["column"] == LEAF)
    paths = _find_paths(outline, np.cumsum(is_split), leaves)
    columns = np.append(-1, outline["column"][is_split])[np.abs(paths)]
    splits = outline["offset"][is_split]
    return Products(forest.records, splits, paths, columns, _leaf_values(forest))


def _leaf_values(forest: StoredForest) -> Annotated[Floats, "outputs, leaves"]:
    offsets = forest.outline["offset"][forest.outline["column"] == LEAF]
    return np.asarray(forest.records[offsets + VALUES + np.arange(len(forest.constant))[:, None]])


@entry
def _find_paths(outline: Outline, numbers: Integers, leaves: Integers) -> Paths:
    depths = np.zeros(len(outline), np.int64)
    deepest = 1
    for i in range(len(outline)):
        if outline[i].parent >= 0:
            depths[i] = depths[outline[i].parent] + 1
            deepest = max(deepest, depths[i])
    paths = np.zeros((len(leaves), deepest), np.int64)
    for leaf in range(len(leaves)):
        node = leaves[leaf]
        for step in range(depths[node]):
            parent = outline[node].parent
            paths[leaf, step] = numbers[parent] if node == parent + 1 else -numbers[parent]
            node = parent
    return paths


@inline
def _take_side(side: int, gate: Floats, product: Floats) -> None:
    start = 0.0 if side > 0 else 1.0
    slope = 1.0 if side > 0 else -1.0
    for row in range(len(product)):
        product[row] *= start + slope * gate[row]


@entry
def _multiply(
    records: NodeRecords, splits: Integers, paths: Paths, columns: Columns, rows: Integers
) -> Weights:
    out = np.empty((len(paths), len(rows)))
    gates = np.empty((len(splits), _GATE_ROWS))
    gates_start = np.full(len(splits), -1)  # the rows that each split's gates are for
    values = np.empty(_GATE_ROWS)
    for start in range(0, len(rows), _GATE_ROWS):
        chunk = rows[start : start + _GATE_ROWS]
        for leaf in range(len(paths)):
            product = out[leaf][start : start + _GATE_ROWS]
            for row in range(len(product)):
                product[row] = 1.0
            for side in paths[leaf]:
                i = abs(side) - 1
                if i < 0:
                    continue
                if gates_start[i] != start:
                    gates_start[i] = start
                    column = columns[int(records[splits[i] + COLUMN])]
                    for row in range(len(chunk)):
                        values[row] = column[np.uint64(chunk[row])]
                    apply_gate(records, splits[i], values[: len(chunk)], gates[i])
                _take_side(side, gates[i], product)
    return out


def predict(forest: StoredForest, codes: Codes) -> Fit:
    """Return f on some rows."""
    if codes.shape[1] != forest.header.n_columns:
        raise ValueError("X has a different number of columns than the X that was fitted.")
    if len(forest.split_columns) and len(codes):
        return products_of(forest).total(codes.T) + forest.constant[:, None]
    values = _leaf_values(forest).sum(axis=1)  # as at a chain's start: nothing to compile
    return np.repeat((forest.constant + values)[:, None], len(codes), axis=1)


def mean_curves(
    forest: StoredForest, columns: Columns, targets: Integers, grids: Columns
) -> Annotated[Floats, "targets, outputs, points"]:
    """Return the mean of f over the rows, as each target column runs over its row of `grids`.

    Only the leaves that use a target change. Each is its factor on the grid times its mean without.
    """
    products = products_of(forest)
    target, leaf = np.nonzero((products.columns == targets[:, None, None]).any(axis=2))
    using = products.of_leaves(leaf)
    steps = using.columns == targets[target, None]
    means = products.mean_weights(columns)
    changes = using.factor(steps).weights(grids, np.arange(grids.shape[1]))
    changes = changes * using.factor(~steps).mean_weights(columns)[:, None] - means[leaf, None]
    curves = ((target == np.arange(len(targets))[:, None])[:, None] * using.values) @ changes
    return np.asarray(curves + (products.values @ means + forest.constant)[:, None])


def crossed(
    products: Products, steps: Steps, columns: Columns, f: Fit, others: Columns, rows: Integers
) -> Annotated[Floats, "outputs, rows, other rows"]:
    """Return f on each row, if these steps read each of some `rows` of `others` in its place."""
    whole, own, rest = products.apart(steps)
    values = whole.values[:, None] * own.weights(others, rows).T
    return (rest.total(columns, values) + (f - whole.total(columns))[:, None]).swapaxes(1, 2)
