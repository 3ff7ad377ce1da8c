"""What can move against a constant shift of f, and leave the likelihood as it was."""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from bartrs import PGBART
from pytensor.graph import Variable, ancestors, graph_replace

from ..._ensemble.prior import Ensemble
from ..._kernels.arrays import Floats
from ..._kernels.moves.intercept import INTERCEPT_DOF
from ..._kernels.moves.scale import shift_prior
from ..._kernels.stored.vector import read_forest, with_intercept_shifted
from ..._mcmc.density import Point
from ..forest_rv import is_forest
from ..ops import split_value
from ..transformed_rv import is_scores
from .conditional import Conditional, compile_function


class Offset:
    """Nothing at all, which is enough for the common intercept of a softmax."""

    def __init__(self, **reference: Any) -> None:
        self.reference = reference  # a value of its own variable, which no move changes

    def speed_up(self) -> None:
        """Prepare to be moved in every draw."""

    def moved(self, point: Point, amount: float) -> Point:
        """Return the point after a move."""
        return point

    def log_prior(self, point: Point) -> Callable[[float], float]:
        """Return, by the amount, the log of its prior and Jacobian, up to a constant."""
        return lambda amount: 0.0


class FreeVariable(Offset):
    """A variable of the model, shifted along a direction in its own, untransformed space."""

    def __init__(
        self, value: Variable, direction: Floats, conditional: Conditional, start: Point
    ) -> None:
        super().__init__(**{value.name: start[value.name]})
        self._value = value
        self._direction = direction
        self._others = [t for t in conditional.other_terms if value in set(ancestors([t]))]
        self._model = conditional.model
        self._compile_kwargs = conditional.compile_kwargs

    def _function(self, outputs: Any, extra: list[Variable], options: Mapping[str, Any]) -> Any:
        needed = set(ancestors(outputs))
        inputs = [v for v in self._model.value_vars if v in needed]
        return compile_function(inputs + extra, outputs, options), [v.name for v in inputs]

    def speed_up(self) -> None:
        self._transformed_shift = self._compile_shift(self._compile_kwargs)

    @cached_property
    def _transformed_shift(self) -> Any:
        return self._compile_shift({"mode": "FAST_COMPILE"})  # most are only ever probed

    def _compile_shift(self, options: Mapping[str, Any]) -> Any:
        """Return a function to the new value and the log Jacobian, NaN outside the support."""
        model = self._model
        variable = model.values_to_rvs[self._value]
        transform = model.rvs_to_transforms[variable]
        if transform is None:
            return None
        inputs = variable.owner.inputs
        old = self._value.type()
        shift = self._value.type()
        wanted = transform.backward(old, *inputs) + shift
        new = transform.forward(wanted, *inputs)
        jacobian = transform.log_jac_det(old, *inputs) - transform.log_jac_det(new, *inputs)
        rtol = 1e-9 if old.dtype == "float64" else 1e-5
        is_exact = pt.allclose(transform.backward(new, *inputs), wanted, rtol=rtol, atol=0)
        outputs = model.replace_rvs_by_values([new, pt.switch(is_exact, jacobian.sum(), np.nan)])
        outputs = graph_replace(outputs, {old: self._value})
        return self._function(outputs, [shift], options)

    @cached_property
    def _prior(self) -> Any:
        total = pt.add(0.0, 0.0, *(term.sum() for term in self._others))
        return self._function([total], [], self._compile_kwargs)

    def _shifted(self, point: Point, amount: float) -> tuple[Point, float]:
        name = self._value.name
        shift = np.asarray(amount * self._direction, self._value.dtype)
        if self._transformed_shift is None:
            return {**point, name: np.asarray(point[name] + shift)}, 0.0
        function, names = self._transformed_shift
        value, log_jacobian = function(*(point[name] for name in names), shift)
        return {**point, name: np.asarray(value, shift.dtype)}, float(log_jacobian)

    def moved(self, point: Point, amount: float) -> Point:
        return self._shifted(point, amount)[0]

    def log_prior(self, point: Point) -> Callable[[float], float]:
        function, names = self._prior

        def log_prior(amount: float) -> float:
            moved, log_jacobian = self._shifted(point, amount)
            return float(function(*(moved[name] for name in names))[0]) + log_jacobian

        return log_prior


class TransformedVariable(FreeVariable):
    """One that is shifted as it is sampled. So a factor such as sigma cancels a shift in exp(f)."""

    def _compile_shift(self, options: Mapping[str, Any]) -> None:
        return None


class OtherEnsemble(Offset):
    """One output of another ensemble. Its own step finds the shift in its stored intercept."""

    def __init__(self, ensemble: Ensemble, name: str, output: int, start: Point) -> None:
        super().__init__(**{name: start[name]})
        self._ensemble = ensemble
        self._name = name
        self._output = output

    def moved(self, point: Point, amount: float) -> Point:
        value = point[self._name].copy()
        vector, cached = split_value(value)
        vector[:] = with_intercept_shifted(vector, self._output, amount, self._ensemble.settled)
        cached.reshape(len(self._ensemble.center), -1)[self._output] += amount
        return {**point, self._name: value}

    def log_prior(self, point: Point) -> Callable[[float], float]:
        """An intercept has its Student-t here: its step draws the precision before using it."""
        ensemble = self._ensemble
        vector, _ = split_value(point[self._name])
        if ensemble.has_intercept:
            intercept = (read_forest(vector).constant - ensemble.center)[self._output]
            width = INTERCEPT_DOF * ensemble.intercept_scale[self._output] ** 2
            return lambda t: -(INTERCEPT_DOF + 1) / 2 * math.log1p((intercept + t) ** 2 / width)
        linear, precision = shift_prior(ensemble.load(vector)[0], self._output)
        return lambda t: t * (linear - precision * t / 2) if precision else math.nan


def is_continuous(variable: Variable) -> bool:
    """Say whether a variable is real, and no transformation or ensemble, also of pymc-bart's."""
    has_own_step = is_scores(variable) or is_forest(variable) or PGBART.competence(variable, False)
    return bool(variable.dtype.startswith("float") and not has_own_step)


def movable_values(conditional: Conditional) -> list[Variable]:
    """List the continuous variables that share a term with f."""
    model = conditional.model
    return [
        value
        for value in conditional.inputs
        if is_continuous(variable := model.values_to_rvs[value])
        and (isinstance(value, pt.TensorVariable) or not model.rvs_to_transforms[variable])
    ]


def directions(model: pm.Model, value: Variable, point: Point, n_outputs: int) -> Iterator[Floats]:
    """Yield a variable as a whole and, if it has an entry for each output, entry by entry."""
    shape = point[value.name].shape
    variable = model.values_to_rvs[value]
    if model.rvs_to_transforms[variable] is not None:
        own_shape = model.replace_rvs_by_values([variable.shape])[0]
        given = {v: point[v.name] for v in model.value_vars}
        if tuple(own_shape.eval(given, mode="FAST_COMPILE", on_unused_input="ignore")) != shape:
            return  # on a simplex, or with a sum of zero, there is no room for a shift
    yield np.ones(shape)
    if n_outputs > 1 and math.prod(shape) == n_outputs:
        yield from np.eye(n_outputs).reshape(n_outputs, *shape)
