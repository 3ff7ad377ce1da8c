"""What the checks find, as data, and the messages that are made from it.

A finding says what happened, and names its remedies. Their wording depends on the call that the
user made: `ADVICE` is for a `pm.Model`, and the estimators have their own.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ._validation import listing

EVERYWHERE, WITH_F = -2, -1  # where the noise is off, if not with a column
# A trace records the kinds of a likelihood as a sum of these bits, so each must keep its value.
WEIGHTED, POISSON, BINOMIAL, QUANTILE, TRANSFORMED, COUNTS = (2**bit for bit in range(6))
_REMEDY_OF_KIND = {
    WEIGHTED: "weights",
    POISSON: "poisson",
    BINOMIAL: "binomial",
    QUANTILE: "quantile",
    COUNTS: "clusters",
}
ADVICE = {
    "rebuild": "Build the model again from the new table.",
    "room": "Raise `max_splits`: create it with max_splits={splits}.",
    "tune": "Sample again with pm.sample(tune=3000), and leave out any `center` and `scale` that "
    "may not be in the units of f.",
    "leaks": "Drop any column of X that is the response, and any repeated rows.",
    "fix sigma": "If the response has no noise, fix the noise scale at a small number, such as "
    "np.std(y) / 100.",
    "scale": "Create it with scale={size:.2g}, and with a `center` near its mean.",
    "prior": "Widen the prior. For a noise scale, or an sd in the units of y, use "
    "pm.HalfNormal({name!r}, np.std(y)).",
    "monotone": "Check the sign, or leave {column!r} out of `monotone`.",
    "weights": "If its weights w are not counts of cases, replace them by "
    "w * w.sum() / (w**2).sum().",
    "poisson": "For overdispersed counts, write pm.NegativeBinomial in place of pm.Poisson.",
    "binomial": "For overdispersed successes, write pm.BetaBinomial in place of pm.Binomial.",
    "quantile": "For a quantile q, do not learn the scale. Set b = density / sqrt(q * (1 - q)), "
    "with the density of y at the quantile, as under 'A quantile' in the manual's worked models.",
    "clusters": "Look for rows that are repeated or clustered, and give clusters group effects.",
    "transform": "For a skewed response, write pgp.TransformedNormal in place of your "
    "distribution, or take the log of y.",
    "vary": "Let sigma vary, as under 'A varying sigma' in the manual's worked models.",
    "widen": "If sigma is fixed, give it a prior. If there are outliers, write pm.StudentT.",
    "trees": "Create {name!r} with m={m}, and sample again.",
    "longer": "They need more draws.",
    "wider": "They stay apart, so add chains. The result weighs their different fits by how often "
    "each is found, which need not be its posterior probability.",
    "extend": "Run idata = pymc_gibbsprior.extend(idata, model, {call}), which takes {cost}.",
}


class Finding(NamedTuple):
    """A reason not to take a fit at face value."""

    cause: str  # a fit reports each once
    fault: str
    remedies: Sequence[str]  # keys of `ADVICE`
    facts: Mapping[str, Any] = {}  # which that advice quotes

    def message(self, advice: Mapping[str, str] = ADVICE) -> str:
        """Say what happened, and what to type."""
        steps = dict.fromkeys(advice[remedy].format(**self.facts) for remedy in self.remedies)
        return " ".join(filter(None, [self.fault, *steps]))


def messages(found: Sequence[Finding], advice: Mapping[str, str] = ADVICE) -> list[str]:
    """Say all that happened, but give only the first finding's advice, which may end the others."""
    return [each.fault if i else each.message(advice) for i, each in enumerate(found)]


def off_grid(name: str, columns: Sequence[Any]) -> Finding:
    """The model's rows have changed so much that the cuts miss them."""
    fault = (
        f"The rows of {name!r} have changed, and in {listing(columns)} they mostly lie beyond or "
        "between the cuts that were fixed when it was created. The fit cannot tell them apart, so "
        "its selection will be wrong."
    )
    return Finding("off grid", fault, ["rebuild"])


def no_room(name: str, n_splits: int) -> Finding:
    """Proposals were refused for lack of room, at about this many splits."""
    fault = (
        f"{name!r} ran out of room for splits, so larger ensembles were rejected and f may be too "
        "simple."
    )
    return Finding("no room", fault, ["room"], {"splits": max(4 * n_splits, 200)})


def frozen(name: str, share: float) -> Finding:
    """A chain accepted only this share of the moves on its structure."""
    fault = (
        f"A chain of {name!r} accepted only {share:.2%} of the changes to its splits, so it has "
        "barely moved and its draws cannot be trusted."
    )
    return Finding("frozen", fault, ["tune"])


def collapse(name: str) -> Finding:
    """The likelihood has become all but infinitely sharp."""
    fault = (
        f"The noise has collapsed towards zero: {name!r} fits the data exactly, and its draws "
        "cannot be trusted."
    )
    return Finding("collapse", fault, ["leaks", "fix sigma"])


def off_scale(name: str, size: float) -> Finding:
    """f, which is about this far from its center, is too large for its prior."""
    fault = (
        f"{name!r} is over 10 times as large as the `scale` of its prior, so its effects may be "
        "shrunk."
    )
    return Finding("off scale", fault, ["scale"], {"size": size})


def conflict(name: str, value: float) -> Finding:
    """A prior holds a variable far from where the data would have it."""
    fault = (
        f"The data contradict the prior on {name!r}, which holds its draws near {value:.3g}. This "
        "distorts the whole fit, and a noise scale that is held down makes useless columns look "
        "important."
    )
    return Finding("conflict", fault, ["prior"], {"name": name})


def against_monotone(name: str, column: Any) -> Finding:
    """An effect goes against its constraint."""
    fault = (
        f"The data contradict `monotone` for {column!r}: over some or all of its range, its effect "
        f"on {name!r} goes the other way. There it is fitted as flat, so it may not be selected."
    )
    return Finding("monotone", fault, ["monotone"], {"column": column})


def noise(name: str, misfit: Sequence[Any], kinds: int, columns: Sequence[Any]) -> Finding:
    """The noise differs from what a likelihood of these kinds assumes, as `Misfit` has it."""
    where, higher, lower = misfit
    if where == EVERYWHERE:
        how = f"larger than the likelihood of {name!r} assumes"
    else:
        cause = "the prediction" if where == WITH_F else f"the column {columns[where]!r}"
        how = (
            f"less even than the likelihood of {name!r} assumes. Depending on {cause}, its "
            f"variance goes from {lower:.2g} to {higher:.1f} times the assumed one"
        )
    remedies = [remedy for kind, remedy in _REMEDY_OF_KIND.items() if kinds & kind]
    if not kinds & ~(WEIGHTED | TRANSFORMED):
        is_skewed = where == WITH_F and not kinds & TRANSFORMED
        remedies.append("transform" if is_skewed else "widen" if where == EVERYWHERE else "vary")
    harm = "So useless columns may be selected, and intervals may be too narrow."
    return Finding("noise", f"The noise is {how}. {harm}", remedies)
