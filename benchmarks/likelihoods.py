"""Likelihoods other than the normal, beside pymc-bart: Friedman's function, N = 1000, P = 100."""

import arviz as az
import numpy as np
import pymc as pm
from common import (
    LEARNERS,
    arguments,
    friedman,
    report,
    rmse,
    split_counts,
    timed_sample,
)
from scipy import special


def logit(ensemble, f, rng):
    truth = (f - 14.4) / 2.5
    y = rng.binomial(1, special.expit(truth))
    pm.Bernoulli("y", logit_p=ensemble(y), observed=y)
    return truth


def poisson(typical):
    def observe(ensemble, f, rng):
        truth = np.log(typical) + (f - 14.4) / 8
        y = rng.poisson(np.exp(truth))
        pm.Poisson("y", pm.math.exp(ensemble(np.log(y + 0.5))), observed=y)
        return truth

    return observe


def student(ensemble, f, rng):
    y = f + rng.standard_t(3, len(f))
    pm.StudentT("y", nu=3, mu=ensemble(y), sigma=pm.HalfNormal("sigma", 5), observed=y)
    return f


def quantile(ensemble, f, rng):
    y = f + rng.standard_normal(len(f))
    pm.AsymmetricLaplace("y", mu=ensemble(y), b=pm.HalfNormal("b", 5), q=0.9, observed=y)
    return f + special.ndtri(0.9)


CASES = {"logit": logit, "student": student, "quantile": quantile}
CASES |= {f"poisson{typical}": poisson(typical) for typical in (3, 20, 150)}


def fit(case, learner, seed, chains):
    rng = np.random.default_rng(seed)
    X = rng.random((1000, 100))
    with pm.Model() as model:
        truth = CASES[case](lambda y: LEARNERS[learner]("mu", X, y), friedman(X), rng)
    idata, cpu = timed_sample(model, seed, chains=chains)
    selected = (split_counts(learner, idata, 100) > 0).mean(axis=(0, 1)) >= 0.5
    return {
        "true": selected[:5].sum(),
        "false": selected[5:].sum(),
        "rmse": rmse(idata.posterior["mu"].mean(("chain", "draw")), truth),
        "cpu": cpu,
    }


def hierarchical(intercept, seed):
    rng = np.random.default_rng(seed)
    X, group = rng.random((1000, 100)), np.arange(1000) % 40
    y = rng.binomial(1, special.expit((friedman(X) - 14.4) / 2.5 + rng.normal(0, 0.8, 40)[group]))
    with pm.Model() as model:
        effect = pm.ZeroSumNormal("effect", pm.HalfNormal("sd"), shape=40)
        mu = LEARNERS["GibbsBART"]("mu", X, y)
        level = pm.Normal("intercept", 0, 2) if intercept else 0
        pm.Bernoulli("y", logit_p=level + mu + effect[group], observed=y)
    idata, _ = timed_sample(model, seed, compile_first=False)
    names = ["effect", "sd"] + ["intercept"] * intercept
    rhat, ess = az.rhat(idata, var_names=names), az.ess(idata, var_names=names)
    return {f"rhat_{n}": rhat[n].max().item() for n in names} | {
        f"ess_{n}": ess[n].min().item() for n in names
    }


if __name__ == "__main__":
    options = arguments(
        __doc__,
        cases=[*CASES, "hierarchical"],
        learners=["GibbsBART", "pymc-bart"],
        seeds=1,
        chains=1,
    )
    seeds, cases = range(options.seeds), [case for case in options.cases if case in CASES]
    if cases:
        runs = ((c, learner, s) for c in cases for learner in options.learners for s in seeds)
        report(
            ({"case": c, "learner": n} | fit(c, n, s, options.chains) for c, n, s in runs),
            "case",
            "learner",
        )
    if "hierarchical" in options.cases:
        report(
            ({"intercept": i} | hierarchical(i, s) for i in (False, True) for s in seeds),
            "intercept",
        )
