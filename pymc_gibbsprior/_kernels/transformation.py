"""An increasing transformation g of a response, which is linear between its knots and beyond them.

Its log slopes are `design` times some coefficients. Each coefficient is the part of a standard
normal score that lies beyond a threshold, so it is 0 with a probability above a half, and g is the
identity if all are. The heights of g at the knots are then standardised to the mean and the sd of
the knots themselves, under the weights `shares`, which keeps g(y) in the units of y. For a time,
the y and the knots of this page are standardised logs.

A segment between two knots may be a *heap*: all of it stands for one value of y. At either end,
it reaches to infinity.
"""

import math
from typing import Annotated, NamedTuple

import numpy as np
from numpy.random import Generator

from .arrays import Floats, Record, Records
from .compiler.jit import entry, inline, inner
from .families.probit import between
from .learners.vectors import dot

THRESHOLD = 1.2  # so a coefficient is 0 with probability 0.77
# The chance that g(y) lies between two bounds, raised to a power. Each bound is a segment and a
# share of it, which may be infinite.
INTERVAL = np.dtype(
    [("segments", "i8", 2), ("fractions", "f8", 2)]
    + [(name, "f8") for name in ("location", "sigma", "weight")]
)
FAR_BOUND = 1e150  # stands for infinity where a gradient would multiply that by 0

type PerKnot = Annotated[Floats, "knots"]
type PerSegment = Annotated[Floats, "segments"]
type Design = Annotated[Floats, "segments, scores"]

_WINDOW = 3.0  # of the slice, in a score
_MOST_SHRINKS = 40
_NODES_IN_SIGMA = 8
_FAR = 8.0  # in sds


class _Target(NamedTuple):
    """The log-density of a change d in the heights, as `update_scores` describes it."""

    design: Design
    knots: PerKnot
    shares: PerKnot
    start: PerKnot
    pull: PerKnot
    stiffness: Annotated[Floats, "knots, knots"]
    counts: PerSegment
    intervals: Annotated[Records, INTERVAL, "rows"]
    follows: Annotated[Floats, "rows, knots"]


@inline
def _coefficient(score: float) -> float:
    return score - min(max(score, -THRESHOLD), THRESHOLD)


@inner
def _moments(values: PerKnot, shares: PerKnot) -> tuple[float, float]:
    mean, variance = dot(shares, values), 0.0
    for k in range(len(values)):
        variance += shares[k] * (values[k] - mean) * (values[k] - mean)
    return mean, math.sqrt(variance)


@inner
def _find_heights(
    scores: Floats, design: Design, knots: PerKnot, shares: PerKnot, out: PerKnot
) -> None:
    out[0] = 0.0
    for k in range(len(design)):
        log_slope = 0.0
        for j in range(len(scores)):
            log_slope += design[k, j] * _coefficient(scores[j])
        out[k + 1] = out[k] + math.exp(log_slope) * (knots[k + 1] - knots[k])
    (mean, sd), (own_mean, own_sd) = _moments(knots, shares), _moments(out, shares)
    for k in range(len(out)):
        out[k] = mean + (out[k] - own_mean) * (sd / own_sd)


@inline
def _bound(own: Record, side: int, heights: PerKnot) -> float:
    k = own.segments[side]
    return float(heights[k] + own.fractions[side] * (heights[k + 1] - heights[k]))


@inner
def _log_likelihood(scores: Floats, target: _Target, heights: PerKnot, change: PerKnot) -> float:
    _find_heights(scores, target.design, target.knots, target.shares, heights)
    for k in range(len(heights)):
        change[k] = heights[k] - target.start[k]
    total = 0.0
    for k in range(len(heights)):
        total += change[k] * (target.pull[k] - dot(target.stiffness[k], change) / 2)
    for k in range(len(target.counts)):
        total += target.counts[k] * math.log(heights[k + 1] - heights[k])
    for i in range(len(target.intervals)):
        own = target.intervals[i]
        location = own.location + dot(target.follows[i], change)
        lower, upper = _bound(own, 0, heights), _bound(own, 1, heights)
        bounds = (lower - location) / own.sigma, (upper - location) / own.sigma
        total += own.weight * between(*bounds)[0]
    return total


@entry
def log_chances(lower: Floats, upper: Floats) -> Floats:
    """Return those of a standard normal between pairs of bounds."""
    out, far = np.zeros(len(lower)), math.sqrt(FAR_BOUND)
    for i in range(len(out)):
        if lower[i] <= -far and upper[i] >= far:
            continue
        low, high = -np.inf if lower[i] < -far else lower[i], np.inf if upper[i] > far else upper[i]
        out[i] = between(low, high)[0]
    return out


@entry
def find_heights(scores: Floats, design: Design, knots: PerKnot, shares: PerKnot) -> PerKnot:
    """Return g at the knots."""
    heights = np.empty(len(knots))
    _find_heights(scores, design, knots, shares, heights)
    return heights


@entry
def update_scores(
    scores: Floats,
    design: Design,
    knots: PerKnot,
    shares: PerKnot,
    pull: PerKnot,
    stiffness: Floats,
    counts: PerSegment,
    intervals: Records,
    follows: Floats,
    sweeps: int,
    rng: Generator,
) -> PerKnot:
    """Take slice steps in each score in turn (Neal, 2003), and return the change d in the heights.

    The log-likelihood is pull d - d' stiffness d / 2, plus `counts` times the log of each segment's
    rise, plus the log probability of each interval, whose location gains `follows` times d.
    """
    start, heights, change = np.empty(len(knots)), np.empty(len(knots)), np.empty(len(knots))
    _find_heights(scores, design, knots, shares, start)
    target = _Target(design, knots, shares, start, pull, stiffness, counts, intervals, follows)
    current = _log_likelihood(scores, target, heights, change)
    for turn in range(sweeps * len(scores)):
        j = turn % len(scores)
        old = scores[j]
        height = current - old * old / 2 - rng.standard_exponential()
        low = old - _WINDOW * rng.random()
        high = low + _WINDOW
        for _ in range(_MOST_SHRINKS):
            new = scores[j] = low + rng.random() * (high - low)
            is_same = _coefficient(new) == _coefficient(old)
            value = current if is_same else _log_likelihood(scores, target, heights, change)
            if height < value - new * new / 2 < np.inf:
                current = value
                break
            scores[j] = old
            low, high = (new, high) if new < old else (low, new)
    _find_heights(scores, design, knots, shares, heights)
    for k in range(len(knots)):
        change[k] = heights[k] - start[k]
    return change


@inner
def _mean(location: float, sigma: float, knots: PerKnot, heaps: Floats, heights: PerKnot) -> float:
    """Return the mean of y, where g(y) is normal. Each segment adds that of a line over a range."""
    total = below = density_below = 0.0
    for k in range(len(heaps)):
        gap = heights[k + 1] - location if k + 1 < len(heaps) else np.inf
        above, density_above = 1.0 * (gap >= 0), 0.0
        if abs(gap) < _FAR * sigma:
            above = math.erfc(-gap / sigma / math.sqrt(2)) / 2
            density_above = math.exp(-gap * gap / (2 * sigma * sigma)) / math.sqrt(2 * math.pi)
        if above > below and math.isnan(heaps[k]):
            rise = (above - below) * (location - heights[k]) + sigma * (
                density_below - density_above
            )
            run = (knots[k + 1] - knots[k]) / (heights[k + 1] - heights[k])
            total += (above - below) * knots[k] + run * rise
        elif above > below:
            total += (above - below) * heaps[k]
        below, density_below = above, density_above
    return total


@entry
def fill_means(
    locations: Floats, sigmas: Floats, knots: PerKnot, heaps: Floats, heights: PerKnot, out: Floats
) -> None:
    """Find the mean of y for each location of g(y). With a sigma of 0, that is the inverse of g.

    `sigmas` has one for each location, or one for all. The mean is interpolated between fixed
    nodes, so that no result depends on which others are asked for.
    """
    sigma = sigmas[0]
    step = sigma / _NODES_IN_SIGMA
    first, last = np.inf, -np.inf
    for location in locations:
        first, last = min(first, np.floor(location / step)), max(last, np.floor(location / step))
    is_dense = len(sigmas) == 1 and 0 <= last - first < 2 * len(locations)
    known = np.empty(int(last - first) + 2 if is_dense else 0)
    for i in range(len(known)):
        known[i] = _mean((first + i) * step, sigma, knots, heaps, heights)
    for i in range(len(locations)):
        sigma = sigmas[min(i, len(sigmas) - 1)]
        step = sigma / _NODES_IN_SIGMA
        place = locations[i] / step
        node = np.floor(place)
        if not abs(place) < 1e12:
            out[i] = _mean(locations[i], sigma, knots, heaps, heights) + 0 * locations[i]
            continue
        if len(known):
            low, high = known[int(node - first)], known[int(node - first) + 1]
        else:
            low = _mean(node * step, sigma, knots, heaps, heights)
            high = _mean((node + 1) * step, sigma, knots, heaps, heights)
        out[i] = low + (place - node) * (high - low)
