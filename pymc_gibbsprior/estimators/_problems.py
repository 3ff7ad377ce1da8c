"""The reasons not to trust a fit, with advice in terms of the estimator's own arguments."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from .._findings import ADVICE, Finding
from .._kernels.arrays import Floats
from .._posterior.agreement import ENOUGH_DRAWS, MOST_RHAT, largest_rhat
from .._posterior.checks import find_faults
from .._posterior.probabilities import probabilities_of
from .._posterior.trace import find_ensemble
from .._posterior.usage import read_usage

_MOST_DIVERGENT = 0.01  # of the draws
_WILD = "Look in y for values in other units, and for codes such as -999 that stand for missing."
_NO_ARGUMENT = "No argument of this estimator changes that, so write the model yourself, in PyMC."
_BY_FAMILY = {
    "transform": ("auto", "For a skewed response"),
    "vary": ("heteroscedastic", "For noise that varies with X"),
    "widen": ("student_t", "For outliers"),
}


def advice_for(given: Mapping[str, Any]) -> dict[str, str]:
    """Word each remedy for an estimator with these arguments."""
    advice = dict.fromkeys(ADVICE, _NO_ARGUMENT) | {
        "leaks": ADVICE["leaks"],
        "monotone": ADVICE["monotone"],
        "tune": f"Fit again with tune={max(3000, 3 * given['tune'])}.",
        "fix sigma": "If y has no noise at all, add some, with an sd of about np.std(y) / 100.",
        "scale": _WILD,
        "prior": _WILD,
        "weights": "",
        "extend": "Fit again with {afresh}, or add to this fit with fit.idata_ = "
        "pymc_gibbsprior.extend(fit.idata_, fit.model_, {call}), which takes {cost}.",
    }
    if "m" in given:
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


def find_problems(
    idata: xr.DataTree, selector: str, advice: Mapping[str, str], others: dict[str, Floats]
) -> list[str]:
    """Check the ensembles, the model's other parameters and some `others` by chain and draw.

    The chains must agree on the splits only of the ensemble whose selection is reported.
    """
    posterior = idata["posterior"]
    forests = (name for name in map(str, posterior) if name.endswith("_forest"))
    ensembles = [name.removesuffix("_forest") for name in forests]
    found: dict[str, Finding] = {}
    for name in dict.fromkeys([selector, *ensembles]):
        fitted = find_ensemble(idata, name)
        selection = probabilities_of(fitted, read_usage(fitted)) if name == selector else None
        for finding in find_faults(idata, fitted, selection):
            if selection or finding.cause != "chains":
                found.setdefault(finding.cause, finding)
    problems = [finding.message(advice) for finding in found.values()]
    if unchecked(idata):
        return problems
    own = (*(f"{name}_" for name in ensembles), "y_scores", "y_rest")  # 'y_transformation' stays
    names = [name for name in map(str, posterior) if not f"{name}_".startswith(own)]
    quantities = {repr(name): posterior[name].to_numpy() for name in names} | others
    rhats = {name: largest_rhat(draws) for name, draws in quantities.items()}
    if high := [f"{name} ({rhat:.2f})" for name, rhat in rhats.items() if rhat > MOST_RHAT]:
        problems.append(f"R-hat is above {MOST_RHAT} for {', '.join(high)}. Raise `draws`.")
    is_divergent = np.asarray(idata["sample_stats"].to_dataset().get("diverging", False))
    if is_divergent.mean() > _MOST_DIVERGENT:
        problems.append(
            f"NUTS diverged in {is_divergent.mean():.0%} of the draws. Sample `fit.model_` with "
            "pm.sample(target_accept=0.95), and put the result in `fit.idata_`."
        )
    return problems
