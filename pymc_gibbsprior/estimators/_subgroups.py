"""The subgroups that `by` asks for, and averages over them."""

import itertools
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse

from .._data.columns import Rows
from .._data.tables import as_labels, dtype_of
from .._kernels.arrays import Floats
from .._validation import check_integer, listing
from ._inputs import LABELS, Mask, column_of, read_column

_MOST_VALUES = 10  # of a column of numbers that is not cut into bins
_USUAL_BINS = 4


class Subgroups(NamedTuple):
    """Some sets of rows, which may overlap."""

    labels: pd.Index
    members: sparse.csr_array  # (rows, subgroups)

    @classmethod
    def of_masks(cls, masks: dict[Any, Mask]) -> Self:
        """Take each one's rows, by its label."""
        members = sparse.csr_array(np.column_stack(list(masks.values())), dtype=float)
        return cls(pd.Index(list(masks), object), members)

    @classmethod
    def crossing(cls, keys: list[pd.Series]) -> Self:
        """Take each combination of labels that occurs. A missing label is one too."""
        found = [pd.factorize(key, sort=True, use_na_sentinel=False) for key in keys]
        cells, places = np.unique([codes for codes, _ in found], axis=1, return_inverse=True)
        levels = [labels[cell] for (_, labels), cell in zip(found, cells, strict=True)]
        labels = pd.MultiIndex.from_arrays(levels, names=[key.name for key in keys])
        members = sparse.csr_array((np.ones(places.size), (range(places.size), places.ravel())))
        return cls(labels if len(keys) > 1 else labels.get_level_values(0), members)

    @classmethod
    def side_by_side(cls, blocks: list[Self]) -> Self:
        """Take all the rows, and then the subgroups of each block, named with its column."""
        names = ["All rows"]
        for labels in (block.labels for block in blocks):
            prefix = "" if labels.name is None else f"{labels.name}: "
            names += [prefix + ("missing" if pd.isna(x) else str(x)) for x in labels]
        members = [np.ones((blocks[0].members.shape[0], 1)), *(block.members for block in blocks)]
        return cls(pd.Index(names), sparse.csr_array(sparse.hstack(members)))

    def shares(self, weights: Floats) -> sparse.csr_array:
        """Return each row's weight in each average."""
        return sparse.csr_array(self.members * weights[:, None] / (weights @ self.members))

    def pairs(self, contrast: Any) -> tuple[pd.Index, list[int], list[int]]:
        """Return the names of some differences, and the places of their first and second terms."""
        labels = self.labels.tolist()
        if contrast is True and len(labels) > 1:
            pairs = [(b, a) for a, b in itertools.combinations(range(len(labels)), 2)]
        elif isinstance(contrast, list | tuple) and [x in labels for x in contrast] == [True] * 2:
            pairs = [(labels.index(contrast[0]), labels.index(contrast[1]))]
        else:
            raise ValueError(
                "`contrast` must be True or a pair of subgroups, and needs at least two of those. "
                f"They are {listing(labels)}."
            )
        names = [f"{labels[first]} - {labels[second]}" for first, second in pairs]
        return pd.Index(names), [pair[0] for pair in pairs], [pair[1] for pair in pairs]


def read_keys(
    by: Any, bins: Any, table: pd.DataFrame, rows: Rows, groups: Collection[Any]
) -> list[pd.Series]:
    """Return the labels of each row. A named column of many numbers is cut, but for `groups`."""
    if isinstance(by, pd.DataFrame):
        by = [column for _, column in rows.pair(by, "by").items()]
    elif not isinstance(by, list | tuple) or (len(by) == len(table) and not _are_names(by, table)):
        by = [by]
    if not len(by):
        raise ValueError("`by` names no column.")
    keys, unused = [], set(bins) if isinstance(bins, Mapping) else set()
    for each in by:
        is_name = pd.api.types.is_scalar(each)
        key = column_of(table, each, "by") if is_name else read_column(each, "by", rows)
        key = key if is_name else key.rename(getattr(each, "name", None))
        unused.discard(key.name)
        own, dtype = bins.get(key.name) if isinstance(bins, Mapping) else bins, dtype_of(key)
        is_amount = dtype not in LABELS and key.name not in groups
        has_many = is_amount and key.nunique() > _MOST_VALUES
        if own is None and has_many and is_name:
            own = _USUAL_BINS
        if own is not None and (has_many or isinstance(bins, Mapping) or len(by) == 1):
            key = _cut(key, own)
        keys.append(as_labels(key) if dtype == "text" else key)
    if unused:
        raise ValueError(f"`bins` has {listing(unused)}, which `by` does not name.")
    return keys


def _are_names(by: Any, table: pd.DataFrame) -> bool:
    is_named = all(isinstance(x, str) and x in table.columns for x in by)
    return is_named and len(set(by)) == len(by)


def _cut(column: pd.Series, bins: Any) -> pd.Series:
    if dtype_of(column) in LABELS:
        raise ValueError(f"`bins` needs numbers or dates, but {column.name!r} has labels.")
    column = pd.to_numeric(column).astype(float) if dtype_of(column) == "number" else column
    if np.ndim(bins):
        places, edges = pd.cut(column, bins, labels=False, retbins=True, include_lowest=True)
    else:
        n_bins = check_integer("bins", bins, 1)
        places, edges = pd.qcut(column, n_bins, labels=False, retbins=True, duplicates="drop")
    spellings = ([_spell(x, digits) for x in edges] for digits in range(3, 18))
    texts = next(texts for texts in spellings if len(set(texts)) == len(texts))
    names = [f"{low} to {high}" for low, high in itertools.pairwise(texts)]
    codes = places.fillna(-1).astype(int)
    return pd.Series(pd.Categorical.from_codes(codes, names, True), column.index, name=column.name)


def _spell(edge: Any, digits: int) -> str:
    if isinstance(edge, pd.Timestamp | pd.Timedelta):
        return str(edge.date() if isinstance(edge, pd.Timestamp) and digits < 17 else edge)
    whole = len(f"{abs(edge):.0f}")
    return np.format_float_positional(edge, max(digits, whole), fractional=False, trim="-")
