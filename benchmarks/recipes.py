"""How much of a known f the 90% intervals cover, with the manual's recipes and default arguments.

Each data set has 500 rows and 10 columns, one of four shapes of f with an sd from 0.7 to 1.3, and
its own odd units. Each result is added to the file `--results`, and is not run again.
"""

import json
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
from common import arguments, friedman, rmse, steps, timed_sample
from scipy import optimize, stats

import pymc_gibbsprior as pgp

SHAPES = [
    friedman,
    steps,
    lambda X: X[:, :3] @ [3.0, -2.0, 1.0],
    lambda X: np.sin(6 * X[:, 0]) + 2 * np.abs(X[:, 1] - 0.4),
]


def unit(rng):
    return 10 ** rng.uniform(-3, 4)


def survival(X, f, rng, family, events):
    """Rows enter a study over the first half of its length, and are censored at its end."""
    f = f + np.log(unit(rng))
    if family == "log-normal":
        times = rng.lognormal(f, rng.uniform(0.5, 1))
    else:
        times = np.exp(f) * rng.weibull(rng.uniform(1, 2), len(f))
    share = rng.uniform(0.5, 1, len(f))
    follow_up = share * np.quantile(times / share, events)
    years, has_event = np.minimum(times, follow_up), times < follow_up
    mu = pgp.GibbsBART("mu", X)
    if family == "log-normal":
        time = pm.LogNormal.dist(mu, pm.HalfNormal("sigma", 2))
    else:
        time = pm.Weibull.dist(pm.Gamma("shape", 4, 3), pm.math.exp(mu))
    pm.Censored("y", time, None, np.where(has_event, np.inf, years), observed=years)
    return f


def tobit(X, f, rng):
    latent, factor = rng.normal(f, rng.uniform(0.5, 1)), unit(rng)
    limit = np.quantile(latent, 0.7)
    y = factor * np.maximum(latent - limit, 0)
    sigma = pm.HalfNormal("sigma", 3 * y.std())
    pm.Censored("y", pm.Normal.dist(pgp.GibbsBART("mu", X), sigma), 0, None, observed=y)
    return factor * (f - limit)


def with_zeros(f, chance_of_zero):
    """Shift f so that 85% of the counts are 0."""
    return f + optimize.brentq(lambda c: chance_of_zero(np.exp(f + c)).mean() - 0.85, -20, 20)


def poisson(X, f, rng):
    f, per = with_zeros(f, lambda mean: np.exp(-mean)), unit(rng)
    exposure = per * rng.uniform(0.5, 1.5, len(f))
    counts = rng.poisson(exposure / per * np.exp(f))
    pm.Poisson("y", exposure * pm.math.exp(pgp.GibbsBART("mu", X)), observed=counts)
    return f - np.log(per)


def negative_binomial(X, f, rng):
    alpha = rng.uniform(1, 4)
    f = with_zeros(f, lambda mean: (1 + mean / alpha) ** -alpha)
    counts = stats.nbinom.rvs(alpha, alpha / (alpha + np.exp(f)), random_state=rng)
    mean = pm.math.exp(pgp.GibbsBART("mu", X))
    pm.NegativeBinomial("y", mean, pm.Gamma("alpha", 2, 0.5), observed=counts)
    return f


def zero_inflated(X, f, rng):
    f = f + rng.uniform(-0.5, 1.5)
    counts = rng.poisson(np.exp(f)) * (rng.random(len(f)) < rng.uniform(0.3, 0.7))
    mean = pm.math.exp(pgp.GibbsBART("mu", X))
    pm.ZeroInflatedPoisson("y", pm.Beta("psi", 1, 1), mean, observed=counts)
    return f


def ordinal(X, f, rng):
    """Only f less a cutpoint is identified. Y is given, as a user might, though it is no guide."""
    latent = rng.logistic(2 * f)
    true_cuts = np.quantile(latent, np.sort(rng.uniform(0.2, 0.4, 2).cumsum()))
    answer = np.digitize(latent, true_cuts)
    mu = pgp.GibbsBART("mu", X, answer)
    ordered = pm.distributions.transforms.ordered
    cuts = pm.Normal("cuts", 0, 3, shape=2, transform=ordered, initval=[-1, 1])
    pm.OrderedLogistic("y", mu, cuts, observed=answer, compute_p=False)
    pm.Deterministic("identified", mu - cuts[0])
    return 2 * f - true_cuts[0]


CASES = {
    f"{family}, {events:.0%} events": partial(survival, family=family, events=events)
    for family in ("log-normal", "Weibull")
    for events in (0.15, 0.45)
} | {
    "Tobit, 70% censored": tobit,
    "Poisson, 85% zeros": poisson,
    "negative binomial, 85% zeros": negative_binomial,
    "zero-inflated Poisson": zero_inflated,
    "ordinal": ordinal,
}


def measure(case, seed, chains):
    rng = np.random.default_rng([seed, list(CASES).index(case)])
    X = rng.random((500, 10))
    f = rng.uniform(0.7, 1.3) * stats.zscore(SHAPES[seed % len(SHAPES)](X))
    with pm.Model() as model:
        truth = CASES[case](X, f, rng)
    idata, cpu = timed_sample(model, seed, compile_first=False, chains=chains)
    draws = idata.posterior.get("identified", idata.posterior["mu"]).to_numpy()
    low, high = np.quantile(draws, [0.05, 0.95], axis=(0, 1))
    return {
        "coverage": np.mean((low <= truth) & (truth <= high)),
        "rmse over the sd of f": rmse(draws.mean(axis=(0, 1)), truth) / truth.std(),
        "cpu": cpu,
    }


if __name__ == "__main__":
    options = arguments(
        __doc__, cases=list(CASES), seeds=10, chains=1, results="build/recipes.jsonl"
    )
    path = Path(options.results)
    path.parent.mkdir(exist_ok=True)
    path.touch()
    for seed in range(options.seeds):
        for case in options.cases:
            key = {"case": case, "seed": seed}
            if json.dumps(key)[:-1] + "," not in path.read_text():
                line = json.dumps(key | measure(case, seed, options.chains), default=float)
                print(line, flush=True)
                with path.open("a") as file:
                    print(line, file=file)
    results = pd.DataFrame(map(json.loads, path.read_text().splitlines())).drop(columns="seed")
    print(results.groupby("case", sort=False).agg(["mean", "min"]).round(2).to_string())
