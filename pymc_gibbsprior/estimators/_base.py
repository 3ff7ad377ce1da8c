"""What every estimator does: sample a model, keep it, and say which columns matter."""

import functools
from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass
from typing import Any

import joblib
import numpy as np
import pandas as pd
import pymc as pm
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state, check_scalar
from sklearn.utils.validation import check_is_fitted

import pymc_gibbsprior as pgp

from .._data.columns import Rows
from .._data.encoding import Encoding
from .._findings import messages
from .._kernels.arrays import Floats
from .._posterior.trace import find_ensemble
from .._refit.jobs import ONE_AT_A_TIME
from .._validation import warn
from ._inputs import array_width
from ._problems import Design, advice_for, find_doubts, find_problems, relevance_of
from ._sampling import AUTO_TUNING, Settings, sample
from ._tools import is_in_worker

_USUAL_TUNING = 1000  # with a set number of draws


@dataclass(kw_only=True, eq=False, repr=False)
class Estimator(BaseEstimator):  # type: ignore[misc]
    """All that follows a fit is read from `idata_`, so a longer trace can take its place."""

    draws: int | str = "auto"
    tune: int | None = None
    chains: int = 4
    random_state: Any = None
    n_jobs: int | None = None
    verbose: bool = False

    @functools.cached_property
    def model_(self) -> pm.Model:
        """The PyMC model. It is left out of a pickle, and built again when it is asked for."""
        check_is_fitted(self)
        with ONE_AT_A_TIME:
            return self._design.build(self._m)

    @property
    def feature_importances_(self) -> Floats:
        """The `relevance` of each column of X. A set of substitutes has its own in one of them.

        The set's other members have 0, as have the columns that are no candidates.
        """
        check_is_fitted(self)
        relevance = relevance_of(self._design, self.idata_).probabilities.mean
        return np.array(relevance.reindex(self._columns.names, fill_value=0.0))

    def get_support(self, indices: bool = False) -> NDArray[Any]:
        """Mark the columns of X that `select` takes or, with `indices`, give their positions."""
        is_selected = self.feature_importances_ >= 0.5
        return np.flatnonzero(is_selected) if indices else is_selected

    def _settings(self, seed: Any) -> Settings:
        """Check the arguments that every estimator has."""
        is_auto = isinstance(self.draws, str)
        if is_auto and self.draws != "auto":
            raise ValueError(f"`draws` must be 'auto' or a number, not {self.draws!r}.")
        tune = (AUTO_TUNING if is_auto else _USUAL_TUNING) if self.tune is None else self.tune
        numbers = [("draws", self.draws, 1), ("tune", tune, 0), ("chains", self.chains, 1)]
        for name, value, least in numbers[is_auto:]:
            check_scalar(value, name, (int, np.integer), min_val=least)
        return Settings(
            draws=None if is_auto else int(self.draws),
            tune=int(tune),
            chains=int(self.chains),
            seed=int(check_random_state(seed).randint(2**31 - 1)),
            cores=1 if is_in_worker() else joblib.effective_n_jobs(self.n_jobs),
            progressbar=bool(self.verbose) if self.verbose or is_in_worker() else None,
            may_add_trees=getattr(self, "m", 0) is None,
        )

    def _sample(
        self, design: Design, settings: Settings, columns: pd.Index, outcome: Hashable
    ) -> None:
        """Fit a model. An earlier fit is replaced only once this one has succeeded."""
        doubts_of = functools.partial(find_doubts, design, threshold=None)
        with ONE_AT_A_TIME:
            model, idata = sample(design.build, doubts_of, design.main, settings)
        if isinstance(outcome, str) and outcome:
            idata["observed_data"]["y"].attrs["long_name"] = outcome
        self.model_, self.idata_, self._design = model, idata, design
        self._m = find_ensemble(idata, design.main).first.header.n_learners
        self._columns = Encoding.of_numbers(columns)
        self.n_features_in_ = len(columns)
        self.__dict__.pop("feature_names_in_", None)
        if all(isinstance(name, str) for name in columns):
            self.feature_names_in_ = columns.to_numpy(object)

    def _problems(self) -> list[str]:
        given = self.get_params(deep=False)
        advice = advice_for(given | ({"m": self._m} if "m" in given else {}))
        return messages(find_problems(self._design, self.idata_, "m" in given), advice)

    def _warn_of_problems(self) -> None:
        if problems := self._problems():
            warn("\n".join(problems), ConvergenceWarning)

    def _read(self, X: Any, spare: Collection[Any] = ()) -> tuple[pd.DataFrame, Rows]:
        """Return new rows under the fitted names."""
        check_is_fitted(self)
        width, expected = array_width(X), self.n_features_in_
        if width not in (None, expected):
            raise ValueError(
                f"X has {width} features, but {type(self).__name__} is expecting {expected} "
                "features as input."
            )
        if width and self._columns.has_names:
            warn("X has no column names, so it is matched to the training table by position.")
        table = self._columns.align(X, spare)
        return table, Rows.of(X, table)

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
