"""Which of the features in a draw have an effect that stands above the noise.

Shuffle one feature, so that f changes by d_i in row i. In a normal model the effect's squared
z-score is then about sum(d²) / (2 sigma²). In any model it is sum(|d (g(f + d) - g(f))|) / 2, where
g is the gradient of the log-likelihood. docs/model.md has the whole definition, with its reasons.
"""

import zlib

import numpy as np

from .._kernels.arrays import Codes, Fit, Floats, Integers
from .._kernels.stored.shuffle import Changes, Shuffled, shuffle, sum_changes
from .._kernels.stored.vector import Flags, StoredForest
from .density import Density, LatentDensity, QuadraticDensity

THRESHOLD = 4.0  # on a score
LEAST_NOISE = 0.005  # its variance, over that of f


def relevant_features(
    codes: Codes, feature_of_column: Integers, likelihood: Density, forest: StoredForest, fit: Fit
) -> Flags:
    """Return a flag for each feature in use. `fit` is the draw's f - center on the rows."""
    if not len(codes):
        return np.zeros(forest.header.n_used, bool)
    # The draw seeds its own shuffle, so the chain's random numbers are left alone.
    order = np.random.default_rng(zlib.crc32(forest.records.data)).permutation(len(codes))
    shuffled = shuffle(forest, codes, order, feature_of_column)
    return scores(shuffled, order, fit, likelihood) > THRESHOLD


@np.errstate(all="ignore")
def scores(shuffled: Shuffled, order: Integers, fit: Fit, likelihood: Density) -> Floats:
    """Return each feature's z² times the evenness of its changes, or NaN if there are none."""
    changes, n_moved = shuffled
    curvature = likelihood.curvature if isinstance(likelihood, QuadraticDensity) else 0 * fit
    weighted, total, roots = sum_changes(changes, order, np.ascontiguousarray(curvature), fit)
    if isinstance(likelihood, QuadraticDensity):
        z_squared = weighted / 2
    else:
        z_squared = _z_squared(np.take(changes, np.argsort(order), axis=2), fit, likelihood)
    evenness = roots * roots / (n_moved * total)
    # A shuffle that leaves the likelihood's support may give NaN, which counts as infinite.
    return np.asarray(evenness * np.fmin(z_squared, total / (2 * LEAST_NOISE)))


def _z_squared(changes: Changes, fit: Fit, likelihood: Density) -> Floats:
    value, gradient = likelihood(fit)
    if isinstance(likelihood, LatentDensity):
        products = (likelihood.gradients(fit + changes) - gradient) * changes
        return np.asarray(np.abs(products.sum(axis=1)).sum(axis=1) / 2)
    has_gradient = gradient.any()
    z_squared = np.empty(len(changes))
    for j, change in enumerate(changes):
        new_value, new_gradient = likelihood(fit + change)
        if has_gradient and np.isfinite(new_value):
            z_squared[j] = np.abs(((new_gradient - gradient) * change).sum(axis=0)).sum() / 2
        else:  # the fall in the log-likelihood has the same mean, but varies more
            z_squared[j] = value - new_value
    return z_squared
