"""The evidence for each feature, given the others.

Let p be the prior probability that a feature is in use, given a draw's other features and number
of splits, and u be 1 if the draw uses it. The factor is E[u (1 - p)] / E[(1 - u) p]: Mantel and
Haenszel's odds ratio of the posterior to the prior. It is the Bayes factor between a model with the
feature and one without it, which have the same prior on the other features.

A draw's splits must be on some feature, so one that has no other leaves no choice, and counts for
nothing. If all draws are such, or if all use the feature, p is its plain prior probability there.
"""

import functools
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from .._kernels.arrays import Floats
from .._kernels.structure.sizes import active_pmf, given_included, log_partition_weights
from .._kernels.structure.urn import log_ordered_subsets
from .._prior import is_plain_bart
from .trace import Fitted
from .usage import Usage


class _LogOdds(NamedTuple):
    """In each draw, a feature's prior odds, if the draw uses it and if it does not."""

    if_used: Floats
    if_unused: Floats


def bayes_factors(fitted: Fitted, usage: Usage) -> Floats:
    """Return a factor for each feature.

    Where all draws agree, one more that does not is added, which gives a bound. That is NaN if it
    points the other way, as it does when the prior alone makes a feature all but certain.
    """
    schema = fitted.schema
    prior = fitted.prior_inclusion
    is_included = np.isin(np.arange(len(prior)), schema.included)
    weights = _weights(fitted, is_included)
    factors = np.full(len(prior), np.nan)
    if weights is None:
        return factors
    n_draws = len(usage.counts)
    is_other = ~is_included & (prior > 0)
    shifts = np.log(weights, out=np.zeros(len(prior)), where=is_other)
    odds = _conditional_odds(fitted, usage, shifts[is_other])
    # Those odds are not plain BART's if it has weights, but there the others say little anyway.
    is_conditional = not (is_plain_bart(schema.prior) and len(set(weights[prior > 0])) > 1)
    places = dict(zip(usage.features.tolist(), range(len(usage.features)), strict=True))

    @functools.cache  # a wide table has many features that no draw uses
    def factor(place: int | None, included: bool, shift: float, chance: float) -> float:
        is_used = np.zeros(n_draws, bool) if place is None else usage.counts[:, place] > 0
        log_odds = shift + np.where(is_used, *odds[included])
        has_choice = is_conditional & np.isfinite(log_odds)
        if is_used.all() or not has_choice.any():
            log_odds[~has_choice] = special.logit(chance)
        return _odds_ratio(is_used, log_odds)

    for j in np.flatnonzero(prior > 0).tolist():
        factors[j] = factor(places.get(j), bool(is_included[j]), shifts[j], prior[j])
    return factors


def _weights(fitted: Fitted, is_included: NDArray[np.bool_]) -> Floats | None:
    """Return the weights. Before format 4, a trace shows only whether they were equal."""
    prior = fitted.prior_inclusion
    if fitted.weights is not None:
        return fitted.weights
    others = prior[~is_included & (prior != 0)]
    return np.ones(len(prior)) if np.allclose(others, others[:1], 1e-9, 0) else None


def _conditional_odds(fitted: Fitted, usage: Usage, log_weights: Floats) -> dict[bool, _LogOdds]:
    """Return the odds of a feature in `include`, under True, and of any other with weight 1.

    Say B splits use U features, which with the included ones make K. One more set in the partition
    of the splits multiplies the prior by (U + 1) S(B, U + 1) / S(B, U), and one more feature known
    to be active by E[D - K], which the unknown ones share out by their weights.
    """
    r = len(fitted.schema.included)
    log_pmf = given_included(fitted.schema.log_size_pmf, r)
    is_used = usage.counts > 0
    n_used = is_used.sum(axis=1)
    n_others = is_used[:, ~np.isin(usage.features, fitted.schema.included)].sum(axis=1)
    subsets = log_ordered_subsets(log_weights, min(int(n_others.max()) + 1, len(log_weights)))
    partitions = functools.cache(log_partition_weights)
    most = int(n_used.max()) + 1

    def new_set(n_splits: int, b: float, used: int) -> float:
        if used <= 0:  # no feature can be added to no splits, nor the only one be taken away
            return math.inf if n_splits else -math.inf
        weights = partitions(n_splits, most, b)
        return float(math.log(used + 1) + weights[used + 1] - weights[used])

    @functools.cache
    def new_active(n_splits: int, b: float, others: int) -> float:
        known = others + r
        if not n_splits or others < 0 or not known or others == len(log_weights):
            return 0.0  # `new_set` decides, or there is no such feature
        spare = active_pmf(log_pmf, n_splits, known, b) @ (np.arange(len(log_pmf)) - known)
        with np.errstate(divide="ignore"):
            return float(np.log(spare) + subsets[others] - subsets[others + 1])

    states = zip(usage.counts.sum(axis=1).tolist(), usage.inverse_concentration, strict=True)
    table = np.array(
        [
            [(new_set(*state, used - k), new_active(*state, others - k)) for k in (1, 0)]
            for state, used, others in zip(states, n_used.tolist(), n_others.tolist(), strict=True)
        ]
    )
    return {True: _LogOdds(*table[..., 0].T), False: _LogOdds(*table.sum(axis=-1).T)}


@np.errstate(all="ignore")
def _odds_ratio(is_used: NDArray[np.bool_], log_odds: Floats) -> float:
    chance, other_chance = special.expit(log_odds), special.expit(-log_odds)
    support, against = other_chance[is_used].sum(), chance[~is_used].sum()
    ratio = (support or other_chance.mean()) / (against or chance.mean())
    is_resolved = (support or ratio <= 1) and (against or ratio >= 1) and (support or against)
    return float(ratio) if is_resolved and 0 < ratio < math.inf else math.nan
