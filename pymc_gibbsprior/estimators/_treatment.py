"""Reading a treatment: two arms, several, or a dose."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from .._data.columns import as_numbers, refuse_rows
from .._data.tables import Label, as_labels, dtype_of, tidy_label
from .._data.text import warn_of_near_copies
from .._kernels.arrays import Floats
from .._validation import check_flags, listing

MOST_ARMS = 10


@dataclass(frozen=True)
class Treatment:
    """Each arm but the control has a contrast with it. A dose has no arms, and one contrast."""

    arms: list[Label]  # the control first
    values: Floats  # each row's place in those, or its dose

    @classmethod
    def read(cls, column: pd.Series, control: Any, dose: bool | None) -> Self:
        """Take numbers as a dose if they are too many for arms, unless `dose` says otherwise."""
        check_flags(dose=dose or False)
        labels = as_labels(column)
        refuse_rows(labels, labels.isna(), "`treatment` is missing")
        if (n_labels := labels.nunique()) < 2:
            raise ValueError("`treatment` must have both treated and untreated rows.")
        if dose and control is not None:
            raise ValueError("A dose has no arms, so give `control` or dose=True, but not both.")
        if dose is None and control is None:
            dose = n_labels > MOST_ARMS and dtype_of(column) == "number"
        if dose:
            return cls([], as_numbers(column, "A dose"))
        if n_labels > MOST_ARMS:
            raise ValueError(
                f"`treatment` has {n_labels:,} labels, and the limit is {MOST_ARMS} arms. Join "
                "some of them or, for a dose, give numbers and leave `control` out."
            )
        warn_of_near_copies("treatment", labels.unique().tolist())
        is_alone = ~labels.duplicated(keep=False)
        advice = "Correct or drop such rows or, if the values are amounts, pass dose=True."
        fault = f"`treatment` has values that no other row has ({listing(labels[is_alone])})"
        refuse_rows(labels, is_alone, fault, advice)
        arms = _arms_in_order(column, control)
        return cls(arms, np.array([arms.index(label) for label in labels], float))

    @property
    def contrasts(self) -> list[str]:
        """Their names."""
        return [f"{arm} - {self.arms[0]}" for arm in self.arms[1:]] or ["dose"]

    @property
    def span(self) -> float:
        """A usual change in it: from one arm to another, or two sds of a dose."""
        return 1.0 if self.arms else 2 * float(self.values.std())

    def columns(self, values: Any = None) -> Floats:
        """Return an indicator of each arm but the control, or the dose, along a last axis."""
        values = np.asarray(self.values if values is None else values, float)[..., None]
        return np.asarray(values == np.arange(1, len(self.arms)) if self.arms else values, float)

    def standardised(self, values: Any = None) -> Floats:
        """Return those columns less their means, over the span."""
        return np.asarray((self.columns(values) - self.columns().mean(axis=0)) / self.span)

    def as_column(self, values: Floats) -> Any:
        """Return what a table holds for some values."""
        return pd.Categorical.from_codes(values.astype(int), self.arms) if self.arms else values


def _arms_in_order(column: pd.Series, control: Any) -> list[Label]:
    """Two arms need a stated control, since their effect has no label to show its sign."""
    is_sorted = pd.factorize(column, sort=True)[0].argsort(kind="stable")
    arms = as_labels(column).iloc[is_sorted].unique().tolist()
    if control is None and set(arms) == {0, 1}:
        return sorted(arms)
    if control is None and (len(arms) > 2 or dtype_of(column) == "ordered"):
        return list(arms)
    if control is None or tidy_label(control) not in arms:
        fault = "" if control is None else f", but not {control!r}"
        raise ValueError(
            f"`treatment` has the labels {listing(arms, MOST_ARMS)}{fault}. Name the untreated "
            "arm, as in GibbsCausal(control=...)."
        )
    return sorted(arms, key=lambda arm: arm != tidy_label(control))
