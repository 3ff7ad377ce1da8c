"""Random intercepts, for any number of nested or crossed groupings of the rows."""

from dataclasses import dataclass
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
from ._inputs import as_list, column_of


@dataclass(frozen=True)
class Grouping:
    """The groups that one column makes, or several together."""

    name: str
    columns: list[Any]
    levels: pd.MultiIndex

    @classmethod
    def learn(cls, table: pd.DataFrame, columns: list[Any]) -> Self:
        """List the groups of the training table."""
        for name in columns:
            labels = as_labels(column_of(table, name, "group"))
            advice = "Drop those rows, or give each a label of its own."
            refuse_rows(labels, labels.isna(), f"The group {name!r} is missing", advice)
        columns = list(map(as_label, columns))
        return cls(":".join(map(str, columns)), columns, _keys(table, columns).unique())

    def places(self, table: pd.DataFrame) -> NDArray[np.intp]:
        """Return each row's place in `levels`, or -1 if its group is new or missing."""
        keys = _keys(table, self.columns)
        for name, old, new in zip(self.columns, self.levels.levels, keys.levels, strict=True):
            known = {isinstance(label, str) for label in old}
            if odd := [label for label in new if isinstance(label, str) not in known]:
                raise ValueError(
                    f"The group {name!r} was fitted with labels such as {old[0]!r}, but has "
                    f"{odd[0]!r}, of another type."
                )
            warn_of_near_copies(name, dict.fromkeys([*old, *new]))
        places = {key: place for place, key in enumerate(self.levels)}
        return np.array([places.get(key, -1) for key in keys], np.intp)


def _keys(table: pd.DataFrame, columns: list[Any]) -> pd.MultiIndex:
    return pd.MultiIndex.from_arrays([as_labels(table[name]) for name in columns])


@dataclass(frozen=True)
class Groups:
    """All the groupings. Their groups stand end to end, along the dimension `group`."""

    groupings: list[Grouping]

    @classmethod
    def learn(cls, table: pd.DataFrame, group: Any) -> Self:
        """Read `group`, in which "a/b" stands for a, and for b within a."""
        if len(names := as_list(group)) > table.shape[1]:
            raise ValueError("`group` takes names of columns of X, and not their values.")
        keys: list[tuple[Any, ...]] = []
        for name in names:
            is_nested = isinstance(name, str) and name not in table.columns
            parts = [part.strip() for part in name.split("/")] if is_nested else [name]
            keys += [tuple(parts[: i + 1]) for i in range(len(parts))]
        return cls([Grouping.learn(table, list(key)) for key in dict.fromkeys(keys)])

    @property
    def columns(self) -> list[Any]:
        """The columns of X that they take."""
        return [name for each in self.groupings for name in each.columns]

    def add_to_model(self, table: pd.DataFrame, unit: Any, dims: tuple[str, ...]) -> Any:
        """Add the effects, with `dims` first, and return their sum for each row."""
        model = pm.modelcontext(None)
        model.add_coord("grouping", [each.name for each in self.groupings])
        labels = (
            f"{each.name} = {':'.join(map(str, key))}"
            for each in self.groupings
            for key in each.levels
        )
        model.add_coord("group", list(labels))
        sd = pm.HalfStudentT("group_sd", nu=4, sigma=unit, dims="grouping")
        score = pm.Normal("group_score", dims=(*dims, "group"))
        owner = np.repeat(np.arange(len(self.groupings)), self._sizes)
        effect = pm.Deterministic("group_effect", sd[owner] * score, dims=(*dims, "group"))
        return effect[..., pm.Data("group_of_row", self._places(table))].sum(axis=-1)

    def effects(self, table: pd.DataFrame, draws: Any) -> xr.DataArray:
        """Return the sum for each row and draw. A new group's effect is drawn given the sd."""
        known = draws["group_effect"].drop_vars("group")
        sd = draws["group_sd"].drop_vars("grouping").rename(grouping="group")
        new = sd * special.ndtri(even_levels(sd * known.isel(group=0), seed=0))
        places = xr.DataArray(self._places(table), dims=("row", "grouping"))
        effects: xr.DataArray = xr.concat([known, new], "group").isel(group=places)
        return effects.sum("grouping")

    @property
    def _sizes(self) -> list[int]:
        return [len(each.levels) for each in self.groupings]

    def _places(self, table: pd.DataFrame) -> NDArray[np.intp]:
        """Return (rows, groupings). The new group of each grouping comes after all known ones."""
        own = np.column_stack([each.places(table) for each in self.groupings])
        starts = np.cumsum([0, *self._sizes])
        return np.asarray(np.where(own < 0, starts[-1] + np.arange(len(own.T)), starts[:-1] + own))


def even_levels(like: xr.DataArray, seed: int) -> xr.DataArray:
    """Return levels in (0, 1), evenly spaced over the draws, and in a fixed random order.

    All rows share them, so a row's prediction does not depend on which others come with it.
    """
    like = like.transpose("chain", "draw", ...)
    n_draws = like.sizes["chain"] * like.sizes["draw"]
    ranks = np.random.default_rng(seed).random((n_draws, like.size // n_draws)).argsort(axis=0)
    return like.copy(data=((ranks + 0.5) / n_draws).reshape(like.shape))
