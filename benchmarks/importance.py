"""Credible sets, the probability of no effect, and the agreement and cost of `importance`."""

import time

import numpy as np
import pymc as pm
from common import (
    LEARNERS,
    arguments,
    friedman,
    regression,
    report,
    timed_sample,
)
from real_tables import load
from scipy.special import ndtr

import pymc_gibbsprior as pgp

MAY_BE_EMPTY = pgp.GibbsPrior(p_empty=0.5)


def sets(options):
    """Twenty blocks of five columns. The first column of each of five blocks is Friedman's."""
    for learner in options.learners:
        for correlation in (0.95, 0.995):
            for seed in range(options.seeds):
                rng = np.random.default_rng(seed)
                shared = rng.standard_normal((250, 20)).repeat(5, axis=1)
                own = rng.standard_normal((250, 100))
                X = ndtr(np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * own)
                y = friedman(X[:, :25:5]) + 2 * rng.standard_normal(250)
                idata, _ = timed_sample(regression(learner, X, y), seed, False, chains=2)
                found = [set(members) for members in pgp.credible_sets(idata, X)["features"]]
                true = set(range(0, 25, 5))
                yield {
                    "learner": learner,
                    "correlation": correlation,
                    "sets": len(found),
                    "with a true variable": sum(bool(members & true) for members in found),
                    "signals in a set": len(true & set().union(*found)),
                    "their size": np.mean([len(members) for members in found]),
                    "certain alone": (pgp.inclusion(idata)["prob"][list(true)] >= 0.95).sum(),
                }


def _empty_models(learner, seed):
    """Yield each case's name, its model, and the name of the ensemble that may be empty."""
    rng = np.random.default_rng(seed)
    X, noise = rng.random((200, 100)), rng.standard_normal(200)
    for p in (3, 100):
        yield f"noise, {p} columns", regression(learner, X[:, :p], noise, prior=MAY_BE_EMPTY), "mu"
    signal = friedman(X) + 3 * noise
    yield "C", regression(learner, X, signal, prior=MAY_BE_EMPTY), "mu"
    treated = rng.random(200) < 0.3 + 0.4 * X[:, 0]
    effects = {"constant effect": 1.0, "varying effect": 1 + 4 * (X[:, 2] - 0.5)}
    for (name, effect), p in zip([*effects.items()] * 2, (3, 3, 100, 100), strict=True):
        y = 2 * X[:, 0] + np.sin(np.pi * X[:, 1]) + treated * effect + 0.5 * noise
        with pm.Model() as model:
            baseline = LEARNERS[learner]("mu", X[:, :p], y)
            tau = LEARNERS[learner]("tau", X[:, :p], prior=MAY_BE_EMPTY)
            pm.Normal("y", baseline + treated * tau, pm.HalfNormal("sigma", y.std()), observed=y)
        yield f"{name}, {p} columns", model, "tau"


def empty(options):
    for learner in options.learners:
        for seed in range(options.seeds):
            for case, model, name in _empty_models(learner, seed):
                idata, _ = timed_sample(model, seed, False, chains=2, draws=500, tune=500)
                by_chain = (idata.posterior[f"{name}_size"] == 0).mean("draw").to_numpy()
                row = {"no effect": by_chain.mean(), "chain_range": np.ptp(by_chain)}
                if name == "tau":
                    average = idata.posterior["tau"].to_numpy().mean(axis=-1)
                    row |= {"average effect": average.mean(), "its sd": average.std()}
                yield {"learner": learner, "case": case} | row


def agreement(options):
    for table in ["College"] + ["WIPP"] * bool(options.wipp):
        X, y = load(table, options.wipp)
        for learner in options.learners:
            idata, _ = timed_sample(regression(learner, X, y), compile_first=False)
            yield {
                "learner": learner,
                "table": table,
                "range of total": pgp.importance(idata, X)["chain_range"].max(),
                "range of inclusion": pgp.inclusion(idata)["chain_range"].max(),
            }


def cost(options):
    rng = np.random.default_rng(0)
    X = rng.random((10_000, 1000))
    y = friedman(X) + rng.standard_normal(len(X))
    for learner in options.learners:
        model = regression(learner, X, y)
        idata, fit = timed_sample(model, var_names=["mu_forest", "sigma"])
        pgp.importance(idata.isel(draw=[0]), X)
        for rows, draws in ((10_000, 1000), (10_000, 250), (5000, 250), (2500, 250)):
            start = time.process_time()
            pgp.importance(idata.isel(draw=slice(draws)), X[:rows])
            cpu = time.process_time() - start
            size = f"{rows} rows, {4 * draws} draws"
            yield {"learner": learner, "size": size, "cpu": cpu, "over the fit's": cpu / fit}


PARTS = {
    "sets": (sets, "correlation"),
    "empty": (empty, "case"),
    "agreement": (agreement, "table"),
    "cost": (cost, "size"),
}

if __name__ == "__main__":
    options = arguments(__doc__, parts=list(PARTS), learners=["soft"], seeds=10, wipp="")
    for part in options.parts:
        rows, key = PARTS[part]
        report(rows(options), "learner", key, summary="median" if part == "empty" else "mean")
