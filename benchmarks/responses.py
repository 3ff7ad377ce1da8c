"""`GibbsRegressor`'s default family against the normal, on real tables with their raw responses."""

import time
import warnings

import numpy as np
import pandas as pd
import raw_tables
from common import arguments, rmse, saved_rows

import pymc_gibbsprior as pgp
from pymc_gibbsprior.estimators import GibbsRegressor

FOLDS = 4
MANY_ROWS = 100  # in a quarter, for its coverage to stand alone


def on_fold(table, fold, family, chains, draws, data):
    """The CPU is that of a fit whose functions are in the cache."""
    X, y = raw_tables.load(table, data)
    X = raw_tables.with_noise(X, np.random.default_rng(fold))
    test = list(raw_tables.folds(len(y), FOLDS))[fold]
    fit = GibbsRegressor(family=family, chains=chains, random_state=fold)
    with warnings.catch_warnings(action="ignore"):
        fit.set_params(draws=1, tune=0).fit(X[~test], y[~test])
        start = time.process_time()
        fit.set_params(draws=draws, tune=draws).fit(X[~test], y[~test])
    cpu = time.process_time() - start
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
            "noise taken": np.mean(noise >= 0.5),
            **{f"quarter {k + 1}": share for k, share in enumerate(coverage)},
            "worst large quarter": min(coverage) if len(y) >= 4 * MANY_ROWS else np.nan,
            "warned": folds["is_warned"].mean(),
        }
    )


def summarise(rows):
    """Give the RMSE and the CPU as ratios to the normal's, with geometric means."""
    results, ratios = rows.groupby(["family", "table"], sort=False).apply(pooled), ["rmse", "cpu"]
    for family in rows["family"].unique():
        own = results.loc[family].copy()
        own[ratios] /= results.loc["normal"][ratios]
        own.loc["mean"] = own.mean()
        own.loc["mean", ratios] = np.exp(np.log(own[ratios].iloc[:-1]).mean())
        print(f"\n{family}\n{own.round(3).to_string()}")


if __name__ == "__main__":
    options = arguments(
        __doc__,
        tables=raw_tables.TABLES,
        chains=4,
        draws=1000,
        data=".",
        results="build/responses.jsonl",
    )
    sizes = {"chains": options.chains, "draws": options.draws}
    cases = [
        {"table": table, "fold": fold, "family": family} | sizes
        for table in options.tables
        for fold in range(FOLDS)
        for family in ("auto", "normal")
    ]
    summarise(saved_rows(options.results, cases, on_fold, data=options.data))
