"""What can move against a constant shift of f, and leave the likelihood as it was."""

import math
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from bartrs import PGBART
from pytensor.graph import Variable, ancestors, graph_replace

from .._kernels.arrays import Floats
from .._kernels.stored.vector import Settled, StoredVector, read_forest, write_forest
from .._sampler.chain import Chain
from .conditional import Conditional, Point, compile_function
from .forest_rv import is_forest


class Counterweight:
    """Nothing at all, which is enough for the common level of a softmax."""

    def speed_up(self) -> None:
        """Prepare to be moved in every draw."""

    def moved(self, point: Point, amount: float) -> Point:
        """Return a point at which the likelihood can be read after a move."""
        return point

    def log_prior(self, point: Point) -> Callable[[float], float]:
        """Return, by the amount, the log of its prior and Jacobian, up to a constant."""
        return lambda amount: 0.0

    def commit(self, point: Point, amount: float) -> Point:
        """Make a move, and return the new point."""
        return self.moved(point, amount)

    def reference(self, point: Point) -> Point:
        """Return the point, with itself at a value that no move changes."""
        return point


class FreeVariable(Counterweight):
    """A variable of the model, shifted along a direction in its own, untransformed space."""

    def __init__(
        self,
        value: Variable,
        direction: Floats,
        conditional: Conditional,
        model: pm.Model,
        start: Point,
        compile_kwargs: Mapping[str, Any],
    ) -> None:
        self._value = value
        self._direction = direction
        self._others = [t for t in conditional.terms.others if value in set(ancestors([t]))]
        self._model = model
        self._start = start[value.name]
        self._compile_kwargs = compile_kwargs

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

    def reference(self, point: Point) -> Point:
        return {**point, self._value.name: self._start}


class OtherEnsemble(Counterweight):
    """One output of an ensemble whose step comes earlier in the draw."""

    def __init__(self, step: Any, output: int, start: Point) -> None:
        self._step = step
        self._name = step.var_names[0]
        self._output = output
        self._start = start[self._name]

    def moved(self, point: Point, amount: float) -> Point:
        value = point[self._name].copy()
        stop = 1 + int(value[0])
        settled = self._step.ensemble.settled
        value[1:stop] = _with_level_shifted(value[1:stop], self._output, amount, settled)
        value[stop:].reshape(len(self._step.ensemble.center), -1)[self._output] += amount
        return {**point, self._name: value}

    def log_prior(self, point: Point) -> Callable[[float], float]:
        chain: Chain = self._step._chain_at(point)
        linear, precision = chain.level_prior(self._output)
        if not precision:
            return lambda amount: math.nan
        return lambda amount: amount * (linear - precision * amount / 2)

    def commit(self, point: Point, amount: float) -> Point:
        chain = self._step._chain_at(point)
        chain.shift(self._output, amount)
        return dict(self._step._with_chain(point, chain))

    def reference(self, point: Point) -> Point:
        return {**point, self._name: self._start}


def _with_level_shifted(
    vector: StoredVector, output: int, amount: float, settled: Settled
) -> StoredVector:
    """Return a draw, of any format, in the present one with a constant added to one output."""
    header, records, outline = read_forest(vector)
    header.level[output] += amount
    n_splits = len(outline[outline["column"] >= 0])
    shifted = np.empty_like(vector)
    write_forest(header._replace(settled=settled), records, n_splits, vector[0], 0, shifted)
    return shifted


def movable_values(conditional: Conditional, model: pm.Model) -> list[Variable]:
    """List the continuous variables that share a term with f."""
    values = []
    for value in conditional.inputs:
        variable = model.values_to_rvs[value]
        is_plain = isinstance(value, pt.TensorVariable) or not model.rvs_to_transforms[variable]
        # A pymc-bart variable only mirrors its step's trees, and its log-density is no prior.
        is_ensemble = is_forest(variable) or PGBART.competence(variable, False)
        if value.dtype.startswith("float") and is_plain and not is_ensemble:
            values.append(value)
    return values
