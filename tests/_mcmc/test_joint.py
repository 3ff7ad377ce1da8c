"""The updates with all the trees' leaves integrated out, against the oracle and closed forms."""

import numpy as np
import pymc as pm
import pytest
from helpers import chain_from_prior
from scipy import stats
from small_problem import (
    ALIKE,
    LEVELS,
    MIXED,
    Y,
    compare,
    ensemble,
    normal,
    normal_loglik,
    oracle_for,
    run,
)

import pymc_gibbsprior as pgp
from pymc_gibbsprior._kernels.moves.table import Plan, new_menu, new_tally
from pymc_gibbsprior._kernels.stored.products import products_of
from pymc_gibbsprior._kernels.stored.vector import read_forest
from pymc_gibbsprior._kernels.structure.gates import GATES, RAMP
from pymc_gibbsprior._mcmc.paths.gaussian import QuadraticDensity


def below_ramps_alone(vector):
    leaves = products_of(read_forest(vector))
    is_ramp = GATES["family"][leaves.records[leaves.splits + 1].astype(int)] == RAMP
    return np.append(True, is_ramp)[np.abs(leaves.paths)].all(1) & leaves.paths.any(1)


@pytest.mark.parametrize("n", [70, 1500], ids=["one chunk", "several"])
@pytest.mark.parametrize("soft", [False, True])
def test_the_leaves_have_their_normal_conditional(n, soft):
    rng, size = np.random.default_rng(0), 2000
    X = np.c_[rng.random((n, 2)), np.arange(n) % 4]
    X[rng.random(X.shape) < 0.1] = np.nan
    options = {"m": 8, "beta": 1.0, "learn_scale": False, "split_rules": {2: "SubsetSplit"}}
    drawn = (chain_from_prior(pgp.GibbsBART, X, seed, soft=soft, **options) for seed in range(20))
    chain, vector = next(each for each in drawn if below_ramps_alone(each[1]).any() == soft)
    curvature, linear = 20 / n * rng.random((1, n)), rng.standard_normal((1, n)) / np.sqrt(n / 20)
    plan = Plan(0, 0, 0, new_menu({"refresh": 1}), 0.0, 0, joint_effort=np.inf)
    draws = []
    for _ in range(size):
        chain.follow(plan, QuadraticDensity(0.0, linear, curvature), 1.0, new_tally(), rng)
        draws.append(chain.fit[0, :20])

    leaves = products_of(read_forest(vector))
    weights = leaves.weights(chain.codes.T, np.arange(n))
    prior = np.where(below_ramps_alone(vector), 1 / 9, 1) * chain.forest.outputs["precision"]
    covariance = np.linalg.inv(np.diag(prior) + (weights * curvature) @ weights.T)
    shown = weights[:, :20]
    sd = np.sqrt(np.diag(shown.T @ covariance @ shown))
    z = (draws - shown.T @ covariance @ weights @ linear[0]) / sd
    assert np.abs(z.mean(0)).max() < 4.5 / np.sqrt(size)
    assert np.abs(z.var(0) - 1).max() < 4.5 * np.sqrt(2 / size)


@pytest.mark.slow
def test_soft_trees_with_gaps_and_levels_an_intercept_and_a_cap():
    options = {"center": -1.5, "learn_scale": True}
    oracle = oracle_for(
        MIXED, basis="soft", categorical=[1], size=600_000, scale=Y.std(), cap=0.75, **options
    )
    with pm.Model():
        normal(ensemble("soft", data=MIXED, scale=None, **LEVELS, **options))
        draws = run(expect="gaussian", sweeps=20)
    compare(draws, oracle, normal_loglik(oracle.f))


@pytest.mark.slow
def test_hard_trees_with_two_outputs_and_a_sigma_for_each_row():
    options = {"center": [0.2, -0.1], "scale": [1.0, 0.4], "learn_scale": True}
    oracle, sigma = oracle_for(outputs=2, **options), np.linspace(0.9, 1.8, 16).reshape(2, 8)
    with pm.Model():
        pm.Normal("y", ensemble(shape=(2, 8), **options), sigma, observed=[Y, -Y / 2])
        draws = run(expect="gaussian", sweeps=20)
    compare(draws, oracle, stats.norm.logpdf([Y, -Y / 2], oracle.f, sigma).sum((1, 2)))


@pytest.mark.parametrize("basis", ["trees", "soft"])
@pytest.mark.slow
def test_joint_transfers_share_the_splits_out(basis):
    """There are many for each other move, and no other transfers."""
    shape = {"m": 3, "beta": 1.0}
    oracle = oracle_for(ALIKE, basis=basis, categorical=[3], **shape)
    with pm.Model():
        normal(ensemble(basis, data=ALIKE, split_rules={3: "SubsetSplit"}, **shape))
        plan = {"tries": 2, "transfers": 0, "rounds": 20, "joint_transfers": 12}
        draws = run(sweeps=40, plan=plan | {"joint_effort": np.inf})
    assert draws["accepted"]["transfer"] > 0.1
    compare(draws, oracle, normal_loglik(oracle.f))
