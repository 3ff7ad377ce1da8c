"""Whether another seed would repeat an answer, and the remedy if it might not.

Only what a result reports is judged. Chains may differ in s, in the noise or in a feature that is
far from the threshold, and still give one answer.
"""

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from .._ensemble.branching import USUAL_LEARNERS
from .._findings import Finding
from .._kernels.arrays import Floats
from .._validation import listing
from .precision import Draws, Precision, precision_of
from .probabilities import Probabilities
from .statistics import Statistics
from .trace import Fitted

type Estimates = Mapping[Any, Draws]  # by name, all in one unit

EXTENDING_TIME = "extending_time"  # the attribute in which `extend` adds up its seconds
ENOUGH_DRAWS = 100  # in a chain, as for PyMC's own checks
_MOST_MCSE = 0.025  # two seeds' probabilities then differ by over 0.1 once in 200 times
_NEAR = 3.0  # Monte Carlo errors between a probability and the threshold
_MOST_RANGE = 0.3  # between the highest and the lowest chain's probability
# An estimate's Monte Carlo error may be either of these shares: of its posterior sd, or of the
# largest estimate beside it.
_OF_THE_SD, _OF_THE_LARGEST = 0.125, 0.025
_MARGIN = 2.0  # on the growth that would just end a doubt
_LEAST_GROWTH = 3  # of the trace, in one piece of advice
_MOST_GROWTH = 9  # by more chains, which leaves room for them in memory
_MOST_DRAWS = 10_000


class Doubt(NamedTuple):
    """A part of an answer that another seed could change."""

    subject: str
    growth: float  # how many times as many draws, or chains, would just end that
    stay_apart: bool


def doubts_of_probabilities(
    probabilities: Probabilities, threshold: float | None = 0.5
) -> list[Doubt]:
    """Find the imprecise ones: those that may be on either side of a threshold, or else all."""
    mcse, by_chain = probabilities.precision.mcse, probabilities.draws.mean(axis=1)
    is_doubtful = mcse > _MOST_MCSE
    if threshold is not None:
        is_doubtful &= np.abs(by_chain.mean(axis=0) - threshold) < _NEAR * mcse
        if probabilities.draws.shape[1] < ENOUGH_DRAWS:
            is_doubtful &= np.ptp(by_chain, axis=0) > _MOST_RANGE
    worst = mcse[is_doubtful].max(initial=0.0)
    subject = f"whether to select {{}}, with a Monte Carlo error of up to {worst:.2f}"
    excess = np.where(is_doubtful, mcse / _MOST_MCSE, 0.0)
    return _doubts(subject, probabilities.used.tolist(), excess, probabilities.precision)


def doubts_of_estimates(subject: str, estimates: Estimates) -> list[Doubt]:
    """Find the imprecise means. Their names take the place of any {} in `subject`."""
    if not estimates:
        return []
    negligible = _OF_THE_LARGEST * max(abs(x.mean(axis=(0, 1))).max() for x in estimates.values())
    varying = {name: x[..., x.std(axis=(0, 1)) > negligible] for name, x in estimates.items()}
    draws = np.concatenate(list(varying.values()), axis=2)
    names = [name for name, each in varying.items() for _ in range(each.shape[2])]
    precision = precision_of(draws)
    excess = precision.mcse / np.maximum(_OF_THE_SD * draws.std(axis=(0, 1)), negligible)
    return _doubts(subject, names, excess, precision)


def _doubts(
    subject: str, names: Sequence[Hashable], excess: Floats, precision: Precision
) -> list[Doubt]:
    """Name those whose Monte Carlo error is over 1 times what is allowed, the worst first."""
    places = [j for j in np.argsort(-excess).tolist() if excess[j] > 1]
    if not places:
        return []
    subject = subject.format(listing(dict.fromkeys(names[j] for j in places)))
    return [Doubt(subject, excess[places[0]] ** 2, bool(precision.is_apart[places].any()))]


def more_trees(fitted: Fitted, statistics: Statistics) -> int | None:
    """Return the m that the fit's signal calls for, if that is more than it has."""
    advised = np.nan_to_num(statistics.get("advised_m", 0))
    m = int(np.quantile(advised, 0.5, method="lower"))
    return m if m > max(fitted.first.header.n_learners, USUAL_LEARNERS) else None


def disagreement(
    idata: xr.DataTree, fitted: Fitted, statistics: Statistics, doubts: Sequence[Doubt]
) -> list[Finding]:
    """Give the one step that should end all the doubts, and its cost."""
    n_chains, n_draws = fitted.shape
    if n_chains == 1 or not doubts:
        return []
    fault = f"The chains disagree on {'; and on '.join(doubt.subject for doubt in doubts)}."
    stay_apart = any(doubt.stay_apart for doubt in doubts)
    if stay_apart and (m := more_trees(fitted, statistics)):
        fault += " They stay apart, because each tree has to carry too much of a strong signal."
        return [Finding("chains", fault, ["trees"], {"name": fitted.name, "m": m})]
    growth = max(_LEAST_GROWTH, *(_MARGIN * doubt.growth for doubt in doubts))
    if stay_apart:
        chains, draws = n_chains * math.ceil(min(growth, _MOST_GROWTH) - 1), 0
    else:
        chains, draws = 0, int(float(f"{min((growth - 1) * n_draws, _MOST_DRAWS):.1g}"))
    longer = chains / n_chains + draws / n_draws
    cost = f"up to {longer:.0f} times as long as the fit so far"
    attributes = idata["posterior"].attrs if "posterior" in idata.children else {}
    if seconds := attributes.get("sampling_time"):
        seconds += idata.attrs.get(EXTENDING_TIME, 0.0)
        cost += f", or about {math.ceil(longer * seconds / 60)} min"
    facts = {
        "call": f"chains={chains}" if chains else f"draws={draws}",
        "afresh": f"chains={n_chains + chains} and draws={n_draws + draws}",
        "cost": cost,
    }
    return [Finding("chains", fault, ["wider" if chains else "longer", "extend"], facts)]
