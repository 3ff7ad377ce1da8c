"""Exact Shapley values.

A leaf is a product of one factor for each of its d features. Its worth for a set S of them is the
factors in S on the row, times the mean of the others over the background. The leaf's other
features add nothing, so its Shapley values are a sum over the 2^d sets.
"""

import functools
import math
from typing import Annotated, Any

import numpy as np
import xarray as xr
from scipy import special

from ..._kernels.arrays import Floats, Integers
from ..._kernels.stored.products import Columns, Products, products_of
from ..._kernels.stored.vector import StoredForest
from ..trace import find_ensemble
from ..transformation import warn_if_transformed

MOST_FEATURES_OF_A_LEAF = 16
MOST_VALUES = 2**31


def contributions(
    idata: xr.DataTree, X: Any, background: Any, var_name: str | None = None
) -> xr.DataArray:
    """Return each feature's Shapley value, for each row and draw.

    The values of a row add up to its f, less the mean of f over `background`. A feature that is
    left out takes its values from those rows, whatever its correlation with the others. Under a
    `TransformedNormal` they are on the transformed scale, and a warning says so.

    Parameters
    ----------
    idata : DataTree
    X : table or array
        The rows to explain.
    background : table or array
        The rows to compare them with, usually the training table.
    var_name : str, optional
        The ensemble. It may be left out where the model has one.

    Returns
    -------
    DataArray
        With dimensions (chain, draw, [output,] row, feature).

    Examples
    --------
    >>> values = pgp.contributions(idata, X.head(), X)
    >>> f = pgp.predict(idata, X.head()) - pgp.predict(idata, X).mean("row")
    >>> np.allclose(values.sum("feature"), f)
    True
    """
    fitted = find_ensemble(idata, var_name)
    warn_if_transformed(idata, fitted, "`effects` and `importance` are of the mean.")
    codes, rows = fitted.read(X)
    features = fitted.schema.features
    shape = (len(fitted.first.constant), len(codes), len(features.names))
    if (size := math.prod((*fitted.shape, *shape))) > MOST_VALUES:
        raise ValueError(
            f"The result would have {size:,} values, and the limit is {MOST_VALUES:,}. Pass fewer "
            "rows of X, or fewer draws, as in idata.isel(draw=slice(None, None, 20))."
        )
    complete = np.ascontiguousarray(codes.T)
    others = np.ascontiguousarray(fitted.imputed(fitted.read(background)[0]).T)

    def of_draw(forest: StoredForest) -> Floats:
        leaves = products_of(forest)
        filled = fitted.imputed(codes, forest)
        columns = complete if filled is codes else np.ascontiguousarray(filled.T)
        result = np.zeros(shape)
        for size, alike, labels in _by_size(leaves, features.of_column):
            used, values = _shapley(alike, labels, size, columns, others)
            result[..., used] += values
        return result

    coords = {"row": rows.to_numpy(), "feature": fitted.features}
    return fitted.label_outputs(fitted.for_each_draw(of_draw), coords)


def _by_size(leaves: Products, feature_of_column: Integers) -> list[tuple[int, Products, Integers]]:
    """Gather the leaves that have each number of features, with the features of their steps."""
    labels = leaves.labels(feature_of_column)
    sizes = _is_first(np.sort(labels)).sum(axis=1)
    if sizes.max(initial=0) > MOST_FEATURES_OF_A_LEAF:
        raise ValueError(
            f"A leaf depends on {sizes.max()} features, and the limit for exact Shapley values is "
            f"{MOST_FEATURES_OF_A_LEAF}. Fit shallower learners, with a larger `beta`."
        )
    groups = {size: np.flatnonzero(sizes == size) for size in set(sizes.tolist()) - {0}}
    return [(size, leaves.of_leaves(group), labels[group]) for size, group in groups.items()]


def _is_first(sorted_labels: Integers) -> Any:
    return np.diff(sorted_labels, prepend=-1) > 0


@functools.cache
def _coefficients(size: int) -> Annotated[Floats, "sets, players"]:
    """Return the weight of each set's worth in each player's value. Bit j stands for player j."""
    is_in = (np.arange(2**size)[:, None] >> np.arange(size)) & 1
    n_others = is_in.sum(axis=1, keepdims=True) - is_in
    return np.asarray((2 * is_in - 1) / (size * special.comb(size - 1, n_others)))


def _shapley(
    leaves: Products, labels: Integers, size: int, columns: Columns, background: Columns
) -> tuple[Integers, Annotated[Floats, "outputs, rows, features"]]:
    """Return the features of leaves that each have `size` of them, and the sums of their values."""
    in_order = np.sort(labels)
    players = in_order[_is_first(in_order)].reshape(-1, size)
    bits = (labels[..., None] == players[:, None]) @ (1 << np.arange(size))
    n_sets = 2**size
    in_set = (bits[:, None] & np.arange(n_sets)[:, None]) > 0
    terms = leaves.of_leaves(np.repeat(np.arange(len(players)), n_sets))
    terms = terms.factor(in_set.reshape(len(terms.paths), -1))
    of_the_others = terms.mean_weights(background).reshape(-1, n_sets)[:, ::-1]
    used = np.unique(players)
    weights = of_the_others[..., None] * (_coefficients(size) @ (players[..., None] == used))
    values = terms.values[:, None] * weights.reshape(-1, len(used)).T
    return used, terms.total(columns, values).swapaxes(1, 2)
