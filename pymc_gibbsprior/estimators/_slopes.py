"""A column whose effect varies by group."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from .._data.tables import Dtype, as_labels, dtype_of, to_floats
from .._kernels.arrays import Floats
from ._inputs import LABELS

_DAY = 86_400e6  # microseconds


@dataclass(frozen=True)
class Slope:
    """It multiplies the column less its mean. Dates and durations are in days."""

    column: Any
    dtype: Dtype
    labels: tuple[Any, ...]  # the two of a column that has labels, which count as 0 and 1
    center: float = 0.0
    span: float = 1.0  # a usual change in the column: two sds, or from one value to the other

    @classmethod
    def learn(cls, column: pd.Series) -> Self | None:
        """Return None for a column of more than two labels, which has no slope."""
        dtype, labels = dtype_of(column), ()
        is_labels = dtype in LABELS
        if is_labels and len(labels := tuple(as_labels(column).dropna().unique())) > 2:
            return None
        values = pd.Series(cls(column.name, dtype, labels)._read(column))
        span = values.max() - values.min() if values.nunique() == 2 else 2 * values.std()
        return cls(column.name, dtype, labels, values.mean(), span)

    def values(self, table: pd.DataFrame) -> Floats:
        """Return what it multiplies. A missing value or a new label counts as the mean."""
        return np.nan_to_num(self._read(table[self.column]) - self.center)

    def _read(self, column: pd.Series) -> Floats:
        if self.labels:
            places = {label: place for place, label in enumerate(self.labels)}
            return np.asarray(as_labels(column).map(places), float)
        return to_floats(column, self.dtype) / (1.0 if self.dtype == "number" else _DAY)
