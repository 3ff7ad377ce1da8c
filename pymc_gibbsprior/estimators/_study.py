"""The model of `GibbsCausal`: Hahn, Murray and Carvalho's (2020) causal forest, in any family."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from scipy import linalg, stats
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import QuantileTransformer
from sklearn.tree import DecisionTreeRegressor

import pymc_gibbsprior as pgp

from .._data.response import CLASS_SCALE
from .._data.tables import Label
from .._kernels.arrays import Floats
from .._posterior.agreement import Estimates
from .._posterior.trace import find_ensemble
from .._pymc.group_effects import multiply
from ._families import Binary
from ._family import Parameters
from ._regression import Regression, chunks_of, thinned
from ._survival import Survival
from ._treatment import Treatment

_EFFECT_LEARNERS = 20
_JUDGED_DRAWS = 500  # by which the average effect's precision is judged
_FALSE_ALARM = 0.002  # the chance that a dose which acts in a line is said not to
_LEAST_BEND = 0.05  # of the variance that the line explains


@dataclass(frozen=True)
class Study(Regression):
    """f is baseline(x, propensity) + (treatment - propensity) x effect(x), summed over contrasts.

    The table also has the treatment, and the propensity of each contrast.
    """

    treatment: Treatment
    treatment_name: str
    propensity_names: list[str]
    p_constant: float
    unit_of_y: float  # the gap between the two values of a binary y, and otherwise 1

    main: ClassVar[str] = "baseline"

    @property
    def features(self) -> pd.Index:
        """The columns that may modify the effect."""
        own = [self.treatment_name, *self.propensity_names]
        return super().features.drop(own)

    @property
    def inputs(self) -> pd.Index:
        varying = [name for name in self.propensity_names if self.table[name].nunique() > 1]
        return self.features.append(pd.Index(varying, object)) if varying else self.features

    @property
    def expected(self) -> Floats:
        """Each training row's expected treatment, with a column for each contrast."""
        return np.asarray(self.table[self.propensity_names], float)

    @property
    def _residuals(self) -> Floats:
        return self.treatment.columns() - self.expected

    def selectors(self, idata: xr.DataTree) -> list[str]:
        return self.effect_names

    @property
    def effect_names(self) -> list[str]:
        """The ensemble of each contrast."""
        n = len(self.propensity_names)
        return ["effect"] if n == 1 else [f"effect_{k + 1}" for k in range(n)]

    def _complete(self, eta: Any, parameters: Parameters) -> tuple[Any, Parameters]:
        """Add the effects. The noise follows the treatment, or it would pass for a modifier."""
        family, treatment, names = self.family, self.treatment, self.effect_names
        model, features = pm.modelcontext(None), self.table.loc[:, self.features]
        scale = (CLASS_SCALE if isinstance(family, Binary) else family.unit(self.y)) / 2
        options: dict[str, Any] = {
            "m": _EFFECT_LEARNERS,
            "scale": scale / treatment.span,
            "prior": pgp.GibbsPrior(p_empty=self.p_constant ** (1 / len(names))),
        }
        for name, residuals in zip(names, self._residuals.T, strict=True):
            effect = pgp.GibbsBART(name, features, dims="row", **options)
            eta = eta + multiply(effect, residuals)
        if (bends := self._bends()).size:
            sizes = pm.Normal("bend", 0, pm.Data("bend_scale", scale), shape=bends.shape[1])
            eta = eta + (pm.Data("bends", bends) * sizes).sum(axis=1)
        if family.spread is None:
            return eta, parameters
        model.add_coord("contrast", treatment.contrasts)
        logs = pm.Normal("log_noise_ratio", dims="contrast")
        factor = pm.math.exp((pm.Data("treatment", treatment.standardised()) * logs).sum(axis=1))
        return eta, parameters | {family.spread: parameters[family.spread] * factor}

    def _bends(self) -> Floats:
        """Return the dose's square and cube, less what X and a line explain, with an sd of 1.

        They show whether the line holds, and keep a curve from passing for a modifier.
        """
        residuals, doses, n_rows = self._residuals[:, 0], self.treatment.values, len(self.y)
        if self.treatment.arms or len(np.unique(doses)) < 3:
            return np.zeros((n_rows, 0))

        def powers_of(values: Floats) -> Floats:
            return np.asarray(
                ((values - doses.mean()) / doses.std()).clip(-3, 3)[..., None] ** [2, 3]
            )

        usual = self.expected + np.quantile(residuals, np.arange(0.025, 1, 0.05))
        powers = powers_of(doses) - powers_of(usual).mean(axis=1)
        line = linalg.orth(np.column_stack([np.ones(n_rows), residuals / doses.std()]))
        basis, sizes, _ = linalg.svd(powers - line @ (line.T @ powers), full_matrices=False)
        return np.asarray(basis[:, sizes > 1e-6] * np.sqrt(n_rows))

    def is_bent(self, idata: xr.DataTree) -> bool:
        """Say whether a dose's effect leaves the line, surely and by enough to matter."""
        if "bend" not in idata["posterior"]:
            return False
        sizes = np.concatenate(idata["posterior"]["bend"].to_numpy())
        mean, covariance = sizes.mean(axis=0), np.cov(sizes.T, ddof=0).reshape(len(sizes.T), -1)
        slopes = self._predict(thinned(idata), self._typical_rows()[self.features], "effect")
        line = (slopes.mean(("chain", "draw")) ** 2).mean().item() * self._residuals.var()
        is_sure = mean @ linalg.pinv(covariance) @ mean > stats.chi2.isf(_FALSE_ALARM, len(mean))
        return bool(is_sure and len(sizes) > 20 and mean @ mean > _LEAST_BEND * line)

    def changes(self, idata: xr.DataTree, table: pd.DataFrame, time: float | None) -> Floats:
        """Return each row's change in the mean of y, as (contrasts, chains, draws, rows).

        That of a dose is for each unit, from one sd below the row's expected dose to one above.
        """
        treatment, family, expected = self.treatment, self.family, table[self.propensity_names]
        slopes = [self._predict(idata, table[self.features], name) for name in self.effect_names]
        f = 0.0 if family.is_linear else self._f(idata, table)
        f = f - sum(slope * x for slope, x in zip(slopes, expected.to_numpy().T, strict=True))
        draws = self._draws(idata, table)
        if isinstance(family, Survival):
            draws["until"] = family.horizon(time)

        def mean_at(values: Any) -> Any:
            given, own = table.copy(), dict(draws)
            given[self.treatment_name] = treatment.as_column(np.broadcast_to(values, len(table)))
            eta = f + self._offset(idata, given)
            eta = eta + sum(s * x for s, x in zip(slopes, treatment.columns(values).T, strict=True))
            if family.spread:
                dims = ("row", "contrast")[1 - np.ndim(values) :]
                x = xr.DataArray(treatment.standardised(values), dims=dims)
                own[family.spread] = own[family.spread] * np.exp(
                    idata["posterior"]["log_noise_ratio"].dot(x)
                )
            return family.mean(eta, **own).transpose("chain", "draw", "row").to_numpy()

        step = 1.0 if treatment.arms else 2 * (self._residuals.std() or treatment.span)
        points = range(len(treatment.arms)) or np.add(
            expected.to_numpy().T, [[-step / 2], [step / 2]]
        )
        first, *others = map(mean_at, points)
        return np.asarray((np.array(others) - first) * (self.unit_of_y / step))

    def chunks(self, idata: xr.DataTree, n_rows: int) -> list[slice]:
        """Part some rows for `changes`."""
        return chunks_of(n_rows, idata, len(self.propensity_names) + 1)

    def mean_changes(
        self, idata: xr.DataTree, table: pd.DataFrame, shares: Any, time: float | None
    ) -> Floats:
        """Return averages along the last axis. `shares` is (rows, averages), and may be sparse."""
        total: Any = 0.0
        for rows in self.chunks(idata, len(table)):
            changes = self.changes(idata, table.iloc[rows], time)
            total += changes.reshape(-1, changes.shape[-1]) @ shares[rows]
        return np.asarray(total.reshape(*changes.shape[:-1], -1))

    def estimates(self, idata: xr.DataTree, selected: list[Label]) -> dict[str, Estimates]:
        """Add the average effect, about 0: its interval must repeat, however large the effect."""
        table = self._typical_rows()
        shares = np.full((len(table), 1), 1 / len(table))
        means = self.mean_changes(thinned(idata, _JUDGED_DRAWS), table, shares, None)
        centred = {k: x - x.mean() for k, x in enumerate(means)}
        return {"the average effect": centred} | super().estimates(idata, [])

    def expected_near(self, idata: xr.DataTree, table: pd.DataFrame) -> Floats:
        """Return for any rows the expected treatment of the training rows that are like them."""
        fitted = find_ensemble(idata, self.effect_names[0])

        def codes(rows: pd.DataFrame) -> Floats:
            places = (each.places(rows) for each in self.groups.intercepts)
            return np.column_stack([fitted.read(rows[self.features])[0], *places])

        ranks = QuantileTransformer(n_quantiles=min(len(self.y), 1000), subsample=None)
        tree = make_pipeline(ranks, DecisionTreeRegressor(random_state=0))  # which takes float32
        tree.fit(codes(self.table), self.expected)
        return np.asarray(tree.predict(codes(table)).reshape(len(table), -1))
