"""How much an ensemble must carry, and the number of trees that can carry it.

A split's prior variance is s² / m, which bounds what it can gain in log-likelihood. Where that gain
is large, a chain keeps the first structure that it finds, and other chains keep others.
"""

from dataclasses import replace

import numpy as np
from scipy import special, stats

from .._data.response import CAP, INTERCEPT_WIDTH
from .._ensemble.branching import USUAL_LEARNERS
from .._ensemble.prior import Ensemble
from .._interrupts import deferred_interrupts
from .._kernels.arrays import Codes, Fit
from .._kernels.stored.vector import Settled
from .adaptation import Adaptation
from .density import Point
from .draw import Rest
from .paths.gaussian import GaussianPath, QuadraticDensity
from .plans import Work
from .sampler import Sampler

_SIGNALS = (4000.0, 8000.0)  # at each of which the trees are doubled
_MOST_ROWS = 5000  # of the pilot
_PILOT_DRAWS, _PILOT_KEPT = 150, 40


def signal_of(fit: Fit, curvature: Fit) -> float:
    """Return the squared z-score of f against a constant. With normal noise, N var(f) / sigma²."""
    weighted = curvature * fit
    explained = weighted.sum(axis=1) ** 2 / np.maximum(curvature.sum(axis=1), 1e-300)
    return float(np.vdot(weighted, fit) - explained.sum())


def trees_for(ensemble: Ensemble, signal: float, n_rows: int) -> int:
    """Return 50, 100 or 200. They are never doubled to as many as the rows.

    Products stay at 50, since their cost grows much faster than their number.
    """
    m = USUAL_LEARNERS
    for least in () if ensemble.learner.right_side_void else _SIGNALS:
        m *= 1 + (signal >= least and 2 * m < n_rows)
    return m


def trees_by_pilot(ensemble: Ensemble, codes: Codes, y: Fit) -> int:
    """Return m for responses, as (responses, rows), from a short chain of an ensemble of 50 trees.

    That fits their normal scores, which no link, unit or outlier changes. Its seed is fixed, so one
    table always gets the same m.
    """
    n_rows = len(codes)
    if trees_for(ensemble, np.inf, n_rows) == USUAL_LEARNERS or not ensemble.candidates.n_variables:
        return USUAL_LEARNERS
    rng = np.random.default_rng(0)
    rows = np.sort(rng.permutation(n_rows)[:_MOST_ROWS])
    scores = special.ndtri((stats.rankdata(y[:, rows], axis=1) - 0.5) / len(rows))
    ones = np.ones(len(y))
    settled = Settled(ones, CAP * ones, INTERCEPT_WIDTH * ones)
    ensemble = replace(ensemble, center=0 * ones, settled=settled, learn_scale=True)

    def given(point: Point) -> QuadraticDensity:
        return QuadraticDensity(0.0, point["precision"] * scores, point["precision"])

    path = GaussianPath(given, np.ones(scores.shape), Work(ensemble, len(rows)))
    sampler = Sampler(ensemble, codes[rows], [path])
    sampler.reset(Adaptation(_PILOT_DRAWS))
    chain, precision, signals = sampler.resume(ensemble.start()), np.ones(scores.shape), []
    for _ in range(_PILOT_DRAWS):
        with deferred_interrupts():
            sampler.draw(chain, Rest({"precision": precision}), True, rng)
        precision[:] = 1 / (1e-6 + np.mean((scores - chain.fit) ** 2, axis=1, keepdims=True))
        signals.append(signal_of(chain.fit, precision))
    signal = float(np.mean(signals[-_PILOT_KEPT:])) * n_rows / len(rows)
    return trees_for(ensemble, signal, n_rows)
