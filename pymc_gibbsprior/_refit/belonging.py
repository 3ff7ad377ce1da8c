"""Checking that a trace was drawn from a model's posterior, before the two are used together."""

import bisect
from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from pymc.backends.arviz import find_constants, find_observations

from .._data.response import INTERCEPT_WIDTH
from .._ensemble.learners import CALLS
from .._ensemble.prior import Ensemble
from .._kernels.stored.vector import Header
from .._posterior.trace import find_ensemble
from .._pymc.forest_rv import declared_ensembles
from .._pymc.likelihood.defaults import Recorded, settle, with_recorded
from .._pymc.likelihood.description import describe
from .._pymc.likelihood.fingerprint import with_fingerprint
from .._validation import MAX_TOTAL_SPLITS


def check_belongs(idata: xr.DataTree, model: pm.Model) -> Recorded:
    """Return the priors that the trace was drawn under, and refuse another model's trace."""
    if "posterior" not in getattr(idata, "children", {}):
        raise TypeError("`idata` must be the whole DataTree that `pm.sample` returned.")
    declared = declared_ensembles(model)
    headers = {name: _last_header(idata, ensemble) for name, ensemble in declared.items()}
    _check_data(idata, model)
    if not declared:
        return {}
    for ensemble in declared.values():
        _check_room(idata, ensemble)
    recorded = {name: (h.center, h.settled) for name, h in headers.items() if h.settled is not None}
    likelihood = describe(model)
    if len(recorded) == len(headers):
        ensembles = with_fingerprint(with_recorded(likelihood, recorded), likelihood)
        is_same = all(
            ensembles[n].settled.fingerprint == recorded[n][1].fingerprint for n in recorded
        )
    else:
        settled = {name: each.ensemble for name, each in settle(likelihood).items()}
        ensembles = with_fingerprint(settled, likelihood)
        is_same = all(_could_be_from(headers[name], ensembles[name]) for name in headers)
    if not is_same:
        raise ValueError(
            "The trace was fitted to another model than this one: a prior, the likelihood, the "
            "data or an argument of an ensemble differs. Build the model exactly as it was, or "
            "call `pm.sample` on this one. Before version 0.4, the default was beta=2."
        )
    return {name: (ensemble.center, ensemble.settled) for name, ensemble in ensembles.items()}


def _last_header(idata: xr.DataTree, ensemble: Ensemble) -> Header:
    *_, last = find_ensemble(idata, ensemble.name).forests()  # which checks them against each other
    header = last.header
    if (header.learner, header.n_learners) != (ensemble.learner.code, ensemble.m):
        learner = CALLS[header.learner]
        raise ValueError(
            f"The trace of {ensemble.name!r} is from a different model: {learner} with "
            f"m={header.n_learners}. Build the model with those."
        )
    return header


def _check_room(idata: xr.DataTree, ensemble: Ensemble) -> None:
    """Name the `max_splits` that gives the trace's vectors their length."""

    def length_with(max_splits: int) -> int:
        return replace(ensemble, max_splits=max_splits).capacity

    length = find_ensemble(idata, ensemble.name).vectors.shape[-1]
    max_splits = bisect.bisect_left(range(MAX_TOTAL_SPLITS), length, key=length_with)
    if length != ensemble.capacity and length == length_with(max_splits):
        raise ValueError(
            f"The trace of {ensemble.name!r} is from a different model, with other room for "
            f"splits. Build the model with max_splits={max_splits}."
        )


def _could_be_from(header: Header, ensemble: Ensemble) -> bool:
    """Judge a draw with no fingerprint. It has an intercept only with a cap or `p_empty`."""
    has_intercept = np.isfinite(ensemble.cap).all() or ensemble.p_empty > 0
    return bool(
        np.allclose(header.center, ensemble.center, 1e-9, 1e-9 * ensemble.scale)
        and header.intercept.any() == has_intercept
        and np.array_equal(
            ensemble.intercept_scale, has_intercept * INTERCEPT_WIDTH * ensemble.scale
        )
    )


def _check_data(idata: xr.DataTree, model: pm.Model) -> None:
    """Name the data that differ. The fingerprint could only say that something does."""
    groups = {"observed_data": find_observations(model), "constant_data": find_constants(model)}
    for group, data in groups.items():
        recorded = idata[group].data_vars if group in idata.children else {}
        for name, values in data.items():
            if name.endswith("_prior_inclusion"):  # computed, so machines may round it differently
                if name in recorded and not np.allclose(recorded[name], values, 1e-8, 1e-12):
                    raise ValueError(
                        f"{name!r} shows that the trace was fitted with another prior. Give the "
                        "same `alpha`, `beta`, `prior`, `split_prior` and `include`. Before "
                        "version 0.4, the default was beta=2."
                    )
            elif name in recorded and not _are_equal(recorded[name].to_numpy(), values):
                raise ValueError(
                    f"{name!r} is not what the trace was fitted to. Build the model as it was, or "
                    "give it the training data back, with `set_covariates` or `pm.set_data`."
                )


def _are_equal(first: Any, second: Any) -> bool:
    return np.array_equal(np.ravel(first), np.ravel(second), equal_nan=True)
