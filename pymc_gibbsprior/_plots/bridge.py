"""Stand-ins that let pymc-bart's plots read our trees. All use of its private format is here."""

import weakref
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from bartrs.bartrs import TreeArrays
from pymc_bart.utils import _encode_vi, _get_posterior_sampler, _posterior_sampler_cache

from .._data.encoding import Matrix
from .._kernels.stored.records import CUT, GATE, HARD_TREES, VALUES
from .._kernels.stored.vector import StoredForest
from .._kernels.structure.gates import GATES, THRESHOLD
from .._posterior.trace import find_ensemble
from .._posterior.transformation import warn_if_transformed
from .._validation import check_integer
from .figure import as_text

_MAX_DEPTH = 16  # their trees are heaps, with a cell for every node that could exist
_LEAF = 2**32 - 1
_NO_PARAMETER = 2**64 - 1


class Bridge(NamedTuple):
    """What pymc-bart's functions take as `idata`, `bartrv` and `X`."""

    idata: xr.DataTree
    bartrv: Any
    X: pd.DataFrame


@dataclass(eq=False)
class _Op:
    all_trees: list[Any]
    m: int
    n_outputs: int


class _NeverConstant:
    """Their sampler of predictions, with the last digits of one row of a constant raised.

    Their R² divides by the variance of a prediction, which is 0 if a draw has no split on the
    columns that are kept. It then comes out near 0, as it should.
    """

    def __init__(self, sampler: Any) -> None:
        self._sampler = sampler
        self.n_draws = sampler.n_draws
        self.n_outputs = sampler.n_outputs

    def sample_posterior(self, *args: Any) -> Any:
        """Return f as (draws, outputs, rows)."""
        f = np.array(self._sampler.sample_posterior(*args))
        is_constant = np.ptp(f, axis=(1, 2)) == 0
        f[is_constant, 0, 0] += 1e-13 * np.abs(f[is_constant, 0, 0]) + 1e-70
        return f


def to_pymc_bart(
    idata: xr.DataTree, X: Any, var_name: str | None = None, *, draws: int = 400
) -> Bridge:
    """Convert a fit of `GibbsBART(soft=False)` for pymc-bart's plots and its variable importance.

    Parameters
    ----------
    idata : DataTree
    X : table or array
        The training rows, which pymc-bart counts in each node. Its format has no place for
        categorical splits or missing values.
    var_name : str, optional
    draws : int
        At most this many draws are converted, evenly spaced through the trace.

    Returns
    -------
    named tuple
        `idata`, `bartrv` and `X`, as in ``pmb.plot_pdp(bartrv, X)`` and
        ``pmb.compute_variable_importance(idata, bartrv, X)``.

    Examples
    --------
    >>> import pymc_bart as pmb
    >>> numbers = X[["dose", "age"]]
    >>> with pm.Model():
    ...     _ = pm.Normal("y", pgp.GibbsBART("mu", numbers, soft=False), 0.5, observed=y)
    ...     theirs = pgp.to_pymc_bart(pm.sample(quiet=True), numbers)
    >>> axes = pmb.plot_pdp(theirs.bartrv, theirs.X)
    """
    fitted = find_ensemble(idata, var_name)
    warn_if_transformed(idata, fitted, "`plot_partial_dependence` shows the mean.")
    codes, rows = fitted.read(X)
    names = fitted.schema.encoding.names
    if fitted.first.header.learner != HARD_TREES:
        raise ValueError(
            "pymc-bart's format holds hard trees only, not soft trees or GibbsMARS. Fit "
            "GibbsBART(..., soft=False) for its plots, or use `plot_partial_dependence` and "
            "`plot_importance`, which take every learner."
        )
    for j, column in enumerate(fitted.schema.encoding.columns):
        if column.is_unordered or np.isnan(codes[:, j]).any():
            raise ValueError(_cannot_hold(column.name))
    every = list(fitted.forests())
    n_draws = min(check_integer("draws", draws, 1), len(every))
    chosen = [every[i] for i in np.linspace(0, len(every) - 1, n_draws).astype(int)]
    forests = [_convert_forest(forest, codes, names) for forest in chosen]
    k = len(fitted.first.constant)
    op = _Op([(None, [(0, forest) for forest in forests])], len(forests[0]), k)
    # pymc-bart caches by id(op), which a later object may be given.
    _posterior_sampler_cache.pop(id(op), None)
    _posterior_sampler_cache[id(op)] = (1, _NeverConstant(_get_posterior_sampler(op)))
    weakref.finalize(op, _posterior_sampler_cache.pop, id(op), None)
    ndim = 1 if fitted.schema.outputs is None else 2
    bartrv = SimpleNamespace(name=fitted.name, ndim=ndim, owner=SimpleNamespace(op=op))
    counts = [np.bincount(forest.split_columns, minlength=len(names)) for forest in chosen]
    inclusion = xr.DataArray(
        np.array([_encode_vi(count.tolist()) for count in counts], dtype=object)[None, :, None],
        {"variable_inclusion_dim_0": [0]},
        ("chain", "draw", "variable_inclusion_dim_0"),
    )
    stats = xr.DataTree.from_dict({"sample_stats": inclusion.to_dataset(name="variable_inclusion")})
    labels = [as_text(str(name), "matplotlib") for name in names]
    return Bridge(stats, bartrv, pd.DataFrame(codes, rows, labels, copy=True))


def _cannot_hold(name: object) -> str:
    return (
        f"Column {name!r} is categorical or has missing values, and pymc-bart's format holds "
        "only thresholds. Use `plot_partial_dependence`."
    )


def _convert_forest(forest: StoredForest, codes: Matrix, names: list[Any]) -> list[Any]:
    k = len(forest.constant)
    records = forest.records
    share_of_center = forest.constant / forest.header.n_learners
    if forest.header.is_null:
        stump = {0: (_LEAF, np.nan, share_of_center, len(codes))}
        return [_tree_arrays(stump, k) for _ in range(forest.header.n_learners)]
    trees: list[dict[int, Any]] = []  # by heap index: (column, cut, values, number of rows)
    waiting: list[tuple[int, Any]] = []
    for at, column, parent in forest.outline.tolist():
        if parent < 0:
            trees.append({})
            waiting.append((0, np.arange(len(codes))))
        cell, rows = waiting.pop()
        if column < 0:
            trees[-1][cell] = (
                _LEAF,
                np.nan,
                records[at + VALUES :][:k] + share_of_center,
                len(rows),
            )
            continue
        if GATES["family"][int(records[at + GATE])] != THRESHOLD:
            raise ValueError(_cannot_hold(names[column]))
        trees[-1][cell] = (column, records[at + CUT], np.zeros(k), len(rows))
        left = codes[rows, column] <= records[at + CUT]
        waiting += [(2 * cell + 2, rows[~left]), (2 * cell + 1, rows[left])]
    return [_tree_arrays(cells, k) for cells in trees]


def _tree_arrays(cells: dict[int, Any], k: int) -> Any:
    size = max(cells) + 1
    if (depth := size.bit_length() - 1) > _MAX_DEPTH:
        raise ValueError(f"A tree has depth {depth}, and pymc-bart's format stops at {_MAX_DEPTH}.")
    unused = (_LEAF, np.nan, np.zeros(k), 0)
    columns, cuts, values, counts = zip(*(cells.get(i, unused) for i in range(size)), strict=True)
    tree = TreeArrays(0.0, 0, 0, k)
    tree.__setstate__(
        {
            "split_var": columns,
            "split_val": cuts,
            "leaf_val": np.concatenate(values).tolist(),
            "size": size,
            "max_depth": depth,
            "n_outputs": k,
            "node_nvalue": counts,
            "leaf_kind": [0] * size,
            "leaf_param_idx": [_NO_PARAMETER] * size,
            "linear_intercept": [],
            "linear_slope": [],
            "linear_var": [],
        }
    )
    return tree
