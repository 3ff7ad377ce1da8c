"""`GibbsCausal`."""

import math
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from .._data import tables
from .._data.columns import Rows
from .._kernels.arrays import Floats
from .._validation import check_integer, check_real
from . import _assignment as assignment
from ._base import ensemble_of
from ._causal_methods import CausalMethods, Population
from ._families import Binary
from ._family import Family, Tables
from ._findings import findings
from ._groups import Grouping, Groups
from ._inputs import Mask, as_list, column_of, read_column, read_table, read_weights
from ._problems import relevance_of, unchecked
from ._regression import read_exposures
from ._responses import read_numbers
from ._study import Study
from ._summary import Summary, intervals
from ._treatment import Treatment

_SHORTER = 4  # the propensity's chains, since only its mean is used
_USUAL_DRAWS = 1000  # that those are shorter than, unless there is a number
_BENT = (
    "The dose does not act in a line, so the effect is only the slope of the line that fits best. "
    "Fit again with a transformed dose, such as its log, or cut it into arms with pd.qcut."
)


@dataclass(kw_only=True, eq=False, repr=False)
class GibbsCausal(CausalMethods):
    """The effect of a treatment with two or more arms, or of a dose, and what modifies it.

    The estimates are causal only if X holds every confounder, and nothing that the treatment has
    changed. Effects are changes in the mean of y. `get_support` and `feature_importances_` are of
    the modifiers, on the scale of f: that of a transformed y, a log rate or a logit.

    Parameters
    ----------
    family : str or Family
        As for `GibbsRegressor`, but that "auto" takes a logit for a y with two values. The noise
        has its own size in each arm. The effect on a censored time is on its restricted mean.
    group : name or list of names, optional
        Clusters, such as schools or people who are seen repeatedly. The treatment may be given to
        whole clusters. If it varies within them, so may its effect between them.
    control : label, optional
        The arm that the others are compared with. By default it is False or 0, or the first of an
        ordered categorical or of three or more labels. Any other two labels need it.
    dose : bool, optional
        Whether the treatment is an amount, whose effect is taken to be linear on the scale of f.
        By default, numbers are if they have over 10 distinct values.
    confounders : list of names, optional
        The columns that the baseline always keeps. By default, all.
    p_constant : float
        The prior probability that the effect has no modifier.
    slopes, exposure, weights_are, m, draws, tune, chains, random_state, n_jobs, verbose
        As for `GibbsRegressor`. `m` is that of the baseline.

    Attributes
    ----------
    arms_ : list
        The labels of the arms, with the control first. A dose has none.
    propensity_ : array
        Each training row's probability of treatment, or its expected dose. With three or more arms
        it has a column for each of `arms_`. It is NaN for a row of no weight.
    is_unmatched_ : array
        Marks the training rows that have almost no counterpart under another treatment.
    p_constant_ : float
        The posterior probability that the effect has no modifier.
    model_, idata_
        The ensembles are "baseline", which also takes the propensity, and "effect". With
        three or more arms, those after the control have "effect_1", "effect_2" and so on.

    Examples
    --------
    >>> treated = rng.random(90) < X["age"]
    >>> fit = GibbsCausal().fit(X, y + 2 * treated, treated)
    >>> fit.average_effect().index.tolist()
    ['all', 'treated', 'untreated']
    """

    family: str | Family = "auto"
    group: Any = None
    slopes: Any = None
    exposure: Hashable | None = None
    weights_are: str = "relative"
    control: Any = None
    dose: bool | None = None
    confounders: Any = None
    p_constant: float = 0.5
    m: int | None = None

    def fit(
        self, X: Any, y: Any, treatment: Any, sample_weight: Any = None, *, propensity: Any = None
    ) -> Self:
        """Fit the propensity, unless it is known, and then the outcome.

        Parameters
        ----------
        X, y, sample_weight
            As for `GibbsRegressor.fit`. The weights also count in the averages.
        treatment : array-like or name
            Each row's arm or dose, or the column of X that has it.
        propensity : number, array-like, name or mapping, optional
            The probability of treatment, or the expected dose, where the design has set it: for
            all rows, for each, or in a column of X. Three or more arms need one of those for each
            arm, by its label, unless one number holds for all.
        """
        rng = check_random_state(self.random_state)
        settings = self._settings(rng)
        whole, rows = read_table(X)
        weights = read_weights(sample_weight, rows, self.weights_are)
        study, is_known = self._read_study(whole, rows, y, treatment, weights, propensity)
        covariates = study.table.drop(columns=[study.treatment_name, *study.propensity_names])
        clusters = assignment.treated_whole(study.table, study.groups, study.treatment_name)
        n_units, fit = len(clusters.levels if clusters else study.y), None
        if clusters and n_units <= max(len(study.treatment.arms), 2):
            raise ValueError(
                f"The treatment was given to only {n_units} whole groups of {clusters.name!r}, so "
                "its effect cannot be told from the differences between them."
            )
        if is_known:
            assignment.warn_if_contradicted(study.expected, study.treatment, n_units)
        else:
            shorter = {
                "draws": math.ceil((settings.draws or _USUAL_DRAWS) / _SHORTER),
                "tune": math.ceil((_USUAL_DRAWS if self.tune is None else self.tune) / _SHORTER),
                "random_state": rng.randint(2**31 - 1),
            }
            shared = {name: getattr(self, name) for name in ("chains", "n_jobs", "verbose")}
            study.table[study.propensity_names], fit = assignment.estimate(
                covariates,
                study.treatment,
                study.groups,
                clusters,
                study.weights,
                **shorter | shared,
            )
        study = self._with_baseline(study)
        self._sample(study, settings, whole.columns, getattr(y, "name", None))
        self._study, self._assignment, self._covariates = study, fit, covariates.columns
        is_unmatched = assignment.find_unmatched(study.treatment, study.expected)
        self._training = Population(
            study.table, study.weights, is_unmatched, whole.copy(), rows, weights > 0
        )
        self._warn_of_problems()
        return self

    def _read_study(
        self, whole: pd.DataFrame, rows: Rows, y: Any, treatment: Any, weights: Floats, known: Any
    ) -> tuple[Study, bool]:
        """Check every argument. The study's propensity is still NaN, unless it is known."""
        check_real("p_constant", self.p_constant, lambda p: 0 <= p < 1, "from 0 to below 1")
        check_integer("m", 1 if self.m is None else self.m, 1)
        is_kept, table = weights > 0, whole
        if treatment is not None and pd.api.types.is_scalar(treatment):
            treatment = column_of(whole, treatment, "treatment")
            table = whole.drop(columns=treatment.name)
        given = read_column(treatment, "treatment", rows)[is_kept]
        arms = Treatment.read(given, self.control, self.dose)
        expected = np.full((len(whole), len(arms.contrasts)), np.nan)
        if known is not None:
            expected, spent = assignment.read_known(known, arms, table, rows)
            table = table.drop(columns=spent)
        table = table[is_kept].copy()
        family, values = read_numbers(self.family, self.exposure, y, rows, is_kept)
        unit_of_y = 1.0
        if self.family == "auto" and len(np.unique(values)) == 2:
            family, unit_of_y = Binary([0, 1]), float(np.ptp(values))
            values = (values == values.max()).astype(np.int64)
        read_exposures(table, self.exposure)
        exposure = None if self.exposure is None else tables.as_label(self.exposure)
        groups = Groups.learn(table, self.group, self.slopes)
        _refuse_copies(table.drop(columns=groups.columns), arms)
        for name in as_list(self.confounders):
            column_of(table, name, "confounders")
        if table.drop(columns=[*groups.columns, exposure], errors="ignore").columns.empty:
            raise ValueError("X must have a column that is no group, exposure or treatment.")
        name = _free_name("treatment", table)
        table[name] = arms.as_column(arms.values)
        suffixes = [f" of {arm}" for arm in arms.arms[1:]] if len(arms.arms) > 2 else [""]
        names = [_free_name(f"propensity{suffix}", table) for suffix in suffixes]
        table[names] = expected[is_kept]
        groups = replace(groups, slopes=[*groups.slopes, *_by_group(table, groups, name, arms)])
        baseline = ensemble_of("trees", None, m=self.m)
        shared = (table, family, values, groups, exposure, weights[is_kept], baseline)
        return Study(*shared, arms, name, names, self.p_constant, unit_of_y), known is not None

    def _with_baseline(self, study: Study) -> Study:
        names = study.features if self.confounders is None else as_list(self.confounders)
        kept = study.inputs.intersection([*map(tables.as_label, names), *study.propensity_names])
        varying = [x for x in kept if tables.as_labels(study.table[x]).nunique(dropna=False) > 1]
        baseline = ensemble_of("trees", None, m=self.m, include=varying or None)
        return replace(study, ensemble=baseline)

    @property
    def propensity_(self) -> Floats:
        n_arms, expected = len(self.arms_), self._study.expected
        values = assignment.with_control(expected) if n_arms > 2 else expected[:, 0]
        return self._for_all_rows(values)

    @property
    def is_unmatched_(self) -> Mask:
        check_is_fitted(self)
        return np.asarray(self._for_all_rows(self._training.is_unmatched) == 1)

    def _for_all_rows(self, values: Any) -> Floats:
        out = np.full((len(self._training.is_kept), *values.shape[1:]), np.nan)
        out[self._training.is_kept] = values
        return out

    @property
    def p_constant_(self) -> float:
        check_is_fitted(self)
        sizes = sum(self.idata_["posterior"][f"{name}_size"] for name in self._study.effect_names)
        return float(np.mean(sizes == 0))

    def _problems(self) -> list[str]:
        overlap = self._lack_of_overlap(self._training, self._by_arm(self._training))
        return overlap + [_BENT] * self._study.is_bent(self.idata_) + super()._problems()

    def summary(self, prob: float = 0.95, *, time: float | None = None) -> Summary:
        """Return the findings, to be printed: the tables "average", "modifiers" and "overlap".

        With groups, "groups" has their sds. `time` is as for `effect`. The further tables,
        `problems` and `is_reliable` are as for `GibbsRegressor.summary`.
        """
        check_is_fitted(self)
        study, training, idata = self._study, self._training, self.idata_
        matched = {} if training.is_unmatched.all() else {"matched": ~training.is_unmatched}
        selection = relevance_of(study, idata)
        relevance = selection.probabilities.mean.rename("relevance")
        line = "" if self.arms_ else " of one unit of the dose, which is taken to act in a line,"
        found: Tables = {
            "average": (
                f"Average effects{line} on {self._outcome(time)}, with {prob:.0%} intervals, and "
                "the share of their rows that has no counterpart under another treatment",
                self._averages(training, self._by_arm(training, **matched), prob, time),
            ),
            "modifiers": (
                f"Modifiers, on the scale of f. The probability of none is {self.p_constant_:.2f}",
                relevance.to_frame(),
            ),
            **findings(idata, study.effect_names, study.table, selection, prob),
        }
        if study.groups.groupings:
            sds = idata["posterior"]["group_sd"]
            draws = {name: sds.sel(grouping=name).to_numpy() for name in sds["grouping"].to_numpy()}
            found["groups"] = "The sds between groups, on the scale of f", intervals(draws, prob)
        found |= study.learned(idata, prob) | {"overlap": self._spread_of_propensity()}
        return Summary.of(found, relevance, self._problems() + unchecked(idata))

    def _spread_of_propensity(self) -> tuple[str, pd.DataFrame]:
        treatment, expected = self._study.treatment, self._study.expected
        if len(treatment.arms) == 2:
            caption, is_treated = "The propensity in each arm", treatment.values == 1
            parts = {"treated": expected[is_treated], "untreated": expected[~is_treated]}
        elif treatment.arms:
            caption = "The probability of each arm, over all the rows"
            parts = dict(
                zip(map(str, treatment.arms), assignment.with_control(expected).T, strict=True)
            )
        else:
            caption = "The dose, what X leads one to expect of it, and the difference"
            doses = treatment.columns()
            parts = {"dose": doses, "expected": expected, "difference": doses - expected}
        spread = [np.quantile(values, [0, 0.25, 0.5, 0.75, 1]) for values in parts.values()]
        return caption, pd.DataFrame(spread, list(parts), ["min", "25%", "50%", "75%", "max"])


def _free_name(name: str, table: pd.DataFrame) -> str:
    return _free_name(f"{name}_", table) if name in table.columns else name


def _refuse_copies(table: pd.DataFrame, treatment: Treatment) -> None:
    own = pd.factorize(treatment.values)[0]
    for name, column in table.items():
        is_alike = np.array_equal(pd.factorize(column, use_na_sentinel=False)[0], own)
        if is_alike and (treatment.arms or np.array_equal(column, treatment.values)):
            raise ValueError(f"Column {name!r} of X is the treatment itself. Drop it.")


def _by_group(table: pd.DataFrame, groups: Groups, name: str, arms: Treatment) -> list[Grouping]:
    """Let the effect vary by group, if the groups have rows enough to tell that from the noise."""
    fewest = max(len(arms.arms), 2) + 1
    return [
        each.with_slope(table, name)
        for each in groups.intercepts
        if each.varies(table, name) and len(table) >= fewest * len(each.levels)
    ]
