"""`GibbsCausal`: Hahn, Murray and Carvalho's (2020) causal forest, under the Gibbs prior."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from scipy import special
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

import pymc_gibbsprior as pgp

from .._data.columns import Rows, as_flags, as_numbers
from .._data.tables import as_labels, dtype_of
from .._kernels.arrays import Floats
from .._posterior.agreement import Estimates
from .._validation import warn
from ._base import Estimator
from ._findings import findings
from ._inputs import Mask, as_list, column_of, read_column, read_table
from ._predictors import GibbsClassifier
from ._problems import relevance_of, unchecked
from ._regression import chunks_of
from ._summary import Summary, intervals

_EFFECT_LEARNERS = 20
_LOGIT_SCALE = 0.75  # of the effect's variation: half that of the baseline, as with sd(y) / 2
_SHORTER = 4  # the propensity's chains, since only its mean is used
_USUAL_DRAWS = 1000  # that those are shorter than, unless there is a number
_RARE = 0.1  # the odds of the other arm
_MOST_UNMATCHED = 0.1  # of the rows of an average


@dataclass(frozen=True)
class _Study:
    """y is about baseline(x, propensity) + (treatment - propensity) x effect(x)."""

    table: pd.DataFrame
    y: Floats
    is_treated: Mask
    propensity: Floats
    confounders: list[Any]
    p_constant: float

    selector: ClassVar[str] = "effect"

    def selectors(self, idata: xr.DataTree) -> list[str]:
        return [self.selector]

    @property
    def is_binary(self) -> bool:
        return len(np.unique(self.y)) == 2

    def with_propensity(self, table: pd.DataFrame, propensity: Floats) -> pd.DataFrame:
        name = "propensity"
        while name in self.table.columns:
            name += "_"
        return table.loc[:, self.table.columns].assign(**{name: propensity})

    def build(self, m: int | None) -> pm.Model:
        wider = self.with_propensity(self.table, self.propensity)
        kept = [*self.confounders, wider.columns[-1]]
        kept = [name for name in kept if as_labels(wider[name]).nunique(dropna=False) > 1]
        scale = _LOGIT_SCALE if self.is_binary else self.y.std() / 2
        prior = pgp.GibbsPrior(p_empty=self.p_constant)
        with pm.Model() as model:
            baseline = pgp.GibbsBART("baseline", wider, include=kept)
            effect = pgp.GibbsBART(
                "effect", self.table, m=m or _EFFECT_LEARNERS, scale=scale, prior=prior
            )
            eta = (
                baseline + pm.Data("residual_treatment", self.is_treated - self.propensity) * effect
            )
            if self.is_binary:
                y = pm.Data("outcome", (self.y == self.y.max()).astype(np.int64))
                pm.Bernoulli("y", logit_p=eta, observed=y, shape=eta.shape)
            else:
                model.add_coord("arm", ["untreated", "treated"])
                by_arm = pm.HalfNormal("sigma", pm.Data("unit", self.y.std()), dims="arm")
                sigma = by_arm[pm.Data("arm_of_row", self.is_treated.astype(np.int64))]
                pm.Normal("y", eta, sigma, observed=pm.Data("outcome", self.y), shape=eta.shape)
        return model

    def effects(self, idata: xr.DataTree, table: pd.DataFrame, propensity: Floats) -> Floats:
        """Return the change in the mean of y, as (chains, draws, rows)."""
        effect = pgp.predict(idata, table.loc[:, self.table.columns], "effect").to_numpy()
        if not self.is_binary:
            return effect
        baseline = pgp.predict(idata, self.with_propensity(table, propensity), "baseline")
        untreated = baseline.to_numpy() - propensity * effect
        change = special.expit(untreated + effect) - special.expit(untreated)
        return np.asarray(np.ptp(self.y) * change)

    def mean_effects(self, idata: xr.DataTree, subsets: dict[Any, Mask]) -> dict[Any, Floats]:
        """Return each subset's mean effect, by chain and draw."""
        weights = np.column_stack([mask / mask.sum() for mask in subsets.values()])
        means: Any = sum(
            self.effects(idata, self.table.iloc[rows], self.propensity[rows]) @ weights[rows]
            for rows in chunks_of(len(weights), idata)
        )
        return dict(zip(subsets, np.moveaxis(means, -1, 0), strict=True))

    def estimates(self, idata: xr.DataTree, selected: list[Any]) -> dict[str, Estimates]:
        """Return the average effect over all the rows."""
        means = self.mean_effects(idata, {"all": np.ones(len(self.y), bool)})
        return {"the average effect": {"all": means["all"][..., None]}}

    @property
    def is_unmatched(self) -> Mask:
        """Mark the rows whose like is rare in the other arm, and not just as that arm is small."""
        sign = np.where(self.is_treated, -1, 1)
        log_odds = sign * special.logit(self.propensity)
        overall = np.minimum(sign * special.logit(self.is_treated.mean()), 0)
        return np.asarray(log_odds < overall + math.log(_RARE))


@dataclass(kw_only=True, eq=False, repr=False)
class GibbsCausal(Estimator):
    """The effect of a binary treatment, and the features that modify it.

    The estimates are causal only if X holds every confounder, and nothing that the treatment
    has changed. The noise has its own sd in each arm. A y with two values gets a logit model
    instead, and its effects are changes in risk.
    `get_support` and `feature_importances_` are of the modifiers, on the scale of that model.

    Parameters
    ----------
    confounders : list of names, optional
        The columns that the baseline always keeps. By default, all.
    p_constant : float
        The prior probability that the effect has no modifier.
    draws, tune, chains, random_state, n_jobs, verbose
        As for `GibbsRegressor`.

    Attributes
    ----------
    propensity_ : array
        Each training row's estimated probability of treatment.
    is_unmatched_ : array
        Marks the training rows that have almost no counterpart in the other arm.
    p_constant_ : float
        The posterior probability that the effect has no modifier.
    model_, idata_
        The ensembles are "baseline" and "effect". The last column of the first is the propensity.

    Examples
    --------
    >>> treated = rng.random(90) < X["age"]
    >>> fit = GibbsCausal().fit(X, y + 2 * treated, treated)
    >>> fit.average_effect().index.tolist()
    ['all', 'treated', 'untreated']
    """

    confounders: Any = None
    p_constant: float = 0.5

    def fit(self, X: Any, y: Any, treatment: Any) -> Self:
        """Fit the propensity, and then the outcome.

        `treatment` is True or 1 for a treated row. It may also be the name of such a column of X.
        """
        rng = check_random_state(self.random_state)
        settings = self._settings(rng)
        if not 0 <= self.p_constant < 1:
            raise ValueError(f"`p_constant` must be from 0 to below 1, not {self.p_constant!r}.")
        whole, rows = read_table(X)
        table, is_treated = _read_treatment(treatment, whole, rows)
        values = as_numbers(read_column(y, "y", rows), "y")
        if not np.ptp(values):
            raise ValueError("y has the same value in all rows.")
        names = table.columns if self.confounders is None else as_list(self.confounders)
        confounders = [column_of(table, name, "confounders").name for name in names]
        assignment = GibbsClassifier(
            draws=math.ceil((settings.draws or _USUAL_DRAWS) / _SHORTER),
            tune=math.ceil((_USUAL_DRAWS if self.tune is None else self.tune) / _SHORTER),
            chains=self.chains,
            random_state=rng.randint(2**31 - 1),
            n_jobs=self.n_jobs,
            verbose=self.verbose,
        )
        assignment._fit(table, is_treated, None)  # unchecked, since only its mean is used
        propensity = assignment.predict_proba(table)[:, 1]
        study = _Study(table.copy(), values, is_treated, propensity, confounders, self.p_constant)
        self._sample(study, settings, whole.columns, getattr(y, "name", None))
        self._study, self._assignment, self.propensity_ = study, assignment, propensity
        self._rows, self.is_unmatched_ = rows, study.is_unmatched
        self._warn_of_problems()
        return self

    @property
    def p_constant_(self) -> float:
        check_is_fitted(self)
        return float((self.idata_["posterior"]["effect_size"] == 0).mean())

    def effect(self, X: Any) -> Floats:
        """Return each row's posterior mean effect."""
        check_is_fitted(self)
        study = self._study
        spare = set(self._columns.names) - set(study.table.columns)  # the treatment, if it was one
        table = self._read(X, spare)[0].loc[:, study.table.columns]
        propensity = self._assignment.predict_proba(table)[:, 1]
        parts = (
            study.effects(self.idata_, table.iloc[rows], propensity[rows]).mean(axis=(0, 1))
            for rows in chunks_of(len(table), self.idata_)
        )
        return np.concatenate(list(parts))

    def average_effect(self, by: Any = None, prob: float = 0.95) -> pd.DataFrame:
        """Return the mean effect over the training rows, and over each arm or each group.

        `by` is the name of a column of X, or a label for each row. The result has `mean`, `low` and
        `high`, the number of `rows`, and the share of them that is `unmatched` in the other arm.
        It warns if that share is above a tenth.
        """
        check_is_fitted(self)
        table = self._averages(subsets := self._subsets(by), prob)
        for message in self._lack_of_overlap(subsets):
            warn(message)
        return table

    def _subsets(self, by: Any) -> dict[Any, Mask]:
        table, is_treated = self._study.table, self._study.is_treated
        if by is None:
            return {
                "all": np.ones(len(table), bool),
                "treated": is_treated,
                "untreated": ~is_treated,
            }
        is_name = pd.api.types.is_scalar(by)
        labels = column_of(table, by, "by") if is_name else read_column(by, "by", self._rows)
        labels = as_labels(labels) if dtype_of(labels) == "text" else labels
        places, levels = pd.factorize(labels, sort=True, use_na_sentinel=False)
        return {level: places == place for place, level in enumerate(levels)}

    def _averages(self, subsets: dict[Any, Mask], prob: float) -> pd.DataFrame:
        return intervals(self._study.mean_effects(self.idata_, subsets), prob).assign(
            rows=[mask.sum() for mask in subsets.values()],
            unmatched=[self.is_unmatched_[mask].mean() for mask in subsets.values()],
        )

    def _lack_of_overlap(self, subsets: dict[Any, Mask]) -> list[str]:
        shares = {label: self.is_unmatched_[mask].mean() for label, mask in subsets.items()}
        named = [f"{label!r} ({x:.0%})" for label, x in shares.items() if x > _MOST_UNMATCHED]
        advice = "The row 'matched' of `summary()` is the average over the rows that do overlap."
        if self.is_unmatched_.all():
            advice = "No row overlaps: the columns of X all but determine the treatment."
        message = (
            "These averages rest on rows with almost no counterpart in the other arm: "
            f"{', '.join(named[:8])}. With so little overlap the effect is extrapolated, and its "
            f"interval may be too narrow. {advice}"
        )
        return [message] * bool(named)

    def _problems(self) -> list[str]:
        return self._lack_of_overlap(self._subsets(None)) + super()._problems()

    def summary(self, prob: float = 0.95) -> Summary:
        """Return the findings, to be printed: the tables "average", "modifiers" and "overlap".

        `problems` and `is_reliable` are as for `GibbsRegressor.summary`.
        """
        check_is_fitted(self)
        subsets = self._subsets(None)
        matched = {} if self.is_unmatched_.all() else {"matched": ~self.is_unmatched_}
        average = self._averages(subsets | matched, prob)
        arms = {arm: self.propensity_[subsets[arm]] for arm in ("treated", "untreated")}
        spread = [np.quantile(values, [0, 0.25, 0.5, 0.75, 1]) for values in arms.values()]
        selection = relevance_of(self._study, self.idata_)
        relevance = selection.probabilities.mean.rename("relevance")
        tables = {
            "average": (
                f"Average effects, with {prob:.0%} intervals, and the share of their rows that is "
                "unmatched in the other arm",
                average,
            ),
            "modifiers": (
                f"Modifiers. The probability of none is {self.p_constant_:.2f}",
                relevance.to_frame(),
            ),
            **findings(self.idata_, self._study.selector, self._study.table, selection, prob),
            "overlap": (
                "The propensity in each arm",
                pd.DataFrame(spread, list(arms), ["min", "25%", "50%", "75%", "max"]),
            ),
        }
        return Summary.of(tables, relevance, self._problems() + unchecked(self.idata_))


def _read_treatment(treatment: Any, table: pd.DataFrame, rows: Rows) -> tuple[pd.DataFrame, Mask]:
    """Return the covariates, and the treatment."""
    if treatment is not None and pd.api.types.is_scalar(treatment):
        treatment = column_of(table, treatment, "treatment")
        table = table.drop(columns=treatment.name)
    is_treated = as_flags(read_column(treatment, "treatment", rows), "treatment")
    if is_treated.all() or not is_treated.any():
        raise ValueError("`treatment` must have both treated and untreated rows.")
    for name, column in table.items():
        places = pd.factorize(column, use_na_sentinel=False)[0]
        if np.array_equal(places, is_treated != is_treated[0]):
            raise ValueError(f"Column {name!r} of X is the treatment itself. Drop it.")
    return table, is_treated
