"""Each row's expected treatment, known or estimated, and which rows lack a counterpart.

It has a column for each contrast: the probability of that arm, or the expected dose.
"""

import contextlib
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from .._data.columns import Rows, as_numbers, refuse_rows
from .._data.tables import as_labels, dtype_of, tidy_label, to_floats
from .._kernels.arrays import Floats
from .._validation import listing, warn
from ._groups import Grouping, Groups
from ._inputs import LABELS, Mask, column_of, read_column
from ._predictors import GibbsClassifier, GibbsRegressor
from ._treatment import Treatment

type Fit = GibbsClassifier | GibbsRegressor

_RARE = 0.1  # the odds of another arm
_LEAST_SPREAD, _DOSE_BINS = 0.05, 10  # of a dose's variance, among rows that expect about the same
_SURPRISE = 10.0  # in log-likelihood, by which a known propensity may fit worse than a constant
_MOST_LEVELS = 10  # of a column, whose shares describe a cluster
_ROUNDING = 0.02  # in a sum of probabilities


def read_known(
    propensity: Any, treatment: Treatment, table: pd.DataFrame, rows: Rows
) -> tuple[Floats, list[str]]:
    """Return a known propensity, and the columns of X that hold it."""
    arms, parts = treatment.arms, [propensity]
    is_by_arm = isinstance(propensity, Mapping) or np.shape(propensity)[1:] > (1,)
    if arms and (is_by_arm or len(arms) > 2):
        keyed = propensity.items() if isinstance(propensity, Mapping | pd.DataFrame) else ()
        given = {tidy_label(arm): part for arm, part in keyed}
        if isinstance(propensity, float):
            given = dict.fromkeys(arms, propensity)
        if set(given) != set(arms):
            raise ValueError(
                "`propensity` must be a dict or a DataFrame with the probability of each of the "
                f"arms {listing(arms, len(arms))}."
            )
        parts = [given[arm] for arm in arms]

    def read(part: Any) -> Floats:
        if isinstance(part, str):
            part = column_of(table, part, "propensity")
        part = np.full(len(table), part) if np.isscalar(part) else part
        values = as_numbers(column := read_column(part, "propensity", rows), "`propensity`")
        is_outside = ((values <= 0) | (values >= 1)) & bool(arms)
        advice = "Give probabilities, and drop the rows that could have had only one arm."
        refuse_rows(column, is_outside, "`propensity` is not between 0 and 1", advice)
        return values

    values = np.column_stack([read(part) for part in parts])
    if len(parts) > 1:
        is_off = np.abs(values.sum(axis=1) - 1) > _ROUNDING
        fault = "The probabilities in `propensity` do not add up to 1"
        refuse_rows(table.iloc[:, 0], is_off, fault, "Give each arm its own.")
        values = (values / values.sum(axis=1, keepdims=True))[:, 1:]
    return values, [part for part in parts if isinstance(part, str)]


def warn_if_contradicted(known: Floats, treatment: Treatment, n_units: int) -> None:
    """A propensity that predicts the arms worse than their shares do is seldom the true one."""
    if treatment.arms:
        own = treatment.values.astype(int)
        ratios = _shares(treatment)[own] / with_control(known)[np.arange(len(own)), own]
        if n_units * np.log(ratios).mean() > _SURPRISE:
            warn(
                "`propensity` does not fit `treatment`: the arms' overall shares predict it far "
                "better. With two arms it must be the probability of the treated one."
            )


def treated_whole(table: pd.DataFrame, groups: Groups, name: str) -> Grouping | None:
    """Return the largest clusters within which the treatment, in the column `name`, is constant."""
    whole = (each for each in groups.intercepts if not each.varies(table, name))
    return min(whole, key=lambda each: len(each.levels), default=None)


def estimate(
    table: pd.DataFrame,
    treatment: Treatment,
    groups: Groups,
    clusters: Grouping | None,
    weights: Floats,
    **settings: Any,
) -> tuple[Floats, Fit | None]:
    """Return the expected treatment, and a fit that gives it for new rows, if there is one.

    Clusters that were treated whole count as one row each, which holds their means. With so few
    rows, a fit of chance patterns ranks the clusters by their own treatment, and the baseline could
    then stand in for the effect. So their propensity is constant unless some feature is selected.
    """
    values, places, kept = treatment.values, np.arange(len(table)), groups.intercepts
    if clusters:
        places = clusters.places(table)
        kept = [each for each in kept if _holds_clusters(each, clusters, table)]
        values, weights = values[np.unique(places, return_index=True)[1]], np.ones(places.max() + 1)
        constant = np.tile(treatment.columns(values).mean(axis=0), (len(places), 1))
        labels = list(dict.fromkeys(name for each in kept for name in each.columns))
        table = _describe(table, places, groups.columns, labels)
        if not (table.drop(columns=labels).nunique() > 1).any():
            return constant, None
    settings |= {"group": [each.argument for each in kept], "weights_are": "counts"}
    fit = (
        GibbsClassifier(**settings)
        if treatment.arms
        else GibbsRegressor(family="normal", **settings)
    )
    with warnings.catch_warnings(action="ignore") if clusters else contextlib.nullcontext():
        fit._fit(table, values, weights)  # unchecked, since only its mean is used
    if clusters is None:
        return expected_by(fit, table), fit
    return expected_by(fit, table)[places] if fit.get_support().any() else constant, None


def expected_by(fit: Fit, table: pd.DataFrame) -> Floats:
    """Return the expected treatment of some rows."""
    is_dose = isinstance(fit, GibbsRegressor)
    return fit.predict(table)[:, None] if is_dose else fit.predict_proba(table)[:, 1:]


def _holds_clusters(grouping: Grouping, clusters: Grouping, table: pd.DataFrame) -> bool:
    is_coarser = len(grouping.levels) < len(clusters.levels)
    return is_coarser and not any(clusters.varies(table, name) for name in grouping.columns)


def _describe(table: pd.DataFrame, places: Any, groups: list[Any], kept: list[Any]) -> pd.DataFrame:
    """Return a row for each cluster, with its means of numbers and its shares of labels."""
    parts = [table[kept].groupby(places).first()]
    for name, column in table.drop(columns=groups).items():
        if (dtype := dtype_of(column)) in LABELS:
            labels = as_labels(column)
            commonest = labels.value_counts().index[:_MOST_LEVELS]
            values = {f"{name}={x}": labels.eq(x).to_numpy() for x in commonest}
        else:
            values = {f"{name} (mean)": to_floats(column, dtype)}
        parts.append(pd.DataFrame(values, range(len(table))).groupby(places).mean())
    return pd.concat(parts, axis=1)


def with_control(expected: Floats) -> Floats:
    """Return the probabilities of all the arms."""
    return np.column_stack([1 - expected.sum(axis=1), expected]).clip(1e-300)


def _shares(treatment: Treatment) -> Floats:
    return np.bincount(treatment.values.astype(int)) / len(treatment.values)


def find_unmatched(treatment: Treatment, expected: Floats, new: Floats | None = None) -> Mask:
    """Mark the rows whose like is rare in another arm, and not just as that arm is small.

    Under a dose, mark those whose like all get about the same dose. With `new`, it is of the rows
    that have that expected treatment, each in its likeliest arm.
    """
    if not treatment.arms:
        edges = np.quantile(expected, np.linspace(0, 1, _DOSE_BINS + 1)[1:-1])
        squares = pd.Series((treatment.values - expected[:, 0]) ** 2)
        spreads = squares.groupby(np.searchsorted(edges, expected[:, 0])).mean()
        bins = np.searchsorted(edges, (expected if new is None else new)[:, 0])
        return np.asarray(spreads.reindex(bins) < _LEAST_SPREAD * treatment.values.var())
    chances, shares = with_control(expected if new is None else new), _shares(treatment)
    own = treatment.values.astype(int) if new is None else chances.argmax(axis=1)
    odds = chances / chances[np.arange(len(own)), own, None]
    return np.asarray((odds < _RARE * np.minimum(shares / shares[own, None], 1)).any(axis=1))
