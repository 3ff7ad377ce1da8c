"""A survival analysis, from the y that users have to their figures."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import integrate
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline

import pymc_gibbsprior as pgp
from pymc_gibbsprior._data.columns import Rows
from pymc_gibbsprior._data.times import Times
from pymc_gibbsprior.estimators import GibbsRegressor
from pymc_gibbsprior.estimators._survival_methods import concordance
from pymc_gibbsprior.estimators._times import read_times

pytestmark = pytest.mark.filterwarnings("ignore:The chains disagree")

SHORT = {"family": "survival", "draws": 200, "tune": 200, "chains": 2, "random_state": 0}
INF = np.inf
TIME, EVENT = np.array([5.0, 3, 8, 2, 9]), np.array([True, False, True, True, False])
ENTRY, ZERO = np.array([1.0, 0, 1, 0, 0]), np.zeros(5)
RIGHT = Times(TIME, np.where(EVENT, TIME, INF), ZERO)
LATE = RIGHT._replace(entry=ENTRY)
LOWER, UPPER = np.array([5.0, 3, 0, 2, 4]), np.array([5, INF, 8, 6, INF])
BOUNDS = Times(LOWER, UPPER, ZERO)
FORMS = {
    "an array": (np.c_[TIME, EVENT], RIGHT),
    "scikit-survival": (np.rec.fromarrays([EVENT, TIME], names="cens,t"), RIGHT),
    "lifelines": ({"E": 1 * EVENT, "T": TIME}, RIGHT),
    "entry": (np.c_[EVENT, TIME, 1.5 * ENTRY], RIGHT._replace(entry=1.5 * ENTRY)),
    "an entry of 0 or 1": (np.rec.fromarrays([EVENT, TIME, ENTRY], names="d,stop,start"), LATE),
    "no late entry": (np.c_[TIME, EVENT, ZERO], RIGHT),
    "bounds with no names": (np.c_[UPPER, LOWER], BOUNDS),
    "lifelines' bounds": (
        {"lower_bound": LOWER, "upper_bound": UPPER, "E": LOWER == UPPER},
        BOUNDS,
    ),
    "R's bounds": ({"left": [5, 3, None, 2, 4], "right": [5, None, 8, 6, None]}, BOUNDS),
    "bounds and entry": (
        {"entry": ENTRY, "lower": LOWER, "upper": UPPER},
        BOUNDS._replace(entry=ENTRY),
    ),
}
REFUSED = {
    "y has 1 column. For survival, y takes one of these forms": TIME,
    "No column of y says .* 'status', with .*- Late entry": {"t": TIME, "status": [0, 1, 2, 2, 0]},
    "No column of y says": np.c_[TIME - 1, TIME + 1],
    "pass event == 2 or event == 1": np.c_[TIME, EVENT + 1],
    "event == 'dead'": {"time": TIME, "status": np.where(EVENT, "dead", "alive")},
    "column 1 of y is missing in 1": np.c_[TIME, np.r_[np.nan, EVENT[1:]]],
    "may mark the rows without an event": {"time": TIME, "censored": ~EVENT},
    "A time is negative": np.c_[TIME - 4, EVENT],
    "not after the entry in 1 of 5": np.c_[TIME, [1, 4, 2, 1, 1], EVENT],
    "Both bounds are missing": {"lower": [None, *LOWER[1:]], "upper": [None, *UPPER[1:]]},
    "'id', which does not follow": {"lower": LOWER, "upper": UPPER, "id": range(5)},
}


def read(y):
    return read_times(y, Rows(pd.RangeIndex(5), False))


@pytest.mark.parametrize("form", FORMS)
def test_y_may_come_in_any_of_its_forms(form):
    np.testing.assert_array_equal(read(FORMS[form][0]), FORMS[form][1])


@pytest.mark.parametrize("message", REFUSED)
def test_any_other_y_is_refused(message):
    with pytest.raises(ValueError, match=f"(?s){message}"):
        read(REFUSED[message])


def test_concordance_counts_only_the_pairs_that_were_at_risk_together():
    predicted = np.array([4.0, 9, 3, 1, 7])
    assert concordance(predicted, RIGHT, np.ones(5)) == pytest.approx(6 / 7)
    assert concordance(predicted, RIGHT._replace(entry=np.array([0, 0, 6, 0, 0])), np.ones(5)) == 1


def test_only_a_survival_fit_has_curves():
    assert not hasattr(GibbsRegressor(), "predict_survival_function")


def truth(X, hours):
    """The arms' curves cross. Some of the young are cured."""
    shape = np.where(X[["arm"]] == "surgery", 0.6, 2.0)
    cured = 0.3 * (X[["age"]].to_numpy() < 50)
    return cured + (1 - cured) * np.exp(-((np.asarray(hours) / 2e4) ** shape))


def study(seed, n=600):
    """Return X, and each row's time, which is 2e5 for the cured."""
    rng, grid = np.random.default_rng(seed), np.geomspace(1e-3, 2e5, 2000)
    arm = rng.choice(["drug", "surgery"], n)
    X = pd.DataFrame({"arm": arm, "age": rng.uniform(30, 70, n), "noise": rng.random(n)})
    hours = grid[(truth(X, grid)[:, :-1] > rng.random((n, 1))).sum(axis=1)]
    return X, hours, rng


@pytest.fixture(scope="module")
def fitted():
    X, hours, rng = study(0)
    leaves = rng.uniform(2e4, 1e5, len(X))
    y = pd.DataFrame({"time": np.minimum(hours, leaves), "event": hours <= leaves})
    return GibbsRegressor(**SHORT).fit(X, y), X, y


def assert_curves_are_right(fit, start=0.0):
    new, times = study(1, 200)[0], [8e3, 1.5e4, 2.5e4, 5e4]
    mean, low, high = fit.predict_survival(new, times, prob=0.95)
    expected = truth(new, times) / truth(new, start)
    assert np.mean((low < expected) & (expected < high)) > 0.75
    assert np.abs(mean - expected).mean() < 0.05
    assert fit.get_support().tolist() == [True, True, False]


@pytest.mark.slow
def test_curves_level_off_and_cross_and_the_summary_says_so(fitted):
    fit, X, _ = fitted
    assert_curves_are_right(fit)
    summary, grid = fit.summary(0.99, time=1e4), np.linspace(0, 1e4, 500)
    assert summary.is_reliable
    crossing = summary["crossing"]["probability"]
    assert crossing["any feature"] >= crossing["arm"] > 0.9 > 0.1 > crossing["noise"]
    gap = (truth(X.assign(arm="surgery"), grid) - truth(X.assign(arm="drug"), grid)).mean(axis=0)
    for name, change in (("survival", gap[-1]), ("effects", integrate.trapezoid(gap, grid))):
        row = summary[name].loc["arm"]
        assert row["low"] < change < row["high"] < 0
    assert pgp.select(fit.idata_)[0] == "age"  # which needs no name of an ensemble


@pytest.mark.slow
def test_predictions_stay_within_the_follow_up_or_say_so(fitted):
    fit, X, y = fitted
    end, few = y["time"].max(), X.head(30)
    grid = np.linspace(0, end, 1000)
    curves = pickle.loads(pickle.dumps(fit)).predict_survival(few, grid)
    np.testing.assert_allclose(fit.predict(few), integrate.trapezoid(curves, grid), rtol=0.01)
    np.testing.assert_allclose(fit.predict_survival(few, grid, average=True)[0], curves.mean(0))
    later = fit.predict_survival(few, grid[[50, 300]], given=grid[100])
    np.testing.assert_allclose(later.T, [np.ones(30), curves[:, 300] / curves[:, 100]], atol=0.01)
    low, high = fit.predict_interval(few, 0.6).T
    np.testing.assert_array_equal(np.isinf(high), few["age"] < 50)
    np.testing.assert_allclose(np.diag(fit.predict_survival(few, low)), 0.8, atol=0.02)
    with pytest.warns(UserWarning, match="is extrapolated"):
        fit.predict_survival(few, 2 * end)
    with pytest.raises(ValueError, match="within the follow-up"):
        fit.summary(time=2 * end)
    with pytest.raises(ValueError, match="numbers from 0 up"):
        fit.predict_survival(few, [np.nan])


@pytest.mark.slow
@pytest.mark.parametrize("design", ["late entry", "visits", "weights"])
def test_other_designs_give_the_same_curves(design):
    X, hours, rng = study(2, 900)
    y, weights = pd.DataFrame({"time": np.minimum(hours, 8e4), "event": hours < 8e4}), None
    is_kept = np.ones(len(X), bool)
    if design == "late entry":
        y["entry"] = rng.uniform(3e3, 2e4, len(X))
        is_kept = y["entry"] < y["time"]
    elif design == "visits":
        visits = np.c_[0 * hours, rng.uniform(2e3, 1.2e4, (len(X), 10)).cumsum(1), INF + hours]
        last = (visits < hours[:, None]).sum(axis=1, keepdims=True)
        y = pd.DataFrame(
            np.take_along_axis(visits, last + np.array([-1, 0]), 1), columns=["L", "R"]
        )
    else:  # only half of the events were sampled
        is_kept = ~y["event"] | (rng.random(len(X)) < 0.5)
        weights = 1 + y["event"][is_kept]
    fit = GibbsRegressor(**SHORT).fit(X[is_kept], y[is_kept], weights)
    assert_curves_are_right(fit, y["entry"][is_kept].min() if "entry" in y else 0.0)
    assert ("among those who reach" in str(fit.summary()).replace("\n", " ")) == ("entry" in y)
    plt.close(fit.plot_calibration(X[is_kept], y[is_kept]).viz["figure"].item())


@pytest.mark.slow
@pytest.mark.parametrize("columns", [["age", "site"], ["age", "site", "arm"]])
def test_a_monotone_effect_holds_at_every_time_beside_groups(columns, shallow_nuts):
    X, hours, _ = study(3, 200)
    X = X.assign(site=np.arange(200) % 8)[columns]
    brief = SHORT | {"draws": 30, "tune": 100, "monotone": {"age": -1}, "group": "site"}
    fit = GibbsRegressor(**brief).fit(X, np.c_[np.minimum(hours, 8e4), hours < 8e4])
    curves = fit.predict_survival(X.iloc[[0] * 9].assign(age=range(30, 71, 5)), [1, 1e3, 7e4])
    assert (np.diff(curves, axis=0) <= 1e-12).all()
    assert fit.summary()["crossing"]["probability"]["age"] == 0


@pytest.mark.slow
def test_the_figures_show_the_fit_and_the_data(fitted):
    fit, X, y = fitted
    axis = fit.plot_survival("arm").viz["plot"]["survival"].item()
    drug, _, steps = axis.lines[:3]
    expected = fit.predict_survival(X.assign(arm="drug"), drug.get_xdata(), average=True)[0]
    np.testing.assert_allclose(drug.get_ydata(), expected, atol=0.003)
    assert np.abs(np.interp(steps.get_xdata(), *drug.get_data()) - steps.get_ydata()).max() < 0.08
    assert axis.texts[0].get_text() == str((X["arm"] == "drug").sum())
    axis = fit.plot_calibration(X, y, 3e4, bins=4).viz["plot"]["calibration"].item()
    predicted, seen = axis.collections[-1].get_offsets().T
    assert len(seen) == 4
    assert np.ptp(seen) > 0.3
    np.testing.assert_allclose(seen, predicted, atol=0.1)
    profiles = pd.DataFrame({"age": [40.0, 60.0]}, ["$young$", "old"])
    for backend in ("plotly", "bokeh"):
        fit.plot_survival(profiles, given=1e4, backend=backend)
    with pytest.raises(ValueError, match="600 curves"):
        fit.plot_survival("age")
    plt.close("all")


@pytest.mark.slow
def test_scikit_survivals_scorers_take_it_in_cross_validation(fitted):
    """Its concordance wants a risk, which `_tools.is_asked_for_risk` sees on the call stack."""
    metrics = pytest.importorskip("sksurv.metrics")
    fit, X, y = fitted
    y = y[["event", "time"]].to_records(index=False)
    expected = metrics.concordance_index_censored(y["event"], y["time"], -fit.predict(X))[0]
    assert fit.score(X, y) == pytest.approx(expected)
    brief = make_pipeline(GibbsRegressor(**SHORT | {"draws": 30, "tune": 60, "chains": 1}))
    scorers = [
        metrics.as_cumulative_dynamic_auc_scorer(brief, times=[5e4]),
        metrics.as_integrated_brier_score_scorer(brief, times=np.linspace(1e3, 5e4, 9)),
    ]
    auc, brier = (cross_val_score(each, X, y, cv=KFold(2)).mean() for each in scorers)
    assert auc > 0.65
    assert -0.2 < brier < -0.1
