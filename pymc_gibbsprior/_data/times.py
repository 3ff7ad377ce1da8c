"""Times to an event, which may be censored, and what they show without a model."""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import optimize, special

from .columns import refuse_rows
from .response import Vector

_DIGITS = 3  # of the log-normal, so that machines which round differently build the same model
_MOST_ROUNDS, _SETTLED = 2000, 1e-6  # of Turnbull's iteration


class Times(NamedTuple):
    """Each row is followed from `entry`, and has its event above `lower` and at most at `upper`.

    The two are equal if the time is known, and `upper` is infinite if no event was seen.
    """

    lower: Vector
    upper: Vector
    entry: Vector

    @classmethod
    def checked(cls, lower: Vector, upper: Vector, entry: Vector, rows: pd.Index) -> Self:
        """Refuse the rows that cannot be."""
        labelled = pd.Series(lower, rows)
        advice = "Give the times themselves, and not their logs or codes for missing values."
        refuse_rows(labelled, (lower < 0) | (entry < 0), "A time is negative", advice)
        refuse_rows(labelled, upper < lower, "The upper bound of the time is below the lower one")
        is_early = np.where(np.isinf(upper), lower < entry, (upper <= entry) & (entry > 0))
        advice = "Count both from the same origin, and drop the rows that were never at risk."
        refuse_rows(labelled, is_early, "The time is not after the entry", advice)
        return cls(lower, upper, entry)

    def take(self, rows: NDArray[np.bool_]) -> "Times":
        """Return some of the rows."""
        return Times(*(part[rows] for part in self))

    @property
    def last_seen(self) -> Vector:
        """When each row's follow-up ended."""
        return np.where(np.isinf(self.upper), self.lower, self.upper)

    @property
    def follow_up(self) -> tuple[float, float]:
        """The first entry, and the last time at which any row was seen."""
        return float(self.entry.min()), float(self.last_seen.max())

    @property
    def has_intervals(self) -> bool:
        """Whether any event is known only to lie between two times."""
        return bool((self.lower < self.last_seen).any())

    @property
    def events(self) -> Vector:
        """The time by which each event had happened. A 0 is put below all the other times."""
        events, every = self.upper[np.isfinite(self.upper)], np.r_[self.lower, self.last_seen]
        if not len(events) or not every.any():
            raise ValueError("y has no event, or no time above 0, so there is nothing to fit.")
        return events.clip(float(every[every > 0].min() / 2))

    def at_risk(self, times: Vector) -> NDArray[np.intp]:
        """Count the rows that have entered, and are still followed, at each time."""
        entered = np.searchsorted(np.sort(self.entry), times, "right")
        return np.asarray(entered - np.searchsorted(np.sort(self.last_seen), times))

    def log_normal(self) -> tuple[float, float]:
        """Return the mean and the sd of log time, in the log-normal law that fits all the rows.

        A weak penalty keeps them near those of the events, where the data leave them open.
        """
        logs = np.log(self.events)
        middle, spread = logs.mean(), logs.std() or 1.0
        is_known = (self.lower == self.upper) & (self.upper > 0)
        lower, upper = np.maximum(self.lower, self.entry), np.maximum(self.upper, self.events.min())
        with np.errstate(divide="ignore"):
            scores = (np.log([lower, upper, self.entry]) - middle) / spread

        @np.errstate(all="ignore")
        def loss(point: Vector) -> float:
            z = (scores - point[0]) / np.exp(point[1])
            low, high, entry = special.log_ndtr(-z)
            chance = low + np.log(-np.expm1(high - low) + 1e-300)
            terms = np.where(is_known, -(z[0] ** 2) / 2 - point[1], chance) - entry
            return float(point @ point / 8 - terms.sum())

        best = optimize.minimize(loss, np.zeros(2), method="Nelder-Mead").x.round(_DIGITS)
        return float(middle + spread * best[0]), float(spread * np.exp(best[1]))


class Estimate(NamedTuple):
    """A survival curve that steps down at some times."""

    times: Vector
    survival: Vector  # from each of them on
    variance: Vector  # Greenwood's, of its log. NaN if some events lie in intervals

    def at(self, times: Vector, prob: float) -> Vector:
        """Return the curve and the two ends of its log-log interval, as (3, times)."""
        places = np.searchsorted(self.times, times, "right")
        survival, variance = np.r_[1.0, self.survival][places], np.r_[0.0, self.variance][places]
        with np.errstate(all="ignore"):
            reach = special.ndtri((1 + prob) / 2) * np.sqrt(variance) / np.log(survival)
        return np.asarray(survival ** np.exp(np.nan_to_num(reach, nan=0.0) * [[0], [-1], [1]]))


def kaplan_meier(times: Times, weights: Vector, given: float = 0.0) -> Estimate:
    """Estimate survival among those who reach the time `given`, with no model.

    An event in an interval is shared among the times in it, in proportion to the estimate itself,
    until that settles. This is Turnbull's (1976) estimate. With no interval it is Kaplan-Meier's.
    """
    steps = np.unique(times.upper[np.isfinite(times.upper)])
    size, has_event = len(steps) + 1, np.isfinite(times.upper)

    def count(values: Vector, rows: NDArray[np.bool_]) -> Vector:
        """Add up the weights of some rows, by the first step that is after their values."""
        return np.bincount(np.searchsorted(steps, values[rows], "right"), weights[rows], size)

    entered = count(np.where(times.entry > 0, times.entry, -1), weights > 0)
    present = (entered - count(times.lower, ~has_event)).cumsum()[:-1]
    last, own = np.searchsorted(steps, times.upper[has_event]), weights[has_event]
    first = np.searchsorted(steps, np.maximum(times.lower, times.entry)[has_event], "right")
    first, mass, hazard = np.minimum(first, last), np.ones(len(steps)), np.zeros(len(steps))
    for _ in range(_MOST_ROUNDS):
        total = np.r_[0.0, mass.cumsum()]
        rates = own / np.maximum(total[last + 1] - total[first], 1e-12)
        within = np.bincount(first, rates, size) - np.bincount(last + 1, rates, size)
        events = mass * within.cumsum()[:-1]
        at_risk = np.maximum(present - events.cumsum() + events, 1e-12)
        before, hazard = hazard, np.clip(events / at_risk, 0, 1)
        mass = hazard * np.r_[1.0, np.cumprod(1 - hazard)[:-1]]
        if not times.has_intervals or np.abs(hazard - before).max() < _SETTLED:
            break
    hazard = hazard * ((steps > given) | (not given))
    with np.errstate(divide="ignore"):
        variance = np.cumsum(hazard / (at_risk * (1 - hazard)))
    return Estimate(
        steps, np.cumprod(1 - hazard), variance + (np.nan if times.has_intervals else 0)
    )
