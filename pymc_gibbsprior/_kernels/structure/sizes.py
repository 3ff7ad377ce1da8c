"""Sums over D, the number of active variables.

With B splits on Q variables and b = 1/a, the posterior weight of D = d is
pi(d) d!/(d-Q)! / prod_{i<B} (d + i b). Written in b, the inverse concentration, equal weights on
the active set (a = infinity) need no case of their own.
"""

import math
from typing import Annotated

import numpy as np
from scipy import special

from ..arrays import Floats
from ..compiler.jit import entry, inner

type BySize = Annotated[Floats, "variables + 1"]

_NEGLIGIBLE = 40.0


def given_included(log_pmf: BySize, n_included: int) -> BySize:
    """Return the weights of D that allow for some variables being in every active set."""
    if not n_included:
        return log_pmf
    sizes = np.maximum(np.arange(len(log_pmf)), n_included)
    weights = log_pmf + special.gammaln(sizes - n_included + 1) - special.gammaln(sizes + 1)
    return np.asarray(weights - special.logsumexp(weights))


@inner
def log_rising(start: float, step: float, n: int) -> float:
    """Return the log of start (start + step) ... (start + (n - 1) step)."""
    if step < 1e-100:
        return n * math.log(start)
    x = start / step
    if x > 1e5:  # the two log-gammas would cancel; Stirling's series does not
        return n * math.log(start) + (x + n - 0.5) * math.log1p(n / x) - n - n / (12 * x * (x + n))
    return n * math.log(step) + math.lgamma(x + n) - math.lgamma(x)


@inner
def _log_size_likelihood(d: int, n_splits: int, n_used: int, b: float) -> float:
    falling = math.lgamma(d + 1.0) - math.lgamma(d - n_used + 1.0)
    return falling - log_rising(float(d), b, n_splits)


@inner
def sum_over_sizes(
    log_pmf: BySize, n_splits: int, n_used: int, b: float
) -> tuple[float, float, float]:
    """Return the logs of the weights' total, E[1/(D + B b)] and E[(D - Q)/(D + B b)]."""
    total = used = unused = previous = -np.inf
    for d in range(max(n_used, 1), len(log_pmf)):
        if log_pmf[d] == -np.inf:
            continue
        likelihood = _log_size_likelihood(d, n_splits, n_used, b)
        # The likelihood has one mode in d, so past the mode it bounds all that is left.
        if likelihood < previous and likelihood < min(used, unused) - _NEGLIGIBLE:
            break
        previous = likelihood
        term = likelihood + log_pmf[d]
        share = term - math.log(d + n_splits * b)
        total = np.logaddexp(total, term)
        used = np.logaddexp(used, share)
        if d > n_used:
            unused = np.logaddexp(unused, share + math.log(d - n_used))
    return total, used - total, unused - total


@entry
def _add_size_likelihoods(terms: BySize, n_splits: int, n_used: int, b: float) -> None:
    for d in range(len(terms)):
        terms[d] += _log_size_likelihood(d, n_splits, n_used, b) if d >= max(n_used, 1) else -np.inf


@entry
def log_partition_weights(n_splits: int, most: int, b: float) -> Floats:
    """Return the log of the urn's total weight on the partitions of B splits into 0, 1, ... sets.

    A set of n splits weighs (1 + b) ... (1 + (n - 1) b). These are generalised Stirling numbers.
    """
    weights = np.zeros(most + 1)
    for q in range(1, most + 1):
        weights[q] = -np.inf
    for i in range(n_splits):
        for q in range(min(i + 1, most), 0, -1):
            weights[q] = np.logaddexp(weights[q - 1], weights[q] + math.log(q + i * b))
        weights[0] = -np.inf
    return weights


def active_pmf(log_pmf: BySize, n_splits: int, n_used: int, b: float) -> BySize:
    """Return the pmf of D, on 0, ..., P, given B splits on Q variables."""
    terms = log_pmf.copy()
    _add_size_likelihoods(terms, n_splits, n_used, b)
    pmf = np.exp(terms - terms.max())
    return np.asarray(pmf / pmf.sum())
