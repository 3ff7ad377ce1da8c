"""What gets selected: columns, or groups of them, and their prior weights."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .encoding import Encoding
from .tables import Label, as_label


@dataclass(frozen=True)
class Features:
    """The units of selection, in the order of their first columns."""

    names: list[Label]
    of_column: NDArray[np.intp]


def read_groups(groups: Any, encoding: Encoding) -> Features:
    """Read `groups`: a mapping from names to columns, or a label (or None) for each column."""
    labels = _group_labels(groups, encoding)
    alone = {name for name, label in zip(encoding.names, labels, strict=True) if label is None}
    if clashes := alone & set(labels):
        raise ValueError(
            f"`groups` uses the name {clashes.pop()!r}, which an ungrouped column has."
        )
    owners = [
        n if label is None else label for n, label in zip(encoding.names, labels, strict=True)
    ]
    return _from_owners(owners)


def regroup(groups: Any, encoding: Encoding, features: Features) -> Features:
    """Read a mapping from new names to features or columns. The other features stay as they are."""
    if groups is None:
        return features
    if not isinstance(groups, Mapping):
        raise ValueError("`groups` must be a dict of lists of features or columns.")
    new: dict[Label, list[Label]] = {}
    for name, members in groups.items():
        keys = members if pd.api.types.is_list_like(members) else [members]
        columns = [j for key in keys for j in columns_of(key, encoding, features, "groups")]
        new[as_label(name)] = [encoding.names[j] for j in columns]
    labels = _group_labels(new, encoding)
    kept = [
        features.names[i] if label is None else None
        for i, label in zip(features.of_column, labels, strict=True)
    ]
    if clashes := new.keys() & set(kept):
        raise ValueError(f"`groups` uses the name {clashes.pop()!r}, which another feature has.")
    return _from_owners(
        [old if label is None else label for old, label in zip(kept, labels, strict=True)]
    )


def _from_owners(owners: list[Any]) -> Features:
    places = {name: i for i, name in enumerate(dict.fromkeys(owners))}
    return Features(list(places), np.array([places[owner] for owner in owners]))


def _is_indexed_by_name(argument: Any, encoding: Encoding) -> bool:
    if not isinstance(argument, pd.Series):
        return False
    is_default = isinstance(argument.index, pd.RangeIndex)
    return not is_default or (encoding.has_names and encoding.is_named_by(argument.index))


def _group_labels(groups: Any, encoding: Encoding) -> list[Label | None]:
    labels: list[Label | None] = [None] * len(encoding.columns)
    if groups is None:
        return labels
    if _is_indexed_by_name(groups, encoding):
        groups = {name: list(members.index) for name, members in groups.groupby(groups)}
    if not isinstance(groups, Mapping):
        if np.ndim(np.array(groups, dtype=object)) != 1 or len(groups) != len(labels):
            raise ValueError(
                f"`groups` must be a dict of lists of columns, or {len(labels)} labels."
            )
        if not all(map(pd.api.types.is_scalar, groups)):
            raise ValueError("`groups` must name each list of columns: pass a dict.")
        return [None if pd.isna(label) else as_label(label) for label in groups]
    for name, members in groups.items():
        if isinstance(members, str) or not isinstance(members, Iterable):
            members = [members]
        positions = [encoding.position(member, "groups") for member in members]
        if not positions:
            raise ValueError(f"`groups` has no columns in {name!r}.")
        for j in positions:
            if labels[j] is not None:
                raise ValueError(f"`groups` lists column {encoding.names[j]!r} twice.")
            labels[j] = as_label(name)
    return labels


def read_weights(split_prior: Any, encoding: Encoding, features: Features) -> NDArray[np.float64]:
    """Read `split_prior`: a weight for each column, or a mapping whose default weight is 1."""
    weights = np.ones(len(encoding.columns))
    if split_prior is None:
        return weights
    if _is_indexed_by_name(split_prior, encoding):
        split_prior = split_prior.to_dict()
    by_name = isinstance(split_prior, Mapping)
    try:
        given = np.array(list(split_prior.values()) if by_name else split_prior, dtype=np.float64)
    except (TypeError, ValueError):
        raise ValueError("`split_prior` must hold numbers.") from None
    if given.shape != (len(split_prior if by_name else weights),):
        raise ValueError(f"`split_prior` needs one weight for each of the {len(weights)} columns.")
    if by_name:
        places = {name: i for i, name in enumerate(features.names)}
        for key, weight in zip(split_prior, given, strict=True):
            if key in places:
                weights[features.of_column == places[key]] = weight
            else:
                weights[encoding.position(key, "split_prior")] = weight
    else:
        weights = given
    if (bad := np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))).size:
        raise ValueError(
            f"`split_prior` must be finite and not negative, but is {weights[bad[0]]} "
            f"for column {encoding.names[bad[0]]!r}."
        )
    if not weights.any():
        raise ValueError("`split_prior` is zero for every column.")
    return np.asarray(weights / weights.max())


def read_included(
    include: Any, encoding: Encoding, features: Features, is_usable: NDArray[np.bool_]
) -> tuple[int, ...]:
    """Read `include`: features by name, or columns by name or position. Return their places."""
    if include is None:
        return ()
    keys = list(include) if pd.api.types.is_list_like(include) else [include]
    if isinstance(include, Mapping) or any(isinstance(key, bool | np.bool_) for key in keys):
        raise ValueError("`include` must list names or positions. It takes no mask or mapping.")
    places = set()
    for key in keys:
        place = int(features.of_column[columns_of(key, encoding, features, "include")[0]])
        if not is_usable[features.of_column == place].any():
            raise ValueError(
                f"`include` lists {key!r}, which no split can use: it is constant, or its "
                "`split_prior` is zero."
            )
        places.add(place)
    return tuple(sorted(places))


def read_monotone(monotone: Any, encoding: Encoding, features: Features) -> NDArray[np.float64]:
    """Read `monotone`, and return for each column 1 if f must rise with it, -1 if fall, or 0."""
    signs = np.zeros(len(encoding.columns))
    if monotone is None:
        return signs
    if not isinstance(monotone, Mapping | pd.Series):
        raise TypeError(
            "`monotone` must be a dict from features to 1 (rising) or -1 (falling), such as "
            f"{{{encoding.names[0]!r}: 1}}."
        )
    for key, sign in monotone.items():
        if not isinstance(sign, Real) or isinstance(sign, bool) or sign not in (1, -1, 0):
            raise ValueError(
                f"`monotone` gives {sign!r} for {key!r}. Give 1 for rising, or -1 for falling."
            )
        for j in columns_of(key, encoding, features, "monotone"):
            name = encoding.names[j]
            if sign and encoding.columns[j].is_unordered:
                raise ValueError(
                    f"`monotone` needs an order, but the levels of {name!r} have none. Give it as "
                    "numbers, or as `pd.Categorical(values, levels_in_order, ordered=True)`."
                )
            if signs[j] * float(sign) < 0:
                raise ValueError(f"`monotone` asks that f both rise and fall with {name!r}.")
            signs[j] = signs[j] or sign
    return signs


def columns_of(key: Any, encoding: Encoding, features: Features, argument: str) -> list[int]:
    """Return the columns of the feature with this name, or else the one column that it means."""
    if key in features.names:
        return np.flatnonzero(features.of_column == features.names.index(key)).tolist()
    return [encoding.position(key, argument)]
