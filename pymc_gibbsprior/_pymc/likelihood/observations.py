"""An observed variable's rows: their log-likelihood, and a model that leaves some out."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from numpy.typing import NDArray
from pymc.logprob import conditional_logp
from pytensor.graph import Variable, graph_replace

from .description import describe
from .graph import evaluator

_WRAPPED = -1e8  # no count is below this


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


def refuse_wrapped_counts(model: pm.Model) -> None:
    """PyMC puts whole numbers in 32 bits, so that counts in the billions come out negative."""
    for variable in model.observed_RVs:
        value = model.rvs_to_values[variable]
        is_whole = "int" in variable.dtype and isinstance(value, pt.TensorVariable)
        if is_whole and evaluator({})(value).min(initial=0) < _WRAPPED:
            raise ValueError(
                f"{variable.name!r} has counts above 2,147,483,647, which PyMC has turned into "
                "other numbers. Give them as floats: observed=y.astype(float)."
            )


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


def hold_out(model: pm.Model, var_name: str, rows: NDArray[np.intp]) -> None:
    """Take some rows of an observed variable out of the model's density."""
    observed = model[var_name]
    term = pt.as_tensor(describe(model).on_forests[var_name], allow_xtensor_conversion=True)
    if len(_siblings(model, observed)) > 1:  # it must stay beside its imputed part
        pm.Potential(f"{var_name}_held_out", -term[rows])
        return
    n_rows = model.rvs_to_values[observed].shape[0].eval(mode="FAST_COMPILE")
    model.observed_RVs.remove(observed)
    kept = np.setdiff1d(np.arange(n_rows), rows)
    pm.Potential(f"{var_name}_training", term[kept]).tag.rows_of = (var_name, kept)


def lift_own_limits(model: pm.Model) -> None:
    """Take each limit of censoring that differs between the rows out of a private copy of a model.

    A censored row's limit is then its observed value, which every draw would give away.
    """
    for node in (rv.owner for rv in model.observed_RVs if type(rv.owner.op) is pm.Censored.rv_type):
        for place, sign in ((1, -1), (2, 1)):
            limit = node.inputs[place]
            if len(np.unique(pm.draw(limit, mode="FAST_COMPILE", random_seed=0))) > 1:
                far = np.inf if limit.dtype.startswith("float") else np.iinfo(limit.dtype).max
                node.inputs[place] = pt.full_like(limit, sign * far)


def rows_behind(model: pm.Model, name: str) -> tuple[Variable | None, Any]:
    """Return the variable whose own log-density a term is, if any, and an index of its rows."""
    term = model.named_vars[name]
    if hasattr(term.tag, "rows_of"):
        var_name, rows = term.tag.rows_of
        return model.named_vars[var_name], rows
    is_plain = term in model.basic_RVs and model.rvs_to_transforms.get(term) is None
    return term if is_plain else None, ...
