"""Priors of the user's that the data contradict, as a HalfNormal(1) on noise in the hundreds is."""

import contextlib
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pymc as pm
from pytensor.graph import Variable

from .conditional import Point
from .forest_rv import is_forest
from .graph import EvaluationError, evaluator, value_ancestors

_DRAWS = 50  # the first ones of tuning, and the first ones after it, are looked at
_FEWEST_DRAWS = 10
_MOST_ENTRIES = 1000
_FAR = 4.0  # below the prior's log-density at the start; a normal's falls so far at 2.8 sds
# The sd of the log prior over the posterior is the distance, in posterior sds, by which that prior
# has moved it. So a heavy tail, which yields to the data, is no conflict.
_MOST_PULL = 1.0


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

    points: list[dict[str, bytes]] = field(default_factory=list)  # bytes compare by value
    in_tuning: list[dict[str, bytes]] = field(default_factory=list)
    contradicted: str = ""
    is_over: bool = False


class Priors:
    """The continuous variables whose priors depend on no other variable."""

    def __init__(self, model: pm.Model, start: Point) -> None:
        self._start = start
        self._graphs: dict[Variable, tuple[str, Variable, Variable]] = {}
        free = [rv for rv in model.free_RVs if not is_forest(rv)]
        for rv, term in zip(free, model.logp(free, jacobian=False, sum=False), strict=True):
            value = model.rvs_to_values[rv]
            initial = start[value.name]
            is_root = value_ancestors([term]).intersection(model.value_vars) == {value}
            if is_root and initial.dtype.kind == "f" and initial.size <= _MOST_ENTRIES:
                self._graphs[value] = (rv.name, term, model.replace_rvs_by_values([rv])[0])

    def observe_tuning(self, watch: Watch, point: Point) -> None:
        """Take in a draw from the start of tuning, while f is still smooth."""
        if len(watch.in_tuning) < _DRAWS:
            watch.in_tuning.append(self._as_bytes(point))

    def observe(self, watch: Watch, point: Point, is_last: bool, overfits: bool) -> str | None:
        """Take in a draw. Once there are enough, return a message if a prior is contradicted.

        An f that `overfits` can bring a noise scale back under its prior by going through the rows.
        The conflict then shows only early in tuning.
        """
        if watch.is_over:
            return None
        watch.points.append(self._as_bytes(point))
        watch.is_over = is_last or len(watch.points) == _DRAWS
        if not watch.is_over or len(watch.points) < _FEWEST_DRAWS:
            return None
        for value, (name, _, variable) in self._graphs.items():
            with contextlib.suppress(EvaluationError, NotImplementedError):
                found = self._is_held_back(value, watch.points)
                if overfits and watch.in_tuning:
                    found |= self._is_held_back(value, watch.in_tuning)
                mean = self._evaluate(variable, value, watch.points).mean(axis=0)
                if found.shape == mean.shape and found.any():
                    watch.contradicted = name
                    return conflict_message(name, mean[found][0])
        return None

    def _as_bytes(self, point: Point) -> dict[str, bytes]:
        return {value.name: np.asarray(point[value.name]).tobytes() for value in self._graphs}

    def _evaluate(self, graph: Variable, value: Variable, points: list[dict[str, bytes]]) -> Any:
        start = self._start[value.name]
        draws = (np.frombuffer(p[value.name], start.dtype).reshape(start.shape) for p in points)
        return np.array([np.ravel(evaluator({value: draw})(graph)) for draw in draws])

    def _is_held_back(self, value: Variable, points: list[dict[str, bytes]]) -> Any:
        """Say of each entry whether it is far in its prior's tail, and pulled in by that."""
        term = self._graphs[value][1]
        at_start, *log_prior = self._evaluate(term, value, [self._as_bytes(self._start), *points])
        with np.errstate(invalid="ignore"):
            is_far = at_start - np.mean(log_prior, axis=0) > _FAR + np.log(len(at_start))
            return is_far & (np.std(log_prior, axis=0) > _MOST_PULL)
