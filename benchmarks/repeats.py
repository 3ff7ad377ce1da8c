"""Does the answer repeat, once the call in the warning has been run?

Two seeds each get a default fit of 4 chains to nine tenths of a table, and then that call if there
is a warning. The rest of the rows give the RMSE. CPU is that of one process.
"""

import re
import time
import warnings

import numpy as np
from common import arguments, regression, rmse, saved_rows, timed_sample
from real_tables import EIGHT, PADDED, load

import pymc_gibbsprior as pgp


def advised_call(idata):
    """Return the table of `inclusion`, and the arguments that its warning gives to `extend`."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        table = pgp.inclusion(idata).sort_index()
    text = " ".join(str(warning.message) for warning in caught)
    return table, {name: int(n) for name, n in re.findall(r"model, (\w+)=(\d+)\)", text)}


def follow_advice(table, seed, wipp):
    X, y = load(table, wipp)
    is_test = np.random.default_rng(0).permutation(len(y)) % 10 == 0
    model = regression("soft", X[~is_test], y[~is_test])

    def error(idata):
        some = idata.isel(draw=slice(None, None, 10), missing_dims="ignore")
        return rmse(pgp.predict(some, X[is_test]).mean(("chain", "draw")), y[is_test])

    traced = ["mu_forest", "mu_size", "mu_scale", "sigma"]
    idata, cpu = timed_sample(model, seed, var_names=traced)
    start = time.process_time()
    first, call = advised_call(idata)
    row = {"reading": (time.process_time() - start) / cpu, "first rmse": error(idata), "call": call}
    start = time.process_time()
    if call:
        idata = pgp.extend(idata, model, **call, cores=1, random_seed=seed, progressbar=False)
    row["cpu"] = 1 + (time.process_time() - start) / cpu
    last, again = advised_call(idata)
    return row | {
        "rmse": error(idata),
        "warns again": bool(again),
        "first": first["relevance"].tolist(),
        "last": last["relevance"].tolist(),
        "mcse": last["relevance_mcse"].tolist(),
    }


def compare(pair):
    """Summarise the rows of two seeds."""
    first, last, mcse = (np.array(pair[name].tolist()) for name in ("first", "last", "mcse"))
    error = np.hypot(*mcse)
    z = (last[0] - last[1])[error > 0.005] / error[error > 0.005]
    return {
        "first gap": np.ptp(first, axis=0).max(),
        "gap": np.ptp(last, axis=0).max(),
        "features in doubt": len(z),
        "sum of z²": np.sum(z**2),
        "largest z": np.abs(z).max(initial=0),
        "cpu": pair["cpu"].max(),
        "reading": pair["reading"].max(),
        "rmse over the first": pair["rmse"].mean() / pair["first rmse"].mean(),
        "warns again": pair["warns again"].sum(),
    }


if __name__ == "__main__":
    options = arguments(__doc__, tables=EIGHT + PADDED, wipp="", results="build/advice.jsonl")
    tables = [table for table in options.tables if options.wipp or table != "WIPP"]
    cases = [{"table": table, "seed": seed} for table in tables for seed in (1, 2)]
    rows = saved_rows(options.results, cases, follow_advice, wipp=options.wipp)
    for table, pair in rows.groupby("table", sort=False):
        figures = {name: round(float(value), 3) for name, value in compare(pair).items()}
        print(table, pair["call"].tolist(), figures)
