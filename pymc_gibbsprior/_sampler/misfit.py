"""Signs that the model does not suit the data: Y on another scale than f, or too little noise."""

import math
from dataclasses import dataclass

import numpy as np

from .._kernels.arrays import Fit
from .chain import Chain
from .memory import Memory

_WIDEST = 2.5  # the spread that a fit implies for Y, over the sd that Y has
_NARROWEST = 0.1
_FAR = 5.0  # from the center, in those spreads
_MOST_LEVERAGE = 0.9  # a few hundred draws cannot measure one that is higher
_ENOUGH_DRAWS = 50


def is_off_scale(chain: Chain, curvature: Fit) -> bool:
    """Say whether a response on the scale of f would look unlike the Y that set the cap.

    Its variance would be that of f, plus that of the noise, which is one over the curvature.
    Classes have no scale of their own, and their cap is not below `scale`.
    """
    ensemble = chain.ensemble
    for output in np.flatnonzero(ensemble.cap < ensemble.scale) if chain.n_rows else ():
        weight = curvature[output].sum()
        noise = np.count_nonzero(curvature[output]) / weight if weight > 0 else 0.0
        mean = chain.fit[output].sum() / chain.n_rows
        deviations = chain.fit[output] - mean
        spread = (deviations @ deviations / chain.n_rows + noise) ** 0.5
        ratio = spread / ensemble.scale[output]
        if ratio > _WIDEST or (ratio < _NARROWEST and abs(mean) > _FAR * spread):
            return True
    return False


@dataclass(eq=False)
class Residuals(Memory):
    """Each row's residual in units of its noise, summed over the draws of the Gaussian path."""

    n_draws: int = 0
    total: Fit | float = 0.0
    squares: Fit | float = 0.0

    def add(self, gradient: Fit, curvature: Fit) -> float:
        """Take in a draw, and estimate the error on a new row over the sd of the noise, or NaN.

        The variance of a row's residual is its leverage, and leaving the row out divides its
        mean residual by one less that. Splits that the row alone supports make this too low.
        """
        residuals = gradient / np.sqrt(np.where(curvature > 0, curvature, np.inf))
        self.n_draws += 1
        self.total = self.total + residuals
        self.squares = self.squares + residuals * residuals
        if self.n_draws < _ENOUGH_DRAWS:
            return math.nan
        mean = self.total / self.n_draws
        leverage = np.minimum(self.squares / self.n_draws - mean * mean, _MOST_LEVERAGE)
        errors = mean / (1 - leverage)
        return math.sqrt(np.vdot(errors, errors) / max(np.count_nonzero(curvature), 1))
