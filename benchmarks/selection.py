"""What `select` takes where the truth is known, with default arguments.

`tables` adds noise and planted effects to real tables. `--data` is the folder with wipp.csv,
ais.csv, cpu.csv and diamonds.csv. `fdr` simulates tables with many weak effects.
"""

import time
from unittest import mock

import numpy as np
import planted
from common import arguments, correlated, saved_rows, timed_sample, uniform
from scipy.special import expit

import pymc_gibbsprior as pgp
from pymc_gibbsprior._mcmc import sampler

SIMULATIONS = {  # the family, the columns, the true ones, and how the columns are drawn
    "mostly real": ("normal", 20, 12, uniform),
    "mostly real, correlated": ("normal", 20, 12, correlated),
    "sparse, correlated": ("normal", 100, 8, correlated),
    "logit, correlated": ("binary", 20, 10, correlated),
}
ROWS = 400


def timed_fit(model, seed, chains):
    """Return a trace, and the share of its CPU that went to relevance."""
    spent = []

    def timed(*arguments, function=sampler.relevant_features, **options):
        start = time.process_time()
        flags = function(*arguments, **options)
        spent.append(time.process_time() - start)
        return flags

    with mock.patch.object(sampler, "relevant_features", timed):
        idata, cpu = timed_sample(model, seed, False, chains=chains)
    return idata, sum(spent[-idata.posterior["mu_size"].size :]) / cpu


def on_table(table, seed, chains, data):
    family, X, y = planted.load(table, data)
    X, y = planted.with_known_columns(family, X, y, seed)
    idata, cost = timed_fit(planted.model_of(family, X, y), seed, chains)
    found = pgp.inclusion(idata)
    row = {"share of CPU": cost, "factors": found.loc[planted.NOISE, "bayes_factor"].tolist()}
    for by in ("relevance", "prob"):
        is_selected = found[by] >= 0.5
        row[f"noise by {by}"] = is_selected[planted.NOISE].mean()
        row[f"planted by {by}"] = is_selected[planted.PLANTED].mean()
        row[f"own by {by}"] = is_selected.drop(planted.NOISE + planted.PLANTED).mean()
    return row | {"relevance": found.loc[planted.NOISE + planted.PLANTED, "relevance"].tolist()}


def on_simulation(setting, seed, chains):
    """The true columns are lines, steps and waves, of 2 to 8 standard errors."""
    family, n_columns, n_true, covariates = SIMULATIONS[setting]
    rng = np.random.default_rng(seed)
    X = covariates(rng, ROWS, n_columns)
    truth = rng.choice(n_columns, n_true, replace=False)
    shapes = [lambda x: x, lambda x: 1.0 * (x > 0.4), lambda x: np.sin(6 * x)]
    terms = np.array([shapes[k % 3](X[:, j]) for k, j in enumerate(truth)]).T
    sizes = rng.choice([-1, 1], n_true) * np.linspace(2, 8, n_true) / np.sqrt(ROWS)
    f = (terms - terms.mean(axis=0)) / terms.std(axis=0) @ sizes
    y = rng.normal(f) if family == "normal" else rng.binomial(1, expit(2 * f))
    idata, _ = timed_sample(planted.model_of(family, X, y), seed, False, chains=chains)
    row = {}
    for by in ("relevance", "prob"):
        is_true = np.isin(pgp.select(idata, fdr=0.1, by=by), truth)
        row[f"false share by {by}"] = (~is_true).sum() / max(len(is_true), 1)
        row[f"found by {by}"] = is_true.sum() / n_true
    return row


def summarise(rows, by):
    means = rows.drop(columns=["seed", "chains"]).groupby(by, sort=False).mean(numeric_only=True)
    means.loc["all"] = means.mean()
    print(means.round(3).to_string())


if __name__ == "__main__":
    options = arguments(
        __doc__,
        parts=["tables", "fdr"],
        tables=planted.HELD_OUT,
        data=".",
        seeds=5,
        chains=2,
        results="build/selection.jsonl",
    )
    repeats = [{"seed": seed, "chains": options.chains} for seed in range(options.seeds)]
    if "tables" in options.parts:
        cases = [{"table": table, **repeat} for repeat in repeats for table in options.tables]
        rows = saved_rows(options.results, cases, on_table, data=options.data)
        summarise(rows, "table")
        factors = np.concatenate(rows["factors"])
        print(f"Bayes factors of noise: median {np.median(factors):.2f}", end=", ")
        print(f"{np.mean(factors > 3):.1%} above 3")
    if "fdr" in options.parts:
        cases = [{"setting": setting, **repeat} for repeat in repeats for setting in SIMULATIONS]
        summarise(saved_rows(options.results, cases, on_simulation), "setting")
