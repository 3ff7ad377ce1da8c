"""Priors of the user's that the data contradict, as a HalfNormal(1) on noise in the hundreds is."""

import contextlib
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pymc as pm
from pytensor.graph import Variable

from ..._kernels.arrays import Fit
from ..._mcmc.sampler import Report
from ..forest_rv import is_forest
from ..transformed_rv import is_scores
from .conditional import Point
from .graph import EvaluationError, evaluator, value_ancestors

_DRAWS = 50  # the first ones of tuning, and the first ones after it, are looked at
_FEWEST_DRAWS = 10
_MOST_ENTRIES = 1000
_FAR = 4.0  # below the prior's log-density at the start; a normal's falls so far at 2.8 sds
# The sd of the log prior over the posterior is the distance, in posterior sds, by which that prior
# has moved it. So a heavy tail, which yields to the data, is no conflict.
_MOST_PULL = 1.0
_MOST_LEVERAGE = 0.4  # on average; at 0.5, f has a parameter for every two rows


def conflict_message(name: str, value: float) -> str:
    """Say that a prior holds a variable far from where the data would have it."""
    return (
        f"The data contradict the prior on {name!r}, which holds its draws near {value:.3g}. This "
        "distorts the whole fit, and a noise scale that is held down makes useless columns look "
        "important. Widen the prior. For a noise scale, or an sd in the units of y, use "
        f"pm.HalfNormal({name!r}, np.std(y))."
    )


@dataclass
class Watch:
    """One chain's early draws of the variables that have a prior of their own, and the verdict."""

    points: list[Point] = field(default_factory=list)
    in_tuning: list[Point] = field(default_factory=list)
    residuals: list[Fit] = field(default_factory=list)
    contradicted: str = ""
    is_over: bool = False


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

    def observe_tuning(self, watch: Watch, point: Point) -> None:
        """Take in a draw from the start of tuning, while f is still smooth."""
        if len(watch.in_tuning) < _DRAWS:
            watch.in_tuning.append(self._own(point))

    def observe(self, watch: Watch, point: Point, is_last: bool, report: Report) -> dict[str, str]:
        """Take in a draw. Once there are enough, return a message if a prior is contradicted.

        An f that overfits can bring a noise scale back under its prior by going through the rows.
        The conflict then shows only early in tuning.
        """
        if report.target.is_gaussian:
            curvature = np.where(report.target.curvature > 0, report.target.curvature, np.inf)
            residuals = report.gradient / np.sqrt(curvature)
            watch.residuals.append(residuals[:, :: residuals.size // _MOST_ENTRIES + 1])
        watch.points.append(self._own(point))
        watch.is_over = is_last or len(watch.points) == _DRAWS
        if not watch.is_over or len(watch.points) < _FEWEST_DRAWS:
            return {}
        # A standardised residual's variance over the posterior is its row's leverage.
        overfits = (
            np.size(watch.residuals) > 0 and np.var(watch.residuals, axis=0).mean() > _MOST_LEVERAGE
        )
        for value, (name, _, variable) in self._graphs.items():
            with contextlib.suppress(EvaluationError, NotImplementedError):
                found = self._is_held_back(value, watch.points)
                if overfits and watch.in_tuning:
                    found |= self._is_held_back(value, watch.in_tuning)
                mean = self._evaluate(variable, value, watch.points).mean(axis=0)
                if found.shape == mean.shape and found.any():
                    watch.contradicted = name
                    return {"conflict": conflict_message(name, mean[found][0])}
        return {}

    def _own(self, point: Point) -> Point:
        return {value.name: np.array(point[value.name]) for value in self._graphs}

    def _evaluate(self, graph: Variable, value: Variable, points: list[Point]) -> Any:
        return np.array([np.ravel(evaluator({value: p[value.name]})(graph)) for p in points])

    def _is_held_back(self, value: Variable, points: list[Point]) -> Any:
        """Say of each entry whether it is far in its prior's tail, and pulled in by that."""
        term = self._graphs[value][1]
        at_start, *log_prior = self._evaluate(term, value, [self._start, *points])
        with np.errstate(invalid="ignore"):
            is_far = at_start - np.mean(log_prior, axis=0) > _FAR + np.log(len(at_start))
            return is_far & (np.std(log_prior, axis=0) > _MOST_PULL)
