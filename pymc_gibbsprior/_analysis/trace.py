"""Finding an ensemble in a trace, and reading its forests."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from .._checks import listing
from .._covariates.encoding import Matrix
from .._covariates.schema import Schema
from .._covariates.tables import read_table
from .._kernels import stored
from .._kernels.evaluate import outline


@dataclass(frozen=True)
class Fitted:
    """One ensemble's draws."""

    name: str
    schema: Schema
    forests: xr.DataArray  # (chain, draw, slot)

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of chains and of draws."""
        return self.forests.shape[0], self.forests.shape[1]

    @property
    def features(self) -> pd.Index:
        """The names of the features."""
        return pd.Index(self.schema.features.names, name="feature")

    def payloads(self) -> Iterator[NDArray[np.float64]]:
        """Yield each draw's payload, chain by chain."""
        for chain in self.forests.to_numpy():
            for vector in chain:
                yield stored.unwrap(np.array(vector, dtype=np.float64))

    def split_features(self) -> Iterator[NDArray[np.intp]]:
        """Yield, for each draw, the feature of each split."""
        for payload in self.payloads():
            columns = outline(payload)[:, 1]
            yield self.schema.features.of_column[columns[columns >= 0]]

    def read(self, X: Any) -> tuple[Matrix, pd.Index]:
        """Return new rows as the kernels read them, and their labels."""
        if hasattr(X, "get_value"):
            X = X.get_value()
        table, encoding = read_table(X), self.schema.encoding
        return encoding.codes(encoding.encode(table)), table.index

    def label(self, values: NDArray[Any], coords: dict[str, Any], name: str) -> xr.DataArray:
        """Label an array whose first axis runs over the draws, and whose others have `coords`."""
        draws = {dim: self.forests[dim].to_numpy() for dim in ("chain", "draw")}
        values = values.reshape(*self.shape, *values.shape[1:])
        return xr.DataArray(values, draws | coords, [*draws, *coords], name)

    def label_outputs(self, values: NDArray[Any], coords: dict[str, Any]) -> xr.DataArray:
        """Like `label`, for values of f with the outputs second, which a vector f drops."""
        if self.schema.outputs is None:
            return self.label(values[:, 0], coords, self.name)
        return self.label(values, {"output": self.schema.outputs} | coords, self.name)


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
    schema = Schema.from_bytes(data[f"{name}_schema"].to_numpy())
    return Fitted(name, schema, _finished(forests.transpose("chain", "draw", ...)))


def _finished(forests: xr.DataArray) -> xr.DataArray:
    """Drop the chains and draws that an interrupted run left blank in a Zarr store."""
    written = forests[..., 0].notnull().to_numpy()
    if written.all():
        return forests
    chains = written.any(axis=1)
    if not chains.any():
        raise ValueError("The trace has no finished draws.")
    return forests.isel(chain=chains, draw=written[chains].all(axis=0))
