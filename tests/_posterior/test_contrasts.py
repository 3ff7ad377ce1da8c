"""`effects`, against predictions that are averaged by hand."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from helpers import regression, sample
from scipy import special

import pymc_gibbsprior as pgp

pytestmark = pytest.mark.filterwarnings("ignore:The chains disagree", "ignore:.*'constant'")

N = 40
rng = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "dose": np.where(np.arange(N) < 39, np.arange(N), np.nan),
        "site": ["B", "A", "C", "B"] * 10,
        "grade": pd.Categorical(["low", "high"] * 20, ["low", "high"], ordered=True),
        "smokes": np.arange(N) % 10 == 0,
        "debt": np.r_[np.zeros(35), 1, 2, 3, 4, 50],
        "day": pd.date_range("2020-01-01", periods=N)[rng.permutation(N)],
        "constant": 1.0,
    }
)
CONTRASTS = [
    ["dose", 9.5, 28.5],
    ["site", "A", "B"],
    ["site", "A", "C"],
    ["grade", "low", "high"],
    ["smokes", 0, 1],
    ["debt", 0, 3],
    ["day", pd.Timestamp("2020-01-10 18:00"), pd.Timestamp("2020-01-30 06:00")],
]


@pytest.fixture(scope="module")
def idata():
    """With no likelihood, each column is in use in some draws and not in others."""
    with pm.Model(coords={"side": ["left", "right"]}):
        pgp.GibbsBART("mu", X, m=4)
        pgp.GibbsMARS("both", X, m=4, dims=("side", "row"))
        pm.Normal("offset")
        return sample(30)


@pytest.mark.parametrize("name", ["mu", "both"])
@pytest.mark.parametrize("is_linked", [False, True])
def test_each_row_is_a_mean_difference_of_predictions(idata, name, is_linked):
    link = (lambda f: special.expit(f + idata.posterior["offset"])) if is_linked else None
    table = pgp.effects(idata, X, name, inverse_link=link, ci_prob=0.8)
    assert list(table) == [
        "feature",
        "from",
        "to",
        *["output"] * (name == "both"),
        *["mean", "low", "high"],
    ]
    assert table[["feature", "from", "to"]].drop_duplicates().to_numpy().tolist() == CONTRASTS
    assert (table["low"] < table["high"]).any()
    for _, row in table.iterrows():
        tables = (X.assign(**{row["feature"]: row[end]}) for end in ("from", "to"))
        before, after = (pgp.predict(idata, each, name, inverse_link=link) for each in tables)
        change = (after - before).mean("row")
        change = change.sel(output=row["output"]) if name == "both" else change
        expected = [change.mean(), *change.quantile([0.1, 0.9])]
        np.testing.assert_allclose(row[["mean", "low", "high"]].tolist(), expected, atol=1e-9)


def test_a_reference_takes_the_place_of_the_start(idata):
    table = pgp.effects(
        idata, X, "mu", features=["site", "dose"], reference={"site": "C", "dose": 0}
    )
    expected = [["site", "C", "A"], ["site", "C", "B"], ["dose", 0, 28.5]]
    assert table[["feature", "from", "to"]].to_numpy().tolist() == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"features": [("dose", "site")]}, "single columns"),
        ({"features": "constant"}, "nothing to compare"),
        ({"reference": {"site": "D"}}, "known levels of 'site'"),
        ({"reference": {"age": 3}}, "'age', which is not a column"),
        ({"reference": "A"}, "must be a dict"),
    ],
)
def test_refused(idata, options, message):
    with pytest.raises(ValueError, match=message):
        pgp.effects(idata, X, "mu", **options)


def test_a_link_takes_only_the_commonest_of_many_levels_unless_the_column_is_named():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"town": pd.Categorical(np.r_[np.arange(60), np.arange(11, 60)])})
    idata = sample(5, tune=5, model=regression(table, rng.normal(size=len(table)), m=5))
    with pytest.warns(UserWarning, match="50 commonest levels of 'town'"):
        some = pgp.effects(idata, table, inverse_link=np.exp)
    whole = pgp.effects(idata, table, inverse_link=np.exp, features="town")
    assert len(whole) == len(pgp.effects(idata, table)) == 59
    pd.testing.assert_frame_equal(some, whole.iloc[10:].reset_index(drop=True))
