"""Columns that no split can tell apart."""

from collections import defaultdict

import numpy as np
import pandas as pd
from scipy import stats

from .._kernels.arrays import Codes, Floats
from .._validation import listing, warn
from .schema import Schema

_CHUNK = 2**22  # values that are held at once


def find_copies(codes: Codes, schema: Schema) -> list[list[int]]:
    """List the sets of features whose single columns put the rows in one order, or its reverse.

    Categories are copies if they part the rows alike.
    """
    of_column, columns = schema.features.of_column, schema.encoding.columns
    single = np.flatnonzero(np.bincount(of_column)[of_column] == 1)
    weights = np.random.default_rng(0).integers(1, 2**30, len(codes) - 1).astype(float)

    def values_of(j: int) -> Floats:
        values = codes[:, j]
        return 1.0 * pd.factorize(values)[0] if columns[j].is_unordered else values

    alike = defaultdict(list)
    for part in np.array_split(single, len(single) * len(codes) // _CHUNK + 1):
        table = np.array([values_of(j) for j in part.tolist()]).reshape(len(part), len(codes))
        signs = (table[:, 1:] > table[:, :-1]) - 1.0 * (table[:, 1:] < table[:, :-1])
        for j, mark in zip(part.tolist(), np.abs(signs @ weights).tolist(), strict=True):
            alike[mark].append(j)
    found = defaultdict(list)
    for j in (j for mark, each in alike.items() if mark and len(each) > 1 for j in each):
        orders = (stats.rankdata(sign * values_of(j), nan_policy="omit") for sign in (1, -1))
        found[min(np.nan_to_num(order).tobytes() for order in orders)].append(int(of_column[j]))
    return [features for features in found.values() if len(features) > 1]


def warn_of_copies(codes: Codes, schema: Schema, is_candidate: np.ndarray) -> None:
    """Name the first few sets. An included feature is not up for selection, so it is left out."""
    usable = set(schema.features.of_column[is_candidate].tolist()) - set(schema.included)
    sets = (
        [schema.features.names[j] for j in s if j in usable] for s in find_copies(codes, schema)
    )
    if named := [listing(each) for each in sets if len(each) > 1]:
        more = f"; and {len(named) - 3} more sets" * (len(named) > 3)
        warn(
            "Some columns of X are copies, which put the rows in the same order: "
            f"{'; '.join(named[:3])}{more}. The data cannot tell copies "
            "apart, so each set is selected as one finding. Keep one column of each to end this "
            "warning."
        )
