"""A noise scale times exp(a second ensemble), on simulated data, with default arguments."""

import arviz as az
import numpy as np
import pymc as pm
from common import arguments, friedman, report, timed_sample

import pymc_gibbsprior as pgp


def measure(seed, chains, draws):
    rng = np.random.default_rng(seed)
    X = rng.random((500, 10))
    noise = np.exp(1.5 * X[:, 5] - (X[:, 0] > 0.5))
    y = rng.normal(friedman(X), noise)
    with pm.Model() as model:
        sigma = pm.HalfNormal("sigma", y.std()) * pm.math.exp(pgp.GibbsBART("log_noise", X, m=20))
        pm.Normal("y", pgp.GibbsBART("mu", X), sigma, observed=y)
    idata, cpu = timed_sample(model, seed, chains=chains, draws=draws, tune=draws)
    factor = idata.posterior["sigma"].to_numpy()
    by_row = factor[..., None] * np.exp(idata.posterior["log_noise"].to_numpy())
    low, high = np.quantile(by_row, [0.05, 0.95], axis=(0, 1))
    axes = {"chain_axis": 0, "draw_axis": 1}
    return {
        "seed": seed,
        "rhat_sigma": float(az.rhat(factor, **axes)),
        "largest_rhat_by_row": az.rhat(by_row, **axes).max(),
        "coverage": np.mean((low < noise) & (noise < high)),
        "is_selection_right": pgp.select(idata, "log_noise") in ([0, 5], [5, 0]),
        "cpu": cpu,
    }


if __name__ == "__main__":
    options = arguments(__doc__, seeds=3, chains=4, draws=1000)
    report((measure(seed, options.chains, options.draws) for seed in range(options.seeds)), "seed")
