"""Checking that a trace belongs to a model, and adding new draws to it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from bartrs import PGBART
from numpy.typing import NDArray
from pymc.backends.arviz import find_constants, find_observations

from .._checks import listing
from .._model.forest_rv import forest_values
from .continuation import Columns, Run
from .statistics import step_and_name
from .trace import Fitted, find_ensemble

# What PyMC's steps call the statistics that its traces rename.
_STEP_NAMES = {
    "lp": "model_logp",
    "acceptance_rate": "mean_tree_accept",
    "tree_depth": "depth",
    "n_steps": "tree_size",
}


def ensembles_of(idata: xr.DataTree, model: pm.Model) -> list[Fitted]:
    """Return the draws of each of the model's ensembles, or raise an error if they are not its."""
    if "posterior" not in getattr(idata, "children", {}):
        raise TypeError("`idata` must be the whole DataTree that `pm.sample` returned.")
    ensembles = [model.values_to_rvs[v].owner.op.ensemble for v in forest_values(None, model)]
    _check_variables(idata.posterior.to_dataset(), model)
    _check_data(idata, model)
    fits = [find_ensemble(idata, ensemble.name) for ensemble in ensembles]
    for ensemble, fitted in zip(ensembles, fits, strict=True):
        if fitted.first.header.level.any() != ensemble.has_level:
            raise ValueError(
                f"The trace has another prior on the scale of {ensemble.name!r} than the model. "
                "Give the same Y and `scale`; for a trace from version 0.1, `scale=np.std(Y)`, "
                "or `scale=1.5` if Y is 0s and 1s."
            )
        ensemble.load(fitted.vectors[0, -1].to_numpy())  # which refuses another model's forest
    return fits


def _check_variables(posterior: xr.Dataset, model: pm.Model) -> None:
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
    if extra := [name for name in posterior.data_vars if name not in model.named_vars]:
        raise ValueError(f"The trace has {listing(extra)}, which the model does not.")


def _check_data(idata: xr.DataTree, model: pm.Model) -> None:
    groups = {"observed_data": find_observations(model), "constant_data": find_constants(model)}
    for group, data in groups.items():
        recorded = idata[group].data_vars if group in idata.children else {}
        for name, values in data.items():
            if name.endswith("_prior_inclusion"):  # computed, so machines may round it differently
                if name in recorded and not np.allclose(recorded[name], values, 1e-8, 1e-12):
                    raise ValueError(
                        f"{name!r} shows that the trace was fitted with another prior. Give the "
                        "same `m`, `alpha`, `beta`, `prior`, `split_prior` and `include`."
                    )
            elif name in recorded and not _are_equal(recorded[name].to_numpy(), values):
                raise ValueError(
                    f"{name!r} is not what the trace was fitted to. Build the model as it was, "
                    "with the training data."
                )


def _are_equal(first: Any, second: Any) -> bool:
    return np.array_equal(np.ravel(first), np.ravel(second), equal_nan=True)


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
