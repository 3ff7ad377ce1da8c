"""The latent families, and the sums over observations that may be of any of them."""

from typing import Annotated, Any

from numpy.random import Generator

from ..arrays import Fit, Floats, Record
from ..compiler.jit import entry, inline, inner
from .family import Observations
from .laplace import LAPLACE
from .logit import LOGIT
from .negative_binomial import NEGATIVE_BINOMIAL
from .normal import NORMAL
from .probit import PROBIT
from .softmax import SCORE, add_choice_gradient, add_duels
from .student import STUDENT

# An observation's `family` is a place here.
FAMILIES = (NORMAL, STUDENT, LAPLACE, PROBIT, LOGIT, NEGATIVE_BINOMIAL, SCORE)


def _by_family(kernel: str, place: int = 0) -> Any:
    """Return a kernel that calls that of an observation's family. It compiles to a chain of ifs."""
    if_here = getattr(FAMILIES[place], kernel)
    if place + 1 == len(FAMILIES):
        return if_here
    otherwise = _by_family(kernel, place + 1)

    @inline
    def choose(own: Record, *others: Any) -> Any:
        return if_here(own, *others) if own.family == place else otherwise(own, *others)

    return choose


_term, _draw_latent, _log_constant = map(_by_family, ("term", "draw_latent", "log_constant"))
_INFORMATION = tuple(float(family.information) for family in FAMILIES)


@entry
def evaluate(
    observations: Observations, fits: Annotated[Floats, "fits, outputs, rows"], gradients: Floats
) -> float:
    """Add the gradient at each fit to `gradients`, and return the sum of their log-likelihoods."""
    total = constant = 0.0
    for i in range(len(observations)):
        own, last = observations[i], observations[i - 1]
        is_alike = own.shape == last.shape and own.scale == last.scale and own.count == last.count
        if not (i and own.family == last.family and is_alike):
            constant = _log_constant(own)
        for j in range(len(fits)):
            value, slope = _term(own, own.slope * fits[j, own.output, own.row])
            total += constant + value
            gradients[j, own.output, own.row] += own.slope * slope
            if own.n_scores:
                total += add_choice_gradient(
                    observations[i:][: own.n_scores], fits[j], gradients[j]
                )
    return total


@inner
def add_quadratic(
    observations: Observations, fit: Fit, power: float, linear: Fit, curvature: Fit, rng: Generator
) -> None:
    """Draw the latent variables given a fit, and add a power of the density given them."""
    for i, own in enumerate(observations):
        if own.n_scores:
            add_duels(observations[i:][: own.n_scores], fit, power, linear, curvature, rng)
        precision, pull = _draw_latent(own, own.slope * fit[own.output, own.row], rng)
        linear[own.output, own.row] += power * own.slope * pull
        curvature[own.output, own.row] += power * own.slope * own.slope * precision


draw_quadratic = entry(add_quadratic)  # the same, for Python to call


@entry
def add_information(observations: Observations, curvature: Fit) -> None:
    """Add about the information that each observation has on the fit."""
    for own in observations:
        curvature[own.output, own.row] += own.slope * own.slope * _INFORMATION[own.family]
