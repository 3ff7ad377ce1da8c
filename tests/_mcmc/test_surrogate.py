"""Parting the outputs of a surrogate, whatever their units."""

import numpy as np
import pytest

from pymc_gibbsprior._mcmc.paths.general.surrogate import Moments, fit_surrogate

ROWS = 20_000


@pytest.mark.parametrize("units", [(1.0, 1.0), (1e-3, 1e4)])
def test_correlated_outputs_keep_their_distribution_and_both_move(units):
    """Each row is a chain of its own, which starts from the target and takes one step."""
    rng, units = np.random.default_rng(0), np.array(units)[:, None]
    correlation = np.array([[1, 0.7], [0.7, 1]])
    precision = np.linalg.inv(correlation * units * units.T)
    before = units * rng.multivariate_normal([0, 0], correlation, ROWS).T
    moments = Moments(0 * before, 0 * before + units**2)
    surrogate = fit_surrogate(lambda f: (0.0, -precision @ f), moments, 0 * before + units**-2, rng)
    parted = surrogate.separable(before, 1.0, rng)
    after = rng.normal(parted.linear / parted.curvature, parted.curvature**-0.5)
    error = np.sqrt(2 / ROWS)
    np.testing.assert_allclose(np.cov(after / units), correlation, atol=5 * error)
    # Given the variable that parts them, each output has a variance of 1 - 0.7.
    kept = np.mean(before * after / units**2, axis=1)
    np.testing.assert_allclose(kept, 0.7, atol=5 * error)
