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


def with_draws(old: xr.DataTree, rounds: Sequence[Sequence[xr.DataTree]]) -> xr.DataTree:
    """Return a longer trace. Each round has a run of each chain. What the runs lack is NaN."""
    result = old.copy()
    for group in {"posterior", "sample_stats"}.intersection(old.children):
        before = old[group].to_dataset().transpose("chain", "draw", ...)
        variables = {}
        for name, array in before.data_vars.items():
            new = (np.concatenate([_like(array, run[group]) for run in runs]) for runs in rounds)
            variables[name] = (array.dims, np.concatenate([array, *new], axis=1), array.attrs)
        longer = xr.Dataset(variables, before.drop_dims("draw").coords, before.attrs)
        labels = before["draw"].to_numpy()
        added = labels.max() + 1 + np.arange(longer.sizes["draw"] - len(labels))
        for name in map(str, longer):  # a running count, which goes on from the old one
            if (flags := name.replace("divergences", "diverging")) != name and flags in longer:
                counts = longer[flags][:, len(labels) :].cumsum("draw").to_numpy()
                longer[name][:, len(labels) :] = before[name][:, -1:].to_numpy() + counts
        result[group] = longer.assign_coords(chain=before["chain"], draw=np.append(labels, added))
    return result


def with_chains(old: xr.DataTree, runs: Sequence[xr.DataTree]) -> xr.DataTree:
    """Return a trace with more chains, each as long as the old ones. What they lack is NaN."""
    result = old.copy()
    for group in {"posterior", "sample_stats"}.intersection(old.children):
        before = old[group].to_dataset().transpose("chain", "draw", ...)
        variables = {}
        for name, array in before.data_vars.items():
            new = [_like(array, run[group]) for run in runs]
            variables[name] = (array.dims, np.concatenate([array, *new]), array.attrs)
        wider = xr.Dataset(variables, before.drop_dims("chain").coords, before.attrs)
        labels = before["chain"].to_numpy()
        added = labels.max() + 1 + np.arange(len(runs))
        result[group] = wider.assign_coords(chain=np.append(labels, added), draw=before["draw"])
    return result


def _like(old: xr.DataArray, run: Any) -> NDArray[Any]:
    shape = (1, run.sizes["draw"], *old.shape[2:])
    is_there = old.name in run and run[old.name].shape == shape
    return np.asarray(run[old.name]) if is_there else np.full(shape, np.nan)
