"""Features that stand for each other are one finding, and signal that is spread out is no noise."""

import pickle
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from helpers import flat, messages, regression, sample

import pymc_gibbsprior as pgp
from pymc_gibbsprior._posterior.substitutes import _find_sets
from pymc_gibbsprior._posterior.trace import find_ensemble
from pymc_gibbsprior.estimators import GibbsRegressor

pytestmark = pytest.mark.filterwarnings("ignore:The chains disagree")

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.random((150, 4)), columns=["dose", "age", "noise", "other"])
Y = 2 * X["dose"] + 2 * X["age"] + rng.normal(0, 0.5, 150)
NEAR = X.assign(**{f"dose {k}": X["dose"] + rng.normal(0, 0.002, 150) for k in range(6)})
DOSES = {name for name in NEAR if name.startswith("dose")}
SHORT = {"family": "normal", "draws": 300, "tune": 200, "chains": 2, "random_state": 0}


@pytest.fixture(scope="module")
def idata():
    return sample(300, tune=100, model=regression(NEAR, Y, m=20))


def test_near_copies_are_one_finding_that_still_picks_a_column(idata):
    assert pgp.select(idata, groups=None) == ["age"]
    [dose] = (each for each in pgp.select(idata) if each != "age")
    assert set(pickle.loads(pickle.dumps(dose)).members) <= DOSES
    assert len(dose.members) > 4
    assert repr(dose).startswith(f"'{dose}' (or 'dose")
    assert NEAR[pgp.select(idata)].shape == (150, 2)
    table = pgp.inclusion(idata, groups="auto")
    assert table.loc[dose, "members"] == dose.members
    assert table.loc[dose, "relevance"] > 0.9


@pytest.mark.parametrize(("second", "n_sets"), [(0.7, 1), (1.0, 2)])
def test_the_rest_of_a_findings_copies_are_a_second_finding_only_if_that_is_sure(
    idata, second, n_sets
):
    fitted, turn = find_ensemble(idata, None), np.arange(100)
    flags = [turn % 2 == k for k in range(2)]
    flags += [(turn % 5 == k) & (turn < 100 * second) for k in range(5)]
    used = pd.Index(sorted(DOSES))
    own = SimpleNamespace(
        draws=np.transpose(flags)[None], used=used, mean=pd.Series(np.mean(flags, axis=1), used)
    )
    assert len(_find_sets(fitted, fitted.read(NEAR)[0], own, 0.5)) == n_sets


def test_a_named_set_counts_in_a_draw_if_any_member_does(idata):
    groups = {"two": ["dose 1", "dose 2"]}
    table, plain = pgp.inclusion(idata, groups=groups), pgp.inclusion(idata)
    is_used = flat(pgp.split_counts(idata).sel(feature=groups["two"])).any(axis=1)
    assert table.loc["two", "prob"] == pytest.approx(is_used.mean())
    assert np.isnan(table.loc["two", "bayes_factor"])
    pd.testing.assert_series_equal(table.loc["age", plain.columns].astype(float), plain.loc["age"])
    assert set(pgp.select(idata, groups={"doses": list(DOSES)})) == {"age", "doses"}
    with pytest.raises(ValueError, match="must be 'auto', None, or a dict"):
        pgp.select(idata, groups=["dose"])


def test_new_rows_in_the_trace_do_not_make_copies(idata):
    data = idata["constant_data"].to_dataset()
    few = data.isel({data["mu_X"].dims[0]: slice(2)})  # as a predictive draw may leave them
    changed = idata.copy()
    changed["constant_data"] = few
    assert [type(each) for each in pgp.select(changed)] == [str]


def test_the_rows_are_found_in_a_container_of_the_users():
    with pm.Model():
        pm.Data("decoy", NEAR.to_numpy()[::-1, ::-1])
        mu = pgp.GibbsBART("mu", pm.Data("rows", NEAR.to_numpy()), m=20)
        pm.Normal("y", mu, 0.5, observed=Y)
        selected = pgp.select(sample(200, tune=100))
    [members] = (each.members for each in selected if each != 1)
    assert set(members) <= {0, *range(4, 10)}


def test_exact_copies_are_named_before_sampling():
    kinds = pd.Series(rng.choice(list("abc"), 150))
    table = X.assign(
        inverse=1 / X["dose"],
        almost=X["age"].mask(X.index == 7, 2.0),
        kind=kinds,
        code=kinds.map({"a": "z", "b": "x", "c": "y"}),
        one=1,
        two=2,
    )
    with pm.Model(), messages() as said:
        pgp.GibbsBART("mu", table)
        pgp.GibbsBART("grouped", table, groups={"g": ["dose", "inverse"]}, split_prior={"code": 0})
    [message] = (text for text in said if "copies" in text)
    assert "'dose', 'inverse'; 'kind', 'code'. " in message


@pytest.mark.slow
def test_a_summary_moves_a_set_as_a_whole_and_prints_only_what_it_found():
    table = X.assign(**{f"copy {k}": (-10) ** k * X["dose"] for k in range(1, 8)})
    with pytest.warns(UserWarning, match="are copies"):
        fit = GibbsRegressor(**SHORT).fit(table, Y + 8 * (X["dose"] - 0.5) * (X["age"] - 0.5))
    summary = fit.summary(0.99)
    [first] = summary["substitutes"].index
    assert set(table.columns[fit.get_support()]) == {"age", first}
    row = summary["effects"].loc[first]
    rise = np.sign(table[first].sum()) * np.ptp(X["dose"].quantile([0.25, 0.75]))
    assert row["low"] < rise * (2 + 8 * (X["age"].mean() - 0.5)) < row["high"]
    assert [set(pair) for pair in summary["pairs"].index] == [{"age", first}]
    assert "noise" in summary["effects"].index
    assert "\nnoise" not in str(summary)
    assert "spread" not in summary.tables
    assert all(repr(name) in str(summary) for name in table.columns if name.startswith("copy"))
    assert max(map(len, str(summary).splitlines())) <= 100


@pytest.mark.slow
@pytest.mark.parametrize("has_signal", [True, False])
def test_signal_that_no_set_holds_is_told_from_noise(has_signal):
    """Each of 300 genes is a poor measure of one cause."""
    rng = np.random.default_rng(1)
    cause = rng.normal(size=60)
    genes = pd.DataFrame(cause[:, None] + 1.5 * rng.normal(size=(60, 300))).add_prefix("gene ")
    fit = GibbsRegressor(**SHORT).fit(genes, rng.normal(has_signal * cause))
    with messages() as said:
        selected = pgp.select(fit.idata_)
    assert ("There is" in str(fit.summary())) == has_signal
    assert any("there is signal" in text for text in said) == (has_signal and not selected)


@pytest.mark.slow
def test_a_summary_has_the_commonest_levels_of_a_column():
    place = np.r_[np.arange(60), np.repeat([7, 50, 59], 30)]
    table = X[["dose"]].assign(place=pd.Categorical(place))
    fit = GibbsRegressor(**SHORT | {"draws": 20, "tune": 20}).fit(table, Y + place % 2)
    levels = fit.summary()["effects"].loc["place", "to"]
    assert len(levels) == 19
    assert {7, 50, 59} <= set(levels)
