"""Whether the chains agree well enough for another seed to repeat the answer, and the remedy."""

import math
from typing import NamedTuple

import numpy as np
import xarray as xr
from arviz_stats.base import array_stats
from numpy.typing import NDArray

from .._findings import Finding
from .._validation import listing
from .precision import precision_of
from .probabilities import Probabilities
from .statistics import Statistics
from .trace import Fitted

EXTENDING_TIME = "extending_time"  # the attribute in which `extend` adds up its seconds
MOST_RHAT = 1.05  # with the usual number of chains
_USUAL_CHAINS = 4
_GOOD_RHAT = 1.02
# Above this a chain holds only a few effective draws, too few to show that it would ever mix.
_APART_RHAT = 1.2
_MOST_MCSE = 0.025  # two seeds' probabilities then differ by over 0.1 once in 200 times
_GOOD_MCSE = 0.018
_MOST_RANGE = 0.3  # between the highest and the lowest chain's probability
ENOUGH_DRAWS = 100  # in a chain, as for PyMC's own checks
_LEAST_GROWTH = 3  # of the trace, in one piece of advice
_MOST_GROWTH = 9  # by more chains, which leaves room for them in memory
_MOST_DRAWS = 10_000


class _Fault(NamedTuple):
    """Something that the chains disagree on."""

    subject: str
    growth: float  # how many times as many draws, or chains, should end that
    stay_apart: bool


def largest_rhat(draws: NDArray[np.float64]) -> float:
    """Return the largest R-hat in (chain, draw, ...), passing over entries that are constant."""
    if len(draws) == 1:  # ArviZ needs two
        half = draws.shape[1] // 2
        draws = draws[0, : 2 * half].reshape(2, half, *draws.shape[2:])
    with np.errstate(all="ignore"):
        rhats = array_stats.rhat(draws.astype(float), chain_axis=0, draw_axis=1)
    return float(np.fmax.reduce(rhats, axis=None, initial=1.0))


def disagreement(
    idata: xr.DataTree,
    fitted: Fitted,
    statistics: Statistics,
    probabilities: Probabilities | None,
    threshold: float,
) -> list[Finding]:
    """Check the selection, s, the size and the log-likelihood, which PyMC's warnings leave out."""
    n_chains, n_draws = fitted.shape
    if n_chains == 1:
        return []
    faults = [] if probabilities is None else _of_features(probabilities, threshold)
    if n_draws >= ENOUGH_DRAWS:
        quantities = {f"'{fitted.name}_{name}'": fitted.scalars[name] for name in ("scale", "size")}
        if "ensemble_loglik" in statistics:
            quantities[f"the log-likelihood of {fitted.name!r}"] = statistics["ensemble_loglik"]
        for name, draws in quantities.items():
            faults += _of_quantity(name, draws.to_numpy())
    return [_as_finding(idata, fitted, faults)] if faults else []


def _of_features(probabilities: Probabilities, threshold: float) -> list[_Fault]:
    """Find the features that only some chains would select, and those that are imprecise."""
    precision = probabilities.precision
    by_chain = probabilities.draws.mean(axis=1)
    lowest, highest = by_chain.min(axis=0), by_chain.max(axis=0)
    is_split = (lowest < threshold) & (threshold <= highest) & (highest - lowest > _MOST_RANGE)
    is_long = probabilities.draws.shape[1] >= ENOUGH_DRAWS
    is_imprecise = (precision.mcse > _MOST_MCSE) & (is_split | is_long)
    if not is_imprecise.any():
        return []
    is_named = is_imprecise & is_split if (is_imprecise & is_split).any() else is_imprecise
    worst_first = [j for j in np.argsort(-precision.mcse) if is_named[j]]
    names = listing(probabilities.used[worst_first].tolist())
    what = "whether to select" if is_split[is_named].any() else f"the `{probabilities.name}` of"
    worst = precision.mcse[is_imprecise].max()
    subject = f"{what} {names}, with a Monte Carlo error of up to {worst:.2f}"
    return [_Fault(subject, (worst / _GOOD_MCSE) ** 2, precision.needs_chains(_MOST_MCSE))]


def _of_quantity(name: str, draws: NDArray[np.float64]) -> list[_Fault]:
    """Allow a larger R-hat with more chains, since their differences average out."""
    rhat = largest_rhat(draws)
    share = _share_between(rhat) * _USUAL_CHAINS / max(len(draws), _USUAL_CHAINS)
    if share <= _share_between(MOST_RHAT):
        return []
    precision = precision_of(draws.reshape(*draws.shape[:2], -1))
    stay_apart = rhat > _APART_RHAT or precision.needs_chains(0.0)
    growth = share / _share_between(_GOOD_RHAT)
    return [_Fault(f"{name}, whose R-hat is {rhat:.2f}", growth, stay_apart)]


def _share_between(rhat: float) -> float:
    """Return the share of the variance that lies between the chains."""
    return 1 - 1 / rhat**2


def _as_finding(idata: xr.DataTree, fitted: Fitted, faults: list[_Fault]) -> Finding:
    """Give the one call that should end all the faults, and its cost."""
    n_chains, n_draws = fitted.shape
    growth = max(_LEAST_GROWTH, *(fault.growth for fault in faults))
    attributes = idata["posterior"].attrs if "posterior" in idata.children else {}
    if any(fault.stay_apart for fault in faults):
        more = n_chains * math.ceil(min(growth, _MOST_GROWTH) - 1)
        argument, now = "chains", n_chains
        advice = (
            "They stay apart, so add chains. The result weighs their different fits by how often "
            "each is found, which need not be its posterior probability"
        )
    else:
        more = int(float(f"{min((growth - 1) * n_draws, _MOST_DRAWS):.1g}"))
        argument, now = "draws", n_draws
        advice = "They need more draws"
    cost = f"up to {more / now:.0f} times as long as the fit so far"
    if seconds := attributes.get("sampling_time"):
        seconds += idata.attrs.get(EXTENDING_TIME, 0.0)
        cost += f", or about {math.ceil(more / now * seconds / 60)} min"
    subjects = "; and on ".join(fault.subject for fault in faults)
    facts = {"call": f"{argument}={more}", "afresh": f"{argument}={now + more}", "cost": cost}
    return Finding("chains", f"The chains disagree on {subjects}. {advice}.", ["extend"], facts)
