"""Whatever can cancel a shift of f: that it is found, that it mixes, and that its law is kept."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from helpers import flat, sample
from oracle import assert_agree
from scipy import special, stats
from small_problem import (
    GROUP,
    X,
    Y,
    compare,
    ensemble,
    normal,
    normal_loglik,
    oracle_for,
    read_trace,
)

import pymc_gibbsprior as pgp
from pymc_gibbsprior._pymc.likelihood.offsets import FreeVariable

ORDERED = {"transform": pm.distributions.transforms.ordered, "initval": [-1, 1]}
CLASSES = np.array([0, 0, 1, 0, 1, 2, 1, 2])


def ordinal(f, observed=CLASSES):
    cuts = pm.Normal("cuts", 0, 1.5, shape=2, **ORDERED)
    pm.OrderedLogistic("y", f, cuts, observed=observed, compute_p=False)


def non_centred(group=GROUP):
    return (pm.LogNormal("sd", -0.5, 0.5) * pm.Normal("z", shape=len(set(group))))[group]


def noise_scale(log_factor):
    pm.Normal("y", 0, pm.HalfNormal("a") * pt.exp(log_factor), observed=Y)


MODELS = {  # and the variables that can cancel a shift of f
    "intercept": (lambda f: normal(f + pm.Normal("a")), {"a"}),
    "multiplier": (lambda f: normal(3 * f - pm.Normal("a")), {"a"}),
    "positive": (lambda f: normal(f + pm.HalfNormal("a")), {"a_log__"}),
    "non-centred": (lambda f: normal(f + non_centred()), {"z"}),
    "cutpoints": (ordinal, {"cuts_ordered__"}),
    "factor on a noise scale": (noise_scale, {"a_log__"}),
    "factor on a variance": (lambda f: noise_scale(f / 2), {"a_log__"}),
    "factor on a rate": (
        lambda f: pm.Poisson("y", pm.Gamma("a", 2, 1) * pt.exp(f), observed=CLASSES),
        {"a_log__"},
    ),
    "sum of zero": (lambda f: normal(f + pm.ZeroSumNormal("a", shape=2)[GROUP]), set()),
    "slope": (lambda f: normal(f + pm.Normal("a") * X[:, 0]), set()),
    "sigma": (lambda f: pm.Normal("y", f, pm.HalfNormal("a"), observed=Y), set()),
}


@pytest.mark.parametrize("name", MODELS)
def test_the_shifts_are_found_and_no_others(name):
    observe, expected = MODELS[name]
    with pm.Model():
        observe(ensemble())
        weights = [line.offset for line in pgp.PGBARTGibbs()._shifts.lines]
    assert {w._value.name for w in weights if isinstance(w, FreeVariable)} == expected


@pytest.fixture(scope="module")
def oracle():
    return oracle_for(size=600_000)


@pytest.mark.compiled
@pytest.mark.slow
def test_the_latent_path_in_pymc_with_cutpoints_and_non_centred_effects(oracle):
    with pm.Model():
        ordinal(ensemble() + non_centred())
        idata = sample(3000, tune=200, chains=1, pgbart_gibbs={"sweeps": 6})
    rng, size = np.random.default_rng(2), len(oracle.f)
    cuts, z = np.sort(rng.normal(0, 1.5, (size, 2))), rng.standard_normal((size, 2))
    sd = rng.lognormal(-0.5, 0.5, (size, 1))
    eta = oracle.f + (sd * z)[:, GROUP]
    bounds = np.c_[np.full(size, -np.inf), cuts, np.full(size, np.inf)]
    chance = special.expit(bounds[:, CLASSES + 1] - eta) - special.expit(bounds[:, CLASSES] - eta)
    assert idata.sample_stats["latent_path"].all()
    compare(read_trace(idata), oracle, np.log(chance + 1e-300).sum(1), cuts=cuts, z=z, sd=sd)


@pytest.mark.compiled
@pytest.mark.slow
def test_a_positive_intercept_that_only_the_shift_moves_keeps_its_law(oracle):
    with pm.Model() as model:
        normal(ensemble() + pm.Gamma("a", 2, 2))
        step = pgp.PGBARTGibbs(sweeps=8)
    step.setup_chain(np.random.default_rng(0), 0, 0)
    point, draws = model.initial_point(), []
    for _ in range(4000):
        point, _ = step.step(point)
        draws.append(np.exp(point["a_log__"]))
    a = np.random.default_rng(2).gamma(2, 1 / 2, (len(oracle.f), 1))
    assert_agree({"a": np.c_[draws]}, {"a": a}, normal_loglik(oracle.f + a))


@pytest.mark.compiled
@pytest.mark.slow
def test_a_factor_on_a_noise_scale_that_only_the_shift_moves_keeps_its_law(oracle):
    with pm.Model() as model:
        noise_scale(ensemble())
        step = pgp.PGBARTGibbs(sweeps=4)
    step.setup_chain(np.random.default_rng(0), 0, 0)
    point, draws = model.initial_point(), []
    for _ in range(4000):
        point, _ = step.step(point)
        draws.append(np.exp(point["a_log__"]))
    a = np.abs(np.random.default_rng(2).standard_normal((len(oracle.f), 1)))
    loglik = stats.norm.logpdf(Y, 0, a * np.exp(oracle.f)).sum(1)
    assert_agree({"a": np.c_[draws]}, {"a": a}, loglik)


@pytest.mark.compiled
@pytest.mark.slow
@pytest.mark.parametrize("first", ["mu", "tau"])
def test_the_intercepts_of_two_ensembles_keep_their_law(oracle, first):
    """The second moves the first: through its learners if it is mu, which has no intercept."""
    options = {"center": Y.mean(), "scale": Y.std(), "learn_scale": True, "cap": 0.75}
    other = oracle_for(X[:, 1:3].copy(), seed=2, size=600_000, **options)
    with pm.Model():
        unset = {"center": None, "scale": None, "learn_scale": True}
        arguments = {"mu": {}, "tau": {"data": X[:, 1:3], **unset}}
        normal(sum(ensemble(name=name, **arguments[name]) for name in {first: 0} | arguments))
        idata = sample(3000, tune=100, chains=1, pgbart_gibbs={"sweeps": 8})
    loglik = normal_loglik(oracle.f + other.f)
    compare(read_trace(idata), oracle, loglik)
    compare(read_trace(idata, "tau"), other, loglik)
    np.testing.assert_allclose(pgp.predict(idata, X, "mu"), idata.posterior["mu"], atol=1e-9)


def test_another_ensembles_intercept_moves_under_its_student_t_prior():
    """That prior is too wide for its part in the ratio to show in the posterior above."""
    with pm.Model() as model:
        normal(ensemble(name="tau", center=None, scale=None, learn_scale=True) + ensemble())
        [line] = pgp.PGBARTGibbs(model["mu"])._shifts.lines
    log_prior = line.offset.log_prior(line.offset.moved(model.initial_point(), 1.5))
    expected = stats.t.logpdf([1.5, 2.2], 4, scale=2 * Y.std())
    assert log_prior(0.7) - log_prior(0.0) == pytest.approx(expected[1] - expected[0])


_rng = np.random.default_rng(0)
MANY = _rng.random((1500, 3))
SCHOOL = np.arange(1500) % 6
SIGNAL = 2 * (MANY[:, 0] > 0.5) + 2 * MANY[:, 1] - 2
NOISY = SIGNAL + 0.3 * _rng.standard_normal(1500)
GRADES = np.digitize(SIGNAL + _rng.logistic(size=1500), [-1, 1])


def trees(name="mu", **options):
    return pgp.GibbsBART(name, MANY, m=10, **options)


def precise(mean):
    pm.Normal("y", mean, 0.3, observed=NOISY + np.sin(SCHOOL))


def softmax():
    f = trees(shape=(3, 1500))
    pm.Categorical("y", pt.special.softmax(f.T, axis=-1), observed=GRADES)


LARGE = {
    "cutpoints": lambda: ordinal(trees(), GRADES),
    "non-centred": lambda: precise(trees(Y=NOISY) + non_centred(SCHOOL)),
    "two ensembles": lambda: precise(trees("tau", Y=NOISY) + trees(Y=NOISY) + np.sin(SCHOOL)),
    "softmax": softmax,
    "noise scale": lambda: pm.Normal(
        "y", SIGNAL, pm.HalfNormal("sigma") * pt.exp(trees()), observed=NOISY
    ),
}


@pytest.mark.compiled
@pytest.mark.parametrize("name", LARGE)
@pytest.mark.slow
def test_the_intercept_of_f_mixes_where_the_data_hold_its_sum_tightly(name):
    with pm.Model():
        LARGE[name]()
        f = flat(sample(300, tune=200, chains=1).posterior["mu"])
    level = f.reshape(len(f), -1).mean(1)
    assert stats.pearsonr(level[5:], level[:-5]).statistic < 0.6
