"""The curves of f along a grid."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from ..._kernels.arrays import Codes, Floats
from ..._kernels.stored.products import Columns, crossed, mean_curves, predict, products_of
from ..._kernels.stored.vector import StoredForest
from ..trace import Fitted
from .grids import Axis, Grid, Key
from .link import CHUNK, Link, adds_a_constant, on_response_scale

type RowCurves = Annotated[Floats, "draws, outputs, rows, points of each axis"]


@dataclass(frozen=True)
class Curves:
    """An ensemble on some rows, and the scale on which it is shown."""

    fitted: Fitted
    codes: Codes
    rows: pd.Index
    inverse_link: Link | None

    @cached_property
    def _columns(self) -> Columns:
        return np.ascontiguousarray(self.fitted.imputed(self.codes).T)

    def individual(self, grid: Grid) -> xr.DataArray:
        """Return each draw's curve for each row."""
        return self._label(self._join(self._chunks(grid)), grid, {"row": self.rows.to_numpy()})

    def means(self, grids: list[Grid]) -> dict[Key, xr.DataArray]:
        """Return, by key, each draw's mean over the rows."""
        is_plain = adds_a_constant(self.inverse_link, self.fitted)
        plain = [grid for grid in grids if len(grid.positions) == 1 and is_plain.any()]
        known = dict(zip((grid.key for grid in plain), self._plain_means(plain), strict=True))
        for grid in plain:
            means = known[grid.key] = on_response_scale(
                self.inverse_link, self.fitted, known[grid.key], grid.coords
            )
            for places, part in self.parts(~is_plain):
                means[places] = part._mean(grid)
        return {
            grid.key: self._label(known[grid.key] if grid.key in known else self._mean(grid), grid)
            for grid in grids
        }

    def parts(self, is_wanted: NDArray[np.bool_]) -> Iterator[tuple[NDArray[np.intp], Self]]:
        """Yield some of the draws a chain at a time, each after their places among these."""
        for chain, draws in enumerate(map(np.flatnonzero, is_wanted.reshape(self.fitted.shape))):
            if len(draws):
                part = replace(self, fitted=self.fitted.part(chain, draws))
                yield chain * self.fitted.shape[1] + draws, part

    def accumulated(self, grid: Grid) -> xr.DataArray:
        """Add up the mean steps between neighbouring points, each over the rows that lie there."""
        if len(grid.axes) > 1 or np.isnan(grid.axes[0].points).any():
            raise ValueError("`accumulated` takes one column at a time, and no missing value.")
        [axis] = grid.axes
        order = np.argsort(axis.points)
        local, shares = _local_weights(axis, self.codes[:, axis.position])

        def accumulate(curves: RowCurves) -> Floats:
            steps = np.einsum("dors,rs->dos", np.diff(curves[..., order]), local)
            sums = np.insert(steps.cumsum(axis=-1), 0, 0.0, axis=-1)
            return np.asarray((sums - (sums @ shares)[..., None])[..., np.argsort(order)])

        return self._label(self._join(map(accumulate, self._chunks(grid))), grid)

    def _plain_means(self, grids: list[Grid]) -> list[Floats]:
        """Average f itself along single columns, all in one pass."""
        if not grids:
            return []
        axes = [grid.axes[0] for grid in grids]
        longest = max(len(axis.points) for axis in axes)
        targets = np.array([axis.position for axis in axes])
        points = np.zeros((targets.max() + 1, longest))
        points[targets] = [np.resize(axis.points, longest) for axis in axes]
        means = self.fitted.for_each_draw(lambda f: mean_curves(f, self._columns, targets, points))
        return [means[:, j, :, : len(axis.points)] for j, axis in enumerate(axes)]

    def _mean(self, grid: Grid) -> Floats:
        if self.inverse_link is not None:
            return self._join(curves.mean(axis=2) for curves in self._chunks(grid))
        points = grid.as_columns()

        def surface(forest: StoredForest) -> Floats:
            leaves = products_of(forest)
            steps = np.isin(leaves.columns, grid.positions)
            values = leaves.values * leaves.factor(~steps).mean_weights(self._columns)
            total = leaves.factor(steps).total(points, values) + forest.constant[:, None]
            return total.reshape(-1, *grid.shape)

        return self.fitted.for_each_draw(surface)

    def _chunks(self, grid: Grid) -> Iterator[RowCurves]:
        """Yield the rows' curves for a few draws of one chain at a time."""
        points = grid.as_columns()
        every = np.arange(points.shape[1])

        def of_draw(forest: StoredForest) -> Floats:
            leaves = products_of(forest)
            steps = np.isin(leaves.columns, grid.positions)
            codes = self.fitted.imputed(self.codes, forest)
            columns = self._columns if codes is self.codes else np.ascontiguousarray(codes.T)
            f = predict(forest, codes)
            return crossed(leaves, steps, columns, f, points, every).reshape(*f.shape, *grid.shape)

        size = max(CHUNK // (len(self.fitted.first.constant) * len(self.codes) * len(every)), 1)
        coords = {"row": self.rows.to_numpy()} | grid.coords
        n_chains, n_draws = self.fitted.shape
        forests = self.fitted.forests()
        for chain, start in itertools.product(range(n_chains), range(0, n_draws, size)):
            part = self.fitted.part(chain, slice(start, start + size))
            curves = np.array([of_draw(f) for f in itertools.islice(forests, part.shape[1])])
            yield on_response_scale(self.inverse_link, part, curves, coords)

    def _join(self, chunks: Iterator[Floats]) -> Floats:
        """Put chunks of draws end to end, without holding them twice."""
        first = next(chunks)
        draws = itertools.chain(first, itertools.chain.from_iterable(chunks))
        return np.fromiter(draws, (np.float64, first.shape[1:]), math.prod(self.fitted.shape))

    def _label(
        self, values: Floats, grid: Grid, rows: dict[str, Any] | None = None
    ) -> xr.DataArray:
        curves = self.fitted.label_outputs(values, (rows or {}) | grid.coords)
        if not grid.has_reference:
            return curves
        reference = curves.isel(dict.fromkeys(grid.coords, -1), drop=True)
        return curves.isel(dict.fromkeys(grid.coords, slice(-1))) - reference


def _local_weights(axis: Axis, values: Floats) -> tuple[Floats, Floats]:
    """Return each row's weight in each step between sorted points, and each point's in the mean.

    A step has the rows from its start to its end or, if there are none, the nearest.
    """
    if np.isnan(values).all():
        raise ValueError(f"Column {axis.name!r} of X is all missing, so no row is near any step.")
    points = np.sort(axis.points)
    gaps = np.maximum(points[:-1] - values[:, None], values[:, None] - points[1:]).clip(0.0)
    is_near = gaps == np.nanmin(gaps, axis=0)
    shares = [np.nanmean(np.interp(values, points, unit)) for unit in np.eye(len(points))]
    return is_near / is_near.sum(axis=0), np.array(shares)
