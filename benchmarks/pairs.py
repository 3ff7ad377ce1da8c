"""The pairs that `interactions` finds in fits of the estimators, with their default arguments.

python benchmarks/pairs.py --part additive
python benchmarks/pairs.py --part planted
python benchmarks/pairs.py --part tsang  (which needs the package interpret-core)
"""

import itertools
import warnings

import numpy as np
import pandas as pd
import planted
from common import arguments, correlated, saved_rows, uniform
from scipy import special
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import RandomizedSearchCV

import pymc_gibbsprior as pgp
from pymc_gibbsprior.estimators import GibbsClassifier, GibbsRegressor

ADDITIVE = ["independent", "correlated", "steps", "little noise", "logit"]
TABLES = ["diabetes", "Auto", "Hitters", "SaratogaHouses", "HMDA"]
STANDARD_ERRORS = 5
# After Tsang, Cheng and Liu (2018). A pair is true if it shares a term.
F3 = (
    "exp(abs(x1-x2)); abs(x2*x3); -(x3**2)**abs(x4); log(x4**2+x5**2+x7**2+x8**2); x9; 1/(1+x10**2)"
)
TSANG = [
    "pi**(x1*x2)*sqrt(2*x3); -arcsin(x4); log(x3+x5); -x9/x10*sqrt(x7/x8); -x2*x7",
    "pi**(x1*x2)*sqrt(2*abs(x3)); -arcsin(x4/2); log(abs(x3+x5)+1);"
    "-x9/(1+abs(x10))*sqrt(abs(x7)/(1+abs(x8))); -x2*x7",
    F3,
    f"{F3}; (x1*x4)**2",
    "1/(1+x1**2+x2**2+x3**2); sqrt(exp(x4+x5)); abs(x6+x7); x8*x9*x10",
    "exp(abs(x1*x2)+1); -exp(abs(x3+x4)+1); cos(x5+x6-x8); sqrt(x8**2+x9**2+x10**2)",
    "(arctan(x1)+arctan(x2))**2; maximum(x3*x4+x6,0); -1/(1+(x4*x5*x6*x7*x8)**2);"
    "(abs(x7)/(1+abs(x9)))**5; " + "; ".join(f"x{j}" for j in range(1, 11)),
    "x1*x2; 2**(x3+x5+x6); 2**(x3+x4+x5+x7); sin(x7*sin(x8+x9)); arccos(0.9*x10)",
    "tanh(x1*x2+x3*x4)*sqrt(abs(x5)); exp(x5+x6); log((x6*x7*x8)**2+1); x9*x10; 1/(1+abs(x10))",
    "sinh(x1+x2); arccos(tanh(x3+x5+x7)); cos(x4+x5); 1/cos(x7*x9)",
]


def pairs_of(X, y, seed):
    estimator = GibbsClassifier if y.dtype == bool else GibbsRegressor
    fit = estimator(random_state=seed).fit(X, y)
    return pgp.interactions(fit.idata_, X=X)


def additive(kind, seed):
    rng = np.random.default_rng([seed, ADDITIVE.index(kind)])
    X = (correlated if kind in ("correlated", "logit") else uniform)(rng, 500, 10)
    terms = [np.sin(7 * X[:, 0]), np.cos(7 * X[:, 1]), 8 * (X[:, 2] - 0.5) ** 2, 2 * X[:, 3]]
    f = (X[:, :4] > [0.5, 0.3, 0.7, 0.4]) @ [2, -2, 1.5, 1] if kind == "steps" else sum(terms)
    if kind == "logit":
        y = rng.random(500) < special.expit(1.5 * (f - f.mean()))
    else:
        y = rng.normal(f, 0.1 if kind == "little noise" else 0.7)
    relevance = pairs_of(X, y, seed)["relevance"]
    return {"false": int((relevance >= 0.5).sum()), "highest": relevance.max()}


def planted_product(table, seed, lines):
    """Add two normal columns, and their product. With `lines`, each has as large a line too.

    A binary y cannot be added to, so it is drawn afresh from a boosted fit of the real one.
    """
    rng = np.random.default_rng([seed, TABLES.index(table)])
    family, X, y = planted.load(table, "")
    a, b = rng.standard_normal((2, len(X)))
    product = (
        STANDARD_ERRORS * (a * b + lines * (a + b)) / np.sqrt(planted.information(family, X, y))
    )
    if family == "binary":
        boosted = planted.HistGradientBoostingClassifier(max_depth=2, max_iter=50)
        Z = pd.get_dummies(X, dtype=float)
        y = rng.random(len(X)) < special.expit(boosted.fit(Z, y).decision_function(Z) + product)
    else:
        y = y + product
    return {"relevance": pairs_of(X.assign(a=a, b=b), y, seed)["relevance"].get(("a", "b"), 0.0)}


def friedmans_h(X, y, pairs):
    """Return the variance of each pair's part, in the partial dependence of tuned boosting."""
    choices = {
        "learning_rate": [0.03, 0.06, 0.1],
        "max_depth": [3, 4, 6],
        "min_samples_leaf": [5, 10, 20],
        "max_iter": [200, 500],
    }
    search = RandomizedSearchCV(HistGradientBoostingRegressor(), choices, cv=3, random_state=0)
    model, rows = search.fit(X, y).best_estimator_, X[:100]

    def dependence(*columns):
        table = np.tile(rows, (len(rows), 1))
        table[:, columns] = rows[:, columns].repeat(len(rows), axis=0)
        means = model.predict(table).reshape(len(rows), -1).mean(axis=1)
        return means - means.mean()

    alone = [dependence(j) for j in range(X.shape[1])]
    both = [dependence(j, k) for j, k in pairs]
    parts = [np.var(x - alone[j] - alone[k]) for x, (j, k) in zip(both, pairs, strict=True)]
    return parts, np.divide(parts, np.var(both, axis=1))


def tsang(function, seed):
    from interpret.glassbox import ExplainableBoostingRegressor
    from interpret.utils import measure_interactions

    rng = np.random.default_rng([seed, function])
    low = np.where(np.isin(range(10), [3, 4, 7, 9]), 0.6, 0) if function == 1 else -1
    X = rng.uniform(low, 1, (1000, 10))
    terms = [compile(term.strip(), "", "eval") for term in TSANG[function - 1].split(";")]
    f = sum(eval(term, vars(np) | {f"x{j + 1}": X[:, j] for j in range(10)}) for term in terms)
    y, pairs = rng.normal(f, f.std() / np.sqrt(10)), list(itertools.combinations(range(10), 2))
    is_true = np.array(
        [any({f"x{j + 1}", f"x{k + 1}"} <= set(term.co_names) for term in terms) for j, k in pairs]
    )
    curves = ExplainableBoostingRegressor(interactions=0, outer_bags=2, n_jobs=1).fit(X, y)
    table, fast = pairs_of(X, y, seed), dict(measure_interactions(X, y, init_score=curves))
    place = pd.Series(-np.arange(len(table)), table.index).reindex(pairs, fill_value=-len(table))
    scores = {"ours": place, "FAST": [fast[pair] for pair in pairs]}
    scores["H, unnormalised"], scores["H"] = friedmans_h(X, y, pairs)
    is_found = table["relevance"].reindex(pairs).to_numpy() >= 0.5
    counts = {"true": is_true.sum(), "found": (is_found & is_true).sum()}
    counts["false"] = (is_found & ~is_true).sum()
    return {name: roc_auc_score(is_true, x) for name, x in scores.items()} | counts


if __name__ == "__main__":
    options = arguments(__doc__, part="additive", seeds=2)
    warnings.simplefilter("ignore")
    measure, key, values = {
        "additive": (additive, "kind", ADDITIVE),
        "planted": (planted_product, "table", TABLES),
        "tsang": (tsang, "function", range(1, 11)),
    }[options.part]
    cases = [{key: value, "seed": seed} for seed in range(options.seeds) for value in values]
    if options.part == "planted":
        cases = [case | {"lines": lines} for case in cases for lines in (True, False)]
    rows = saved_rows(f"build/pairs_{options.part}.jsonl", cases, measure)
    print(rows.round(3).to_string(), rows.mean(numeric_only=True).round(3), sep="\n")
