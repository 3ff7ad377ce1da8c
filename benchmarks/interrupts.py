"""Ctrl-C at a random moment of `pm.sample`: does the process live, and keep its draws?

Each try is a forked process that gets one real SIGINT from its parent, some time after tuning.
A model with only PyMC's own steps shows what PyMC itself would keep.
"""

import itertools
import multiprocessing
import os
import signal
import time
import warnings

import numpy as np
import pandas as pd
import pymc as pm
from common import LEARNERS, arguments, friedman

import pymc_gibbsprior as pgp

TUNE = 20
FORK = multiprocessing.get_context("fork")


def build(learner, likelihood):
    """Return a model, and its steps, compiled once for all the tries."""
    rng = np.random.default_rng(0)
    X = rng.random((100, 5))
    y = rng.normal(friedman(X) / 10)
    with pm.Model() as model:
        is_ours = learner in LEARNERS
        mu = LEARNERS[learner]("mu", X, m=10) if is_ours else X @ pm.Normal("b", shape=5)
        if likelihood == "normal":
            pm.Normal("y", mu, pm.HalfNormal("sigma", y.std()), observed=y)
        else:
            pm.NegativeBinomial("y", pm.math.exp(mu), pm.Gamma("alpha", 2, 0.5), observed=y > 1)
        others = model.free_RVs[is_ours:]
        steps = [pgp.PGBARTGibbs()] if is_ours else []
    return model, [*steps, pm.NUTS(others, model=model)]


def sample_until_interrupted(model, steps, seed, finished, kept):
    def count(trace, draw):
        finished.value += not draw.tuning

    signal.signal(signal.SIGINT, signal.default_int_handler)
    options = {"chains": 1, "quiet": True, "compute_convergence_checks": False, "callback": count}
    idata = pm.sample(5000, tune=TUNE, step=steps, model=model, random_seed=seed, **options)
    if "mu_forest" in idata.posterior:
        pgp.split_counts(idata)  # which checks every forest
    kept.value = idata.posterior.sizes["draw"]


def attempt(model, steps, seed):
    finished, kept = FORK.RawValue("i"), FORK.RawValue("i")
    child = FORK.Process(target=sample_until_interrupted, args=(model, steps, seed, finished, kept))
    child.start()
    while finished.value < 5 and child.is_alive():
        time.sleep(0.002)
    time.sleep(np.random.default_rng(seed).uniform(0, 0.05))
    os.kill(child.pid, signal.SIGINT)
    child.join()
    return {
        "tries": 1,
        "crashed": child.exitcode < 0,
        "raised an error": child.exitcode > 0,
        "lost a finished draw": kept.value < finished.value,
        "ran on": kept.value == 5000,
    }


if __name__ == "__main__":
    options = arguments(__doc__, learners=["soft", "GibbsBART", "GibbsMARS", "linear"], tries=50)
    warnings.simplefilter("ignore")
    rows = []
    for learner, likelihood in itertools.product(options.learners, ("normal", "counts")):
        model, steps = build(learner, likelihood)
        idata = pm.sample(2, tune=TUNE, step=steps, model=model, chains=1, quiet=True)
        if learner in LEARNERS:
            pgp.split_counts(idata)
        case = {"learner": learner, "likelihood": likelihood}
        rows += [case | attempt(model, steps, seed) for seed in range(options.tries)]
    print(pd.DataFrame(rows).groupby(["learner", "likelihood"], sort=False).sum().to_string())
