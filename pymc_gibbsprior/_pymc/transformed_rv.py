"""The variables of a `TransformedNormal`: the scores that shape g, and the response itself."""

from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters, log_diff_normal_cdf, normal_lcdf
from pymc.distributions.distribution import SymbolicRandomVariable
from pymc.distributions.shape_utils import implicit_size_from_params, rv_size_is_none
from pymc.pytensorf import normalize_rng_param
from pytensor.graph import Variable
from pytensor.tensor.random.basic import NormalRV
from pytensor.tensor.random.utils import normalize_size_param

from .._kernels.transformation import THRESHOLD
from . import private_api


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


class Parameters(NamedTuple):
    """Those of the response. `heaps` is an empty constant if there are none."""

    mu: Variable
    sigma: Variable
    weights: Variable
    heights: Variable
    knots: Variable
    heaps: Variable

    @property
    def has_heaps(self) -> bool:
        """Whether any value of y stands for an interval."""
        return bool(self.heaps.type.shape != (0,))

    def transform(self, y: Variable) -> tuple[Variable, Variable]:
        """Return g(y), and the log of its slope."""
        k = pt.searchsorted(self.knots[1:-1], y)
        slopes = (self.heights[1:] - self.heights[:-1]) / (self.knots[1:] - self.knots[:-1])
        return self.heights[k] + slopes[k] * (y - self.knots[k]), pt.log(slopes)[k]

    def interval(self, y: Variable) -> tuple[Variable, Variable, Variable]:
        """Return whether y is in a heap, and the two ends of its segment on the scale of g."""
        k = pt.searchsorted(self.knots[1:-1], y)
        ends = pt.concatenate([[-np.inf], self.heights[1:-1], [np.inf]])
        return ~pt.isnan(self.heaps[k]), ends[k], ends[k + 1]

    def invert(self, z: Variable) -> Variable:
        """Return the y of a value on the scale of g."""
        y, _ = self._replace(knots=self.heights, heights=self.knots).transform(z)
        if not self.has_heaps:
            return y
        heap = self.heaps[pt.searchsorted(self.heights[1:-1], z)]
        return pt.switch(pt.isnan(heap), y, heap)


class TransformedNormalRV(SymbolicRandomVariable):  # type: ignore[misc]
    """A y whose g(y) is normal. Its weights multiply its log-density, and no draw reads them."""

    name = "transformed_normal"
    extended_signature = "[rng],[size],(),(),(),(k),(k),(h)->[rng],()"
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
    z, log_slope = own.transform(y)
    logp = pm.logp(pm.Normal.dist(own.mu, own.sigma), z) + log_slope
    if own.has_heaps:
        k = pt.searchsorted(own.knots[1:-1], y)
        lower, upper = own.heights[k], own.heights[k + 1]  # finite, or no gradient would be
        is_last = pt.eq(k, own.heaps.shape[0] - 1)
        tail = pt.switch(is_last, own.mu - lower, upper - own.mu)
        between = log_diff_normal_cdf(own.mu, own.sigma, upper, lower)
        mass = pt.switch(is_last | pt.eq(k, 0), normal_lcdf(0.0, own.sigma, tail), between)
        logp = pt.switch(pt.isnan(own.heaps[k]), logp, mass)
    return check_parameters(own.weights * logp, own.sigma > 0, msg="sigma > 0")


@private_api.register_support_point(TransformedNormalRV)  # type: ignore[untyped-decorator]
def _median(op: Any, variable: Variable, rng: Any, size: Any, *inputs: Any) -> Variable:
    own = Parameters(*inputs)
    return pt.full(size, own.invert(own.mu))
