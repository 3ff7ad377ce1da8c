"""What the data can tell of f on each row, from the sampler's record."""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import xarray as xr

from .._kernels.arrays import Codes, Floats, Integers
from .._mcmc.group_layout import Layout, Rivals
from .._mcmc.relevance import PARTS
from .statistics import own_statistics
from .trace import Fitted

_MOST_ROWS = 1000
_ENOUGH_GROUPS = 100
_DRAWS_TO_SORT = 40  # that give the rows' order in f


class Informed(NamedTuple):
    """A sample of the rows, among which the information of all the training rows is shared out."""

    codes: Codes
    times: float  # the rows that each stands for
    information: Floats  # (outputs, rows), or 0 if the trace has no record
    is_relative: bool  # whether only the differences between the outputs count
    rivals: Rivals | None  # an estimator's group effects

    @classmethod
    def of(cls, idata: xr.DataTree, fitted: Fitted, codes: Codes) -> Self:
        """Each draw has recorded one output's, in the rows of one fifth of that output's range."""
        rows, rivals = _sample_of_rows(idata, fitted, len(codes))
        some, few = fitted.imputed(codes[rows]), fitted.thinned(_DRAWS_TO_SORT)
        f = few.for_each_draw(lambda forest: few.predict(forest, some)).mean(axis=0)
        statistics = own_statistics(idata, fitted)
        parts, values, is_relative = (
            np.ravel(statistics.get(name, np.nan))
            for name in ("information_part", "information", "relative_outputs")
        )
        means = (
            pd.Series(*np.broadcast_arrays(values, parts))
            .groupby(level=0)
            .mean()
            .reindex(range(len(f) * PARTS))
        )
        table = pd.DataFrame(means.to_numpy().reshape(len(f), PARTS).T)
        sums = table.fillna(table.mean()).fillna(0.0).to_numpy().T
        sums = np.maximum(sums, 1e-3 * sums.max(axis=1, keepdims=True).clip(0))
        fifths = f.argsort(axis=1, kind="stable").argsort(axis=1) * PARTS // len(rows)
        information = np.take_along_axis(sums, fifths, axis=1) * PARTS / len(rows)
        return cls(
            some, len(codes) / len(rows), information, bool((is_relative == 1).any()), rivals
        )

    def counted(self, changes: Floats) -> Floats:
        """Return what the likelihood sees of some changes in f, as (..., outputs, rows)."""
        return changes - changes.mean(axis=-2, keepdims=True) if self.is_relative else changes

    def z_squared(self, changes: Floats) -> Floats:
        """Return the squared z-score of each change that has been `counted`."""
        if self.rivals:
            return self.rivals.z_squared(changes, self.information)
        return np.asarray(np.einsum("...on,...on,on->...", changes, changes, self.information))


def _sample_of_rows(
    idata: xr.DataTree, fitted: Fitted, n_rows: int
) -> tuple[Integers, Rivals | None]:
    """Among many groups, take the rows of some: a group's effect could explain a lone row."""
    order = np.random.default_rng(0).permutation(n_rows)
    data = idata["constant_data"].data_vars if "constant_data" in idata.children else {}
    layout = Layout.find(data, fitted.name)
    if not (layout and len(layout.places) == n_rows and "group_sd" in idata["posterior"]):
        return np.sort(order[:_MOST_ROWS]), None
    turns = pd.factorize(layout.places[order, layout.sizes.argmax()])[0]
    n_groups = max(_ENOUGH_GROUPS, np.sort(turns)[:_MOST_ROWS][-1] + 1)
    rows = np.sort(order[turns < n_groups][:_MOST_ROWS])
    sds = idata["posterior"]["group_sd"].median(("chain", "draw")).to_numpy()
    shares = [len(np.unique(own)) for own in layout.places[rows].T] / layout.sizes
    return rows, Rivals(layout.terms(rows), sds * np.sqrt(shares))  # each stands for several
