"""A proof, on the graph, that a log-density is a sum of quadratics in single entries of f.

Each entry of each tensor gets its polynomial degree in f, and the one entry of f that it
depends on. Any Op that is not known to keep that form ends the proof.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pytensor.scalar as ps
from numpy.typing import NDArray
from pytensor.compile.ops import ViewOp
from pytensor.graph import Apply, Variable
from pytensor.graph.traversal import toposort
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.basic import Alloc, Join
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.math import Dot, Sum
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape
from pytensor.tensor.subtensor import AdvancedSubtensor, Subtensor

from .graph import EvaluationError, evaluator, value_ancestors

_NONE = -1
_MANY = -2
_REARRANGING = (Subtensor, AdvancedSubtensor, DimShuffle, Reshape, SpecifyShape, Alloc)
_LINEAR = (ps.Add, ps.Sub, ps.Neg, ps.Identity)


class _Form(NamedTuple):
    degree: NDArray[np.int64]
    entry: NDArray[np.int64]


class _NotProvedError(Exception):
    pass


def is_separable_quadratic(
    terms: Sequence[Variable], f: Variable, point: Mapping[Variable, NDArray[Any]]
) -> bool:
    """Say whether the terms have that form at every value of the other variables.

    `point` holds a value for f and each other variable. It only supplies shapes.
    """
    return _find_forms(terms, f, point) is not None


def linear_entries(
    variable: Variable, f: Variable, point: Mapping[Variable, NDArray[Any]]
) -> NDArray[np.int64] | None:
    """Return the entry of f that each of a variable's is a line in, or None if that is not proved.

    Where the line is flat, the entry is 0.
    """
    form = (_find_forms([variable], f, point) or {}).get(variable)
    if form is None or (form.degree > 1).any() or (form.entry == _MANY).any():
        return None
    return np.maximum(form.entry, 0)


def _find_forms(
    terms: Sequence[Variable], f: Variable, point: Mapping[Variable, NDArray[Any]]
) -> dict[Variable, _Form] | None:
    value_of = evaluator(point)
    entries = np.arange(point[f].size).reshape(point[f].shape)
    forms = {f: _Form(np.ones_like(entries), entries)}
    try:
        with np.errstate(all="ignore"):
            for node in toposort(terms):
                if any(x in forms for x in node.inputs) and not isinstance(
                    node.op, Shape | Shape_i
                ):
                    form = _propagate(node, forms, value_of, set(point))
                    if form is not None and form.degree.any():
                        forms[node.outputs[0]] = form
    except (_NotProvedError, EvaluationError):
        return None
    return forms


def _propagate(
    node: Apply,
    forms: dict[Variable, _Form],
    value_of: Callable[[Variable], Any],
    free: set[Variable],
) -> _Form | None:
    def form_of(variable: Variable) -> _Form:
        if variable in forms:
            return forms[variable]
        shape = np.shape(value_of(variable))
        return _Form(np.broadcast_to(0, shape), np.broadcast_to(_NONE, shape))

    op = node.op
    (first, *others) = node.inputs
    if isinstance(op, Elemwise):
        return _elementwise(node, [form_of(x) for x in node.inputs], value_of, free)
    if isinstance(op, Join):
        parts = zip(*(form_of(x) for x in node.inputs), strict=True)
        return _Form(*(np.concatenate(part, axis=op.axis) for part in parts))
    if isinstance(op, Dot):
        return _inner_product(*map(form_of, node.inputs))
    if any(x in forms for x in others):
        raise _NotProvedError
    if isinstance(op, ViewOp | CheckAndRaise):
        return forms[first]
    if isinstance(op, Sum):
        return _Form(
            forms[first].degree.max(op.axis, initial=0), _merge(forms[first].entry, op.axis)
        )
    if isinstance(op, _REARRANGING) and not value_ancestors(others) & free:
        return _Form(*(_rearrange(node, part, others, value_of) for part in forms[first]))
    raise _NotProvedError


def _rearrange(
    node: Apply,
    part: NDArray[np.int64],
    others: list[Variable],
    value_of: Callable[[Variable], Any],
) -> NDArray[np.int64]:
    cell: list[Any] = [None]
    try:
        node.op.perform(node, [part.astype(np.float64), *map(value_of, others)], [cell])
    except (ValueError, IndexError, AssertionError) as error:
        raise _NotProvedError from error
    return np.asarray(cell[0], dtype=np.int64)


def _merge(entries: NDArray[np.int64], axis: Any) -> NDArray[np.int64]:
    """Return the one entry of f that is used along an axis, or _NONE or _MANY."""
    highest = entries.max(axis, initial=_NONE, keepdims=True)
    differs = ((entries != _NONE) & (entries != highest)).any(axis)
    return np.where(differs, _MANY, highest.reshape(np.shape(differs)))


def _elementwise(
    node: Apply, inputs: list[_Form], value_of: Callable[[Variable], Any], free: set[Variable]
) -> _Form:
    try:
        degrees, entries = (
            np.stack(np.broadcast_arrays(*part)) for part in zip(*inputs, strict=True)
        )
    except ValueError as error:
        raise _NotProvedError from error
    op = node.op.scalar_op
    entry = _merge(entries, 0)
    if isinstance(op, ps.Second):
        return _Form(degrees[1], entries[1])
    if (
        isinstance(op, _LINEAR)
        or (isinstance(op, ps.Cast) and node.outputs[0].dtype == "float64")
        or (isinstance(op, ps.Switch) and not degrees[0].any())
        or (isinstance(op, ps.TrueDiv) and not degrees[1].any())
    ):
        return _Form(degrees.max(0), entry)
    if isinstance(op, ps.Mul):
        degree = degrees.sum(0)
    elif isinstance(op, ps.Sqr) or (
        isinstance(op, ps.Pow) and _is_two(node.inputs[1], value_of, free)
    ):
        degree = 2 * degrees[0]
    else:
        raise _NotProvedError
    return _checked(degree, degrees, entry)


def _inner_product(row: _Form, column: _Form) -> _Form:
    if row.degree.shape[0] != 1 or column.degree.shape[1] != 1:
        raise _NotProvedError
    degrees, entries = (np.vstack([a, b.T]) for a, b in zip(row, column, strict=True))
    product = _checked(degrees.sum(0), degrees, _merge(entries, 0))
    return _Form(product.degree.max(initial=0)[None, None], _merge(product.entry, 0)[None, None])


def _checked(degree: NDArray[np.int64], factors: NDArray[np.int64], entry: Any) -> _Form:
    """Return a product's form, given its factors' degrees, if it is a quadratic in one entry."""
    if (degree > 2).any() or ((degree > factors.max(0)) & (entry == _MANY)).any():
        raise _NotProvedError
    return _Form(degree, entry)


def _is_two(exponent: Variable, value_of: Callable[[Variable], Any], free: set[Variable]) -> bool:
    return not value_ancestors([exponent]) & free and bool(np.all(value_of(exponent) == 2))
