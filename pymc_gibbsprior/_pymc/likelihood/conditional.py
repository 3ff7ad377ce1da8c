"""The model's log-density as a function of one ensemble's f, with the other variables fixed."""

import zlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.pytensorf import rewrite_pregrad
from pytensor.compile import SharedVariable
from pytensor.gradient import NullTypeGradError
from pytensor.graph import Constant, Variable, ancestors, graph_replace
from pytensor.graph.traversal import toposort

from ..._ensemble.prior import Ensemble
from ..._mcmc.density import Function, Point
from .description import Likelihood, without_dims
from .graph import value_ancestors
from .quadratic import is_separable_quadratic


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
        self, likelihood: Likelihood, ensemble: Ensemble, point: Point, options: Mapping[str, Any]
    ) -> None:
        self.model = likelihood.model
        self.ensemble = ensemble
        self.use = likelihood.uses[ensemble.name]
        self.compile_kwargs = options
        center = ensemble.center[:, None]
        self.fit = self.use.f.type("fit")  # f - center
        self._f = self.fit + pytensor.shared(center, shape=center.shape)
        graphs = self.in_terms_of_fit(list(likelihood.on_forests.values()))
        terms = dict(zip(likelihood.on_forests, graphs, strict=True))
        sources = {name: value_ancestors([term]) for name, term in terms.items()}
        if direct := [name for name in terms if self.use.forest in sources[name]]:
            raise ValueError(
                f"{direct[0]!r} depends on the forest, size or scale of {ensemble.name!r}. "
                "Only f itself may enter the model's density."
            )
        self.terms = {name: term for name, term in terms.items() if self.fit in sources[name]}
        self.other_terms = [term for name, term in terms.items() if name not in self.terms]
        own_terms = list(self.terms.values())
        needed = set(ancestors([*own_terms, *self.use.tables]))
        self.inputs = [v for v in self.model.value_vars if v in needed]
        self._data = [v for v in needed if isinstance(v, SharedVariable)]
        self._checksum = self._data_checksum()
        self.zero = np.zeros((len(center), len(self.use.codes)))
        self.at_zero = {v: point[v.name] for v in self.inputs} | {self.fit: self.zero}
        self.is_quadratic = is_separable_quadratic(own_terms, self.fit, self.at_zero)
        self.step = self.zero + (center + ensemble.scale[:, None] - center)  # as f rounds it
        self._compile(options)
        self._check_shapes(point)

    def in_terms_of_fit(self, graphs: list[Variable]) -> list[Variable]:
        """Rewrite graphs on the model's value variables, as the terms are."""
        return without_dims(self.use.substitute(graphs, self._f))

    def given(self, point: Point) -> Function:
        """Return the density at a point's values of the other variables."""
        fixed = [point[v.name] for v in self.inputs]
        if self._prepare is not None:
            fixed = self._prepare(*fixed)
        return lambda fit: self._density(fit, *fixed)

    def is_stale(self) -> bool:
        """Say whether the model's data have changed since this was built."""
        return self._data_checksum() != self._checksum

    def _data_checksum(self) -> list[Any]:
        values = (v.get_value(borrow=True) for v in self._data)
        arrays = (np.ascontiguousarray(x) for x in values if isinstance(x, np.ndarray))
        return [(array.shape, zlib.crc32(array.data)) for array in arrays]

    def _compile(self, compile_kwargs: Mapping[str, Any]) -> None:
        fit = self.fit
        total = pt.add(0.0, 0.0, *(term.sum() for term in self.terms.values()))
        total = rewrite_pregrad(total.astype("float64"))
        try:
            gradient = pytensor.grad(total, fit, disconnected_inputs="ignore")
        except (NullTypeGradError, NotImplementedError):
            gradient = pt.zeros_like(fit)
            self.is_quadratic = False
        outputs = [total, gradient]
        inputs = self.inputs
        self._prepare = None
        # The general path asks many times in a draw, so what does not depend on f is hoisted.
        if not self.is_quadratic and (fixed := _fixed_parts(outputs, fit, self.inputs)):
            self._prepare = compile_function(self.inputs, fixed, compile_kwargs)
            inputs = [part.type() for part in fixed]
            outputs = graph_replace(outputs, dict(zip(fixed, inputs, strict=True)))
        self._density = compile_function([fit, *inputs], outputs, compile_kwargs)

    def _check_shapes(self, point: Point) -> None:
        try:
            self.given(point)(self.zero)
        except (ValueError, AssertionError) as error:
            raise ValueError(
                f"The density of {', '.join(self.terms)} cannot be evaluated with the "
                f"{len(self.use.codes)} rows of {self.ensemble.name!r}. Do the lengths of X and "
                f"the observed data match? PyTensor says: {str(error).splitlines()[0]}"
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
