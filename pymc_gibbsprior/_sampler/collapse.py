"""What to do when f can fit the data exactly, and the noise heads for zero.

The posterior is then improper, or too sharp for float64. The chain is kept finite, and says so.
"""

import numpy as np

from .._kernels.arrays import Fit, PerOutput

# The data's precision on a coefficient over its prior's. Past this, rounding decides the moves.
_MOST_INFORMATION = 1e13
_LEAST_NOISE = 3e-5  # as a share of the range of f


def bearable_shares(curvature: Fit, prior_precision: PerOutput) -> Fit | None:
    """Return the share of each row's weight that can be computed with, or None if all can."""
    limit = _MOST_INFORMATION * prior_precision[:, None] / max(curvature.shape[1], 1)
    if (curvature <= limit).all():
        return None
    return np.asarray(limit / np.maximum(curvature, limit))


def noise_has_collapsed(curvature: Fit, fit: Fit) -> bool:
    """Say whether most rows pin f down to a tiny part of its range."""
    if not fit.size:
        return False
    is_sharp = curvature * np.ptp(fit, axis=1, keepdims=True) ** 2 > _LEAST_NOISE**-2
    return bool(2 * np.count_nonzero(is_sharp) > fit.shape[1])
