"""A class from a softmax. Each class's score x - `offset` is one observation, with a `count` of 1
if it is the observed class. A row's scores lie together, and the first has their number.

A softmax is a game of logistic duels. A host, which may be any class, duels each of the others. If
it loses at most once, the round is won by the class that beat it, or else by the host. Otherwise a
new host plays a new round. Whoever hosts, the winner has the chances of the softmax, so the rounds
are latent data. Each duel is then normal in a difference of two scores, given a Pólya-Gamma
precision, and one more normal variable parts those two.
"""

import math

from numpy.random import Generator

from ..arrays import Fit, Record
from ..compiler.jit import inline, inner
from ..structure.chance import pick
from .family import Family, Observations, Pair
from .polya_gamma import polya_gamma

MOST_CLASSES = 5  # the rounds grow exponentially with them
# The chance that the observed class hosts. Its duels tie f down least, but the other hosts must end
# the game in a row where it would lose them all.
_AT_HOME = 0.9


@inline
def _score(own: Record, fit: Fit) -> float:
    return float(own.slope * fit[own.output, own.row] - own.offset)


@inner
def add_choice_gradient(scores: Observations, fit: Fit, gradient: Fit) -> float:
    """Add that of one row's log-likelihood, and return its value."""
    highest, total, value = -math.inf, 0.0, 0.0
    for own in scores:
        highest = max(highest, _score(own, fit))
    for own in scores:
        total += math.exp(_score(own, fit) - highest)
    for own in scores:
        log_chance = _score(own, fit) - highest
        gradient[own.output, own.row] += own.slope * (own.count - math.exp(log_chance) / total)
        value += own.count * log_chance
    return value - math.log(total)


@inner
def add_duels(
    scores: Observations, fit: Fit, power: float, linear: Fit, curvature: Fit, rng: Generator
) -> None:
    """Play one row's game, given its winner, and add a power of the density given the duels."""
    n, winner = len(scores), 0
    for k in range(n):
        winner += k * (scores[k].count > 0)
    is_over = False
    while not is_over:
        host = winner if rng.random() < _AT_HOME else pick(n, rng)
        at_host, victors = _score(scores[host], fit), 0  # a bit for each
        for k in range(n):
            if k != host and rng.random() * (1 + math.exp(at_host - _score(scores[k], fit))) < 1:
                victors |= 1 << k
        is_over = not victors & (victors - 1)
        if is_over:  # who wins is independent of all else, so it can be replaced
            victors = 1 << winner
        for k in range(n):
            if k != host:
                at_guest = _score(scores[k], fit)
                precision = polya_gamma(1.0, at_guest - at_host, rng)
                middle = precision * (at_guest + at_host)
                middle += math.sqrt(precision) * rng.standard_normal()
                pull = (victors >> k & 1) - 0.5
                _add(scores[k], 2 * power * precision, power * (middle + pull), linear, curvature)
                _add(
                    scores[host], 2 * power * precision, power * (middle - pull), linear, curvature
                )


@inline
def _add(own: Record, precision: float, pull: float, linear: Fit, curvature: Fit) -> None:
    linear[own.output, own.row] += own.slope * (pull + precision * own.offset)
    curvature[own.output, own.row] += own.slope * own.slope * precision


@inline
def _no_term(own: Record, x: float) -> Pair:
    return 0.0, 0.0


@inline
def _no_latent(own: Record, x: float, rng: Generator) -> Pair:
    return 0.0, 0.0


SCORE = Family(_no_term, _no_latent, information=0.2)  # which has no density by itself
