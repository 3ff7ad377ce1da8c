"""What each family of gates takes from an ordered column's training values."""

import math
from typing import Annotated, NamedTuple

import numpy as np

from .._kernels.arrays import Floats
from .._kernels.structure.grid import MISSING_BIN

type Sorted = Annotated[Floats, "values"]  # increasing, with none missing and not all equal

MAX_QUANTILES = 4097
BULK = 0.9  # the share of the rows away from the median that a column's reach takes in
FENCE = 5.0  # the distance from the median to a fence, in reaches
_LEAST_UNIT = 1e-300  # a slope must be finite


class Survey(NamedTuple):
    """A column's cuts and, for ramps and hinges, its unit, where it turns wild, and its knots."""

    points: Floats  # the cuts
    unit: float = 1.0
    low_fence: float = -math.inf
    high_fence: float = math.inf
    knots: Floats = np.zeros(0)

    @property
    def tame_points(self) -> tuple[int, int]:
        """The first and the last of the points within the fences, or else a nearest one."""
        first = min(int(np.searchsorted(self.points, self.low_fence)), len(self.points) - 1)
        last = int(np.searchsorted(self.points, self.high_fence, side="right")) - 1
        return first, max(first, last)


def median(values: Sorted) -> float:
    """Return the median, without overflow."""
    return float(values[len(values) // 2] / 2 + values[(len(values) - 1) // 2] / 2)


def for_thresholds(values: Sorted) -> Survey:
    """Take the midpoints between the bins of the values: one bin each, up to 255."""
    distinct = values[np.append(True, values[1:] > values[:-1])]
    n_bins = min(len(distinct), MISSING_BIN)
    firsts = np.arange(1, n_bins) * len(distinct) // n_bins
    below = distinct[firsts - 1]
    above = distinct[firsts]
    middle = below / 2 + above / 2
    return Survey(np.where((below <= middle) & (middle < above), middle, below))


def for_ramps(values: Sorted) -> Survey:
    """Take the thresholds, and as the unit the range of a uniform column with the same sd."""
    return Survey(for_thresholds(values).points, *_unit_and_fences(values))


def for_hinges(values: Sorted) -> Survey:
    """Take what ramps take, and as the knots the quantiles within the fences."""
    survey = for_ramps(values)
    return survey._replace(knots=_quantiles(values.clip(survey.low_fence, survey.high_fence)))


def _unit_and_fences(values: Sorted) -> tuple[float, float, float]:
    """Fence off the wild values, and take √12 times the sd of the rest.

    Rows at the median do not count in the reach, so a column that is mostly zeros has one too.
    """
    middle = median(values)
    distances = np.abs(values - middle)
    reach = float(np.quantile(distances[distances > 0], BULK, method="lower"))
    inside = values[distances <= FENCE * reach]
    unit = max(math.sqrt(12) * reach * float(np.std((inside - middle) / reach)), _LEAST_UNIT)
    return unit, middle - FENCE * reach, middle + FENCE * reach


def _quantiles(values: Sorted) -> Floats:
    """Return equally spaced quantiles: all of the values, up to MAX_QUANTILES."""
    if len(values) <= MAX_QUANTILES:
        return values
    places = np.linspace(0, len(values) - 1, MAX_QUANTILES)
    return np.asarray(np.interp(places, np.arange(len(values)), values))
