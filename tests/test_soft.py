"""Soft trees: against an oracle with its own ramps, against hard trees, and on real tables."""

import numpy as np
import pymc as pm
import pytest
from test_exactness import (
    MESSY,
    X,
    compare,
    ensemble,
    normal,
    normal_loglik,
    oracle_for,
    run,
)

pytestmark = pytest.mark.compiled

# A skewed column with a gap, levels, a column with many gaps, and one with two values.
MIXED = np.column_stack([np.exp(4 * X[:, 0]), MESSY[:, 1:3], X[:, 3] > 0.5])
MIXED[3, 0] = np.nan
LEVELS = {"split_rules": {1: "SubsetSplit"}}


@pytest.fixture(scope="module")
def oracle():
    return oracle_for(MIXED, basis="soft", categorical=[1])


def test_the_prior_predictive_and_both_paths_with_missing_values(oracle):
    with pm.Model():
        normal(ensemble("soft", data=MIXED, **LEVELS))
        prior = pm.sample_prior_predictive(
            3000, random_seed=1, compile_kwargs={"mode": "FAST_COMPILE"}
        )
        gaussian = run(expect="gaussian", sweeps=40)
        general = run("general")
    compare(prior, oracle, group="prior")
    compare(gaussian, oracle, normal_loglik(oracle.f))
    compare(general, oracle, normal_loglik(oracle.f))
