"""A learned beta, against the oracle."""

import numpy as np
import pymc as pm
import pytest
from oracle import chain_mean, weighted_mean
from small_problem import (
    compare,
    ensemble,
    normal,
    normal_loglik,
    oracle_for,
    prior_predictive,
    run,
)

# It takes several learners to have a say in beta.
LEARNED = {"m": 12, "alpha": 0.95, "beta": None, "scale": 0.7}
CASES = {
    "soft": ("soft", {}),
    "products": ("mixed", {}),
    "monotone": ("mixed", {"monotone": {0: 1}}),
}


def with_beta(counts, beta):
    """Its covariance with the number of splits shows whether each follows the other."""
    return {"beta": beta, "together": (beta - 2) * (counts.sum(1) - 15)}


@pytest.mark.parametrize("name", CASES)
@pytest.mark.slow_but("soft")
def test_the_prior_predictive_the_prior_column_and_the_posterior(name):
    basis, options = CASES[name]
    oracle = oracle_for(basis=basis, size=150_000, **LEARNED, **options)
    with pm.Model() as model:
        normal(ensemble(basis, **LEARNED, **options))
        compare(prior_predictive(1500), oracle)
        draws = run(expect="gaussian", draws=4000, sweeps=16)
    draws |= with_beta(draws["counts"], draws["beta"])
    compare(draws, oracle, normal_loglik(oracle.f), **with_beta(oracle.counts, oracle.beta))
    expected, se = weighted_mean(oracle.counts > 0, oracle.log_weight)
    assert (np.abs(model["mu_prior_inclusion"].get_value() - expected) < 5 * se).all()


@pytest.mark.slow
def test_with_more_trees_the_chain_recovers_a_narrower_prior():
    with pm.Model():
        ensemble(m=200, alpha=0.95, beta=None)
        beta = run(draws=2400, sweeps=4)["beta"]
    mean, se = chain_mean(np.c_[beta, (beta - 2) ** 2])
    assert (np.abs(mean - [2, 0.1**2]) < 5 * se).all()
    assert (se < [0.01, 0.001]).all()


def test_a_number_fixes_it():
    with pm.Model():
        normal(ensemble(beta=1.7))
        assert set(run(draws=50)["beta"]) == {1.7}
