"""Each family's log-density, and the quadratic that its latent variables make of it.

An observation depends on one entry u of the fit, through r = `offset` - `slope` u. For a normal, a
Student-t and an asymmetric Laplace, r is the residual. For a probit and a logit, with two classes
or more, a standard normal or logistic error lies between r and `upper` - `slope` u.
"""

import math
from typing import Annotated

import numpy as np
from numpy.random import Generator

from ..arrays import Fit, Floats, Record, Records
from ..compiler.jit import entry, inline, inner
from ..structure.chance import log_normal_ratio
from .variates import inverse_gaussian_reciprocal, polya_gamma, truncated_normal

NORMAL, STUDENT, LAPLACE, PROBIT, LOGIT = range(5)

OBSERVATION = np.dtype(
    [
        ("family", "i4"),
        ("output", "i4"),
        ("row", "i8"),
        ("slope", "f8"),
        ("offset", "f8"),
        ("upper", "f8"),
        ("shape", "f8"),  # nu, or kappa
        ("scale", "f8"),  # sigma, or 1 / b
    ]
)
type Observations = Annotated[Records, OBSERVATION, "observations"]
type Term = tuple[float, float]  # a log-density, and its derivative as r falls

_ROOT_HALF = math.sqrt(0.5)
_NORMAL_PEAK = 1 / math.sqrt(2 * math.pi)


@inline
def probit(lower: float, upper: float) -> Term:
    """Return the term of a standard normal that lies between two bounds."""
    sign = -1.0 if lower + upper > 0 else 1.0  # so that the chances are small, and precise
    low, high = (lower, upper) if sign > 0 else (-upper, -lower)
    if high > -30:
        chance = math.erfc(-high * _ROOT_HALF) / 2
        change = -math.exp(-high * high / 2)
        if low > -np.inf:
            chance -= math.erfc(-low * _ROOT_HALF) / 2
            change += math.exp(-low * low / 2)
        return math.log(chance), sign * _NORMAL_PEAK * change / chance
    gap = (high - low) * (high + low) / 2
    ratio = log_normal_ratio(high)
    ratio += math.log(-math.expm1(gap + log_normal_ratio(low) - ratio))
    return ratio - high * high / 2, sign * _NORMAL_PEAK * math.expm1(gap) * math.exp(-ratio)


@inline
def _log_expit(x: float) -> Term:
    small = math.exp(-abs(x))
    return min(x, 0.0) - math.log(1 + small), (small if x > 0 else 1.0) / (1 + small)


@inline
def _logit(lower: float, upper: float) -> Term:
    """The chance is expit(upper) expit(-lower) (1 - exp(lower - upper))."""
    value = slope = 0.0
    if lower != -np.inf:
        value, slope = _log_expit(-lower)
    if upper != np.inf:
        other_value, other_slope = _log_expit(upper)
        value += other_value + (math.log(-math.expm1(lower - upper)) if lower > -np.inf else 0.0)
        slope -= other_slope
    return value, slope


@inline
def _term(own: Record, u: float) -> Term:
    """Leave out what `_log_constant` gives."""
    r = own.offset - own.slope * u
    if own.family == NORMAL:
        return -r * r / (2 * own.scale * own.scale), r / (own.scale * own.scale)
    if own.family == STUDENT:
        width = own.shape * own.scale * own.scale
        power = own.shape + 1
        return -power / 2 * math.log1p(r * r / width), power * r / (width + r * r)
    if own.family == LAPLACE:
        rate = (own.shape if r > 0 else -1 / own.shape) / own.scale
        return -rate * r, rate
    if own.family == PROBIT:
        return probit(r, own.upper - own.slope * u)
    return _logit(r, own.upper - own.slope * u)


@inline
def _log_constant(own: Record) -> float:
    if own.family == NORMAL:
        return math.log(_NORMAL_PEAK / own.scale)
    if own.family == STUDENT:
        gammas = math.lgamma((own.shape + 1) / 2) - math.lgamma(own.shape / 2)
        return gammas - math.log(own.shape * math.pi) / 2 - math.log(own.scale)
    if own.family == LAPLACE:
        return -math.log(own.scale) - math.log(own.shape + 1 / own.shape)
    return 0.0


@inner
def add_gradient(observations: Observations, fit: Fit, gradient: Fit) -> float:
    """Return the log-likelihood at a fit, and add its gradient to `gradient`."""
    total = constant = 0.0
    for i in range(len(observations)):
        own = observations[i]
        last = observations[i - 1]
        if not i or own.family != last.family or own.shape != last.shape or own.scale != last.scale:
            constant = _log_constant(own)
        value, slope = _term(own, fit[own.output, own.row])
        total += constant + value
        gradient[own.output, own.row] += own.slope * slope
    return total


@entry
def evaluate(observations: Observations, fit: Fit, gradient: Fit) -> float:
    """Call `add_gradient` from Python."""
    return add_gradient(observations, fit, gradient)


@entry
def add_gradients(
    observations: Observations, fits: Annotated[Floats, "fits, outputs, rows"], out: Floats
) -> None:
    """Add the gradient at each of several fits to `out`, which has their shape."""
    for j in range(len(fits)):
        for own in observations:
            slope = _term(own, fits[j, own.output, own.row])[1]
            out[j, own.output, own.row] += own.slope * slope


@inline
def _draw_latent(own: Record, u: float, rng: Generator) -> tuple[float, float]:
    """Return w and l, where the density given the latent variables is exp(l x - w x² / 2).

    x is `slope` u.
    """
    r = own.offset - own.slope * u
    upper = own.upper - own.slope * u
    if own.family == NORMAL:
        return 1 / (own.scale * own.scale), own.offset / (own.scale * own.scale)
    if own.family == STUDENT:
        rate = (own.shape * own.scale * own.scale + r * r) / 2
        precision = rng.standard_gamma((own.shape + 1) / 2) / rate
        return precision, precision * own.offset
    if own.family == LAPLACE:
        rate = (own.shape + 1 / own.shape) / (2 * own.scale)
        precision = rate * rate / inverse_gaussian_reciprocal(rate * abs(r), rng)
        return precision, precision * own.offset + (own.shape - 1 / own.shape) / (2 * own.scale)
    if own.family == PROBIT:  # Albert and Chib (1993)
        return 1.0, own.slope * u + truncated_normal(r, upper, rng)
    precision = linear = 0.0
    if r > -np.inf:
        precision = polya_gamma(r, rng)
        linear = precision * own.offset + 0.5
    if upper < np.inf:
        other = polya_gamma(upper, rng)
        precision += other
        linear += other * own.upper - 0.5
    return precision, linear


@inner
def add_quadratic(
    observations: Observations, fit: Fit, power: float, linear: Fit, curvature: Fit, rng: Generator
) -> None:
    """Draw the latent variables given a fit, and add a power of the density given them."""
    for own in observations:
        precision, pull = _draw_latent(own, fit[own.output, own.row], rng)
        linear[own.output, own.row] += power * own.slope * pull
        curvature[own.output, own.row] += power * own.slope * own.slope * precision


@entry
def draw_quadratic(
    observations: Observations, fit: Fit, linear: Fit, curvature: Fit, rng: Generator
) -> None:
    """Call `add_quadratic` from Python."""
    add_quadratic(observations, fit, 1.0, linear, curvature, rng)


@entry
def add_typical_curvature(observations: Observations, curvature: Fit) -> None:
    """Add about the information that each observation has, which does not depend on the fit."""
    for own in observations:
        information = 0.5 if own.family == PROBIT else 0.2
        if own.family < PROBIT:
            share = (own.shape + 1) / (own.shape + 3) if own.family == STUDENT else 1.0
            information = share / (own.scale * own.scale)
        curvature[own.output, own.row] += own.slope * own.slope * information
