"""From the labels that `fit` is given to the classes, in their order."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils.multiclass import check_classification_targets

from .._data import tables
from .._data.columns import refuse_rows
from .._data.text import warn_of_near_copies
from .._validation import MAX_OUTPUTS, listing
from ._families import Binary, Classes, Multinomial, Ordinal
from ._tools import is_in_worker, targets_before_recoding

_GIVE_THE_ORDER = (
    "Give the labels from the lowest to the highest, as in ordered=['low', 'middle', 'high'] or "
    "ordered=[0, 1]."
)


def read_classes(y: pd.Series, ordered: Any, is_monotone: bool) -> tuple[Classes, NDArray[Any]]:
    """Return the family that suits the labels, and each row's place among the family's."""
    labels = _sorted_labels(y)
    if pd.api.types.is_list_like(ordered) and not isinstance(ordered, set):
        ordered = list(dict.fromkeys(ordered))
    elif ordered not in (None, True, False):
        raise ValueError(f"`ordered` is {ordered!r}. {_GIVE_THE_ORDER}")
    if not (ordered or y.dtype == "category"):
        check_classification_targets(np.asarray(labels))
    if not 2 <= len(labels) <= MAX_OUTPUTS:
        number = "only one class" if len(labels) == 1 else f"over {MAX_OUTPUTS} classes"
        raise ValueError(f"y has {number}: {listing(labels, 3)}.")
    in_order = _find_order(y, labels, ordered, is_monotone)
    family = Binary if len(labels) == 2 else Ordinal if in_order else Multinomial
    if is_monotone and family is Multinomial:
        raise ValueError(f"`monotone` needs two classes, or ordered ones. {_GIVE_THE_ORDER}")
    places = {label: place for place, label in enumerate(in_order or labels)}
    return family(in_order or labels), np.array([places[label] for label in y.tolist()])


def _sorted_labels(y: pd.Series) -> list[Any]:
    """Return them as they were given."""
    refuse_rows(y, tables.as_labels(y).isna(), "y is missing")
    labels = y.drop_duplicates().tolist()
    if len({isinstance(label, str) for label in labels}) > 1:
        raise ValueError("y has both text and numbers as labels. Convert it with astype(str).")
    is_copy = pd.Series(map(tables.tidy_label, labels)).duplicated(keep=False)
    if is_copy.any():
        raise ValueError(
            f"The labels {listing(np.array(labels, object)[is_copy])} of y differ only in the "
            "spaces around them. Pass y.str.strip()."
        )
    warn_of_near_copies("y", labels)
    return sorted(labels)


def _find_order(y: pd.Series, labels: list[Any], ordered: Any, is_monotone: bool) -> list[Any]:
    """Return the labels in their order, or none if they have none."""
    if not (ordered or ordered is None):
        return []
    order = ordered if isinstance(ordered, list) else _order_of(y)
    originals = targets_before_recoding()
    are_places = originals is not None and labels == list(range(len(labels)))
    if are_places and not order:
        orders = (_order_of(original) for original in originals or ())
        order = next((each for each in orders if len(each) == len(labels)), [])
        if not order and (ordered or (is_monotone and is_in_worker())):
            raise ValueError(
                "scikit-learn has replaced the labels by their places in sorted order, so the "
                f"order of the classes is not known. {_GIVE_THE_ORDER}"
            )
    if are_places and len(order) == len(labels):
        return [sorted(order).index(label) for label in order]
    if order and (are_places or not set(labels) <= set(order)):
        raise ValueError(f"`ordered` lists {listing(order)}, but y has {listing(labels)}.")
    if ordered and not order and isinstance(labels[0], str):
        raise ValueError(f"The order of the classes {labels} is not known. {_GIVE_THE_ORDER}")
    return sorted(labels, key=order.index) if order else labels * bool(ordered)


def _order_of(y: pd.Series) -> list[Any]:
    has_order = y.dtype == "category" and y.cat.ordered
    return list(y.cat.remove_unused_categories().cat.categories) if has_order else []
