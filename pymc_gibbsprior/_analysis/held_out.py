"""Out-of-fold draws of the variables that have a value for each row."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from numpy.typing import NDArray


class Predicted(NamedTuple):
    """A variable, and where it has the observations."""

    name: str
    axis: int
    places: NDArray[np.intp]  # of each observation on that axis, which may have imputed rows too


def read_predicted(
    names: Any, model: pm.Model, n_observed: int, is_missing: NDArray[np.bool_]
) -> list[Predicted]:
    """Read the argument `predictions`."""
    predicted = []
    for name in dict.fromkeys(names if pd.api.types.is_list_like(names) else [names]):
        if name not in {v.name for v in model.basic_RVs + model.deterministics}:
            raise ValueError(f"`predictions` has {name!r}, which is no variable of the model.")
        shape = np.shape(pm.draw(model[name], mode="FAST_COMPILE", random_seed=0))
        lengths = {n_observed: np.arange(n_observed)}
        if len(is_missing):
            lengths[len(is_missing)] = np.flatnonzero(~is_missing)
        axes = [axis for axis, length in enumerate(shape) if length in lengths]
        if len(axes) != 1:
            raise ValueError(
                f"`predictions` has {name!r}, of shape {shape}. Exactly one of its axes must run "
                f"over the {n_observed} observations."
            )
        predicted.append(Predicted(name, axes[0], lengths[shape[axes[0]]]))
    return predicted


def held_out(
    idata: xr.DataTree,
    model: pm.Model,
    predicted: list[Predicted],
    rows: NDArray[np.intp],
    seed: int,
) -> xr.Dataset:
    """Return the draws of a fold on its held-out rows. An observed variable is simulated."""
    if not predicted:
        return xr.Dataset()
    names = [each.name for each in predicted]
    options = {"model": model, "random_seed": seed, "progressbar": False}
    draws = pm.sample_posterior_predictive(idata, var_names=names, **options).posterior_predictive
    result = {}
    for name, axis, places in predicted:
        dim = draws[name].dims[2 + axis]
        chosen = draws[name].isel({dim: places[rows]}).drop_vars(dim, errors="ignore")
        result[name] = chosen.rename({dim: "row"})
    return xr.Dataset(result, {"row": rows})


def in_row_order(folds: Iterable[xr.Dataset]) -> xr.Dataset:
    """Join the folds' predictions."""
    return xr.concat(list(folds), "row").sortby("row")
