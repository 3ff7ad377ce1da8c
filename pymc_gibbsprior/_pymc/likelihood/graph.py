"""Walking a PyTensor graph, and evaluating it once or twice without compiling it."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pytensor.scalar as ps
from numpy.typing import NDArray
from pytensor.compile import SharedVariable
from pytensor.compile.builders import OpFromGraph
from pytensor.graph import Apply, Constant, Variable, ancestors
from pytensor.graph.traversal import toposort, walk
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.basic import Alloc
from pytensor.tensor.random.type import RandomType
from pytensor.tensor.shape import Shape, Shape_i

from ..ops import strip_views

type Evaluator = Callable[[Variable], Any]


class EvaluationError(Exception):
    """A graph cannot be evaluated in Python. If the model is at fault, compiling it will say so."""


def evaluator(point: Mapping[Variable, Any]) -> Evaluator:
    """Return a function that evaluates variables at a point, with the parameter checks left out."""
    known: dict[Variable, Any] = dict(point)

    def value_of(variable: Variable) -> Any:
        for node in toposort([variable], blockers=known):
            inputs = [root(x) for x in node.inputs]
            cells = [[None] for _ in node.outputs]
            if isinstance(node.op, CheckAndRaise):
                cells[0][0] = inputs[0]
            elif isinstance(node.op, OpFromGraph):  # which would compile itself
                inner = evaluator(dict(zip(node.op.inner_inputs, inputs, strict=True)))
                cells = [[inner(output)] for output in node.op.inner_outputs]
            else:
                try:
                    with np.errstate(all="ignore"):
                        node.op.perform(node, inputs, cells)
                except Exception as error:
                    raise EvaluationError from error
            known.update(zip(node.outputs, (cell[0] for cell in cells), strict=True))
        return root(variable)

    def root(variable: Variable) -> Any:
        if variable in known:
            return known[variable]
        return variable.data if isinstance(variable, Constant) else variable.get_value(borrow=True)

    return value_of


def data_value(variable: Variable, what: str) -> NDArray[Any]:
    """Return the present value of a variable that depends on data alone."""
    variable = strip_views(variable)
    if isinstance(variable, SharedVariable):
        return np.asarray(variable.get_value(borrow=True))
    roots = [v for v in ancestors([variable]) if v.owner is None]
    if any(
        isinstance(v.type, RandomType) or not isinstance(v, SharedVariable | Constant)
        for v in roots
    ):
        raise ValueError(
            f"{what} depends on a random variable. It must be data: a latent {what} is not "
            "supported. Missing values can stay in X as NaN."
        )
    return np.asarray(variable.eval(mode="FAST_COMPILE"))


def scalar_op(node: Apply) -> Any:
    """Return what an elementwise node does to each entry, or else its Op."""
    return getattr(node.op, "scalar_op", node.op)


def value_ancestors(variables: Sequence[Variable]) -> set[Variable]:
    """Return the variables whose values, not just shapes, these depend on."""
    shapes = [
        v for v in ancestors(variables) if v.owner and isinstance(v.owner.op, Shape | Shape_i)
    ]
    return set(ancestors(variables, blockers=shapes))


def operands(node: Apply) -> list[Variable]:
    """Return the inputs that a node computes with: not those that give a shape or a check."""
    if isinstance(node.op, Shape | Shape_i):
        return []
    if isinstance(node.op, CheckAndRaise | Alloc):
        return list(node.inputs[:1])
    return list(node.inputs[1:] if isinstance(scalar_op(node), ps.Second) else node.inputs)


def operand_ancestors(
    variables: Sequence[Variable], blockers: Collection[Variable] = ()
) -> set[Variable]:
    """Return the variables that these are computed from, through `operands` alone."""

    def expand(variable: Variable) -> list[Variable]:
        return [] if variable.owner is None or variable in blockers else operands(variable.owner)

    return set(walk(variables, expand))


def uneven(shape: Sequence[int]) -> Any:
    """Return fixed numbers from -1 to 1, of which no two are alike."""
    return np.cos(np.arange(np.prod(shape, dtype=int))).reshape(shape)
