"""The updates of the intercept and of a capped s, each by itself, against quadrature."""

import numpy as np
import pytest
from helpers import chain_from_prior, hard_trees
from oracle import chain_mean
from scipy import stats

from pymc_gibbsprior._kernels.moves.intercept import draw_intercept_precision
from pymc_gibbsprior._kernels.moves.table import Plan, new_menu, new_tally
from pymc_gibbsprior._kernels.structure.gates import LEAF
from pymc_gibbsprior._mcmc.density import Density, Target
from pymc_gibbsprior._mcmc.paths.gaussian import QuadraticDensity
from pymc_gibbsprior._mcmc.updates.intercept import draw_intercept

X = np.arange(4.0)[:, None]
Y = np.array([-0.5, -0.5, 0.5, 0.5])  # so the center is 0, and the scale 1/2
NO_VISITS = Plan(1, 0, 0, new_menu({"refresh": 1}), 0.0, 0)
DENSITIES = {
    "gaussian": QuadraticDensity(0.0, np.full((1, 4), 2.0), np.ones((1, 4))),
    "poisson": lambda f: ((3 * f - np.exp(f)).sum(), 3 - np.exp(f)),
}


def leaves(chain):
    forest = chain.forest
    is_live = np.arange(forest.nodes.shape[1]) < forest.slots["size"][:-1, None]
    is_leaf = is_live & (forest.nodes["column"][: len(is_live)] == LEAF)
    return forest.coefficients["value"][: len(is_live), :, 0][is_leaf]


def assert_means(draws, expected):
    mean, se = chain_mean(np.array(draws))
    assert (se < 0.03 * np.std(draws, axis=0)).all()
    assert (np.abs(mean - expected) < 5 * se).all(), (mean, expected, se)


@pytest.mark.parametrize("name", DENSITIES)
def test_the_intercept_and_the_learners_constant(name):
    chain, _ = chain_from_prior(hard_trees, X, observed=Y, m=1, alpha=1e-9)
    chain.forest.outputs["precision"] = 1 / 0.35**2
    chain.forest.settings["learn_scale"] = False
    density, rng, draws = Density(DENSITIES[name]), np.random.default_rng(0), []
    density.curvature = np.full((1, 4), 1.0 if name == "gaussian" else 2.5)
    for _ in range(20_000):
        draw_intercept_precision(chain.pinned.forest, rng)
        draw_intercept(chain, Target(density, density), rng)
        f, constant = chain.fit[0, 0], leaves(chain)[0]
        draws.append([f, constant, (f - 1) ** 2, constant**2])
    f, constant = np.meshgrid(np.linspace(-4, 7, 600), np.linspace(-3, 3, 400))
    log_likelihood = 4 * (2 * f - f**2 / 2 if name == "gaussian" else 3 * f - np.exp(f))
    weights = (
        stats.t.pdf(f - constant, 4) * stats.norm.pdf(constant, 0, 0.35) * np.exp(log_likelihood)
    )
    quantities = (f, constant, (f - 1) ** 2, constant**2)
    assert_means(draws, [np.average(x, weights=weights) for x in quantities])


@pytest.mark.parametrize("spread", [0.3, 0.45], ids=["below the cap", "above it"])
def test_a_capped_s_given_the_leaves(spread):
    chain, _ = chain_from_prior(hard_trees, X, observed=Y, m=10)
    chain.stretch(0, spread / np.sqrt(10 * np.mean(leaves(chain) ** 2)))
    chain.forest.outputs["precision"] = 10 / 0.3**2
    rng, draws = np.random.default_rng(0), []
    for _ in range(10_000):
        chain.follow(NO_VISITS, DENSITIES["gaussian"], 1.0, new_tally(), rng)
        draws.append((chain.forest.outputs["precision"] / 10) ** -0.5)
    s = np.linspace(0.05, 0.75 * 0.5, 20_000)
    log_density = stats.norm.logpdf(leaves(chain)[:, None], 0, s / np.sqrt(10)).sum(0)
    weights = np.exp(log_density - log_density.max()) * stats.t.pdf(s / 0.5, 4)
    assert_means(draws, np.average(s, weights=weights))
