"""For each likelihood, `kfold` equals a loop that builds a model of the training rows by hand."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from helpers import flat, sample, step_data
from scipy import special, stats

import pymc_gibbsprior as pgp

pytestmark = pytest.mark.filterwarnings("ignore:Folds? .* did not converge")

X, y = step_data(24)
FOLDS = np.arange(24) % 2
POSITIVE = np.exp(y / 3)
COUNTS = np.round(POSITIVE).astype(int) - 1
CUTS = np.array([-np.inf, 0.0, 1.0, np.inf])


def mixture(f, observed):
    parts = [pm.Normal.dist(f, 0.5), pm.Normal.dist(f, 2.0)]
    pm.Mixture("y", [0.8, 0.2], parts, observed=observed)


def mixture_density(f, v):
    return np.log(0.8 * stats.norm.pdf(v, f, 0.5) + 0.2 * stats.norm.pdf(v, f, 2))


def censored(frozen, v, limit):
    return np.where(v < limit, frozen.logpdf(v), frozen.logsf(limit))


FAMILIES = {  # the response, the likelihood, and its log-density
    "student": (
        y,
        lambda f, v: pm.StudentT("y", nu=4, mu=f, observed=v),
        lambda f, v: stats.t.logpdf(v, 4, f),
    ),
    "logit": (
        y > 1,
        lambda f, v: pm.Bernoulli("y", logit_p=f, observed=v),
        lambda f, v: stats.bernoulli.logpmf(v, special.expit(f)),
    ),
    "poisson": (
        COUNTS,
        lambda f, v: pm.Poisson("y", pt.exp(f), observed=v),
        lambda f, v: stats.poisson.logpmf(v, np.exp(f)),
    ),
    "negative binomial": (
        COUNTS,
        lambda f, v: pm.NegativeBinomial("y", pt.exp(f), 3.0, observed=v),
        lambda f, v: stats.nbinom.logpmf(v, 3, 3 / (3 + np.exp(f))),
    ),
    "quantile": (
        y,
        lambda f, v: pm.AsymmetricLaplace("y", mu=f, b=1, kappa=2.0, observed=v),
        lambda f, v: stats.laplace_asymmetric.logpdf(v, 2, f),
    ),
    "classes": (
        COUNTS,
        lambda f, v: pm.Categorical("y", logit_p=f[:, None] * np.arange(3), observed=v),
        lambda f, v: f * v - special.logsumexp(f[..., None] * np.arange(3), axis=-1),
    ),
    "ordinal": (
        COUNTS,
        lambda f, v: pm.OrderedLogistic("y", f, CUTS[1:3], observed=v, compute_p=False),
        lambda f, v: np.log(special.expit(CUTS[v + 1] - f) - special.expit(CUTS[v] - f)),
    ),
    "censored": (
        np.minimum(y, 3),
        lambda f, v: pm.Censored("y", pm.Normal.dist(f), None, 3, observed=v),
        lambda f, v: censored(stats.norm(f), v, 3),
    ),
    "censored weibull": (
        np.minimum(POSITIVE, 2.6),
        lambda f, v: pm.Censored("y", pm.Weibull.dist(2, pt.exp(f)), None, 2.6, observed=v),
        lambda f, v: censored(stats.weibull_min(2, scale=np.exp(f)), v, 2.6),
    ),
    "truncated": (
        POSITIVE,
        lambda f, v: pm.TruncatedNormal("y", f, 1, lower=0, observed=v),
        lambda f, v: stats.truncnorm.logpdf(v, -f, np.inf, f),
    ),
    "mixture": (y, mixture, mixture_density),
}


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.slow
def test_the_same_chains_give_the_same_score(family, shallow_nuts):
    response, observe, density = FAMILIES[family]
    options = {"tune": 2, "chains": 1, "pgbart_gibbs": {"sweeps": 1}}

    def model_of(rows):
        with pm.Model() as model:
            observe(pgp.GibbsBART("mu", X, m=3, center=0, scale=1)[rows], response[rows])
        return model

    expected = np.zeros(24)
    for fold in range(2):
        test = fold == FOLDS
        trace = sample(5, model=model_of(np.flatnonzero(~test)), random_seed=fold, **options)
        f = flat(pgp.predict(trace, X[test]))
        assert np.ptp(f, axis=0).min() > 0
        expected[test] = special.logsumexp(density(f, response[test]), axis=0, b=1 / len(f))
    model = model_of(np.arange(24))
    idata = sample(5, model=model, **options)
    result = pgp.kfold(idata, model, folds=FOLDS, cores=1, progressbar=False, **options)
    np.testing.assert_allclose(result.elpd_i, expected, rtol=1e-5)


SHORT = np.array([0.3, -0.8, np.nan, 1.9, 0.1, 2.6, np.nan, 1.1])


@pytest.mark.filterwarnings("ignore::pymc.exceptions.ImputationWarning")
@pytest.mark.parametrize(
    ("observe", "density"),
    [
        (lambda f, v: pm.Normal("y", f, observed=v), lambda f, v: stats.norm.logpdf(v, f)),
        (mixture, mixture_density),
    ],
    ids=["normal", "mixture"],
)
@pytest.mark.slow
def test_imputed_responses_against_quadrature(observe, density, shallow_nuts):
    with pm.Model() as model:
        observe(pm.Normal("a") * np.ones(8), SHORT)
    idata = sample(5, tune=5, model=model)
    folds, options = np.arange(8) // 4, {"draws": 1000, "tune": 100, "progressbar": False}
    result = pgp.kfold(idata, model, var_name="y", folds=folds, **options)
    seen, folds = SHORT[~np.isnan(SHORT)], folds[~np.isnan(SHORT)]
    a = np.linspace(-8, 8, 2001)[:, None]
    for value, fold, score in zip(seen, folds, result.elpd_i.to_numpy(), strict=True):
        weights = special.softmax(density(a, seen[folds != fold]).sum(1) - a[:, 0] ** 2 / 2)
        likelihood = np.exp(density(a[:, 0], value))
        mean = weights @ likelihood
        se = np.sqrt(weights @ (likelihood - mean) ** 2 / 200)  # a tenth of the draws count
        assert abs(np.exp(score) - mean) < 4 * se
