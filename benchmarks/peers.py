"""Us beside every installed peer, on the same data: 4 chains of 1000 + 1000.

Each fit has a process of its own, for its peak memory, and follows a short fit that compiles.
Each package keeps its default priors and number of trees, but bartz gets its sparse prior.
"""

import importlib.util
import multiprocessing
import resource
import shutil
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
from bartrs.bartrs import PosteriorSampler
from common import (
    arguments,
    draws_of,
    in_own_process,
    regression,
    report,
    score,
    simulate,
    split_counts,
    timed_sample,
)
from matplotlib.ticker import LogLocator

# Each returns f on the test rows, sigma and the split counts, by chain and draw, and the CPU
# seconds of sampling.


def ours(learner, X, y, test, chains, draws):
    return draws_of(learner, X, y, test, chains=chains, draws=draws, tune=draws)


def pymc_bart(X, y, test, chains, draws):
    """Its tree sampler ignores the seed, so each chain gets the columns in another order."""
    multiprocessing.set_start_method("fork", force=True)  # each model starts a helper process
    results, cpu, clock = [], 0.0, []
    for chain in range(chains):
        order = np.random.default_rng(chain).permutation(X.shape[1])
        model = regression("pymc-bart", X[:, order], y)
        options = {"chains": 1, "draws": draws, "tune": draws}
        idata, _ = timed_sample(
            model, chain, False, callback=lambda **_: clock.append(time.process_time()), **options
        )
        cpu += clock[-1] - clock[-2 * draws]
        baseline, batches = model["mu"].owner.op.all_trees[0]
        trees = PosteriorSampler.from_history(batches, baseline, 50, 1)
        f = trees.sample_posterior(np.ascontiguousarray(test[:, order]), range(draws), None)[:, 0]
        counts = split_counts("pymc-bart", idata, X.shape[1])[0][:, np.argsort(order)]
        results.append((f, idata.posterior["sigma"][0], counts))
    return *map(np.array, zip(*results, strict=True)), cpu


def stochtree(X, y, test, chains, draws, probit=False):
    from stochtree import BARTModel, OutcomeModel

    results, cpu = [], 0.0
    for chain in range(chains):
        model, start = BARTModel(), time.process_time()
        settings = {"general_params": {"random_seed": chain, "num_threads": 1}}
        if probit:
            link = {
                "outcome_model": OutcomeModel("binary", "probit"),
                "sample_sigma2_global": False,
            }
            settings["general_params"] |= link
        model.sample(X, y, num_gfr=0, num_burnin=draws, num_mcmc=draws, **settings)
        cpu += time.process_time() - start
        counts = [
            model.forest_container_mean.get_forest_split_counts(i, X.shape[1]) for i in range(draws)
        ]
        sigma = np.ones(draws) if probit else np.sqrt(model.global_var_samples)
        results.append((model.predict(test, terms="y_hat").T, sigma, counts))
    return *map(np.array, zip(*results, strict=True)), cpu


def bartz(X, y, test, chains, draws, timed=True, probit=False):
    from bartz.BART import gbart

    def fit(seed):
        model = gbart(
            X,
            y,
            type="pbart" if probit else "wbart",
            sparse=True,
            sigest=y.std() if X.shape[1] >= len(X) else None,  # it has no default there
            nskip=draws,
            ndpost=draws,
            seed=seed,
            printevery=None,
        )
        model.varcount.block_until_ready()
        return model, np.ones(draws) if probit else np.asarray(model.sigma)[-draws:]

    if timed:  # so that it has been compiled
        fit(chains)
    start = time.process_time()
    fits = [fit(chain) for chain in range(chains)]
    cpu = time.process_time() - start
    results = [(model.predict(test), sigma, model.varcount) for model, sigma in fits]
    return *map(np.array, zip(*results, strict=True)), cpu


_DBARTS = """
read <- function(name) as.matrix(read.table(name))
fit <- function(test) dbarts::bart(read_x, read_y, test, nskip = {burn},
                                   ndpost = {draws}, sigest = sigest, verbose = FALSE,
                                   keeptrainfits = FALSE)
read_x <- read("X"); read_y <- read("y")[, 1]; cpu <- 0
sigest <- if (ncol(read_x) < nrow(read_x)) NA else sd(read_y)
out <- file("out", "wb")
for (chain in 1:{chains}) {{
  set.seed(chain); if ({timed:d}) cpu <- cpu + sum(system.time(fit(matrix(0, 0, 0)))[1:2])
  set.seed(chain); model <- fit(read("test"))
  sigma <- if (is.null(model$sigma)) 1 else model$sigma
  writeBin(as.double(t(cbind(model$yhat.test, sigma, model$varcount))), out)
}}
writeBin(cpu, out); close(out)
"""


def dbarts(X, y, test, chains, draws, burn=None, timed=True, probit=False):
    """It fits a probit to any response of 0s and 1s."""
    settings = {"chains": chains, "draws": draws, "burn": burn or draws}
    with tempfile.TemporaryDirectory() as folder:
        for name, values in {"X": X, "y": y, "test": test}.items():
            np.savetxt(Path(folder, name), values)
        Path(folder, "fit.R").write_text(_DBARTS.format(timed=timed, **settings))
        subprocess.run(["Rscript", "fit.R"], cwd=folder, check=True)
        out = np.fromfile(Path(folder, "out"))
    values, n = out[:-1].reshape(chains, draws, -1), len(test)
    return values[..., :n], values[..., n], values[..., n + 1 :], out[-1]


OURS = {
    "soft": "soft trees",
    "GibbsBART": "hard trees",
    "GibbsMARS": "products",
    "hinges": "hinges",
}
PACKAGES = {name: partial(ours, name) for name in OURS}
PACKAGES |= {"pymc-bart": pymc_bart, "stochtree": stochtree, "bartz": bartz, "dbarts": dbarts}


def is_installed(name):
    if name == "dbarts":
        probe = ["Rscript", "-e", "library(dbarts)"]
        return shutil.which("Rscript") and not subprocess.run(probe, capture_output=True).returncode
    return name not in ("stochtree", "bartz") or importlib.util.find_spec(name)


def measure(name, setting, seed, chains, draws):
    X, y, test, truth, n_true = simulate(setting, seed)
    f, sigma, counts, cpu = PACKAGES[name](X, y, test, chains, draws)
    row, axes = score(f, truth, counts, n_true), {"chain_axis": 0, "draw_axis": 1}
    who = resource.RUSAGE_CHILDREN if name == "dbarts" else resource.RUSAGE_SELF
    true, false = row.pop("true"), row.pop("false")
    return {"setting": setting, "package": name} | row | {
        "precision": true / max(true + false, 1),
        "recall": true / n_true,
        "cpu": cpu,
        "ess_f/s": row["ess"] / cpu,
        "ess_sigma/s": float(az.ess(sigma, **axes)) / cpu,
        "ess_size/s": float(az.ess((counts > 0).sum(-1).astype(float), **axes)) / cpu,
        "peak_mb": resource.getrusage(who).ru_maxrss / 1024,
    }  # fmt: skip


def rows(options):
    names = [name for name in options.packages if is_installed(name)]
    print("Not installed:", sorted(set(options.packages) - set(names)))
    for setting in options.settings:
        for seed in range(options.seeds):
            for name in names:
                yield in_own_process(measure, name, setting, seed, options.chains, options.draws)


PANELS = {  # the column of the results: its title, and its scale
    "rmse": ("RMSE of f", "log"),
    "precision": ("Share of the selected that are true", "linear"),
    "chain_range": ("Largest chain_range", "linear"),
    "ess_f/s": ("ESS of f per CPU second", "log"),
    "cpu": ("CPU seconds", "log"),
}


def plot(results, path):
    """Give each setting a band and each package a mark in it, filled if the package is ours."""
    figure, axes = plt.subplots(1, len(PANELS), figsize=(13, 6), sharey=True, layout="constrained")
    settings, packages = results.index.unique("setting"), results.index.unique("package")
    offsets = np.linspace(-0.35, 0.35, len(packages))
    for axis, (column, (title, scale)) in zip(axes, PANELS.items(), strict=True):
        for package, offset, marker in zip(packages, offsets, "osDP^v<>", strict=False):
            values = results[column].xs(package, level="package")
            heights = settings.get_indexer(values.index) + offset
            fill = "full" if package in OURS else "none"
            axis.plot(values, heights, marker, fillstyle=fill, label=OURS.get(package, package))
        for band in range(0, len(settings), 2):
            axis.axhspan(band - 0.5, band + 0.5, color="0.94", zorder=0)
        axis.set(xlabel=title, xscale=scale)
        if scale == "log":
            axis.xaxis.set(major_locator=LogLocator(subs=(1, 3)), major_formatter="{x:g}")
            axis.minorticks_off()
    axes[0].set(yticks=range(len(settings)), yticklabels=settings, ylim=(len(settings) - 0.5, -0.5))
    legend = axes[0].get_legend_handles_labels()
    figure.legend(*legend, loc="outside upper center", ncols=len(packages), frameon=False)
    figure.savefig(path, dpi=80)


if __name__ == "__main__":
    options = arguments(
        __doc__,
        settings=["A", "B", "C", "correlated", "steps", "weak", "dense"],
        packages=list(PACKAGES),
        seeds=1,
        chains=4,
        draws=1000,
        plots="build",
    )
    Path(options.plots).mkdir(exist_ok=True)
    plot(report(rows(options), "setting", "package"), Path(options.plots, "peers.png"))
