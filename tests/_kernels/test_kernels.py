"""Fast kernels against slow, obvious twins."""

import numba
import numpy as np
import pytest
from helpers import EVERY_LEARNER, chain_from_prior, hard_trees, step_data
from scipy import stats

import pymc_gibbsprior as pgp
from pymc_gibbsprior._kernels.compiler.reference import refer
from pymc_gibbsprior._kernels.learners import gating
from pymc_gibbsprior._kernels.learners import interface as learner
from pymc_gibbsprior._kernels.moves.local import propose
from pymc_gibbsprior._kernels.moves.table import MOVES, NUMBER_OF, SLIDE, Plan, new_menu, new_tally
from pymc_gibbsprior._kernels.stored import products
from pymc_gibbsprior._kernels.stored.vector import read_forest
from pymc_gibbsprior._kernels.structure.forest import copy_learner
from pymc_gibbsprior._kernels.structure.gates import (
    BELOW_OR_MISSING,
    LEAF,
    MISSING,
    PRESENT,
    SUBSET,
)
from pymc_gibbsprior._mcmc.density import Density, Target
from pymc_gibbsprior._mcmc.paths.gaussian import QuadraticDensity
from pymc_gibbsprior._mcmc.paths.general import single_proposals


@numba.njit
def measure_copy(state, quadratic, t, source):
    ensemble, density = refer(state), refer(quadratic)
    learner.begin_sweep(ensemble, density)
    learner.detach(ensemble, density, t)
    copy_learner(ensemble.forest, source, len(state.order))
    return learner.measure(ensemble, density, t, 0)


@numba.njit
def measure_move(state, urn, quadratic, t, move, rng):
    ensemble, density = refer(state), refer(quadratic)
    learner.detach(ensemble, density, t)
    log_ratio, node = propose(ensemble.forest, ensemble.grid, refer(urn), t, move, rng)
    result = learner.measure(ensemble, density, t, node) if log_ratio > -np.inf else np.nan
    learner.attach(ensemble, density, t, False)
    return result


def observe(chain, y, sigma):
    curvature = 1 / sigma[None] ** 2
    chain.set_quadratic(curvature, y * curvature, (y - chain.fit) * curvature)


def log_marginal(y, sigma, basis, variance):
    return stats.multivariate_normal.logpdf(y, cov=variance * basis.T @ basis + np.diag(sigma**2))


def leaves(chain, slot, X):
    """Return which rows each leaf of a tree holds, and the leaves' values."""
    nodes, grid = chain.forest.nodes[slot], chain.grid
    waiting, members, values = [np.ones(len(X), bool)], [], []
    for i, node in enumerate(nodes[: chain.forest.slots["size"][slot]]):
        here = waiting.pop()
        if node["column"] == LEAF:
            members.append(here)
            values.append(chain.forest.coefficients["value"][slot, i, 0])
            continue
        x, column = X[:, node["column"]], grid.columns[node["column"]]
        if node["gate"] == SUBSET:
            left = chain.forest.subsets[slot, i][np.nan_to_num(x + 1).astype(int)] == 1
        elif node["gate"] in (MISSING, PRESENT):
            left = np.isnan(x) == (node["gate"] == MISSING)
        else:
            cut = grid.points[column["start"] + int(node["position"] * column["n_points"])]
            left = np.where(np.isnan(x), node["gate"] == BELOW_OR_MISSING, x <= cut)
        waiting += [here & ~left, here & left]
    return np.array(members, float), np.array(values)


def messy_table(n, rng):
    X = rng.random((n, 3))
    X[:, 1] = np.arange(n) % 5
    X[rng.random(X.shape) < 0.1] = np.nan
    return X


@pytest.mark.parametrize("m", [2, 7])
def test_marginal_likelihood_of_hinges_is_a_multivariate_normal_density(m):
    X, y = step_data(30)
    chain, _ = chain_from_prior(pgp.GibbsMARS, X, m=m, scale=2.0, learn_scale=False)
    sigma = np.linspace(0.5, 1.5, 30)
    observe(chain, y, sigma)
    basis = chain.state.basis[:m, :30].copy()
    variance = 4 * chain.ensemble.variance_share
    expected = log_marginal(y, sigma, basis[[m - 1, *range(1, m)]], variance)
    expected -= log_marginal(y, sigma, basis, variance)
    assert abs(expected) > 0.01
    assert measure_copy(chain.state, chain.quadratic, 0, m - 1) == pytest.approx(expected)


@pytest.mark.parametrize("sigma", [np.full(70, 0.7), np.linspace(0.5, 1.5, 70)])
@pytest.mark.parametrize("move", ["birth", "death", "insert", "remove", "change", "pivot", "prior"])
@pytest.mark.slow
def test_marginal_likelihood_of_a_tree_is_a_multivariate_normal_density(move, sigma):
    rng = np.random.default_rng(0)
    X, y, m = messy_table(70, rng), rng.standard_normal(70), 20
    options = {"prior": pgp.GibbsPrior.uniform(), "split_rules": {1: "SubsetSplit"}}
    chain, _ = chain_from_prior(hard_trees, X, m=m, beta=1.0, learn_scale=False, **options)
    observe(chain, y, sigma)
    measured, expected = np.zeros((2, m))
    for t in range(m):
        measured[t] = measure_move(chain.state, chain.urn, chain.quadratic, t, NUMBER_OF[move], rng)
        own, values = leaves(chain, t, X)
        residual = y - chain.fit[0] + values @ own
        expected[t] = log_marginal(residual, sigma, leaves(chain, m, X)[0], 1 / m)
        expected[t] -= log_marginal(residual, sigma, own, 1 / m)
    made = ~np.isnan(measured)
    assert (np.abs(expected[made]) > 0.01).sum() >= 3
    np.testing.assert_allclose(measured[made], expected[made], atol=1e-9)


def test_a_menu_must_hold_each_moves_reverse_as_often():
    with pytest.raises(ValueError, match="'birth' and its reverse"):
        new_menu({"birth": 2, "death": 1})
    assert all(MOVES[move.reverse].reverse == name for name, move in MOVES.items())


@pytest.mark.parametrize("variable", EVERY_LEARNER)
def test_a_stored_forest_survives_a_round_trip_through_a_chain(variable):
    rng = np.random.default_rng(0)
    X = rng.random((300, 3))
    X[:, 1] = np.arange(300) % 130
    X[5, 0] = 999
    X[rng.random(X.shape) < 0.1] = np.nan
    options = {"shape": (2, 300), "center": [1, -2], "beta": 1.0, "prior": pgp.GibbsPrior.uniform()}
    chain, vector = chain_from_prior(variable, X, split_rules={1: "SubsetSplit"}, **options)
    first = read_forest(vector)
    expected = products.predict(first, chain.ensemble.schema.encoding.codes(X))
    np.testing.assert_allclose(chain.fit + np.array([[1], [-2]]), expected, atol=1e-9)
    for _ in range(20):
        chain.store(vector, rng)
        np.testing.assert_allclose(read_forest(vector).records, first.records, atol=1e-10)


@pytest.mark.parametrize("n", [33, 64, 2100])
@pytest.mark.parametrize("constant", [True, False])
@pytest.mark.parametrize("soft", [False, True])
def test_the_running_gradient_of_trees_is_that_of_the_stored_forest(n, constant, soft):
    """All moves keep each row's leaf and gradient up to date, and never recompute them."""
    rng = np.random.default_rng(0)
    X = rng.random((n, 3))
    X[:, 1] = np.arange(n) % 5
    linear = np.array([np.sin(6 * X[:, 0]), X[:, 1] * X[:, 2]]) + rng.standard_normal((2, n))
    X[rng.random(X.shape) < 0.1] = np.nan
    options = {"m": 5, "shape": (2, n), "beta": 1.0, "split_rules": {1: "SubsetSplit"}}
    chain, vector = chain_from_prior(pgp.GibbsBART, X, soft=soft, **options)
    curvature = np.array([np.ones(n), np.full(n, 2.0) if constant else rng.random(n)])
    tally = new_tally()
    menu = new_menu(dict.fromkeys(MOVES.keys() - {"slide", "transfer", "block"}, 1))
    density = QuadraticDensity(0.0, linear, curvature)
    chain.follow(Plan(800, 5, 2, np.sort(menu), 1.0, 3), density, 1.0, tally, rng)
    assert tally["accepted"][SLIDE] > 10
    assert 0 < tally["accepted"][NUMBER_OF["transfer"]] < 2000
    chain.store(vector, rng)
    f = products.predict(read_forest(vector), chain.ensemble.schema.encoding.codes(X))
    np.testing.assert_allclose(chain.fit, f, atol=1e-9)
    np.testing.assert_allclose(chain.quadratic.gradient[:, :n], linear - curvature * f, atol=1e-9)


@pytest.mark.parametrize("is_gaussian", [True, False])
@pytest.mark.parametrize("n_levels", [31, 32])
def test_soft_trees_move_alike_in_one_chunk_and_in_many(is_gaussian, n_levels, monkeypatch):
    rng, n = np.random.default_rng(0), 300
    X = np.c_[rng.random((n, 2)), np.arange(n) % n_levels]
    linear = np.array([np.sin(6 * X[:, 0]), X[:, 2] % 2]) + rng.standard_normal((2, n))
    X[rng.random(X.shape) < 0.1] = np.nan
    density = QuadraticDensity(0.0, linear, rng.random((2, n)))
    menu = new_menu(dict.fromkeys(sorted(MOVES.keys() - {"slide", "transfer", "block"}), 1))
    options = {"m": 5, "shape": (2, n), "beta": 1.0, "split_rules": {2: "SubsetSplit"}}

    def run():
        chain, vector = chain_from_prior(pgp.GibbsBART, X, **options)
        plan, tally, rng = Plan(40, 5, 3, menu, 1.0, 3), new_tally(), np.random.default_rng(1)
        if is_gaussian:
            chain.follow(plan, density, 1.0, tally, rng)
        else:
            target = Target(density, Density(density))
            target.density.curvature = 0.9 * density.curvature
            single_proposals.make(chain, target, plan, tally, rng)
        assert tally["accepted"].sum() > 50
        chain.store(vector, rng)
        assert 2 in read_forest(vector).split_columns
        f = products.predict(read_forest(vector), chain.codes)
        np.testing.assert_allclose(chain.fit, f, atol=1e-9)
        return f

    whole = run()
    monkeypatch.setattr(gating, "SHORT", 0)
    monkeypatch.setattr(gating, "CHUNK", 96)
    np.testing.assert_allclose(run(), whole, atol=1e-8)
