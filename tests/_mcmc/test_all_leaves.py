"""The joint draw of s and all the leaves, against the oracle. Here every draw ends with one."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats
from small_problem import (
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

from pymc_gibbsprior._kernels.stored import products
from pymc_gibbsprior._mcmc.updates import all_leaves

pytestmark = [pytest.mark.compiled, pytest.mark.slow]


@pytest.fixture(autouse=True)
def on_a_few_rows(monkeypatch):
    monkeypatch.setattr(all_leaves, "MANY_ROWS", 0)
    monkeypatch.setattr(all_leaves, "EFFORT", np.inf)
    monkeypatch.setattr(products, "_MOST_WEIGHTS", 20)  # so that the rows come in several chunks


def test_soft_trees_with_gaps_and_levels_an_intercept_and_a_cap():
    options = {"center": -1.5, "learn_scale": True}
    oracle = oracle_for(
        MIXED, basis="soft", categorical=[1], size=600_000, scale=Y.std(), cap=0.75, **options
    )
    with pm.Model():
        normal(ensemble("soft", data=MIXED, scale=None, **LEVELS, **options))
        idata = run(expect="gaussian", sweeps=20)
    compare(idata, oracle, normal_loglik(oracle.f))


def test_hard_trees_with_two_outputs_and_a_sigma_for_each_row():
    options = {"center": [0.2, -0.1], "scale": [1.0, 0.4], "learn_scale": True}
    oracle, sigma = oracle_for(outputs=2, **options), np.linspace(0.9, 1.8, 16).reshape(2, 8)
    with pm.Model():
        pm.Normal("y", ensemble(shape=(2, 8), **options), sigma, observed=[Y, -Y / 2])
        idata = run(expect="gaussian", sweeps=20)
    compare(idata, oracle, stats.norm.logpdf([Y, -Y / 2], oracle.f, sigma).sum((1, 2)))
