"""For each variable, the few that could best stand in for it, by rank correlation."""

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from .._kernels.structure.grid import PARTNER, Partners
from .encoding import Matrix

_N_PARTNERS = 6
_MOST_ROWS = 500
_CHUNK = 1000  # variables that are compared with each other, so that the work is linear in them
_WEAKEST = 0.4
_MOST_CHANCE = 0.8  # of all of a variable's partners together


def find_partners(
    codes: Matrix, columns: NDArray[np.intp], is_ordered: NDArray[np.bool_]
) -> Partners:
    """Return the partners of the variables that these columns stand for, if they are ordered."""
    partners = np.zeros((len(columns), _N_PARTNERS), PARTNER)
    rows = some_rows(len(codes), _MOST_ROWS)
    ordered = np.flatnonzero(is_ordered)
    for start in range(0, len(ordered), _CHUNK):
        variables = ordered[start : start + _CHUNK]
        correlations = _rank_correlations(codes[np.ix_(rows, columns[variables])])
        nearest = np.argsort(-np.abs(correlations), axis=1, kind="stable")[:, :_N_PARTNERS]
        closeness = np.take_along_axis(correlations, nearest, axis=1)
        odds = np.where(np.abs(closeness) > _WEAKEST, closeness**2 / (1.05 - closeness**2), 0.0)
        places = (variables, slice(nearest.shape[1]))
        partners["variable"][places] = variables[nearest]
        partners["chance"][places] = _MOST_CHANCE * odds / (1 + odds.sum(axis=1, keepdims=True))
        partners["is_opposed"][places] = closeness < -_WEAKEST
    return partners


def some_rows(n_rows: int, most: int) -> NDArray[np.intp]:
    """Return at most this many rows, evenly spaced."""
    return np.linspace(0, n_rows - 1, min(n_rows, most)).astype(int)


def column_marks(codes: Matrix) -> Matrix:
    """Return a number for each column, which changes with its values or their order."""
    sample = np.nan_to_num(codes[some_rows(len(codes), _MOST_ROWS)], nan=-0.37)
    with np.errstate(all="ignore"):
        return np.asarray((np.sqrt(np.arange(2, len(sample) + 2))[:, None] * sample).sum(axis=0))


def centred_ranks(values: Matrix) -> Matrix:
    """Return each column's ranks less the middle one, which is also that of a missing value."""
    ranks = stats.rankdata(values, axis=0, nan_policy="omit")
    middle = (np.isfinite(ranks).sum(axis=0) + 1) / 2
    return np.asarray(np.nan_to_num(ranks - middle))


def _rank_correlations(values: Matrix) -> Matrix:
    """Return them with 0 on the diagonal."""
    centred = centred_ranks(values)
    products = centred.T @ centred  # exact in halves, so no machine rounds it differently
    norms = np.sqrt(np.maximum(products.diagonal(), 1e-12))
    np.fill_diagonal(products, 0.0)
    return np.asarray(products / np.outer(norms, norms))
