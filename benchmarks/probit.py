"""Probit and logit fits of Pima.te beside the peers' probit, and beside the floor of `pm.sample`.

Each has 4 chains of 1000 + 1000 draws, and otherwise its own defaults. Ours are named
like soft, "soft logit", "soft probit general" or "soft probit auto 4", with the link, the path and
the sweeps. The floor is that model with a step that does nothing. `--folds 5` adds the log score.
"""

import arviz as az
import numpy as np
import peers
import pymc as pm
from common import LEARNERS, arguments, in_own_process, report, timed_sample
from pymc.step_methods.compound import BlockedStep
from real import five_folds
from real_likelihoods import logit, pima, probit
from scipy import special

import pymc_gibbsprior as pgp

CHAINS, DRAWS = 4, 1000
LINKS = {"probit": (probit, special.ndtr), "logit": (logit, special.expit)}


class Idle(BlockedStep):
    """Returns one point again and again."""

    def __init__(self, vars, point):
        self.vars, self.point = vars, point

    def step(self, point):
        return self.point, []


def ours(X, y, test, timed, learner, link="probit", path="auto", sweeps=None):
    with pm.Model() as model:
        LINKS[link][0](LEARNERS[learner], X, y)
    settings = {"path": path, "sweeps": sweeps and int(sweeps)}
    idata, cpu = timed_sample(model, compile_first=timed, pgbart_gibbs=settings)
    return pgp.predict(idata, test).to_numpy(), cpu


def floor():
    with pm.Model() as model:
        probit(LEARNERS["soft"], *pima())
        point, _ = pgp.PGBARTGibbs().step(model.initial_point())
        _, cpu = timed_sample(model, step=Idle(model.value_vars, point))
    return {"package": "floor", "cpu": cpu, "ess_f/s": CHAINS * DRAWS / cpu}


def fit(package, X, y, test, timed):
    """Return f on the test rows, by chain and draw, and the CPU seconds of sampling."""
    if package.split()[0] in LEARNERS:
        return ours(X, y, test, timed, *package.split())
    options = {} if package == "stochtree" else {"timed": timed}
    f, _, _, cpu = peers.PACKAGES[package](X, y, test, CHAINS, DRAWS, probit=True, **options)
    return f, cpu


def measure(package, folds):
    if package == "floor":
        return floor()
    X, y = pima()
    X = X.to_numpy(float)
    f, cpu = fit(package, X, y, X[::3], True)
    axes = {"chain_axis": 0, "draw_axis": 1}
    scores = np.full(len(y), np.nan)
    inverse_link = LINKS["logit" if "logit" in package else "probit"][1]
    for train, test in five_folds(len(y))[:folds]:
        held_out, _ = fit(package, X[train], y[train], X[test], False)
        scores[test] = np.log(inverse_link((2 * y[test] - 1) * held_out).mean(axis=(0, 1)))
    return {
        "package": package,
        "cpu": cpu,
        "ess_f/s": np.median(az.ess(f, **axes)) / cpu,
        "rhat_f": np.median(az.rhat(f, **axes)),
        "log_score": scores.mean(),
    }


if __name__ == "__main__":
    own = ["soft", "soft logit", "soft probit general", "soft logit general", "GibbsBART", "floor"]
    options = arguments(__doc__, packages=[*own, "dbarts", "stochtree", "bartz"], folds=0)
    installed = filter(peers.is_installed, options.packages)
    report((in_own_process(measure, package, options.folds) for package in installed), "package")
