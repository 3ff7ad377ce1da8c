"""The manual's model of a varying sigma, on a table whose noise is mostly outliers."""

import warnings

import numpy as np
import pymc as pm
import raw_tables
from common import arguments, report, rmse
from scipy import special

import pymc_gibbsprior as pgp


def constant(X, mu, y):
    pm.Normal("y", mu, pm.HalfNormal("sigma", y.std()), observed=pm.Data("outcome", y))


def unbounded(X, mu, y):
    sigma = pm.math.exp(pgp.GibbsBART("noise", X, m=20))
    pm.Normal("y", mu, sigma, observed=pm.Data("outcome", y))


def recipe(X, mu, y):
    sigma = y.std() * (0.1 + 2 * pm.math.sigmoid(pgp.GibbsBART("noise", X, m=20)))
    pm.StudentT("y", nu=4, mu=mu, sigma=sigma, observed=pm.Data("outcome", y))


def measure(likelihood, options):
    X, y = raw_tables.load("insurance", options.data)
    X, test = raw_tables.with_noise(X, np.random.default_rng(1)), [*raw_tables.folds(len(y), 4)][1]
    with pm.Model(), warnings.catch_warnings(action="ignore"):
        likelihood(X[~test], pgp.GibbsBART("mu", X[~test]), y[~test])
        sampling = {"tune": options.draws, "chains": options.chains, "cores": 1, "quiet": True}
        idata = pm.sample(options.draws, random_seed=0, **sampling)
        names = [name for name in ("mu", "noise") if name in idata.posterior]
        selected = [feature for name in names for feature in pgp.select(idata, name)]
        for name in names:
            pgp.set_covariates(name, X[test])
        pm.set_data({"outcome": y[test]})
        terms = pm.compute_log_likelihood(idata, progressbar=False).log_likelihood["y"]
    scores = special.logsumexp(terms, (0, 1)) - np.log(terms[..., 0].size)
    return {
        "likelihood": likelihood.__name__,
        "log score": scores.mean(),
        "worst row": scores.min(),
        "rmse": rmse(pgp.predict(idata, X[test], "mu", summary=True)["mean"], y[test]),
        "noise taken": sum(feature.startswith("noise") for feature in selected),
    }


if __name__ == "__main__":
    options = arguments(__doc__, data=".", chains=4, draws=1000)
    report((measure(each, options) for each in (constant, unbounded, recipe)), "likelihood")
