"""A probit fit of Pima.te beside the peers': effective draws of f, and the five-fold log score.

Each has 50 trees and 4 chains of 1000 + 1000 draws, and otherwise its own defaults.
"""

import arviz as az
import numpy as np
import peers
import pymc as pm
from common import LEARNERS, arguments, in_own_process, report, timed_sample
from real import five_folds
from real_likelihoods import pima, probit
from scipy import special

import pymc_gibbsprior as pgp

CHAINS, DRAWS = 4, 1000


def fit(package, X, y, test, timed):
    """Return f on the test rows, by chain and draw, and the CPU seconds of sampling."""
    if package in LEARNERS:
        with pm.Model() as model:
            probit(LEARNERS[package], X, y)
        idata, cpu = timed_sample(model, compile_first=timed)
        return pgp.predict(idata, test).to_numpy(), cpu
    options = {} if package == "stochtree" else {"timed": timed}
    f, _, _, cpu = peers.PACKAGES[package](X, y, test, CHAINS, DRAWS, probit=True, **options)
    return f, cpu


def measure(package):
    X, y = pima()
    X = X.to_numpy(float)
    f, cpu = fit(package, X, y, X[::3], True)
    axes = {"chain_axis": 0, "draw_axis": 1}
    scores = np.zeros(len(y))
    for train, test in five_folds(len(y)):
        held_out, _ = fit(package, X[train], y[train], X[test], False)
        scores[test] = np.log(special.ndtr((2 * y[test] - 1) * held_out).mean(axis=(0, 1)))
    return {
        "package": package,
        "cpu": cpu,
        "ess_f/s": np.median(az.ess(f, **axes)) / cpu,
        "rhat_f": np.median(az.rhat(f, **axes)),
        "log_score": scores.mean(),
        "its_se": scores.std() / np.sqrt(len(y)),
    }


if __name__ == "__main__":
    options = arguments(__doc__, packages=["GibbsBART", "soft", "dbarts", "stochtree", "bartz"])
    installed = filter(peers.is_installed, options.packages)
    report((in_own_process(measure, package) for package in installed), "package")
