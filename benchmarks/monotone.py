"""Monotone effects, against the free fit and scikit-learn's monotone boosting.

`simulated` has known monotone truths. `HMDA` scores five folds of AER's mortgage applications.
"""

import numpy as np
import planted
import pymc as pm
from common import arguments, regression, rmse, saved_rows, score, timed_sample
from real import five_folds
from scipy.special import expit, ndtr
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV

import pymc_gibbsprior as pgp

ROWS = 300
COLUMNS = 10
TRUTHS = {  # f, and the direction of each constrained column
    "lines": (lambda X: 1.5 * X[:, 0] - X[:, 1] + X[:, 2] + 0.5 * X[:, 3], [1, -1, 1, 1]),
    "plateaus": (
        lambda X: 2 * ndtr((X[:, 0] - 0.7) / 0.05) - 4 * np.minimum(X[:, 1], 0.3) + (X[:, 2] > 0.4),
        [1, -1, 1],
    ),
    "product": (lambda X: 3 * np.sqrt(X[:, 0]) * X[:, 1] * np.exp(-X[:, 2]), [1, 1, -1]),
    "modified": (lambda X: 2 * X[:, 0] ** 2 * (X[:, 1] > 0.5) + np.cos(5 * X[:, 2]), [1]),
    "ridge": (lambda X: 2 * ndtr((X[:, 0] + X[:, 1] - 1) / 0.2), [1, 1]),
}
RISKS = dict.fromkeys(["pirat", "hirat", "lvrat", "chist", "mhist"], 1)  # debt and bad history


def tuned(boosting, scoring):
    grid = {"max_depth": [1, 2, 4], "max_iter": [30, 100, 300]}
    return GridSearchCV(boosting, grid, scoring=scoring, cv=3)


def on_simulation(truth, seed, method, chains, draws):
    f, signs = TRUTHS[truth]
    rng = np.random.default_rng(seed)
    X, test = rng.random((2, ROWS, COLUMNS))
    y = rng.normal(f(X))
    if method == "boosting":
        constraints = np.pad(signs, (0, COLUMNS - len(signs)))
        boosting = HistGradientBoostingRegressor(monotonic_cst=constraints)
        return {"rmse": rmse(tuned(boosting, "r2").fit(X, y).predict(test), f(test))}
    monotone = dict(enumerate(signs)) if method == "monotone" else None
    model = regression("GibbsMARS", X, y, monotone=monotone)
    idata, cpu = timed_sample(model, seed, seed == 0, chains=chains, draws=draws, tune=draws)
    fits = pgp.predict(idata, test).to_numpy()
    row = score(fits, f(test), pgp.split_counts(idata).to_numpy(), 0)
    higher = test + 0.02 * np.eye(COLUMNS)[0]
    is_flat = np.abs(f(higher) - f(test)) < 1e-3
    low, high = np.quantile(fits, [0.025, 0.975], axis=(0, 1))
    covers = ((low <= f(test)) & (f(test) <= high))[is_flat]
    return {
        "rmse": row["rmse"],
        "coverage": row["coverage"],
        "where flat in the first column": covers.mean() if is_flat.any() else np.nan,
        "ess/s": row["ess"] / cpu,
    }


def on_mortgages(fold, method, chains, draws):
    _, X, y = planted.load("HMDA", ".")
    train, test = five_folds(len(y))[fold]
    if method == "boosting":
        X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
        boosting = tuned(HistGradientBoostingClassifier(monotonic_cst=RISKS), "neg_log_loss")
        risk = boosting.fit(X.iloc[train], y[train]).predict_proba(X.iloc[test])[:, 1]
        return {"log loss": log_loss(y[test], risk)}
    monotone = {"monotone": RISKS, "debt ratio": {"pirat": 1}, "free": None}[method]
    with pm.Model() as model:
        f = pgp.GibbsMARS("mu", X.iloc[train], monotone=monotone)
        pm.Bernoulli("y", logit_p=f, observed=y[train])
    idata, cpu = timed_sample(model, fold, fold == 0, chains=chains, draws=draws, tune=draws)
    logits = pgp.predict(idata, X.iloc[test]).to_numpy()
    return {
        "log loss": log_loss(y[test], expit(logits).mean(axis=(0, 1))),
        "ess/s": score(logits, 0.0, pgp.split_counts(idata).to_numpy(), 0)["ess"] / cpu,
    }


if __name__ == "__main__":
    options = arguments(
        __doc__,
        parts=["simulated", "HMDA"],
        seeds=10,
        chains=1,
        draws=1000,
        results="build/monotone.jsonl",
    )
    sizes = {"chains": options.chains, "draws": options.draws}
    usual = ["monotone", "free", "boosting"]
    parts = {
        "simulated": (
            on_simulation,
            [{"truth": truth, "seed": seed} for seed in range(options.seeds) for truth in TRUTHS],
            usual,
        ),
        "HMDA": (on_mortgages, [{"fold": fold} for fold in range(5)], [*usual, "debt ratio"]),
    }
    for measure, cases, methods in map(parts.get, options.parts):
        cases = [case | {"method": method} | sizes for case in cases for method in methods]
        rows = saved_rows(options.results, cases, measure)
        by = [name for name in ("truth", "method") if name in rows]
        rows = rows.drop(columns=["seed", "fold", *sizes], errors="ignore")
        print(rows.groupby(by).mean().round(4).to_string())
