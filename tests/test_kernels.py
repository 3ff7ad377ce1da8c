"""Fast kernels against slow, obvious twins."""

import numba
import numpy as np
import pymc as pm
import pytest
from helpers import LEARNERS, step_data
from scipy import stats

import pymc_gibbsprior as pgp
from pymc_gibbsprior._covariates.grid import read_rows
from pymc_gibbsprior._kernels import evaluate, learner, moves, stored
from pymc_gibbsprior._kernels.reference import refer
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

    def log_density(rows):
        return stats.multivariate_normal.logpdf(y, cov=4 / m * rows.T @ rows + np.diag(sigma**2))

    expected = log_density(basis[[m - 1, *range(1, m)]]) - log_density(basis)
    assert abs(expected) > 0.01
    assert _measure(chain.state, chain._quadratic, 0, m - 1) == pytest.approx(expected)


def slow_predict(payload, x):
    """Evaluate one row, as docs/format.md describes."""
    k, numbers = int(payload[3]), iter(payload[10 + 2 * int(payload[3]) :])

    def node():
        column = int(next(numbers))
        if column < 0:
            return np.array([next(numbers) for _ in range(k)]) if column == -1 else 0.0
        gate, cut, value = int(next(numbers)), next(numbers), x[column]
        if gate == 4:
            bits = sum(int(next(numbers)) << 52 * word for word in range(int(cut) // 52 + 1))
            weight = bits >> (0 if np.isnan(value) else int(value) + 1) & 1
        elif gate >= 5:
            slope, median = next(numbers), next(numbers)
            weight = max(0, slope * ((median if np.isnan(value) else value) - cut))
        else:
            weight = [
                value <= cut,
                value <= cut or np.isnan(value),
                np.isnan(value),
                not np.isnan(value),
            ][gate]
        return weight * node() + (1 - weight) * node()

    return payload[10 : 10 + k] + sum(node() for _ in range(int(payload[2])))


@pytest.mark.parametrize("variable", LEARNERS)
def test_stored_forest_reads_as_documented_and_survives_a_round_trip(variable):
    rng = np.random.default_rng(0)
    X = rng.random((300, 3))
    X[:, 1] = np.arange(300) % 130
    X[rng.random(X.shape) < 0.1] = np.nan
    options = {"shape": (2, 300), "center": [1, -2], "beta": 1.0, "prior": pgp.GibbsPrior.uniform()}
    chain, vector = chain_from_prior(variable, X, split_rules={1: "SubsetSplit"}, **options)
    payload, codes = stored.unwrap(vector), chain.ensemble.schema.encoding.codes(X)
    expected = np.array([slow_predict(payload, row) for row in codes]).T
    np.testing.assert_allclose(evaluate.predict(payload, codes), expected, atol=1e-10)
    np.testing.assert_allclose(chain.fit + np.array([[1], [-2]]), expected, atol=1e-9)
    for _ in range(20):
        chain.store(vector, rng)
        np.testing.assert_allclose(stored.unwrap(vector), payload, atol=1e-10)


def test_a_damaged_or_later_forest_is_refused():
    _, vector = chain_from_prior(pgp.GibbsBART, step_data()[0])
    with pytest.raises(ValueError, match="not a stored forest"):
        stored.unwrap(np.nan_to_num(vector))
    vector[1] = stored.FORMAT_VERSION + 1
    with pytest.raises(ValueError, match="format version"):
        stored.unwrap(vector)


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
    f = evaluate.predict(stored.unwrap(vector), chain.ensemble.schema.encoding.codes(X))
    np.testing.assert_allclose(chain.fit, f, atol=1e-9)
    np.testing.assert_allclose(chain._quadratic.gradient[:, :n], linear - curvature * f, atol=1e-9)
