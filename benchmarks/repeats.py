"""Does the answer repeat?

`seeds` fits `GibbsRegressor` to each real table with two seeds. With `--earlier`, its CPU is set
against that commit's. `advice` fits a `pm.Model` whose ensemble is not given the response, and then
fits it again with any m that the warning names. `noise` asks whether more trees select more noise:
it adds a shuffled copy of each column, afresh for each of eight short fits.
"""

import re
import time
import warnings

import arviz as az
import numpy as np
import pymc as pm
from common import arguments, relevance_gap, saved_rows, timed_sample, worker
from real_tables import EIGHT, PADDED, load

import pymc_gibbsprior as pgp
from pymc_gibbsprior.estimators import GibbsRegressor


def default_fit(table, seed, wipp):
    X, y = load(table, wipp)
    with warnings.catch_warnings(action="ignore"):
        GibbsRegressor(draws=1, tune=0, chains=1, m=50).fit(X, y)  # which compiles
    start = time.process_time()
    with warnings.catch_warnings(record=True, action="always") as caught:
        fit = GibbsRegressor(random_state=seed).fit(X, y)
    return {
        "cpu": time.process_time() - start,
        "m": getattr(fit, "m_", 50),
        "shape": fit.idata_.posterior["mu_size"].shape,
        "warning": " ".join(str(each.message) for each in caught),
        "relevance": dict(zip(X, fit.feature_importances_, strict=True)),
    }


def fits(commit, seeds, options):
    cases = [{"table": t, "seed": s, "commit": commit} for t in options.tables for s in seeds]
    with worker(commit) as pool:

        def measure(table, seed, commit):
            return pool.submit(default_fit, table, seed, options.wipp).result()

        return saved_rows(options.results, cases, measure).groupby("table", sort=False)


def compare_seeds(options):
    earlier = fits(options.earlier, [1], options)["cpu"].mean() if options.earlier else {}
    for table, pair in fits("", [1, 2], options):
        first, second = pair["relevance"]
        shuffled = [max(first[name], second[name]) for name in first if "shuffled" in name]
        figures = {
            "gap": max(abs(first[name] - second[name]) for name in first),
            "CPU over the earlier": pair["cpu"].mean() / earlier.get(table, np.nan),
            "highest shuffled column": max(shuffled, default=np.nan),
            "warned of the chains": pair["warning"].str.contains("The chains disagree").sum(),
        }
        sizes = pair["m"].tolist(), pair["shape"].tolist()
        print(table, *sizes, {name: round(float(x), 3) for name, x in figures.items()})


def shuffled_copies(table, seed, wipp):
    X, y = load(table, wipp)
    rng = np.random.default_rng(1 + seed)
    wider = X.assign(**{f"shuffled {c}": rng.permutation(X[c].to_numpy()) for c in X})
    with warnings.catch_warnings(action="ignore"):
        fit = GibbsRegressor(chains=1, draws=500, tune=500, random_state=seed).fit(wider, y)
    return {"noise": fit.feature_importances_[X.shape[1] :].tolist()}


def noise_selected(table, commit, options):
    cases = [{"table": table, "shuffle": seed, "commit": commit} for seed in range(8)]
    with worker(commit) as pool:

        def measure(table, shuffle, commit):
            return pool.submit(shuffled_copies, table, shuffle, options.wipp).result()

        noise = np.concatenate(saved_rows(options.results, cases, measure)["noise"])
    return f"{np.sum(noise >= 0.5)} of {len(noise)}, mean relevance {noise.mean():.3f}"


def fit_with(X, y, m):
    """Return how well four chains agree, and the warning of `select`."""
    with pm.Model() as model:
        pm.Normal("y", pgp.GibbsBART("mu", X, m=m), pm.HalfNormal("sigma", y.std()), observed=y)
    idata, _ = timed_sample(model, compile_first=False, var_names=["mu_forest", "sigma"])
    with warnings.catch_warnings(record=True, action="always") as caught:
        pgp.select(idata)
    return {
        "gap": relevance_gap(idata),
        "rhat_sigma": az.rhat(idata, var_names="sigma")["sigma"].item(),
        "warning": " ".join(str(each.message) for each in caught),
    }


def follow_advice(table, part, wipp):
    X, y = load(table, wipp)
    before = fit_with(X, y, None)
    advised = re.search(r"with m=(\d+)", before["warning"])
    return {"before": before, "after": advised and fit_with(X, y, int(advised[1]))}


if __name__ == "__main__":
    options = arguments(
        __doc__,
        parts=["seeds", "advice", "noise"],
        tables=EIGHT + PADDED,
        wipp="",
        earlier="",
        results="build/repeats.jsonl",
    )
    options.tables = [table for table in options.tables if options.wipp or table != "WIPP"]
    if "seeds" in options.parts:
        compare_seeds(options)
    for table in options.tables if "noise" in options.parts else ():
        for commit in dict.fromkeys([options.earlier, ""]):
            print(table, commit, noise_selected(table, commit, options))
    if "advice" in options.parts:
        cases = [{"table": table, "part": "advice"} for table in options.tables]
        print(saved_rows(options.results, cases, follow_advice, wipp=options.wipp).to_dict("list"))
