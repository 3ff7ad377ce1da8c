"""Monte Carlo errors, and the advice that follows from them, on chains whose law is known."""

import numpy as np
import pytest
from scipy import stats

from pymc_gibbsprior._posterior.precision import precision_of


def two_state_chains(n_chains, switch, n_draws=400, n=300):
    """Return n independent sets of chains, in which each state has probability one half."""
    rng = np.random.default_rng(0)
    flips = rng.random((n_chains, n_draws, n)) < switch
    flips[:, 0] = rng.random((n_chains, n)) < 0.5
    return flips.cumsum(axis=1) % 2 == 1


@pytest.mark.parametrize("switch", [0.0, 0.002, 0.1])
def test_the_error_is_right_whether_the_chains_mix_or_stay_apart(switch):
    draws = two_state_chains(16, switch)
    ratio = np.mean((draws.mean(axis=(0, 1)) - 0.5) ** 2) / np.mean(precision_of(draws).mcse ** 2)
    low, high = stats.chi2.interval(0.999, 300)
    assert low / 300 < ratio < high / 300


def test_only_chains_that_stay_apart_are_said_to():
    assert precision_of(two_state_chains(4, 0.1)).is_apart.mean() < 0.02
    stuck = two_state_chains(4, 0.0)
    precision = precision_of(stuck)
    np.testing.assert_array_equal(precision.is_apart, np.ptp(1 * stuck, axis=(0, 1)) > 0)
    assert precision.needs_chains(0.1)
    assert not precision.needs_chains(0.3)


def test_chains_that_drift_need_more_chains_though_each_wanders_far():
    walks = np.random.default_rng(0).normal(size=(4, 1000, 40)).cumsum(axis=1)
    assert precision_of(walks).is_apart.all()
    assert not precision_of(walks[:, :400]).is_apart.all()  # which may just be too short
