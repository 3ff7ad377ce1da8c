"""Agreement of chains and five-fold prediction on real tables. This chooses our defaults.

A package named like GibbsBART@cc411cd is ours at that commit. Each result is added to the file
`--results`, and what is there already is not run again. The peers have their own numbers of
trees, and get text columns as indicators. All keep 1000 draws, and dbarts has its own burn-in.
"""

import json
import time
from functools import partial
from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd
import peers
from common import (
    arguments,
    draws_of,
    inclusion_ess,
    number_of_learners,
    regression,
    relevance_gap,
    rmse,
    timed_sample,
    worker,
)
from real_tables import EIGHT, PADDED, load
from scipy import special, stats
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.model_selection import cross_val_predict

import pymc_gibbsprior as pgp

KEYS = ["part", "package", "table"]
DRAWS = 1000


def boosting(X, y, test):
    """Return its prediction as one draw, with the sd of its own five-fold errors as sigma."""
    model = HistGradientBoostingRegressor(random_state=0)
    sigma = rmse(cross_val_predict(model, X, y, cv=five_folds(len(y))), y)
    start = time.process_time()
    model.fit(X, y)
    return model.predict(test)[None, None], np.array([[sigma]]), None, time.process_time() - start


def five_folds(n):
    folds = np.random.default_rng(0).permutation(n) % 5
    return [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in range(5)]


def fit(package, X, y, train, test, chains, timed):
    """Return f on the test rows, sigma and the split counts, by chain and draw, and the CPU."""
    if package in peers.OURS:
        options = {"chains": chains, "compile_first": timed}
        return draws_of(package, X.iloc[train], y[train], X.iloc[test], **options)
    indicators = pd.get_dummies(X, prefix_sep="\t", dtype=float)
    indicators = indicators.loc[:, indicators.iloc[train].nunique() > 1]
    values = indicators.to_numpy(float)
    data = values[train], y[train], values[test]
    if package == "boosting":
        return boosting(*data)
    special_cases = {
        "dbarts": partial(peers.dbarts, burn=100, timed=timed),
        "bartz": partial(peers.bartz, timed=timed),
    }
    f, sigma, counts, cpu = (peers.PACKAGES | special_cases)[package](*data, chains, DRAWS)
    sources = pd.get_dummies(indicators.columns.str.split("\t").str[0]).to_numpy(float)
    return f, sigma, counts @ sources, cpu


def agreement(package, X, y, chains):
    rows = np.arange(len(y))
    some, own = rows[:: len(y) // 100], {}
    if package in peers.OURS:
        traced = ["mu_forest", "sigma"]
        idata, cpu = timed_sample(regression(package, X, y), chains=chains, var_names=traced)
        f, counts = pgp.predict(idata, X.iloc[some]).to_numpy(), pgp.split_counts(idata).to_numpy()
        sigma, own = idata.posterior["sigma"].to_numpy(), {"gap": relevance_gap(idata)}
        own |= {
            "m": number_of_learners(idata),
            "beta": float(np.mean(idata.sample_stats.get("beta", 2))),
        }
    else:
        f, sigma, counts, cpu = fit(package, X, y, rows, some, chains, True)
    axes = {"chain_axis": 0, "draw_axis": 1}
    size = (counts > 0).sum(-1).astype(float)
    return own | {
        "chain_range": np.ptp((counts > 0).mean(axis=1), axis=0).max(),
        "ess/s": inclusion_ess(counts) / cpu,
        "rhat_sigma": float(az.rhat(sigma, **axes)),
        "rhat_size": float(az.rhat(size, **axes)) if size.std() else 1.0,
        "rhat_f": np.median(az.rhat(f, **axes)),
        "sigma": sigma.mean(),
        "cpu": cpu,
    }


def prediction(package, X, y, chains):
    mean, log_density, quantile = np.zeros((3, len(y)))
    for train, test in five_folds(len(y)):
        f, sigma, _, _ = fit(package, X, y, train, test, chains, False)
        draws = stats.norm(f.reshape(-1, len(test)), np.reshape(sigma, (-1, 1)))
        mean[test] = f.mean(axis=(0, 1))
        log_density[test] = special.logsumexp(draws.logpdf(y[test]), 0) - np.log(sigma.size)
        quantile[test] = draws.cdf(y[test]).mean(axis=0)
    return {
        "rmse": rmse(mean, y),
        "log_score": log_density.mean(),
        "coverage": np.mean(np.abs(quantile - 0.5) <= 0.45),
    }


def measure(part, package, table, wipp, chains):
    function = {"agreement": agreement, "prediction": prediction}[part]
    return function(package, *load(table, wipp), chains) | {"chains": chains}


def read_results(path):
    return pd.DataFrame(map(json.loads, path.read_text().splitlines()))


def run(package, options, path):
    name, _, commit = package.partition("@")
    with worker(commit) as pool:
        for part in options.parts:
            for table in options.tables:
                key = [part, package, table]
                applies = table not in PADDED if part == "prediction" else package != "boosting"
                if applies and key not in read_results(path).reindex(columns=KEYS).values.tolist():
                    job = pool.submit(measure, part, name, table, options.wipp, options.chains)
                    line = json.dumps(
                        dict(zip(KEYS, key, strict=True)) | job.result(), default=float
                    )
                    print(line, flush=True)
                    with path.open("a") as file:
                        print(line, file=file)


def summarise(results):
    for quantity in results.columns.drop([*KEYS, "chains"]):
        table = results.dropna(subset=quantity).pivot(
            index="table", columns="package", values=quantity
        )
        if quantity == "rmse" and "dbarts" in table:
            ratios = np.log(table.div(table["dbarts"], axis=0))
            table.loc["geometric mean over dbarts's"] = np.exp(ratios.mean())
        print(f"\n{quantity}\n{table.round(3).to_string()}")


if __name__ == "__main__":
    options = arguments(
        __doc__,
        parts=["agreement", "prediction"],
        packages=[*peers.PACKAGES, "boosting"],
        tables=EIGHT + PADDED,
        chains=4,
        wipp="",
        results="build/real.jsonl",
    )
    if not options.wipp:
        options.tables = [table for table in options.tables if table != "WIPP"]
    results = Path(options.results)
    results.parent.mkdir(exist_ok=True)
    results.touch()
    for package in filter(peers.is_installed, options.packages):
        run(package, options, results)
    summarise(read_results(results))
