"""The model behind `GibbsRegressor` and `GibbsClassifier`, and what its draws say of any rows."""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from numpy.typing import NDArray

import pymc_gibbsprior as pgp

from .._data.columns import as_numbers, refuse_rows
from .._data.tables import Label
from .._kernels.arrays import Floats
from .._posterior.agreement import Estimates
from .._posterior.effects.contrasts import EFFECTS, contrasts, rough_contrasts
from .._posterior.effects.curves import Curves
from .._posterior.effects.grids import Grid, read_contrasts
from .._posterior.substitutes import Grouped
from .._posterior.trace import MAIN_ENSEMBLE, find_ensemble
from .._validation import name_id
from ._family import Family, Parameters, Tables
from ._groups import Groups
from ._inputs import check_prob, column_of

DRAWS = ("chain", "draw")
_CHUNK = 2**23  # values of f that are held at once
_TYPICAL_ROWS = 1000
_TYPICAL_DRAWS = 1000
_MOST_ROWS = 2000  # that a summary averages over
_LEADING, _MOST_LEVELS = 20, 20  # the features whose effects it has at least, and their levels
_FEW_ROWS, _FEW_DRAWS = 50, 500  # which are enough to tell whether an effect would repeat


@dataclass(frozen=True)
class Regression:
    """y follows a family, about f plus the group effects and the log of the exposure."""

    table: pd.DataFrame
    family: Family
    y: NDArray[Any]
    groups: Groups
    exposure: Hashable | None
    weights: Floats
    ensemble: Callable[..., Any]

    main: ClassVar[str] = "mu"

    @property
    def features(self) -> pd.Index:
        """The columns that f takes."""
        others = [*self.groups.columns, *[self.exposure] * (self.exposure is not None)]
        return self.table.columns[~self.table.columns.isin(others)]

    @property
    def inputs(self) -> pd.Index:
        """The columns that the main ensemble takes."""
        return self.features

    def build(self, m: int | None) -> pm.Model:
        """Return the PyMC model. Its data are in containers, so later fits compile less."""
        family, features = self.family, self.table.loc[:, self.features]
        dims = ("output",) if family.outputs else ()
        with pm.Model(coords=dict.fromkeys(dims, family.outputs)) as model:
            unit = pm.Data("unit", family.unit(self.y))
            options = {"m": m} if m else {}
            Y = self.y if family.shows_signal else None
            inputs = self.table.loc[:, self.inputs]
            eta = self.ensemble(self.main, inputs, Y, dims=(*dims, "row"), **options)
            eta = self.groups.add_to(eta, self.table, family.unit(self.y), dims)
            if self.exposure is not None:
                eta = eta + pm.math.log(
                    pm.Data("exposure", read_exposures(self.table, self.exposure))
                )
            eta, parameters = self._complete(eta, family.add_parameters(self.y, unit, features))
            # PyMC would put whole numbers in 32 bits, which counts in the billions overflow.
            is_large = np.abs(self.y).max() > np.iinfo(np.int32).max
            y = pm.Data("outcome", self.y.astype(np.float64) if is_large else self.y)
            weights = None if (self.weights == 1).all() else pm.Data("weight", self.weights)
            family.observe(y, weights, eta.T, parameters)
        return model

    def _complete(self, eta: Any, parameters: Parameters) -> tuple[Any, Parameters]:
        """Add the rest of the model. Here, that only spares `pgp`'s functions a `var_name`."""
        pm.Data(MAIN_ENSEMBLE, name_id(self.main))
        return eta, parameters

    def _offset(self, idata: xr.DataTree, table: pd.DataFrame) -> xr.DataArray:
        """Return eta less f, for rows that are labelled 0, 1, ..."""
        logs = np.log(read_exposures(table, self.exposure))
        offset = xr.DataArray(logs, {"row": np.arange(len(table))})
        return xr.DataArray(self.groups.effects(table, idata["posterior"]) + offset)

    def _f(self, idata: xr.DataTree, table: pd.DataFrame) -> xr.DataArray:
        return self._predict(idata, table.loc[:, self.inputs], self.main)

    def _predict(self, idata: xr.DataTree, table: pd.DataFrame, name: str) -> xr.DataArray:
        f = pgp.predict(idata, table, name, transformed=True)
        f = f.assign_coords(row=np.arange(len(table)))
        return f.assign_coords(output=idata["posterior"]["output"]) if "output" in f.dims else f

    def _draws(self, idata: xr.DataTree, table: pd.DataFrame) -> Parameters:
        return self.family.draws(idata, self.y, table.loc[:, self.features])

    def by_row(
        self, idata: xr.DataTree, table: pd.DataFrame, summarise: Callable[..., xr.DataArray]
    ) -> Floats:
        """Return `summarise(eta, **draws)` with the rows first, from a few rows at a time."""
        parts = []
        for chunk in (table.iloc[rows] for rows in chunks_of(len(table), idata)):
            eta = self._f(idata, chunk) + self._offset(idata, chunk)
            parts.append(summarise(eta, **self._draws(idata, chunk)).transpose("row", ...))
        return np.concatenate(parts)

    def selectors(self, idata: xr.DataTree) -> list[str]:
        """Name the ensembles in which a feature counts as relevant."""
        return [self.main]

    def effects(self, idata: xr.DataTree, prob: float, found: Grouped) -> Tables:
        """Return the contrasts in the family's expected value, over the training rows."""
        curves = self._curves(thinned(idata), self._typical_rows())
        caption = (
            f"Relevance, and the change in {self.family.effect_on} as a feature goes from one "
            f"value to another, with {prob:.0%} intervals"
        )
        grids = self._reported_grids(idata, found)
        return {"effects": (caption, contrasts(curves, grids, check_prob(prob)[0])[0])}

    def _reported_grids(self, idata: xr.DataTree, found: Grouped) -> list[Grid]:
        """Take the leading features, with their commonest levels, and move a set as a whole."""
        relevance, fitted = found.probabilities.mean, find_ensemble(idata, "mu")
        codes, grids = fitted.read(self.table.loc[:, self.features])[0], []
        leading = relevance.index[: max((relevance >= 0.5).sum(), _LEADING)].tolist()
        for grid in self._grids(idata, leading):
            grid = grid.with_commonest(codes, _MOST_LEVELS)
            if others := found.sets.get(grid.axes[0].name, [])[1:]:
                grid = grid.followed_by(fitted.features.get_indexer(others).tolist(), codes)
            grids.append(grid)
        return grids

    def estimates(self, idata: xr.DataTree, selected: list[Label]) -> dict[str, Estimates]:
        """Return the groups' sds, and the effects of some features on a sample of the rows."""
        sds = {
            each.name: idata["posterior"]["group_sd"].to_numpy()[..., [i]]
            for i, each in enumerate(self.groups.groupings)
        }
        estimates: dict[str, Estimates] = {"the sd of the groups in {}": sds}
        if not selected:
            return estimates
        table = self._typical_rows()
        rows = np.random.default_rng(0).permutation(len(table))[:_FEW_ROWS]
        some = table.iloc[rows].reset_index(drop=True)
        return {
            EFFECTS: self._rough_effects(thinned(idata, _FEW_DRAWS), some, selected)
        } | estimates

    def _rough_effects(self, idata: xr.DataTree, table: pd.DataFrame, features: Any) -> Estimates:
        return rough_contrasts(self._curves(idata, table), self._grids(idata, features))

    def _grids(self, idata: xr.DataTree, features: Any) -> list[Grid]:
        """Read them off all the rows, since a sample may lack a rare value."""
        fitted = find_ensemble(idata, "mu")
        codes = fitted.read(self._weighted_rows().loc[:, self.features])[0]
        return read_contrasts(fitted, codes, features, None)

    def _curves(self, idata: xr.DataTree, table: pd.DataFrame) -> Curves:
        draws = self._draws(idata, table)
        offset = self._offset(idata, table).drop_vars("output", errors="ignore")
        link = None if self.family.is_linear else lambda f: self.family.mean(f + offset, **draws)
        fitted = find_ensemble(idata, "mu")
        return Curves(fitted, *fitted.read(table.loc[:, self.features]), link)

    def variances(self, idata: xr.DataTree) -> dict[str, Any]:
        """Return each draw's variance of f, of each grouping's effects, and of any noise."""
        idata, table = thinned(idata), self._typical_rows()
        f = self._f(idata, table)
        parts: dict[str, Any] = {"f": f.var("row")}
        if "output" in f.dims:  # only the differences between outputs count
            parts["f"] = (f - f.mean("row")).var("output", ddof=1).mean("row")
        parts |= self.groups.variances(table, idata["posterior"])
        eta = f + self._offset(idata, table)
        noise = self.family.noise_variance(eta, **self._draws(idata, table))
        return parts if noise is None else parts | {"rows": noise}

    def learned(self, idata: xr.DataTree, prob: float) -> Tables:
        """Return what the family adds to a summary."""
        draws = self._draws(thinned(idata), self._typical_rows())
        return self.family.learned(self.y, prob, **draws)

    def _weighted_rows(self) -> pd.DataFrame:
        """Return the table, with each row about as often as its weight says."""
        if not np.ptp(self.weights):
            return self.table
        n_rows = max(len(self.table), _TYPICAL_ROWS)
        levels = (np.arange(n_rows) + 0.5) / n_rows * self.weights.sum()
        return self.table.iloc[np.searchsorted(self.weights.cumsum(), levels)]

    def _typical_rows(self) -> pd.DataFrame:
        """Return those rows, or a sample of them."""
        table = self._weighted_rows()
        rows = np.sort(np.random.default_rng(0).permutation(len(table))[:_MOST_ROWS])
        return table.iloc[rows].reset_index(drop=True)


def read_exposures(table: pd.DataFrame, name: Hashable | None) -> Floats:
    """Return each row's exposure, which is 1 if no column has it."""
    if name is None:
        return np.ones(len(table))
    what = f"The exposure {name!r}"
    values = as_numbers(column := column_of(table, name, "exposure"), what)
    advice = "Drop such rows, and do not take logs."
    refuse_rows(column, values <= 0, f"{what} is not positive", advice)
    return values


def chunks_of(n_rows: int, idata: xr.DataTree, width: int = 1) -> list[slice]:
    """Part the rows so that all the draws of a part fit in memory, `width` times over."""
    sizes = idata["posterior"].sizes
    size = math.ceil(_CHUNK / (sizes["chain"] * sizes["draw"] * sizes.get("output", 1) * width))
    return [slice(start, start + size) for start in range(0, n_rows or 1, size)]


def thinned(idata: xr.DataTree, most: int = _TYPICAL_DRAWS) -> xr.DataTree:
    """Return about this many draws at most."""
    sizes = idata["posterior"].sizes
    step = math.ceil(sizes["chain"] * sizes["draw"] / most)
    return idata.isel(draw=slice(None, None, step))
