"""K-fold cross-validation of a whole model."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from contextlib import closing
from typing import Any

import cloudpickle
import joblib
import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from arviz_stats import SamplingWrapper, loo_kfold
from numpy.typing import NDArray
from rich.console import Console
from rich.progress import track

from .._pymc.likelihood.observations import log_likelihood, missing_rows
from .._validation import check_integer, listing, warn
from .belonging import check_belongs
from .by_group import ELPDByGroup
from .fold import Predicted, fit_fold, in_row_order, read_predicted
from .jobs import run_jobs


class KFoldError(RuntimeError):
    """Some folds of `kfold` failed, or it was interrupted. The finished folds are kept.

    Attributes
    ----------
    failed : dict
        The exception of each failed fold.
    finished : dict
        The held-out log-likelihood of each other fold. Pass it to `kfold` as `finished`.

    Examples
    --------
    >>> try:
    ...     result = pgp.kfold(idata, model, k=2, initvals={"sigma": -1}, progressbar=False)
    ... except pgp.KFoldError as error:
    ...     print(sorted(error.failed))
    [0, 1]
    """

    def __init__(self, failed: dict[Any, BaseException], finished: dict[Any, xr.DataArray]) -> None:
        super().__init__(failed, finished)
        self.failed = failed
        self.finished = finished

    def __str__(self) -> str:
        causes = "; ".join(f"fold {fold!r}: {error!r}" for fold, error in self.failed.items())
        return (
            f"{causes or repr(self.__cause__)}. The {len(self.finished)} finished folds are kept. "
            "To run only the rest, call `kfold` again with finished=error.finished; at a prompt, "
            "this error is sys.last_value."
        )


class _KFoldInterrupt(KFoldError, KeyboardInterrupt):
    """An interrupt that carries the finished folds."""


def kfold(
    idata: xr.DataTree,
    model: pm.Model | None = None,
    *,
    var_name: str | None = None,
    k: int = 5,
    groups: Any = None,
    folds: Any = None,
    predictions: str | Sequence[str] = (),
    executor: Executor | None = None,
    finished: Mapping[Any, xr.DataArray] | None = None,
    random_seed: int = 0,
    progressbar: bool = True,
    **sample_kwargs: Any,
) -> Any:
    """Estimate the expected log predictive density by refitting, for `az.compare`.

    Each fold samples the whole model, with the held-out observations left out of its density.
    It keeps the priors of the full fit, with their default `center` and `scale`.

    Parameters
    ----------
    idata : DataTree
        The fit to all the data. It gives the effective number of parameters.
    model : Model, optional
        Any PyMC model, as it was when `idata` was fitted. By default, the one in context.
    var_name : str, optional
        The observed variable, whose log-likelihood must be a vector. Optional if there is one.
        Rows whose response is imputed are in no fold.
    k : int
        The number of folds.
    groups : array-like, optional
        A label for each observation. A group is held out whole, and the standard error is then
        from the groups' totals.
    folds : array-like, optional
        The fold of each observation, in place of `k` and `groups`.
    predictions : str or list of str
        Variables with a value for each row, such as f or the observed one, to predict out of fold.
        A `pm.Censored` one is drawn without any limit that differs between the rows, since such a
        limit is usually the row's own outcome.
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
        Its `folds` is a table of how each fold converged. If the R-hat of one's score is above
        1.05, or its chains froze, `warning` is True and there is a warning. `predictions` is
        a Dataset of the draws, by (chain, draw, row). With `groups`, `elpd_i` has an entry for each
        group, which the errors of `az.compare` need. `by_group` and `by_row` are then the result
        in each form.

    Examples
    --------
    >>> result = pgp.kfold(idata, model, k=2, predictions="mu", tune=300, progressbar=False)
    >>> result.predictions["mu"].dims
    ('chain', 'draw', 'row')
    """
    model = pm.modelcontext(model)
    var_name = _observed_name(model, var_name)
    if "step" in sample_kwargs:
        raise ValueError("A `step` belongs to one model. Pass settings, as in pgbart_gibbs={...}.")
    random_seed = check_integer("random_seed", random_seed, 0)
    if sample_kwargs.get("chains", 1) is None:  # PyMC's rule, but the same on any executor
        sample_kwargs["chains"] = max(2, sample_kwargs.get("cores") or min(4, joblib.cpu_count()))
    for name, least in (("tune", 0), ("draws", 1), ("chains", 1)):
        if sample_kwargs.get(name) is not None:
            check_integer(name, sample_kwargs[name], least)
    if recorded := check_belongs(idata, model):
        settings = sample_kwargs.get("pgbart_gibbs", {})
        sample_kwargs["pgbart_gibbs"] = settings | {"_recorded": recorded, "_is_silent": True}
    full = log_likelihood(idata, model, var_name)
    if full.ndim != 3:
        raise ValueError(f"The log-likelihood of {var_name!r} must have one entry for each row.")
    groups = _observed_labels(groups, model, var_name)
    folds = _observed_labels(folds, model, var_name)
    folds = _assign_folds(full.shape[-1], k, groups, folds, random_seed)
    is_missing = missing_rows(model, var_name.removesuffix("_observed"))
    predicted = read_predicted(predictions, model, len(folds), is_missing)
    options = {"chains": full.sizes["chain"], "draws": full.sizes["draw"], "quiet": True}
    options |= {"compute_convergence_checks": False} | ({"cores": 1} if executor else {})
    results: dict[Any, Any] = dict(finished or {})
    failed: dict[Any, Any] = {}
    packed = cloudpickle.dumps(model)
    jobs = {}
    for i, fold in enumerate(np.unique(folds).tolist()):
        rows = np.flatnonzero(folds == fold)
        if fold not in results:
            own_options = options | sample_kwargs | {"random_seed": random_seed + i}
            jobs[fold] = (packed, var_name, rows, own_options, predicted)
        else:
            _check_finished(results[fold], fold, rows, predicted)
    try:
        with closing(run_jobs(fit_fold, jobs, executor)) as outcomes:
            bar: Any = {"console": Console(), "auto_refresh": False, "disable": not progressbar}
            for fold, outcome in track(outcomes, "Folds", len(jobs), **bar):
                (failed if isinstance(outcome, BaseException) else results)[fold] = outcome
        if not failed:
            result = _score(full.to_dataset(name=var_name), folds, groups, results)
    except KeyboardInterrupt as interrupt:
        raise _KFoldInterrupt(failed, results) from interrupt
    except Exception as error:
        raise KFoldError(failed, results) from error
    if failed:
        raise KFoldError(failed, results) from next(iter(failed.values()))
    if result.warning:
        warn(_unconverged_message(result.folds, options | sample_kwargs))
    return result


def _score(
    full: xr.Dataset, folds: NDArray[Any], groups: Any, results: dict[Any, xr.DataArray]
) -> Any:
    [var_name] = full.data_vars
    data = xr.DataTree.from_dict({"log_likelihood": full})
    result = loo_kfold(data, _Finished(folds, results), True, var_name, folds=folds)
    rows = {fold: results[fold].attrs for fold in sorted(results)}
    table = pd.DataFrame(list(rows.values()), list(rows), ["r_hat", "problem"]).rename_axis("fold")
    table.insert(0, "converged", table["problem"].fillna("") == "")
    result.folds = table
    result.warning = not table["converged"].all()
    predictions: list[Any] = [fold.attrs.get("predictions") for fold in results.values()]
    if all(predictions):
        result.predictions = in_row_order(predictions)
    return result if groups is None else ELPDByGroup(result, groups)


def _check_finished(
    done: xr.DataArray, fold: Any, rows: NDArray[np.intp], predicted: list[Predicted]
) -> None:
    if not np.array_equal(done["row"], rows):
        raise ValueError(f"`finished` has other rows in fold {fold!r}: it is from another call.")
    if set(done.attrs.get("predictions", ())) != {each.name for each in predicted}:
        raise ValueError("`finished` has other `predictions`: it is from another call.")


def _observed_name(model: pm.Model, var_name: str | None) -> str:
    names = [str(rv.name) for rv in model.observed_RVs]
    if var_name is None and len(names) == 1:
        return names[0]
    if var_name not in names and f"{var_name}_observed" in names:
        return f"{var_name}_observed"
    if var_name not in names:
        raise ValueError(f"`var_name` must be one of the observed variables: {listing(names)}.")
    return var_name


def _observed_labels(labels: Any, model: pm.Model, var_name: str) -> Any:
    """Drop the labels of the rows whose response is imputed, if those have been given too."""
    if labels is None or not var_name.endswith("_observed"):
        return labels
    is_missing = missing_rows(model, var_name.removesuffix("_observed"))
    return np.asarray(labels)[~is_missing] if np.shape(labels) == is_missing.shape else labels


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


def _unconverged_message(folds: pd.DataFrame, options: Mapping[str, Any]) -> str:
    bad = folds[~folds["converged"]]
    subject = "Folds" if len(bad) > 1 else "Fold"
    tune, draws = (max(4 * (options.get(name) or 1000), 1000) for name in ("tune", "draws"))
    return (
        f"{subject} {listing(bad.index)} of {len(folds)} did not converge (R-hat up to "
        f"{bad['r_hat'].max():.2f}), so the score is unreliable. Call `kfold` again with "
        f"tune={tune}, draws={draws}. The result's `folds` says what went wrong in each."
    )


class _Finished(SamplingWrapper):  # type: ignore[misc]
    """Hand ArviZ the folds, which are already fitted, as it asks for them."""

    def __init__(self, folds: NDArray[Any], results: dict[Any, xr.DataArray]) -> None:
        super().__init__(model=None)
        self.folds = folds
        self.results = results

    def sel_observations(self, idx: NDArray[np.intp]) -> tuple[Any, Any]:
        return self.folds[idx[0]], idx

    def sample(self, modified_observed_data: Any) -> xr.DataArray:
        return self.results[modified_observed_data]

    def get_inference_data(self, fitted_model: xr.DataArray) -> xr.DataArray:
        return fitted_model

    def log_likelihood__i(self, excluded_obs: Any, idata__i: xr.DataArray) -> xr.DataArray:
        return idata__i.sel(row=excluded_obs)
