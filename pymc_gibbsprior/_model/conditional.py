"""The model's log-density as a function of one ensemble's f, with the other variables fixed."""

import math
import zlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from numpy.typing import NDArray
from pymc.pytensorf import rewrite_pregrad
from pytensor.compile import SharedVariable
from pytensor.gradient import NullTypeGradError
from pytensor.graph import Constant, Variable, ancestors, graph_replace
from pytensor.graph.traversal import toposort

from .._sampler.density import Density, QuadraticDensity
from .._sampler.ensemble import Ensemble
from .quadratic import is_separable_quadratic
from .terms import find_terms

type Point = Mapping[str, NDArray[Any]]


def compile_function(
    inputs: Sequence[Variable], outputs: Any, compile_kwargs: Mapping[str, Any]
) -> Callable[..., Any]:
    """Compile a function that is called often, with arguments known to be right."""
    options = {**compile_kwargs, "on_unused_input": "ignore", "trust_input": True}
    function: Callable[..., Any] = pm.compile(list(inputs), outputs, **options)
    return function


class Conditional:
    """Every term of the log-density that depends on f: observations, Potentials and priors."""

    def __init__(
        self,
        model: pm.Model,
        value: Variable,
        ensemble: Ensemble,
        point: Point,
        compile_kwargs: Mapping[str, Any],
    ) -> None:
        self.ensemble = ensemble
        self.terms = terms = find_terms(model, value, ensemble)
        self.codes = terms.codes
        own_terms = list(terms.with_fit.values())
        needed = set(ancestors(own_terms))
        self.inputs = [v for v in model.value_vars if v in needed]
        sources = ancestors([*own_terms, *terms.tables])
        self._data = [v for v in sources if isinstance(v, SharedVariable)]
        self._checksum = self._data_checksum()
        self.zero = np.zeros((len(ensemble.center), len(self.codes)))
        values = {v: point[v.name] for v in self.inputs} | {terms.fit: self.zero}
        self.is_gaussian = is_separable_quadratic(own_terms, terms.fit, values)
        center = ensemble.center[:, None]
        self.step = self.zero + (center + ensemble.scale[:, None] - center)  # as f rounds it
        self._compile(compile_kwargs)
        self._check_shapes(point)

    def given(self, point: Point) -> Density:
        """Return the density at a point's values of the other variables."""
        fixed = [point[v.name] for v in self.inputs]
        if self._prepare is not None:
            fixed = self._prepare(*fixed)
        return lambda fit: self._density(fit, *fixed)

    def quadratic(self, density: Density) -> QuadraticDensity | None:
        """Read off the coefficients of a density that is proved quadratic.

        Return None if it is not finite or has a convex term, which cannot be integrated out.
        """
        constant, linear = density(self.zero)
        curvature = (linear - density(self.step)[1]) / self.step
        if math.isfinite(curvature.sum() + constant) and curvature.min(initial=0) >= 0:
            return QuadraticDensity(float(constant), linear, curvature)
        return None

    def is_stale(self) -> bool:
        """Say whether the model's data have changed since this was built."""
        return self._data_checksum() != self._checksum

    def _data_checksum(self) -> list[Any]:
        values = (v.get_value(borrow=True) for v in self._data)
        arrays = (np.ascontiguousarray(x) for x in values if isinstance(x, np.ndarray))
        return [(array.shape, zlib.crc32(array.data)) for array in arrays]

    def _compile(self, compile_kwargs: Mapping[str, Any]) -> None:
        fit = self.terms.fit
        total = pt.add(0.0, 0.0, *(term.sum() for term in self.terms.with_fit.values()))
        total = rewrite_pregrad(total.astype("float64"))
        try:
            gradient = pytensor.grad(total, fit, disconnected_inputs="ignore")
        except (NullTypeGradError, NotImplementedError):
            gradient = pt.zeros_like(fit)
            self.is_gaussian = False
        outputs = [total, gradient]
        inputs = self.inputs
        self._prepare = None
        # The general path asks many times in a draw, so what does not depend on f is hoisted.
        if not self.is_gaussian and (fixed := _fixed_parts(outputs, fit, self.inputs)):
            self._prepare = compile_function(self.inputs, fixed, compile_kwargs)
            inputs = [part.type() for part in fixed]
            outputs = graph_replace(outputs, dict(zip(fixed, inputs, strict=True)))
        self._density = compile_function([fit, *inputs], outputs, compile_kwargs)

    def _check_shapes(self, point: Point) -> None:
        try:
            self.given(point)(self.zero)
        except (ValueError, AssertionError) as error:
            raise ValueError(
                f"The density of {', '.join(self.terms.with_fit)} cannot be evaluated with the "
                f"{len(self.codes)} rows of {self.ensemble.name!r}. Do the lengths of X and the "
                f"observed data match? PyTensor says: {str(error).splitlines()[0]}"
            ) from error


def _fixed_parts(outputs: list[Variable], fit: Variable, free: list[Variable]) -> list[Variable]:
    """Return the largest tensors of a graph that depend on other variables, but not on f."""
    moving = {fit}
    parts: dict[Variable, None] = {}

    def collect(variable: Variable) -> None:
        if isinstance(variable, Constant) or not set(ancestors([variable])) & set(free):
            return
        if isinstance(variable, pt.TensorVariable):
            parts[variable] = None
        else:
            for parent in variable.owner.inputs:
                collect(parent)

    for node in toposort(outputs):
        if moving.intersection(node.inputs):
            moving.update(node.outputs)
            for variable in node.inputs:
                if variable not in moving:
                    collect(variable)
    return list(parts)
