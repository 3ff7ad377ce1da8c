"""Credible sets of correlated features."""

import heapq
import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from .._data.correlation import feature_correlations
from .._validation import check_real
from .agreement import doubts_of_probabilities
from .checks import warn_of_faults
from .probabilities import probabilities_of
from .trace import find_ensemble
from .usage import read_usage

_BEAM = 20  # the sets of each size that a search keeps


class _Set(NamedTuple):
    """Features and draws are the bits of an integer."""

    members: int
    draws: int  # in which a member is in use
    joinable: int  # the features that are correlated with every member


def credible_sets(
    idata: xr.DataTree,
    X: Any,
    var_name: str | None = None,
    *,
    level: float = 0.95,
    min_correlation: float = 0.5,
) -> pd.DataFrame:
    """Return the smallest sets of correlated features of which at least one is in use.

    Among near-copies no column may be certain, though the set is. A feature that is certain by
    itself is a set of one. No feature is in two sets. It warns of faults as `inclusion` does.

    Parameters
    ----------
    idata : DataTree
    X : table or array
        The rows that give the correlations, usually the training table.
    var_name : str, optional
        The ensemble. It may be left out where the model has one.
    level : float
        The least posterior probability of a set.
    min_correlation : float
        The least absolute rank correlation between any two members. For a categorical column or a
        group, it is the largest that a combination of its levels or columns reaches.

    Returns
    -------
    DataFrame
        A row for each set, smallest first. `features` lists its members, most probable first.
        `prob` is the share of draws that use at least one, `chain_range` the highest chain's
        share less the lowest's, and `correlation` the least between two members.

    Examples
    --------
    >>> ["dose"] in pgp.credible_sets(idata, X)["features"].tolist()
    True
    """
    level = check_real("level", level, lambda p: 0 < p <= 1, "above 0 and up to 1")
    least = check_real("min_correlation", min_correlation, lambda r: 0 <= r <= 1, "from 0 to 1")
    fitted = find_ensemble(idata, var_name)
    codes, _ = fitted.read(X)
    used, counts, *_ = usage = read_usage(fitted)
    order = np.argsort(-np.count_nonzero(counts, axis=0), kind="stable")
    used = used[order]
    present = counts[:, order] > 0
    correlations = feature_correlations(codes, fitted.schema, used)
    needed = math.ceil(level * len(present) - 1e-9)
    rows = []
    for members in _disjoint_sets(_as_bits(present.T), _as_bits(correlations >= least), needed):
        by_chain = present[:, members].any(axis=1).reshape(fitted.shape).mean(axis=1)
        names = [fitted.schema.features.names[j] for j in used[members]]
        weakest = correlations[np.ix_(members, members)].min()
        rows.append((names, by_chain.mean(), np.ptp(by_chain), weakest))
    in_use = probabilities_of(fitted, usage, "prob")
    warn_of_faults(idata, fitted, doubts_of_probabilities(in_use, level))
    return pd.DataFrame(rows, columns=["features", "prob", "chain_range", "correlation"])


def _as_bits(table: Any) -> list[int]:
    return [int.from_bytes(np.packbits(row, bitorder="little"), "little") for row in table]


def _listed(bits: int) -> list[int]:
    places = []
    while bits:
        places.append((bits & -bits).bit_length() - 1)
        bits &= bits - 1
    return places


def _disjoint_sets(draws: list[int], neighbours: list[int], needed: int) -> list[list[int]]:
    """Take the smallest set, then the most probable, again and again from the features left."""
    free = (1 << len(draws)) - 1
    queue = [(0, 0, seed, 0) for seed in range(len(draws))]
    chosen = []
    while queue:
        _, _, seed, members = heapq.heappop(queue)
        if members and members & free == members:
            chosen.append(_listed(members))
            free &= ~members
        elif free >> seed & 1:
            # A search adds only less probable features, so no two searches meet the same set.
            start = _Set(1 << seed, draws[seed], neighbours[seed] & free & -(2 << seed))
            if found := _search(start, draws, neighbours, needed):
                size = found.members.bit_count()
                heapq.heappush(queue, (size, -found.draws.bit_count(), seed, found.members))
    return chosen


def _search(start: _Set, draws: list[int], neighbours: list[int], needed: int) -> _Set | None:
    """Grow the most probable sets one feature at a time, until one covers enough draws."""
    beam = [start]
    while beam and beam[0].draws.bit_count() < needed:
        larger: dict[int, _Set] = {}
        for members, covered, joinable in beam:
            grown = []
            reach = covered
            for j in _listed(joinable):
                if draws[j] & ~covered:
                    still = joinable & neighbours[j] & ~(1 << j)
                    grown.append(_Set(members | 1 << j, covered | draws[j], still))
                    reach |= draws[j]
            if reach.bit_count() >= needed:
                larger |= {each.members: each for each in grown}
        beam = heapq.nlargest(_BEAM, larger.values(), key=lambda each: each.draws.bit_count())
    return beam[0] if beam else None
