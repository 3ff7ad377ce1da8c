"""What a trace shows to be wrong with an ensemble's draws."""

import numpy as np
import xarray as xr
from arviz_stats.base import array_stats
from numpy.typing import NDArray

from .._sampler import health
from .statistics import Statistics, own_statistics
from .trace import Fitted

MOST_RHAT = 1.05
_GOOD_RHAT = 1.02
_MOST_HELD_OUT_RATIO = 1.75
_ENOUGH_DRAWS = 100  # in a chain, as for PyMC's own checks
_ENOUGH_RATES = 200  # recorded rates of acceptance, in a chain


def find_faults(idata: xr.DataTree, fitted: Fitted) -> list[str]:
    """Return a message for each fault that the sampler recorded, or that PyMC does not check."""
    statistics = own_statistics(idata, fitted)
    return _recorded_faults(statistics, fitted.name) + _disagreements(fitted, statistics)


def remedy(fitted: Fitted, statistics: Statistics, factor: float) -> str:
    """Say what to do about chains that would agree if they were `factor` times as long."""
    more = max(factor - 1, 1) * fitted.shape[1]
    rounded = int(float(f"{more:.0e}"))
    advice = (
        f"They need about {rounded:,} more draws each, if none is stuck: use "
        f"pymc_gibbsprior.extend(idata, model, draws={rounded}), or sample with more `sweeps`."
    )
    ratio = statistics["held_out_ratio"].mean().item() if "held_out_ratio" in statistics else 1.0
    if ratio > _MOST_HELD_OUT_RATIO:
        advice += (
            f" But the error on new rows is at least {ratio:.1f} times the fitted sigma, so the "
            "likely cause is the noise model: f is fitting outliers, repeated rows or clusters. "
            "Try a Student-t likelihood, group effects, or a prior that keeps sigma from falling."
        )
    return advice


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
    if "off_scale" in statistics and (statistics["off_scale"].mean("draw") > 0.5).any():
        messages.append(health.off_scale_message(name))
    names = [f"accept_{move}" for move in health.STRUCTURE_MOVES]
    if recorded := [statistics[name].to_numpy() for name in names if name in statistics]:
        chains = [rates[~np.isnan(rates)] for rates in np.concatenate(recorded, axis=1)]
        least = min((rates.mean() for rates in chains if len(rates) >= _ENOUGH_RATES), default=1.0)
        if least < health.LEAST_ACCEPTED:
            messages.append(health.frozen_message(name, least))
    return messages


def _disagreements(fitted: Fitted, statistics: Statistics) -> list[str]:
    """Check s, the size and the log-likelihood, which PyMC's own warnings leave out."""
    n_chains, n_draws = fitted.shape
    if n_chains == 1 or n_draws < _ENOUGH_DRAWS:
        return []
    quantities = {f"'{fitted.name}_{name}'": fitted.scalars[name] for name in ("scale", "size")}
    if "ensemble_loglik" in statistics:
        quantities[f"the log-likelihood of {fitted.name!r}"] = statistics["ensemble_loglik"]
    messages = []
    for quantity, draws in quantities.items():
        worst = largest_rhat(draws.to_numpy())
        if worst > MOST_RHAT:
            messages.append(
                f"The chains disagree on {quantity}, whose R-hat is {worst:.2f}. "
                + remedy(fitted, statistics, (worst**2 - 1) / (_GOOD_RHAT**2 - 1))
            )
    return messages
