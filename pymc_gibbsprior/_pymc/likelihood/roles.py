"""How one output of f enters the likelihood, and so what its units are.

The log-density is followed from f for as long as it stays a line in f. If the observations are
subtracted on the way, f is a location and has their units. If not, the first function that bends
the line is the link.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
import pytensor.scalar as ps
from pytensor.compile.ops import TypeCastingOp
from pytensor.graph import Apply, Variable
from pytensor.graph.traversal import toposort
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor import subtensor
from pytensor.tensor.basic import Alloc, Join
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.einsum import Einsum
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.math import Dot, Sum
from pytensor.tensor.shape import Reshape, SpecifyShape
from pytensor.tensor.special import LogSoftmax, Softmax

from ..._kernels.arrays import Floats
from .description import Likelihood
from .graph import (
    EvaluationError,
    Evaluator,
    evaluator,
    operand_ancestors,
    operands,
    scalar_op,
    uneven,
)

_SUMS = (ps.Add, ps.Sub)
_PRODUCTS = (ps.Mul, Dot, Einsum)
_INDEXING = (subtensor.Subtensor, subtensor.AdvancedSubtensor)
_LINEAR = (
    *(*_SUMS, *_INDEXING, ps.Neg, ps.Identity, ps.Cast, ps.Second, Sum, Join, Alloc, DimShuffle),
    *(
        Reshape,
        SpecifyShape,
        subtensor.IncSubtensor,
        subtensor.AdvancedIncSubtensor,
        TypeCastingOp,
        CheckAndRaise,
    ),
)
_DISTANCES = (ps.Sqr, ps.Pow, ps.Abs, *_PRODUCTS)  # a product bends a line only if it is a square
# All that the normal, Student-t, Cauchy and Laplace densities do to a residual. Censoring,
# truncation and mixtures each need something more.
_OF_A_PLAIN_DENSITY = (*_DISTANCES, ps.Sign, ps.Log1p)
_SOFTMAXES = (Softmax, LogSoftmax)
_ERROR_FUNCTIONS = (ps.Erf, ps.Erfc, ps.Erfcx)  # a probit gives these f / √2
_PROBABILITIES = (ps.Sigmoid, *_SOFTMAXES, *_ERROR_FUNCTIONS)


class Role(NamedTuple):
    """What one output of f is to the likelihood."""

    link: Literal["identity", "log", "probability"]
    slope: float  # the root mean square of what multiplies f, over the rows where that is not 0
    is_multiplied: bool  # whether that differs between rows, as a treatment does
    # With the identity: the observations less the rest of the location, and each one's slope.
    response: Floats = np.zeros(0)
    slopes: Floats = np.zeros(0)
    is_plain: bool = False  # whether the location is proved a fixed line in f, with no censoring


@dataclass
class _Path:
    """What one term does to f."""

    residual: tuple[Variable, Variable, float] | None = None  # the location, the data, their sign
    bends: list[tuple[Any, Variable]] = field(default_factory=list)  # each Op, and the line it gets
    is_plain: bool = True
    has_uneven_factor: bool = False  # if not, a slope of 0 marks what belongs to another output


def read_role(
    likelihood: Likelihood, point: Mapping[Variable, Any], name: str, output: int
) -> Role | None:
    """Return the role of an output of the ensemble `name`, or None if the graph does not show it.

    `point` has a value for each free variable and each f.
    """
    f = likelihood.uses[name].f

    def with_output(values: Any) -> Evaluator:
        changed = np.array(point[f])
        changed[output] = values
        return evaluator({**point, f: changed})

    at_zero = with_output(0.0)
    # Where a constant cancels, as in f - mean(f), a pattern of signs does not.
    probes = (with_output(1.0), with_output(np.sign(uneven(point[f].shape[1:]))))

    def slopes_of(line: Variable) -> Floats:
        changes = (np.asarray(probe(line) - at_zero(line), float) for probe in probes)
        return next((c for c in changes if not np.allclose(c, 0, atol=1e-12)), np.zeros(()))

    try:
        with np.errstate(all="ignore"):
            paths = [_follow(likelihood, term, f, at_zero, slopes_of) for term in likelihood.terms]
            return _as_location(paths, at_zero, slopes_of) or _as_link(paths, slopes_of)
    except (EvaluationError, ValueError):  # shapes that disagree, which the step will report
        return None


def _follow(
    likelihood: Likelihood, name: str, f: Variable, at_zero: Evaluator, slopes_of: Evaluator
) -> _Path:
    needed = operand_ancestors([likelihood.terms[name]])
    path = _Path()
    lines, bent, residuals = {f}, set[Variable](), set[Variable]()
    for node in toposort([likelihood.terms[name]]) if f in needed else ():
        moving = [x for x in operands(node) if x in lines or x in bent]
        if not moving or needed.isdisjoint(node.outputs):
            continue
        op = node.op.core_op if isinstance(node.op, Blockwise) else scalar_op(node)
        is_linear = _is_linear(op, node, moving)
        if not is_linear or bent.intersection(moving):
            path.bends += [(op, x) for x in moving if x in lines and not is_linear]
            path.is_plain &= is_linear or isinstance(op, _OF_A_PLAIN_DENSITY)
            bent.update(node.outputs)
            if _is_odds(node, bent):
                path.bends = [(op if isinstance(o, ps.Sigmoid) else o, x) for o, x in path.bends]
            continue
        if isinstance(op, _INDEXING) and not slopes_of(node.outputs[0]).any():
            continue  # it picks another output
        lines.update(node.outputs)
        is_past = not residuals.isdisjoint(moving)
        data = [x for x in node.inputs if isinstance(op, _SUMS) and _is_data(likelihood, name, x)]
        # In y - f - offset, the last difference has them all.
        if data and len(node.inputs) == 2 and (is_past or path.residual is None):
            path.residual = (moving[0], data[0], 1.0 if isinstance(op, ps.Sub) else -1.0)
            is_past = True
        if is_past:
            residuals.update(node.outputs)
        elif not isinstance(op, _LINEAR):
            factors = [x for x in node.inputs if x not in moving]
            path.is_plain &= likelihood.free.isdisjoint(operand_ancestors(factors))
            path.has_uneven_factor |= any(len(np.unique(at_zero(x))) > 1 for x in factors)
    if likelihood.observations(name) is None and not any(
        isinstance(op, _DISTANCES) for op, _ in path.bends
    ):
        path.residual = None  # the data were an offset
    return path


def _is_linear(op: Any, node: Apply, moving: list[Variable]) -> bool:
    if isinstance(op, _PRODUCTS):
        return len(moving) == 1
    if isinstance(op, ps.TrueDiv):
        return node.inputs[1] not in moving
    if isinstance(op, ps.Switch):
        return node.inputs[0] not in moving
    return isinstance(op, _LINEAR)


def _is_odds(node: Apply, bent: set[Variable]) -> bool:
    """Say whether a node is exp(log a - log b), with both a and b bent.

    That undoes a sigmoid. It is how PyMC's negative binomial gets its mean back from its p.
    """
    if not isinstance(scalar_op(node), ps.Exp):
        return False
    if (difference := node.inputs[0].owner) is None:
        return False
    return isinstance(scalar_op(difference), ps.Sub) and all(
        x in bent and isinstance(scalar_op(x.owner), ps.Log) for x in difference.inputs
    )


def _is_data(likelihood: Likelihood, name: str, variable: Variable) -> bool:
    """Say whether a variable holds the term's observations. In a Potential, any array may."""
    sources = operand_ancestors([variable])
    if not likelihood.free.isdisjoint(sources):
        return False
    if (observations := likelihood.observations(name)) is not None:
        return not observations.isdisjoint(sources)
    return not all(variable.type.broadcastable)


def _as_location(paths: list[_Path], at_zero: Evaluator, slopes_of: Evaluator) -> Role | None:
    pairs = []
    for location, data, sign in (path.residual for path in paths if path.residual):
        response = sign * np.asarray(at_zero(data), float) - at_zero(location)
        pairs.append(np.reshape(np.broadcast_arrays(response, slopes_of(location)), (2, -1)))
    response, slopes = np.hstack([np.zeros((2, 0)), *pairs])
    is_known = np.isfinite(response) & np.isfinite(slopes) & _is_own(slopes, paths)
    response, slopes = response[is_known], slopes[is_known]
    if not slopes.any() or not np.ptp(response):
        return None
    slope, is_multiplied = _summary(slopes)
    is_plain = all(path.is_plain for path in paths)
    return Role("identity", slope, is_multiplied, response, slopes, is_plain)


def _as_link(paths: list[_Path], slopes_of: Evaluator) -> Role | None:
    links: dict[Literal["log", "probability"], Any] = {"probability": _PROBABILITIES, "log": ps.Exp}
    for link, functions in links.items():
        for op, line in (bend for path in paths for bend in path.bends):
            slopes = slopes_of(line) if isinstance(op, functions) else np.zeros(())
            if slopes.any() and np.isfinite(slopes).all():
                slopes = np.abs(slopes).max(op.axis if isinstance(op, _SOFTMAXES) else ())
                slopes = slopes[_is_own(slopes, paths)]
                factor = math.sqrt(2) if isinstance(op, _ERROR_FUNCTIONS) else 1.0
                return Role(link, *_summary(factor * slopes))
    return None


def _is_own(slopes: Floats, paths: list[_Path]) -> Any:
    return (slopes != 0) | any(path.has_uneven_factor for path in paths)


def _summary(slopes: Floats) -> tuple[float, bool]:
    """Return `Role.slope`, with the rounding of a difference taken out, and `is_multiplied`."""
    size = math.sqrt(np.mean(np.square(slopes[slopes != 0])))
    return float(f"{size:.6g}"), bool(np.ptp(slopes) > 1e-6 * size)
