"""Each family finds a known truth in odd units, and predicts as its PyMC model does."""

import re

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
import xarray as xr
from helpers import messages
from own_family import Gamma
from scipy import special, stats
from sklearn.exceptions import ConvergenceWarning

import pymc_gibbsprior as pgp
from pymc_gibbsprior.estimators import (
    GibbsCausal,
    GibbsClassifier,
    GibbsRegressor,
    _families,
    _regression,
)
from pymc_gibbsprior.estimators._groups import even_levels
from pymc_gibbsprior.estimators._problems import advice_for

pytestmark = pytest.mark.filterwarnings("ignore:The chains disagree")

SHORT = {"m": 20, "draws": 200, "tune": 150, "chains": 1, "random_state": 0}
N = 600


def table(seed, n=N):
    """Return X, f and a generator. Only `income` and `site` matter."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"income": 1e5 * rng.random(n), "noise": rng.normal(size=n)})
    X = X.assign(site=rng.choice(["north", "south"], n), years=rng.uniform(1e3, 5e3, n))
    return X, np.asarray(2 * X["income"] / 1e5 + (X["site"] == "south") - 1.5), rng


TRUTHS = {  # the distribution of y, given f and the years
    "normal": lambda f, years: stats.norm(5e6 + 1e4 * f, 5e3),
    "auto": lambda f, years: stats.lognorm(0.4, loc=-3e-4, scale=1e-3 * np.exp(f)),
    "heteroscedastic": lambda f, years: stats.norm(100 * f, years / 60),
    "student_t": lambda f, years: stats.t(3, 1e-4 * f, 3e-5),
    "poisson": lambda f, years: stats.poisson(years * np.exp(f - 4)),
    "negative_binomial": lambda f, years: stats.nbinom(4, 1 / (1 + years * np.exp(f - 4) / 4)),
}


@pytest.mark.compiled
@pytest.mark.slow
@pytest.mark.parametrize("family", TRUTHS)
def test_a_regression_finds_the_truth(family):
    X, f, rng = table(0)
    y = TRUTHS[family](f, X["years"]).rvs(random_state=rng)
    exposure = "years" if family in ("poisson", "negative_binomial") else None
    fit = GibbsRegressor(family=family, exposure=exposure, **SHORT).fit(X, y)
    assert fit.get_support().tolist() == [True, False, True, False]

    def expected(f, years):
        return TRUTHS[family](f, years).mean()

    new, new_f, _ = table(1, 200)
    target = expected(new_f, new["years"])
    assert np.std(fit.predict(new) - target) < 0.2 * target.std()
    assert np.abs(np.mean(fit.predict(new) - target)) < 0.1 * target.std()
    truth, (low, high) = TRUTHS[family](new_f, new["years"]), fit.predict_interval(new, 0.8).T
    assert np.mean(truth.cdf(high) - truth.cdf(low - bool(exposure))) == pytest.approx(
        0.8, abs=0.05
    )
    in_north = f - (X["site"] == "south")
    change = np.mean(expected(in_north + 1, X["years"]) - expected(in_north, X["years"]))
    site = fit.summary()["effects"].loc["site"]
    assert abs(site["mean"] - change) < site["high"] - site["low"] < 0.4 * change
    assert fit.score(X, y) > 0.4


@pytest.mark.slow
def test_the_default_family_has_honest_intervals_for_overdispersed_counts():
    (X, f, rng), (new, new_f, _) = table(0), table(1, 200)
    # With 200 draws, the least coverage has a Monte Carlo error of about 0.01.
    fit = GibbsRegressor(**SHORT | {"draws": 1500}).fit(
        X, stats.nbinom(2, 1 / (1 + 2 * np.exp(f))).rvs(random_state=rng)
    )
    truth, (low, high) = stats.nbinom(2, 1 / (1 + 2 * np.exp(new_f))), fit.predict_interval(new).T
    coverage = pd.Series(truth.cdf(high) - truth.cdf(np.ceil(low) - 1))
    assert coverage.groupby(pd.qcut(new_f, 4), observed=True).mean().min() > 0.85
    assert np.mean(high - low) < 1.15 * np.mean(truth.ppf(0.95) - truth.ppf(0.05))
    assert np.std(fit.predict(new) - truth.mean()) < 0.2 * truth.mean().std()
    assert fit.get_support().tolist() == [True, False, True, False]
    summary = fit.summary()
    assert "Its ties at 0" in summary.captions["noise"]
    assert summary["noise"]["mean"].is_monotonic_increasing


@pytest.mark.compiled
@pytest.mark.slow
def test_sampling_weights_select_no_noise():
    X, f, rng = table(0)
    with pytest.warns(UserWarning, match="so uneven"):
        fit = GibbsRegressor(**SHORT).fit(X, rng.normal(f), 100 * rng.lognormal(size=N))
    assert fit.get_support().tolist() == [True, False, True, False]


@pytest.mark.compiled
@pytest.mark.slow
def test_counts_in_the_billions_are_fitted():
    X, f, rng = table(0)
    mean = 1e10 * np.exp(f)
    fit = GibbsRegressor(family="negative_binomial", **SHORT)
    fit.fit(X, rng.poisson(mean * rng.gamma(5, 0.2, N)))
    assert np.abs(np.log(fit.predict(X) / mean)).mean() < 0.1


ORDER = ["low", "middle", "high"]
CHANCES = {
    "binary": lambda f: special.expit(np.outer(f, [-2, 2])),
    "ordinal": lambda f: np.diff(special.expit([-np.inf, -1, 1, np.inf] - 2 * f[:, None])),
    "softmax": lambda f: special.softmax(np.outer(f, [2, -2, 0]), axis=1),
}


@pytest.mark.compiled
@pytest.mark.slow
@pytest.mark.parametrize("family", CHANCES)
def test_a_classifier_finds_the_truth(family):
    X, f, rng = table(0)
    places = rng.multinomial(1, CHANCES[family](f)).argmax(axis=1)
    y = pd.Categorical.from_codes(places, ORDER, ordered=family == "ordinal")
    fit = GibbsClassifier(**SHORT).fit(X, y)
    new, new_f, _ = table(1, 200)
    truth = pd.DataFrame(CHANCES[family](new_f), columns=ORDER[: places.max() + 1])
    assert fit.classes_.tolist() == sorted(truth)
    assert np.abs(fit.predict_proba(new) - truth[fit.classes_]).to_numpy().mean() < 0.05
    assert np.mean(fit.predict(new) == truth.idxmax(axis=1)) > 0.8
    assert fit.get_support().tolist() == [True, False, True, False]
    summary = fit.summary()
    assert len(summary["effects"]) == (12 if family == "softmax" else 4)
    true_share = 4 * f.var() / (4 * f.var() + np.pi**2 / (6 if family == "softmax" else 3))
    assert summary["variance"].loc["f", "mean"] == pytest.approx(true_share, abs=0.1)


@pytest.mark.parametrize(
    ("family", "parameters"),
    [
        (_families.Normal(), {"sigma": 2.0}),
        (_families.StudentT(), {"sigma": 2.0, "nu": 3.0}),
        (_families.Poisson(), {}),
        (_families.NegativeBinomial(), {"dispersion": 0.7}),
    ],
)
def test_quantiles_are_those_of_the_likelihood(family, parameters):
    levels = xr.DataArray([0.05, 0.5, 0.9])
    quantiles = family.simulate(levels, xr.DataArray(3.0), **parameters).to_numpy()
    dist = family.dist(3.0, **parameters)
    below, up_to = (np.exp(pm.logcdf(dist, quantiles - gap).eval()) for gap in (1, 0))
    if isinstance(family, _families.Poisson):
        assert ((below < levels) & (levels <= up_to)).all()
    else:
        np.testing.assert_allclose(up_to, levels)


def test_levels_are_even_for_each_entry_and_differ_between_them():
    levels = even_levels(xr.DataArray(np.zeros((3, 2, 50)), dims=("x", "chain", "draw")), 0)
    flat = levels.to_numpy().reshape(100, 3)
    np.testing.assert_allclose(np.sort(flat, axis=0).T, [np.linspace(0.005, 0.995, 100)] * 3)
    assert np.abs(np.corrcoef(flat.T) - np.eye(3)).max() < 0.4


@pytest.fixture(scope="module")
def grouped():
    """Return a fit with 30 schools that are crossed with 12 raters, and the truth."""
    X, f, rng = table(0)
    X = X.assign(school=[f"school {i % 30}" for i in range(N)], rater=rng.integers(12, size=N))
    schools, raters = rng.normal(0, 600, 30), rng.normal(0, 300, 12)
    y = rng.normal(1000 * f + np.tile(schools, N // 30) + raters[X["rater"]], 400)
    with pytensor.config.change_flags(mode="NUMBA"):
        estimator = GibbsRegressor(group=["school", "rater"], **SHORT | {"draws": 600})
        return estimator.fit(X, pd.Series(y, name="score")), X, f, schools, raters


@pytest.mark.slow
class TestGroups:
    def test_the_variance_is_split_as_it_was_made(self, grouped):
        fit, _, f, schools, raters = grouped
        made = np.array([1e6 * f.var(), schools.var(), raters.var(), 400**2])
        shares = fit.summary()["variance"]
        assert shares.index.tolist() == ["f", "group school", "group rater", "rows"]
        assert (np.abs(shares["mean"] - made / made.sum()) < shares["high"] - shares["low"]).all()
        assert fit.get_support().tolist() == [True, False, True, False, False, False]

    def test_a_known_group_gets_its_effect(self, grouped):
        fit, X, _, schools, _ = grouped
        rows = X.iloc[[0] * 30].assign(school=[f" school {i}" for i in range(30)])
        assert np.std(fit.predict(rows) - schools) < 2 * 400 / np.sqrt(N / 30)

    def test_intervals_match_draws_that_are_made_by_hand(self, grouped):
        fit, X, *_ = grouped
        rows = X.iloc[[0] * 3].assign(school=["school 0", "another", None], rater=[3, 3, 99])
        draws, rng = fit.idata_.posterior.isel(chain=0), np.random.default_rng(0)
        known = draws["group_effect"].sel(group=["school = school 0", "rater = 3"]).to_numpy().T
        new = rng.normal(0, draws["group_sd"].to_numpy().T[:, None], (2, 100, 600))
        effects = [known.sum(axis=0) + 0 * new[0], new[0] + known[1], new.sum(axis=0)]
        y = rng.normal(
            pgp.predict(fit.idata_, rows).to_numpy().T.swapaxes(1, 2) + effects, draws["sigma"]
        )
        error = 2.1 * y.std(axis=(1, 2)) / np.sqrt(600)  # of a 5% quantile, from 600 draws
        gaps = fit.predict_interval(rows) - np.quantile(y, [0.05, 0.95], axis=(1, 2)).T
        assert (np.abs(gaps) < 4 * error[:, None]).all()
        np.testing.assert_array_equal(
            fit.predict_interval(rows[1:]), fit.predict_interval(rows)[1:]
        )

    def test_labels_of_another_type_are_not_taken_for_new_groups(self, grouped):
        fit, X, *_ = grouped
        with pytest.raises(ValueError, match="'rater' was fitted with labels such as"):
            fit.predict(X.astype({"rater": str}))

    def test_the_outcome_names_the_axis(self, grouped):
        fit, X, *_ = grouped
        plot = pgp.plot_partial_dependence(fit.idata_, X, "site")
        assert plot.viz["figure"].item().axes[0].get_ylabel() == "expected score"


@pytest.mark.filterwarnings("ignore:Folds? .* did not converge")
@pytest.mark.slow
def test_the_model_and_the_trace_are_open_to_the_other_functions():
    X, f, rng = table(0, 60)
    fit = GibbsRegressor(**SHORT | {"draws": 20, "tune": 20})
    fit.fit(X, rng.normal(f), 1 + np.arange(60) % 2)
    before = fit.predict(X)
    fit.idata_ = pgp.extend(fit.idata_, fit.model_, draws=10, progressbar=False)
    assert not np.array_equal(fit.predict(X), before)
    assert az.summary(fit.idata_, var_names="~mu_forest")["mean"].notna().all()
    options = {"draws": 10, "tune": 10, "chains": 1, "progressbar": False}
    assert np.isfinite(pgp.kfold(fit.idata_, fit.model_, k=2, **options).elpd)
    drawn = pm.sample_posterior_predictive(fit.idata_, model=fit.model_, progressbar=False)
    assert drawn.posterior_predictive["y"].shape == (1, 30, 60)


def test_new_rows_go_by_name_and_a_failed_fit_keeps_the_last_one():
    X, f, rng = table(0, 60)
    fit = GibbsRegressor(**SHORT | {"draws": 5, "tune": 5}).fit(X, rng.normal(f))
    expected = fit.predict(X)
    with pytest.raises(ValueError, match="infinite"):
        fit.fit(X.assign(noise=np.inf, extra=1), f)
    np.testing.assert_array_equal(fit.predict(X.iloc[:, ::-1].assign(extra=1)), expected)
    for row in (X.iloc[0], X.iloc[0].to_dict()):
        np.testing.assert_allclose(fit.predict(row), expected[:1])
    with pytest.raises(ValueError, match="lacks the columns 'site'"):
        fit.predict(X.drop(columns="site"))


TINY = SHORT | {"m": 5, "draws": 20, "tune": 30}


def test_a_data_array_is_matched_by_its_column_names_and_rows_are_paired_in_score():
    X, f, _ = table(0, 60)
    X, y = X.drop(columns="site"), pd.Series(f)
    array = xr.DataArray(X.to_numpy(), {"column": list(X)}, ("row", "column"))
    fit = GibbsRegressor(family="normal", **TINY).fit(array, y)
    np.testing.assert_array_equal(fit.predict(array[:, ::-1]), fit.predict(X))
    assert fit.score(X, y) == pytest.approx(1 - np.mean((fit.predict(X) - f) ** 2) / f.var())
    for arguments in ([y.sort_values()], [y, (y * y).sort_values()]):
        with pytest.raises(ValueError, match="disagrees with the index of X"):
            fit.score(X, *arguments)


@pytest.mark.parametrize(
    "labels",
    [[" <=50K", " >50K"], [False, True], [-1.0, 3.0], pd.interval_range(0, 2).tolist()],
    ids=["with spaces", "booleans", "floats", "intervals"],
)
def test_labels_come_back_as_they_were_given(labels):
    X, _, _ = table(0, 60)
    y = pd.Series(labels).take(1 * (X["site"] == "south")).reset_index(drop=True)
    y = y.astype("category") if isinstance(labels[0], pd.Interval) else y
    fit = GibbsClassifier(**TINY).fit(X, y)
    assert list(map(repr, fit.classes_.tolist())) == list(map(repr, labels))
    assert fit.predict(X).tolist() == y.tolist()
    assert fit.score(X, y) == 1
    with pytest.raises(ValueError, match="disagrees with the index of X"):
        fit.score(X, y.sort_values())


@pytest.mark.compiled
@pytest.mark.slow
def test_a_family_of_the_users_finds_the_truth_with_weights_and_an_exposure():
    (X, f, rng), (new, new_f, _) = table(0), table(1, 200)
    y = rng.gamma(5, 40 * X["years"] * np.exp(f) / 5)
    fit = GibbsRegressor(family=Gamma(), exposure="years", **SHORT).fit(X, y, 2 + np.arange(N) % 2)
    truth = stats.gamma(5, scale=40 * new["years"] * np.exp(new_f) / 5)
    assert fit.get_support().tolist() == [True, False, True, False]
    assert np.abs(np.log(fit.predict(new) / truth.mean())).mean() < 0.08
    low, high = fit.predict_interval(new, 0.8).T
    assert np.mean(truth.cdf(high) - truth.cdf(low)) == pytest.approx(0.8, abs=0.05)
    summary = fit.summary()
    assert list(summary.tables) == ["effects"]
    change = np.mean(40 * X["years"] * np.exp(f - (X["site"] == "south"))) * (np.e - 1)
    assert summary["effects"].loc["site", "mean"] == pytest.approx(change, rel=0.2)


def test_a_prior_that_is_no_dist_is_named():
    class Registered(Gamma):
        def priors(self, unit):
            return {"alpha": pm.Exponential("alpha", 0.1)}

    with pytest.raises(ValueError, match="prior of 'alpha' must be the"):
        GibbsRegressor(family=Registered()).fit(*table(0, 60)[:2])


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({"family": "poisson"}, "pass family='negative_binomial'."),
        ({"family": "normal"}, "pass family='auto'."),
    ],
)
@pytest.mark.slow
def test_a_finding_is_told_once_and_in_terms_of_the_estimator(options, advice):
    X, f, rng = table(0, 300)
    y = rng.poisson(30 * np.exp(f) * rng.gamma(5, 0.2, 300))
    with messages() as others, pytest.warns(ConvergenceWarning) as caught:
        fit = GibbsRegressor(**SHORT | {"draws": 50}, **options).fit(X, y)
    [message] = (str(each.message) for each in caught)
    assert message.startswith("The noise is")
    assert message.endswith(advice)
    assert "pm." not in message
    assert (others, fit.summary().problems[0]) == ([], message)


@pytest.mark.parametrize("estimator", [GibbsRegressor(), GibbsClassifier(), GibbsCausal()])
def test_no_advice_names_an_argument_that_the_estimator_lacks(estimator):
    given = estimator.get_params()
    for advice in advice_for(given | ({"m": 50} if "m" in given else {})).values():
        assert set(re.findall(r"(\w+)=", advice) + re.findall(r"`(\w+)`", advice)) <= {
            *given,
            "monotone",  # which only an estimator that has it is told
            "target_accept",  # which is given as an argument of `pm.sample`
        }


@pytest.mark.compiled
@pytest.mark.slow
def test_slopes_that_vary_by_group_in_odd_units():
    rng, group = np.random.default_rng(0), np.arange(600) % 30
    X = pd.DataFrame(rng.standard_normal((30, 3))[group]).add_prefix("noise")
    X = X.assign(income=rng.normal(5e4, 1e4, 600), group=group)
    slopes = rng.normal(1e-4, 0.7e-4, 30)
    y = rng.normal(rng.normal(size=30)[group] + slopes[group] * (X["income"] - 5e4), 0.5)
    options = {"draws": 200, "tune": 200, "chains": 1, "random_state": 0}
    fit = GibbsRegressor(family="normal", group="group", slopes="income", **options).fit(X, y)
    sd = fit.idata_.posterior["group_sd"].sel(grouping="income by group")
    assert abs(sd.mean() - slopes.std()) < 3 * sd.std() < 0.5e-4
    assert X.columns[fit.get_support()].tolist() == ["income"]
    found = (fit.predict(X.assign(income=6e4)) - fit.predict(X.assign(income=4e4)))[:30] / 2e4
    assert np.std(found - slopes) < 0.3 * slopes.std()
    assert "slope of income by group" in fit.summary()["variance"].index


def test_a_summary_has_the_effect_of_a_column_that_its_sample_of_rows_lacks(monkeypatch):
    monkeypatch.setattr(_regression, "_MOST_ROWS", 20)
    X, f, rng = table(0)
    X["rare"] = 1.0 * (np.arange(N) < 8)
    fit = GibbsRegressor(family="normal", **SHORT).fit(X, rng.normal(f + 5 * X["rare"], 0.3))
    assert not fit._regression._typical_rows()["rare"].any()
    effects = fit.summary()["effects"]
    rare = effects.loc["rare"]
    assert abs(rare["mean"] - 5) < rare["high"] - rare["low"] < 1
    assert effects.loc["income", ["from", "to"]].tolist() == pytest.approx(
        X["income"].quantile([0.25, 0.75])
    )
