"""How much each feature matters."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from ..._data.features import Features, regroup
from ..._kernels.arrays import Floats
from ..._validation import tail_of
from ..agreement import Estimates
from ..checks import warn_of_estimates
from ..trace import Fitted, find_ensemble
from ..transformation import response_link
from .link import InverseLink, Link
from .shares import Shares


def importance(
    idata: xr.DataTree,
    X: Any,
    var_name: str | None = None,
    *,
    groups: Mapping[Any, Any] | None = None,
    inverse_link: InverseLink | None = None,
    ci_prob: float = 0.9,
    transformed: bool = False,
) -> pd.DataFrame:
    """Return each feature's share of the variance of f over the rows of X, largest first.

    A feature is varied by giving each row the values that it has in other rows. For independent
    columns that gives Sobol's indices. For correlated ones it says how much f relies on the
    feature: columns that stand in for each other split the credit, the shares need not add up to 1,
    and columns that cancel can each pass 1. Put such columns in one of the `groups`.

    It warns of faults as `inclusion` does.

    Parameters
    ----------
    idata : DataTree
    X : table or array
        Usually the training table.
    var_name : str, optional
        The ensemble. It may be left out where the model has one.
    groups : mapping, optional
        ``{"name": [features or columns]}``, to be varied together, beside any that were fitted.
    inverse_link : callable, optional
        As for `partial_dependence`. The shares are then of the variance of the mean response.
    ci_prob : float
        The probability of the equal-tailed intervals.
    transformed : bool
        As for `partial_dependence`.

    Returns
    -------
    DataFrame
        Indexed by ([output,] feature). `total` is the posterior mean share that involves the
        feature, between `total_low` and `total_high`, and `chain_range` the highest chain's
        `total` less the lowest's. `main`, between `main_low` and `main_high`, leaves out its
        interactions. A draw that does not use the feature counts as 0.

    Examples
    --------
    >>> table = pgp.importance(idata, X)
    >>> table.index[0], bool(table["total_low"].iloc[0] > 0.5)
    ('dose', True)
    """
    fitted = find_ensemble(idata, var_name)
    link = response_link(idata, fitted, inverse_link, transformed)
    *_, totals, tables = measure(fitted, X, groups, link, ci_prob)
    warn_of_estimates(idata, fitted, "the importance of {}", totals)
    return fitted.by_output(
        [t.sort_values("total", ascending=False, kind="stable") for t in tables]
    )


class Measured(NamedTuple):
    """The importance of some units."""

    units: Features
    shares: Shares
    totals: Estimates  # of the units that any draw uses
    tables: list[pd.DataFrame]  # for each output, in the order of the units


def measure(
    fitted: Fitted, X: Any, groups: Any, inverse_link: Link | None, ci_prob: float
) -> Measured:
    """Check the arguments of `importance`, and summarise the shares of every draw."""
    tail = tail_of(ci_prob)
    units = regroup(groups, fitted.schema.encoding, fitted.schema.features)
    codes, rows = fitted.read(X)
    if len(codes) < 2:
        raise ValueError("X must have at least two rows, for f to vary over.")
    shares = Shares(fitted.imputed(codes), rows, units.of_column, inverse_link)
    used, values = zip(*shares.of_draws(fitted), strict=True)
    seen, places = np.unique(np.concatenate(used), return_inverse=True)
    draws = np.zeros((len(used), len(seen), 2, len(fitted.first.constant)))
    draws[np.repeat(np.arange(len(used)), list(map(len, used))), places] = np.concatenate(values)
    names = pd.Index(units.names, name="feature")
    tables = []
    for total, main in draws.transpose(3, 2, 0, 1):
        by_chain = total.reshape(*fitted.shape, len(seen)).mean(axis=1)
        columns = _interval("total", total, tail) | {"chain_range": np.ptp(by_chain, axis=0)}
        table = pd.DataFrame(columns | _interval("main", main, tail), names[seen])
        tables.append(table.reindex(names, fill_value=0.0))
    totals = {name: draws[:, j, 0].reshape(*fitted.shape, -1) for j, name in enumerate(names[seen])}
    return Measured(units, shares, totals, tables)


def _interval(name: str, draws: Floats, tail: float) -> dict[str, Floats]:
    low, high = np.quantile(draws, [tail, 1 - tail], axis=0)
    return {name: draws.mean(axis=0), f"{name}_low": low, f"{name}_high": high}
