"""What `GibbsRegressor` does only for survival: its curves, and two figures."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from arviz_plots import PlotCollection
from numpy.typing import NDArray
from sklearn.utils import check_scalar
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .._data import tables
from .._data.times import Times, kaplan_meier
from .._kernels.arrays import Floats
from .._plots.figure import COLORS
from .._plots.survival import Arm, Seen, draw_calibration, draw_curves
from .._posterior.transformation import read_horizons
from ._base import Estimator
from ._inputs import Mask, check_prob, column_of, read_weights
from ._regression import thinned
from ._survival import SurvivalRegression
from ._times import read_times

_MOST_CURVES = len(COLORS)
_POINTS = 60  # of a curve in a figure, beside twenty among the events
_FEWEST_ROWS = 10  # for a Kaplan-Meier estimate


def _is_survival(estimator: Any) -> bool:
    if estimator.family != "survival":
        raise AttributeError("This method needs GibbsRegressor(family='survival').")
    return True


class SurvivalMethods(Estimator):
    """Under late entry, survival is that of those who reach the first entry, or a time `given`."""

    @property
    def _survival(self) -> SurvivalRegression:
        check_is_fitted(self)
        assert isinstance(self._design, SurvivalRegression)
        return self._design

    @available_if(_is_survival)  # type: ignore[untyped-decorator]
    def predict_survival(
        self,
        X: Any,
        times: Any,
        *,
        prob: float | None = None,
        given: float | None = None,
        average: bool = False,
    ) -> Any:
        """Return each row's chance of no event by each time, as (rows, times).

        It warns of a time after the end of the follow-up.

        Parameters
        ----------
        X : table or array
        times : float or array-like
            In the units of y.
        prob : float, optional
            With this, it returns three arrays: the means, and the two ends of their intervals.
        given : float, optional
            A time that each row is known to have reached. By default it is the first time of entry.
        average : bool
            If True, the result has one row: the mean curve of the rows of X.
        """
        ends = None if prob is None else check_prob(prob)
        table = self._read(X)[0]
        parts = self._survival.curves(self.idata_, table, times, given)
        if average:
            parts = iter(
                [np.asarray(sum(x.sum(axis=1, keepdims=True) for x in parts)) / len(table)]
            )
        if ends is None:
            return np.concatenate([x.mean(axis=0) for x in parts])
        return tuple(np.hstack([[x.mean(axis=0), *np.quantile(x, ends, axis=0)] for x in parts]))

    @available_if(_is_survival)  # type: ignore[untyped-decorator]
    def predict_survival_function(self, X: Any) -> NDArray[Any]:
        """Return each row's curve as a function of time, as scikit-survival's scorers take it."""
        table, curves, idata = self._read(X)[0], self._survival.curves, self.idata_

        @functools.lru_cache(1)
        def of_all(*times: float) -> Floats:
            return np.concatenate([x.mean(axis=0) for x in curves(idata, table, times, None)])

        def of_row(row: int) -> Callable[[Any], Floats]:
            return lambda times: of_all(*np.ravel(times))[row].reshape(np.shape(times))

        return np.array([of_row(row) for row in range(len(table))])

    @available_if(_is_survival)  # type: ignore[untyped-decorator]
    def plot_survival(
        self,
        profiles: Any = None,
        *,
        prob: float = 0.9,
        given: float | None = None,
        backend: str | None = None,
        **options: Any,
    ) -> PlotCollection:
        """Draw adjusted curves with their bands, over Kaplan-Meier's and the numbers at risk.

        A curve is the mean over the training rows, with some columns set to a profile's values.
        Its Kaplan-Meier curve is of the rows that have those values, if there are ten. That one is
        not adjusted, so the two differ where the other columns differ between the arms.

        Parameters
        ----------
        profiles : name, or table, optional
            A column of X, for a curve for each of its values. Or a table or dict with some columns
            of X, and a row for each curve. By default there is one curve, of all the rows.
        prob : float
            The probability of the bands.
        given : float, optional
            As for `predict_survival`.
        backend, **options
            As for [`plot_partial_dependence`][pymc_gibbsprior.plot_partial_dependence].
        """
        design, tail = self._survival, check_prob(prob)[0]
        times, rows = design.family.times, design.spread_rows(self.idata_)
        start, end = times.follow_up
        start = start if given is None else read_horizons(given, (start, end)).item()
        grid = np.unique(
            np.r_[
                np.linspace(start, end, _POINTS), np.quantile(times.events, np.linspace(0, 1, 21))
            ].clip(start)
        )

        def seen_in(is_own: Mask) -> Seen:
            return Seen(own := times.take(is_own), kaplan_meier(own, design.weights[is_own], start))

        arms = []
        for label, profile in _read_profiles(profiles, design.table).items():
            changed, is_own = rows.copy(), np.ones(len(design.table), bool)
            for name, value in profile.items():
                changed[name] = value
                labels = tables.as_labels(design.table[name])
                is_own &= np.asarray(labels.isna() if pd.isna(value) else labels.isin([value]))
            parts = design.curves(thinned(self.idata_), changed, grid, start)
            draws = sum(x.sum(axis=1) for x in parts) / len(rows)
            has_rows = is_own.sum() >= _FEWEST_ROWS
            arms.append(Arm(label, np.asarray(draws), seen_in(is_own) if has_rows else None))
        return draw_curves(grid, arms, seen_in(design.weights > 0), tail, backend, options)

    @available_if(_is_survival)  # type: ignore[untyped-decorator]
    def plot_calibration(
        self,
        X: Any,
        y: Any,
        time: float | None = None,
        *,
        bins: int = 5,
        prob: float = 0.9,
        sample_weight: Any = None,
        backend: str | None = None,
        **options: Any,
    ) -> PlotCollection:
        """Draw the survival that was seen at a time against the one that is predicted.

        The rows are sorted by their predictions into equal bins, and each bin gets Kaplan-Meier's
        estimate with its interval. Rows that the fit has not seen make the fairest test.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`.
        time : float, optional
            By default, the time that `summary` is about.
        bins : int
            There are fewer if a bin would have under ten rows, or if predictions are tied.
        prob : float
            The probability of the intervals. Under interval censoring there are none.
        backend, **options
            As for `plot_survival`.
        """
        check_prob(prob)
        check_scalar(bins, "bins", (int, np.integer), min_val=1)
        time = self._survival.family.horizon(None) if time is None else time
        table, rows = self._read(X)
        times, start = read_times(y, rows), self._survival.family.times.follow_up[0]
        weights = read_weights(sample_weight, rows, getattr(self, "weights_are", "relative"))
        [predicted] = self.predict_survival(table, [time]).T
        levels = np.linspace(0, 1, np.clip(len(table) // _FEWEST_ROWS, 1, bins) + 1)[1:-1]
        places = np.searchsorted(np.quantile(predicted, levels), predicted)
        points = []
        for is_own in ((places == k) & (weights > 0) for k in np.unique(places[weights > 0])):
            seen = kaplan_meier(own := times.take(is_own), weights[is_own], start)
            [estimate] = seen.at(np.array([time]), prob).T
            if own.follow_up[1] >= time or not estimate[0]:
                points.append([np.average(predicted[is_own], weights=weights[is_own]), *estimate])
        if not points:
            raise ValueError(f"No row of y was followed up to the time {time:.4g}.")
        return draw_calibration(np.array(points), predicted, time, prob, backend, options)


def _read_profiles(profiles: Any, table: pd.DataFrame) -> dict[str, dict[Any, Any]]:
    """Return the values that each curve sets, by its label."""
    if profiles is None:
        return {"all rows": {}}
    if pd.api.types.is_scalar(profiles):
        column = column_of(table, profiles, "profiles")
        profiles = {column.name: column.drop_duplicates().sort_values().tolist()}
    if isinstance(profiles, Mapping) and any(map(pd.api.types.is_list_like, profiles.values())):
        profiles = pd.DataFrame(profiles)
    chosen = tables.read_table(profiles, "profiles")
    names = [column_of(table, name, "profiles").name for name in chosen]
    if len(chosen) > _MOST_CURVES:
        example = {names[0]: chosen.iloc[[0, -1], 0].tolist()}
        raise ValueError(
            f"That would be {len(chosen)} curves, and a figure has room for {_MOST_CURVES}. Choose "
            f"the values, as in plot_survival({example})."
        )
    found = {}
    for label, row in zip(chosen.index, chosen.to_dict("records"), strict=True):
        shown = (f"{k} = {v:g}" if isinstance(v, float) else f"{k} = {v}" for k, v in row.items())
        is_named = isinstance(label, str) or len(row) > 3
        found[str(label) if is_named else ", ".join(shown)] = row
    return found


def concordance(predicted: Floats, times: Times, weights: Floats) -> float:
    """Return Harrell's, over the pairs where one row had its event while the other was at risk."""
    signs = total = 0.0
    is_open = times.lower < times.upper
    for i in np.flatnonzero(np.isfinite(times.upper)):
        time = times.upper[i]
        is_later = (times.lower > time) | ((times.lower == time) & is_open)
        pairs = weights[i] * weights * (is_later & ((times.entry < time) | (times.entry == 0)))
        signs += pairs @ np.sign(predicted - predicted[i])
        total += pairs.sum()
    return (1 + signs / total) / 2 if total else np.nan
