"""Ye and Li's benchmark of selection: 100 equations of physics, each among irrelevant columns.

Each true column comes with 50 irrelevant ones of its distribution, and the noise has the variance
of f over the SNR. `--data` is the folder of feynman_equations.csv and feynman_f1.csv. The
first has `equation`, `formula` and `ranges` (such as "q:1:5 r:1:5"), and the second `equation`,
`n`, `snr` and a column for each method.
With `--earlier`, that commit gets the same data. `--every 5` takes every fifth equation.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from common import arguments, saved_rows, worker

import pymc_gibbsprior as pgp
from pymc_gibbsprior.estimators import GibbsRegressor

ROWS = 500
IRRELEVANT = 50


def simulate(formula, ranges, snr, rng):
    """Return X, y and the places of the true columns."""
    names, low, high = np.transpose([each.split(":") for each in ranges.split()])
    X = rng.uniform(low.astype(float), high.astype(float), (ROWS, 1 + IRRELEVANT, len(names)))
    table = pd.DataFrame(X[:, 0], columns=names).assign(pi=np.pi)
    f = table.eval(formula.replace("ln(", "log(")).to_numpy()
    order = rng.permutation(X[0].size)
    y = f + rng.normal(0, np.sqrt(f.var() / snr), ROWS)
    return X.reshape(ROWS, -1)[:, order], y, set(np.flatnonzero(order < len(names)).tolist())


def measure(equation, snr, family, chains, draws, equations):
    number = equations.index.get_loc(equation)
    rng = np.random.default_rng([number, int(min(10 * snr, 1000))])
    X, y, truth = simulate(*equations.loc[equation], snr, rng)
    fit = GibbsRegressor(family=family, chains=chains, draws=draws, tune=draws, random_state=0)
    idata = fit.fit(X, y).idata_
    row = {}
    for by in ("relevance", "prob"):
        selected = set(pgp.select(idata, by=by))
        row[f"F1 by {by}"] = 2 * len(selected & truth) / (len(selected) + len(truth))
        row[f"false by {by}"] = len(selected - truth)
        row[f"missed by {by}"] = len(truth - selected)
    return row


def scores(commit, names, equations, options):
    settings = {"family": options.family, "chains": options.chains, "draws": options.draws}
    cases = [
        {"commit": commit, "equation": name, "snr": snr, **settings}
        for name in names
        for snr in options.snrs
    ]
    with worker(commit) as pool:

        def in_worker(commit, **case):
            return pool.submit(measure, **case, equations=equations).result()

        rows = saved_rows(options.results, cases, in_worker)
    return rows.drop(columns=["commit", *settings]).set_index(["equation", "snr"])


if __name__ == "__main__":
    options = arguments(
        __doc__,
        data=".",
        snrs=[0.5, 2.0, 10.0, np.inf],
        family="auto",
        chains=4,
        draws=1000,
        every=1,
        earlier="",
        results="build/feynman.jsonl",
    )
    equations = pd.read_csv(Path(options.data, "feynman_equations.csv"), index_col="equation")
    names = equations.index[:: options.every]
    theirs = pd.read_csv(Path(options.data, "feynman_f1.csv"))
    theirs = theirs[(theirs["n"] == ROWS) & theirs["equation"].isin(names)]
    methods = theirs.drop(columns=["equation", "n"]).groupby("snr").mean()
    ours = scores("", names, equations, options)
    means = ours.groupby("snr").mean()
    means["standard error"] = ours.groupby("snr")["F1 by relevance"].sem()
    if options.earlier:
        gains = (ours - scores(options.earlier, names, equations, options))["F1 by relevance"]
        means[["gain on the earlier", "its error"]] = gains.groupby("snr").agg(["mean", "sem"])
    means = means.assign(best=methods.max(axis=1), method=methods.idxmax(axis=1))
    print(means.round(3).T.to_string())
