"""The estimators keep scikit-learn's conventions, and work in its tools."""

import os
import subprocess
import sys

import joblib
import numpy as np
import pandas as pd
import pytensor
import pytest
from sklearn.base import clone
from sklearn.ensemble import VotingClassifier
from sklearn.feature_selection import SelectFromModel
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from pymc_gibbsprior.estimators import GibbsCausal, GibbsClassifier, GibbsRegressor

pytestmark = pytest.mark.filterwarnings("ignore:The chains disagree")

SHORT = {"m": 10, "draws": 10, "tune": 20, "chains": 1, "random_state": 0}
EXCEPTIONS = {
    "check_sample_weight_equivalence_on_dense_data": (
        "A weight and repeats of its row give one likelihood, but not the same random draws."
    ),
}

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.random((90, 3)), columns=["a", "b", "c"])
y = rng.normal(3 * X["b"], 0.3)


@pytest.mark.slow
@parametrize_with_checks(
    [GibbsRegressor(**SHORT), GibbsClassifier(**SHORT, learner="products")],
    expected_failed_checks=lambda estimator: EXCEPTIONS,
)
def test_the_checks_of_scikit_learn(estimator, check, shallow_nuts):
    if "_train" not in check.func.__name__:  # only those ask for a good fit
        estimator = clone(estimator).set_params(m=2, draws=2, tune=0)
    check(estimator)


@pytest.mark.slow
def test_a_search_over_a_pipeline(shallow_nuts):
    pipeline = make_pipeline(StandardScaler(), GibbsRegressor(**SHORT))
    grid = {"gibbsregressor__monotone": [{1: -1}, {1: 1}]}
    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(X, pd.Series(y))
    assert search.best_params_ == {"gibbsregressor__monotone": {1: 1}}
    assert search.best_score_ > 0.8


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.slow
def test_the_number_of_jobs_does_not_change_the_result():
    fits = [GibbsRegressor(**SHORT | {"chains": 2}, n_jobs=n).fit(X, y) for n in (None, 2)]
    np.testing.assert_array_equal(*(fit.predict(X) for fit in fits))


def test_selecting_from_the_model():
    selector = SelectFromModel(GibbsRegressor(**SHORT | {"draws": 50}), threshold=0.5)
    pipeline = make_pipeline(selector, LinearRegression()).fit(X, y)
    assert selector.get_feature_names_out().tolist() == ["b"]
    assert selector.estimator_.get_support(indices=True).tolist() == [1]
    assert pipeline.score(X, y) > 0.8


IN_A_FRESH_PROCESS = """
import sys, joblib
X, regressor, causal = joblib.load(sys.argv[1])
names = [rv.name for rv in regressor.model_.free_RVs]
joblib.dump((regressor.predict_interval(X), causal.effect(X), names), sys.argv[1])
"""


@pytest.mark.slow
def test_a_pickle_predicts_the_same_in_a_fresh_process(tmp_path):
    table = X.assign(site=["north", "south", "west"] * 30)
    regressor = GibbsRegressor(**SHORT | {"tune": 3}, group="site").fit(table, y, np.arange(90) % 3)
    causal = GibbsCausal(draws=5, tune=5, chains=1).fit(table, y, np.arange(90) % 2)
    joblib.dump((table, regressor, causal), path := tmp_path / "fit.joblib")
    subprocess.run([sys.executable, "-c", IN_A_FRESH_PROCESS, path], check=True)
    interval, effect, names = joblib.load(path)
    np.testing.assert_array_equal(interval, regressor.predict_interval(table))
    np.testing.assert_array_equal(effect, causal.effect(table))
    assert names == [rv.name for rv in regressor.model_.free_RVs]


GRADES = pd.Series(pd.cut(y, [-np.inf, 1, 2, np.inf], labels=["low", "middle", "high"]))
IS_HIGH = pd.Series(pd.cut(y, [-np.inf, 1.5, np.inf], labels=["low", "high"]))
RISING = SHORT | {"monotone": {"b": 1}}
TOOLS = {
    "cross_val_predict": lambda e, y: cross_val_predict(e, X, y, cv=2, method="predict_proba"),
    "voting": lambda e, y: VotingClassifier([("e", e)], voting="soft").fit(X, y).predict_proba(X),
}


@pytest.mark.parametrize("tool", TOOLS)
@pytest.mark.parametrize(
    ("ordered", "labels"),
    [(None, IS_HIGH), (True, GRADES), (["low", "middle", "high"], GRADES.astype(str))],
    ids=["two classes", "a categorical", "a list"],
)
def test_an_order_of_classes_survives_a_tool_that_recodes_them(tool, ordered, labels, shallow_nuts):
    high, low = TOOLS[tool](GibbsClassifier(ordered=ordered, **RISING), labels).T[:2]
    assert np.corrcoef(X["b"], high)[0, 1] > 0.7
    assert np.corrcoef(X["b"], low)[0, 1] < -0.7


def test_plain_labels_keep_their_sorted_order_there_and_a_lost_order_is_refused():
    chances = TOOLS["cross_val_predict"](GibbsClassifier(**RISING), y > 1.5)
    assert np.corrcoef(X["b"], chances[:, 1])[0, 1] > 0.7
    with pytest.raises(ValueError, match="order of the classes is not known"):
        TOOLS["voting"](GibbsClassifier(ordered=True, **SHORT), GRADES.astype(str))
    options = {"cv": 2, "method": "predict_proba", "n_jobs": 2}
    with joblib.parallel_config("threading"):
        with pytest.raises(ValueError, match="order of the classes is not known"):
            cross_val_predict(GibbsClassifier(**RISING), X, IS_HIGH, **options)
        listed = GibbsClassifier(ordered=["low", "high"], **RISING)
        assert (
            np.corrcoef(X["b"], cross_val_predict(listed, X, IS_HIGH, **options)[:, 0])[0, 1] > 0.7
        )


def test_a_pipeline_may_make_up_an_index():
    pipeline = make_pipeline(StandardScaler(), GibbsRegressor(family="normal", **SHORT))
    pipeline.set_output(transform="pandas")
    scores = cross_val_score(pipeline, X.to_numpy(), pd.Series(y), cv=2, error_score="raise")
    assert scores.min() > 0.8


@pytest.mark.parametrize("backend", ["threading", "loky"])
@pytest.mark.slow_but("threading")
def test_fits_in_joblibs_workers_are_those_of_a_loop(backend, monkeypatch):
    monkeypatch.setenv("PYTENSOR_FLAGS", f"{os.getenv('PYTENSOR_FLAGS', '')},mode=FAST_COMPILE")
    estimator, mode = GibbsRegressor(family="normal", **SHORT | {"chains": 2}), pytensor.config.mode
    expected = cross_val_predict(estimator, X, y, cv=3)
    with joblib.parallel_config(backend):
        found = cross_val_predict(estimator.set_params(n_jobs=2), X, y, cv=3, n_jobs=2)
    np.testing.assert_array_equal(found, expected)
    assert pytensor.config.mode is mode


@pytest.mark.slow
def test_the_rest_of_the_package_imports_without_scikit_learn():
    code = "import sys; sys.modules['sklearn'] = None; from pymc_gibbsprior import *; print(1)"
    command = [sys.executable, "-c", f"{code}; import pymc_gibbsprior.estimators"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.stdout == "1\n"
    assert result.stderr.endswith("pip install scikit-learn\n")
