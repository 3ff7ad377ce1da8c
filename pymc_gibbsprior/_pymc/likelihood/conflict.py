"""Priors of the user's that the data contradict, as a HalfNormal(1) on noise in the hundreds is."""

import contextlib
from typing import Any

import numpy as np
import pymc as pm
from pytensor.graph import Variable

from ..._findings import Finding, conflict
from ..._mcmc.density import Point
from ..forest_rv import is_forest
from ..transformed_rv import is_scores
from .graph import EvaluationError, evaluator, value_ancestors

_MOST_ENTRIES = 1000
_FAR = 4.0  # below the prior's log-density at the start; a normal's falls so far at 2.8 sds
# The sd of the log prior over the posterior is the distance, in posterior sds, by which that prior
# has moved it. So a heavy tail, which yields to the data, is no conflict.
_MOST_PULL = 1.0


class Priors:
    """The continuous variables whose priors depend on no other variable."""

    def __init__(self, model: pm.Model, start: Point) -> None:
        self._start = start
        self._graphs: dict[Variable, tuple[str, Variable, Variable]] = {}
        free = [rv for rv in model.free_RVs if not is_forest(rv) and not is_scores(rv)]
        for rv, term in zip(free, model.logp(free, jacobian=False, sum=False), strict=True):
            value = model.rvs_to_values[rv]
            initial = start[value.name]
            is_root = value_ancestors([term]).intersection(model.value_vars) == {value}
            if is_root and initial.dtype.kind == "f" and initial.size <= _MOST_ENTRIES:
                self._graphs[value] = (rv.name, term, model.replace_rvs_by_values([rv])[0])

    def own(self, point: Point) -> Point:
        """Copy their values."""
        return {value.name: np.array(point[value.name]) for value in self._graphs}

    def find_conflict(self, points: list[Point], in_tuning: list[Point]) -> Finding | None:
        """Return one, if some draws show it. Those of tuning may show it alone."""
        for value, (name, _, variable) in self._graphs.items():
            with contextlib.suppress(EvaluationError, NotImplementedError):
                found = self._is_held_back(value, points)
                if in_tuning:
                    found |= self._is_held_back(value, in_tuning)
                mean = self._evaluate(variable, value, points).mean(axis=0)
                if found.shape == mean.shape and found.any():
                    return conflict(name, mean[found][0])
        return None

    def _evaluate(self, graph: Variable, value: Variable, points: list[Point]) -> Any:
        return np.array([np.ravel(evaluator({value: p[value.name]})(graph)) for p in points])

    def _is_held_back(self, value: Variable, points: list[Point]) -> Any:
        """Say of each entry whether it is far in its prior's tail, and pulled in by that."""
        term = self._graphs[value][1]
        at_start, *log_prior = self._evaluate(term, value, [self._start, *points])
        with np.errstate(invalid="ignore"):
            is_far = at_start - np.mean(log_prior, axis=0) > _FAR + np.log(len(at_start))
            return is_far & (np.std(log_prior, axis=0) > _MOST_PULL)
