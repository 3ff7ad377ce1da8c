"""The model of a censored time, and its curves and effects.

A row's chance of an event by the time t is Φ((g(t) - c) exp(-h) - (eta - c)). g is the learned
baseline, and c its height at about the median event. So eta says how a row fares at that time, and
a second ensemble h stretches its curve about that point. Two curves can cross only if h differs.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from numpy.typing import NDArray
from xarray import DataArray

import pymc_gibbsprior as pgp

from .._data.tables import Label
from .._data.times import Times
from .._kernels.arrays import Floats
from .._kernels.stored.products import predict
from .._posterior.agreement import Estimates
from .._posterior.effects.contrasts import tabulate, with_each_point
from .._posterior.effects.grids import Grid
from .._posterior.substitutes import Grouped
from .._posterior.trace import find_ensemble
from .._posterior.transformation import outliving, read_horizons
from .._pymc.forest_rv import declared_ensembles
from ._families import Normal
from ._family import Parameters, Tables
from ._inputs import check_prob
from ._problems import relevance_of
from ._regression import DRAWS, Regression, chunks_of, thinned

_STRETCH_LEARNERS, _STRETCH_SCALE = 10, 0.3
_P_STEADY = 0.8  # the prior probability that h is a constant
_ROWS = 300  # that an effect or a figure is averaged over, at most
_DRAWS_TO_SORT = 40
_BATCH = 16  # features whose rows are predicted at once
_LEAST_GAP = 0.01  # in survival, on each side of a crossing
_STILL_FOLLOWED = 0.2  # of the rows, at the time that a summary is about


class Survival(Normal):
    """Its `draws` are those of g, and each row's exp(h)."""

    is_linear = shows_signal = False
    spread = "stretch"

    def __init__(self, times: Times) -> None:
        self.times = times
        mean, sd = times.log_normal()
        self.pivot = round((np.log(np.median(times.events)) - mean) / sd, 3)

    def unit(self, y: NDArray[Any]) -> float:
        return 1.0

    def horizon(self, time: float | None) -> float:
        """Check a time, or return a round one at which about a fifth of the rows are followed."""
        start, end = self.times.follow_up
        if time is None:
            late = float(np.quantile(self.times.last_seen, 1 - _STILL_FOLLOWED))
            late = late if late > start else end
            step = 10.0 ** math.floor(math.log10(late - start) - 1)
            return float(f"{math.floor(late / step) * step:.12g}")
        if np.ndim(time) or not start < read_horizons(time, (0, np.inf)) <= end:
            raise ValueError(
                f"`time` must be one time within the follow-up, from {start:.4g} to {end:.4g}."
            )
        return time

    def add_parameters(self, y: NDArray[Any], unit: Any, features: pd.DataFrame) -> Parameters:
        """A monotone feature stays out of h, where it could turn its effect round."""
        [f] = declared_ensembles(pm.modelcontext(None)).values()
        is_free = np.equal(f.monotone, 0)[: features.shape[1]]
        if not is_free.any():
            return {"stretch": pm.math.exp(pm.StudentT("stretch", 4, sigma=2 * _STRETCH_SCALE))}
        h = pgp.GibbsBART(
            "stretch",
            features,
            m=_STRETCH_LEARNERS,
            prior=pgp.GibbsPrior(p_empty=_P_STEADY),
            center=0.0,
            scale=_STRETCH_SCALE,
            split_prior=is_free,
            dims="row",
        )
        return {"stretch": pm.math.exp(h)}

    def observe(self, y: Any, weights: Any, eta: Any, parameters: Parameters) -> None:
        times, stretch = self.times, parameters["stretch"]
        pgp.TransformedNormal(
            "y",
            _location(eta, stretch, pm.Data("pivot", self.pivot)),
            stretch,
            observed=y,
            upper=pm.Data("upper", times.upper),
            entry=pm.Data("entry", times.entry) if times.entry.any() else None,
            weights=weights,
            dims="row",
        )

    def draws(self, idata: xr.DataTree, y: NDArray[Any], features: pd.DataFrame) -> Parameters:
        if "stretch_forest" in idata["posterior"]:
            h = pgp.predict(idata, features, "stretch", transformed=True).drop_vars("row")
        else:
            h = DataArray(idata["posterior"]["stretch"])
        return {"stretch": np.exp(h), "g": pgp.transformation(idata)}

    def mean(self, eta: DataArray, stretch: DataArray, g: Any, until: float | None = None) -> Any:
        return g.mean(_location(eta, stretch, self.pivot), stretch, until)

    def simulate(self, level: DataArray, eta: DataArray, stretch: DataArray, g: Any) -> Any:
        """Return a time from the start of the follow-up on, or infinity if it is after the end."""
        start, end = g.follow_up
        location = _location(eta, stretch, self.pivot)
        left = (1 - level) * outliving(location, stretch, g(start), -np.inf)
        time = g.inverse(super().simulate(left, location, sigma=-stretch))
        return time.where(time <= end, np.inf)

    def noise_variance(self, eta: DataArray, stretch: DataArray, g: Any) -> Any:
        return 1.0


def _location(eta: Any, stretch: Any, pivot: Any) -> Any:
    return pivot + (eta - pivot) * stretch


def _cross(gaps: Floats) -> Any:
    """Say of each draw whether some contrast is clearly above 0 at one time, and below at one."""
    return ((gaps.max(axis=-1) > _LEAST_GAP) & (gaps.min(axis=-1) < -_LEAST_GAP)).any(axis=-1)


@dataclass(frozen=True)
class SurvivalRegression(Regression):
    """A feature matters if it does in f or in h, and its effect changes it in both."""

    family: Survival

    def selectors(self, idata: xr.DataTree) -> list[str]:
        return [name for name in ("mu", "stretch") if f"{name}_forest" in idata["posterior"]]

    def curves(
        self, idata: xr.DataTree, table: pd.DataFrame, times: Any, given: float | None
    ) -> Iterator[Floats]:
        """Yield survival as (draws, rows, times), for a few rows at a time."""
        follow_up = self.family.times.follow_up
        given = follow_up[0] if given is None else given
        times = np.r_[read_horizons(given, follow_up).item(), read_horizons(times, follow_up)]
        heights = pgp.transformation(idata)(times).to_numpy().reshape(-1, 1, len(times))
        for chunk in (table.iloc[rows] for rows in chunks_of(len(table), idata)):
            eta = self._f(idata, chunk) + self._offset(idata, chunk)
            level, stretch = (
                x.broadcast_like(eta).transpose(*DRAWS, "row").values.reshape(len(heights), -1, 1)
                for x in (eta, self._draws(idata, chunk)["stretch"])
            )
            mu = _location(level, stretch, self.family.pivot)
            for rows in chunks_of(len(chunk), idata, len(times)):
                yield outliving(mu[:, rows], stretch[:, rows], heights[..., 1:], heights[..., :1])

    def spread_rows(self, idata: xr.DataTree) -> pd.DataFrame:
        """Return enough training rows for an average, evenly spread over their risks."""
        few, table = thinned(idata, _DRAWS_TO_SORT), self._typical_rows()
        order = np.argsort(self.by_row(few, table, lambda eta, **_: eta.mean(DRAWS)))
        n_rows = min(_ROWS, len(order))
        places = (np.arange(n_rows) + 0.5) * len(order) // n_rows
        return table.iloc[order[places.astype(int)]].reset_index(drop=True)

    def effects(
        self, idata: xr.DataTree, prob: float, found: Grouped, time: float | None = None
    ) -> Tables:
        """Return the changes in the restricted mean and in survival, and the crossings."""
        (start, end), time = self.family.times.follow_up, self.family.horizon(time)
        idata = thinned(idata)
        middles, widths = pgp.transformation(idata).steps(time)  # type: ignore[attr-defined]
        grids = self._reported_grids(idata, found)
        gaps = self._gaps(idata, self.spread_rows(idata), grids, np.r_[time, middles])
        in_means = {key: x[..., 1:] @ (widths * (middles < time)) for key, x in gaps.items()}
        at_time = {key: x[..., 0] for key, x in gaps.items()}
        relevance = relevance_of(self, idata, found.sets).probabilities
        matters = dict(zip(relevance.used, np.moveaxis(relevance.draws, 2, 0), strict=True))
        crossings = {key: _cross(x) & matters.get(key, False) for key, x in gaps.items()}
        crossings = {"any feature": np.any(list(crossings.values()), axis=0)} | crossings
        crosses = pd.Series({key: x.mean() for key, x in crossings.items()}, name="probability")
        change = f"as a feature goes from one value to another, with {prob:.0%} intervals"
        among = f", among those who reach the time {start:.4g}" * bool(start)
        tail = check_prob(prob)[0]
        return {
            "effects": (
                f"Relevance, and the change in the mean time without an event up to the time "
                f"{time:.4g}{among}, {change}. The follow-up ends at {end:.4g}",
                tabulate(grids, in_means, tail),
            ),
            "survival": (
                f"The change in the chance of no event by the time {time:.4g}{among}, {change}",
                tabulate(grids, at_time, tail),
            ),
            "crossing": (
                "The probability that an effect reverses over time, so that the curves of those "
                "values cross within the follow-up",
                crosses.rename_axis("feature")
                .sort_values(ascending=False, kind="stable")
                .to_frame(),
            ),
        }

    def _rough_effects(self, idata: xr.DataTree, table: pd.DataFrame, features: Any) -> Estimates:
        time = self.family.horizon(None)
        gaps = self._gaps(idata, table, self._grids(idata, features), np.array([time]))
        return {key: x[..., 0] for key, x in gaps.items()}

    def _gaps(
        self, idata: xr.DataTree, table: pd.DataFrame, grids: list[Grid], times: Floats
    ) -> dict[Label, Floats]:
        """Return each contrast in the rows' mean survival, as (chains, draws, contrasts, times)."""
        fits = [find_ensemble(idata, name) for name in self.selectors(idata)]
        codes, shape = fits[0].read(table.loc[:, self.features])[0], fits[0].shape
        g, pivot = pgp.transformation(idata), self.family.pivot
        heights = g(DataArray(np.r_[self.family.times.follow_up[0], times])).to_numpy()
        offset = self._offset(idata, table).broadcast_like(g.heights[..., 0])
        offsets = offset.transpose(*DRAWS, "row").to_numpy()
        gaps = {grid.key: np.zeros((*shape, grid.shape[0] - 1, len(times))) for grid in grids}

        for draw, *forests in zip(np.ndindex(shape), *(f.forests() for f in fits), strict=True):
            used = {j for forest in forests for j in forest.split_columns.tolist()}
            for batch in itertools.batched((x for x in grids if used & {*x.positions}), _BATCH):
                rows = with_each_point(codes, list(batch))
                f, *h = (predict(each, rows).reshape(len(codes), -1).T for each in forests)
                stretch = np.exp(h[0] if h else np.asarray(idata["posterior"]["stretch"])[draw])
                mu, own = _location(f + offsets[draw], stretch, pivot), heights[draw]
                means = outliving(mu, stretch, own[1:, None, None], own[0]).mean(axis=2).T
                ends = np.cumsum([grid.shape[0] for grid in batch])
                for grid, curves in zip(batch, np.split(means, ends[:-1]), strict=True):
                    gaps[grid.key][draw] = curves[:-1] - curves[-1]
        return gaps  # type: ignore[return-value]
