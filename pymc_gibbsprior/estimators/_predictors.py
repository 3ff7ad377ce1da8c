"""`GibbsRegressor` and `GibbsClassifier`."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

import pymc_gibbsprior as pgp

from ._base import Estimator, ensemble_of
from ._families import Classes, Family, Multinomial, Poisson, Survival
from ._groups import Groups, even_levels
from ._inputs import Floats, check_indexes, check_prob, read_table, read_weights
from ._regression import DRAWS, Regression
from ._responses import Mask, read_classes, read_numbers, read_times
from ._summary import Summary, intervals, quietly, unchecked


class _Predictor(Estimator):
    """An estimator whose model is a `Regression`."""

    group: Any
    weights_are: str
    monotone: Mapping[Any, int] | None
    include: Any
    learner: str
    m: int
    prior: pgp.GibbsPrior | None

    def _family(self, y: Any, table: pd.DataFrame, is_kept: Mask) -> Family:
        raise NotImplementedError

    def _fit(self, X: Any, y: Any, sample_weight: Any, exposure: Hashable | None) -> None:
        self._check_settings()
        check_indexes(X, y=y, sample_weight=sample_weight)
        table = read_table(X)
        weights = read_weights(sample_weight, table, self.weights_are)
        family = self._family(y, table, weights > 0)
        table = table[weights > 0].copy()
        options = {"m": self.m, "prior": self.prior, "include": self.include}
        ensemble = ensemble_of(self.learner, self.monotone, **options)
        groups = Groups.learn(table, self.group)
        regression = Regression(table, family, groups, exposure, weights[weights > 0], ensemble)
        self._sample(regression.build, table.columns, getattr(y, "name", None), self.random_state)
        self._regression = regression

    def _by_row(self, X: Any, summarise: Callable[..., xr.DataArray]) -> Floats:
        check_is_fitted(self)
        return self._regression.by_row(self.idata_, self._read(X, self._columns), summarise)

    def summary(self, prob: float = 0.9) -> Summary:
        """Return the findings, to be printed.

        `summary["effects"]` has each feature's relevance and [contrasts][pymc_gibbsprior.effects],
        and `summary["variance"]` the shares of f, of each grouping and of the rows. With the family
        "auto", `summary["noise"]` has the noise at some values of y. `problems` lists the
        reasons not to trust them, and `is_reliable` says that there are none.
        """
        check_is_fitted(self)
        check_prob(prob)
        regression = self._regression
        table, _ = quietly(pgp.inclusion, self.idata_, "mu")  # `_problems` has the warnings
        effects, _ = quietly(regression.effects, self.idata_, prob)
        relevance = table[["relevance"]].sort_values("relevance", ascending=False, kind="stable")
        parts = regression.variances(self.idata_)
        shares = {name: np.asarray(part / sum(parts.values())) for name, part in parts.items()}
        tables = {
            "effects": relevance.reset_index().merge(effects, "left").set_index("feature"),
            "variance": intervals(shares, prob),
        }
        captions = {
            "effects": f"Relevance, and the change in {regression.family.effect_on} as a feature "
            f"goes from one value to another, with {prob:.0%} intervals",
            "variance": "Shares of the variance, on the scale of f",
        }
        for name, (caption, table) in regression.learned(self.idata_, prob).items():
            captions[name], tables[name] = caption, table
        return Summary(tables, captions, self._problems() + unchecked(self.idata_))


class GibbsRegressor(RegressorMixin, _Predictor):  # type: ignore[misc]
    """Regression with variable selection, for numbers, counts and censored times.

    Parameters
    ----------
    family : str
        "auto" learns a transformation under which y is normal, as `TransformedNormal` does, and
        "heteroscedastic" adds a second ensemble for the sd of the noise. The others are "normal",
        "student_t", "poisson", "negative_binomial" and "survival". The last is a log-normal time
        with right censoring. Its y has two columns, in either order: the time, and whether it
        ended in an event.
    group : name or list of names, optional
        Columns of X that get random intercepts, and are no candidates. Several are crossed, or
        nested if their labels are. "school/class" nests classes whose labels recur in each school.
    exposure : name, optional
        For counts, the column of X that multiplies the rate. It is no candidate.
    weights_are : {"relative", "counts"}
        What `sample_weight` holds. Relative weights, such as those of a survey or of balanced
        classes, may have any scale, and add no information. Counts say how many cases a row is.
    monotone, include, m, prior
        As for `GibbsMARS`.
    learner : {"auto", "trees", "products"}
        `GibbsBART` or `GibbsMARS`. "auto" takes trees, unless there is a `monotone`.
    draws, tune, chains : int
        As for `pm.sample`.
    random_state, n_jobs, verbose
        As in scikit-learn. `n_jobs=-1` runs the chains on all cores, with the same result.

    Attributes
    ----------
    model_ : Model
        Its ensemble is "mu", and its observed variable "y".
    idata_ : DataTree
        The trace, without f on the rows, which `predict` reproduces.

    Examples
    --------
    >>> fit = GibbsRegressor(group="site").fit(X, y)
    >>> fit.get_support().tolist()
    [True, False, False]
    >>> fit.predict_interval(X.head(3)).shape
    (3, 2)
    """

    def __init__(
        self,
        *,
        family: str = "auto",
        group: Any = None,
        exposure: Hashable | None = None,
        weights_are: str = "relative",
        monotone: Mapping[Any, int] | None = None,
        include: Any = None,
        learner: str = "auto",
        m: int = 50,
        prior: pgp.GibbsPrior | None = None,
        draws: int = 1000,
        tune: int = 1000,
        chains: int = 4,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.family = family
        self.group = group
        self.exposure = exposure
        self.weights_are = weights_are
        self.monotone = monotone
        self.include = include
        self.learner = learner
        self.m = m
        self.prior = prior
        self.draws = draws
        self.tune = tune
        self.chains = chains
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Sample the posterior, and warn of any reason not to trust it."""
        self._fit(X, y, sample_weight, self.exposure)
        self._warn_of_problems()
        return self

    def _family(self, y: Any, table: pd.DataFrame, is_kept: Mask) -> Family:
        family = read_numbers(self.family, y, table, is_kept)
        if self.exposure is not None and not isinstance(family, Poisson):
            raise ValueError("`exposure` needs the family 'poisson' or 'negative_binomial'.")
        return family

    def predict(self, X: Any) -> Floats:
        """Return each row's posterior mean of y or, for survival, of its median time."""
        return self._by_row(X, lambda *given: self._regression.family.expected(*given).mean(DRAWS))

    def predict_interval(self, X: Any, prob: float = 0.9) -> Floats:
        """Return equal-tailed intervals of y itself, as (rows, 2). A new group's are wider."""
        levels = check_prob(prob)

        def interval(eta: xr.DataArray, draws: xr.Dataset) -> xr.DataArray:
            y = self._regression.family.quantile(eta, draws, even_levels(draws["mu_size"], seed=1))
            return xr.DataArray(y.quantile(levels, DRAWS, method="inverted_cdf", skipna=False))

        return self._by_row(X, interval)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R² or, for survival, Harrell's concordance."""
        check_is_fitted(self)
        if not isinstance(self._regression.family, Survival):
            return float(super().score(X, y, sample_weight))
        time, is_event = read_times(y, read_table(X))
        weights = np.ones(len(time)) if sample_weight is None else np.asarray(sample_weight)
        predicted = self.predict(X)
        signs = total = 0.0
        for i in np.flatnonzero(is_event):
            pairs = weights[i] * weights * ((time > time[i]) | ((time == time[i]) & ~is_event))
            signs += pairs @ np.sign(predicted - predicted[i])
            total += pairs.sum()
        return (1 + signs / total) / 2 if total else np.nan


class GibbsClassifier(ClassifierMixin, _Predictor):  # type: ignore[misc]
    """Classification with variable selection: a logit, a softmax or an ordered logit.

    It takes the arguments of `GibbsRegressor`, but for `family` and `exposure`.

    Parameters
    ----------
    ordered : bool, optional
        Whether the classes have an order. By default they do if y is an ordered categorical.
    monotone : mapping, optional
        1 makes the later classes likelier as the feature rises, and -1 the earlier ones.
        Two labels with no order are sorted, and more than two need one.

    Attributes
    ----------
    classes_ : array
        The labels, sorted as scikit-learn's metrics expect, even if they have another order.

    Examples
    --------
    >>> fit = GibbsClassifier(monotone={"dose": 1}).fit(X, np.where(y > 1.5, "well", "ill"))
    >>> fit.classes_.tolist(), fit.predict_proba(X.head(3)).shape
    (['ill', 'well'], (3, 2))
    """

    def __init__(
        self,
        *,
        ordered: bool | None = None,
        group: Any = None,
        weights_are: str = "relative",
        monotone: Mapping[Any, int] | None = None,
        include: Any = None,
        learner: str = "auto",
        m: int = 50,
        prior: pgp.GibbsPrior | None = None,
        draws: int = 1000,
        tune: int = 1000,
        chains: int = 4,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.ordered = ordered
        self.group = group
        self.weights_are = weights_are
        self.monotone = monotone
        self.include = include
        self.learner = learner
        self.m = m
        self.prior = prior
        self.draws = draws
        self.tune = tune
        self.chains = chains
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Sample the posterior, as `GibbsRegressor.fit` does."""
        self._fit(X, y, sample_weight, None)
        self.classes_ = np.sort(self._labels)
        self._warn_of_problems()
        return self

    def _family(self, y: Any, table: pd.DataFrame, is_kept: Mask) -> Family:
        family = read_classes(self.ordered, y, table, is_kept)
        if self.monotone is not None and isinstance(family, Multinomial):
            raise ValueError("`monotone` needs two classes, or ordered ones.")
        return family

    @property
    def _labels(self) -> list[Any]:
        assert isinstance(self._regression.family, Classes)
        return self._regression.family.labels

    def predict_proba(self, X: Any) -> Floats:
        """Return each row's probabilities of `classes_`. A new group's effect is averaged over."""
        chances = self._by_row(
            X, lambda *given: self._regression.family.probabilities(*given).mean(DRAWS)
        )
        return chances[:, np.argsort(self._labels)]

    def predict(self, X: Any) -> NDArray[Any]:
        """Return each row's most probable class."""
        places = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[places])
