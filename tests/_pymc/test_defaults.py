"""The center, scale and cap that the finished model gives f, and that they suit real data."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from helpers import EVERY_LEARNER, flat, messages, prior_of, sample
from scipy import special

import pymc_gibbsprior as pgp

_rng = np.random.default_rng(0)
X = _rng.random((200, 4))
F = np.sin(6 * X[:, 0]) + 2 * X[:, 1] - 1
NOISE = _rng.standard_normal(200)
y = 700 + 50 * (F + 0.4 * NOISE)
TREATED = np.arange(200) % 2
COUNTS = _rng.poisson(np.exp(F + 3))
CODES = np.digitize(F + NOISE, [-0.5, 0.5])
TOP = np.minimum(y, np.quantile(y, 0.3))
UNCAPPED = np.inf


def plain(values):
    return values.mean(), values.std(), 0.75 * values.std()


def tail(values):
    return values.mean(), max(values.std(), np.abs(values - np.median(values)).max() / 2), UNCAPPED


CLASSES = (0, 1.5, 3)
LOG_RATE = (np.log(COUNTS.mean()), 2, UNCAPPED)
LIKELIHOODS = {  # and the center, scale and cap of f
    "normal": (lambda f: pm.Normal("y", f, pm.HalfNormal("s", 50), observed=y), plain(y)),
    "offset": (lambda f: pm.Normal("y", f + 9 * F, 20, observed=y), plain(y - 9 * F)),
    "factor": (lambda f: pm.Normal("y", 100 * f, 20, observed=y), plain(y / 100)),
    "log-normal": (lambda f: pm.LogNormal("y", f, 0.1, observed=y), plain(np.log(y))),
    "student": (lambda f: pm.StudentT("y", 4, mu=f, sigma=20, observed=y), plain(y)),
    "quantile": (lambda f: pm.AsymmetricLaplace("y", mu=f, b=1, q=0.9, observed=y), plain(y)),
    "weights": (lambda f: pm.Potential("y", X[:, 3] * pm.logp(pm.Normal.dist(f), y)), plain(y)),
    "censored": (
        lambda f: pm.Censored("y", pm.Normal.dist(f, 20), None, TOP.max(), observed=TOP),
        tail(TOP),
    ),
    "truncated": (lambda f: pm.TruncatedNormal("y", f, 20, lower=0, observed=y), tail(y)),
    "logit": (lambda f: pm.Bernoulli("y", logit_p=f, observed=F > 0), CLASSES),
    "probit": (lambda f: pm.Bernoulli("y", pm.math.invprobit(f), observed=F > 0), CLASSES),
    "binomial": (lambda f: pm.Binomial("y", 2, logit_p=f, observed=CODES), CLASSES),
    "ordinal": (lambda f: pm.OrderedLogistic("y", f, np.r_[-1.0, 1], observed=CODES), CLASSES),
    "poisson": (lambda f: pm.Poisson("y", pt.exp(f), observed=COUNTS), LOG_RATE),
    "exposure": (
        lambda f: pm.Poisson("y", 1e5 * pt.exp(f), observed=COUNTS),
        (np.log(COUNTS.mean() / 1e5), 2, UNCAPPED),
    ),
    "dispersed": (lambda f: pm.NegativeBinomial("y", pt.exp(f), 3, observed=COUNTS), LOG_RATE),
    "inflated": (
        lambda f: pm.ZeroInflatedNegativeBinomial("y", 0.9, pt.exp(f), 3, observed=COUNTS),
        LOG_RATE,
    ),
    "inflation": (lambda f: pm.ZeroInflatedPoisson("y", pt.sigmoid(f), 3, observed=CODES), CLASSES),
    "proportion": (
        lambda f: pm.Beta("y", mu=pt.sigmoid(f), nu=5, observed=special.expit(F)),
        CLASSES,
    ),
    "gamma": (
        lambda f: pm.Gamma("y", 9, 9 / pt.exp(f), observed=y),
        (np.log(y.mean()), 2, UNCAPPED),
    ),
    "noise scale": (
        lambda f: pm.Normal("y", y.mean(), pt.exp(f), observed=y),
        (np.log(y.std()), 2, UNCAPPED),
    ),
}


@pytest.mark.parametrize("Y", [None, 5 * CODES], ids=["without Y", "with a Y that misleads"])
@pytest.mark.parametrize("name", LIKELIHOODS)
def test_the_likelihood_sets_the_defaults(name, Y):
    observe, (center, scale, cap) = LIKELIHOODS[name]
    with pm.Model() as model:
        observe(pgp.GibbsBART("mu", X, Y, m=3))
    prior = prior_of(model)
    assert prior.center[0] == pytest.approx(center, abs=0.06 if scale == 2 else 1e-9)  # a search
    assert (prior.scale[0], prior.cap[0]) == pytest.approx((scale, cap))
    assert prior.intercept_scale[0] == pytest.approx(2 * scale)


def test_y_sets_them_where_the_likelihood_does_not_show_the_units():
    with pm.Model() as model:
        pm.Normal("y", pt.abs(pgp.GibbsBART("mu", X, y)), observed=y)
    prior = prior_of(model)
    assert (*prior.center, *prior.scale, *prior.cap) == pytest.approx((y.mean(), y.std(), np.inf))


def test_each_output_gets_its_own():
    with pm.Model() as model:
        w = pgp.GibbsBART("mu", X, size=2)
        pm.Normal("y", w[0], pt.exp(w[1]), observed=y)
    prior = prior_of(model)
    np.testing.assert_allclose(prior.center, [y.mean(), np.log(y.std())], atol=0.06)
    np.testing.assert_allclose(prior.scale, [y.std(), 2])


@pytest.mark.parametrize(("scale", "cap"), [(None, 3.0), (0.5, 3.0), (4.0, 8.0)])
def test_an_effect_times_its_treatment_cannot_vary_more_than_the_response(scale, cap):
    treated = np.resize([0.5, 0, 0, 0], len(y))  # with a root mean square of about a quarter
    with pm.Model() as model:
        effect = pgp.GibbsBART("mu", X, scale=scale and scale * y.std())
        pm.Normal("y", treated * effect, 20, observed=y)
    assert prior_of(model).cap[0] == pytest.approx(cap * y.std(), rel=0.02)


def test_what_the_user_gives_is_kept():
    with pm.Model() as model:
        pm.Normal("y", pgp.GibbsBART("mu", X, center=3, scale=70), 20, observed=y)
    prior = prior_of(model)
    assert (*prior.center, *prior.scale, *prior.cap, *prior.intercept_scale) == (3, 70, np.inf, 0)


@pytest.mark.slow
def test_a_step_that_comes_before_the_ensemble_finds_f_at_its_settled_center():
    with pm.Model() as model:
        shape = pm.Gamma("shape", 4, 3)
        time = pm.Weibull.dist(shape, pt.exp(pgp.GibbsBART("mu", X, m=3)))
        pm.Censored("y", time, None, TOP.max(), observed=TOP)
    assert np.isfinite(model.compile_logp()(model.initial_point()))
    assert sample(model=model).posterior["mu"].mean() == pytest.approx(np.log(700), abs=1)


def draws_in_units(learner, shift, factor, gives_Y=False):
    response = shift + factor * y
    with pm.Model():
        f = learner("mu", X, response if gives_Y else None, m=5)
        pm.Normal("y", f, 20 * factor, observed=response)
        return (sample(5, tune=5, chains=1).posterior["mu"] - shift) / factor


@pytest.mark.parametrize("learner", EVERY_LEARNER)
def test_a_fit_is_the_same_in_any_units_with_or_without_y(learner):
    usual = draws_in_units(learner, 0, 1, gives_Y=True)
    np.testing.assert_array_equal(draws_in_units(learner, 0, 1), usual)
    for shift, factor in ((-3e7, 1e4), (0.02, 1e-6)):
        np.testing.assert_allclose(draws_in_units(learner, shift, factor), usual, rtol=1e-6)


def test_the_prior_predictive_is_the_prior_of_the_step():
    with pm.Model():
        pm.Normal("y", pgp.GibbsBART("mu", X, m=3), 20, observed=y)
        prior = pm.sample_prior_predictive(300, random_seed=0).prior
    assert 0.7 * y.std() < prior["mu_scale"].max() <= 0.75 * y.std()
    f = flat(prior["mu"])[:, 0]
    assert abs(f.mean() - y.mean()) < 5 * f.std() / np.sqrt(300)


def test_one_wild_response_under_a_student_t_changes_nothing():
    priors = []
    for response in (y[1:], np.r_[1e9, y[1:]]):
        with pm.Model() as model:
            f = pgp.GibbsBART("mu", X[-len(response) :], m=20)
            pm.StudentT("y", 4, mu=f, sigma=20, observed=response)
        prior = prior_of(model)
        priors.append([prior.center, prior.scale, prior.cap])
    np.testing.assert_allclose(*priors)
    assert set(pgp.select(sample(60, tune=150, chains=1, model=model))) == {0, 1}


@pytest.mark.parametrize("scale", [None, 3])
@pytest.mark.slow
def test_an_ensemble_that_multiplies_a_treatment_does_not_shrink_the_average(scale):
    response = 3000 * (F + NOISE) + 4000 * TREATED
    with pm.Model(), messages():
        mean = pgp.GibbsBART("mu", X, m=20) + TREATED * pgp.GibbsBART("tau", X, m=10, scale=scale)
        pm.Normal("y", mean, 3000, observed=response)
        average = flat(sample(100, tune=150, chains=1).posterior["tau"]).mean(axis=1)
    design = np.c_[TREATED, F, np.ones(200)]
    least_squares = np.linalg.lstsq(design, response)[0][0]
    assert abs(average.mean() - least_squares) < 3000 / np.sqrt(50)  # one standard error


def test_a_scale_in_other_units_is_named():
    with pm.Model():
        pm.Normal("y", pgp.GibbsBART("mu", X, scale=0.01), 20, observed=y)
        with pytest.warns(UserWarning, match=r"`scale` of 'mu' is 0\.01.*Leave `scale` out"):
            pgp.PGBARTGibbs()


def _survival(mu, f, rng):
    times = rng.lognormal(f + 9, 0.7)
    end = np.quantile(times, 0.15)
    time = pm.LogNormal.dist(mu, pm.HalfNormal("sigma", 2))
    pm.Censored("y", time, None, end, observed=np.minimum(times, end))
    return f + 9


def _sparse_counts(mu, f, rng):
    pm.Poisson("y", 1e-4 * pt.exp(mu), observed=rng.poisson(np.exp(f - 2.3)))
    return f - 2.3 + np.log(1e4)


def _rare_events(mu, f, rng):
    pm.Bernoulli("y", logit_p=mu, observed=rng.random(len(f)) < special.expit(f - 2))
    return f - 2


@pytest.mark.compiled
@pytest.mark.slow
@pytest.mark.parametrize("observe", [_survival, _sparse_counts, _rare_events])
def test_intervals_cover_f_where_the_response_shows_little_of_it(observe):
    coverage = []
    for seed in range(3):
        rng = np.random.default_rng(seed)
        table = rng.random((500, 5))
        with pm.Model():
            f = np.sin(6 * table[:, 0]) + 2 * table[:, 1] - 1
            truth = observe(pgp.GibbsBART("mu", table), f, rng)
            draws = flat(sample(250, tune=250, chains=1).posterior["mu"])
        low, high = np.quantile(draws, [0.05, 0.95], axis=0)
        coverage.append(np.mean((low < truth) & (truth < high)))
    assert np.mean(coverage) > 0.8
