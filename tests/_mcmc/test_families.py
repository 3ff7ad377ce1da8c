"""The latent path and the general path's surrogate, against the oracle and closed forms."""

from dataclasses import replace

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from families import CLASSES, FAMILIES
from helpers import chain_from_prior, flat, hard_trees, sample
from oracle import chain_mean
from scipy import stats
from sklearn.datasets import load_breast_cancer
from small_problem import GROUP, X, Y, compare, ensemble, normal_terms, oracle_for, run

import pymc_gibbsprior as pgp
from pymc_gibbsprior._kernels.moves.table import Plan, new_menu, new_tally
from pymc_gibbsprior._mcmc.paths.gaussian import QuadraticDensity
from pymc_gibbsprior._mcmc.paths.general import transitions
from pymc_gibbsprior._mcmc.paths.general.surrogate import Moments, Surrogate, fit_surrogate

LATENT = [
    *["student", "quantile", "probit", "logit"],
    *["ordered logit", "ordered probit", "negative binomial"],
]
MULTIPLIER = np.linspace(1.4, 0.6, 8)


@pytest.fixture(scope="module")
def oracle():
    return oracle_for(size=400_000)


@pytest.mark.parametrize(
    ("name", "path"),
    [(name, "general") for name in FAMILIES if name != "logit"]
    + [(name, "latent") for name in LATENT],
)
@pytest.mark.slow_but("probit-general", "probit-latent")
def test_each_family_with_group_effects_an_offset_and_a_multiplier(oracle, name, path):
    observe, loglik = FAMILIES[name]

    def terms(f, effect):
        return loglik(MULTIPLIER * f + effect[..., GROUP] - 0.2)

    def effects(rng, size):
        return rng.normal(0, 0.4, (size, 2))

    with pm.Model():
        observe(MULTIPLIER * ensemble() + pm.Normal("effect", 0, 0.4, shape=2)[GROUP] - 0.2)
        options = {"surrogate": True, "terms": terms, "others": {"effect": effects}}
        draws = run(path.replace("latent", "auto"), path, draws=2000, sweeps=8, **options)
    assert (draws["accepted"]["block"] > 0.1) == (path == "general")
    effect = effects(np.random.default_rng(2), len(oracle.f))
    compare(draws, oracle, terms(oracle.f, effect).sum(1), effect=effect)


@pytest.mark.slow
def test_terms_of_several_families_in_one_model(oracle):
    with pm.Model():
        FAMILIES["logit"][0](f := ensemble())
        pm.Normal("z", -f / 2, 1.5, observed=Y)
        draws = run(expect="latent")
    terms = FAMILIES["logit"][1](oracle.f) + normal_terms(Y, -oracle.f / 2, 1.5)
    compare(draws, oracle, terms.sum(1))


@pytest.mark.parametrize(("basis", "name"), [("soft", "ordered logit"), ("mixed", "probit")])
@pytest.mark.slow
def test_the_latent_path_with_other_learners_and_a_learned_scale(basis, name):
    observe, loglik = FAMILIES[name]
    oracle = oracle_for(basis=basis, size=400_000, learn_scale=True)
    with pm.Model():
        observe(ensemble(basis, learn_scale=True))
        draws = run(expect="latent", draws=6000, sweeps=12)
    compare(draws, oracle, loglik(oracle.f).sum(1))


@pytest.mark.slow
def test_transitions_are_exact_under_a_surrogate_that_is_wrong(oracle, monkeypatch):
    """A good surrogate is so close that leaving out the correction would not show."""

    def biased(*arguments):
        good = fit_surrogate(*arguments)
        return replace(good, slope=good.slope + np.cos(np.arange(8)), curvature=good.curvature / 2)

    monkeypatch.setattr(transitions, "fit_surrogate", biased)
    monkeypatch.setattr(transitions, "_LEAST_GAIN", 0.0)
    observe, loglik = FAMILIES["negative binomial"]
    with pm.Model():
        observe(ensemble())
        draws = run("general", surrogate=True, sweeps=3, terms=loglik)
    assert draws["accepted"]["block"] > 0.1
    compare(draws, oracle, loglik(oracle.f).sum(1))


@pytest.mark.parametrize("basis", ["trees", "mixed"])
@pytest.mark.parametrize("path", ["latent", "general"])
@pytest.mark.slow
def test_a_softmax_with_its_common_intercept(basis, path):
    oracle, is_class = oracle_for(basis=basis, outputs=3), np.eye(3)[:, CLASSES]

    def terms(f):
        return (f * is_class).sum(-2) - np.logaddexp.reduce(f, axis=-2)

    terms.gradient = lambda f: is_class - np.exp(f - np.logaddexp.reduce(f))
    with pm.Model():
        f = ensemble(basis, shape=(3, 8))
        pm.Categorical("y", pt.special.softmax(f.T, axis=-1), observed=CLASSES)
        length = 2400 if basis == "trees" else 9000  # long tails
        draws = run(path.replace("latent", "auto"), path, surrogate=True, draws=length, terms=terms)
    assert (draws["accepted"]["block"] > 0.1) == (path == "general")
    compare(draws, oracle, terms(oracle.f).sum(1))


def test_a_surrogate_is_a_coupled_quadratic_itself_and_follows_an_intercept():
    rng = np.random.default_rng(0)
    precision, mode = np.array([[2.0, -1.0], [-1.0, 3.0]]), 5 + rng.standard_normal((2, 30))

    def density(fit):
        return -np.vdot(fit - mode, precision @ (fit - mode)) / 2, -precision @ (fit - mode)

    moments = Moments(mode - 5, np.full((2, 30), 0.1))
    surrogate = fit_surrogate(density, moments, precision.diagonal()[:, None] + 0 * mode, rng)
    assert np.abs(surrogate.middle - mode).max() < 0.5
    gaps = [density(fit)[0] - surrogate(fit) for fit in rng.standard_normal((5, 2, 30))]
    assert np.ptp(gaps) < 1e-8


def test_parting_the_outputs_keeps_their_joint_law():
    rng, n = np.random.default_rng(0), 40_000
    precision = np.array([[2.0, -1.0, 0.5], [-1.0, 3.0, -1.5], [0.5, -1.5, 2.0]])
    coupling = np.repeat((precision - np.diag(precision.diagonal()))[..., None], n, axis=2)
    middle = np.ones((3, n))
    surrogate = Surrogate(middle, 0 * middle, precision.diagonal()[:, None] * middle, coupling)
    fit = middle.copy()
    for _ in range(40):
        given = surrogate.separable(fit, 1.0, rng)
        fit = rng.normal(given.linear / given.curvature, given.curvature**-0.5)
    np.testing.assert_allclose(fit.mean(1), 1, atol=5 / np.sqrt(n))
    np.testing.assert_allclose(np.cov(fit), np.linalg.inv(precision), atol=7 / np.sqrt(n))


@pytest.mark.parametrize("learner", [hard_trees, pgp.GibbsMARS])
@pytest.mark.slow
def test_sweeps_in_a_random_direction_are_reversible_and_those_in_one_are_not(learner):
    def asymmetry(share_backwards):
        """Return how far it matters which of s and the roughness of f is read first, in errors."""
        rng = np.random.default_rng(0)
        chain, _ = chain_from_prior(learner, X, m=3)
        density = QuadraticDensity(0.0, 0.1 * Y[None], np.full((1, 8), 0.1))
        plan = Plan(1, 3, 2, new_menu({"insert": 1, "remove": 1}), 1.0, 1)
        states = []
        for backwards in (rng.random(20_000) < share_backwards).tolist():
            chain.follow(plan._replace(backwards=backwards), density, 1.0, new_tally(), rng)
            states.append([chain.forest.outputs["precision"][0], np.abs(chain.fit).sum()])
        s, f = stats.rankdata(states, axis=0).T / len(states) - 0.5
        mean, se = chain_mean((s[1:] * f[:-1] - s[:-1] * f[1:])[:, None])
        return abs(mean / se)

    assert asymmetry(0.5) < 4 < asymmetry(0.0)


@pytest.mark.slow
def test_separable_classes_keep_s_under_its_cap_unless_a_scale_is_given():
    table, benign = load_breast_cancer(return_X_y=True)

    def fitted(**options):
        with pm.Model():
            pm.Bernoulli(
                "y", logit_p=pgp.GibbsBART("mu", table, benign, **options), observed=benign
            )
            return sample(100, tune=200, chains=1).posterior

    capped = fitted()
    assert capped["mu_scale"].max() <= 3 < fitted(scale=1.5)["mu_scale"].median()
    assert np.mean((flat(capped["mu"]).mean(0) > 0) == benign) > 0.97
