"""The estimators keep scikit-learn's conventions, and work in its tools."""

import ast
import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.feature_selection import SelectFromModel
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import pymc_gibbsprior as pgp
from pymc_gibbsprior import estimators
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
    xfail_strict=True,
)
def test_the_checks_of_scikit_learn(estimator, check):
    check(estimator)


@pytest.mark.slow
def test_a_search_over_a_pipeline():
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


def test_they_use_public_names_alone():
    for path in Path(estimators.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom):
                assert node.level < 2, path
                assert not (node.module or "").startswith("pymc_gibbsprior"), path
            elif isinstance(node, ast.Attribute) and getattr(node.value, "id", "") == "pgp":
                assert node.attr in pgp.__all__, path


@pytest.mark.slow
def test_the_rest_of_the_package_imports_without_scikit_learn():
    code = "import sys; sys.modules['sklearn'] = None; from pymc_gibbsprior import *; print(1)"
    command = [sys.executable, "-c", f"{code}; import pymc_gibbsprior.estimators"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.stdout == "1\n"
    assert result.stderr.endswith("pip install scikit-learn\n")
