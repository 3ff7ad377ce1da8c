"""Fitting a model without some of its observations, and checking that the fit converged."""

from typing import Any

import cloudpickle
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from numpy.typing import NDArray
from pymc.logprob import conditional_logp
from pytensor.graph import Variable, graph_replace

from .._model.forest_rv import is_forest
from .._model.terms import all_terms
from .faults import MOST_RHAT, find_faults, largest_rhat
from .held_out import Predicted, held_out
from .jobs import ONE_AT_A_TIME
from .trace import find_ensemble


def log_likelihood(idata: xr.DataTree, model: pm.Model, var_name: str) -> xr.DataArray:
    """Return the log-likelihood of each observation in each draw."""
    if len(_siblings(model, model[var_name])) > 1:
        model = model.copy()
        # PyMC evaluates the observed and the imputed part of such a variable only together.
        term = pm.Deterministic(f"{var_name}_term", _term(model, model[var_name]), model=model)
        options = {"var_names": [term.name], "model": model, "progressbar": False}
        values: xr.DataArray = pm.compute_deterministics(idata["posterior"].dataset, **options)[
            term.name
        ]
        return values
    options = {"model": model, "extend_inferencedata": False, "progressbar": False}
    values = pm.compute_log_likelihood(idata, var_names=[var_name], **options)[var_name]
    return values


def missing_rows(model: pm.Model, name: str) -> NDArray[np.bool_]:
    """Say whether each row of a response is imputed. With no such response, list no row."""
    if f"{name}_unobserved" not in model.named_vars:
        return np.zeros(0, bool)
    imputed = model[f"{name}_unobserved"]
    marked = graph_replace(
        model[name],
        {
            part: pt.full(part.shape, int(part is imputed), part.dtype)
            for part in (imputed, model[f"{name}_observed"])
        },
    )
    return np.asarray(pm.draw(marked, mode="FAST_COMPILE") == 1)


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
            _hold_out(training, var_name, rows)
            try:
                idata = pm.sample(**options)
            except ValueError as error:
                if "Not enough samples" in str(error):  # it was interrupted in tuning
                    raise KeyboardInterrupt from error
                raise
        sizes = idata.posterior.sizes
        if sizes["draw"] < options["draws"] or sizes["chain"] < options["chains"]:
            raise KeyboardInterrupt  # PyMC swallows an interrupt, and returns what it has
        model = cloudpickle.loads(packed)
        values = log_likelihood(idata, model, var_name).to_numpy()[..., rows]
        predictions = held_out(idata, model, predicted, rows, options["random_seed"])
    diagnosis = _diagnose(idata, training, values) | {"predictions": predictions}
    return xr.DataArray(values, {"row": rows}, ("chain", "draw", "row"), attrs=diagnosis)


def _siblings(model: pm.Model, variable: Variable) -> list[Variable]:
    """Return the variables that one Op draws together, as it does for an imputed mixture."""
    return [rv for rv in model.basic_RVs if rv.owner is variable.owner]


def _term(model: pm.Model, observed: Variable) -> Variable:
    """Return an observed variable's log-likelihood, in terms of the model's own variables.

    `pm.logp` would copy the parents of a derived distribution, and cut them off from the model.
    """
    values = {rv: rv.type() for rv in model.basic_RVs}
    term = conditional_logp(values, warn_rvs=False)[values[observed]]
    originals = {
        value: model.rvs_to_values[rv] if rv in model.observed_RVs else rv
        for rv, value in values.items()
    }
    return graph_replace(term, originals, strict=False)


def _hold_out(model: pm.Model, var_name: str, rows: NDArray[np.intp]) -> None:
    observed = model[var_name]
    term = pt.as_tensor(all_terms(model)[var_name], allow_xtensor_conversion=True)
    if len(_siblings(model, observed)) > 1:  # it must stay beside its imputed part
        pm.Potential(f"{var_name}_held_out", -term[rows])
        return
    n_rows = model.rvs_to_values[observed].shape[0].eval(mode="FAST_COMPILE")
    model.observed_RVs.remove(observed)
    pm.Potential(f"{var_name}_training", term[np.setdiff1d(np.arange(n_rows), rows)])


def _diagnose(idata: xr.DataTree, model: pm.Model, values: NDArray[np.float64]) -> dict[str, Any]:
    """Return the largest R-hat of the score and the free variables, and any problem."""
    score = values.sum(axis=-1)
    draws = {"the held-out log-likelihood": score}
    problems = []
    for rv in model.free_RVs:
        if is_forest(rv):
            problems += find_faults(idata, find_ensemble(idata, rv.owner.op.ensemble.name))
        elif rv.name in idata.posterior:
            draws[repr(rv.name)] = idata.posterior[rv.name].to_numpy()
    rhats = {name: largest_rhat(each) for name, each in draws.items()}
    worst = max(rhats, key=rhats.__getitem__)
    if rhats[worst] > MOST_RHAT:
        problems.append(f"The R-hat of {worst} is {rhats[worst]:.2f}.")
    if (np.isfinite(score) & (score == score[:, :1])).all(axis=1).any():
        problems.insert(0, "A chain never moved.")
    return {"r_hat": rhats[worst], "problem": " ".join(problems)}
