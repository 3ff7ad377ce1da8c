"""The estimators' held-out error on two public collections of tables.

`chipman` has the tables of Chipman, George and McCulloch that chose none of our defaults, each in
their six folds. To save time, a fold gets one chain of 500 + 500 draws. `tabarena` has one default
fit for each table, on TabArena's first split. With `--earlier`, that commit is run too.
"""

import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from common import arguments, rmse, saved_rows, worker
from sklearn.metrics import roc_auc_score

from pymc_gibbsprior.estimators import GibbsClassifier, GibbsRegressor

CHIPMAN = [
    *["Ais", "Amenity", "Boston", "Cardio", "Cps", "Diabetes", "Enroll"],
    *["Hatco", "Laheart", "Mussels", "Rate", "Scenic", "Tecator", "Triazine"],
]
TABARENA = [
    *["QSAR_fish_toxicity", "airfoil_self_noise", "concrete_compressive_strength"],
    *["healthcare_insurance_expenses", "credit-g", "diabetes"],
]
PEER = "CAT (tuned + ensemble)"


def on_chipman(table, data):
    X = pd.read_csv(Path(data, "chipman", f"{table}.csv.gz")).drop(columns="raw_y")
    y, part = X.pop("y").to_numpy(), X.pop("part").to_numpy()
    predicted = np.zeros(len(y))
    for fold in np.unique(part).tolist():
        fit = GibbsRegressor(chains=1, draws=500, tune=500, random_state=fold)
        fit.fit(X[part != fold], y[part != fold])
        predicted[part == fold] = fit.predict(X[part == fold])
    return rmse(predicted, y)


def on_tabarena(table, data):
    """Return the RMSE or, for two classes, 1 - AUC."""
    X = pd.read_csv(Path(data, "tabarena", f"{table}.csv"))
    y, test = X.pop("y").to_numpy(), X.pop("test").to_numpy(bool)
    if len(np.unique(y)) > 2:
        fit = GibbsRegressor(random_state=0).fit(X[~test], y[~test])
        return rmse(fit.predict(X[test]), y[test])
    fit = GibbsClassifier(random_state=0).fit(X[~test], y[~test])
    return 1 - roc_auc_score(y[test], fit.predict_proba(X[test])[:, 1])


PARTS = {"chipman": (on_chipman, CHIPMAN), "tabarena": (on_tabarena, TABARENA)}


def timed(part, table, data):
    start = time.process_time()
    with warnings.catch_warnings(action="ignore"):
        return {"error": PARTS[part][0](table, data), "cpu": time.process_time() - start}


def errors(part, commit, options):
    cases = [{"part": part, "table": table, "commit": commit} for table in PARTS[part][1]]
    with worker(commit) as pool:

        def measure(part, table, commit):
            return pool.submit(timed, part, table, options.data).result()

        return saved_rows(options.results, cases, measure).set_index("table")["error"]


if __name__ == "__main__":
    options = arguments(
        __doc__, parts=list(PARTS), data=".", earlier="", results="build/prediction.jsonl"
    )
    for part in options.parts:
        others = (
            {options.earlier: errors(part, options.earlier, options)} if options.earlier else {}
        )
        if part == "tabarena":
            scores = pd.read_csv(Path(options.data, "tabarena", "scores.csv"), index_col="dataset")
            others[PEER] = scores.loc[scores["method"] == PEER, "metric_error"]
        results = pd.DataFrame({"error": errors(part, "", options)})
        for name, theirs in others.items():
            results[f"over {name}"] = results["error"] / theirs
        results.loc["geometric mean"] = np.exp(np.log(results).mean())
        print(results.round(3).to_string())
