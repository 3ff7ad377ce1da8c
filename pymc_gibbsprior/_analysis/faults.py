"""What a trace shows to be wrong with an ensemble's draws."""

import numpy as np
import xarray as xr
from arviz_stats.base import array_stats
from numpy.typing import NDArray

from .._sampler import health
from .statistics import Statistics, own_statistics
from .trace import Fitted

MOST_RHAT = 1.05
_ENOUGH_DRAWS = 100  # in a chain, as for PyMC's own checks
_ENOUGH_RATES = 200  # recorded rates of acceptance, in a chain


def find_faults(idata: xr.DataTree, fitted: Fitted) -> list[str]:
    """Return a message for each fault that the sampler recorded, or that PyMC does not check."""
    return _recorded_faults(own_statistics(idata, fitted), fitted.name) + _disagreements(fitted)


def largest_rhat(draws: NDArray[np.float64]) -> float:
    """Return the largest R-hat in (chain, draw, ...), passing over entries that are constant."""
    if len(draws) == 1:  # ArviZ needs two
        half = draws.shape[1] // 2
        draws = draws[0, : 2 * half].reshape(2, half, *draws.shape[2:])
    with np.errstate(all="ignore"):
        rhats = array_stats.rhat(draws.astype(float), chain_axis=0, draw_axis=1)
    return float(np.fmax.reduce(rhats, axis=None, initial=1.0))


def _recorded_faults(statistics: Statistics, name: str) -> list[str]:
    messages = []
    if "noise_collapsed" in statistics and (statistics["noise_collapsed"] > 0).any():
        messages.append(health.collapse_message(name))
    if "rejected_no_room" in statistics and (statistics["rejected_no_room"] > 0).any():
        messages.append(health.no_room_message(name))
    names = [f"accept_{move}" for move in health.STRUCTURE_MOVES]
    if recorded := [statistics[name].to_numpy() for name in names if name in statistics]:
        chains = [rates[~np.isnan(rates)] for rates in np.concatenate(recorded, axis=1)]
        least = min((rates.mean() for rates in chains if len(rates) >= _ENOUGH_RATES), default=1.0)
        if least < health.LEAST_ACCEPTED:
            messages.append(health.frozen_message(name, least))
    return messages


def _disagreements(fitted: Fitted) -> list[str]:
    """Check s and the size. They are deterministics, so PyMC's own warnings leave them out."""
    n_chains, n_draws = fitted.shape
    if n_chains == 1 or n_draws < _ENOUGH_DRAWS:
        return []
    messages = []
    for quantity in ("scale", "size"):
        worst = largest_rhat(fitted.scalars[quantity].to_numpy())
        if worst > MOST_RHAT:
            messages.append(
                f"The chains disagree on '{fitted.name}_{quantity}', whose R-hat is {worst:.2f}. "
                "Sample again with more `sweeps`, or with more tuning and draws."
            )
    return messages
