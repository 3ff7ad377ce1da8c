"""One fold: a fit without some observations, its predictions for them, and its convergence."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import cloudpickle
import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from arviz_stats.base import array_stats
from numpy.typing import NDArray

from .._findings import messages
from .._posterior.checks import find_faults
from .._posterior.trace import find_ensemble
from .._pymc.forest_rv import is_forest
from .._pymc.likelihood.observations import hold_out, lift_own_limits, log_likelihood
from .jobs import ONE_AT_A_TIME, sample_in_full

# Other faults are the model's own, such as a wrong likelihood. Its score is then rightly low.
_FAULTS_OF_CHAINS = ("frozen", "collapse", "no room")
_MOST_RHAT = 1.05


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
    lift_own_limits(model)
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


def fit_fold(
    packed: bytes,
    var_name: str,
    rows: NDArray[np.intp],
    options: dict[str, Any],
    predicted: list[Predicted],
) -> xr.DataArray:
    """Sample without some observations, and return their log-likelihood.

    Its attributes are the diagnosis, and the predictions for those rows.
    """
    with ONE_AT_A_TIME:
        training = cloudpickle.loads(packed)
        with training if isinstance(training, pm.Model) else training.copy() as training:  # frozen
            hold_out(training, var_name, rows)
            idata = sample_in_full(**options)
        model = cloudpickle.loads(packed)
        values = log_likelihood(idata, model, var_name).to_numpy()[..., rows]
        predictions = held_out(idata, model, predicted, rows, options["random_seed"])
    diagnosis = _diagnose(idata, training, values) | {"predictions": predictions}
    return xr.DataArray(values, {"row": rows}, ("chain", "draw", "row"), attrs=diagnosis)


def _diagnose(idata: xr.DataTree, model: pm.Model, values: NDArray[np.float64]) -> dict[str, Any]:
    """Return the R-hat of the fold's score, and any problem."""
    score = values.sum(axis=-1)
    names = [rv.owner.op.ensemble.name for rv in model.free_RVs if is_forest(rv)]
    found = [each for name in names for each in find_faults(idata, find_ensemble(idata, name))]
    problems = messages([each for each in found if each.cause in _FAULTS_OF_CHAINS])
    if (rhat := _rhat(score)) > _MOST_RHAT:
        problems.append(f"The R-hat of the held-out log-likelihood is {rhat:.2f}.")
    if (np.isfinite(score) & (score == score[:, :1])).all(axis=1).any():
        problems.insert(0, "A chain never moved.")
    return {"r_hat": rhat, "problem": " ".join(problems)}


@np.errstate(all="ignore")
def _rhat(draws: NDArray[np.float64]) -> float:
    """Return 1 for a constant. One chain counts as two halves, since ArviZ needs two."""
    if len(draws) == 1:
        half = draws.shape[1] // 2
        draws = draws[0, : 2 * half].reshape(2, half)
    return float(np.fmax(array_stats.rhat(draws, chain_axis=0, draw_axis=1), 1.0))
