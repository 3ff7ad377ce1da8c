"""Adding new draws to a trace."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from bartrs import PGBART
from numpy.typing import NDArray

from .._checks import listing
from .continuation import Columns, Run
from .statistics import step_and_name

# What PyMC's steps call the statistics that its traces rename.
_STEP_NAMES = {
    "lp": "model_logp",
    "acceptance_rate": "mean_tree_accept",
    "tree_depth": "depth",
    "n_steps": "tree_size",
}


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


def joined(old: xr.DataTree, chains: Sequence[Sequence[Run]]) -> xr.DataTree:
    """Return a trace with each chain's runs added to its posterior and its statistics."""
    result = old.copy()
    values = _by_chain([[run.values for run in runs] for runs in chains])
    result["posterior"] = _lengthened(old.posterior.to_dataset(), values)
    if "sample_stats" in old.children:
        statistics = old.sample_stats.to_dataset()
        n_steps = len(chains[0][0].statistics)
        steps = [
            _by_chain([[run.statistics[i] for run in runs] for runs in chains])
            for i in range(n_steps)
        ]
        shape = next(iter(values.values())).shape[:2]
        new = {}
        for name, array in statistics.data_vars.items():
            found = _statistic(str(name), steps)
            expected = (*shape, *array.shape[2:])
            new[str(name)] = found if found.shape == expected else np.full(expected, np.nan)
        for name in new:
            if (flags := name.replace("divergences", "diverging")) != name and flags in new:
                before = statistics[name].transpose("chain", "draw", ...).to_numpy()[:, -1:]
                new[name] = before + new[flags].cumsum(axis=1)
        result["sample_stats"] = _lengthened(statistics, new)
    return result


def _by_chain(chains: list[list[Columns]]) -> Columns:
    return {
        name: np.array([np.concatenate([run[name] for run in runs]) for runs in chains])
        for name in chains[0][0]
    }


def _statistic(name: str, steps: list[Columns]) -> NDArray[Any]:
    """Return the new values of a statistic, laid out as a trace has it, or nothing."""
    number, name = step_and_name(name)
    if number is not None:
        steps = steps[number:][:1]
    name = _STEP_NAMES.get(name, name)
    found = [step[name] for step in steps if name in step]
    return np.stack(found, axis=2) if len(found) > 1 else np.array(found[0] if found else [])


def _lengthened(old: xr.Dataset, new: Columns) -> xr.Dataset:
    old = old.transpose("chain", "draw", ...)
    variables = {
        name: (array.dims, np.concatenate([array.to_numpy(), new[str(name)]], axis=1), array.attrs)
        for name, array in old.data_vars.items()
    }
    n_new = len(next(iter(new.values()))[0])
    labels = old["draw"].to_numpy()
    coords = {name: coord for name, coord in old.coords.items() if "draw" not in coord.dims}
    coords["draw"] = xr.DataArray(
        np.append(labels, labels.max() + 1 + np.arange(n_new)), dims="draw"
    )
    return xr.Dataset(variables, coords, old.attrs)
