"""Partial dependence for 10 columns, N = 10,000 and 400 draws, beside pymc-bart's.

pymc-bart does not average over rows: it weighs the sides of other columns' splits by their
training counts. Both are timed on a grid of quantiles, and on every training value.
"""

import time

import numpy as np
import pymc_bart as pmb
from common import arguments, regression, report, simulate, timed_sample

import pymc_gibbsprior as pgp


def cpu(function):
    start = time.process_time()
    function()
    return time.process_time() - start


def rows(options):
    X, y, *_ = simulate("D", 0)
    X, settings = X[:, :10].copy(), {"draws": 400, "tune": 400, "chains": 1, "compile_first": False}
    idata, _ = timed_sample(regression("soft", X, y), **settings)
    timed_sample(model := regression("pymc-bart", X, y), **settings)
    sampler = pmb.utils._get_posterior_sampler(model["mu"].owner.op)
    pgp.partial_dependence(idata, X[:5], [0])
    for size in options.grids:
        grid = np.quantile(X, np.linspace(0.05, 0.95, size), axis=0)
        others = [[k for k in range(10) if k != j] for j in range(10)]
        ours = cpu(lambda grid=grid: pgp.partial_dependence(idata, X, grid=dict(enumerate(grid.T))))
        theirs = cpu(
            lambda grid=grid, others=others: [
                sampler.sample_posterior(grid, range(400), o) for o in others
            ]
        )
        yield {"grid": size, "ours": ours, "pymc-bart": theirs, "ratio": theirs / ours}


if __name__ == "__main__":
    report(rows(arguments(__doc__, grids=[9, 100, 10_000])), "grid")
