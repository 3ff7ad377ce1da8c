"""The prior probability that an ensemble uses each feature.

Given D active variables, b = 1/a, and i splits that have all passed one of them over, the next
split takes it with probability 1/(D + i b). The rest is a sum over D, b and the number of splits.
"""

from typing import NamedTuple

import numpy as np
from scipy import signal, special

from .._kernels.arrays import Floats, PerVariable
from .._prior import concentration_rule
from .prior import Ensemble

_EXACT_SIZES = 200  # larger ones are shared between neighbours that are 2% apart
_NEGLIGIBLE = 1e-12


class _Cases(NamedTuple):
    """Pairs of D and b, with their prior probabilities."""

    size: Floats
    inverse_concentration: Floats
    chance: Floats


def prior_inclusion(ensemble: Ensemble) -> Floats:
    """Return a probability for each feature."""
    result = np.zeros(len(ensemble.schema.features.names))
    if ensemble.candidates.n_variables:
        result[ensemble.variable_features] = (1 - ensemble.p_empty) * _of_variables(ensemble)
    return result.clip(0.0, 1.0)


def _of_variables(ensemble: Ensemble) -> PerVariable:
    splits_pmf = _splits_pmf(ensemble)
    cases = _cases(ensemble)
    weights = ensemble.candidates.weights
    is_plain = (
        cases.size.min() == ensemble.candidates.n_variables
        and not cases.inverse_concentration.any()
    )
    if weights is not None and is_plain:  # the weights are then the split probabilities
        return np.asarray(1 - np.polyval(splits_pmf[::-1], 1 - weights / weights.sum()))
    passed_over = np.ones(len(cases.size))
    is_used = np.zeros(len(cases.size))  # for a variable that is active
    for i, chance in enumerate(splits_pmf):
        is_used += chance * (1 - passed_over)
        passed_over *= 1 - 1 / (cases.size + i * cases.inverse_concentration)
    result = np.full(ensemble.candidates.n_variables, cases.chance @ is_used)
    others = np.flatnonzero(~ensemble.is_included)
    n_others = cases.size - len(ensemble.schema.included)
    if weights is None:
        result[others] = cases.chance @ (n_others * is_used) / max(len(others), 1)
    elif len(others):
        used_pmf = _used_pmf(cases, n_others, splits_pmf)
        result[others] = _in_weighted_set(np.log(weights[others]), used_pmf)
    return result


def _splits_pmf(ensemble: Ensemble) -> Floats:
    """Return the prior of the number of splits in all the learners, which `max_splits` cuts off."""
    of_all = _with_learned_alpha if ensemble.monotone.any() else _with_fixed_alpha
    by_beta = ensemble.branching.size_pmfs
    parts, log_masses = zip(*(of_all(ensemble, of_one) for of_one in by_beta), strict=True)
    pmf = np.zeros(max(map(len, parts)))
    weights = special.softmax(ensemble.branching.log_chances + log_masses)
    for part, weight in zip(parts, weights, strict=True):
        pmf[: len(part)] += weight * part
    return pmf


def _with_fixed_alpha(ensemble: Ensemble, of_one: Floats) -> tuple[Floats, float]:
    """Return that prior given beta, and the log chance that `max_splits` is enough."""
    pmf, log_mass = np.ones(1), 0.0
    for bit in f"{ensemble.m:b}":  # a power by squaring
        pmf = signal.convolve(pmf, pmf)
        pmf = signal.convolve(pmf, of_one) if bit == "1" else pmf
        pmf = pmf[: ensemble.max_splits + 1].clip(0.0)
        log_mass = 2 * log_mass + np.log(pmf.sum())
        pmf = pmf[: np.flatnonzero(pmf >= _NEGLIGIBLE * pmf.max())[-1] + 1] / pmf.sum()
    return pmf, log_mass


def _with_learned_alpha(ensemble: Ensemble, of_one: Floats) -> tuple[Floats, float]:
    """Return those where the chance of a learner's first split is uniform up to alpha."""
    n, alpha = np.arange(ensemble.m + 1), ensemble.branching.alpha
    grown_pmf = special.betainc(1 + n, 1 + ensemble.m - n, alpha)  # up to a factor
    of_grown = np.append(0.0, of_one[1:]) / alpha
    pmf = np.zeros(1)
    for chance in grown_pmf[::-1]:  # by Horner's rule
        pmf = signal.convolve(pmf, of_grown)[: ensemble.max_splits + 1].clip(0.0)
        pmf[0] += chance
    return pmf / pmf.sum(), np.log(pmf.sum())


def _cases(ensemble: Ensemble) -> _Cases:
    n = ensemble.candidates.n_variables
    pmf = np.exp(ensemble.schema.log_size_pmf)
    exact = np.arange(min(len(ensemble.schema.included) + _EXACT_SIZES, n))
    sparse = np.geomspace(len(exact), n, 2 + int(50 * np.log(n / len(exact))))
    sizes = np.union1d(exact, sparse.round())
    places = np.interp(np.arange(n + 1), sizes, np.arange(len(sizes)))
    below = places.astype(int)
    chances = np.bincount(below, pmf * (below + 1 - places), len(sizes) + 1)
    chances += np.bincount(below + 1, pmf * (places - below), len(sizes) + 1)
    rule = concentration_rule(ensemble.schema.prior, n)
    rows = [(sizes[i], 1 / a, w * chances[i]) for i in np.flatnonzero(chances) for a, w in rule]
    return _Cases(*np.array(rows).T)


def _used_pmf(cases: _Cases, n_others: Floats, splits_pmf: Floats) -> Floats:
    """Return the prior of the number of variables in use, apart from the included ones."""
    counts = np.arange(min(int(n_others.max()), len(splits_pmf)) + 1)[:, None]
    unused = np.maximum(n_others - counts, 0)
    given_splits = (counts == 0) * cases.chance
    pmf = np.zeros(len(counts))
    for i, chance in enumerate(splits_pmf):
        pmf += chance * given_splits.sum(axis=1)
        entering = given_splits * unused / (cases.size + i * cases.inverse_concentration)
        given_splits -= entering
        given_splits[1:] += entering[:-1]
    return pmf[: np.flatnonzero(pmf > _NEGLIGIBLE)[-1] + 1]


def _in_weighted_set(log_weights: Floats, size_pmf: Floats) -> Floats:
    """Return each item's chance, if sets of one size have the odds of their products of weights."""
    # before[q][i] sums those products over the sets of q among the first i items.
    before = [np.zeros(len(log_weights) + 1)]
    for _ in size_pmf[1:]:
        before.append(np.append(-np.inf, np.logaddexp.accumulate(log_weights + before[-1][:-1])))
    result = np.zeros(len(log_weights))
    after = np.full(len(log_weights), -np.inf)  # the ways to go on, if item i is the q-th of a set
    for q in range(len(size_pmf) - 1, 0, -1):
        with np.errstate(divide="ignore"):
            ending = np.log(size_pmf[q]) - before[q][-1]
        after = np.logaddexp.accumulate(np.append(ending, (log_weights + after)[:0:-1]))[::-1]
        result += np.exp(before[q - 1][:-1] + log_weights + after)
    return result
