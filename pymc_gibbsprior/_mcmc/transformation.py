"""Updating a transformation g of the response, together with f.

Given f, the data pin g down, since any change to it would leave f behind. So a change d in the
heights of g takes the coefficients of f along by A d, where A is their regression on those heights
given the splits. A depends on nothing that the move changes, so the move is a shear, whose Jacobian
is 1. Slice steps on the posterior along it are then exact for any A, and as good as those with the
coefficients integrated out where the likelihood is normal.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import linalg, sparse

from .._data.knots import Knots, locate
from .._kernels.arrays import Floats, Integers
from .._kernels.transformation import INTERVAL, find_heights, update_scores
from .chain import Chain
from .linear_model import LinearModel, on_one_thread

_SWEEPS = 3  # over the scores, unless intervals make them costly
_RIDGE = 1e-10  # as a share of a coefficient's information


class Noise(NamedTuple):
    """For each observation, the normal law of g(y) and the power that its density is raised to."""

    location: Floats
    sigma: Floats
    weight: Floats


class Lines(NamedTuple):
    """How the locations depend on one output of f."""

    output: int
    rows: Integers
    slopes: Floats


class Response:
    """The observations, as weights on the heights of g.

    Each lies from `lower` to `upper`, which are equal if it is known. If its `entry` is not 0,
    it is in the data only for being above that, so the chance of being so divides its likelihood.
    """

    def __init__(self, knots: Knots, lower: Floats, upper: Floats, entry: Floats) -> None:
        self.knots = knots
        self._is_exact = lower == upper
        censored = np.flatnonzero(~self._is_exact)
        late = np.flatnonzero(entry)
        self._rows = np.r_[censored, late]  # of the intervals
        self._signs = np.repeat([1.0, -1.0], [len(censored), len(late)])
        bounds = np.r_[np.c_[lower, upper][censored], np.c_[entry, entry + np.inf][late]]
        self._intervals = np.zeros(len(bounds), INTERVAL)
        located = locate(bounds, knots.knots, knots.is_time)
        self._intervals["segments"], self._intervals["fractions"] = located
        # To find A, a row in an interval stands in as a normal one at a finite end of it.
        has_lower = np.isfinite(locate(lower, knots.knots, knots.is_time)[1])
        stand_ins = np.where(has_lower, lower, upper).clip(knots.knots[0], knots.knots[-1])
        stand_ins = np.where(self._is_exact, lower, stand_ins)
        self._segments, self._fractions = locate(stand_ins, knots.knots, knots.is_time)
        places = np.c_[self._segments, self._segments + 1].ravel()
        shares = np.c_[1 - self._fractions, self._fractions].ravel()
        parts = (shares, places, 2 * np.arange(len(lower) + 1))
        self._hats = sparse.csr_array(parts, (len(lower), len(knots.knots)))
        self._hats_by_knot = self._hats.T.tocsr()
        self._censored_hats = self._hats[censored].toarray()

    def update(
        self,
        scores: Floats,
        noise: Noise,
        rng: Generator,
        chain: Chain | None = None,
        lines: Lines | None = None,
    ) -> Floats:
        """Return new scores. A chain moves with them, if its f is in no other term."""
        *_, shares, design, base = self.knots
        rows, n_censored = self._rows, len(self._censored_hats)
        scores = scores.astype(np.float64)
        precision = noise.weight / noise.sigma**2
        residuals = self._hats @ find_heights(scores, design, base, shares) - noise.location
        gradient = precision * residuals * self._is_exact
        pull = -(self._hats_by_knot @ gradient)
        stiffness = self._hats_squared(precision)
        follows = np.zeros((len(rows), len(base)))
        with on_one_thread():
            shear = (
                chain and lines and _Shear.find(chain, lines, precision, self._hats_by_knot, rng)
            )
            if shear:
                pull += shear.pull(gradient)
                stiffness += shear.stiffness
                follows = shear.follows(rows)
            misses = self._censored_hats - follows[:n_censored]  # to take the stand-ins out again
            stiffness -= (misses.T * precision[rows[:n_censored]]) @ misses
        intervals = self._intervals
        intervals["location"], intervals["sigma"] = noise.location[rows], noise.sigma[rows]
        intervals["weight"] = self._signs * noise.weight[rows]
        counts = np.bincount(self._segments, noise.weight * self._is_exact, len(design))
        terms = (pull, stiffness, counts, intervals, follows, 1 if len(rows) else _SWEEPS)
        change = update_scores(scores, design, base, shares, *terms, rng)
        if shear:
            shear.apply(change)
        return scores

    def _hats_squared(self, precision: Floats) -> Floats:
        n, upper = len(self.knots.design), precision * self._fractions
        first, second, third = (
            np.bincount(self._segments, x, n) for x in (precision, upper, upper * self._fractions)
        )
        out = np.zeros((n + 1, n + 1))
        out.flat[: -1 : n + 2] = first - 2 * second + third
        out.flat[n + 2 :: n + 2] += third
        out.flat[1 :: n + 2] = out.flat[n + 1 :: n + 2] = second - third
        return out


class _Shear(NamedTuple):
    """A, for the coefficients of a `LinearModel`."""

    model: LinearModel
    functions: Floats  # (coefficients, observations)
    matrix: Floats  # (coefficients, knots)
    stiffness: Floats  # what it adds to that of the heights

    @classmethod
    def find(
        cls, chain: Chain, lines: Lines, precision: Floats, hats: Any, rng: Generator
    ) -> "_Shear | None":
        """Return it, or None by a chance that depends on the splits alone."""
        if not (model := LinearModel.find(chain, lines.output, len(precision), rng)):
            return None
        functions = model.functions.take(lines.rows, axis=1)
        functions *= lines.slopes
        weighted = functions * np.sqrt(precision)
        information = weighted @ weighted.T
        information.flat[:: len(functions) + 1] += model.prior_precisions
        cross = (hats @ (functions * precision).T).T
        steady = information + np.diag(_RIDGE * information.diagonal())
        _, matrix, has_failed = linalg.lapack.dposv(steady, cross)
        if has_failed or not np.isfinite(matrix).all():
            return None
        mixed = cross.T @ matrix
        stiffness = matrix.T @ (information @ matrix) - mixed - mixed.T
        return cls(model, functions, matrix, stiffness)

    def pull(self, gradient: Floats) -> Floats:
        """Return what it adds to the slope in the heights, given that in the locations."""
        return np.asarray((self.functions @ gradient + self.model.prior_slopes) @ self.matrix)

    def follows(self, observations: Integers) -> Floats:
        """Return how the locations of some observations change with the heights."""
        return np.asarray(self.functions[:, observations].T @ self.matrix)

    def apply(self, change: Floats) -> None:
        """Move the chain, for a change in the heights."""
        if change.any():
            self.model.move((self.matrix * change).sum(axis=1))
