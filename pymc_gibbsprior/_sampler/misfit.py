"""Signs that the model does not suit the data: a prior far too narrow, or too little noise."""

import math
from dataclasses import dataclass

import numpy as np

from .._kernels.arrays import Fit
from .chain import Chain
from .memory import Memory

MOST_HELD_OUT_RATIO = 1.75
_FAR = 10.0  # in scales; the prior on s has 0.06% beyond
_MOST_LEVERAGE = 0.9  # a few hundred draws cannot measure one that is higher
_ENOUGH_DRAWS = 50


def is_off_scale(chain: Chain) -> bool:
    """Say whether f is far larger than its `scale`. A level, if it has one, may lie anywhere."""
    if not chain.n_rows:
        return False
    ensemble = chain.ensemble
    fit = chain.fit - ensemble.has_level * chain.fit.mean(axis=1, keepdims=True)
    return bool(
        (np.einsum("on,on->o", fit, fit) > chain.n_rows * (_FAR * ensemble.scale) ** 2).any()
    )


@dataclass(eq=False)
class Residuals(Memory):
    """Each row's residual in units of its noise, summed over the draws of the Gaussian path."""

    n_draws: int = 0
    total: Fit | float = 0.0
    squares: Fit | float = 0.0

    @property
    def is_interpolated(self) -> bool:
        """Whether the mean leverage is over a half: f has a parameter for every two rows."""
        n = max(self.n_draws, 1)
        return bool(np.mean(self.squares / n - (self.total / n) ** 2) > 0.5)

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
