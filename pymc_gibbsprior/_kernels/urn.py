"""The Pólya urn of the Gibbs prior.

With B splits on Q variables and b = 1/a, the posterior weight of D = d is
pi(d) d!/(d-Q)! / prod_{i<B} (d + i b). Given D, the next split takes a used variable j with
probability (1 + n_j b)/(D + B b), and some unused one with probability (D - Q)/(D + B b).
Written in b, equal weights on the active set (a = infinity) need no case of their own.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from .jit import Array, entry, inline, inner

_TOTALS = np.dtype(
    [
        ("n_splits", "i8"),  # B
        ("n_used", "i8"),  # Q
        ("spread", "f8"),  # b = 1/a
        ("all_active", "?"),  # D = P for certain
        ("weighted", "?"),
        ("independent", "?"),  # plain BART, where the weights are the split probabilities
        ("learn_spread", "?"),
    ],
    align=True,
)
_VARIABLE = np.dtype(
    [
        ("count", "i8"),  # n_j
        ("rank", "i8"),  # the variable's place in `Urn.order`
        ("weight", "f8"),  # sums to 1 over the variables
        ("offer", "f8"),  # its chance in the proposals that ignore the counts
        ("cumulative", "f8"),  # of the offers
    ]
)
_MEMO = np.dtype([("key", "i8"), ("used", "f8"), ("unused", "f8"), ("log_unused", "f8")])
_NEGLIGIBLE = 40.0
# The shares of an exploring proposal that ignore the counts, and that favour no used variable.
_BY_OFFER, _EVENLY = 0.5, 0.3


class Urn(NamedTuple):
    """The counts of the splits, and what is needed to weigh one more."""

    totals: Array  # (1,) of _TOTALS
    variables: Array  # (P,) of _VARIABLE
    order: Array  # (P,) the variables, the Q used ones first
    log_pmf: Array  # (P + 1,) log pi(d)
    log_subsets: Array  # log(q! e_q(weights)) for each reachable q; empty without weights
    memo: Array  # (1024, 64) of _MEMO, for the latest (B, Q) that fell on each cell


def new_urn(
    log_pmf: Array,
    concentration: float,
    weights: Array | None = None,
    max_splits: int = 0,
    learn_concentration: bool = False,
) -> Urn:
    """Make an empty urn. With `weights`, it can hold up to `max_splits` splits."""
    n = len(log_pmf) - 1
    totals = np.zeros(1, _TOTALS)
    totals["spread"] = 1 / concentration
    totals["all_active"] = np.isneginf(log_pmf[:-1]).all()
    totals["independent"] = totals["all_active"] & math.isinf(concentration)
    totals["weighted"] = weights is not None
    totals["learn_spread"] = learn_concentration
    variables = np.zeros(n, _VARIABLE)
    variables["rank"] = np.arange(n)
    variables["weight"] = 1 / n if weights is None else weights / weights.sum()
    variables["offer"], variables["cumulative"] = variables["weight"], variables["weight"].cumsum()
    log_subsets = np.zeros(0)
    if weights is not None:
        log_subsets = _log_ordered_subsets(np.log(variables["weight"]), min(n, max_splits + 1))
    order = np.arange(n)
    return Urn(totals, variables, order, log_pmf, log_subsets, np.zeros((1024, 64), _MEMO))


def set_offers(urn: Urn, offers: Array) -> None:
    """Change the proposals that ignore the counts. Plain BART's must stay its weights."""
    if not urn.totals["independent"][0]:
        urn.variables["offer"] = offers / offers.sum()
        urn.variables["cumulative"] = urn.variables["offer"].cumsum()


def _log_ordered_subsets(log_weights: Array, largest: int) -> Array:
    """Return log(q! e_q(weights)) for q = 0, ..., largest."""
    result = np.zeros(largest + 1)
    prefixes = np.zeros(len(log_weights) + 1)  # log e_q of the first 0, 1, ... weights
    for q in range(1, largest + 1):
        prefixes = np.append(-np.inf, np.logaddexp.accumulate(log_weights + prefixes[:-1]))
        result[q] = prefixes[-1] + math.lgamma(q + 1)
    return result


@inner
def _log_rising(start: float, step: float, n: int) -> float:
    """Return the log of start (start + step) ... (start + (n - 1) step)."""
    if step < 1e-100:
        return n * math.log(start)
    x = start / step
    if x > 1e5:  # the two log-gammas would cancel; Stirling's series does not
        return n * math.log(start) + (x + n - 0.5) * math.log1p(n / x) - n - n / (12 * x * (x + n))
    return n * math.log(step) + math.lgamma(x + n) - math.lgamma(x)


@inner
def _log_size_likelihood(d: int, n_splits: int, n_used: int, spread: float) -> float:
    falling = math.lgamma(d + 1.0) - math.lgamma(d - n_used + 1.0)
    return falling - _log_rising(float(d), spread, n_splits)


@inner
def _sum_over_sizes(
    log_pmf: Array, n_splits: int, n_used: int, spread: float
) -> tuple[float, float]:
    """Return the logs of E[1/(D + B b)] and E[(D - Q)/(D + B b)], given the splits."""
    total = used = unused = previous = -np.inf
    for d in range(max(n_used, 1), len(log_pmf)):
        if log_pmf[d] == -np.inf:
            continue
        likelihood = _log_size_likelihood(d, n_splits, n_used, spread)
        # The likelihood has one mode in d, so past the mode it bounds all that is left.
        if likelihood < previous and likelihood < min(used, unused) - _NEGLIGIBLE:
            break
        previous = likelihood
        term = likelihood + log_pmf[d]
        share = term - math.log(d + n_splits * spread)
        total = np.logaddexp(total, term)
        used = np.logaddexp(used, share)
        if d > n_used:
            unused = np.logaddexp(unused, share + math.log(d - n_used))
    return used - total, unused - total


@inline
def _shares(urn: Urn) -> tuple[float, float, float]:
    """Return the two expectations of `_sum_over_sizes`, and the second's log: it may underflow."""
    totals = urn.totals[0]
    n_splits, n_used, n = totals.n_splits, totals.n_used, len(urn.order)
    if totals.all_active:
        used = 1 / (n + n_splits * totals.spread)
        return used, used * (n - n_used), np.log(used * (n - n_used))
    cell = urn.memo[n_splits & 1023, n_used & 63]
    key = (n_splits << 24) + n_used + 1
    if cell.key != key:
        log_used, cell.log_unused = _sum_over_sizes(urn.log_pmf, n_splits, n_used, totals.spread)
        cell.key, cell.used, cell.unused = key, math.exp(log_used), math.exp(cell.log_unused)
    return cell.used, cell.unused, cell.log_unused


@inline
def _swap_to(urn: Urn, variable: int, rank: int) -> None:
    old, other = urn.variables[variable].rank, urn.order[rank]
    urn.order[old], urn.order[rank] = other, variable
    urn.variables[other].rank = old
    urn.variables[variable].rank = rank


@inner
def add(urn: Urn, variable: int) -> None:
    """Count one more split on a variable."""
    totals = urn.totals[0]
    if urn.variables[variable].count == 0:
        _swap_to(urn, variable, totals.n_used)
        totals.n_used += 1
    urn.variables[variable].count += 1
    totals.n_splits += 1


@inner
def remove(urn: Urn, variable: int) -> None:
    """Count one split fewer on a variable."""
    totals = urn.totals[0]
    totals.n_splits -= 1
    urn.variables[variable].count -= 1
    if urn.variables[variable].count == 0:
        totals.n_used -= 1
        _swap_to(urn, variable, totals.n_used)


@inline
def _draw_by_offer(urn: Urn, u: float) -> int:
    low, n = 0, len(urn.order)
    while n > 1:  # a bisection with no branch to mispredict
        low += n // 2 * (urn.variables[low + n // 2 - 1].cumulative <= u)
        n -= n // 2
    return low


@inner
def draw(urn: Urn, explore: bool, rng: Generator) -> int:
    """Propose a variable from the unweighted urn or, to `explore`, from a mixture with it."""
    totals = urn.totals[0]
    n_used, u = totals.n_used, rng.random() if explore else 1.0
    if totals.independent or u < _BY_OFFER:
        return _draw_by_offer(urn, rng.random())
    if u < _BY_OFFER + _EVENLY and n_used > 0:
        return int(urn.order[int(rng.random() * n_used)])
    if n_used < len(urn.order) and rng.random() < _shares(urn)[1]:
        return int(urn.order[n_used + int(rng.random() * (len(urn.order) - n_used))])
    left = rng.random() * (n_used + totals.n_splits * totals.spread)
    for rank in range(n_used - 1):
        left -= 1 + urn.variables[urn.order[rank]].count * totals.spread
        if left < 0:
            return int(urn.order[rank])
    return int(urn.order[n_used - 1])


@inline
def _psi(urn: Urn, variable: int) -> float:
    """Return the probability, in the unweighted urn, that the next split takes a variable."""
    totals, count = urn.totals[0], urn.variables[variable].count
    used, unused, _ = _shares(urn)
    if count > 0:
        return float(used * (1 + count * totals.spread))
    return unused / (len(urn.order) - int(totals.n_used))


@inner
def log_importance(urn: Urn, variable: int, explore: bool) -> float:
    """Return log(psi_j / q_j): one more split's prior ratio over its chance in `draw`."""
    totals, entered, result = urn.totals[0], urn.variables[variable], 0.0
    if totals.independent:
        return result
    if explore:
        psi, evenly = _psi(urn, variable), _EVENLY if totals.n_used else 0.0
        chance = (1 - _BY_OFFER - evenly) * psi + _BY_OFFER * entered.offer
        if entered.count > 0:
            return math.log(psi / (chance + evenly / totals.n_used))
        result = _shares(urn)[2] - math.log(chance * (len(urn.order) - totals.n_used))
    if totals.weighted and entered.count == 0:
        q = totals.n_used
        result += math.log((len(urn.order) - q) * entered.weight)
        result += urn.log_subsets[q] - urn.log_subsets[q + 1]
    return result


@inner
def _log_spread_posterior(urn: Urn, spread: float) -> float:
    """Return the log density of log b under DART, where a/(1 + a) is Beta(1/2, 1)."""
    totals = urn.totals[0]
    result = math.log(spread) - 1.5 * math.log1p(spread)
    for rank in range(totals.n_used):
        result += _log_rising(1.0, spread, urn.variables[urn.order[rank]].count)
    return result - _log_rising(float(len(urn.order)), spread, totals.n_splits)


@inner
def update_concentration(urn: Urn, rng: Generator) -> None:
    """Take one random-walk step on DART's concentration, if it is learned."""
    totals = urn.totals[0]
    if totals.learn_spread:
        proposed = totals.spread * math.exp(rng.standard_normal())
        log_ratio = _log_spread_posterior(urn, proposed) - _log_spread_posterior(urn, totals.spread)
        if log_ratio > -rng.standard_exponential():
            totals.spread = proposed


@entry
def next_probabilities(urn: Urn, variables: Array) -> Array:
    """Add splits on `variables`, and return psi_j of the unweighted urn for every j."""
    for variable in variables:
        add(urn, variable)
    return np.array([_psi(urn, j) for j in range(len(urn.order))])


@entry
def used_pmf(urn: Urn, n_splits: int) -> Array:
    """Return the prior pmf of Q after `n_splits` splits. The urn is left spoilt."""
    totals, pmf = urn.totals[0], np.zeros(len(urn.order) + 1)
    pmf[0] = 1.0
    for split in range(n_splits):
        totals.n_splits = split
        for q in range(min(split, len(urn.order) - 1), -1, -1):
            if pmf[q] > 0:
                totals.n_used = q
                used, unused, _ = _shares(urn)
                pmf[q + 1] += pmf[q] * unused
                pmf[q] *= (q + split * totals.spread) * used
    return pmf


@entry
def active_pmf(log_pmf: Array, n_splits: int, n_used: int, spread: float) -> Array:
    """Return the pmf of D, on 0, ..., P, given B splits on Q variables."""
    terms = np.full(len(log_pmf), -np.inf)
    for d in range(max(n_used, 1), len(log_pmf)):
        terms[d] = log_pmf[d] + _log_size_likelihood(d, n_splits, n_used, spread)
    pmf = np.exp(terms - terms.max())
    return pmf / pmf.sum()
