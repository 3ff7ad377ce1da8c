"""Fast kernels against slow, obvious twins."""

import numba
import numpy as np
import pymc as pm
import pytest
from helpers import LEARNERS, step_data
from scipy import stats

import pymc_gibbsprior as pgp
from pymc_gibbsprior._covariates.grid import read_rows
from pymc_gibbsprior._kernels import learner, moves
from pymc_gibbsprior._kernels.compiler.reference import refer
from pymc_gibbsprior._kernels.stored import evaluate
from pymc_gibbsprior._kernels.stored.vector import read_forest
from pymc_gibbsprior._kernels.sweeps import ACCEPTED, Plan
from pymc_gibbsprior._model.chain import Chain


def chain_from_prior(variable, X, seed=0, **kwargs):
    with pm.Model() as model:
        variable("mu", X, **kwargs)
    ensemble = model["mu_forest"].owner.op.ensemble
    vector = ensemble.draw(np.random.default_rng(seed))
    rows = read_rows(
        ensemble.schema.encoding.codes(X), ensemble.candidates.grid, ensemble.kind.chains
    )
    return Chain(ensemble, rows, vector), vector


@numba.njit(cache=False)
def _measure(state, quadratic, t, spare):
    ensemble, density = refer(state), refer(quadratic)
    learner.begin_sweep(ensemble, density)
    learner.detach(ensemble, density, t)
    moves.copy_learner(ensemble.forest, spare, len(state.order))
    return learner.measure(ensemble, density, t, 0)


@pytest.mark.parametrize("m", [2, 7])
def test_marginal_likelihood_of_hinges_is_a_multivariate_normal_density(m):
    X, y = step_data(30)
    chain, _ = chain_from_prior(pgp.GibbsMARS, X, m=m, scale=2.0, learn_scale=False)
    sigma = np.linspace(0.5, 1.5, 30)
    curvature = 1 / sigma[None] ** 2
    chain._expand(curvature, y * curvature, (y - chain.fit) * curvature)
    basis = chain.state.basis[:m, :30].copy()

    variance = 4 * chain.ensemble.variance_share

    def log_density(rows):
        return stats.multivariate_normal.logpdf(y, cov=variance * rows.T @ rows + np.diag(sigma**2))

    expected = log_density(basis[[m - 1, *range(1, m)]]) - log_density(basis)
    assert abs(expected) > 0.01
    assert _measure(chain.state, chain._quadratic, 0, m - 1) == pytest.approx(expected)


@pytest.mark.parametrize("variable", LEARNERS)
def test_a_stored_forest_survives_a_round_trip_through_a_chain(variable):
    rng = np.random.default_rng(0)
    X = rng.random((300, 3))
    X[:, 1] = np.arange(300) % 130
    X[5, 0] = 999
    X[rng.random(X.shape) < 0.1] = np.nan
    options = {"shape": (2, 300), "center": [1, -2], "beta": 1.0, "prior": pgp.GibbsPrior.uniform()}
    chain, vector = chain_from_prior(variable, X, split_rules={1: "SubsetSplit"}, **options)
    first = read_forest(vector)
    expected = evaluate.predict(first, chain.ensemble.schema.encoding.codes(X))
    np.testing.assert_allclose(chain.fit + np.array([[1], [-2]]), expected, atol=1e-9)
    for _ in range(20):
        chain.store(vector, rng)
        np.testing.assert_allclose(read_forest(vector).records, first.records, atol=1e-10)


@pytest.mark.parametrize("n", [33, 64, 2100])
@pytest.mark.parametrize("constant", [True, False])
def test_the_running_gradient_of_trees_is_that_of_the_stored_forest(n, constant):
    """Moves and slides keep each row's leaf and gradient up to date, and never recompute them."""
    rng = np.random.default_rng(0)
    X = rng.random((n, 3))
    X[:, 1] = np.arange(n) % 5
    linear = np.array([np.sin(6 * X[:, 0]), X[:, 1] * X[:, 2]]) + rng.standard_normal((2, n))
    X[rng.random(X.shape) < 0.1] = np.nan
    options = {"m": 5, "shape": (2, n), "beta": 1.0, "split_rules": {1: "SubsetSplit"}}
    chain, vector = chain_from_prior(pgp.GibbsBART, X, **options)
    curvature = np.array([np.ones(n), np.full(n, 2.0) if constant else rng.random(n)])
    tally = np.zeros((len(moves.MOVES), 4), np.int64)
    plan = Plan(100, 5, 2, 3, np.arange(moves.REFRESH), 1.0)
    chain.run_gaussian(linear, curvature, plan, tally, rng)
    assert tally[moves.SLIDE, ACCEPTED] > 10
    chain.store(vector, rng)
    f = evaluate.predict(read_forest(vector), chain.ensemble.schema.encoding.codes(X))
    np.testing.assert_allclose(chain.fit, f, atol=1e-9)
    np.testing.assert_allclose(chain._quadratic.gradient[:, :n], linear - curvature * f, atol=1e-9)
