"""What every estimator does: sample a model, keep it, and say which columns matter."""

import functools
import warnings
from collections.abc import Callable, Hashable
from typing import Any

import joblib
import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state, check_scalar
from sklearn.utils.validation import check_is_fitted

import pymc_gibbsprior as pgp

from ._inputs import Floats, read_new_table
from ._summary import find_problems


class Estimator(BaseEstimator):  # type: ignore[misc]
    """All that follows a fit is read from `idata_`, so a longer trace can take its place."""

    draws: int
    tune: int
    chains: int
    random_state: Any
    n_jobs: int | None
    verbose: bool
    idata_: xr.DataTree
    _selector = "mu"  # the ensemble whose selection is reported

    @functools.cached_property
    def model_(self) -> pm.Model:
        """The PyMC model. It is left out of a pickle, and built again when it is asked for."""
        check_is_fitted(self)
        return self._build()

    @property
    def feature_importances_(self) -> Floats:
        """The `relevance` of each column of X, and 0 for those that are no candidates."""
        check_is_fitted(self)
        relevance = pgp.inclusion(self.idata_, self._selector)["relevance"]
        return np.array([relevance.get(c, relevance.get(str(c), 0.0)) for c in self._columns])

    def get_support(self, indices: bool = False) -> NDArray[Any]:
        """Mark the columns of X that `select` takes or, with `indices`, give their positions."""
        is_selected = self.feature_importances_ >= 0.5
        return np.flatnonzero(is_selected) if indices else is_selected

    def _check_settings(self) -> None:
        for name, least in {"draws": 1, "tune": 0, "chains": 1}.items():
            check_scalar(getattr(self, name), name, (int, np.integer), min_val=least)

    @np.errstate(over="ignore")  # NUTS overflows harmlessly while it looks for a step size
    def _sample(
        self, build: Callable[[], pm.Model], columns: pd.Index, outcome: Hashable, seed: Any
    ) -> None:
        """Fit a model. An earlier fit is replaced only once this one has succeeded."""
        model = build()
        forests = {rv.name for rv in model.free_RVs if rv.name.endswith("_forest")}
        variables = model.free_RVs + model.deterministics
        idata = pm.sample(
            draws=self.draws,
            tune=self.tune,
            chains=self.chains,
            cores=min(joblib.effective_n_jobs(self.n_jobs), self.chains),
            random_seed=check_random_state(seed).randint(2**31 - 1),
            var_names=[v.name for v in variables if f"{v.name}_forest" not in forests],
            quiet=not self.verbose,
            compute_convergence_checks=False,
            model=model,
        )
        if isinstance(outcome, str) and outcome:
            idata["observed_data"]["y"].attrs["long_name"] = outcome
        self.model_, self.idata_, self._build, self._columns = model, idata, build, columns
        self.n_features_in_ = len(columns)
        self.__dict__.pop("feature_names_in_", None)
        if all(isinstance(name, str) for name in columns):
            self.feature_names_in_ = columns.to_numpy(object)

    def _problems(self) -> list[str]:
        return find_problems(self.idata_, self._selector, {})

    def _warn_of_problems(self) -> None:
        if problems := self._problems():
            warnings.warn("\n".join(problems), ConvergenceWarning, stacklevel=3)

    def _read(self, X: Any, needed: pd.Index) -> pd.DataFrame:
        return read_new_table(X, self._columns, needed, type(self).__name__)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "idata_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.target_tags.required = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "model_"}


def ensemble_of(learner: str, monotone: Any, **options: Any) -> Callable[..., Any]:
    """Return the function that adds f to a model. Options of None keep their defaults."""
    learners = {"trees": pgp.GibbsBART, "products": pgp.GibbsMARS}
    if learner == "auto":
        learner = "trees" if monotone is None else "products"
    if learner not in learners:
        raise ValueError(f"`learner` must be 'auto', 'trees' or 'products', not {learner!r}.")
    if learner == "trees" and monotone is not None:
        raise ValueError("Trees cannot keep an effect monotone. Leave `learner` out.")
    given = {name: value for name, value in options.items() if value is not None}
    return functools.partial(learners[learner], monotone=monotone, **given)
