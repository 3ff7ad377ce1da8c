"""Running the checks on a chain as it goes, and recording them in its statistics."""

from dataclasses import dataclass, field
from typing import Any

from .. import _findings as findings
from .._findings import Finding
from .._mcmc.chain import Chain
from .._mcmc.checks import Checks, is_off_scale
from .._mcmc.density import Point
from .._mcmc.draw import Report
from .._mcmc.misfit import DRAWS, Gradients, Misfit
from .._validation import name_id
from .likelihood.conditional import Conditional
from .likelihood.conflict import Priors
from .likelihood.kinds import kinds_of, units_of

_FEWEST_POINTS = 10
_MOST_LEVERAGE = 0.4  # on average; at 0.5, f has a parameter for every two rows


@dataclass
class Seen:
    """What one chain has shown so far."""

    checks: Checks
    gradients: Gradients = field(default_factory=Gradients)
    in_tuning: list[Point] = field(default_factory=list)  # the first draws, while f is smooth
    points: list[Point] = field(default_factory=list)  # the first ones after tuning
    contradicted: str = ""  # the variable whose prior is


class Monitor:
    """That of one ensemble. Only the model's first has the `priors` of the other variables."""

    def __init__(self, conditional: Conditional, priors: Priors | None) -> None:
        self._priors = priors
        self._kinds = kinds_of(conditional.model, conditional.terms)
        self._units = units_of(self._kinds, conditional.use.codes)

    def observe(
        self, seen: Seen, chain: Chain, report: Report, point: Point, tuning: bool
    ) -> tuple[list[Finding], dict[str, Any]]:
        """Take in a draw. Return what is found in it, and the statistics that record that."""
        found, gradients, has_collapsed = [], seen.gradients, report.target.has_collapsed
        points = seen.in_tuning if tuning else seen.points
        if self._priors and len(points) < DRAWS and not gradients.is_over:
            points.append(self._priors.own(point))
        off_scale = not tuning and is_off_scale(chain)
        if not tuning:
            found = seen.checks.record(chain, report.tally, has_collapsed, off_scale)
        if not (tuning or gradients.is_over):
            if chain.n_rows and not has_collapsed:
                gradients.observe(chain, report.target.likelihood, report.gradient, self._units)
            if seen.checks.draws_left == 0 or gradients.n_draws == DRAWS:
                found += self._conclude(seen, chain)
        return found, {
            "noise_collapsed": has_collapsed,
            "off_scale": off_scale,
            "contradicted_prior": name_id(seen.contradicted),
            "contradicted_monotone": gradients.contradicted,
            "likelihood_kinds": self._kinds,
            **{f"noise_{name}": value for name, value in gradients.misfit._asdict().items()},
        }

    def _conclude(self, seen: Seen, chain: Chain) -> list[Finding]:
        gradients, found = seen.gradients, []
        gradients.conclude(chain)
        if self._priors and len(seen.points) >= _FEWEST_POINTS:
            # An f that goes through the rows can bring a noise scale back under its prior. The
            # conflict then shows only early in tuning.
            in_tuning = seen.in_tuning if gradients.leverage > _MOST_LEVERAGE else []
            if conflict := self._priors.find_conflict(seen.points, in_tuning):
                seen.contradicted = conflict.facts["name"]
                gradients.misfit = Misfit()  # which would be a symptom, with the wrong remedy
                found.append(conflict)
        name, columns = chain.ensemble.name, chain.ensemble.schema.encoding.names
        if gradients.misfit.higher:
            found.append(findings.noise(name, gradients.misfit, self._kinds, columns))
        if gradients.contradicted >= 0:
            found.append(findings.against_monotone(name, columns[gradients.contradicted]))
        return found
