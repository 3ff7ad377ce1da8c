"""Which densities are proved Gaussian, and fits of each likelihood at a real size."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from helpers import LEARNERS, friedman, hard_trees, sample, step_data
from pytensor.graph import graph_replace
from scipy import special, stats

import pymc_gibbsprior as pgp
from pymc_gibbsprior._pymc.likelihood.observations import hold_out

X, y = step_data(12)
INDEX = np.arange(12) // 2


def normal(mean, sigma=1.0):
    return pm.Normal("y", mean, sigma, observed=y)


def student(location, sigma=1.0):
    return pm.StudentT("y", 4, mu=location, sigma=sigma, observed=y)


def binary(p):
    return pm.Bernoulli("y", p, observed=y > 1)


def classes(scores):
    return pm.Categorical("y", logit_p=scores, observed=INDEX % 3)


def counts(mean, alpha, least=0):
    return pm.NegativeBinomial("y", mean, alpha, observed=least + INDEX)


def ordinal(family, eta, cutpoints=None, **options):
    if cutpoints is None:
        ordered = pm.distributions.transforms.ordered
        cutpoints = pm.Normal("cuts", [-1.0, 1.0], transform=ordered)
    return family("y", eta, cutpoints, observed=np.arange(12) % 3, **options)


GAUSSIAN = {
    "linear terms": lambda f: normal(
        2 * f - X @ pm.Normal("b", shape=3), pm.HalfNormal("s", shape=6)[INDEX]
    ),
    "multiplier": lambda f: normal(pm.Normal("z") * f / 3),
    "repeated rows": lambda f: normal(
        f[pm.Data("index", INDEX)] + X[:, 0] * f[pm.Data("again", INDEX)]
    ),
    "switched rows": lambda f: normal(pt.switch(pm.Bernoulli("on", 0.5), f, 0.0)),
    "broadcast": lambda f: pm.Normal("y", f[:, None], 1, observed=X),
    "potential": lambda f: pm.Potential("y", -((f - y) ** 2).sum()),
    "inner product": lambda f: pm.Potential("y", -pt.dot(y - f, y - f)),
    "log-normal": lambda f: pm.LogNormal("y", f, 1, observed=np.exp(y)),
    "shape only": lambda f: pm.Normal(
        "y", f + pm.Normal("e", shape=f.shape), observed=y, shape=f.shape
    ),
}
GENERAL = {
    "clip": lambda f: normal(pt.clip(f, -1000, 1000)),
    "centred": lambda f: normal(f - f.mean()),
    "neighbours": lambda f: normal(f + f[::-1]),
    "coupling that is switched off": lambda f: normal(f + pm.Bernoulli("on", 0.01) * f[0]),
    "latent index": lambda f: normal(f + f[pm.Categorical("i", np.eye(12))]),
    "square": lambda f: normal(f**2),
    "free exponent": lambda f: pm.Potential("y", -((f - 9) ** pm.DiscreteUniform("p", 1, 3))),
    "in sigma": lambda f: normal(f, 1 + f**2),
    "condition on f": lambda f: normal(pt.switch(f > 100, 0, f)),
    "multivariate": lambda f: pm.MvNormal("y", f, np.eye(12) + 1, observed=y),
    "truncated": lambda f: pm.TruncatedNormal("y", f, 1, lower=-50, observed=y),
    "student, clipped": lambda f: student(pt.clip(f, -1000, 1000)),
    "student, coupled": lambda f: student(f + 0.1 * f[0]),
    "student, squared": lambda f: student(f**2),
    "student, in sigma": lambda f: student(f, 1 + f**2),
    "student, in nu": lambda f: pm.StudentT("y", 3 + f**2, mu=f, observed=y),
    "student, beside a potential": lambda f: (student(f), pm.Potential("p", -(f**4))),
    "student, with weights": lambda f: pm.Potential(
        "y", X[:, 0] * pm.logp(pm.StudentT.dist(4, mu=f), y)
    ),
    "student, censored": lambda f: pm.Censored(
        "y", pm.StudentT.dist(4, mu=f), None, y.max(), observed=y
    ),
    "student, transformed": lambda f: pm.StudentT(
        "y", 4, mu=f, transform=pm.distributions.transforms.log, initval=np.ones(12)
    ),
    "quantile, in q": lambda f: pm.AsymmetricLaplace("y", mu=0, b=1, q=pt.sigmoid(f), observed=y),
    "inner product of two rows": lambda f: pm.Potential("y", -pt.dot(f, f[::-1])),
    "logit, with a floor": lambda f: binary(0.1 + 0.9 * pt.sigmoid(f)),
    "logit, with a free ceiling": lambda f: binary(pm.Bernoulli("on", 0.99) * pt.sigmoid(f)),
    "logit, squared": lambda f: binary(pt.sigmoid(f) ** 2),
    "logit, of a square": lambda f: binary(pt.sigmoid(f**2)),
    "logit, coupled": lambda f: binary(pt.sigmoid(f - f.mean())),
    "logit, averaged": lambda f: binary((pt.sigmoid(f) + pt.sigmoid(f)[::-1]) / 2),
    "logit, and f beside it": lambda f: binary(pt.switch(f < 1000, pt.sigmoid(f), 0.5)),
    "complementary log-log": lambda f: binary(1 - pt.exp(-pt.exp(f))),
    "ordinal, in the cutpoints": lambda f: ordinal(pm.OrderedLogistic, f, pt.stack([-9, f[0]])),
    "ordinal, cutpoints by row": lambda f: ordinal(pm.OrderedLogistic, f, X[:, :2] + [0, 1]),
    "ordinal, in sigma": lambda f: ordinal(pm.OrderedProbit, f, sigma=1 + f**2),
    "softmax, of six classes": lambda f: classes(f[:, None] * np.arange(1, 7)),
    "softmax, over the rows": lambda f: pm.Categorical(
        "y", pt.special.softmax(f[:, None] * [1, 2, 3], axis=0), observed=INDEX % 3
    ),
    "softmax, of a square": lambda f: classes(pt.stack([f, f**2, -f], axis=1)),
    "counts, that are large": lambda f: counts(pt.exp(f), 2.0, 40),
    "counts, by a softplus": lambda f: counts(pt.softplus(f), 2.0),
    "counts, with a floor": lambda f: counts(0.1 + pt.exp(f), 2.0),
    "counts, in alpha": lambda f: counts(pt.exp(f), 1 + f**2),
}
LATENT = {
    "student": lambda f: student(2 * f[INDEX] + pm.Normal("e", shape=6)[INDEX], pm.HalfNormal("s")),
    "student, broadcast": lambda f: pm.StudentT("y", 4, mu=f[:, None], observed=X),
    "quantile": lambda f: pm.AsymmetricLaplace("y", mu=f, b=1, q=0.9, observed=y),
    "both": lambda f: (student(f), pm.AsymmetricLaplace("z", mu=-f, b=1, kappa=2, observed=y)),
    "student, beside a normal": lambda f: (student(f), pm.Normal("z", 2 * f, 0.7, observed=y)),
    "student, by row": lambda f: pm.StudentT("y", 2 + INDEX, mu=f, sigma=1 + X[:, 0], observed=y),
    "logit": lambda f: pm.Bernoulli("y", logit_p=f / 2 - pm.Normal("a"), observed=y > 1),
    "logit, of the other class": lambda f: binary(pm.Deterministic("p", 1 - pt.sigmoid(f))[INDEX]),
    "logit, of a free variable": lambda f: pm.Bernoulli("z", logit_p=f),
    "softmax": lambda f: classes(f[:, None] * [1, -1, 0.5] + pm.Normal("a", shape=3)),
    "softmax, with a reference": lambda f: classes(pt.stack([0 * f, f, f[::-1]], axis=1)),
    "softmax, of columns": lambda f: pm.Categorical(
        "y", pt.special.softmax(pt.stack([f, -f, 2 * f]), axis=0).T, observed=INDEX % 3
    ),
    "counts": lambda f: counts(pt.exp(f / 2 + pm.Normal("a")), pm.HalfNormal("alpha", 3)),
    "counts, with an exposure": lambda f: counts((0.5 + X[:, 0]) * pt.exp(f)[INDEX], 0.7),
    "probit": lambda f: binary(pm.math.invprobit(X[:, 0] * f)),
    "probit, by erf": lambda f: binary((1 + pt.erf(f)) / 2),
    "probit, of the other class": lambda f: binary(pt.erfc(f) / 2),
    "ordered logit": lambda f: ordinal(pm.OrderedLogistic, 2 * f),
    "ordered probit": lambda f: ordinal(pm.OrderedProbit, f, compute_p=False),
    "ordered probit, with sigma": lambda f: ordinal(pm.OrderedProbit, f, sigma=0.7),
    "ordered probit, by row": lambda f: ordinal(pm.OrderedProbit, f, sigma=1 + X[:, 0]),
}


@pytest.mark.parametrize("name", [*GAUSSIAN, *GENERAL])
def test_the_path_is_chosen_by_proof(name):
    with pm.Model():
        (GAUSSIAN | GENERAL)[name](pgp.GibbsBART("mu", X, y, m=3))
        step = pgp.PGBARTGibbs()
    assert step.path == ("gaussian" if name in GAUSSIAN else "general")


@pytest.mark.parametrize("name", LATENT)
def test_the_latent_path_is_proved_and_has_the_models_own_density_and_gradient(name):
    with pm.Model() as model:
        LATENT[name](pgp.GibbsBART("mu", X, y, m=3, center=0.3))
        step = pgp.PGBARTGibbs()
    assert step.path == "latent"
    point = {key: x + 0.2 if x.dtype == float else x for key, x in model.initial_point().items()}
    ours, theirs = (path.density(point) for path in step._sampler.paths)
    fits = np.random.default_rng(0).standard_normal((2, 1, 12))
    for fit, gradient in zip(fits, ours._at_each(fits)[1], strict=True):
        assert ours(fit)[0] == pytest.approx(theirs(fit)[0], rel=1e-6)  # PyMC's √2 is a float32
        np.testing.assert_allclose([ours(fit)[1], gradient], [theirs(fit)[1]] * 2, 1e-6, 1e-9)


@pytest.mark.parametrize(
    "name", ["student, broadcast", "quantile", "probit", "ordered logit", "softmax", "counts"]
)
def test_a_fold_keeps_the_latent_path(name):
    with pm.Model() as model:
        LATENT[name](pgp.GibbsBART("mu", X, y, m=3))
        hold_out(model, "y", np.array([0, 5, 6]))
        step = pgp.PGBARTGibbs()
    assert step.path == "latent"
    point, fit = model.initial_point(), np.cos(np.arange(12.0))[None]
    ours, theirs = (path.density(point)(fit) for path in step._sampler.paths)
    assert ours[0] == pytest.approx(theirs[0], rel=1e-6)
    assert list(np.flatnonzero(ours[1] == 0)) == [0, 5, 6]


@pytest.mark.parametrize(
    ("family", "law"), [(pm.OrderedProbit, stats.norm), (pm.OrderedLogistic, stats.logistic)]
)
@pytest.mark.parametrize("f", [-45.0, 29.5, 45.0])
def test_the_density_of_classes_holds_far_in_the_tails(family, law, f):
    with pm.Model() as model:
        ordinal(family, pgp.GibbsBART("mu", X, m=3, center=0.0), np.array([-0.05, 0.05]))
        density = pgp.PGBARTGibbs()._sampler.paths[0].density(model.initial_point())

    def expected(f):  # by symmetry, as if f were positive
        low, high = law.logcdf(-0.05 - abs(f)), law.logcdf(0.05 - abs(f))
        return 4 * (low + high + np.log(-np.expm1(low - high)) + law.logsf(0.05 - abs(f)))

    value, gradient = density(np.full((1, 12), f))
    assert value == pytest.approx(expected(f), rel=1e-9)
    assert gradient.sum() == pytest.approx((expected(f + 1e-4) - expected(f - 1e-4)) / 2e-4)


def test_counts_that_are_all_but_poisson_take_the_general_path_draw_by_draw():
    with pm.Model() as model:
        counts(pt.exp(pgp.GibbsBART("mu", X, m=3)), pm.HalfNormal("alpha"))
        latent, _ = pgp.PGBARTGibbs()._sampler.paths
    point = model.initial_point()
    assert latent.density(point) is not None
    assert latent.density(point | {"alpha_log__": np.log(50.0)}) is None


def test_a_convex_quadratic_takes_the_general_path():
    with pm.Model():
        pm.Potential("y", 0.01 * pgp.GibbsBART("mu", X, m=3, learn_scale=False, soft=False) ** 2)
        idata = sample()
    assert not idata.sample_stats["gaussian_path"].any()
    assert 0.5 < idata.posterior["mu"].std() < 2


def test_f_on_a_second_table_enters_the_likelihood_as_itself():
    with pm.Model():
        data = pm.Data("X", X)
        mu = pgp.GibbsBART("mu", data, y, m=10)
        other = pm.Deterministic("other", graph_replace(mu, {data: pm.Data("X2", 1 - X)}))
        pm.Normal("y", other, 0.1, observed=y)
        idata = sample(100, tune=100)
    np.testing.assert_allclose(idata.posterior["other"], pgp.predict(idata, 1 - X), atol=1e-9)
    np.testing.assert_allclose(idata.posterior["mu"], pgp.predict(idata, X), atol=1e-9)
    assert np.abs(idata.posterior["other"].mean(("chain", "draw")) - y).mean() < 0.3


def test_a_density_that_reads_the_size_is_refused():
    with pm.Model() as model:
        normal(pgp.GibbsBART("mu", X, y))
        pm.Potential("penalty", -1.0 * model["mu_size"])
        with pytest.raises(ValueError, match="'penalty' depends on the forest, size or scale"):
            sample()


def _quantile(f, truth, rng):
    observed = truth + 0.3 * (rng.standard_normal(len(truth)) - special.ndtri(0.9))
    # With this b the curvature matches the variance of the score, so the posterior is calibrated.
    pm.AsymmetricLaplace("y", mu=f, b=1.95, q=0.9, observed=observed)


def _correlated(f, truth, rng):
    noise = 0.3 * (rng.standard_normal((200, 3)) + rng.standard_normal((200, 1)))
    pm.MvNormal(
        "y", f.reshape((200, 3)), 0.09 * (np.eye(3) + 1), observed=truth.reshape(200, 3) + noise
    )


REAL_SIZE = {
    "normal": lambda f, t, rng: pm.Normal("y", f, 0.2, observed=rng.normal(t, 0.2)),
    "logit": lambda f, t, rng: pm.Bernoulli(
        "y", logit_p=3 * f, observed=rng.binomial(1, special.expit(3 * t))
    ),
    "probit": lambda f, t, rng: pm.Bernoulli(
        "y", pm.math.invprobit(2 * f), observed=rng.binomial(1, special.ndtr(2 * t))
    ),
    "binomial": lambda f, t, rng: pm.Binomial(
        "y", 20, logit_p=f, observed=rng.binomial(20, special.expit(t))
    ),
    "large counts": lambda f, t, rng: pm.Poisson(
        "y", pt.exp(f + 5), observed=rng.poisson(np.exp(t + 5))
    ),
    "quantile": _quantile,
    "correlated": _correlated,
}


def real_size(n=600):
    rng = np.random.default_rng(0)
    covariates = rng.random((n, 20))
    return covariates, (friedman(covariates) - 14.4) / 4.9, rng


def assert_found(idata, truth):
    """The error must be a small part of the signal, whose sd is 1, with few noise columns."""
    error = idata.posterior["mu"].mean(("chain", "draw")) - truth
    assert np.sqrt((error**2).mean()) < 0.4
    selected = set(pgp.select(idata))
    assert selected >= {0, 1, 3, 4}
    assert len(selected - {0, 1, 2, 3, 4}) <= 2


@pytest.mark.compiled
@pytest.mark.parametrize(
    ("learner", "name"),
    [(pgp.GibbsBART, name) for name in REAL_SIZE if name not in ("normal", "logit")]
    + [(pgp.GibbsMARS, name) for name in ("normal", "logit", "large counts", "quantile")]
    + [(hard_trees, "large counts")],
)
@pytest.mark.slow
def test_a_fit_at_a_real_size(learner, name):
    """The estimators' tests fit their own families with trees."""
    covariates, truth, rng = real_size()
    with pm.Model():
        REAL_SIZE[name](learner("mu", covariates), truth, rng)
        assert_found(sample(100, tune=200), truth)


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.compiled
@pytest.mark.slow
def test_a_center_that_is_far_off(learner):
    covariates, truth, rng = real_size()
    counts = rng.poisson(np.exp(truth + 3))
    with pm.Model():
        pm.Poisson("y", pt.exp(learner("mu", covariates, center=30)), observed=counts)
        assert_found(sample(50, tune=250, chains=1), truth + 3)


@pytest.mark.compiled
@pytest.mark.slow
def test_ten_thousand_rows():
    covariates, truth, rng = real_size(10_000)
    with pm.Model():
        REAL_SIZE["large counts"](pgp.GibbsBART("mu", covariates), truth, rng)
        assert_found(sample(30, tune=170, chains=1), truth)


def test_a_frozen_chain_says_so():
    with pm.Model():
        f = pgp.GibbsBART("mu", X, m=10, learn_scale=False)
        pm.Potential("y", pt.switch(pt.abs(f).max() < 1e-12, 0.0, -np.inf))
        with pytest.warns(UserWarning, match="barely moved"):
            idata = sample(50, tune=0, chains=1)
    assert np.abs(idata.posterior["mu"]).max() < 1e-12
