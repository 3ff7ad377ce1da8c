"""Data, timing and reporting that the benchmarks share. Every fit runs on one thread."""

import argparse
import contextlib
import io
import json
import logging
import multiprocessing
import subprocess
import sys
import tarfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pymc_bart as pmb
from scipy.special import ndtr
from threadpoolctl import threadpool_limits

import pymc_gibbsprior as pgp

threadpool_limits(1)
logging.getLogger("pymc").setLevel(logging.CRITICAL)
warnings.filterwarnings("ignore", "The chains disagree")

LEARNERS = {
    "GibbsBART": partial(pgp.GibbsBART, soft=False),
    "soft": partial(pgp.GibbsBART, soft=True),
    "GibbsMARS": pgp.GibbsMARS,
    "hinges": partial(pgp.GibbsMARS, gates=("hinge",)),
    "pymc-bart": pmb.BART,
}


def friedman(X):
    x1, x2, x3, x4, x5 = X[:, :5].T
    return 10 * np.sin(np.pi * x1 * x2) + 20 * (x3 - 0.5) ** 2 + 10 * x4 + 5 * x5


def steps(X):
    high = X[:, :5] > [0.5, 0.3, 0.7, 0.5, 0.2]
    return 6.0 * (high[:, 0] & high[:, 1]) + high[:, 2:] @ [5.0, -4.0, 3.0]


def dense(X):
    return 1.5 * np.sin(2 * np.pi * X[:, :20:2]).sum(1) + 4 * X[:, 1:20:2].sum(1)


def uniform(rng, n, p):
    return rng.random((n, p))


def correlated(rng, n, p):
    """Uniform margins, with a Gaussian copula in which neighbours have correlation 0.7."""
    z = rng.standard_normal((n, p))
    for j in range(1, p):
        z[:, j] = 0.7 * z[:, j - 1] + np.sqrt(1 - 0.49) * z[:, j]
    return ndtr(z)


SETTINGS = {  # rows, columns, sigma, f, true columns, covariates
    "A": (250, 100, 1, friedman, 5, uniform),
    "B": (250, 1000, 1, friedman, 5, uniform),
    "C": (250, 100, 3, friedman, 5, uniform),
    "correlated": (250, 100, 1, friedman, 5, correlated),
    "steps": (250, 100, 1, steps, 5, uniform),
    "weak": (250, 100, 5, friedman, 5, uniform),
    "dense": (500, 20, 1, dense, 20, uniform),
}


def simulate(setting, seed):
    """Return X, y, 1000 test rows, f on them, and the number of true columns."""
    n, p, sigma, f, n_true, covariates = SETTINGS[setting]
    rng = np.random.default_rng(seed)
    X = covariates(rng, n, p)
    y = f(X) + sigma * rng.standard_normal(n)
    test = covariates(rng, 1000, p)
    return X, y, test, f(test), n_true


def regression(learner, X, y, **options):
    with pm.Model() as model:
        mu = LEARNERS[learner]("mu", X, y, **options)
        pm.Normal("y", mu, pm.HalfNormal("sigma", np.std(y)), observed=y, shape=mu.shape)
    return model


def timed_sample(model, seed=0, compile_first=True, **options):
    """Return a trace, and the CPU seconds of `pm.sample` once its functions are in the cache."""
    options = {"chains": 4, "cores": 1, "progressbar": False, "random_seed": seed} | options
    if compile_first:
        pm.sample(model=model, **options | {"draws": 2, "tune": 0, "chains": 1})
    start = time.process_time()
    idata = pm.sample(model=model, **options)
    return idata, time.process_time() - start


def draws_of(learner, X, y, test, seed=0, **options):
    """Return f on the test rows, sigma and the split counts, by chain and draw, and the CPU."""
    idata, cpu = timed_sample(regression(learner, X, y), seed, **options)
    f, counts = pgp.predict(idata, test).to_numpy(), pgp.split_counts(idata).to_numpy()
    return f, idata.posterior["sigma"].to_numpy(), counts, cpu


def split_counts(learner, idata, p):
    """Return (chain, draw, column). pymc-bart reports only the trees that a draw has updated."""
    if learner != "pymc-bart":
        return pgp.split_counts(idata).to_numpy()
    coded = idata.sample_stats["variable_inclusion"].to_numpy()
    counts = [pmb.utils._decode_vi(value, p) for value in coded.ravel()]
    recent = np.reshape(counts, (*coded.shape[:2], p)).cumsum(axis=1)
    return recent[:, 10:] - recent[:, :-10]  # ten draws visit each tree once


def score(f, truth, counts, n_true):
    """Summarise draws of f on the test rows, and of the split counts."""
    low, high = np.quantile(f, [0.025, 0.975], axis=(0, 1))
    by_chain = (counts > 0).mean(axis=1)
    selected, some = by_chain.mean(axis=0) >= 0.5, f[..., :100]
    axes = {"chain_axis": 0, "draw_axis": 1}
    return {
        "rmse": rmse(f.mean(axis=(0, 1)), truth),
        "coverage": np.mean((low <= truth) & (truth <= high)),
        "true": selected[:n_true].sum(),
        "false": selected[n_true:].sum(),
        "rhat": np.median(az.rhat(some, **axes)) if len(f) > 1 else np.nan,
        "ess": np.median(az.ess(some, **axes)),
        "chain_range": np.ptp(by_chain, axis=0).max(),
    }


def inclusion_ess(counts):
    """Return the independent draws that would give the probabilities the same summed variance."""
    present = (counts > 0).astype(float)
    variance = present.var(axis=(0, 1))
    if not variance.any():
        return np.nan
    ess = az.ess(present[..., variance > 0], method="mean", chain_axis=0, draw_axis=1)
    return variance.sum() / (variance[variance > 0] / ess).sum()


def relevance_gap(idata):
    """Return the largest difference between two chains in a feature's relevance."""
    chains = (idata.isel(chain=[c]) for c in range(idata.posterior.sizes["chain"]))
    with warnings.catch_warnings(action="ignore"):
        by_chain = [pgp.inclusion(chain)["relevance"].sort_index() for chain in chains]
    return np.ptp(by_chain, axis=0).max()


def number_of_learners(idata):
    return pgp.forest_table(idata).query("kind != 'constant'")["learner"].nunique()


def rmse(estimate, truth):
    return float(np.sqrt(np.mean((np.asarray(estimate) - np.asarray(truth)) ** 2)))


def in_own_process(function, *args):
    """Call a function in a new interpreter, so that the peak memory is its own."""
    with worker() as pool:
        return pool.submit(function, *args).result()


@contextlib.contextmanager
def worker(commit=None):
    """Yield a new interpreter, as an executor. With `commit`, it imports that version of us."""
    path = list(sys.path)
    if commit:
        root = Path(__file__).parents[1]
        folder = root / "build" / commit
        if not folder.exists():
            archive = subprocess.check_output(["git", "archive", commit], cwd=root)
            with tarfile.open(fileobj=io.BytesIO(archive)) as files:
                files.extractall(folder, filter="data")
        sys.path.insert(0, str(folder))
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        pool.submit(int).result()  # it starts here, with this path
        sys.path[:] = path
        yield pool


def arguments(description, **defaults):
    """Read a command line with one option for each default."""
    parser = argparse.ArgumentParser(description=description)
    for name, default in defaults.items():
        many = isinstance(default, list)
        kind = type(default[0] if many else default)
        parser.add_argument(f"--{name}", type=kind, default=default, nargs="+" if many else None)
    return parser.parse_args()


def report(rows, *by, summary="mean"):
    """Print each row as it comes, and then their means or another summary. Return that."""
    kept = []
    for row in rows:
        print(
            {
                k: round(float(v), 3) if isinstance(v, float | np.number) else v
                for k, v in row.items()
            },
            flush=True,
        )
        kept.append(row)
    means = (
        pd.DataFrame(kept)
        .groupby(list(by), sort=False)
        .agg(summary)
        .drop(columns="seed", errors="ignore")
    )
    print(means.round(3).to_string())
    return means


def saved_rows(path, cases, measure, **shared):
    """Return a table of `measure(**case, **shared)`. A file keeps the rows, so a run can resume."""
    path = Path(path)
    path.parent.mkdir(exist_ok=True)
    path.touch()
    rows = []
    for case in cases:
        saved = map(json.loads, path.read_text().splitlines())
        row = next((row for row in saved if case.items() <= row.items()), None)
        if row is None:
            row = case | measure(**case, **shared)
            print(line := json.dumps(row, default=float), flush=True)
            with path.open("a") as file:
                print(line, file=file)
        rows.append(row)
    return pd.DataFrame(rows)
