"""The transformation's updates, against importance sampling and by calibration."""

import numpy as np
import pymc as pm
import pytest
from helpers import EVERY_LEARNER, chain_from_prior, hard_trees, normal_sampler, sample
from oracle import assert_agree, censored_loglik, transformation_draws, transformed_loglik
from scipy import stats
from small_problem import Y, compare, ensemble, oracle_for, run

import pymc_gibbsprior as pgp
from pymc_gibbsprior._data.knots import place_knots, place_time_knots
from pymc_gibbsprior._data.times import Times
from pymc_gibbsprior._ensemble.prior_draw import draw_stored
from pymc_gibbsprior._kernels.learners import linear
from pymc_gibbsprior._kernels.stored.products import predict
from pymc_gibbsprior._kernels.stored.vector import read_forest
from pymc_gibbsprior._kernels.structure.gates import LEAF
from pymc_gibbsprior._mcmc import transformation
from pymc_gibbsprior._mcmc.adaptation import Adaptation
from pymc_gibbsprior._mcmc.draw import Rest
from pymc_gibbsprior._mcmc.transformation import Lines, Noise, Response
from pymc_gibbsprior._pymc import transformation_step

ROWS = np.arange(12) % 8
SPREAD = Y[ROWS] + 0.5 * np.cos(np.arange(12))
# Ties at the bottom, in the middle and at the top, with other values between them.
TIED = np.array([-1.2, -1.2, -0.9, -0.8, 0, 0, 0, 0.3, 0.4, 1.1, 1.5, 1.5])
TIED = TIED[np.argsort(np.argsort(SPREAD))]
SIGMA = np.linspace(0.7, 1.1, 12)
WEIGHTS = np.resize([0.3, 1.5, 0.8], 12)
CASES = {  # the response, its weights, the path, the ensemble, and the oracle's form of that
    "soft": (SPREAD, None, "gaussian", {"basis": "soft"}, {"basis": "soft"}),
    "monotone": (
        SPREAD,
        WEIGHTS,
        "gaussian",
        {"basis": "mixed", "monotone": {0: 1}},
        {"basis": "mixed", "monotone": {0: 1}},
    ),
    "null model": (
        SPREAD,
        None,
        "gaussian",
        {"prior": pgp.GibbsPrior(p_empty=0.8), "learn_scale": True},
        {"p_empty": 0.8, "learn_scale": True},
    ),
    "heaps": (TIED, None, "latent", {}, {}),
    "weighted heaps": (TIED, WEIGHTS, "general", {}, {}),
}


@pytest.fixture(autouse=True)
def two_rows_make_a_heap(monkeypatch):
    monkeypatch.setattr("pymc_gibbsprior._data.knots._FEWEST_TIES", 2)


def prior_of_g(model, size=None, scores=None):
    parts = (model[f"y_{part}"].get_value() for part in ("base", "shares", "design"))
    return transformation_draws(np.random.default_rng(2), *parts, size, scores)


@pytest.fixture
def many_updates(monkeypatch):
    update = transformation_step.JointTransformation._update

    def lean_on_it(*arguments):
        for _ in range(2):
            update(*arguments)

    monkeypatch.setattr(transformation_step.JointTransformation, "__call__", lean_on_it)


@pytest.mark.slow_but("soft")
@pytest.mark.compiled
@pytest.mark.parametrize("case", CASES)
def test_the_transformation_and_f_have_their_joint_posterior(case, many_updates):
    y, weights, path, options, oracle_options = CASES[case]
    with pm.Model() as model:
        f = ensemble(**options)
        pgp.TransformedNormal("y", 0.8 * f[ROWS] + 0.1, SIGMA, observed=y, weights=weights)
        draws = run(expect=path, sweeps=4)
    oracle = oracle_for(size=400_000, **oracle_options)
    scores, heights = prior_of_g(model, len(oracle.f))
    knots, heaps = model["y_knots"].get_value(), model["y_heaps"].get_value()
    terms = transformed_loglik(y, 0.8 * oracle.f[:, ROWS] + 0.1, SIGMA, knots, heaps, heights)
    loglik = terms @ (np.ones(12) if weights is None else weights)
    _, draws["heights"] = prior_of_g(model, scores=draws["y_scores"])
    draws["product"] = np.tanh(draws["f"][:, -1] * draws["heights"][:, -2])
    product = np.tanh(oracle.f[:, -1] * heights[:, -2])
    compare(draws, oracle, loglik, y_scores=scores, heights=heights, product=product)


@pytest.mark.slow
@pytest.mark.compiled
@pytest.mark.parametrize("path", ["latent", "general"])
def test_the_baseline_of_a_censored_time_and_f_have_their_joint_posterior(path, many_updates):
    """The rows are known, right-censored, in an interval and left-censored. Some enter late."""
    time, kinds = 30 * np.exp(SPREAD), np.array([0, 1, 0, 2, 0, 1, 3, 0, 1, 0, 2, 0])
    lower, upper = time * np.take([1, 1, 0.4, 0], kinds), time * np.take([1, np.inf, 1, 1], kinds)
    entry = time * np.resize([0.9, 0.6, 0], 12) * (path == "general")
    with pm.Model() as model:
        mu = 0.8 * ensemble()[ROWS] + 0.1
        pgp.TransformedNormal("y", mu, SIGMA, observed=lower, upper=upper, entry=entry)
        draws = run(expect=path, sweeps=4)
    oracle = oracle_for(size=400_000)
    scores, heights = prior_of_g(model, len(oracle.f))
    mu, knots = 0.8 * oracle.f[:, ROWS] + 0.1, model["y_knots"].get_value()
    loglik = censored_loglik(lower, upper, entry, mu, SIGMA, knots, heights).sum(1)
    _, draws["heights"] = prior_of_g(model, scores=draws["y_scores"])
    draws["heights"], heights = np.tanh(draws["heights"] / 3), np.tanh(heights / 3)
    compare(draws, oracle, loglik, y_scores=scores, heights=heights)


def test_the_slice_sees_the_likelihood_of_censored_and_late_rows(monkeypatch):
    """The oracle above barely sees what late entry does to g, so this adds it up by hand."""
    rng, update, seen = np.random.default_rng(0), transformation.update_scores, []
    chain, _ = chain_from_prior(hard_trees, rng.random((60, 3)), m=8, scale=1.0)
    time, kinds, ones = np.exp(rng.normal(size=60)), np.arange(60) % 4, np.ones(60)
    lower, upper = time * np.take([1, 1, 0.7, 1], kinds), time * np.take([1, np.inf, 1, 1], kinds)
    placed = place_time_knots(times := Times(lower, upper, lower * rng.uniform(0.5, 1, 60)))
    monkeypatch.setattr(transformation, "update_scores", lambda *a: seen.append(a) or update(*a))
    monkeypatch.setattr(chain.__class__, "shift_prior", lambda *_: (0.0, 1e-9))
    chain.forest.outputs["precision"] = 1e-9  # so that only the likelihood changes

    def log_likelihood(scores):
        heights = transformation_draws(None, placed.base, *placed[2:4], scores=scores[None])[1]
        return censored_loglik(*times, chain.fit, 1.0, placed.knots, heights).sum(), heights[0]

    start, noise = np.full(placed.design.shape[1], 1.4), Noise(chain.fit[0].copy(), ones, ones)
    before, old = log_likelihood(start)
    lines = Lines(0, np.arange(60), ones)
    after, new = log_likelihood(Response(placed, *times).update(start, noise, rng, chain, lines))
    (pull, stiffness, counts, own, follows), change = seen[0][4:9], new - old

    def of_intervals(heights):
        bounds = heights[own["segments"]] + own["fractions"] * np.diff(heights)[own["segments"]]
        above = stats.norm.sf(bounds.T - own["location"] - follows @ (heights - old))
        return own["weight"] @ np.log(above[0] - above[1])

    rest = counts @ np.log(np.diff(new) / np.diff(old)) + of_intervals(new) - of_intervals(old)
    assert not np.allclose(chain.fit, noise.location)
    found = pull @ change - change @ stiffness @ change / 2 + rest
    assert found == pytest.approx(after - before, abs=1e-4)


@pytest.mark.slow_but("spread")
@pytest.mark.parametrize("y", [SPREAD, TIED], ids=["spread", "tied"])
def test_a_model_with_no_ensemble_has_its_posterior(y):
    with pm.Model() as model:
        pgp.TransformedNormal("y", pm.Normal("slope") * Y[ROWS], 1.0, observed=y)
        draws = sample(
            3000, tune=100, chains=1, step=pm.Metropolis([model["slope"]])
        ).posterior.isel(chain=0)
    scores, heights = prior_of_g(model, 300_000)
    slope = np.random.default_rng(3).normal(size=(len(scores), 1))
    knots, heaps = model["y_knots"].get_value(), model["y_heaps"].get_value()
    loglik = transformed_loglik(y, slope * Y[ROWS], 1.0, knots, heaps, heights).sum(1)
    expected = {"slope": slope, "y_scores": scores, "y_transformation": heights}
    sampled = {name: draws[name].to_numpy().reshape(3000, -1) for name in expected}
    assert_agree(sampled, expected, loglik)


@pytest.mark.parametrize("learner", EVERY_LEARNER)
def test_the_coefficients_times_their_functions_are_the_change_in_f(learner):
    rng = np.random.default_rng(0)
    X = rng.random((1500, 3))  # more than a chunk
    chain, _ = chain_from_prior(learner, X, m=8, beta=1.0, shape=(2, 1500))
    state, values, before = chain.pinned.state, np.zeros(200), chain.fit.copy()
    size = linear.read_coefficients(state, 1, values)
    functions, steps = np.zeros((size, 1500)), rng.normal(size=size)
    linear.evaluate_functions(state, functions)
    linear.write_coefficients(state, 1, values[:size] + steps)
    chain.refresh_fit()
    assert size > 4
    np.testing.assert_allclose(chain.fit - before, [0 * X[:, 0], steps @ functions], atol=1e-12)


def test_the_slice_sees_the_change_in_the_posterior_that_the_shear_makes(monkeypatch):
    """The oracle above barely sees the prior of the leaves, so this adds it up by hand."""
    rng = np.random.default_rng(0)
    X, sigma = rng.random((60, 3)), np.linspace(0.5, 1, 60)
    chain, _ = chain_from_prior(hard_trees, X, m=8, scale=1.0)
    y, update, seen = np.exp(rng.normal(chain.fit[0] / 2, 0.4)), transformation.update_scores, []
    placed = place_knots(y)

    def log_posterior(scores):
        heights = transformation_draws(None, placed.knots, *placed[2:4], scores=scores[None])[1]
        terms = transformed_loglik(y, 0.7 * chain.fit, sigma, placed.knots, placed.heaps, heights)
        forest = chain.forest
        leaves = [
            forest.coefficients["value"][t, :size, 0][forest.nodes["column"][t, :size] == LEAF]
            for t, size in enumerate(forest.slots["size"][:8])
        ]
        squares = sum(each @ each for each in leaves)
        return terms.sum() - forest.outputs["precision"][0] * squares / 2, heights[0]

    monkeypatch.setattr(transformation, "update_scores", lambda *a: seen.append(a) or update(*a))
    start, fit = np.full(placed.design.shape[1], 1.4), chain.fit.copy()
    before, old = log_posterior(start)
    noise, lines = (
        Noise(0.7 * fit[0], sigma, np.ones(60)),
        Lines(0, np.arange(60), np.full(60, 0.7)),
    )
    after, new = log_posterior(
        Response(placed, y, y, 0 * y).update(start, noise, rng, chain, lines)
    )
    (pull, stiffness, counts), change = seen[0][4:7], new - old
    rises = counts @ np.log(np.diff(new) / np.diff(old))
    assert not np.allclose(chain.fit, fit)
    assert pull @ change - change @ stiffness @ change / 2 + rises == pytest.approx(after - before)


@pytest.mark.slow
def test_a_truth_from_the_prior_has_a_uniform_rank():
    rng = np.random.default_rng(0)
    X, sigma = rng.random((40, 4)), np.full(40, 0.5)
    with pm.Model() as model:
        pgp.GibbsBART("mu", X, m=5, scale=1.0)
    prior = model["mu_forest"].owner.op.ensemble
    sampler = normal_sampler(prior, X, 6)
    placed = place_knots(rng.normal(size=40))
    knots, lines = placed.knots, Lines(0, np.arange(40), np.ones(40))
    of_g = {"knots": knots, "shares": placed.shares, "design": placed.design}

    def along(x, xs, ys):
        k = np.searchsorted(xs[1:-1], x)
        return ys[k] + (x - xs[k]) * np.diff(ys)[k] / np.diff(xs)[k]

    ranks = []
    for _ in range(200):
        [scores], [heights] = transformation_draws(rng, size=1, **of_g)
        f = predict(read_forest(draw_stored(prior, rng)), X)[0]
        y = along(rng.normal(f, sigma), heights, knots)
        draws, response = [(*scores[:3], heights[4], f[0], f.std())], Response(placed, y, y, 0 * y)
        sampler.reset(Adaptation(20))
        chain, scores = sampler.resume(prior.start()), 0 * scores
        for i in range(-20, 90):
            noise = Noise(chain.fit[0], sigma, np.ones(40))
            scores = response.update(scores, noise, rng, chain, lines) if i > -20 else scores
            [heights] = transformation_draws(None, scores=scores[None], **of_g)[1]
            point = {"y": along(y, knots, heights)[None], "precision": sigma[None] ** -2}
            sampler.draw(chain, Rest(point), i < 0, rng)
            if i >= 0 and i % 10 == 9:
                draws.append((*scores[:3], heights[4], chain.fit[0, 0], chain.fit.std()))
        jittered = np.array(draws) + 1e-9 * rng.standard_normal((10, 6))
        ranks.append((jittered[1:] < jittered[0]).sum(0))
    counts = [np.bincount(column, minlength=10) for column in np.transpose(ranks)]
    assert stats.chisquare(counts, axis=1).pvalue.min() > 0.001 / 6


@pytest.mark.slow
def test_the_transformation_mixes_where_f_alone_would_hold_it():
    """With one column and little noise, any smooth g has an f that fits, but no f fits two."""
    rng = np.random.default_rng(0)
    x = rng.random((300, 1))
    y = np.exp(rng.normal(3 * x[:, 0], 0.05))
    with pm.Model():
        pgp.TransformedNormal("y", pgp.GibbsBART("mu", x), observed=y)
        power = pgp.transformation(sample(500, tune=300)).power
    assert abs(power.mean()) < 3 * power.std() < 0.25
    assert np.ptp(power.mean("draw").to_numpy()) < power.std()
