"""The Monte Carlo error of posterior means, and whether more draws or more chains will lower it."""

from typing import Annotated, NamedTuple

import numpy as np
from arviz_stats.base import array_stats
from numpy.typing import NDArray
from scipy import stats

from .._kernels.arrays import Floats

type Draws = Annotated[np.ndarray, "chains, draws, quantities"]

_BATCHES = 4  # in a chain
_APART = 3.0  # the variance of the chains' means, over what their own batches imply
_FALSE_ALARMS = 0.002
# A chain this long with this few effective draws has too few to show that it would ever mix.
_LONG_CHAIN, _FEWEST_EFFECTIVE = 500, 3


class Precision(NamedTuple):
    """Of the posterior means of some quantities."""

    mcse: Floats
    is_apart: NDArray[np.bool_]  # whether the chains differ by far more than each one wanders

    def needs_chains(self, most_mcse: float) -> bool:
        """Say whether an error above this is one that longer chains would hardly lower."""
        return bool((self.is_apart & (self.mcse > most_mcse)).any())


def precision_of(draws: Draws) -> Precision:
    """Take ArviZ's error or, if the chains stay apart and it is larger, that of their means.

    ArviZ's rests on the autocorrelations of half chains, so it counts a stuck chain twice.
    """
    n_chains, n_draws, n = draws.shape
    mcse = np.zeros(n)
    for j in np.flatnonzero((draws != draws[0, 0]).any(axis=(0, 1))).tolist():
        mcse[j] = array_stats.mcse(draws[..., j].astype(float), chain_axis=0, draw_axis=1)
    if n_chains < 2 or n_draws < _BATCHES:
        return Precision(mcse, np.zeros(n, bool))
    between = draws.mean(axis=1).var(axis=0, ddof=1)
    batches = [batch.mean(axis=1) for batch in np.array_split(draws, _BATCHES, axis=1)]
    within = np.var(batches, axis=0, ddof=1).mean(axis=0) / _BATCHES
    by_chance = stats.f.isf(_FALSE_ALARMS, n_chains - 1, n_chains * (_BATCHES - 1))
    is_apart = between > max(by_chance, _APART) * within
    mcse = np.maximum(mcse, is_apart * np.sqrt(between / n_chains))
    is_stuck = draws.var(axis=(0, 1)) < _FEWEST_EFFECTIVE * n_chains * mcse**2
    return Precision(mcse, is_apart | (is_stuck & (n_draws >= _LONG_CHAIN)))
