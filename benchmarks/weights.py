"""Selection and coverage with weights, with a noisy arm and for a quantile, on simulated data."""

import runpy
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from common import arguments, saved_rows
from noise_check import SHAPES
from scipy import stats
from scipy.special import expit
from sklearn.utils.class_weight import compute_sample_weight

import pymc_gibbsprior as pgp
from pymc_gibbsprior.estimators import GibbsCausal, GibbsClassifier, GibbsRegressor

COLUMNS, USED = 10, 2  # no f depends on the others
NOISES = [stats.norm(), stats.t(4, scale=0.7), stats.gamma(4, scale=0.5)]


def interval(idata, X):
    return pgp.predict(idata, X, "mu", summary=True)[["low", "high"]].to_numpy()


def sampling_weights(X, f, rng, seed, **sampling):
    """In every other data set, the weights depend on a column."""
    weights = 100 * rng.lognormal(seed % 2 * X[0], 1)
    fit = GibbsRegressor(random_state=seed, **sampling).fit(X, rng.normal(f), weights)
    return fit.idata_, "mu", f, interval(fit.idata_, X)


def class_weights(X, f, rng, seed, **sampling):
    """About 8% are events. Balancing the classes adds a constant to the logit."""
    y = rng.random(len(X)) < expit(1.5 * f - 2.8)
    fit = GibbsClassifier(random_state=seed, **sampling)
    fit.fit(X, y, compute_sample_weight("balanced", y))
    truth = 1.5 * f - 2.8 + np.log((~y).sum() / y.sum())
    return fit.idata_, "mu", truth, interval(fit.idata_, X)


def noisy_arm(X, f, rng, seed, **sampling):
    """12% are treated, with three times the noise. In every other data set, the effect varies."""
    treated, effect = rng.random(len(X)) < 0.12, 1 + seed % 2 * 2 * X[1].to_numpy()
    y = rng.normal(f + treated * effect, np.where(treated, 3, 1))
    fit = GibbsCausal(random_state=seed, **sampling).fit(X, y, treated)
    return fit.idata_, "effect", effect, fit.effect_interval(X, 0.9)


def quantile(X, f, rng, seed, **sampling):
    """The noise is normal, heavy-tailed or skewed. In every other data set, its sd varies."""
    recipe = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "quantile.py"))
    noise, sd = NOISES[seed % 3], 1 + seed // 4 % 2 * (X[0].to_numpy() - 0.5) * 1.2
    y = f + sd * noise.rvs(len(X), random_state=rng)
    idata = recipe["fit_quantile"](X, y, 0.9, cores=1, quiet=True, random_seed=seed, **sampling)
    return idata, "mu", f + sd * noise.ppf(0.9), interval(idata, X)


CASES = {each.__name__: each for each in (sampling_weights, class_weights, noisy_arm, quantile)}


def measure(case, seed, chains, draws):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.random((500, COLUMNS)))
    f = SHAPES[seed // 2 % len(SHAPES)](X.to_numpy())
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        sampling = {"chains": chains, "draws": draws, "tune": draws}
        idata, name, truth, ends = CASES[case](X, f - f.mean(), rng, seed, **sampling)
        caught.clear()
        selected = pgp.select(idata, name)
    low, high = np.asarray(ends).T
    return {
        "noise taken": sum(j >= USED for j in selected) / (COLUMNS - USED),
        "coverage": np.mean((low <= truth) & (truth <= high)),
        "any found": any(j < USED for j in selected),
        "warned": any(str(each.message).startswith("The noise is") for each in caught),
    }


if __name__ == "__main__":
    options = arguments(
        __doc__, cases=list(CASES), seeds=20, chains=4, draws=1000, results="build/weights.jsonl"
    )
    cases = [
        {"case": case, "seed": seed, "chains": options.chains, "draws": options.draws}
        for seed in range(options.seeds)
        for case in options.cases
    ]
    rows = saved_rows(options.results, cases, measure)
    print(
        rows.drop(columns=["seed", "chains", "draws"]).groupby("case", sort=False).mean().round(3)
    )
