"""Which features act together.

A leaf is its value times a factor A in one feature, a factor B in another, and a factor in the
rest. The pair's interaction d is the sum over the leaves of that product, with A and B less their
means. Where the two are correlated, a product can also bend the curve of one of them alone, so what
a curve in each could do is taken out of d.

It is then judged as a feature's change in f is, but for one thing. Where f is known precisely, a
pair has many free shapes, and each picks up some noise. Under no interaction, that gives z² a mean
of at most twice the posterior variance of d in the same units, so that much is taken off.
"""

import functools
import math
from collections import Counter, defaultdict
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import linalg

from ..._data.correlation import curve_basis
from ..._data.schema import Schema
from ..._kernels.arrays import Codes, Fit, Floats, Integers
from ..._kernels.stored.products import products_of
from ..._kernels.stored.shuffle import Changes, sum_changes
from ..._kernels.stored.vector import StoredForest
from ..._mcmc.relevance import THRESHOLD, bounded_scores
from ..._validation import tail_of
from ..checks import warn_of_faults
from ..information import Informed
from ..substitutes import Groups, grouped
from ..trace import Fitted, find_ensemble, training_codes
from ..usage import read_usage

_MOST_DRAWS = 500
_EVEN = 0.5  # about the evenness of a product of two lines, which counts in full
_LEVELS = ["feature_1", "feature_2"]


def interactions(
    idata: xr.DataTree,
    var_name: str | None = None,
    *,
    X: Any = None,
    groups: Groups = "auto",
    ci_prob: float = 0.9,
) -> pd.DataFrame:
    """Return the pairs of features that act together, on the scale of f, strongest first.

    Effects that add up on the scale of f, such as a logit or a transformed y, do not interact here,
    though they may on the scale of the mean. It warns of faults as `inclusion` does.

    Parameters
    ----------
    idata : DataTree
    var_name : str, optional
        The ensemble. It may be left out where the model has one.
    X : table or array, optional
        The training table. Give it to get `relevance` and `share`.
    groups : mapping, "auto" or None
        As for `select`, where X is given. A set of substitutes goes by its most probable member.
    ci_prob : float
        The probability of the equal-tailed interval.

    Returns
    -------
    DataFrame
        Indexed by the pair, without the pairs that never share a branch or a product.

        - `prob` is the share of draws in which they do, and `count` the mean number of splits on
          one that lie below a split on the other. Useful features meet by chance, so neither of
          these is evidence of an interaction.
        - `relevance` is the probability that their interaction stands above the noise. It is NaN
          for a trace of an earlier version.
        - `share` is that interaction's share of the variance of f, between `share_low` and
          `share_high`. With several outputs it is the mean over them.

    Examples
    --------
    >>> list(pgp.interactions(idata))
    ['prob', 'count']
    >>> table = pgp.interactions(idata, X=X)
    >>> found = table[table["relevance"] >= 0.5]
    """
    tail, fitted = tail_of(ci_prob), find_ensemble(idata, var_name)
    found = grouped(idata, fitted, read_usage(fitted), None if X is None else groups)
    units = found.of_column, found.features
    table = _meetings(fitted, *units).sort_values(["prob", "count"], ascending=False)
    codes = training_codes(idata, fitted) if X is None else fitted.read(X)[0]
    if X is not None:
        warn_of_faults(idata, fitted)
    if codes is not None:
        measured = measure_pairs(idata, fitted, codes, tail, *units)
        table = table.join(measured).fillna(dict.fromkeys(measured.dropna(axis=1), 0.0))
        table = table.sort_values(["relevance", "share"], ascending=False, kind="stable")
    if X is None:
        return table[["prob", "count"]]
    return table.rename_axis(columns="on the scale of f")


def _meetings(fitted: Fitted, units: Integers, features: pd.Index) -> pd.DataFrame:
    names, of_column = features.tolist(), units.tolist()
    draws: Counter[tuple[int, int]] = Counter()
    meetings: Counter[tuple[int, int]] = Counter()
    for forest in fitted.forests():
        pairs = []
        above = {-1: frozenset[int]()}
        for node, (_, column, parent) in enumerate(forest.outline.tolist()):
            if column >= 0:
                own = of_column[column]
                pairs += [(min(own, other), max(own, other)) for other in above[parent] - {own}]
                above[node] = above[parent] | {own}
        meetings.update(pairs)
        draws.update(set(pairs))
    rows = [(names[a], names[b], draws[a, b], meetings[a, b]) for a, b in sorted(draws)]
    table = pd.DataFrame(rows, columns=[*_LEVELS, "prob", "count"])
    return table.set_index(_LEVELS) / np.prod(fitted.shape)


def measure_pairs(
    idata: xr.DataTree, fitted: Fitted, codes: Codes, tail: float, units: Integers, names: Any
) -> pd.DataFrame:
    """Return `relevance` and `share`. `units` has each column's place in `names`, or else -1."""
    labels, some = list(names), fitted.thinned(_MOST_DRAWS)
    pairs = _Pairs(informed := Informed.of(idata, fitted, codes), fitted.schema, units)
    n_draws, means = math.prod(some.shape), defaultdict[tuple[int, int], Any](float)
    found = defaultdict[tuple[int, int], Floats](lambda: np.zeros((4, n_draws)))
    for number, forest in enumerate(some.forests()):
        keys, changes, fit = pairs.of_draw(forest)
        sums = sum_changes(math.sqrt(2) * changes, fit)  # as large as a shuffle would make them
        for key, change, *own in zip(
            keys, changes, informed.z_squared(changes), *sums, strict=True
        ):
            means[key] += change / n_draws
            found[key][:, number] = own
    rows, unknown = [], 0.0 if informed.information.all() else np.nan
    for (a, b), values in found.items():
        z_squared, sums, shares = values[0], values[1:], values[1] / (2 * informed.information.size)
        variance = z_squared.mean() - informed.z_squared(means[a, b])
        n_moved = _EVEN * len(informed.codes) * pairs.own(a)[1] * pairs.own(b)[1]
        scores = bounded_scores(sums, n_moved, z_squared - 2 * variance, informed.times)
        ends = np.quantile(shares, [tail, 1 - tail])
        rows.append(
            (labels[a], labels[b], np.mean(scores > THRESHOLD) + unknown, shares.mean(), *ends)
        )
    table = pd.DataFrame(rows, columns=[*_LEVELS, "relevance", "share", "share_low", "share_high"])
    return (
        table.set_index(_LEVELS).astype(float).sort_values(["relevance", "share"], ascending=False)
    )


class _Pairs:
    """The interactions of each draw, on a sample of the rows."""

    def __init__(self, rows: Informed, schema: Schema, units: Integers) -> None:
        self._rows, self._schema, self._units = rows, schema, units
        self._codes, self._columns = rows.codes, np.ascontiguousarray(rows.codes.T)
        weights = rows.information + (not rows.information.all())
        self._roots = np.sqrt((weights / weights.sum(axis=1, keepdims=True)).sum(axis=0))
        self._curves = functools.lru_cache(1000)(self._curves_of)
        self.own = functools.cache(self._own_of)

    def _own_of(self, unit: int) -> tuple[Floats, float]:
        """Return a basis of one feature's curves, and how even a change in it can be at most."""
        columns = np.flatnonzero(self._units == unit)
        counts = np.unique(np.nan_to_num(self._codes[:, columns]), axis=0, return_counts=True)[1]
        differ = 1 - counts @ counts / counts.sum() ** 2
        return curve_basis(self._codes, self._schema, columns), min(2 * differ, 1.0)

    def _curves_of(self, first: int, second: int) -> Floats:
        both = np.hstack([self.own(first)[0], self.own(second)[0]])
        return np.asarray(linalg.orth(self._roots[:, None] * both, 1e-8))

    def of_draw(self, forest: StoredForest) -> tuple[list[tuple[int, int]], Changes, Fit]:
        """Return a draw's pairs, their interactions, and f but for a constant."""
        leaves, n_rows = products_of(forest), len(self._codes)
        labels, fit = leaves.labels(self._units), leaves.total(self._columns)
        leaf, a, b = np.nonzero((labels[:, :, None] >= 0) & (labels[:, :, None] < labels[:, None]))
        if not len(leaf):
            return [], np.zeros((0, *fit.shape)), fit
        *ends, leaf = np.unique([labels[leaf, a], labels[leaf, b], leaf], axis=1)
        pairs, places = np.unique(ends, axis=1, return_inverse=True)
        using, rows = leaves.of_leaves(leaf), np.arange(n_rows)
        first, second = (labels[leaf] == end[:, None] for end in ends)
        products = using.factor(~first & ~second).weights(self._columns, rows)
        for steps in (first, second):
            factor = using.factor(steps).weights(self._columns, rows)
            products *= factor - factor.mean(axis=1, keepdims=True)
        starts = np.flatnonzero(np.diff(places.ravel(), prepend=-1))
        changes = np.add.reduceat(using.values.T[..., None] * products[:, None], starts)
        keys = list(zip(*pairs.tolist(), strict=True))
        for change, key in zip(changes, keys, strict=True):
            curves = self._curves(*key)
            change -= (change * self._roots) @ curves @ curves.T / self._roots
        return keys, np.ascontiguousarray(self._rows.counted(changes)), self._rows.counted(fit)
