"""`GibbsRegressor` and `GibbsClassifier`."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_is_fitted

import pymc_gibbsprior as pgp

from .._data.columns import Rows, as_numbers, refuse_rows
from .._data.tables import as_label, as_labels
from .._kernels.arrays import Floats
from .._validation import listing
from ._base import Estimator, ensemble_of
from ._classes import read_classes
from ._families import Classes
from ._family import Family
from ._findings import findings
from ._groups import Groups, even_levels
from ._inputs import Mask, check_prob, column_of, read_column, read_table, read_weights
from ._problems import relevance_of, unchecked
from ._regression import DRAWS, Regression
from ._responses import read_numbers
from ._summary import Summary, intervals
from ._survival import Survival, SurvivalRegression
from ._survival_methods import SurvivalMethods, concordance
from ._times import read_times
from ._tools import is_asked_for_risk


@dataclass(kw_only=True, eq=False, repr=False)
class _Predictor(Estimator):
    """An estimator whose model is a `Regression`."""

    group: Any = None
    slopes: Any = None
    weights_are: str = "relative"
    monotone: Mapping[Any, int] | None = None
    include: Any = None
    learner: str = "auto"
    m: int | None = None
    prior: pgp.GibbsPrior | None = None

    def _response(self, y: Any, rows: Rows, is_kept: Mask) -> tuple[Family, NDArray[Any]]:
        raise NotImplementedError

    def _fit(self, X: Any, y: Any, sample_weight: Any, exposure: Hashable | None = None) -> None:
        settings = self._settings(self.random_state)
        table, rows = read_table(X)
        weights = read_weights(sample_weight, rows, self.weights_are)
        family, values = self._response(y, rows, is_kept := weights > 0)
        table = table[is_kept].copy()
        if exposure is not None:
            exposure = as_label(column_of(table, exposure, "exposure").name)
        options = {"m": self.m, "prior": self.prior, "include": self.include}
        ensemble = ensemble_of(self.learner, self.monotone, **options)
        groups = Groups.learn(table, self.group, self.slopes)
        design: type[Regression] = (
            SurvivalRegression if isinstance(family, Survival) else Regression
        )
        regression = design(table, family, values, groups, exposure, weights[is_kept], ensemble)
        self._sample(regression, settings, table.columns, getattr(y, "name", None))
        self._regression, self.m_ = regression, self._m

    def _mean_over_draws(self, table: pd.DataFrame, function: Callable[..., Any]) -> Floats:
        return self._regression.by_row(
            self.idata_, table, lambda eta, **draws: function(eta, **draws).mean(DRAWS)
        )

    def summary(self, prob: float = 0.9, *, time: float | None = None) -> Summary:
        """Return the findings, to be printed.

        `summary["effects"]` has each feature's relevance and [contrasts][pymc_gibbsprior.effects],
        and `summary["variance"]` the shares of f, of each grouping and of the rows. With the family
        "auto", `summary["noise"]` has the noise at some values of y. Where there are any,
        `summary["substitutes"]` has the sets that stand for each other, `summary["pairs"]` the
        pairs that act together, and `summary["spread"]` the features that carry a signal which none
        holds alone. Only selected features are printed. Effects are computed for those or for the
        first 20, and for a column's 20 commonest levels. `problems` lists the
        reasons not to trust them, and `is_reliable` says that there are none.

        For survival, the effects are on the mean up to a `time`, at which by default about a fifth
        of the rows are still followed. `summary["survival"]` has them on survival at that time, and
        `summary["crossing"]` the probability that each reverses.
        """
        check_is_fitted(self)
        check_prob(prob)
        regression, options = self._regression, {} if time is None else {"time": time}
        if options and not isinstance(regression, SurvivalRegression):
            raise ValueError("`time` needs the family 'survival'.")
        selection = relevance_of(regression, self.idata_)
        relevance = selection.probabilities.mean.rename("relevance")
        found, shares = regression.effects(self.idata_, prob, selection, **options), {}
        for name, (caption, table) in found.items():
            if "from" in table:  # in the order of relevance
                table = relevance.reset_index().merge(table, "left").set_index("feature")
                found[name] = caption, table if name == "effects" else table.iloc[:, 1:]
        if len(parts := regression.variances(self.idata_)) > 1:
            shares = {name: np.asarray(part / sum(parts.values())) for name, part in parts.items()}
            caption = "Shares of the variance, on the scale of f"
            caption += ", leaving out the noise" * ("rows" not in parts)
            found["variance"] = caption, intervals(shares, prob)
        share = shares["f"].mean() if "rows" in shares else None
        found |= regression.learned(self.idata_, prob)
        further = findings(
            self.idata_, regression.selectors(self.idata_), regression.table, selection, prob, share
        )
        found = {"effects": found["effects"]} | further | found
        return Summary.of(found, relevance, self._problems() + unchecked(self.idata_))


@dataclass(kw_only=True, eq=False, repr=False)
class GibbsRegressor(RegressorMixin, SurvivalMethods, _Predictor):  # type: ignore[misc]
    """Regression with variable selection, for numbers, counts and censored times.

    Parameters
    ----------
    family : str or Family
        "auto" learns a transformation under which y is normal, as `TransformedNormal` does, and
        "heteroscedastic" adds a second ensemble for the sd of the noise. The others are "normal",
        "student_t", "poisson", "negative_binomial" and "survival". The y of the last has the time
        and whether it ended in an event, in either order, or else the columns "lower" and "upper".
        Either may have a time of entry too. For another likelihood, pass a
        [`Family`][pymc_gibbsprior.estimators.Family]. "auto" takes a y with two values as normal,
        though `GibbsClassifier` suits that better.
    group : name or list of names, optional
        Columns of X that get random intercepts, and are no candidates. Several are crossed, or
        nested if their labels are. "school/class" nests classes whose labels recur in each school.
    slopes : name or list of names, optional
        Columns of X whose effect varies by group. They stay candidates, for the shared effect.
    exposure : name, optional
        For counts, the column of X that multiplies the rate. It is no candidate.
    weights_are : {"relative", "counts"}
        What `sample_weight` holds. Relative weights, such as those of a survey or of balanced
        classes, may have any scale, and add no information. Counts say how many cases a row is.
    monotone, include, prior
        As for `GibbsMARS`.
    m : int, optional
        The number of learners. By default it is 50, or up to 200 trees for a strong signal.
    learner : {"auto", "trees", "products"}
        `GibbsBART` or `GibbsMARS`. "auto" takes trees, unless there is a `monotone`.
    draws : int or "auto"
        The draws of each chain. "auto" samples until another seed would repeat the selection and
        the effects, with more trees or chains if need be, up to a cap on the work.
    tune : int, optional
        The draws of tuning: by default 500 with "auto", and otherwise 1000.
    chains : int
        The chains to start with.
    random_state, n_jobs
        As in scikit-learn. `n_jobs=-1` runs the chains on all cores, with the same result.
    verbose : bool
        A terminal or a notebook always shows the progress. With True, it also goes to a file.

    Attributes
    ----------
    model_ : Model
        Its ensemble is "mu", and its observed variable "y".
    idata_ : DataTree
        The trace, without f on the rows, which `predict` reproduces.
    m_ : int
        The number of learners that the fit has.

    Examples
    --------
    >>> fit = GibbsRegressor(group="site").fit(X, y)
    >>> fit.get_support().tolist()
    [True, False, False]
    >>> fit.predict_interval(X.head(3)).shape
    (3, 2)
    """

    family: str | Family = "auto"
    exposure: Hashable | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Sample the posterior, and warn of any reason not to trust it."""
        self._fit(X, y, sample_weight, self.exposure)
        self._warn_of_problems()
        return self

    def _response(self, y: Any, rows: Rows, is_kept: Mask) -> tuple[Family, NDArray[Any]]:
        return read_numbers(self.family, self.exposure, y, rows, is_kept)

    def predict(self, X: Any) -> Floats:
        """Return each row's posterior mean of y. That of a time is restricted to the follow-up.

        scikit-survival's scorers take a prediction to be a risk, so they are given its negative.
        """
        means = self._mean_over_draws(self._read(X)[0], self._regression.family.mean)
        return -means if is_asked_for_risk() else means

    def predict_interval(self, X: Any, prob: float = 0.9) -> Floats:
        """Return equal-tailed intervals of y itself, as (rows, 2). A new group's are wider.

        A time is not extrapolated: an end of its interval is infinite if it is after the follow-up.
        """
        (table, _), ends = self._read(X), check_prob(prob)
        levels = even_levels(xr.DataArray(self.idata_["posterior"]["mu_size"]), seed=1)

        def interval(eta: xr.DataArray, **draws: Any) -> xr.DataArray:
            y = self._regression.family.simulate(levels, eta, **draws)
            return xr.DataArray(y.quantile(ends, DRAWS, method="inverted_cdf", skipna=False))

        return self._regression.by_row(self.idata_, table, interval)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R² or, for survival, Harrell's concordance. Rows are paired as in `fit`."""
        table, rows = self._read(X)
        predicted, weights = self.predict(table), read_weights(sample_weight, rows, "counts")
        if not isinstance(self._regression.family, Survival):
            values = as_numbers(read_column(y, "y", rows), "y")
            return float(r2_score(values, predicted, sample_weight=weights))
        return concordance(predicted, read_times(y, rows), weights)


@dataclass(kw_only=True, eq=False, repr=False)
class GibbsClassifier(ClassifierMixin, _Predictor):  # type: ignore[misc]
    """Classification with variable selection: a logit, a softmax or an ordered logit.

    It takes the arguments of `GibbsRegressor`, but for `family` and `exposure`.

    Parameters
    ----------
    ordered : list or bool, optional
        The labels from the lowest to the highest, if the classes have an order. By default they
        have that of an ordered categorical y. True also takes numbers in their own order.
    monotone : mapping, optional
        1 makes the later classes likelier as the feature rises, and -1 the earlier ones.
        Two labels with no order are sorted, and more than two need one.

    Attributes
    ----------
    classes_ : array
        The labels as given. They are sorted, as scikit-learn expects, whatever their own order.

    Examples
    --------
    >>> fit = GibbsClassifier(monotone={"dose": 1}).fit(X, np.where(y > 1.5, "well", "ill"))
    >>> fit.classes_.tolist(), fit.predict_proba(X.head(3)).shape
    (['ill', 'well'], (3, 2))
    """

    ordered: Sequence[Any] | bool | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Sample the posterior, as `GibbsRegressor.fit` does."""
        self._fit(X, y, sample_weight)
        self.classes_ = np.sort(self._classes.labels)
        self._warn_of_problems()
        return self

    def _response(self, y: Any, rows: Rows, is_kept: Mask) -> tuple[Family, NDArray[Any]]:
        labels = read_column(y, "y", rows)[is_kept]
        return read_classes(labels, self.ordered, self.monotone is not None)

    @property
    def _classes(self) -> Classes:
        assert isinstance(self._regression.family, Classes)
        return self._regression.family

    def predict_proba(self, X: Any) -> Floats:
        """Return each row's probabilities of `classes_`. A new group's effect is averaged over."""
        chances = self._mean_over_draws(self._read(X)[0], self._classes.probabilities)
        return chances[:, np.argsort(self._classes.labels)]

    def predict(self, X: Any) -> NDArray[Any]:
        """Return each row's most probable class."""
        places = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[places])

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy. Rows are paired as in `fit`."""
        table, rows = self._read(X)
        labels = as_labels(read_column(y, "y", rows))
        refuse_rows(labels, labels.isna(), "y is missing")
        known = as_labels(pd.Series(self.classes_))
        if isinstance(labels.iloc[0], str) != isinstance(known[0], str):
            raise ValueError(f"y has {labels.iloc[0]!r}, but the classes are {listing(known)}.")
        is_right = labels.to_numpy() == known.to_numpy()[self.predict_proba(table).argmax(axis=1)]
        return float(np.average(is_right, weights=read_weights(sample_weight, rows, "counts")))
