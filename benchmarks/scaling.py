"""Cost against rows and columns, and memory. Run it on an idle machine."""

import resource
import time

import numpy as np
import pymc as pm
from common import arguments, friedman, in_own_process, regression, report, rmse

import pymc_gibbsprior as pgp


def fit(n, p, tune, draws, **settings):
    """Return X, the trace without `mu`, and the CPU seconds of each draw after tuning."""
    rng, clock = np.random.default_rng(0), []
    X = rng.random((n, p))
    with regression("soft", X, friedman(X) + rng.standard_normal(n)):
        idata = pm.sample(
            draws,
            tune=tune,
            chains=1,
            quiet=True,
            random_seed=0,
            var_names=["mu_forest", "sigma"],
            callback=lambda **_: clock.append(time.process_time()),
            pgbart_gibbs=settings,
        )
    return X, idata, np.diff(clock[tune:])


def sweep_costs(sizes, sweeps, draws, repeats):
    """The sizes take turns, to share the machine's load."""
    for _ in range(repeats):
        for n, p in sizes:
            _, idata, seconds = fit(n, p, 2 * draws, draws, sweeps=sweeps)
            yield {
                "rows": n,
                "columns": p,
                "ms/sweep": 1000 * np.median(seconds) / sweeps,
                "splits": pgp.split_counts(idata).sum("feature").mean().item(),
            }


def default_fit(n, p):
    """One chain of 500 + 500 draws. Memory is counted from after a tiny fit."""
    fit(100, p, 2, 2)
    before, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time()
    _, idata, _ = fit(n, p, 500, 500)
    cpu = time.process_time() - start
    growth = 1024 * (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)
    test = np.random.default_rng(1).random((1000, p))
    return {
        "rows": n,
        "cpu": cpu,
        "added_mb": growth / 1e6,
        "sweeps": idata.sample_stats["sweeps"].max().item(),
        "rmse": rmse(pgp.predict(idata, test).mean(("chain", "draw")), friedman(test)),
    }


def memory(n, p):
    X, idata, _ = fit(n, p, 100, 50)
    peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    shared = np.may_share_memory(X, idata.constant_data["mu_X"].to_numpy())
    beyond = peak - idata.nbytes - (0 if shared else X.nbytes)
    return {"rows": n, "columns": p, "peak_mb": peak / 1e6, "beyond_x_and_trace": beyond / 1e6}


if __name__ == "__main__":
    parts = arguments(__doc__, parts=["fits", "rows", "columns", "memory"]).parts
    if "memory" in parts:  # first, because a child's peak starts from its parent's
        report([in_own_process(memory, 100_000, 1000)], "rows", "columns")
    if "fits" in parts:
        report((in_own_process(default_fit, n, 100) for n in (10_000, 100_000)), "rows")
    if "rows" in parts:
        report(sweep_costs([(10_000, 100), (100_000, 100)], 4, 30, 2), "rows", "columns")
    if "columns" in parts:
        report(sweep_costs([(250, 1000), (250, 10_000)], 25, 150, 5), "rows", "columns")
