"""Rank correlations between features, which may be categorical or groups, and their curves."""

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from .encoding import Matrix
from .partners import centred_ranks, some_rows
from .schema import Schema

_MOST_ROWS = 5000
_MOST_LEVELS = 50  # rarer ones are pooled
_MOST_KNOTS, _ROWS_TO_A_KNOT = 12, 20


def feature_correlations(codes: Matrix, schema: Schema, features: NDArray[np.intp]) -> Matrix:
    """Return the first canonical correlation of each pair: for two columns, Spearman's in size."""
    codes = codes[some_rows(len(codes), _MOST_ROWS)]
    of_column = schema.features.of_column
    bases = [_basis(codes, schema, np.flatnonzero(of_column == j)) for j in features]
    if not bases:
        return np.zeros((0, 0))
    stacked = np.hstack(bases)
    products = stacked.T @ stacked
    bounds = np.cumsum([0, *(basis.shape[1] for basis in bases)])
    starts = bounds[:-1]
    # Where either basis is a single vector, the largest singular value is the Euclidean norm.
    result = np.sqrt(np.add.reduceat(np.add.reduceat(products**2, starts, 0), starts, 1))
    wide = np.flatnonzero(np.diff(bounds) > 1)
    for i in wide:
        for j in wide[wide < i]:
            block = products[bounds[i] : bounds[i + 1], bounds[j] : bounds[j + 1]]
            result[i, j] = result[j, i] = np.linalg.norm(block, 2)
    np.fill_diagonal(result, 1.0)
    return np.asarray(result.round(12))


def curve_basis(codes: Matrix, schema: Schema, columns: NDArray[np.intp]) -> Matrix:
    """Return functions of single columns, whose sums are about any curve in each of them."""
    size = np.clip(len(codes) // _ROWS_TO_A_KNOT // len(columns), 2, _MOST_KNOTS)
    parts = [np.ones((len(codes), 1))]
    for j in columns:
        if schema.encoding.columns[j].is_unordered or len(np.unique(codes[:, j])) <= size:
            parts.append(_indicators(codes[:, j]))
        else:
            places = (centred_ranks(codes[:, [j]]) / len(codes) + 0.5) * (size - 1)
            parts += [(1 - np.abs(places - np.arange(size))).clip(0), np.isnan(codes[:, [j]])]
    return np.hstack(parts)


def _indicators(values: Matrix) -> Matrix:
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray(places[:, None] == np.argsort(-counts, kind="stable")[:_MOST_LEVELS], float)


def _basis(codes: Matrix, schema: Schema, columns: NDArray[np.intp]) -> Matrix:
    """Return orthonormal scores of mean zero, or one column of zeros for a constant."""
    parts = []
    for j in columns:
        if schema.encoding.columns[j].is_unordered:
            indicators = _indicators(codes[:, j])
            parts.append(indicators - indicators.mean(axis=0))
        else:
            parts.append(centred_ranks(codes[:, [j]]))
    scores = np.hstack(parts)
    return np.asarray(linalg.orth(scores) if scores.any() else scores[:, :1])
