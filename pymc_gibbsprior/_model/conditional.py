"""The model's log-density as a function of one ensemble's f, with the other variables fixed."""

import math
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from numpy.typing import NDArray
from pymc.pytensorf import rewrite_pregrad
from pytensor.compile import SharedVariable
from pytensor.gradient import NullTypeGradError
from pytensor.graph import (
    Apply,
    Constant,
    Variable,
    ancestors,
    clone_replace,
    graph_replace,
    rewrite_graph,
)
from pytensor.graph.basic import equal_computations
from pytensor.graph.traversal import toposort
from pytensor.xtensor.type import XTensorVariable

from .._covariates.encoding import Matrix, check_finite
from .data import data_value
from .ensemble import Ensemble
from .ops import Predict, is_on_training_rows
from .quadratic import is_separable_quadratic, value_ancestors

type Point = Mapping[str, NDArray[Any]]
type Density = Callable[[Matrix], Sequence[Any]]
"""From f - center, as (outputs, rows), to the log-density and its gradient."""


@dataclass(slots=True)
class QuadraticDensity:
    """A `Density` that is a separable quadratic."""

    constant: float
    linear: Matrix
    curvature: Matrix

    def __call__(self, fit: Matrix) -> Sequence[Any]:
        gradient = self.linear - self.curvature * fit
        return self.constant + np.vdot(self.linear + gradient, fit) / 2, gradient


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
        variables = model.free_RVs + model.observed_RVs + model.potentials
        named_terms = zip(variables, model.logp(sum=False), strict=True)
        terms = {v.name: term for v, term in named_terms if v is not model.values_to_rvs[value]}
        tables = _prediction_nodes(model, value, list(terms.values()))
        self.tables = [nodes[0].inputs[1] for nodes in tables]
        self.fills_cache = bool(tables) and is_on_training_rows(tables[0][0])
        self.codes, sizes = self._read_tables()
        self.n_cached = sizes[0] if self.fills_cache else 0

        self.fit = pt.tensor("fit", dtype="float64", shape=(len(ensemble.center), None))
        center = pytensor.shared(ensemble.center[:, None], shape=(len(ensemble.center), 1))
        f, ends = self.fit + center, np.cumsum(sizes).tolist()
        replacements = {
            node.outputs[0]: f if len(tables) == 1 else f[:, end - size : end]
            for nodes, size, end in zip(tables, sizes, ends, strict=True)
            for node in nodes
        }
        replaced = graph_replace(list(terms.values()), replacements, strict=False) if terms else []
        terms = dict(zip(terms, _without_dims(replaced), strict=True))
        if direct := [name for name, term in terms.items() if value in value_ancestors([term])]:
            raise ValueError(
                f"{direct[0]!r} depends on the forest, size or scale of {ensemble.name!r}. "
                "Only f itself may enter the model's density."
            )
        self.terms = {n: term for n, term in terms.items() if self.fit in value_ancestors([term])}
        self.other_terms = [term for name, term in terms.items() if name not in self.terms]
        needed = set(ancestors(self.terms.values()))
        self.inputs = [v for v in model.value_vars if v in needed]
        self._data = [
            v
            for v in ancestors([*self.terms.values(), *self.tables])
            if isinstance(v, SharedVariable)
        ]
        self._checksum = self._data_checksum()

        self.zero = np.zeros((len(ensemble.center), len(self.codes)))
        center_column = ensemble.center[:, None]  # the step that f takes, after rounding
        self._step = self.zero + (center_column + ensemble.scale[:, None] - center_column)
        values = {v: point[v.name] for v in self.inputs} | {self.fit: self.zero}
        self.is_gaussian = is_separable_quadratic(list(self.terms.values()), self.fit, values)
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
        curvature = (linear - density(self._step)[1]) / self._step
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

    def _read_tables(self) -> tuple[Matrix, list[int]]:
        """Return the rows of every X on which the model evaluates the ensemble, stacked."""
        encoding = self.ensemble.schema.encoding
        n_columns, matrices = len(encoding.columns), [data_value(X, "X") for X in self.tables]
        for matrix in matrices:
            if matrix.shape[1] != n_columns:
                raise ValueError(
                    f"X has {matrix.shape[1]} columns, but {self.ensemble.name!r} was created "
                    f"with {n_columns}."
                )
            check_finite(matrix, encoding.names, range(len(matrix)))
        stacked = (
            matrices[0] if len(matrices) == 1 else np.vstack([np.zeros((0, n_columns)), *matrices])
        )
        return encoding.codes(stacked), [len(matrix) for matrix in matrices]

    def _compile(self, compile_kwargs: Mapping[str, Any]) -> None:
        total = pt.add(0.0, 0.0, *(term.sum() for term in self.terms.values())).astype("float64")
        total = rewrite_pregrad(total)
        try:
            gradient = pytensor.grad(total, self.fit, disconnected_inputs="ignore")
        except (NullTypeGradError, NotImplementedError):
            gradient = pt.zeros_like(self.fit)
            self.is_gaussian = False
        outputs, inputs, self._prepare = [total, gradient], self.inputs, None
        # The general path asks many times in a draw, so what does not depend on f is hoisted.
        if not self.is_gaussian and (fixed := _fixed_parts(outputs, self.fit, self.inputs)):
            self._prepare = compile_function(self.inputs, fixed, compile_kwargs)
            inputs = [part.type() for part in fixed]
            outputs = graph_replace(outputs, dict(zip(fixed, inputs, strict=True)))
        self._density = compile_function([self.fit, *inputs], outputs, compile_kwargs)

    def _check_shapes(self, point: Point) -> None:
        try:
            self.given(point)(self.zero)
        except (ValueError, AssertionError) as error:
            raise ValueError(
                f"The density of {', '.join(self.terms)} cannot be evaluated with the "
                f"{len(self.codes)} rows of {self.ensemble.name!r}. Do the lengths of X and the "
                f"observed data match? PyTensor says: {str(error).splitlines()[0]}"
            ) from error


def _without_dims(terms: list[Variable]) -> list[Variable]:
    """Rewrite the parts that come from `pymc.dims` as plain tensors."""
    if not any(isinstance(v, XTensorVariable) for v in ancestors(terms)):
        return terms
    tensors = clone_replace([pt.as_tensor(term, allow_xtensor_conversion=True) for term in terms])
    return list(rewrite_graph(tensors, include=("lower_xtensor",)))


def _prediction_nodes(model: pm.Model, value: Variable, terms: list[Variable]) -> list[list[Apply]]:
    """Return the ensemble's Predict nodes, grouped by their X, with the training rows first."""
    own = [v for v in model.deterministics if f"{v.name}_forest" == model.values_to_rvs[value].name]
    tables: list[list[Apply]] = []
    nodes = [
        n for n in toposort(terms + model.replace_rvs_by_values(own)) if isinstance(n.op, Predict)
    ]
    for node in sorted(nodes, key=is_on_training_rows, reverse=True):
        if value in ancestors(node.inputs[:1]):
            same = (t for t in tables if equal_computations(t[0].inputs[1:2], node.inputs[1:2]))
            if (table := next(same, None)) is None:
                tables.append(table := [])
            table.append(node)
    return tables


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
