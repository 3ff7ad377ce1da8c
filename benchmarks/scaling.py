"""Cost against rows and columns, memory, and start-up."""

import os
import resource
import subprocess
import sys
import tempfile
import time

import numpy as np
import pymc as pm
from common import arguments, friedman, regression, report

FIRST_DRAW = """
import time
import numpy as np, pymc as pm, pymc_gibbsprior as pgp
X = np.random.default_rng().random((250, 100))
with pm.Model():
    pm.Normal("y", pgp.GibbsBART("mu", X, X[:, 0]), pm.HalfNormal("sigma"), observed=X[:, 0])
    pm.sample(1, tune=0, chains=1, quiet=True,
              callback=lambda **_: print(time.process_time()))
"""


def sweep_cost(n, p):
    """Time the draws after 200 of tuning, with 5 sweeps in each."""
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    rng, clock = np.random.default_rng(0), []
    X = rng.random((n, p))
    options = {
        "tune": 200,
        "chains": 1,
        "quiet": True,
        "random_seed": 0,
        "pgbart_gibbs": {"sweeps": 5},
    }
    with regression("GibbsBART", X, friedman(X) + rng.standard_normal(n)):
        idata = pm.sample(
            100,
            var_names=["mu_forest", "sigma"],
            callback=lambda **_: clock.append(time.process_time()),
            **options,
        )
    peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return {
        "rows": n,
        "columns": p,
        "ms/sweep": 1000 * np.median(np.diff(clock[200:])) / 5,
        "peak_mb_beyond_x_and_trace": (peak - X.nbytes - idata.nbytes) / 2**20
        if peak > 1024 * before
        else np.nan,
    }


def start_up():
    with tempfile.TemporaryDirectory() as cache:
        env = os.environ | {"NUMBA_CACHE_DIR": cache, "PYTENSOR_FLAGS": f"base_compiledir={cache}"}
        for use in ("first", "later", "later"):
            seconds = subprocess.run(
                [sys.executable, "-c", FIRST_DRAW], env=env, capture_output=True, check=True
            ).stdout
            yield {"use": use, "cpu_seconds": float(seconds)}


if __name__ == "__main__":
    options = arguments(__doc__, parts=["size", "start"])
    if "size" in options.parts:
        sizes = [(250, 1000), (250, 10_000), (10_000, 100), (100_000, 100), (100_000, 1000)]
        report((sweep_cost(*size) for size in sizes), "rows", "columns")
    if "start" in options.parts:
        report(start_up(), "use")
