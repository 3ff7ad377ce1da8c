"""Finding an ensemble in a trace, and reading its forests."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from numpy.typing import NDArray

from .._data.encoding import Matrix
from .._data.imputation import Quantiles, impute_by_row, impute_for_draw, quantile_places
from .._data.schema import Schema, schema_checksum
from .._kernels.stored import products
from .._kernels.stored.vector import ROUNDED, Header, StoredForest, read_forest
from .._pymc.data import covariates_of
from .._validation import listing, name_id, warn
from .progress import with_progress

MAIN_ENSEMBLE = "main_ensemble"  # in an estimator's data: the one that needs no `var_name`
_CHECKED = 20  # columns, by which the training rows are known


@dataclass(frozen=True)
class Fitted:
    """One ensemble's draws."""

    name: str
    schema: Schema
    schema_checksum: int
    vectors: xr.DataArray  # (chain, draw, slot)
    data_names: frozenset[str]  # of the containers in the model that was fitted
    prior_inclusion: Matrix  # of each feature; NaN if the trace does not say
    quantiles: Quantiles  # likewise
    weights: Matrix | None  # of the features in the prior; None before format 4

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of chains and of draws."""
        return self.vectors.shape[0], self.vectors.shape[1]

    @cached_property
    def places(self) -> NDArray[np.intp]:
        """Each draw's place among all those of the trace, chain by chain."""
        return self.vectors["place"].to_numpy().ravel()

    @property
    def features(self) -> pd.Index:
        """The names of the features."""
        return pd.Index(self.schema.features.names, name="feature")

    @cached_property
    def first(self) -> StoredForest:
        """The first draw, whose kind and number of learners are those of every draw."""
        forest = read_forest(self.vectors[0, 0].to_numpy())
        self._check(forest, forest.header)
        return forest

    def forests(self) -> Iterator[StoredForest]:
        """Yield each draw, chain by chain, checked against the schema."""
        vectors = itertools.chain.from_iterable(self.vectors.to_numpy())
        fingerprints = set()
        for vector in with_progress(vectors, math.prod(self.shape), f"Draws of {self.name}"):
            forest = read_forest(vector)
            self._check(forest, self.first.header)
            if forest.header.settled is not None:
                fingerprints.add(forest.header.settled.fingerprint)
            if len(fingerprints) > 1 or not _have_one_center(forest.header, self.first.header):
                raise self._mixed("data, priors or likelihoods")
            yield forest

    @cached_property
    def scalars(self) -> xr.Dataset:
        """Each draw's `size` and number of `splits`, and its `scale` for each output."""
        rows = [(f.header.n_used, len(f.split_columns), *f.header.scale) for f in self.forests()]
        table = np.array(rows)
        return xr.Dataset(
            {
                "size": self.label(table[:, 0].astype(int), {}, "size"),
                "splits": self.label(table[:, 1].astype(int), {}, "splits"),
                "scale": self.label(table[:, 2:], {"output": range(table.shape[1] - 2)}, "scale"),
            }
        )

    def _check(self, forest: StoredForest, first: Header) -> None:
        header = forest.header
        schema = self.schema
        if (header.names_checksum, header.levels_checksum) != schema.encoding.checksums:
            difference = "column names, order or levels"
        elif header.n_columns != len(schema.encoding.columns):
            difference = "columns"
        elif len(header.center) != len(schema.outputs or [None]):
            difference = "outputs"
        elif (header.learner, header.n_learners) != (first.learner, first.n_learners):
            difference = "learners"
        elif header.schema_checksum not in (0, self.schema_checksum):
            difference = "column types, groups, outputs or prior settings"
        elif (
            not header.n_used == len(set(self.features_of(forest).tolist())) <= schema.n_candidates
        ):
            difference = "groups"
        else:
            return
        raise self._mixed(difference)

    def _mixed(self, difference: str) -> ValueError:
        return ValueError(
            f"Some draws of {self.name!r} were fitted with other {difference} than the rest of the "
            "trace. Only fits of one model can be joined."
        )

    def for_each_draw(self, function: Callable[[StoredForest], Matrix]) -> Matrix:
        """Stack a function's results on each draw, without holding them twice."""
        dtype = (np.float64, function(self.first).shape)
        return np.fromiter(map(function, self.forests()), dtype, count=int(np.prod(self.shape)))

    def part(self, chain: int, draws: slice | NDArray[np.intp]) -> "Fitted":
        """Return some draws of one chain."""
        return replace(self, vectors=self.vectors[chain : chain + 1, draws])

    def thinned(self, most: int) -> "Fitted":
        """Return about this many draws at most, evenly spaced in each chain."""
        step = math.ceil(math.prod(self.shape) / most)
        return replace(self, vectors=self.vectors[:, ::step])

    def features_of(self, forest: StoredForest) -> NDArray[np.intp]:
        """Return the feature of each split."""
        return np.take(self.schema.features.of_column, forest.split_columns)

    def split_features(self) -> Iterator[NDArray[np.intp]]:
        """Yield, for each draw, the feature of each split."""
        return map(self.features_of, self.forests())

    def read(self, X: Any) -> tuple[Matrix, pd.Index]:
        """Return new rows as the kernels read them, and their labels."""
        encoding = self.schema.encoding
        values = covariates_of(X, pm.Model.get_context(error_if_none=False))
        is_foreign = values is not X and X.name not in self.data_names
        if is_foreign and encoding.has_names and isinstance(values, np.ndarray):
            warn(
                "This `pm.Data` has no column names, so its columns are matched by position. "
                "Pass the table itself."
            )
        matrix, rows = encoding.read(values)
        return encoding.codes(matrix), rows

    def imputed(self, codes: Matrix, forest: StoredForest | None = None) -> Matrix:
        """Fill the gaps that training did not have: for one draw, or else for a mean over rows."""
        if forest is None:
            return impute_by_row(codes, self.quantiles)
        return impute_for_draw(codes, self.quantiles, forest)

    def predict(self, forest: StoredForest, codes: Matrix) -> Matrix:
        """Return one draw of f, as (outputs, rows)."""
        return products.predict(forest, self.imputed(codes, forest))

    def label(self, values: NDArray[Any], coords: dict[str, Any], name: str) -> xr.DataArray:
        """Label an array whose first axis runs over the draws, and whose others have `coords`."""
        draws = {dim: self.vectors[dim].to_numpy() for dim in ("chain", "draw")}
        values = values.reshape(*self.shape, *values.shape[1:])
        return xr.DataArray(values, draws | coords, [*draws, *coords], name)

    def label_outputs(self, values: NDArray[Any], coords: dict[str, Any]) -> xr.DataArray:
        """Like `label`, for values of f with the outputs second, which a vector f drops."""
        if self.schema.outputs is None:
            return self.label(values[:, 0], coords, self.name)
        return self.label(values, {"output": self.schema.outputs} | coords, self.name)

    def by_output(self, tables: list[pd.DataFrame]) -> pd.DataFrame:
        """Join a table for each output, under an index level that a vector f drops."""
        if self.schema.outputs is None:
            return tables[0]
        return pd.concat(tables, keys=self.schema.outputs, names=["output"])


def _have_one_center(first: Header, second: Header) -> bool:
    """This tells most responses apart in the formats that have no fingerprint."""
    return bool(
        (
            np.abs(first.center - second.center)
            <= 1e-6 * second.scale + 1e-12 * np.abs(second.center)
        ).all()
    )


def find_ensemble(idata: xr.DataTree, var_name: str | None) -> Fitted:
    """Return an ensemble from the posterior or, in a trace without one, from the prior."""
    groups = getattr(idata, "children", {})
    if not ("posterior" in groups or "prior" in groups):
        raise TypeError("`idata` must be the whole DataTree that `pm.sample` returned.")
    draws = groups["posterior" if "posterior" in groups else "prior"].data_vars
    data = groups["constant_data"].data_vars if "constant_data" in groups else {}
    described = {n.removesuffix("_schema") for n in data if n.endswith("_schema")}
    drawn = {n.removesuffix("_forest") for n in draws if n.endswith("_forest")}
    names = sorted(described or drawn)
    if not names:
        raise ValueError("The trace has no forests: it is not from a GibbsBART or GibbsMARS model.")
    if var_name is None and MAIN_ENSEMBLE in data:
        names = [name for name in names if name_id(name) == data[MAIN_ENSEMBLE]] or names
    if var_name is None and len(names) > 1:
        raise ValueError(f"The trace has several ensembles. Give `var_name`: {listing(names)}.")
    name = names[0] if var_name is None else var_name
    if name not in names:
        raise ValueError(f"The trace has no ensemble {name!r}. It has {listing(names)}.")
    if name not in drawn:
        raise ValueError(f"The trace has no '{name}_forest'. Keep it in `var_names` when sampling.")
    if name not in described:
        raise ValueError(f"The trace has lost '{name}_schema', from its constant_data group.")
    forests = draws[f"{name}_forest"]
    for dim in ("draw", "chain"):
        if dim not in forests.dims:
            forests = forests.expand_dims(dim)
    if forests.ndim != 3 or not forests.size:
        raise ValueError(f"'{name}_forest' must have draws, under the dimensions chain and draw.")
    if forests.dtype.kind == "f" and forests.dtype.itemsize < 8:
        raise ValueError(ROUNDED)
    description = data[f"{name}_schema"].to_numpy()
    schema = Schema.from_bytes(description)
    prior = np.asarray(data.get(f"{name}_prior_inclusion", ()), np.float64)
    n_features = len(schema.features.names)
    forests = forests.transpose("chain", "draw", ...)
    places = np.arange(math.prod(forests.shape[:2])).reshape(forests.shape[:2])
    return Fitted(
        name,
        schema,
        schema_checksum(description),
        _finished(forests.assign_coords(place=(("chain", "draw"), places)), name),
        frozenset(data),
        prior if prior.shape == (n_features,) else np.full(n_features, np.nan),
        np.asarray(
            data.get(f"{name}_quantiles", np.full((len(schema.encoding.columns), 1), np.nan))
        ),
        np.asarray(data[f"{name}_weights"]) if f"{name}_weights" in data else None,
    )


def training_codes(idata: xr.DataTree, fitted: Fitted) -> Matrix | None:
    """Return the training rows, if the trace has them.

    They may be in a container of the user's, and a prediction may have put new rows in their
    place. So they are known by the quantiles of some columns.
    """
    data, encoding = idata["constant_data"].data_vars, fitted.schema.encoding
    own, known = f"{fitted.name}_X", np.flatnonzero(~np.isnan(fitted.quantiles[:, 0]))[:_CHECKED]
    for values in [data[own]] if own in data else data.values() if len(known) else []:
        if values.dtype.kind in "biuf" and (*values.shape, 1)[1:2] == (len(encoding.columns),):
            codes = encoding.codes(np.asarray(values, np.float64).reshape(len(values), -1))
            found = np.sort(codes[:, known], axis=0)[quantile_places(len(codes))].T
            if not len(known) or np.array_equal(found, fitted.quantiles[known]):
                return codes
    return None


def _finished(forests: xr.DataArray, name: str) -> xr.DataArray:
    """Drop the blank chains and draws that an interrupted Zarr run, or a join, has left."""
    written = forests[..., 0].notnull().to_numpy()
    if written.all():
        return forests
    written = forests.notnull().to_numpy().any(axis=-1)
    chains = written.any(axis=1)
    draws = written[chains].all(axis=0)
    if not chains.any() or not draws.any():
        raise ValueError("The trace has no draw that all of its chains have finished.")
    if n_left_out := written.sum() - chains.sum() * draws.sum():
        lengths = written.sum(axis=1).tolist()
        warn(
            f"The chains of {name!r} have unequal lengths: {listing(lengths)}. "
            f"Only the {draws.sum()} draws that all have are used, which leaves out {n_left_out}. "
            "To use them all, select chains of one length at a time."
        )
    return forests.isel(chain=chains, draw=draws)
