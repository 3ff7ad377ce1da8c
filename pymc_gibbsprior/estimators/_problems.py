"""The reasons not to trust a fit, with advice in terms of the estimator's own arguments."""

import functools
from collections.abc import Mapping
from typing import Any, ClassVar, Protocol

import numpy as np
import pymc as pm
import xarray as xr

from .._data.tables import Label
from .._findings import ADVICE, Finding
from .._posterior.agreement import (
    ENOUGH_DRAWS,
    Doubt,
    Estimates,
    disagreement,
    doubts_of_estimates,
    doubts_of_probabilities,
)
from .._posterior.checks import find_faults
from .._posterior.statistics import own_statistics
from .._posterior.substitutes import Grouped, grouped
from .._posterior.trace import find_ensemble
from .._posterior.usage import Usage, read_usage

_MOST_DIVERGENT = 0.01  # of the draws
_WILD = "Look in y for values in other units, and for codes such as -999 that stand for missing."
_NO_ARGUMENT = "No argument of this estimator changes that, so write the model yourself, in PyMC."
_BY_FAMILY = {
    "transform": ("auto", "For a skewed response"),
    "vary": ("heteroscedastic", "For noise that varies with X"),
    "widen": ("student_t", "For outliers"),
}


class Design(Protocol):
    """An estimator's model of one table."""

    main: ClassVar[str]  # the ensemble that `m` is of

    def selectors(self, idata: xr.DataTree) -> list[str]:
        """Name the ensembles in which a feature counts as relevant."""

    def build(self, m: int | None) -> pm.Model:
        """Return it with m learners in the main ensemble, or else with its own number."""

    def estimates(self, idata: xr.DataTree, selected: list[Label]) -> dict[str, Estimates]:
        """Return the draws of what it reports beside the selection, by the subject of a doubt."""


def advice_for(given: Mapping[str, Any]) -> dict[str, str]:
    """Word each remedy for an estimator with these arguments."""
    advice = dict.fromkeys(ADVICE, _NO_ARGUMENT) | {
        **{remedy: ADVICE[remedy] for remedy in ("leaks", "monotone", "longer", "wider")},
        "nuts": "Sample `fit.model_` with pm.sample(target_accept=0.95), and put the result in "
        "`fit.idata_`.",
        "tune": f"Fit again with tune={max(3000, 3 * (given['tune'] or 0))}.",
        "fix sigma": "If y has no noise at all, add some, with an sd of about np.std(y) / 100.",
        "scale": _WILD,
        "prior": _WILD,
        "weights": "",
        "extend": "Fit again with {afresh}, or add to this fit with fit.idata_ = "
        "pymc_gibbsprior.extend(fit.idata_, fit.model_, {call}), which takes {cost}.",
    }
    if "m" in given:
        advice["trees"] = "Fit again with m={m}."
        advice["room"] = f"Fit again with m={2 * given['m']}, which makes more room."
    if "group" in given:
        advice["clusters"] = "If rows are repeated or clustered, name the clusters in `group`."
    if given.get("weights_are") == "counts":
        advice["weights"] = (
            "If `sample_weight` is not counts of cases, pass weights_are='relative'."
        )
    if (family := given.get("family")) == "poisson":
        advice["poisson"] = "For overdispersed counts, pass family='negative_binomial'."
    for remedy, (other, case) in _BY_FAMILY.items():
        if family in ("auto", "normal", "student_t", "heteroscedastic") and family != other:
            advice[remedy] = f"{case}, pass family={other!r}."
    return advice


def unchecked(idata: xr.DataTree) -> list[str]:
    """Say so if there are too few draws for the checks."""
    sizes = idata["posterior"].sizes
    if sizes["chain"] > 1 and sizes["draw"] >= ENOUGH_DRAWS:
        return []
    return [f"The checks need at least 2 `chains` of {ENOUGH_DRAWS} `draws`."]


def relevance_of(design: Design, idata: xr.DataTree, groups: Any = "auto") -> Grouped:
    """Return that of each candidate, or of its set."""
    fits = [find_ensemble(idata, name) for name in design.selectors(idata)]
    return grouped(idata, fits[0], functools.reduce(Usage.join, map(read_usage, fits)), groups)


def find_doubts(design: Design, idata: xr.DataTree, threshold: float | None = 0.5) -> list[Doubt]:
    """Judge the selection, and the estimates that go with it.

    With no `threshold`, every relevance must be precise, and the estimates wait until it is.
    """
    relevance = relevance_of(design, idata, threshold and "auto").probabilities
    doubts = doubts_of_probabilities(relevance, threshold)
    if relevance.draws.shape[1] >= ENOUGH_DRAWS and not (doubts and threshold is None):
        selected = relevance.mean.index[relevance.mean >= 0.5].tolist()
        for subject, estimates in design.estimates(idata, selected).items():
            doubts += doubts_of_estimates(subject, estimates)
    return doubts


def find_problems(design: Design, idata: xr.DataTree, takes_m: bool) -> list[Finding]:
    """Check each ensemble's sampler, then NUTS, and last whether the answer would repeat."""
    forests = (name for name in map(str, idata["posterior"]) if name.endswith("_forest"))
    names = dict.fromkeys([design.main, *(name.removesuffix("_forest") for name in forests)])
    fits = [find_ensemble(idata, name) for name in names]
    found: dict[str, Finding] = {}
    for finding in (each for fitted in fits for each in find_faults(idata, fitted)):
        found.setdefault(finding.cause, finding)
    divergent = np.asarray(idata["sample_stats"].to_dataset().get("diverging", False)).mean()
    if divergent > _MOST_DIVERGENT and not unchecked(idata):
        fault = f"NUTS diverged in {divergent:.0%} of the draws."
        found["nuts"] = Finding("nuts", fault, ["nuts"])
    doubts = find_doubts(design, idata) if fits[0].shape[0] > 1 else []
    statistics = own_statistics(idata, fits[0]) if takes_m else {}  # which may call for more trees
    return [*found.values(), *disagreement(idata, fits[0], statistics, doubts)]
