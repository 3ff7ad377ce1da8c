"""Where a transformation of a response may bend, and the shapes that its prior is made of."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from .response import Vector, find_wild
from .times import Times

_MOST_SEGMENTS = 24
_ROWS_IN_SEGMENT = 4  # at least, on average
_FEWEST_TIES = 5
_HEAP_AT_BOUND = 0.02  # of the rows
_HEAP_INSIDE = 0.2
_SPIKE = 0.1  # beyond the rows of a neighbouring value, which also makes a heap
_TAIL = 0.1  # of the rows, whose slope g takes beyond the data
_POWER_SCALE, _TREND_SCALE, _WAVE_SCALE = 1.5, 0.75, 0.5  # of a log slope
_WAVES = (2, 3, 4, 5)  # half periods over the range of the normal scores
_FARTHEST = 6.0  # in sds, that the power's shape reaches
_PLATEAU_SCALE = 2.0  # of the log slope after the last event
_DIGITS = 6  # of the design, so that machines which round differently build the same model


class Knots(NamedTuple):
    """As `_kernels.transformation` takes them."""

    knots: Vector
    heaps: Vector  # the value that each segment stands for, or NaN if it is a range of values
    shares: Vector
    design: Vector
    base: Vector  # g at the knots, when all its coefficients are 0

    @property
    def is_time(self) -> bool:
        """Whether g starts from a log, and is linear in the log between its knots."""
        return not np.array_equal(self.base, self.knots)


def place_knots(y: Vector) -> Knots:
    """Space the knots evenly in the normal scores of y, which must have at least three values."""
    values, counts = np.unique(y, return_counts=True)
    least = np.full(len(values), _HEAP_AT_BOUND * len(y))
    beside = np.maximum(counts[:-2], counts[2:])
    least[1:-1] = np.minimum(_HEAP_INSIDE * len(y), beside + _SPIKE * len(y))
    is_heap = counts >= np.maximum(least, _FEWEST_TIES)
    edges = (values[:-1] + np.diff(values) / 2)[is_heap[:-1] | is_heap[1:]]
    tame = y[~find_wild(y)]
    inner = np.setdiff1d(_quantiles(tame, len(y)), [*values[is_heap], values[0], values[-1]])
    # So the rows at a knot belong to the segment that is nearer the middle.
    inner = np.nextafter(inner, np.where(inner < np.median(y), -np.inf, np.inf))
    knots = np.unique([values[0], *inner, *edges, values[-1]])
    is_distinct = np.diff(knots, append=np.inf) > 1e-13 * np.abs(values).max()
    knots = knots[is_distinct]
    heaps = np.full(len(knots) - 1, np.nan)
    heaps[locate(values[is_heap], knots)[0]] = values[is_heap]
    in_segments = np.bincount(locate(y, knots)[0], minlength=len(heaps))
    design = _design(knots, heaps, in_segments, (tame.min(), tame.max()))
    return _with_tails(Knots(knots, heaps, _shares(tame, knots), design, knots), np.sort(y))


def place_time_knots(times: Times) -> Knots:
    """Space the knots evenly in the normal scores of the events, and start g from a log-normal.

    A time that many events share is a heap that reaches back to the event before it, as if it had
    been rounded up. After the last event g has a slope of its own, so that a curve can level off.
    """
    events, (mean, sd) = times.events, times.log_normal()
    values = np.unique(events)
    values = values[np.diff(np.log(values), append=np.inf) > 1e-9]  # the rest differ by rounding
    events = values[places := np.searchsorted(values, events)]
    is_known = (times.lower == times.upper)[np.isfinite(times.upper)]
    least = max(_HEAP_AT_BOUND * len(times.lower), _FEWEST_TIES)
    is_heap = np.bincount(places, is_known) >= least
    is_heap[0] |= (times.upper == 0).any()
    edges = values[is_heap | np.r_[is_heap[1:], False]]
    ends = values[0] / math.e, times.follow_up[1] * math.e
    knots = np.unique([*ends, *edges, *_quantiles(events, len(events))])
    heaps = np.full(len(knots) - 1, np.nan)
    heaps[locate(values[is_heap], knots)[0]] = values[is_heap]
    heaps[0] *= (times.upper > 0).all()
    counts = np.bincount(locate(events, knots)[0], minlength=len(heaps)).clip(1)
    logs = np.log(knots / values[0])
    design = _design(logs, heaps, counts, (-np.inf, np.inf))
    design = np.c_[design, _PLATEAU_SCALE * (knots[1:] == knots[-1])].round(_DIGITS) + 0.0
    shares = _shares(np.log(events / values[0]), logs) + 1e-6  # one time alone has no spread
    base = ((np.log(knots) - mean) / sd).round(2 * _DIGITS)
    return Knots(knots, heaps, shares / shares.sum(), design, base)


def _quantiles(y: Vector, n_rows: int) -> Vector:
    """Return both ends of y, and values that are evenly spaced in the normal scores of n rows."""
    reach = special.ndtri(0.5 / n_rows)
    n_segments = np.clip(n_rows // _ROWS_IN_SEGMENT, 2, _MOST_SEGMENTS)
    levels = special.ndtr(np.linspace(reach, -reach, n_segments + 1)[1:-1])
    return np.append(np.quantile(y, levels, method="nearest"), [y.min(), y.max()])


def _shares(y: Vector, knots: Vector) -> Vector:
    segments, fractions = locate(y, knots)
    weights = np.r_[1 - fractions, fractions]
    return np.bincount(np.r_[segments, segments + 1], weights, len(knots)) / len(y)


def _with_tails(placed: Knots, ordered: Vector) -> Knots:
    """Add a segment beyond each end that is no heap, with the mean log slope of the outer rows.

    An end segment's own slope rests on a row or two. Were it to go on, a slope near 0 would take a
    prediction that is just outside the data to an absurd y.
    """
    knots, heaps, shares, design, _ = placed
    by_row, outer = design[locate(ordered, knots)[0]], math.ceil(_TAIL * len(ordered))
    design = np.vstack([by_row[:outer].mean(axis=0), design, by_row[-outer:].mean(axis=0)])
    has_low, has_high = np.isnan(heaps[[0, -1]]).tolist()
    least, reach = np.nextafter(knots[0], -np.inf) if has_low else knots[0], np.ptp(knots)
    knots = np.r_[least - reach, least, knots[1:], knots[-1] + reach]
    kept = slice(0 if has_low else 1, None if has_high else -1)
    heaps, shares = np.pad(heaps, 1, constant_values=np.nan), np.pad(shares, 1)
    design = design[kept].round(_DIGITS) + 0.0
    return Knots(knots[kept], heaps[kept], shares[kept], design, knots[kept])


def locate(y: Vector, knots: Vector, in_logs: bool = False) -> tuple[NDArray[np.intp], Vector]:
    """Return each value's segment, and the share of it that lies below the value."""
    segments = np.searchsorted(knots[1:-1], y)
    if in_logs:
        with np.errstate(divide="ignore"):
            y, knots = np.log(y), np.log(knots)
    return segments, (y - knots[segments]) / np.diff(knots)[segments]


def normal_scores(y: Vector) -> Vector:
    """Return the normal quantile of each value's rank. Ties are broken in order."""
    return np.asarray(special.ndtri((y.argsort(kind="stable").argsort() + 0.5) / len(y)))


def beyond_bounds(y: Vector, heaps: Vector) -> Vector:
    """Return how far each value would lie beyond its heap at a bound, if y went on as a normal."""
    scores, seen = normal_scores(y), ~np.isin(y, heaps[[0, -1]])
    slope = max(y[seen].std() / (scores[seen].std() or 1.0), y.std())
    return np.asarray(slope * (scores - scores.clip(scores[seen].min(), scores[seen].max())))


def _design(
    knots: Vector, heaps: Vector, counts: NDArray[np.intp], tame: tuple[float, float]
) -> Vector:
    """Return the shapes of the log slope, as (segments, shapes).

    They are that of a power, where y keeps one sign, and then a trend and waves in the normal
    scores. Each is made orthogonal to those before it, so that the data can tell them apart. A
    heap among the other values, and a gap before wild ones, also get a slope of their own.
    """
    widths = np.diff(knots)
    scores = special.ndtri((counts.cumsum() - counts / 2) / counts.sum())
    is_heap = ~np.isnan(heaps)
    is_inside = (knots[:-1] > knots[0]) & (knots[1:] < knots[-1])
    weights = np.where(is_heap & ~is_inside, 1, counts)  # the slope at a bound has no effect
    weights = weights / weights.sum()

    def standardised(shape: Vector) -> Vector:
        shape = shape - weights @ shape
        return np.asarray(shape / (np.sqrt(weights @ shape**2) or 1.0))

    angles = np.pi * (scores - scores[0]) / (np.ptp(scores) or 1.0)
    shapes = [standardised(scores), *(standardised(np.cos(j * angles)) for j in _WAVES)]
    scales = [_POWER_SCALE] + [_WAVE_SCALE] * len(_WAVES)
    if knots[0] >= 0 or knots[-1] <= 0:
        near = np.minimum(np.abs(knots[:-1]), np.abs(knots[1:]))
        middles = widths / np.log1p(widths / np.where(near > 0, near, widths / 6))
        shapes.insert(0, standardised(np.log(middles)).clip(-_FARTHEST, _FARTHEST))
        scales.insert(1, _TREND_SCALE)
    columns: list[Vector] = []
    for shape in shapes:
        for earlier in columns:
            shape = shape - earlier * (weights @ (shape * earlier)) / (weights @ earlier**2 + 1e-9)
        columns.append(shape)
    crowding = np.log(np.maximum(counts, 1) / widths)
    is_gap = (knots[1:] <= tame[0]) | (knots[:-1] >= tame[1])
    is_own = (is_heap & is_inside) | (is_gap & ~is_heap)
    neighbours = np.pad(crowding, 1, "reflect")
    oddness = np.maximum(np.abs(crowding - (neighbours[:-2] + neighbours[2:]) / 2), _WAVE_SCALE)
    return np.column_stack([np.transpose(columns) * scales, np.diag(oddness)[:, is_own]])
