"""Which of the features in a draw have an effect that stands above the noise.

Shuffle one feature, so that f changes by d_i in row i. In a normal model the effect's squared
z-score is then about sum(d²) / (2 sigma²). In any model it is sum(|d (g(f + d) - g(f))|) / 2, where
g is the gradient of the log-likelihood. docs/model.md has the whole definition, with its reasons.
"""

import zlib
from collections.abc import Callable
from typing import Any

import numpy as np

from .._kernels.arrays import Codes, Fit, Floats, Integers, PerOutput
from .._kernels.stored.products import products_of
from .._kernels.stored.shuffle import Shuffled, shuffle, sum_changes
from .._kernels.stored.vector import Flags, StoredForest
from .density import Density
from .group_layout import Rivals

THRESHOLD = 4.0  # on a score
PARTS = 5  # of the range of f, in each of which the information on it is recorded
# A column that only patches f changes few rows, or a small share of f. So z² is bounded in both
# respects, by whichever of these pairs is the most lenient: the largest change that counts in one
# row, in sds of the noise, and the least variance of the noise, over that of f.
BOUNDS = np.array([(1.0, 0.0), (4.0, 0.005), (np.inf, 0.5)])


def relevant_features(
    codes: Codes,
    feature_of_column: Integers,
    likelihood: Density,
    forest: StoredForest,
    fit: Fit,
    rivals: Rivals | None = None,
) -> Flags:
    """Return a flag for each feature in use. `fit` is the draw's f - center on the rows."""
    if not len(codes):
        return np.zeros(forest.header.n_used, bool)
    # The draw seeds its own shuffle, so the chain's random numbers are left alone.
    order = np.random.default_rng(zlib.crc32(forest.records.data)).permutation(len(codes))
    shuffled = shuffle(forest, codes, order, feature_of_column)

    def share_left(which: Flags) -> Floats:
        assert rivals is not None
        features = np.unique(feature_of_column[forest.split_columns])[which]
        parts = _own_parts(forest, codes, feature_of_column, features)
        whole = np.einsum("jon,jon,on->j", parts, parts, likelihood.curvature)
        return np.asarray(rivals.z_squared(parts, likelihood.curvature) / whole.clip(1e-300))

    return scores(shuffled, order, fit, likelihood, share_left if rivals else None) > THRESHOLD


def _own_parts(forest: StoredForest, codes: Codes, of_column: Integers, features: Any) -> Floats:
    """Return what f loses as each feature is averaged out. A shuffle would hide its groups."""
    leaves, columns, parts = products_of(forest), np.ascontiguousarray(codes.T), []
    for feature in features:
        whole, own, rest = leaves.apart(leaves.labels(of_column) == feature)
        averaged = rest.total(columns, whole.values * own.mean_weights(columns))
        parts.append(whole.total(columns) - averaged)
    return np.array(parts)


@np.errstate(all="ignore")
def scores(
    shuffled: Shuffled,
    order: Integers,
    fit: Fit,
    likelihood: Density,
    share_left: Callable[[Flags], Floats] | None = None,
) -> Floats:
    """Return each feature's z² times the evenness of its changes, or NaN if there are none.

    `share_left` gives the share of z² that counts, and is asked only of the features that pass.
    """
    changes, n_moved = shuffled
    sums, z_squared = sum_changes(changes, fit), likelihood.z_squared(fit, changes, order)
    found = bounded_scores(sums, n_moved, z_squared)
    if share_left is None or not (passes := found > THRESHOLD).any():
        return found
    z_squared[passes] *= share_left(passes)
    return bounded_scores(sums, n_moved, z_squared)


@np.errstate(all="ignore")
def bounded_scores(sums: Floats, n_moved: Any, z_squared: Floats, times: float = 1.0) -> Floats:
    """Return those, from `sum_changes`. Each of its rows stands for `times` rows of the table."""
    total, roots, squares = sums
    evenness = np.minimum(roots * roots / (n_moved * total), 1.0)
    n_rows = times * total * total / squares  # that the changes are spread over, in effect
    # A shuffle that leaves the likelihood's support may give NaN, which counts as infinite.
    inverse = np.where(np.isnan(z_squared), 0.0, 1 / np.maximum(z_squared, 0.0))
    largest, least_noise = BOUNDS.T[..., None]
    bounded = np.minimum(
        1 / (inverse + 2 / (largest**2 * n_rows)), times * total / (2 * least_noise)
    )
    return np.asarray(evenness * bounded.max(axis=0))


@np.errstate(all="ignore")
def information_in_a_part(fit: Fit, scale: PerOutput, likelihood: Density) -> tuple[int, float]:
    """Return a part, and its rows' information on f. The trace keeps it, to judge pairs by.

    A part is one output, in a fifth of the rows as they are sorted by it. Each draw picks its own.
    """
    rng = np.random.default_rng(zlib.crc32(fit[0, :16].tobytes()))
    output, fifth = divmod(part := int(rng.integers(len(fit) * PARTS)), PARTS)
    rows = np.array_split(fit[output].argsort(), PARTS)[fifth]
    return part, float(likelihood.curvature_near(fit, scale, rng)[output, rows].sum())
