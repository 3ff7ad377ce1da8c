"""The Pólya urn of the Gibbs prior.

There are B splits on Q variables, n_j of them on variable j, and b = 1/a. Given D, the next split
takes a used variable j with probability (1 + n_j b)/(D + B b), and some unused one with
probability (D - Q)/(D + B b).

An included variable is known to be active, so the urn takes it for used even if n_j is 0. Here D
and Q count the r included variables. The others are then a choice of D - r among P - r, which
only multiplies the prior of D by (D - r)!/D!.
"""

import math
from collections.abc import Sequence
from typing import Annotated, NamedTuple

import numpy as np
from numpy.random import Generator

from ..arrays import Floats, Integers, PerVariable, Record, Records
from ..compiler.jit import entry, inline, inner
from .chance import accepts, pick
from .sizes import BySize, given_included, log_rising, sum_over_sizes

_TOTALS = np.dtype(
    [
        ("n_splits", "i8"),  # B
        ("n_used", "i8"),  # Q
        ("inverse_concentration", "f8"),  # b
        ("all_active", "?"),  # D = P for certain
        ("weighted", "?"),
        ("independent", "?"),  # plain BART, where the weights are the split probabilities
        ("learn_concentration", "?"),
    ],
    align=True,
)
_VARIABLE = np.dtype(
    [
        ("count", "i8"),  # n_j
        ("rank", "i8"),  # the variable's place in `Urn.order`
        ("weight", "f8"),  # sums to 1 over the variables
        ("proposal", "f8"),  # its chance in the proposals that ignore the counts
        ("cumulative", "f8"),  # of those chances
        ("included", "?"),
    ],
    align=True,
)
_SHARES = np.dtype(
    [
        ("key", "i8"),  # the (B, Q) that these belong to
        ("used", "f8"),  # E[1/(D + B b)]
        ("unused", "f8"),  # E[(D - Q)/(D + B b)]
        ("log_unused", "f8"),  # that one may underflow
        ("log_total", "f8"),  # of the weights of D
    ]
)
# The shares of an exploring proposal that ignore the counts, and that favour no used variable.
_BY_PROPOSAL = 0.5
_EVENLY = 0.3


class Urn(NamedTuple):
    """The counts of the splits, and what is needed to weigh one more."""

    totals: Annotated[Records, _TOTALS, "1"]
    variables: Annotated[Records, _VARIABLE, "variables"]
    order: Annotated[Integers, "variables"]  # the Q used ones first
    log_pmf: BySize  # log pi(d)
    log_subsets: Annotated[Floats, "sizes"]  # log(q! e_q(weights)); empty without weights
    memo: Annotated[Records, _SHARES, "2^i, 2^j"]  # for the latest (B, Q) that fell on each cell


def new_urn(
    log_pmf: BySize,
    concentration: float,
    weights: PerVariable | None = None,
    max_splits: int = 1023,
    learn_concentration: bool = False,
    included: Sequence[int] = (),
) -> Urn:
    """Make an empty urn. With `weights`, it can hold up to `max_splits` splits."""
    n = len(log_pmf) - 1
    totals = np.zeros(1, _TOTALS)
    totals["n_used"] = len(included)
    totals["inverse_concentration"] = 1 / concentration
    totals["all_active"] = np.isneginf(log_pmf[:-1]).all()
    totals["independent"] = totals["all_active"] & math.isinf(concentration)
    totals["weighted"] = weights is not None
    totals["learn_concentration"] = learn_concentration
    variables = np.zeros(n, _VARIABLE)
    variables["included"][list(included)] = True
    order = np.argsort(~variables["included"], kind="stable")
    variables["rank"][order] = np.arange(n)
    variables["weight"] = 1 / n if weights is None else weights / weights.sum()
    variables["proposal"] = variables["weight"]
    variables["cumulative"] = variables["weight"].cumsum()
    log_subsets = np.zeros(0)
    if weights is not None:
        others = np.log(variables["weight"][order[len(included) :]])
        log_subsets = log_ordered_subsets(others, min(len(others), max_splits + 1))
        log_subsets = np.append(np.zeros(len(included)), log_subsets)
    log_pmf = given_included(log_pmf, len(included))
    memo = np.zeros(
        (min(2 ** max_splits.bit_length(), 1024), min(2 ** n.bit_length(), 64)), _SHARES
    )
    return Urn(totals, variables, order, log_pmf, log_subsets, memo)


def set_proposal(urn: Urn, weights: PerVariable) -> None:
    """Change the proposals that ignore the counts. Plain BART's must stay its own weights."""
    if not urn.totals["independent"][0]:
        urn.variables["proposal"] = weights / weights.sum()
        urn.variables["cumulative"] = urn.variables["proposal"].cumsum()


def log_ordered_subsets(log_weights: PerVariable, largest: int) -> Floats:
    """Return log(q! e_q(weights)) for q = 0, ..., largest."""
    result = np.zeros(largest + 1)
    prefixes = np.zeros(len(log_weights) + 1)  # log e_q of the first 0, 1, ... weights
    for q in range(1, largest + 1):
        prefixes = np.append(-np.inf, np.logaddexp.accumulate(log_weights + prefixes[:-1]))
        result[q] = prefixes[-1] + math.lgamma(q + 1)
    return result


@inner
def _shares(urn: Urn) -> Record:
    """Return the sums over D for the present counts."""
    totals = urn.totals[0]
    n_splits = totals.n_splits
    n_used = totals.n_used
    b = totals.inverse_concentration
    shares = urn.memo[n_splits & (urn.memo.shape[0] - 1), n_used & (urn.memo.shape[1] - 1)]
    key = (n_splits << 24) + n_used + 1
    if totals.all_active:  # b may be learned, so nothing is kept
        shares.used = 1 / (len(urn.order) + n_splits * b)
        shares.unused = shares.used * (len(urn.order) - n_used)
        shares.log_unused = np.log(shares.unused)
    elif shares.key != key:
        log_total, log_used, log_unused = sum_over_sizes(urn.log_pmf, n_splits, n_used, b)
        shares.key = key
        shares.used = math.exp(log_used)
        shares.unused = math.exp(log_unused)
        shares.log_unused = log_unused
        shares.log_total = log_total
    return shares


@inline
def _swap_to(urn: Urn, variable: int, rank: int) -> None:
    old_rank = urn.variables[variable].rank
    other = urn.order[rank]
    urn.order[old_rank] = other
    urn.order[rank] = variable
    urn.variables[other].rank = old_rank
    urn.variables[variable].rank = rank


@inline
def is_used(urn: Urn, variable: int) -> bool:
    """Say whether a variable has a split, or is included."""
    return bool(urn.variables[variable].rank < urn.totals[0].n_used)


@inner
def add(urn: Urn, variable: int) -> None:
    """Count one more split on a variable."""
    totals = urn.totals[0]
    if not is_used(urn, variable):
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
    if urn.variables[variable].count == 0 and not urn.variables[variable].included:
        totals.n_used -= 1
        _swap_to(urn, variable, totals.n_used)


@inline
def draw_by_proposal(urn: Urn, u: float) -> int:
    """Return the variable at a uniform number, in the proposals that ignore the counts."""
    low = 0
    n = len(urn.order)
    while n > 1:  # a bisection with no branch to mispredict
        low += n // 2 * (urn.variables[low + n // 2 - 1].cumulative <= u)
        n -= n // 2
    return low


@inner
def draw(urn: Urn, explore: bool, rng: Generator) -> int:
    """Propose a variable from the unweighted urn or, to `explore`, from a mixture with it."""
    totals = urn.totals[0]
    n_used = totals.n_used
    part = rng.random() if explore else 1.0
    if totals.independent or part < _BY_PROPOSAL:
        return draw_by_proposal(urn, rng.random())
    if part < _BY_PROPOSAL + _EVENLY and n_used > 0:
        return int(urn.order[pick(n_used, rng)])
    if n_used < len(urn.order) and rng.random() < _shares(urn).unused:
        return int(urn.order[n_used + pick(len(urn.order) - n_used, rng)])
    b = totals.inverse_concentration
    left = rng.random() * (n_used + totals.n_splits * b)
    for rank in range(n_used - 1):
        left -= 1 + urn.variables[urn.order[rank]].count * b
        if left < 0:
            return int(urn.order[rank])
    return int(urn.order[n_used - 1])


@inline
def next_chance(urn: Urn, variable: int) -> float:
    """Return psi_j: the chance, in the unweighted urn, that the next split takes variable j."""
    totals = urn.totals[0]
    count = urn.variables[variable].count
    if is_used(urn, variable):
        return float(_shares(urn).used * (1 + count * totals.inverse_concentration))
    return float(_shares(urn).unused / (len(urn.order) - totals.n_used))


@inner
def log_importance(urn: Urn, variable: int, explore: bool) -> float:
    """Return log(psi_j / q_j): one more split's prior ratio over its chance in `draw`."""
    totals = urn.totals[0]
    own = urn.variables[variable]
    n_unused = len(urn.order) - totals.n_used
    result = 0.0
    if totals.independent:
        return result
    if explore:
        psi = next_chance(urn, variable)
        evenly = _EVENLY if totals.n_used else 0.0
        chance = (1 - _BY_PROPOSAL - evenly) * psi + _BY_PROPOSAL * own.proposal
        if is_used(urn, variable):
            return math.log(psi / (chance + evenly / totals.n_used))
        result = _shares(urn).log_unused - math.log(chance * n_unused)
    if totals.weighted and not is_used(urn, variable):
        result += math.log(n_unused * own.weight)
        result += urn.log_subsets[totals.n_used] - urn.log_subsets[totals.n_used + 1]
    return result


@inner
def log_prior(urn: Urn) -> float:
    """Return the log prior probability of the variables of all the splits, given b."""
    totals = urn.totals[0]
    n = len(urn.order)
    b = totals.inverse_concentration
    log_weights = log_counts = 0.0
    for rank in range(totals.n_used):
        own = urn.variables[urn.order[rank]]
        log_weights += math.log(own.weight) * (own.count if totals.independent else 1)
        log_counts += log_rising(1.0, b, own.count)
    if totals.independent:
        return log_weights
    log_ordered_sets = math.lgamma(n + 1.0) - math.lgamma(n - totals.n_used + 1.0)
    if totals.all_active:
        log_total = log_ordered_sets - log_rising(float(n), b, totals.n_splits)
    else:
        log_total = _shares(urn).log_total
    if totals.weighted:
        return float(log_total + log_counts + log_weights - urn.log_subsets[totals.n_used])
    return log_total + log_counts - log_ordered_sets


@inner
def _log_concentration_posterior(urn: Urn) -> float:
    """Return the log density of log b under DART, where a/(1 + a) is Beta(1/2, 1)."""
    b = urn.totals[0].inverse_concentration
    return math.log(b) - 1.5 * math.log1p(b) + log_prior(urn)


@inner
def update_concentration(urn: Urn, rng: Generator) -> None:
    """Take one random-walk step on DART's concentration, if it is learned."""
    totals = urn.totals[0]
    if totals.learn_concentration:
        old = totals.inverse_concentration
        before = _log_concentration_posterior(urn)
        totals.inverse_concentration *= math.exp(rng.standard_normal())
        if not accepts(_log_concentration_posterior(urn) - before, rng):
            totals.inverse_concentration = old


@entry
def used_pmf(urn: Urn, n_splits: int) -> BySize:
    """Return the prior pmf of Q after `n_splits` splits. The urn is left spoilt."""
    totals = urn.totals[0]
    pmf = np.zeros(len(urn.order) + 1)
    pmf[0] = 1.0
    for split in range(n_splits):
        totals.n_splits = split
        for q in range(min(split, len(urn.order) - 1), -1, -1):
            if pmf[q] > 0:
                totals.n_used = q
                shares = _shares(urn)
                pmf[q + 1] += pmf[q] * shares.unused
                pmf[q] *= (q + split * totals.inverse_concentration) * shares.used
    return pmf
