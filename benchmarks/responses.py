"""`GibbsRegressor`'s default family against the normal.

`raw` has real tables with the response as it comes. `planted` and `prediction` have the tables of
selection.py and real.py, whose responses need no transformation or have already had one.
"""

import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import planted
import raw_tables
import real_tables
from common import arguments, rmse, saved_rows

import pymc_gibbsprior as pgp
from pymc_gibbsprior.estimators import GibbsRegressor

OF_NUMBERS = ["diabetes", "College", "Carseats", "CPS1985", "WIPP", "ais", "cpu"]
MANY_ROWS = 100  # in a quarter, for its coverage to stand alone


def timed_fit(family, X, y, seed, chains):
    """Return a fit, and its CPU seconds once its functions are in the cache."""
    with warnings.catch_warnings(action="ignore"):
        GibbsRegressor(family=family, draws=1, tune=0, chains=1).fit(X, y)
        start = time.process_time()
        fit = GibbsRegressor(family=family, chains=chains, random_state=seed).fit(X, y)
    return fit, time.process_time() - start


def on_fold(part, table, fold, family, chains, data):
    if part == "raw":
        X, y = raw_tables.load(table, data)
        X = raw_tables.with_noise(X, np.random.default_rng(fold))
    else:
        X, y = real_tables.load(table, Path(data, "wipp.csv"))
    test = list(raw_tables.folds(len(y), 4 if part == "raw" else 5))[fold]
    fit, cpu = timed_fit(family, X[~test], y[~test], fold, chains)
    low, high = fit.predict_interval(X[test]).T
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        relevance = pgp.inclusion(fit.idata_, "mu")["relevance"]
    return {
        "y": y[test].tolist(),
        "predicted": fit.predict(X[test]).tolist(),
        "is_covered": ((low <= y[test]) & (y[test] <= high)).tolist(),
        "noise": relevance.filter(like="noise ").tolist(),
        "is_warned": any(str(each.message).startswith("The noise is") for each in caught),
        "cpu": cpu,
    }


def on_planted(part, table, fold, family, chains, data):
    X, y = planted.with_known_columns(*planted.load(table, data), seed=fold)
    fit, cpu = timed_fit(family, X, y, fold, chains)
    is_selected = pd.Series(fit.get_support(), X.columns)
    found = is_selected[planted.PLANTED].mean()
    return {"noise taken": is_selected[planted.NOISE].mean(), "planted found": found, "cpu": cpu}


def pooled(folds):
    y, predicted, is_covered, noise = (
        np.concatenate(folds[name].tolist()) for name in ("y", "predicted", "is_covered", "noise")
    )
    quarter = predicted.argsort().argsort() * 4 // len(y)
    coverage = [is_covered[quarter == k].mean() for k in range(4)]
    return pd.Series(
        {
            "rmse": rmse(predicted, y),
            "cpu": folds["cpu"].sum(),
            "noise taken": np.mean(noise >= 0.5) if len(noise) else np.nan,
            **{f"quarter {k + 1}": share for k, share in enumerate(coverage)},
            "worst large quarter": min(coverage) if len(y) >= 4 * MANY_ROWS else np.nan,
            "warned": folds["is_warned"].mean(),
        }
    )


def summarise(rows):
    """Give the RMSE and the CPU as ratios to the normal's, with geometric means."""
    tables = rows.groupby(["family", "table"], sort=False)
    results = tables.apply(pooled) if "y" in rows else tables[rows.columns[5:]].mean()
    ratios = results.columns.intersection(["rmse", "cpu"])
    for family in rows["family"].unique():
        own = results.loc[family].copy()
        if "normal" in results.index:
            own[ratios] /= results.loc["normal"][ratios]
        own.loc["mean"] = own.mean()
        own.loc["mean", ratios] = np.exp(np.log(own[ratios].iloc[:-1]).mean())
        print(f"\n{rows['part'].iloc[0]}, {family}\n{own.round(3).to_string()}")


PARTS = {  # the measure, the tables, and the folds or sets of columns
    "raw": (on_fold, raw_tables.TABLES, 4),
    "planted": (on_planted, OF_NUMBERS, 3),
    "prediction": (on_fold, real_tables.EIGHT, 5),
}

if __name__ == "__main__":
    options = arguments(
        __doc__,
        parts=list(PARTS),
        families=["auto", "normal"],
        tables=["all"],
        chains=4,
        data=".",
        results="build/responses.jsonl",
    )
    for part in options.parts:
        measure, tables, repeats = PARTS[part]
        cases = [
            {"part": part, "table": table, "fold": fold, "family": family, "chains": options.chains}
            for table in (tables if options.tables == ["all"] else options.tables)
            for fold in range(repeats)
            for family in options.families
        ]
        summarise(saved_rows(options.results, cases, measure, data=options.data))
