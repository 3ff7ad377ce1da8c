"""`GibbsCausal` against stochtree's BCF: coverage of the average effect, and error of each row's.

"targeted" has treatment follow the prognosis. The four "linear" and "nonlinear" designs are those
of section 6.1 of Hahn, Murray and Carvalho (2020), and "randomised" is the last with a fair coin.
"""

import importlib.util
import time
import warnings

import numpy as np
import pandas as pd
from common import arguments, rmse, saved_rows
from scipy.special import ndtr

from pymc_gibbsprior.estimators import GibbsCausal

ROWS = 250
DESIGNS = [
    "targeted",
    *(f"{f}, {effect}" for f in ("linear", "nonlinear") for effect in ("constant", "varying")),
    "randomised",
]


def simulate(design, seed):
    """Return X, y, the treatment and each row's effect."""
    rng = np.random.default_rng([seed, DESIGNS.index(design)])
    if design == "targeted":
        X = pd.DataFrame(rng.random((ROWS, 5)), columns=list("abcde"))
        prognosis, effect = 6 * ndtr(8 * (X.a - X.b)) - 3, np.full(ROWS, -1.0)
        chance = 0.8 * ndtr(prognosis / (0.1 * (2 - X.a - X.b) + 0.25)) + 0.025 * (X.a + X.b) + 0.05
    else:
        X = pd.DataFrame(rng.standard_normal((ROWS, 3)), columns=list("abc"))
        X["d"], level = rng.integers(2, size=ROWS), rng.integers(3, size=ROWS)
        X["e"] = pd.Categorical(level)
        shape = 1 + X.a * X.c if design.startswith("linear") else 6 * np.abs(X.c - 1) - 6
        prognosis = shape + np.take([2, -1, -4], level)
        effect = np.full(ROWS, 3.0) if design.endswith("constant") else 1 + 2 * X.b * X.d
        chance = (
            0.8 * ndtr(3 * prognosis / prognosis.std() - X.a / 2) + 0.05 + rng.random(ROWS) / 10
        )
    treated = rng.random(ROWS) < (0.5 if design == "randomised" else np.asarray(chance))
    return X, rng.normal(prognosis + treated * effect), treated, np.asarray(effect)


def ours(X, y, treated, seed, **sizes):
    with warnings.catch_warnings(action="ignore"):
        fit = GibbsCausal(random_state=seed, **sizes).fit(X, y, treated)
        average = fit.average_effect().loc["all"]
    return fit.effect(X), average["low"], average["high"], fit.p_constant_


def bcf(X, y, treated, seed, **sizes):
    """It has its own priors and propensity, and three times its default number of draws."""
    from stochtree import BCFModel

    model, settings = BCFModel(), {"random_seed": seed, "num_threads": 1}
    data = {"X_train": X, "Z_train": treated.astype(float), "y_train": y}
    model.sample(**data, num_mcmc=300, general_params=settings)
    draws = model.predict(X, treated.astype(float), terms="cate")
    return draws.mean(axis=1), *np.quantile(draws.mean(axis=0), [0.025, 0.975]), np.nan


def measure(design, seed, method, **sizes):
    *data, truth = simulate(design, seed)
    start = time.process_time()
    effect, low, high, p_constant = {"ours": ours, "BCF": bcf}[method](*data, seed, **sizes)
    return {
        "coverage": float(low <= truth.mean() <= high),
        "bias": effect.mean() - truth.mean(),
        "width": high - low,
        "rmse": rmse(effect, truth),
        "p_constant": p_constant,
        "cpu": time.process_time() - start,
    }


if __name__ == "__main__":
    options = arguments(
        __doc__,
        designs=DESIGNS,
        seeds=50,
        first_seed=0,
        chains=4,
        draws=1000,
        results="build/causal.jsonl",
    )
    sizes = {"chains": options.chains, "draws": options.draws, "tune": options.draws}
    methods = ["ours", "BCF"] if importlib.util.find_spec("stochtree") else ["ours"]
    cases = [
        {"design": design, "seed": options.first_seed + seed, "method": method} | sizes
        for seed in range(options.seeds)
        for design in options.designs
        for method in methods
    ]
    rows = saved_rows(options.results, cases, measure).drop(columns=["seed", *sizes])
    print(rows.groupby(["design", "method"], sort=False).mean().round(3).to_string())
