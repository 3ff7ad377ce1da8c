"""What a trace shows to be wrong with an ensemble's draws."""

from collections.abc import Mapping

import numpy as np
import xarray as xr
from arviz_stats.base import array_stats
from numpy.typing import NDArray

from .._data.tables import Label
from .._mcmc import checks
from .._pymc.likelihood.conflict import conflict_message
from .._pymc.step import name_id
from .._validation import listing, warn
from .statistics import Statistics, own_statistics
from .trace import Fitted

MOST_RHAT = 1.05
_GOOD_RHAT = 1.02
_GOOD_RANGE = 0.15  # between the highest and the lowest chain's probability
_ENOUGH_DRAWS = 100  # in a chain, as for PyMC's own checks
_ENOUGH_RATES = 200  # recorded rates of acceptance, in a chain


def find_faults(
    idata: xr.DataTree, fitted: Fitted, doubtful: Mapping[Label, float] | None = None
) -> list[str]:
    """Return one message for each fault that the sampler recorded, or that PyMC does not check.

    `doubtful` has the range over the chains of each feature that only some of them would select.
    """
    statistics = own_statistics(idata, fitted)
    return [
        *_contradicted_priors(idata, statistics),
        *_recorded_faults(statistics, fitted),
        *_disagreement(fitted, statistics, doubtful or {}),
    ]


def warn_of_faults(
    idata: xr.DataTree, fitted: Fitted, doubtful: Mapping[Label, float] | None = None
) -> None:
    """Warn of what `find_faults` finds."""
    for message in find_faults(idata, fitted, doubtful):
        warn(message)


def largest_rhat(draws: NDArray[np.float64]) -> float:
    """Return the largest R-hat in (chain, draw, ...), passing over entries that are constant."""
    if len(draws) == 1:  # ArviZ needs two
        half = draws.shape[1] // 2
        draws = draws[0, : 2 * half].reshape(2, half, *draws.shape[2:])
    with np.errstate(all="ignore"):
        rhats = array_stats.rhat(draws.astype(float), chain_axis=0, draw_axis=1)
    return float(np.fmax.reduce(rhats, axis=None, initial=1.0))


def _contradicted_priors(idata: xr.DataTree, statistics: Statistics) -> list[str]:
    found = np.unique(statistics.get("contradicted_prior", 0))
    variables = idata["posterior"].data_vars.items() if found.any() else ()
    named = {str(name): draws for name, draws in variables if name_id(str(name)) in found}
    means = {name: np.ravel(draws.mean(("chain", "draw"))) for name, draws in named.items()}
    return [conflict_message(name, max(mean, key=abs)) for name, mean in means.items()]


def _recorded_faults(statistics: Statistics, fitted: Fitted) -> list[str]:
    name = fitted.name
    messages = []
    if "noise_collapsed" in statistics and (statistics["noise_collapsed"] > 0).any():
        messages.append(checks.collapse_message(name))
    if "rejected_no_room" in statistics and (statistics["rejected_no_room"] > 0).any():
        messages.append(checks.no_room_message(name, int(fitted.scalars["splits"].max())))
    if "off_scale" in statistics and (statistics["off_scale"].mean("draw") > 0.5).any():
        messages.append(checks.off_scale_message(name, float(fitted.scalars["scale"].mean())))
    names = [f"accept_{move}" for move in checks.STRUCTURE_MOVES]
    if recorded := [statistics[name].to_numpy() for name in names if name in statistics]:
        chains = [rates[~np.isnan(rates)] for rates in np.concatenate(recorded, axis=1)]
        least = min((rates.mean() for rates in chains if len(rates) >= _ENOUGH_RATES), default=1.0)
        if least < checks.LEAST_ACCEPTED:
            messages.append(checks.frozen_message(name, least))
    return messages


def _disagreement(
    fitted: Fitted, statistics: Statistics, doubtful: Mapping[Label, float]
) -> list[str]:
    """Check the selection, s, the size and the log-likelihood, which PyMC's warnings leave out."""
    n_chains, n_draws = fitted.shape
    factors = {}  # how many times as long the chains should be, to agree on each subject
    if doubtful:
        subject = f"whether to select {listing(doubtful)}"
        factors[subject] = (max(doubtful.values()) / _GOOD_RANGE) ** 2
    if n_chains > 1 and n_draws >= _ENOUGH_DRAWS:
        quantities = {f"'{fitted.name}_{name}'": fitted.scalars[name] for name in ("scale", "size")}
        if "ensemble_loglik" in statistics:
            quantities[f"the log-likelihood of {fitted.name!r}"] = statistics["ensemble_loglik"]
        for quantity, draws in quantities.items():
            if (worst := largest_rhat(draws.to_numpy())) > MOST_RHAT:
                subject = f"{quantity}, whose R-hat is {worst:.2f}"
                factors[subject] = (worst**2 - 1) / (_GOOD_RHAT**2 - 1)
    if not factors:
        return []
    remedy = _remedy(fitted, max(factors.values()))
    return [f"The chains disagree on {'; and on '.join(factors)}. {remedy}"]


def _remedy(fitted: Fitted, factor: float) -> str:
    """Say what to do about chains that would agree if they were `factor` times as long."""
    n_chains, n_draws = fitted.shape
    more = int(float(f"{min(max(2 * factor - 1, 3), 1000) * n_draws:.0e}"))
    return (
        f"Add about {more:,} draws to each: idata = pymc_gibbsprior.extend(idata, model, "
        f"draws={more}). If they still disagree, each is fitting single rows in its own way. Then "
        f"pm.sample(chains={4 * n_chains}) about halves the gap between two seeds' probabilities."
    )
