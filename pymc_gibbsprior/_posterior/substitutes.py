"""Sets of features that stand for each other.

A draw needs only one of several near-copies, so they split their probability. A set is relevant in
a draw if any of its members is.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from .._data.copies import find_copies
from .._data.correlation import feature_correlations
from .._data.features import regroup
from .._data.tables import Label
from .._kernels.arrays import Floats, Integers
from .._validation import listing
from .probabilities import Probabilities, probabilities_of
from .trace import Fitted, training_codes
from .usage import Usage

type Groups = Mapping[Any, Any] | Literal["auto"] | None
type Sets = dict[Label, list[Label]]  # the members, by the name of their set

_LEAST_CORRELATION = 0.7  # between any two members
_COVERED = 0.95  # of the probability that a set could reach
_MOST_CANDIDATES = 500


class StandsForSet:
    """The most probable feature of a set, which is printed with the others. `members` has all."""

    members: list[Label]

    def __repr__(self) -> str:
        return f"{self.members[0]!r} (or {listing(self.members[1:])})"


class _Name(StandsForSet, str):
    __slots__ = ()


class _Position(StandsForSet, int):
    pass


def as_finding(members: Sequence[Label]) -> Any:
    """Return the first member's label, which still picks its column out of X."""
    first = members[0]
    if isinstance(first, float):
        return first
    finding = _Name(first) if isinstance(first, str) else _Position(first)
    finding.members = list(members)
    return finding


class Grouped(NamedTuple):
    """The probabilities of some sets, and of the features that are in none."""

    probabilities: Probabilities
    sets: Sets
    usage: Usage
    features: pd.Index
    of_column: Integers  # its place in those

    def places(self, chosen: Sequence[Label]) -> Integers:
        """Return the place of each column's set or feature among some of them, or -1."""
        return np.asarray(pd.Index(chosen).get_indexer(self.features)[self.of_column])


def grouped(
    idata: xr.DataTree,
    fitted: Fitted,
    usage: Usage,
    groups: Any,
    by: str | None = None,
    threshold: float = 0.5,
) -> Grouped:
    """Read `groups`, which names sets, or is "auto" for those that reach the threshold."""
    schema, own = fitted.schema, probabilities_of(fitted, usage, by)
    if isinstance(groups, str) and groups == "auto":
        codes = training_codes(idata, fitted)
        groups = None if codes is None else _find_sets(fitted, codes, own, threshold)
    elif not isinstance(groups, Mapping | None):
        raise ValueError("`groups` must be 'auto', None, or a dict of lists of features.")
    if not groups:
        return Grouped(own, {}, usage, fitted.features, schema.features.of_column)
    units = regroup(groups, schema.encoding, schema.features)
    unit_of = np.zeros(len(fitted.features), np.intp)
    unit_of[schema.features.of_column] = units.of_column
    if (is_split := unit_of[schema.features.of_column] != units.of_column).any():
        name = fitted.features[schema.features.of_column[is_split.argmax()]]
        raise ValueError(f"{name!r} was fitted as one group, so `groups` cannot take a part of it.")
    names, merged = pd.Index(units.names, name="feature"), usage.merged(unit_of)
    in_order = own.mean.index
    owners = names[unit_of[fitted.features.get_indexer(in_order)]]
    sets = {name: in_order[owners == name].tolist() for name in names[names.isin(list(groups))]}
    return Grouped(
        probabilities_of(fitted, merged, by, names), sets, merged, names, units.of_column
    )


def _find_sets(fitted: Fitted, codes: Floats, own: Probabilities, threshold: float) -> Sets:
    """Join exact copies. Then add to each feature in turn the substitutes that it lacks most."""
    names, draws = fitted.features, np.concatenate(own.draws)
    events = dict(zip(names.get_indexer(own.used).tolist(), draws.T, strict=True))
    blocks = {j: [j] for j in events}
    for copies in find_copies(codes, fitted.schema):
        if used := [j for j in copies if blocks.pop(j, None)]:
            blocks[used[0]] = copies
            events[used[0]] = np.any([events[j] for j in used], axis=0)
    firsts = sorted((j for j in blocks if events[j].any()), key=lambda j: -events[j].sum())
    firsts = firsts[:_MOST_CANDIDATES]
    present = np.reshape([events[j] for j in firsts], (len(firsts), len(draws)))
    correlations = feature_correlations(codes, fitted.schema, np.array(firsts, np.intp))
    is_near, is_free = correlations >= _LEAST_CORRELATION, np.ones(len(firsts), bool)
    found = {}
    for seed in (seed for seed in range(len(firsts)) if is_free[seed]):
        chosen = _grow(seed, present, is_near & is_free, threshold)
        # Draws often use several near-copies at once, so the rest of a finding's must be sure.
        is_rest = present[seed].mean() < threshold and (is_near[chosen] & ~is_free).any()
        if present[chosen].any(axis=0).mean() >= max(threshold, _COVERED * is_rest):
            is_free[chosen] = False
            members = names[[j for place in chosen for j in blocks[firsts[place]]]]
            if len(members) > 1:
                found[own.mean.index[own.mean.index.isin(members)][0]] = members.tolist()
    return found


def _grow(seed: int, present: Any, is_near: Any, threshold: float) -> list[int]:
    """Add the feature that covers most new draws, until the set has nearly all that it can get.

    A feature that passes by itself joins only if it mostly takes the place of the others.
    """
    chosen, covered, may_join = [seed], present[seed], is_near[seed].copy()
    while True:
        candidates = np.flatnonzero(may_join)
        totals, gains = present[candidates].mean(1), (present[candidates] & ~covered).mean(1)
        gains *= (totals < threshold) | (2 * gains > totals)
        reach = covered | present[candidates[gains > 0]].any(axis=0)
        if covered.sum() >= _COVERED * reach.sum():
            return chosen
        chosen.append(best := int(candidates[gains.argmax()]))
        covered, may_join = covered | present[best], may_join & is_near[best]
