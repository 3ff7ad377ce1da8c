"""Shares of variance, Shapley values and credible sets, against closed forms and brute force."""

import itertools
import math

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from helpers import EVERY_LEARNER, fit, flat, sample
from scipy import special, stats

import pymc_gibbsprior as pgp
from pymc_gibbsprior._posterior.credible_sets import _as_bits, _disjoint_sets
from pymc_gibbsprior._posterior.effects import shapley, shares

pytestmark = pytest.mark.filterwarnings("ignore:The chains disagree")

_rng = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "x": np.where(np.arange(18) % 6 == 0, np.nan, _rng.random(18)),
        "kind": list("abc") * 6,
        "day": pd.date_range("2024-01-01", periods=18),
        "z": _rng.normal(size=18),
        "w": _rng.random(18),
    }
)
FEATURES = {"x": ["x"], "kind": ["kind"], "day": ["day"], "zw": ["z", "w"]}


@pytest.fixture(scope="module", params=EVERY_LEARNER)
def deep(request):
    options = {"prior": pgp.GibbsPrior.uniform(), "groups": {"zw": ["z", "w"]}}
    with pm.Model():
        request.param("mu", TABLE, m=8, beta=0.9, shape=(2, 18), center=[1, 3], **options)
        return sample(3)


def crossed(idata, columns, rows=TABLE):
    """Return f on each row with these columns taken from each other, as (..., rows, donors)."""
    table = rows.iloc[np.repeat(range(len(rows)), 18)].reset_index(drop=True)
    table[columns] = TABLE[columns].iloc[np.tile(range(18), len(rows))].reset_index(drop=True)
    f = flat(pgp.predict(idata, table))
    return f.reshape(*f.shape[:2], len(rows), 18)


@pytest.mark.parametrize("link", [None, special.expit])
def test_shares_equal_their_definition(deep, link):
    respond = link or np.positive
    table = pgp.importance(deep, TABLE, inverse_link=link, groups={"new": ["kind", "zw"]})
    variance = respond(flat(pgp.predict(deep, TABLE))).var(axis=-1)
    for name, columns in {"x": ["x"], "day": ["day"], "new": ["kind", "z", "w"]}.items():
        g = respond(crossed(deep, columns))
        total, main = g.var(-1).mean(-1) / variance, g.mean(-2).var(-1) / variance
        expected = {
            "total": total.mean(0),
            "total_low": np.quantile(total, 0.05, axis=0),
            "total_high": np.quantile(total, 0.95, axis=0),
            "chain_range": np.ptp(total.reshape(2, 3, 2).mean(1), axis=0),
            "main": main.mean(0),
            "main_low": np.quantile(main, 0.05, axis=0),
            "main_high": np.quantile(main, 0.95, axis=0),
        }
        np.testing.assert_allclose(table.xs(name, level=1), pd.DataFrame(expected), atol=1e-9)
    assert table.loc[1, "total"].is_monotonic_decreasing


def test_the_curve_of_the_top_features_equals_its_definition(deep):
    plot = pgp.plot_importance(deep, TABLE, top=4)
    *_, axis = plot.viz["figure"].item().axes
    names = [label.get_text() for label in axis.get_xticklabels()]
    f = flat(pgp.predict(deep, TABLE))
    for k in range(4):
        kept = crossed(deep, [c for name in names[: k + 1] for c in FEATURES[name]]).mean(-2)
        expected = (1 - (f - kept).var(-1) / f.var(-1)).mean(0)
        np.testing.assert_allclose([line.get_ydata()[k] for line in axis.lines], expected)


def ishigami(x):
    """With a = 7 and b = 0.1, on (-pi, pi)."""
    return np.sin(x[:, 0]) * (1 + 0.1 * x[:, 2] ** 4) + 7 * np.sin(x[:, 1]) ** 2


def steps(x):
    return 4.0 * (x[:, 0] > 0) * (x[:, 1] > 0) + 2.0 * (x[:, 2] > 0)


def bilinear(x):
    return x[:, 0] * x[:, 1] / np.pi + x[:, 0] + x[:, 2] / 2


_MAIN = (1 + 0.1 * np.pi**4 / 5) ** 2 / 2
_JOINT = 0.01 * np.pi**8 * 8 / 225
KNOWN = [  # the variances of the three main effects, and of the one interaction with its members
    (EVERY_LEARNER[0], steps, [1, 1, 1], 1, [1, 1, 0]),
    (EVERY_LEARNER[1], bilinear, [1, 0, 1 / 4], 1 / 3, [1, 1, 0]),
    (EVERY_LEARNER[2], ishigami, [_MAIN, 49 / 8, 0], _JOINT, [1, 0, 1]),
]


@pytest.mark.parametrize(("learner", "function", "mains", "joint", "members"), KNOWN)
@pytest.mark.slow
def test_shares_match_sobol_indices_in_closed_form(learner, function, mains, joint, members):
    """The tolerance is for the error of the fit. There are more rows than donors."""
    X = np.pi * (2 * stats.qmc.Sobol(4, rng=0).random(2048) - 1)
    assert len(X) > shares.MOST_DONORS
    idata = fit(X, np.random.default_rng(0).normal(function(X), 0.5), learner, draws=100, m=50)
    main = np.r_[mains, 0] / (sum(mains) + joint)
    total = main + joint * np.r_[members, 0] / (sum(mains) + joint)
    for link in (None, np.negative):
        table = pgp.importance(idata.isel(draw=slice(-10, None)), X, inverse_link=link).sort_index()
        np.testing.assert_allclose(table["main"], main, atol=0.02)
        np.testing.assert_allclose(table["total"], total, atol=0.02)


def test_shapley_values_equal_brute_force(deep):
    rows = TABLE.iloc[[0, 4, 11]]
    worth = {}
    for size in range(5):
        for present in itertools.combinations(FEATURES, size):
            absent = [c for name in FEATURES if name not in present for c in FEATURES[name]]
            worth[frozenset(present)] = crossed(deep, absent, rows).mean(-1)
    values = pgp.contributions(deep, rows, TABLE)
    assert values.dims == ("chain", "draw", "output", "row", "feature")
    assert list(values["row"]) == [0, 4, 11]
    for name in FEATURES:
        expected = 0
        for order in itertools.permutations(FEATURES):
            before = frozenset(order[: order.index(name)])
            expected += (worth[before | {name}] - worth[before]) / math.factorial(4)
        np.testing.assert_allclose(flat(values.sel(feature=name)), expected, atol=1e-10)


def test_bad_arguments_and_limits_are_refused(deep, monkeypatch):
    for groups in (["x"], {"a": ["nothing"]}, {"x": ["kind"]}, {"a": "x", "b": "x"}):
        with pytest.raises(ValueError, match="`groups`"):
            pgp.importance(deep, TABLE, groups=groups)
    with pytest.raises(ValueError, match="two rows"):
        pgp.importance(deep, TABLE[:1])
    with pytest.raises(ValueError, match="`inverse_link` must keep"):
        pgp.importance(deep, TABLE, inverse_link=lambda f: f.sum("output"))
    for arguments in ({"level": 0}, {"min_correlation": 2}):
        with pytest.raises(ValueError, match=next(iter(arguments))):
            pgp.credible_sets(deep, TABLE, **arguments)
    for limit in ("MOST_FEATURES_OF_A_LEAF", "MOST_VALUES"):
        monkeypatch.setattr(shapley, limit, 1)
        with pytest.raises(ValueError, match="the limit"):
            pgp.contributions(deep, TABLE, TABLE)


@pytest.mark.parametrize("seed", range(20))
def test_the_search_finds_what_trying_every_set_does(seed):
    rng = np.random.default_rng(seed)
    present = rng.random((9, 400)) < rng.uniform(0.2, 0.9, (9, 1))
    is_near = np.triu(rng.random((9, 9)) < 0.7, 1)
    is_near |= is_near.T | np.eye(9, dtype=bool)

    def merit(members):
        return len(members), -present[list(members)].any(0).sum()

    valid = [
        set(members)
        for size in range(1, 10)
        for members in itertools.combinations(range(9), size)
        if is_near[np.ix_(members, members)].all() and merit(members)[1] <= -380
    ]
    for members in _disjoint_sets(_as_bits(present), _as_bits(is_near), 380):
        assert set(members) in valid
        assert merit(members) == min(map(merit, valid))
        valid = [other for other in valid if other.isdisjoint(members)]
    assert not valid


@pytest.mark.slow
def test_near_copies_make_one_set_whatever_their_kind():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.random((150, 4)), columns=["a", "b", "noise", "more noise"])
    y = 3 * (table["a"] > 0.5) + 3 * table["b"] + rng.normal(0, 0.5, 150)
    table["a"] = 1.0 * (table["a"] > 0.5)
    table["not a"] = -table["a"]
    table["a in words"] = np.where(table["a"], "yes", "no")
    prior = pgp.GibbsPrior(zeta=9)
    idata = fit(table, y, draws=400, m=20, prior=prior)
    assert pgp.inclusion(idata)["prob"].drop("b").max() < 0.8
    sets = pgp.credible_sets(idata, table)
    assert [set(s) for s in sets["features"]] == [{"b"}, {"a", "not a", "a in words"}]
    np.testing.assert_allclose(sets[["prob", "correlation"]], 1)
    shuffled = table.apply(rng.permutation)
    assert pgp.credible_sets(idata, shuffled)["features"].tolist() == [["b"]]
