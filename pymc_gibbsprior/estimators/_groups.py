"""Random intercepts and slopes, for any number of nested or crossed groupings of the rows."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from numpy.typing import NDArray
from scipy import special

from .._data.columns import refuse_rows
from .._data.tables import as_label, as_labels
from .._data.text import warn_of_near_copies
from .._kernels.arrays import Floats
from .._mcmc.group_layout import Layout
from .._pymc.group_effects import add_group_effects
from ._inputs import as_list, column_of
from ._slopes import Slope


@dataclass(frozen=True)
class Grouping:
    """The groups that one column makes, or several together. Each has an intercept or a slope."""

    name: str
    columns: list[Any]
    levels: pd.MultiIndex
    slope: Slope | None = None

    @classmethod
    def learn(cls, table: pd.DataFrame, columns: list[Any]) -> Self:
        """List the groups of the training table."""
        for name in columns:
            labels = as_labels(column_of(table, name, "group"))
            advice = "Drop those rows, or give each a label of its own."
            refuse_rows(labels, labels.isna(), f"The group {name!r} is missing", advice)
        columns = list(map(as_label, columns))
        return cls(":".join(map(str, columns)), columns, _keys(table, columns).unique())

    @property
    def argument(self) -> Any:
        """What `group` calls it."""
        return self.columns[0] if len(self.columns) == 1 else "/".join(self.columns)

    def varies(self, table: pd.DataFrame, column: Any) -> bool:
        """Say whether a column has more than one value in some group."""
        return bool(as_labels(table[column]).groupby(self.places(table)).nunique().max() > 1)

    def with_slope(self, table: pd.DataFrame, column: Any) -> Self:
        """Return the groups' effects of a column. One of many labels has an effect for each."""
        name = f"{column} by {self.name}"
        if slope := Slope.learn(table[column]):
            return replace(self, name=name, slope=slope)
        columns = [*self.columns, column]
        return type(self)(name, columns, _keys(table, columns).unique())

    def places(self, table: pd.DataFrame) -> NDArray[np.intp]:
        """Return each row's place in `levels`, or for a new label a number below 0."""
        keys = _keys(table, self.columns)
        for name, old, new in zip(self.columns, self.levels.levels, keys.levels, strict=True):
            known = {isinstance(label, str) for label in old}
            if odd := [label for label in new if isinstance(label, str) not in known]:
                raise ValueError(
                    f"The group {name!r} was fitted with labels such as {old[0]!r}, but has "
                    f"{odd[0]!r}, of another type."
                )
            warn_of_near_copies(name, dict.fromkeys([*old, *new]))
        places = {_tidy(key): place for place, key in enumerate(self.levels)}
        found = (places.get(key, ~zlib.crc32(repr(key).encode())) for key in map(_tidy, keys))
        return np.fromiter(found, np.intp)

    def values(self, table: pd.DataFrame) -> Floats:
        """Return what each row's effect is multiplied by."""
        return self.slope.values(table) if self.slope else np.ones(len(table))


def _keys(table: pd.DataFrame, columns: list[Any]) -> pd.MultiIndex:
    return pd.MultiIndex.from_arrays([as_labels(table[name]) for name in columns])


def _tidy(key: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(None if pd.isna(label) else as_label(label) for label in key)


@dataclass(frozen=True)
class Groups:
    """All the groupings. Their effects stand end to end, along the dimension `group`."""

    intercepts: list[Grouping]
    slopes: list[Grouping]

    @classmethod
    def learn(cls, table: pd.DataFrame, group: Any, slopes: Any) -> Self:
        """Read `group`, in which "a/b" stands for a, and for b within a."""
        if len(names := as_list(group)) > table.shape[1]:
            raise ValueError("`group` takes names of columns of X, and not their values.")
        keys: list[tuple[Any, ...]] = []
        for name in names:
            is_nested = isinstance(name, str) and name not in table.columns
            parts = [part.strip() for part in name.split("/")] if is_nested else [name]
            keys += [tuple(parts[: i + 1]) for i in range(len(parts))]
        groups = cls([Grouping.learn(table, list(key)) for key in dict.fromkeys(keys)], [])
        return replace(groups, slopes=list(groups._read_slopes(table, as_list(slopes))))

    def _read_slopes(self, table: pd.DataFrame, slopes: Any) -> Iterator[Grouping]:
        if slopes and not self.intercepts:
            raise ValueError("`slopes` needs `group`, which names the groups that they vary by.")
        if len(slopes) > table.shape[1]:
            raise ValueError("`slopes` takes names of columns of X, and not their values.")
        for name in dict.fromkeys(as_label(column_of(table, x, "slopes").name) for x in slopes):
            within = [each for each in self.intercepts if each.varies(table, name)]
            if name in self.columns or not within:
                fault = "is in `group` too" if name in self.columns else "varies within no group"
                raise ValueError(f"`slopes` names {name!r}, which {fault}, so it can have none.")
            yield from (each.with_slope(table, name) for each in within)

    @property
    def groupings(self) -> list[Grouping]:
        """The intercepts and then the slopes."""
        return self.intercepts + self.slopes

    @property
    def columns(self) -> list[Any]:
        """The columns of X that make the groups."""
        return [name for each in self.intercepts for name in each.columns]

    def add_to(self, f: Any, table: pd.DataFrame, unit: float, dims: tuple[str, ...]) -> Any:
        """Add the effects to the model, with `dims` first, and return f plus each row's."""
        model, groupings = pm.modelcontext(None), self.groupings
        if not groupings:
            return f
        model.add_coord("grouping", [each.name for each in groupings])
        labels = (
            f"{each.name} = {':'.join(map(str, key))}" for each in groupings for key in each.levels
        )
        model.add_coord("group", list(labels))
        places = np.column_stack([each.places(table) for each in groupings]) + self._starts
        values = np.column_stack([each.values(table) for each in groupings])
        scales = unit / np.array([each.slope.span if each.slope else 1.0 for each in groupings])
        sizes = np.array([len(each.levels) for each in groupings])
        # A mean slope would fit a line better than trees do, and take the column's effect from f.
        is_centred = np.array([each.slope is not None for each in groupings], int)
        return add_group_effects(f, Layout(places, values, sizes, scales, is_centred), dims)

    def effects(self, table: pd.DataFrame, draws: Any) -> Any:
        """Return the sum for each row and draw. A new group's effect is drawn given the sd."""
        total: Any = 0.0
        for i, (each, start) in enumerate(zip(self.groupings, self._starts, strict=True)):
            places = xr.DataArray(each.places(table), dims="row")
            own = draws["group_effect"].isel(group=start + places.clip(0)).drop_vars("group")
            if (places < 0).any():
                sd = draws["group_sd"].isel(grouping=i, drop=True)
                known = draws["group_score"].isel(group=slice(start, start + len(each.levels)))
                center = known.mean("group") if each.slope else 0.0
                own = own.where(places >= 0, sd * (_new_scores(own, places, 2 * i) - center))
            total = total + own * xr.DataArray(each.values(table), dims="row")
        return total

    def variances(self, table: pd.DataFrame, draws: Any) -> dict[str, Any]:
        """Return each draw's variance of each term, over some rows."""
        sds = (draws["group_sd"].isel(grouping=i, drop=True) for i in range(len(self.groupings)))
        kinds = ["group"] * len(self.intercepts) + ["slope of"] * len(self.slopes)
        return {
            f"{kind} {each.name}": sd**2 * np.mean(each.values(table) ** 2)
            for kind, each, sd in zip(kinds, self.groupings, sds, strict=True)
        }

    @property
    def _starts(self) -> NDArray[np.intp]:
        return np.cumsum([0, *(len(each.levels) for each in self.groupings)])[:-1]


def _new_scores(like: xr.DataArray, labels: xr.DataArray, seed: int) -> xr.DataArray:
    """Return normal scores. Each label starts at its own draw, so labels are about independent."""
    scores = special.ndtri(even_levels(like.isel(row=0), seed))
    flat = scores.to_numpy().reshape(scores.shape[0] * scores.shape[1], -1)
    values = np.moveaxis(flat[(np.arange(len(flat))[:, None] + labels.values) % len(flat)], 1, -1)
    return xr.DataArray(values.reshape(*scores.shape, -1), dims=(*scores.dims, "row"))


def even_levels(like: xr.DataArray, seed: int) -> xr.DataArray:
    """Return levels in (0, 1), evenly spaced over the draws, and in a fixed random order.

    All rows share them, so a row's prediction does not depend on which others come with it.
    """
    like = like.transpose("chain", "draw", ...)
    n_draws = like.sizes["chain"] * like.sizes["draw"]
    ranks = np.random.default_rng(seed).random((n_draws, like.size // n_draws)).argsort(axis=0)
    return like.copy(data=((ranks + 0.5) / n_draws).reshape(like.shape))
