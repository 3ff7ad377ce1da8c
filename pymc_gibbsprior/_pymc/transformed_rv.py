"""The variables of a `TransformedNormal`: the scores that shape g, and the response itself."""

from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pymc.distributions.distribution import SymbolicRandomVariable
from pymc.distributions.shape_utils import implicit_size_from_params, rv_size_is_none
from pymc.pytensorf import normalize_rng_param
from pytensor.graph import Apply, Variable
from pytensor.tensor.random.basic import NormalRV
from pytensor.tensor.random.utils import normalize_size_param

from .._kernels.arrays import Floats
from .._kernels.transformation import FAR_BOUND, THRESHOLD, log_chances
from . import private_api
from .ops import FlatOp


class ScoresRV(NormalRV):  # type: ignore[misc]
    """Standard normals, as a class of their own so that `pm.sample` gives them their own step."""


def is_scores(variable: Variable) -> bool:
    """Say whether a variable is the scores of a transformation."""
    return variable.owner is not None and isinstance(variable.owner.op, ScoresRV)


def heights_of(scores: Variable, design: Variable, knots: Variable, shares: Variable) -> Variable:
    """Return g at the knots, as `_kernels.transformation` defines it."""
    coefficients = scores - pt.clip(scores, -THRESHOLD, THRESHOLD)
    rises = pt.exp((design * coefficients).sum(axis=1)) * (knots[1:] - knots[:-1])

    def centered(values: Variable) -> tuple[Variable, Variable]:
        deviations = values - (shares * values).sum()
        return deviations, pt.sqrt((shares * deviations**2).sum())

    deviations, own_sd = centered(pt.concatenate([np.zeros(1), pt.cumsum(rises)]))
    return (shares * knots).sum() + deviations * (centered(knots)[1] / own_sd)


class _LogChance(FlatOp):
    """That of a standard normal between two vectors of bounds.

    PyMC's own would evaluate all its branches on all the rows, and has no gradient at infinity.
    """

    __props__ = ()

    def make_node(self, lower: Variable, upper: Variable) -> Apply:
        return Apply(self, [lower, upper], [pt.dvector()])

    def function(self) -> Any:
        def log_chance(lower: Floats, upper: Floats) -> Floats:
            return log_chances(np.ascontiguousarray(lower), np.ascontiguousarray(upper))

        return log_chance

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[True], [True]]

    def pullback(self, inputs: list[Any], outputs: Any, cotangents: Any) -> list[Variable]:
        lower, upper = (pt.exp(-z * z / 2 - outputs[0]) / np.sqrt(2 * np.pi) for z in inputs)
        return [-cotangents[0] * lower, cotangents[0] * upper]


class Parameters(NamedTuple):
    """Those of the response. `heaps` is an empty constant if there are none.

    Only a time has an `upper` for each row, which bounds it if that is above the observed value.
    `entry` too is a scalar if there is none.
    """

    mu: Variable
    sigma: Variable
    weights: Variable
    upper: Variable
    entry: Variable
    heights: Variable
    knots: Variable
    heaps: Variable

    @property
    def has_heaps(self) -> bool:
        """Whether any value of y stands for an interval."""
        return bool(self.heaps.type.shape != (0,))

    @property
    def is_time(self) -> bool:
        """Whether y may be censored. g is then linear in its log between the knots."""
        return bool(self.upper.ndim)

    @property
    def has_intervals(self) -> bool:
        """Whether any observation may be known only to lie between its `bounds`."""
        return self.has_heaps or self.is_time

    def bounds(self, y: Variable) -> tuple[Variable, Variable]:
        """Return those of each observation, which are equal if it is known."""
        lower, upper = y, pt.maximum(y, self.upper) if self.is_time else y
        if self.has_heaps:
            k = pt.searchsorted(self.knots[1:-1], y)
            ends = pt.concatenate([[0.0 if self.is_time else -np.inf], self.knots[1:-1], [np.inf]])
            is_heaped = ~pt.isnan(self.heaps[k]) & pt.eq(lower, upper)
            lower, upper = (
                pt.switch(is_heaped, ends[k], y),
                pt.switch(is_heaped, ends[k + 1], upper),
            )
        return pt.maximum(lower, self.entry) if self.entry.ndim else lower, upper

    def transform(self, y: Variable) -> tuple[Variable, Variable]:
        """Return g(y), and the log of its slope."""
        k = pt.searchsorted(self.knots[1:-1], y)
        x, knots = (pt.log(y), pt.log(self.knots)) if self.is_time else (y, self.knots)
        slopes = (self.heights[1:] - self.heights[:-1]) / (knots[1:] - knots[:-1])
        log_slope = pt.log(slopes)[k] - x if self.is_time else pt.log(slopes)[k]
        return self.heights[k] + slopes[k] * (x - knots[k]), log_slope

    def invert(self, z: Variable) -> Variable:
        """Return the y of a value on the scale of g."""
        knots = pt.log(self.knots) if self.is_time else self.knots
        y, _ = self._replace(knots=self.heights, heights=knots, upper=pt.zeros(())).transform(z)
        y = pt.exp(y) if self.is_time else y
        if not self.has_heaps:
            return y
        heap = self.heaps[pt.searchsorted(self.heights[1:-1], z)]
        return pt.switch(pt.isnan(heap), y, heap)

    def log_chance(self, lower: Any, upper: Any) -> Variable:
        """Return that of g(y) between two bounds."""
        ends = (pt.clip(x, -FAR_BOUND, FAR_BOUND) for x in (lower, upper))
        low, high = pt.broadcast_arrays(*((x - self.mu) / self.sigma for x in ends))
        return _LogChance()(low.ravel(), high.ravel()).reshape(low.shape)


class TransformedNormalRV(SymbolicRandomVariable):  # type: ignore[misc]
    """A y whose g(y) is normal. No draw reads its weights, its censoring or its entry."""

    name = "transformed_normal"
    extended_signature = "[rng],[size],(),(),(),(),(),(k),(k),(h)->[rng],()"
    _print_name = ("TransformedNormal", "\\operatorname{TransformedNormal}")

    @classmethod
    def rv_op(cls, *parameters: Any, size: Any = None, rng: Any = None) -> Variable:
        """Return a new variable with these `Parameters`."""
        given = [pt.as_tensor(x) for x in parameters]
        rng, size = normalize_rng_param(rng), normalize_size_param(size)
        if rv_size_is_none(size):
            size = implicit_size_from_params(*given[:2], ndims_params=(0, 0))
        own = Parameters(*(x.type() for x in given))
        next_rng, z = pt.random.normal(own.mu, own.sigma, size=size, rng=rng, return_next_rng=True)
        op = cls(inputs=[rng, size, *own], outputs=[next_rng, own.invert(z)])
        return op(rng, size, *given)


def parameters_of(variable: Variable | None) -> Parameters | None:
    """Return those of a `TransformedNormal`, or None for any other variable."""
    node = None if variable is None else variable.owner
    if node is None or not isinstance(node.op, TransformedNormalRV):
        return None
    return Parameters(*node.op.dist_params(node))


@private_api.register_logp(TransformedNormalRV)  # type: ignore[untyped-decorator]
def _logp(op: Any, values: list[Variable], rng: Any, size: Any, *inputs: Any, **_: Any) -> Variable:
    [y], own = values, Parameters(*inputs)
    lower, upper = own.bounds(y)
    z, log_slope = own.transform(lower)
    if own.has_intervals:
        is_known, top = pt.eq(lower, upper), own.transform(upper)[0]
        density = pm.logp(pm.Normal.dist(own.mu, own.sigma), pt.switch(is_known, z, 0.0))
        chance = own.log_chance(pt.switch(is_known, -np.inf, z), pt.switch(is_known, np.inf, top))
        logp = pt.switch(is_known, density + log_slope, chance)
    else:
        logp = pm.logp(pm.Normal.dist(own.mu, own.sigma), z) + log_slope
    if own.entry.ndim:
        logp -= own.log_chance(own.transform(own.entry)[0], np.float64(np.inf))
    return check_parameters(own.weights * logp, own.sigma > 0, msg="sigma > 0")


@private_api.register_support_point(TransformedNormalRV)  # type: ignore[untyped-decorator]
def _median(op: Any, variable: Variable, rng: Any, size: Any, *inputs: Any) -> Variable:
    own = Parameters(*inputs)
    return pt.full(size, own.invert(own.mu))
