"""The map from a table's columns and labels to a matrix of floats."""

import json
import zlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .._validation import MAX_LEVELS, listing, warn
from . import tables
from .tables import Dtype, Label
from .text import check_text, warn_of_near_copies

type Matrix = NDArray[np.float64]

_SPLIT_RULES = {"ContinuousSplit": False, "OneHotSplit": True, "SubsetSplit": True}


class Column(NamedTuple):
    """How one column is read.

    In the matrix, a "category" or "ordered" column holds places in `levels`. A "coded" column,
    one that `split_rules` marks, keeps its own numbers, so that `pm.set_data` can replace it.
    """

    name: Label
    dtype: Dtype | Literal["coded"]
    levels: tuple[Label, ...] = ()

    @property
    def is_unordered(self) -> bool:
        """Whether splits take subsets of the levels."""
        return self.dtype in ("category", "coded")


@dataclass(frozen=True)
class Encoding:
    """The columns of the training table."""

    columns: tuple[Column, ...]

    @classmethod
    def of_numbers(cls, names: Iterable[Any]) -> "Encoding":
        """Return that of plain numbers, which is enough to match columns by."""
        return cls(tuple(Column(tables.as_label(name), "number") for name in names))

    @cached_property
    def names(self) -> list[Label]:
        """The columns' names, which for an array are their positions."""
        return [column.name for column in self.columns]

    @cached_property
    def codebook(self) -> Matrix:
        """The rows (column, label) that `recode` takes."""
        coded = [(j, c.levels) for j, c in enumerate(self.columns) if c.dtype == "coded"]
        rows = [(j, label) for j, levels in coded for label in levels]
        return np.array(rows, dtype=np.float64).reshape(-1, 2)

    @cached_property
    def checksums(self) -> tuple[int, int]:
        """Checksums of the names (0 if there are none) and of the levels."""
        levels = [(j, column.levels) for j, column in enumerate(self.columns) if column.levels]
        return _checksum(self.names) if self.has_names else 0, _checksum(levels)

    @cached_property
    def has_names(self) -> bool:
        """Whether the columns are called anything but their positions."""
        return self.names != list(range(len(self.names)))

    @cached_property
    def _positions(self) -> dict[Label, int]:
        return {name: j for j, name in enumerate(self.names)}

    def position(self, key: Any, argument: str) -> int:
        """Return the position of a column, given its name or its position."""
        label = tables.as_label(key)
        if label in self._positions:
            return self._positions[label]
        if isinstance(label, int) and 0 <= label < len(self.columns):
            if any(position in self._positions for position in range(len(self.columns))):
                warn(
                    f"`{argument}` refers to {key!r}, which is no column's name, so it is taken as "
                    f"the position of column {self.names[label]!r}. Other integers are names."
                )
            return label
        if isinstance(label, str) and not self.has_names:
            raise ValueError(
                f"`{argument}` refers to {key!r}, but the ensemble was created without column "
                f"names: an array has none, and `pm.Data` drops them. Give its position, from 0 to "
                f"{len(self.columns) - 1}, or create the ensemble from the table itself."
            )
        raise ValueError(f"`{argument}` refers to {key!r}, which is not a column of X.")

    def is_named_by(self, labels: pd.Index) -> bool:
        """Say whether these labels are the columns' names, in any order."""
        return set(labels) == set(self.names)

    def read(self, X: Any) -> tuple[Matrix, pd.Index]:
        """Return new rows as a matrix with the fitted columns, and the rows' labels."""
        table = self.align(X)
        return self.encode(table), table.index

    def encode(self, table: pd.DataFrame) -> Matrix:
        """Return a table of these columns as a C-ordered matrix, which may share its memory."""
        if all(c.dtype == "number" for c in self.columns) and _is_plain_floats(table):
            matrix = _writable(np.ascontiguousarray(table.to_numpy(dtype=np.float64)))
        else:
            matrix = np.empty(table.shape)
            unseen = {}
            for j, (column, (_, values)) in enumerate(
                zip(self.columns, table.items(), strict=True)
            ):
                matrix[:, j], unseen[column.name] = encode_column(column, values)
            if notes := [
                f"{listing(new)} in column {name!r}" for name, new in unseen.items() if new
            ]:
                warn(f"Levels not seen in training are treated as missing: {'; '.join(notes)}.")
        check_finite(matrix, self.names, table.index)
        return matrix

    def codes(self, matrix: Matrix) -> Matrix:
        """Return a matrix as the kernels read it, with coded columns as places in their levels."""
        return recode(matrix, self.codebook)

    def _is_one_row(self, series: pd.Series) -> bool:
        if len(self.columns) > 1:
            return len(series) == len(self.columns) or self.names[0] in series.index
        return isinstance(self.names[0], str) and self.names[0] in series.index

    def align(self, X: Any, spare: Collection[Label] = ()) -> pd.DataFrame:
        """Read new rows as a table of the fitted columns. One with names may lack the `spare`."""
        if isinstance(X, pd.Series) and self._is_one_row(X):
            X = X.to_frame().T.infer_objects()
        table = tables.read_table(X)
        is_named = tables.has_names(table)
        # The labels 0, 1, ... are names beside fitted names like them, and else pandas' default.
        if tables.is_labelled(X) and not is_named:
            is_named = any(label in self._positions for label in table.columns) and self.has_names
        if is_named and (self.has_names or self.is_named_by(table.columns)):
            needed = [name for name in self.names if name not in spare]
            if absent := [name for name in needed if name not in table.columns]:
                others = [name for name in table.columns if name not in self._positions]
                hint = f" It has {listing(others)}, which were not fitted." * bool(others)
                raise ValueError(f"X lacks the columns {listing(absent)}.{hint}")
            return table if list(table.columns) == needed else table.loc[:, needed]
        if table.shape[1] != len(self.columns):
            raise ValueError(
                f"X has {table.shape[1]} columns, but {len(self.columns)} were fitted."
            )
        if is_named and len(self.columns) > 1:
            warn(
                "The fit had no column names, so the columns of X are matched by "
                "position. `pm.Data` drops a table's names, unless they are the coords of its "
                "second dimension. If the order is right, pass an array to say so."
            )
        return table.set_axis(pd.Index(self.names), axis=1)


def recode(matrix: NDArray[Any], codebook: Matrix) -> Matrix:
    """Replace the labels of coded columns by their places, and unknown labels by NaN."""
    if not len(codebook):
        return np.require(matrix, np.float64, ["C", "W"])
    codes = np.array(matrix, dtype=np.float64, order="C")
    for j in np.intersect1d(codebook[:, 0].astype(int), np.arange(codes.shape[1])):
        labels = codebook[codebook[:, 0] == j, 1]
        places = np.searchsorted(labels[:-1], codes[:, j])
        codes[:, j] = np.where(labels[places] == codes[:, j], places, np.nan)
    return codes


def _checksum(value: object) -> int:
    return 1 + zlib.crc32(json.dumps(value).encode())


def _writable(array: Matrix) -> Matrix:
    """Lift pandas' read-only flag. Nothing writes, but Numba compiles anew for such an array."""
    try:
        array.flags.writeable = True
    except ValueError:  # the owner's own flag
        return array.copy()
    return array


def _is_plain_floats(table: pd.DataFrame) -> bool:
    return all(dtype in (np.float64, np.float32) for dtype in set(table.dtypes))


def check_finite(matrix: Matrix, names: Sequence[Label], rows: Sequence[Any] | pd.Index) -> None:
    """Refuse infinities, naming the first."""
    if np.isinf([np.fmin.reduce(matrix, axis=None), np.fmax.reduce(matrix, axis=None)]).any():
        row, column = np.argwhere(np.isinf(matrix))[0]
        raise ValueError(
            f"X is infinite in column {names[column]!r}, row {tables.as_label(rows[row])!r}. "
            "Use a finite number, or NaN for a missing one."
        )


def encode_column(column: Column, values: pd.Series) -> tuple[Matrix, list[Label]]:
    """Return a column of the matrix, and the labels that the encoding lacks."""
    if values.isna().all():
        return np.full(len(values), np.nan), []
    if column.dtype in ("category", "ordered", "coded"):
        return _encode_labels(column, values)
    if isinstance(values.dtype, pd.CategoricalDtype):
        values = values.astype(object)
    if (dtype := tables.dtype_of(values)) != column.dtype:
        cell = f": {tables.first_non_number(values)}" if column.dtype == "number" else ""
        raise ValueError(
            f"Column {column.name!r} was fitted as a {column.dtype}, but is a {dtype}{cell}."
        )
    return tables.to_floats(values, dtype), []


def _encode_labels(column: Column, values: pd.Series) -> tuple[Matrix, list[Label]]:
    places, labels = tables.to_labels(values)
    known = {
        label: label if column.dtype == "coded" else i for i, label in enumerate(column.levels)
    }
    unseen = [label for label in dict.fromkeys(labels) if label not in known and label != ""]
    textual = {isinstance(label, str) for label in column.levels}
    if textual and (odd := [label for label in unseen if isinstance(label, str) not in textual]):
        raise ValueError(
            f"Column {column.name!r} was fitted with levels such as {column.levels[0]!r}, "
            f"but has {odd[0]!r}, of another type."
        )
    lookup = np.array([*(known.get(label, np.nan) for label in labels), np.nan], dtype=np.float64)
    return lookup[places], unseen


def learn_encoding(table: pd.DataFrame, split_rules: Any = None) -> Encoding:
    """Work out how to read each column of the training table."""
    plain = Encoding.of_numbers(table.columns)
    if split_rules is None and _is_plain_floats(table):
        return plain
    rules = _read_split_rules(split_rules, plain)
    columns = [_learn_column(values, rules.get(j)) for j, (_, values) in enumerate(table.items())]
    for column in columns:
        warn_of_near_copies(column.name, column.levels)
    return Encoding(tuple(columns))


def _read_split_rules(split_rules: Any, encoding: Encoding) -> dict[int, bool]:
    """Return, for each column that has a rule, whether that rule is categorical."""
    if split_rules is None:
        return {}
    if isinstance(split_rules, pd.Series) and encoding.is_named_by(split_rules.index):
        split_rules = split_rules.to_dict()
    if isinstance(split_rules, Mapping):
        rules = {encoding.position(key, "split_rules"): rule for key, rule in split_rules.items()}
    elif not isinstance(split_rules, str) and len(split_rules) == len(encoding.columns):
        rules = dict(enumerate(split_rules))
    else:
        raise ValueError(f"`split_rules` needs one rule for each of {len(encoding.names)} columns.")
    names = {j: str(rule).removesuffix("Rule") for j, rule in rules.items() if rule is not None}
    if unknown := [name for name in names.values() if name not in _SPLIT_RULES]:
        raise ValueError(f"`split_rules` has {unknown[0]!r}. Use one of {listing(_SPLIT_RULES)}.")
    return {j: _SPLIT_RULES[name] for j, name in names.items()}


def _learn_column(values: pd.Series, categorical: bool | None) -> Column:
    name = tables.as_label(values.name)
    dtype = tables.dtype_of(values)
    unordered = dtype in ("text", "category") if categorical is None else categorical
    if dtype in ("text", "category") and not unordered:
        raise ValueError(f"`split_rules` calls column {name!r} continuous, but it has no order.")
    if dtype == "text" and categorical is None:
        check_text(values)
    levels = values.cat.categories if dtype == "ordered" else ()
    if (count := values.nunique() if unordered else len(levels)) > MAX_LEVELS:
        raise ValueError(f"Column {name!r} has {count:,} levels, and the limit is {MAX_LEVELS:,}.")
    if not unordered:
        return Column(name, dtype, tuple(dict.fromkeys(map(tables.tidy_label, levels))))
    labels = sorted(set(tables.to_labels(values)[1]) - {""}, key=lambda x: (isinstance(x, str), x))
    is_coded = dtype == "number" and all(not isinstance(x, str) and abs(x) < 2**53 for x in labels)
    return Column(name, "coded" if is_coded else "category", tuple(labels))
