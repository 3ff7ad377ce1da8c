"""The cap on s and the level of f: what still fits, and the prior without them."""

import re

import numpy as np
import pymc as pm
import pytest
from helpers import LEARNERS, flat, hard_trees, messages, sample
from scipy import stats

import pymc_gibbsprior as pgp

pytestmark = pytest.mark.compiled

_rng = np.random.default_rng(0)
X = _rng.random((300, 4))
F = np.sin(2 * np.pi * X[:, 0])
NOISE = _rng.standard_normal(300)


def fitted(draws=100, **options):
    idata = sample(draws, tune=200, chains=1, **options)
    return idata, flat(idata.posterior["mu"]).mean(0)


def rmse(estimate, truth):
    return np.sqrt(np.mean((estimate - truth) ** 2))


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.slow
def test_counts_with_an_exposure(learner):
    exposure = 1e5 * np.exp(0.3 * NOISE)
    counts = np.random.default_rng(1).poisson(exposure * np.exp(F - 9))
    with pm.Model():
        log_rate = learner("mu", X, np.log(counts + 0.5), m=20)
        pm.Poisson("y", exposure * pm.math.exp(log_rate), observed=counts)
        assert rmse(fitted()[1], F - 9) < 0.15


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize("path", ["auto", "general"])
@pytest.mark.slow
def test_a_center_that_is_far_off(learner, path):
    y = 5000 + F + 0.3 * NOISE
    with pm.Model():
        pm.Normal("y", learner("mu", X, y, m=20, center=0), 0.3, observed=y)
        idata, f = fitted(pgbart_gibbs={"path": path})
    assert rmse(f, 5000 + F) < 0.15
    assert idata.posterior["mu_scale"].max() <= 0.75 * y.std()
    np.testing.assert_allclose(pgp.predict(idata, X), idata.posterior["mu"])
    curve = pgp.partial_dependence(idata, X, 1)[1]
    np.testing.assert_allclose(curve.mean(), f.mean(), atol=0.1)


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.slow
def test_a_censored_response(learner):
    y = np.minimum(F + 0.3 * NOISE, 0.4)
    with pm.Model():
        pm.Censored("y", pm.Normal.dist(learner("mu", X, y, m=20), 0.3), None, 0.4, observed=y)
        f = fitted(400)[1]  # f has a long tail where it is censored
    assert rmse(f, F) < 0.2
    assert f[F > 0.9].mean() > 0.65


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.slow
def test_two_outputs_from_one_y(learner):
    log_sigma = X[:, 1] - 1.5
    y = 20 + F + np.exp(log_sigma) * NOISE
    with pm.Model():
        w = learner("mu", X, y, m=20, shape=(2, 300))
        pm.Normal("y", w[0], pm.math.exp(w[1]), observed=y)
        f = fitted()[1]
    assert rmse(f[0], 20 + F) < 0.2
    assert rmse(f[1], log_sigma) < 0.25


def test_an_f_far_above_its_scale_gets_a_warning_whose_advice_ends_it():
    y = 300 * (F + 0.3 * NOISE)

    def warned(**options):
        with pm.Model(), messages() as said:
            f = pgp.GibbsBART("mu", X, m=10, **options)
            pm.Normal("y", pm.math.clip(f, -1e6, 1e6), 90, observed=y)  # which hides the units
            idata = fitted()[0]
        with messages() as again:
            pgp.inclusion(idata)
        assert len(said) == len(again)
        return said

    [message] = warned()
    assert not warned(scale=float(re.search(r"Create it with scale=(\S+),", message)[1]))


@pytest.mark.parametrize(
    ("Y", "options", "scale"),
    [(NOISE, {"scale": 2.0, "center": 0}, 2.0), (NOISE > 0, {"scale": 1.5}, 1.5), (None, {}, 1.0)],
)
def test_with_a_scale_or_no_units_there_is_no_cap_and_no_level(Y, options, scale):
    with pm.Model():
        hard_trees("mu", X, Y, m=3, **options)
        prior = pm.sample_prior_predictive(
            600, random_seed=0, compile_kwargs={"mode": "FAST_COMPILE"}
        ).prior
    s = flat(prior["mu_scale"])
    assert np.mean(s > scale) == pytest.approx(0.374, abs=4 * 0.02)  # of a half-t with 4 df
    assert np.std(flat(prior["mu"])[:, 0] / s) == pytest.approx(1, abs=4 * 0.03)


def test_classes_cut_the_prior_of_s_off_at_three():
    with pm.Model():
        pm.Bernoulli("y", logit_p=pgp.GibbsBART("mu", X, m=3), observed=NOISE > 0)
        prior = pm.sample_prior_predictive(
            600, random_seed=0, compile_kwargs={"mode": "FAST_COMPILE"}
        ).prior
    places = (stats.t.cdf(flat(prior["mu_scale"]) / 1.5, 4) - 0.5) / (stats.t.cdf(2, 4) - 0.5)
    assert places.max() <= 1
    assert stats.kstest(places, "uniform").pvalue > 1e-3
