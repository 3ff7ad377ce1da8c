"""What a trace shows to be wrong with an ensemble's draws."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from .. import _findings as findings
from .._findings import Finding
from .._mcmc import checks
from .._validation import name_id, warn
from .agreement import ENOUGH_DRAWS, Doubt, Estimates, disagreement, doubts_of_estimates
from .statistics import Statistics, own_statistics
from .trace import Fitted

_ENOUGH_RATES = 200  # recorded rates of acceptance, in a chain


def find_faults(idata: xr.DataTree, fitted: Fitted, doubts: Sequence[Doubt] = ()) -> list[Finding]:
    """Return each fault that the sampler recorded, and then any doubts of the result at hand.

    A fault can cause those that come after it, so the first is the one to mend.
    """
    statistics = own_statistics(idata, fitted)
    return [
        *_contradicted_priors(idata, statistics),
        *_misfits(statistics, fitted),
        *_recorded_faults(statistics, fitted),
        *disagreement(idata, fitted, statistics, doubts),
    ]


def warn_of_faults(idata: xr.DataTree, fitted: Fitted, doubts: Sequence[Doubt] = ()) -> None:
    """Give one warning of all that `find_faults` finds."""
    if found := find_faults(idata, fitted, doubts):
        warn("\n".join(findings.messages(found)))


def warn_of_estimates(
    idata: xr.DataTree, fitted: Fitted, subject: str, estimates: Estimates
) -> None:
    """Warn likewise for a result that consists of posterior means."""
    is_long = fitted.shape[1] >= ENOUGH_DRAWS
    warn_of_faults(idata, fitted, doubts_of_estimates(subject, estimates) if is_long else ())


def _contradicted_priors(idata: xr.DataTree, statistics: Statistics) -> list[Finding]:
    found = np.unique(statistics.get("contradicted_prior", 0))
    variables = idata["posterior"].data_vars.items() if found.any() else ()
    named = {str(name): draws for name, draws in variables if name_id(str(name)) in found}
    means = {name: np.ravel(draws.mean(("chain", "draw"))) for name, draws in named.items()}
    return [findings.conflict(name, max(mean, key=abs)) for name, mean in means.items()]


def _misfits(statistics: Statistics, fitted: Fitted) -> list[Finding]:
    """Give what at least half of the chains have found. A verdict lasts to the end of a run."""
    if "noise_higher" not in statistics:
        return []
    columns, found = fitted.schema.encoding.names, []
    higher = statistics["noise_higher"].fillna(0).to_numpy()
    if 2 * np.count_nonzero(higher.any(axis=1)) >= len(higher):
        draw = np.argmax(higher)
        where, lower, kinds = (
            statistics[name].to_numpy().flat[draw]
            for name in ("noise_where", "noise_lower", "likelihood_kinds")
        )
        misfit = (int(where), higher.flat[draw], lower)
        found.append(findings.noise(fitted.name, misfit, int(kinds), columns))
    contradicted = statistics["contradicted_monotone"].max("draw").to_numpy()
    if 2 * np.count_nonzero(contradicted >= 0) >= len(contradicted):
        column = columns[int(np.nanmax(contradicted))]
        found.append(findings.against_monotone(fitted.name, column))
    return found


def _recorded_faults(statistics: Statistics, fitted: Fitted) -> list[Finding]:
    name = fitted.name
    found = []
    if "noise_collapsed" in statistics and (statistics["noise_collapsed"] > 0).any():
        found.append(findings.collapse(name))
    if "rejected_no_room" in statistics and (statistics["rejected_no_room"] > 0).any():
        found.append(findings.no_room(name, int(fitted.scalars["splits"].max())))
    if "off_scale" in statistics and (statistics["off_scale"].mean("draw") > 0.5).any():
        found.append(findings.off_scale(name, float(fitted.scalars["scale"].mean())))
    names = [f"accept_{move}" for move in checks.STRUCTURE_MOVES]
    if recorded := [statistics[name].to_numpy() for name in names if name in statistics]:
        chains = [rates[~np.isnan(rates)] for rates in np.concatenate(recorded, axis=1)]
        least = min((rates.mean() for rates in chains if len(rates) >= _ENOUGH_RATES), default=1.0)
        if least < checks.LEAST_ACCEPTED:
            found.append(findings.frozen(name, least))
    return found
