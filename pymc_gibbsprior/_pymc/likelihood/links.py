"""Proving, on the graph, how the chances of classes and of counts follow from f."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph import Constant, Variable, graph_replace
from pytensor.graph.basic import equal_computations
from pytensor.graph.traversal import toposort
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.special import Softmax
from pytensor.tensor.subtensor import AdvancedSubtensor, Subtensor

from ..._kernels.families.family import Family
from ..._kernels.families.table import FAMILIES
from ..ops import strip_views
from .conditional import Conditional
from .graph import evaluator, scalar_op, value_ancestors
from .quadratic import linear_entries


class Link(NamedTuple):
    """The class is the number of cutpoints below eta + sigma e, for the family's standard e."""

    family: Family
    eta: Variable
    cutpoints: Variable
    sigma: Any = 1.0


_BINARY = {key: family for family in FAMILIES for key in family.binary}
_FUNCTIONS = tuple(getattr(ps, name) for name, *_ in _BINARY)


def binary_link(p: Variable, conditional: Conditional) -> Link | None:
    """Read the chance of a 1, which is in terms of the fit."""
    fit = conditional.fit
    bends = [
        node
        for node in toposort([p])
        if isinstance(scalar_op(node), _FUNCTIONS) and fit in value_ancestors(node.inputs)
    ]
    if len(bends) != 1:
        return None
    [x], [bent] = bends[0].inputs, bends[0].outputs
    stand_in = bent.type()
    chance = graph_replace(p, {bent: stand_in})
    if not value_ancestors([chance]).isdisjoint(conditional.at_zero):
        return None
    zero = np.zeros(np.shape(evaluator(conditional.at_zero)(x)), bent.dtype)
    points = [{**conditional.at_zero, stand_in: value} for value in (zero, zero + 1)]
    if (entries := linear_entries(chance, stand_in, points[0])) is None:
        return None
    low, high = (np.unique(evaluator(point)(chance)).tolist() for point in points)
    key = (type(scalar_op(bends[0])).__name__, *low, *high)
    if key not in _BINARY:
        return None
    family = _BINARY[key]
    is_in_order = np.array_equal(entries, np.arange(zero.size).reshape(zero.shape))
    eta = np.float64(family.binary[key]) * (x if is_in_order else x.ravel()[entries])
    return Link(family, eta, pt.constant(np.zeros(1)))


def scores_of(p: Variable) -> Variable | None:
    """Return those whose softmax along the last axis is p."""
    node = strip_views(p).owner
    if node is None:
        return None
    if isinstance(node.op, DimShuffle) and node.op.new_order[-1] != "x":
        inner, axis = strip_views(node.inputs[0]).owner, node.op.new_order[-1]
        is_softmax = inner and isinstance(inner.op, Softmax) and inner.op.axis == (axis,)
        return node.op(inner.inputs[0]) if is_softmax else None
    is_softmax = isinstance(node.op, Softmax) and node.op.axis == (p.ndim - 1,)
    return node.inputs[0] if is_softmax else None


def log_odds_of(p: Variable, fit: Variable) -> Variable | None:
    """Return those of a logistic function, with the log of each exponential of the fit undone."""

    def log_of(x: Variable) -> Variable:
        node = strip_views(x).owner
        if node is None or fit not in value_ancestors([x]):
            return pt.log(x)
        op, (first, *others) = scalar_op(node), node.inputs
        if isinstance(op, ps.Exp):
            return first
        if isinstance(op, ps.Mul):
            return pt.add(*map(log_of, node.inputs))
        if isinstance(op, ps.TrueDiv):
            return log_of(first) - log_of(*others)
        if isinstance(op, DimShuffle | Subtensor | AdvancedSubtensor):
            return op(log_of(first), *others)
        return pt.log(x)

    node = _unpadded(strip_views(p)).owner
    if node is None or not isinstance(scalar_op(node), ps.Sigmoid):
        return None
    logs = [each for each in toposort(node.inputs) if isinstance(scalar_op(each), ps.Log)]
    undone = {each.outputs[0]: log_of(*each.inputs) for each in logs}
    return graph_replace(node.inputs[0], undone, strict=False)


def ordinal_link(p: Variable) -> Link | None:
    """Read the chances that one of PyMC's ordered distributions has given a categorical one."""
    for family in (family for family in FAMILIES if family.ordinal):
        function = getattr(pm, str(family.ordinal)).compute_p  # of eta, cutpoints and any sigma
        n_parameters = len(inspect.signature(function).parameters)
        holes = [pt.vector(), pt.vector(), pt.scalar()][:n_parameters]
        if arguments := _arguments_of(function, holes, strip_views(p)):
            return Link(family, *arguments)
    return None


def _arguments_of(
    function: Callable[..., Variable], holes: list[Variable], graph: Variable
) -> list[Variable] | None:
    """Return those of which the function builds this graph, with a vector of cutpoints."""
    found: dict[Variable, Variable] = {}
    waiting = [(function(*holes), graph)]
    while waiting:
        pattern, part = map(_unpadded, waiting.pop())
        if pattern not in found:
            found[pattern] = part
            if pattern.owner and part.owner:
                waiting += zip(pattern.owner.inputs, part.owner.inputs, strict=False)
    arguments: list[Any] = [found.get(hole) for hole in holes]
    if not all(isinstance(x, pt.TensorVariable) for x in arguments) or found[holes[1]].ndim != 1:
        return None
    *others, last = arguments
    # A number of Python's gets another dtype in each place, so only that number builds the same.
    is_number = isinstance(last, Constant) and last.ndim == 0
    forms = [last, float(last.data), int(last.data)] if is_number else [last]
    try:
        is_same = any(equal_computations([function(*others, x)], [graph]) for x in forms)
    except (ValueError, IndexError):  # they are parts of some other graph, and do not fit together
        return None
    return arguments if is_same else None


def _unpadded(x: Variable) -> Variable:
    while x.owner and isinstance(x.owner.op, DimShuffle) and x.owner.op.is_expand_dims:
        x = x.owner.inputs[0]
    return x
