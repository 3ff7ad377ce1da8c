"""Adding new draws and chains to a trace."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from bartrs import PGBART
from numpy.typing import NDArray

from .._validation import listing


def check_variables(posterior: xr.Dataset, model: pm.Model) -> None:
    """Raise an error unless the model can go on from these draws, and add to all of them."""
    if others := [rv.name for rv in model.free_RVs if PGBART.competence(rv, False)]:
        raise ValueError(
            f"pymc-bart keeps no trees in the trace, so {listing(others)} cannot go on."
        )
    if not {"chain", "draw"} <= set(posterior.dims):
        raise ValueError("The posterior must have the dimensions chain and draw.")
    if lost := [rv.name for rv in model.free_RVs if rv.name not in posterior]:
        raise ValueError(
            f"The trace lacks {listing(lost)}. Keep them in `var_names` when sampling."
        )
    known = {*model.named_vars, *(value.name for value in model.value_vars)}
    if extra := [name for name in posterior.data_vars if name not in known]:
        raise ValueError(
            f"The trace has {listing(extra)}, which the model does not. Drop them from the "
            "posterior, and compute them again from the longer trace."
        )


def joined(old: xr.DataTree, rounds: Sequence[Sequence[xr.DataTree]], dim: str) -> xr.DataTree:
    """Return a trace that has grown along "draw" or "chain". What the runs lack is NaN.

    Each round has a run of every chain, or of new ones that are as long as the old.
    """
    result = old.copy()
    for group in {"posterior", "sample_stats"}.intersection(old.children):
        before = old[group].to_dataset().transpose("chain", "draw", ...)
        variables, parts = {}, [[run[group].to_dataset() for run in runs] for runs in rounds]
        for name, array in before.data_vars.items():
            new = (np.concatenate([_like(array, run) for run in runs]) for runs in parts)
            values = np.concatenate([array, *new], axis=array.get_axis_num(dim))
            variables[name] = (array.dims, values, array.attrs)
        grown = xr.Dataset(variables, before.drop_dims(dim).coords, before.attrs)
        if dim == "draw":
            _continue_counts(grown, before.sizes["draw"])
        labels = before[dim].to_numpy()
        added = labels.max() + 1 + np.arange(grown.sizes[dim] - len(labels))
        coords = {"chain": before["chain"], "draw": before["draw"], dim: np.append(labels, added)}
        result[group] = grown.assign_coords(coords)
    return result


def _continue_counts(draws: xr.Dataset, n_old: int) -> None:
    """Make each running count of divergences go on from the old one."""
    for name in map(str, draws):
        if (flags := name.replace("divergences", "diverging")) != name and flags in draws:
            counts = draws[flags][:, n_old:].cumsum("draw").to_numpy()
            draws[name][:, n_old:] = draws[name][:, n_old - 1 : n_old].to_numpy() + counts


def _like(old: xr.DataArray, run: xr.Dataset) -> NDArray[Any]:
    shape = (1, run.sizes["draw"], *old.shape[2:])
    new = run.variables.get(old.name)
    return new.to_numpy() if new is not None and new.shape == shape else np.full(shape, np.nan)
