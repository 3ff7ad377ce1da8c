"""How often the check of the noise warns, where the likelihood is wrong and where it is right."""

import warnings

import numpy as np
import pymc as pm
from common import arguments, saved_rows
from scipy.special import expit

import pymc_gibbsprior as pgp

SHAPES = [  # each has an sd near 0.7
    lambda X: 2.4 * X[:, 0],
    lambda X: np.sin(6 * X[:, 0]),
    lambda X: (X[:, 0] > 0.5) + 1.7 * X[:, 1],
    lambda X: 3 * X[:, 0] * X[:, 1],
]


def normal(mu, y):
    pm.Normal("y", mu, pm.HalfNormal("sigma", pm.Data("unit", y.std())), observed=pm.Data("o", y))


def poisson(mu, y):
    pm.Poisson("y", pm.math.exp(mu), observed=pm.Data("o", y))


def negative_binomial(mu, y):
    alpha = pm.Exponential("dispersion", 1) ** -2
    pm.NegativeBinomial("y", pm.math.exp(mu), alpha, observed=pm.Data("o", y))


def binomial(mu, y):
    pm.Binomial("y", 20, logit_p=mu, observed=pm.Data("o", y))


def logit(mu, y):
    pm.Bernoulli("y", logit_p=mu, observed=pm.Data("o", y * 1))


def student(mu, y):
    pm.StudentT("y", nu=4, mu=mu, sigma=pm.HalfNormal("sigma", 3), observed=pm.Data("o", y))


def transformed(mu, y):
    sigma = pm.HalfNormal("sigma", pm.Data("unit", y.std()))
    pgp.TransformedNormal("y", mu, sigma, observed=pm.Data("o", y))


def quantile(mu, y):
    pm.AsymmetricLaplace("y", mu=mu, b=pm.HalfNormal("b", 10), q=0.9, observed=pm.Data("o", y))


def weighted(scaled):
    def likelihood(mu, y):
        w = pm.Data("w", scaled(np.random.default_rng(len(y)).lognormal(size=len(y))))
        dist = pm.Normal.dist(mu, pm.HalfNormal("sigma", 3))
        pm.Potential("y", w * pm.logp(dist, pm.Data("o", y)))

    return likelihood


def overdispersed(f, X, rng):
    return rng.poisson(10 * np.exp(f) * rng.gamma(5, 0.2, len(f)))


def plain(f, X, rng):
    return rng.normal(f)


def skewed(f, X, rng):
    return 100 * np.exp(rng.normal(f, 0.5))


WRONG = {  # the likelihood, and how y is drawn
    "overdispersed Poisson": (poisson, overdispersed),
    "overdispersed binomial": (
        binomial,
        lambda f, X, rng: rng.binomial(20, rng.beta(8 * expit(f), 8 * expit(-f))),
    ),
    "skewed response": (normal, skewed),
    "raw weights": (weighted(lambda w: 50 * w), plain),
    "weights with a mean of 1": (weighted(lambda w: w / w.mean()), plain),
    "quantile with a learned scale": (quantile, plain),
    "noise that follows a column": (
        transformed,
        lambda f, X, rng: rng.normal(f, 0.3 + 1.2 * X[:, 5]),
    ),
}
RIGHT = {
    "normal": (normal, plain),
    "Poisson": (poisson, lambda f, X, rng: rng.poisson(10 * np.exp(f))),
    "sparse Poisson": (poisson, lambda f, X, rng: rng.poisson(0.2 * np.exp(f))),
    "negative binomial": (negative_binomial, overdispersed),
    "binomial": (binomial, lambda f, X, rng: rng.binomial(20, expit(f))),
    "rare events": (logit, lambda f, X, rng: rng.random(len(f)) < expit(2 * f - 3)),
    "Student-t": (student, lambda f, X, rng: f + rng.standard_t(4, len(f))),
    "transformed": (transformed, skewed),
    "zeros": (transformed, lambda f, X, rng: np.maximum(rng.normal(f, 0.5), 0)),
    "Kish's weights": (weighted(lambda w: w * w.sum() / (w @ w)), plain),
}


def measure(case, seed, chains, draws):
    likelihood, draw = (WRONG | RIGHT)[case]
    rng = np.random.default_rng(seed)
    X = rng.random((300 + 20 * (seed % 11), 10))
    f = SHAPES[seed % len(SHAPES)](X)
    with pm.Model(), warnings.catch_warnings(action="ignore"):
        likelihood(pgp.GibbsBART("mu", X), draw(f - f.mean(), X, rng))
        idata = pm.sample(draws, chains=chains, cores=1, random_seed=seed, quiet=True)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        pgp.select(idata)
    return {"warned": any(str(each.message).startswith("The noise is") for each in caught)}


if __name__ == "__main__":
    options = arguments(
        __doc__,
        cases=[*WRONG, *RIGHT],
        seeds=10,
        chains=4,
        draws=1000,
        results="build/noise_check.jsonl",
    )
    cases = [
        {"case": case, "seed": seed, "chains": options.chains, "draws": options.draws}
        for case in options.cases
        for seed in range(options.seeds)
    ]
    rows = saved_rows(options.results, cases, measure)
    print(rows.groupby("case", sort=False)["warned"].agg(["sum", "count"]))
