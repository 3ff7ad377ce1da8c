"""K-fold cross-validation of a whole model."""

import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import Executor, as_completed
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from arviz_stats import SamplingWrapper, loo_kfold
from numpy.typing import NDArray
from rich.console import Console
from rich.progress import track

from .._checks import check_integer, listing

# PyTensor's compiler keeps global state, so folds in one process take turns.
_ONE_AT_A_TIME = threading.Lock()


class KFoldError(RuntimeError):
    """Some folds of `kfold` failed.

    Attributes
    ----------
    failed : dict
        The exception of each failed fold.
    finished : dict
        The held-out log-likelihood of each other fold. Pass it to `kfold` as `finished`.
    """

    def __init__(self, failed: dict[Any, BaseException], finished: dict[Any, xr.DataArray]) -> None:
        super().__init__(failed, finished)
        self.failed, self.finished = failed, finished

    def __str__(self) -> str:
        causes = "; ".join(f"fold {fold!r}: {error!r}" for fold, error in self.failed.items())
        return (
            f"{causes}. The other {len(self.finished)} folds are kept in this error's `finished`: "
            "pass that to `kfold` to run only the rest."
        )


def kfold(
    idata: xr.DataTree,
    model: pm.Model | None = None,
    *,
    var_name: str | None = None,
    k: int = 5,
    groups: Any = None,
    folds: Any = None,
    executor: Executor | None = None,
    finished: Mapping[Any, xr.DataArray] | None = None,
    random_seed: int = 0,
    progressbar: bool = True,
    **sample_kwargs: Any,
) -> Any:
    """Estimate the expected log predictive density by refitting, for `az.compare`.

    Each fold samples the whole model, with the held-out observations left out of its density.
    What was fixed when the model was built, such as the `center` and `scale` that Y gave an
    ensemble, stays as it is.

    Parameters
    ----------
    idata : DataTree
        The fit to all the data. It gives the effective number of parameters.
    model : Model, optional
        Any PyMC model. By default, the one in context.
    var_name : str, optional
        The observed variable, whose log-likelihood must be a vector. Optional if there is one.
    k : int
        The number of folds.
    groups : array-like, optional
        A label for each observation. A group is held out whole.
    folds : array-like, optional
        The fold of each observation, in place of `k` and `groups`.
    executor : concurrent.futures.Executor, optional
        Runs the folds. For a Dask cluster, pass ``client.get_executor()``.
    finished : dict, optional
        The `finished` of a `KFoldError` from the same call.
    random_seed : int
        Draws the folds. The i-th fold, from 0 in sorted order, samples with ``random_seed + i``.
    progressbar : bool
    **sample_kwargs
        Passed to `pm.sample`. The chains and draws default to those of `idata`.

    Returns
    -------
    ELPDData
    """
    model = pm.modelcontext(model)
    var_name = _observed_name(model, var_name)
    if "step" in sample_kwargs:
        raise ValueError("A `step` belongs to one model. Pass settings, as in pgbart_gibbs={...}.")
    random_seed = check_integer("random_seed", random_seed, 0)
    full = _log_likelihood(idata, model, var_name)
    if full.ndim != 3:
        raise ValueError(f"The log-likelihood of {var_name!r} must have one entry for each row.")
    folds = _assign_folds(full.shape[-1], k, groups, folds, random_seed)
    options = {"chains": full.sizes["chain"], "draws": full.sizes["draw"], "quiet": True}
    options |= {"compute_convergence_checks": False} | ({"cores": 1} if executor else {})
    results, failed, packed = dict(finished or {}), {}, cloudpickle.dumps(model)
    jobs = {}
    for i, fold in enumerate(np.unique(folds).tolist()):
        rows = np.flatnonzero(folds == fold)
        if fold not in results:
            jobs[fold] = (
                packed,
                var_name,
                rows,
                options | sample_kwargs | {"random_seed": random_seed + i},
            )
        elif not np.array_equal(results[fold]["row"], rows):
            raise ValueError(
                f"`finished` has other rows in fold {fold!r}: it is from another call."
            )
    outcomes = _run(jobs, executor)
    for fold, outcome in track(
        outcomes, "Folds", len(jobs), disable=not progressbar, console=Console(), auto_refresh=False
    ):
        if isinstance(outcome, BaseException):
            failed[fold] = outcome
        else:
            results[fold] = outcome
    if failed:
        raise KFoldError(failed, results) from next(iter(failed.values()))
    data = xr.DataTree.from_dict({"log_likelihood": full.to_dataset(name=var_name)})
    return loo_kfold(data, _Finished(folds, results), True, var_name, folds=folds)


def _observed_name(model: pm.Model, var_name: str | None) -> str:
    names = [str(rv.name) for rv in model.observed_RVs]
    if var_name is None and len(names) == 1:
        return names[0]
    if var_name not in names:
        raise ValueError(f"`var_name` must be one of the observed variables: {listing(names)}.")
    return var_name


def _log_likelihood(idata: xr.DataTree, model: pm.Model, var_name: str) -> xr.DataArray:
    options = {"model": model, "extend_inferencedata": False, "progressbar": False}
    values: xr.DataArray = pm.compute_log_likelihood(idata, var_names=[var_name], **options)[
        var_name
    ]
    return values


def _assign_folds(n: int, k: int, groups: Any, folds: Any, seed: int) -> NDArray[Any]:
    if folds is not None and groups is not None:
        raise ValueError("Give `folds` or `groups`, not both.")
    for name, labels in (("folds", folds), ("groups", groups)):
        if labels is not None and (np.shape(labels) != (n,) or pd.isna(np.asarray(labels)).any()):
            raise ValueError(f"`{name}` must have a label for each of the {n} observations.")
    if folds is not None:
        if len(np.unique(folds)) < 2:
            raise ValueError("`folds` must have at least two folds.")
        return np.asarray(folds)
    units = np.arange(n) if groups is None else pd.factorize(np.asarray(groups))[0]
    k = check_integer("k", k, 2, int(units.max()) + 1)
    return np.asarray(np.random.default_rng(seed).permutation(units.max() + 1)[units] % k)


def _run(jobs: dict[Any, Any], executor: Executor | None) -> Iterator[tuple[Any, Any]]:
    """Yield each fold with its result or its exception, as they finish."""
    if executor is None:
        for fold, job in jobs.items():
            try:
                yield fold, _fit_fold(*job)
            except Exception as error:
                yield fold, error
        return
    futures = {executor.submit(_fit_fold, *job): fold for fold, job in jobs.items()}
    for future in as_completed(futures):
        yield futures[future], future.exception() or future.result()


def _fit_fold(
    packed: bytes, var_name: str, rows: NDArray[np.intp], options: dict[str, Any]
) -> xr.DataArray:
    """Sample without some observations, and return their log-likelihood."""
    with _ONE_AT_A_TIME:
        with cloudpickle.loads(packed) as training:
            observed = training[var_name]
            log_likelihood = pm.logp(observed, training.rvs_to_values[observed])
            kept = np.setdiff1d(np.arange(training.rvs_to_values[observed].shape[0].eval()), rows)
            training.observed_RVs.remove(observed)
            pm.Potential(f"{var_name}_training", log_likelihood[kept])
            idata = pm.sample(**options)
        if (
            idata.posterior.sizes["draw"] < options["draws"]
            or idata.posterior.sizes["chain"] < options["chains"]
        ):
            raise KeyboardInterrupt  # PyMC swallows an interrupt, and returns what it has
        values = _log_likelihood(idata, cloudpickle.loads(packed), var_name).to_numpy()[..., rows]
    return xr.DataArray(values, {"row": rows}, ("chain", "draw", "row"))


class _Finished(SamplingWrapper):  # type: ignore[misc]
    """Hand ArviZ the folds, which are already fitted, as it asks for them."""

    def __init__(self, folds: NDArray[Any], results: dict[Any, xr.DataArray]) -> None:
        super().__init__(model=None)
        self.folds, self.results = folds, results

    def sel_observations(self, idx: NDArray[np.intp]) -> tuple[Any, Any]:
        return self.folds[idx[0]], idx

    def sample(self, modified_observed_data: Any) -> xr.DataArray:
        return self.results[modified_observed_data]

    def get_inference_data(self, fitted_model: xr.DataArray) -> xr.DataArray:
        return fitted_model

    def log_likelihood__i(self, excluded_obs: Any, idata__i: xr.DataArray) -> xr.DataArray:
        return idata__i.sel(row=excluded_obs)
