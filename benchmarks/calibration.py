"""Simulation-based calibration, and the reliability of inclusion probabilities.

N = 100, P = 20, m = 20. The truth is drawn from the prior, so its rank among the posterior's
draws must be uniform, and features given probability p must be in use a share p of the time.
"""

import numpy as np
import pandas as pd
import pymc as pm
from common import arguments
from scipy import stats

import pymc_gibbsprior as pgp

KEPT, THIN = 49, 8


def build(likelihood, X):
    with pm.Model() as model:
        mu, y = pgp.GibbsBART("mu", X, m=20, scale=1.5), pm.Data("y_data", np.zeros(len(X)))
        if likelihood == "normal":
            pm.Normal("y", mu, pm.LogNormal("sigma", 0, 0.4), observed=y)
        else:
            pm.Bernoulli("y", logit_p=mu, observed=y)
    return model


def run(step, start, rng):
    """Run one chain without `pm.sample`, whose set-up would take longer than the chain."""
    step.setup_chain(rng, 200, KEPT * THIN)
    point = start
    for i in range(200 + KEPT * THIN):
        if i == 200:
            step.stop_tuning()
        point, _ = step.step(point)
        if i >= 200 and i % THIN == THIN - 1:
            yield point


def calibrate(likelihood, replicates):
    rng = np.random.default_rng(0)
    model = build(likelihood, rng.random((100, 20)))
    names = ["mu_forest", "mu", "mu_size", "mu_scale"] + ["sigma"] * (likelihood == "normal")
    with model:
        truth = pm.sample_prior_predictive(replicates, random_seed=1)
        step = pm.CompoundStep([pgp.PGBARTGibbs()] + [pm.Slice([model[n]]) for n in names[4:]])
        outputs = model.replace_rvs_by_values([model[name] for name in names])
        read, start = model.compile_fn(outputs, inputs=model.value_vars), model.initial_point()
    ranks, prob = [], []
    for i in range(replicates):
        model.set_data("y_data", truth.prior_predictive["y"][0, i].to_numpy().astype(float))
        step.reset_tuning()
        draws = dict(
            zip(
                names,
                map(np.array, zip(*map(read, run(step, start, rng)), strict=True)),
                strict=True,
            )
        )
        trace = pm.to_inference_data(prior={"mu_forest": draws.pop("mu_forest")}, model=model)
        prob.append((pgp.split_counts(trace) > 0).mean(("chain", "draw")).to_numpy())
        ranks.append({})
        for name, values in draws.items():
            values, actual = (
                values.reshape(KEPT, -1)[:, 0],
                truth.prior[name][0, i].to_numpy().flat[0],
            )
            ranks[-1][name] = (values < actual).sum() + rng.integers((values == actual).sum() + 1)
    return pd.DataFrame(ranks), np.ravel(prob), (pgp.split_counts(truth) > 0).to_numpy().ravel()


if __name__ == "__main__":
    options = arguments(__doc__, likelihoods=["normal", "logit"], replicates=200)
    for likelihood in options.likelihoods:
        ranks, prob, used = calibrate(likelihood, options.replicates)
        for name, values in ranks.items():
            counts = np.bincount(values // 5, minlength=10)
            print(
                likelihood,
                name,
                "ranks by tenth",
                counts,
                f"p = {stats.chisquare(counts).pvalue:.3f}",
            )
        bins = pd.cut(prob, [0, 0.1, 0.3, 0.5, 0.7, 0.9, 1], include_lowest=True)
        print(
            pd.DataFrame({"prob": prob, "used": used}).groupby(bins).agg(["mean", "size"]).round(3)
        )
