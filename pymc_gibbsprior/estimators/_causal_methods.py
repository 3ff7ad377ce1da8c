"""What `GibbsCausal` says of the effects: for rows, as averages, and in two figures."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from arviz_plots import PlotCollection
from sklearn.utils.validation import check_is_fitted

from .._data import tables
from .._data.columns import Rows
from .._kernels.arrays import Floats
from .._plots.causal import draw_arms, draw_doses, draw_subgroups
from .._validation import warn
from . import _assignment as assignment
from ._base import Estimator
from ._inputs import Mask, check_prob, read_weights
from ._study import Study
from ._subgroups import Subgroups, read_keys
from ._summary import intervals
from ._survival import Survival

_MOST_UNMATCHED = 0.1  # of the rows of an average
_FEWEST_IN_CLUSTER = 3  # rows, on average, for a column to look like one of clusters


class Population(NamedTuple):
    """The rows that are averaged over."""

    table: pd.DataFrame  # with the propensity
    weights: Floats
    is_unmatched: Mask
    given: pd.DataFrame  # as the user has it, with any rows of no weight
    rows: Rows
    is_kept: Mask


class CausalMethods(Estimator):
    """All of them are on the scale of y."""

    _study: Study
    _assignment: assignment.Fit | None  # which gives the propensity of new rows
    _covariates: pd.Index  # the columns of X that new rows need
    _training: Population

    @property
    def arms_(self) -> list[Any]:
        check_is_fitted(self)
        return list(self._study.treatment.arms)

    def effect(self, X: Any, *, time: float | None = None) -> Any:
        """Return each row's posterior mean effect, which for a dose is that of one unit.

        With three or more arms it is a DataFrame, with a column for each arm less the control. For
        survival, `time` ends the restricted mean. By default a fifth of the rows are followed then.
        """
        means = np.hstack([x.mean(axis=(1, 2)) for x in self._changes(X, time)])
        if len(means) == 1:
            return means[0]
        return pd.DataFrame(means.T, self._read_rows(X)[1].labels, self._study.treatment.contrasts)

    def effect_interval(self, X: Any, prob: float = 0.95, *, time: float | None = None) -> Any:
        """Return equal-tailed intervals of `effect`, as (rows, 2). A new group's are wider.

        With three or more arms it is a DataFrame, with "low" and "high" under each contrast.
        """
        levels = check_prob(prob)
        ends = np.concatenate([np.quantile(x, levels, (1, 2)).T for x in self._changes(X, time)])
        if ends.shape[1] == 1:
            return ends[:, 0]
        columns = pd.MultiIndex.from_product([self._study.treatment.contrasts, ["low", "high"]])
        return pd.DataFrame(ends.reshape(len(ends), -1), self._read_rows(X)[1].labels, columns)

    def _changes(self, X: Any, time: float | None) -> Iterator[Floats]:
        table = self._population(X).table
        self._outcome(time)
        for rows in self._study.chunks(self.idata_, len(table)):
            yield self._study.changes(self.idata_, table.iloc[rows], time)

    def _read_rows(self, X: Any) -> tuple[pd.DataFrame, Rows]:
        check_is_fitted(self)
        return self._read(X, set(self._columns.names) - set(self._covariates))

    def _population(self, X: Any, sample_weight: Any = None) -> Population:
        check_is_fitted(self)
        if X is None:
            if sample_weight is not None:
                raise ValueError("`sample_weight` needs the `X` whose rows it weighs.")
            return self._training
        study, (read, rows) = self._study, self._read_rows(X)
        is_kept = (weights := read_weights(sample_weight, rows, "counts")) > 0
        table = read.loc[is_kept, self._covariates].copy()
        table[study.propensity_names] = expected = (
            assignment.expected_by(self._assignment, table)
            if self._assignment
            else study.expected_near(self.idata_, table)
        )
        is_unmatched = assignment.find_unmatched(study.treatment, study.expected, expected)
        given = tables.read_table(X) if isinstance(X, pd.DataFrame) else read
        return Population(table, weights[is_kept], is_unmatched, given, rows, is_kept)

    def average_effect(
        self,
        by: Any = None,
        prob: float = 0.95,
        *,
        X: Any = None,
        bins: Any = None,
        contrast: Any = False,
        sample_weight: Any = None,
        time: float | None = None,
    ) -> pd.DataFrame:
        """Return the mean effect over all the rows and each of two arms, or over some subgroups.

        It warns of an average in which over a tenth of the rows are unmatched.

        Parameters
        ----------
        by : name, array-like, list or DataFrame, optional
            A column of X, or a label for each row. Several give each of their combinations.
        prob : float
            The probability of the equal-tailed intervals.
        X, sample_weight : optional
            The rows to average over, in place of the training rows, and their weights.
        bins : int, array-like or mapping, optional
            The number of equally large bins that a column of numbers is cut into, or their edges,
            or either by the column's name. By default, a column that `by` names is cut at its
            quartiles if it has over 10 values and is no group. A bin includes its upper end.
        contrast : bool or pair
            True gives the difference between each two subgroups' effects. A pair of labels gives
            the first one's less the second's.
        time : float, optional
            As for `effect`.

        Returns
        -------
        DataFrame
            It has `mean`, `low` and `high` and, but for differences, the number of `rows` and the
            share of them that is `unmatched`. With three or more arms, the first level of its index
            names each two of them.
        """
        check_prob(prob)
        population = self._population(X, sample_weight)
        if by is None:
            subgroups = self._by_arm(population)
        else:
            subgroups = Subgroups.crossing(self._keys(by, bins, population))
        table = self._averages(population, subgroups, prob, time, contrast)
        for message in self._lack_of_overlap(population, subgroups):
            warn(message)
        return table

    def _keys(self, by: Any, bins: Any, population: Population) -> list[pd.Series]:
        keys = read_keys(by, bins, population.given, population.rows, self._study.groups.columns)
        return [key[population.is_kept] for key in keys]

    def _by_arm(self, population: Population, **more: Mask) -> Subgroups:
        masks, treatment = {"all": np.ones(len(population.table), bool)}, self._study.treatment
        if population is self._training and len(treatment.arms) == 2:
            masks |= {"treated": treatment.values == 1, "untreated": treatment.values == 0}
        return Subgroups.of_masks(masks | more)

    def _averages(
        self,
        population: Population,
        subgroups: Subgroups,
        prob: float,
        time: float | None,
        contrast: Any = False,
    ) -> pd.DataFrame:
        self._outcome(time)
        labels, shares, arms = subgroups.labels, subgroups.shares(population.weights), self.arms_
        counts = {
            "rows": subgroups.members.sum(axis=0).astype(int),
            "unmatched": population.is_unmatched @ shares,
        }
        if contrast is not False:
            labels, firsts, seconds = subgroups.pairs(contrast)
            shares, counts = (shares.tocsc()[:, firsts] - shares.tocsc()[:, seconds]).tocsr(), {}
        means = self._study.mean_changes(self.idata_, population.table, shares, time)

        def tabulate(draws: Floats) -> pd.DataFrame:
            table = intervals(dict(enumerate(np.moveaxis(draws, -1, 0))), prob)
            return table.set_axis(labels).assign(**counts)

        if len(means) == 1:
            return tabulate(means[0])
        pairs = itertools.combinations(zip(arms, [0 * means[0], *means], strict=True), 2)
        parts = {f"{b} - {a}": tabulate(second - first) for (a, first), (b, second) in pairs}
        return pd.concat(parts, names=["arms"])

    def _outcome(self, time: float | None) -> str:
        """Check `time`, and name what an effect is a change in."""
        family, name = self._study.family, self.idata_["observed_data"]["y"].attrs.get("long_name")
        if isinstance(family, Survival):
            return f"the mean time without an event, up to the time {family.horizon(time):.4g}"
        if time is not None:
            raise ValueError("`time` needs the family 'survival'.")
        return f"the mean of {name or 'y'}"

    def _lack_of_overlap(self, population: Population, subgroups: Subgroups) -> list[str]:
        shares = population.is_unmatched @ subgroups.shares(population.weights)
        pairs = zip(subgroups.labels.tolist(), shares, strict=True)
        named = [f"{label!r} ({x:.0%})" for label, x in pairs if x > _MOST_UNMATCHED]
        if not named:
            return []
        advice = "The row 'matched' of `summary()` is the average over the rows that do overlap."
        if self._training.is_unmatched.all():
            advice = "No row overlaps: the columns of X all but determine the treatment."
        if (name := _clusters_in(self._study)) is not None:
            advice += f" If whole groups of {name!r} were treated, pass group={name!r}."
        other = {0: "at another dose", 2: "in the other arm"}.get(len(self.arms_), "in another arm")
        return [
            f"These averages rest on rows with almost no counterpart {other}: "
            f"{', '.join(named[:8])}. With so little overlap the effect is extrapolated, and its "
            f"interval may be too narrow. {advice}"
        ]

    def plot_subgroups(
        self,
        by: Any,
        prob: float = 0.95,
        *,
        bins: Any = None,
        time: float | None = None,
        backend: str | None = None,
        **options: Any,
    ) -> PlotCollection:
        """Draw a forest plot: the average effect over all the rows, and over each subgroup.

        Parameters
        ----------
        by, prob, bins, time
            As for `average_effect`, but that each of several columns gets a block of its own.
        backend, **options
            As for [`plot_partial_dependence`][pymc_gibbsprior.plot_partial_dependence].
        """
        check_prob(prob)
        population = self._population(None)
        blocks = [Subgroups.crossing([key]) for key in self._keys(by, bins, population)]
        subgroups = Subgroups.side_by_side(blocks)
        table = self._averages(population, subgroups, prob, time)
        per_unit = "" if self.arms_ else " of one unit"
        label = f"Effect{per_unit} on {self._outcome(time)}"
        return draw_subgroups(table, label, prob, _MOST_UNMATCHED, backend, options)

    def plot_overlap(self, *, backend: str | None = None, **options: Any) -> PlotCollection:
        """Draw the propensity of the rows in an arm above that of the others, as histograms.

        For a dose, it draws each row's against its expected one. Unmatched rows are grey.
        `backend` and `options` are as for `plot_subgroups`.
        """
        check_is_fitted(self)
        treatment, expected = self._study.treatment, self._study.expected
        drawn = (treatment.values, self._training.is_unmatched, backend, options)
        if treatment.arms:
            return draw_arms(treatment.arms, assignment.with_control(expected), *drawn)
        return draw_doses(expected[:, 0], *drawn)


def _clusters_in(study: Study) -> Any:
    """Name a column of many labels, within each of which the treatment is constant."""
    for name in study.features:
        by_label = pd.Series(study.treatment.values).groupby(pd.factorize(study.table[name])[0])
        if 4 <= by_label.ngroups <= len(study.y) / _FEWEST_IN_CLUSTER and by_label.std().max() == 0:
            return name
    return None
