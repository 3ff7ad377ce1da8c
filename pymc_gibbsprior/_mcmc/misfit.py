"""Whether the data are as noisy as the likelihood says, and go the way that `monotone` says.

If the likelihood is right, a row's score g, the slope of its log-likelihood in f, has a mean of 0
and a variance equal to its curvature h (Bartlett, 1953). A draw from the posterior is then as good
as the true f. So the sum of g² over that of h is about 1 in any part of the rows, whatever the
distribution. Where it is higher, f takes noise for signal, and useless columns to fit it with.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from .._findings import EVERYWHERE, WITH_F
from .._kernels.arrays import Codes, Fit, Floats, Integers
from .chain import Chain
from .density import Density

DRAWS = 50  # the first ones after tuning are looked at
FEWEST_DRAWS = 20
_LARGER = 1.25  # a variance, over the one that is assumed
_LEAST_LEFT = 0.1  # of the noise, that f is taken to leave
_LINK_UNITS = 1.5  # in the scale of f, where that is a logit or a log
_UNEVEN = 3.0  # a variance in one part of the rows, over that in the rest
_CHANCE = 0.01  # of a finding under the model, at most, in each of three kinds of comparison
_MOST_VALUES, _MOST_COLUMNS = 2**22, 5000  # of X, that are looked at
_FEWEST_ROWS = 10  # in a part
_LEAST_TREND = 4.0  # a z-score


class Misfit(NamedTuple):
    """The variance of the noise over the assumed one, in a part of the rows and in the rest."""

    where: int = EVERYWHERE  # or a column
    higher: float = 0.0  # 0 if nothing was found
    lower: float = 0.0


@dataclass
class Gradients:
    """One chain's sums over its first draws, and then its verdict."""

    n_draws: int = 0
    slopes: Fit | None = None
    # Of g² and of h: in all draws, and in those where f is in its lowest and its highest quarter.
    moments: Floats | None = None  # (3, 2, outputs, rows)
    misfit: Misfit = field(default_factory=Misfit)
    leverage: float = 0.0  # the mean share of a row's noise that f has taken up
    contradicted: int = -1  # the column whose constraint is
    is_over: bool = False

    @np.errstate(all="ignore")
    def observe(
        self, chain: Chain, density: Density, gradient: Fit, units: Integers | None
    ) -> None:
        """Take in a draw. Rows with the same number in `units` count as one."""
        fit, own_rng = chain.fit, np.random.default_rng(self.n_draws)
        curvature = density.curvature_near(fit, chain.ensemble.scale, own_rng)
        if not np.isfinite(gradient.sum() + curvature.sum()):
            return
        if units is not None:
            gradient, curvature = (
                np.array([np.bincount(units, row, len(row)) for row in x], np.float64)
                for x in (gradient, curvature)
            )
        low, high = np.quantile(fit, [0.25, 0.75], axis=1, keepdims=True)
        parts = np.array([np.ones(fit.shape, bool), fit < low, fit > high])
        moments = parts[:, None] * np.array([gradient * gradient, curvature])
        self.moments = moments if self.moments is None else self.moments + moments
        self.slopes = gradient if self.slopes is None else self.slopes + gradient
        self.n_draws += 1

    @np.errstate(all="ignore")
    def conclude(self, chain: Chain) -> None:
        """Give the verdict, and free the sums."""
        if self.n_draws >= FEWEST_DRAWS and self.moments is not None and self.slopes is not None:
            moments, ensemble = self.moments / self.n_draws, chain.ensemble
            slopes = self.slopes / self.n_draws
            self.leverage = (moments[0, 0] - slopes * slopes).sum() / moments[0, 1].sum()
            misfits = [
                _judge(moments[:, :, output], slopes[output], chain.codes, scale)
                for output, scale in enumerate(ensemble.scale)
            ]
            self.misfit = max(misfits, key=lambda misfit: misfit.higher)
            trends = {
                j: _trend(-sign * slopes, moments[0], chain.codes[:, j])
                for j, sign in enumerate(ensemble.monotone)
                if sign
            }
            if max(trends.values(), default=0.0) > _LEAST_TREND:
                self.contradicted = max(trends, key=trends.__getitem__)
        self.slopes, self.moments, self.is_over = None, None, True


def _parts(codes: Codes) -> Iterator[tuple[int, NDArray[np.bool_]]]:
    """Yield the rows at each end of each column: a quarter of them, as far as ties allow."""
    for j, column in enumerate(codes.T):
        if len(known := column[~np.isnan(column)]):
            least, low, high, most = np.quantile(known, [0, 0.25, 0.75, 1])
            yield j, column <= low if low < most else column < low
            yield j, column >= high if high > least else column > high


def _judge(moments: Floats, slopes: Floats, codes: Codes, scale: float) -> Misfit:
    """Look for uneven noise first, since its cure would also change the noise overall."""
    whole, *ends = moments
    overall = whole[0].sum() / whole[1].sum()
    if not 0 < overall < np.inf:
        return Misfit()
    codes = codes[:, : np.clip(_MOST_VALUES // len(codes), 1, _MOST_COLUMNS)]
    n_parts = 2 * codes.shape[1]
    by_f = [_compare(WITH_F, end, whole, scale, 2) for end in ends]
    by_column = [_compare(j, whole * rows, whole, scale, n_parts) for j, rows in _parts(codes)]
    for candidates in (by_f, by_column):
        if found := [finding for finding in candidates if finding.higher]:
            return max(found, key=lambda finding: finding.higher / max(finding.lower, 1e-9))
    # f follows the noise in part, which hides an excess. The variance of a score over the draws,
    # over its curvature, is the share of the row that f has taken up.
    squares, curvature = whole
    left = curvature - (squares - slopes * slopes)
    total = max(left.sum(), _LEAST_LEFT * curvature.sum())
    ratio = 1 + (squares - curvature).sum() / total
    error = np.linalg.norm(slopes * slopes - ratio * left) / total / ratio  # of its log
    is_larger = ratio > _LARGER and np.log(ratio) > -special.ndtri(_CHANCE) * error
    return Misfit(EVERYWHERE, overall, overall) if is_larger else Misfit()


def _compare(where: int, part: Floats, whole: Floats, scale: float, n_tests: int) -> Misfit:
    """Compare a part's ratio with that of the rest. Their cube roots are about normal."""
    if np.count_nonzero(part[1]) < _FEWEST_ROWS:
        return Misfit()
    quiet, noisy = sorted([part, whole - part], key=lambda each: each[0].sum() / each[1].sum())
    lower, higher = (each[0].sum() / each[1].sum() for each in (quiet, noisy))
    error = np.sqrt(_relative_variance(quiet, scale) + _relative_variance(noisy, scale))
    z = 3 * (1 - np.cbrt(lower / higher)) / error
    is_found = higher > max(_UNEVEN * lower, 1.0) and z > -special.ndtri(_CHANCE / (2 * n_tests))
    return Misfit(where, higher, lower) if is_found else Misfit()


def _relative_variance(part: Floats, scale: float) -> float:
    """Return that of a ratio, as the rows show it or, if that is more, as the model has it.

    The rows cannot show the variance of rare events that have not happened.
    """
    squares, curvature = part / part.sum(axis=1, keepdims=True)
    shown = np.sum((squares - curvature) ** 2)
    expected = 2 * curvature @ curvature + (_LINK_UNITS / scale) ** 2 / part[1].sum()
    return float(np.maximum(shown, expected))


def _trend(slopes: Fit, moments: Floats, column: Floats) -> float:
    """Return the largest z-score of a rise in the scores, across one of the column's deciles."""
    is_known = ~np.isnan(column)
    slopes, (squares, curvature) = slopes[:, is_known], moments[..., is_known]
    column = column[is_known]
    is_above = column > np.quantile(column, np.arange(1, 10) / 10, method="lower")[:, None, None]
    contrasts = (
        is_above - (is_above * curvature).sum(-1, keepdims=True) / curvature.sum(-1)[:, None]
    )
    variances = (contrasts**2 * [[squares], [curvature]]).sum(-1).max(axis=0)
    return float(np.nanmax((contrasts * slopes).sum(-1) / np.sqrt(variances), initial=0.0))
