"""What `GibbsCausal` makes of treatments, propensities, groups and subgroups, with no sampling."""

import numpy as np
import pandas as pd
import pytest
from helpers import messages

from pymc_gibbsprior._data.columns import Rows
from pymc_gibbsprior.estimators import GibbsCausal, GibbsRegressor
from pymc_gibbsprior.estimators._assignment import find_unmatched
from pymc_gibbsprior.estimators._groups import Groups
from pymc_gibbsprior.estimators._subgroups import Subgroups, read_keys
from pymc_gibbsprior.estimators._treatment import Treatment

N = 36
rng, row = np.random.default_rng(0), np.arange(N)
X = pd.DataFrame({"age": row + 20.0, "sex": rng.choice(["F", "M"], N), "site": row // 6})
y, flags, doses = rng.normal(size=N), row % 2, rng.gamma(5, 10, N)
arms = np.resize(["placebo", "low", "high"], N)


class Sampled(Exception):
    pass


@pytest.fixture(autouse=True)
def stop_at_sampling(monkeypatch):
    def stop(self, design, *others):
        raise Sampled(design)

    monkeypatch.setattr("pymc_gibbsprior.estimators._base.Estimator._sample", stop)


def design_of(treatment, propensity=None, table=X, weights=None, **options):
    """Return the outcome's model if the propensity is known, and otherwise the propensity's."""
    with pytest.raises(Sampled) as caught:
        GibbsCausal(**options).fit(table, y, treatment, weights, propensity=propensity)
    return caught.value.args[0]


@pytest.mark.parametrize(
    ("treatment", "options", "expected"),
    [
        (1 - flags, {}, [0, 1]),
        (flags == 0, {}, [False, True]),
        (flags, {"control": 1}, [1, 0]),
        (np.resize(["drug", "placebo "], N), {"control": "placebo"}, ["placebo", "drug"]),
        (pd.Categorical.from_codes(1 - flags, ["off", "a"], ordered=True), {}, ["off", "a"]),
        (arms, {}, ["high", "low", "placebo"]),
        (arms, {"control": "placebo"}, ["placebo", "high", "low"]),
        (pd.Categorical(arms, ["placebo", "never", "low", "high"]), {}, ["placebo", "low", "high"]),
        (np.resize([10.0, 0.0, 2.5], N), {}, [0, 2.5, 10]),
        (np.resize([10.0, 0.0, 2.5], N), {"dose": True}, []),
        (doses, {}, []),
    ],
)
def test_the_arms_and_their_order(treatment, options, expected):
    column = pd.Series(treatment)
    read = Treatment.read(column, options.get("control"), options.get("dose"))
    assert read.arms == expected
    given = [x.strip() if isinstance(x, str) else x for x in column]
    assert list(read.as_column(read.values)) == given


REFUSED = {
    r"labels 'drug', 'placebo'\. Name the untreated arm": (np.resize(["drug", "placebo"], N), {}),
    r"labels 1, 2\. Name the untreated": (flags + 1, {}),
    "but not 'none'": (arms, {"control": "none"}),
    "`control` or dose=True": (doses, {"control": 0, "dose": True}),
    "the limit is 10 arms": (doses.astype(str), {}),
    "no other row has .-99.*row 0": (np.r_[-99, flags[1:]], {}),
    "`treatment` is missing": (np.r_[np.nan, doses[1:]], {}),
    "'age' of X is the treatment": (X["age"], {}),
    "only 2 whole groups of 'site'": (flags, {"group": "site", "table": X.assign(site=flags)}),
    "not between 0 and 1": (flags, {"propensity": 50}),
    "`propensity` names 'chance'": (flags, {"propensity": "chance"}),
    "each of the arms 'high'": (arms, {"propensity": [0.2, 0.3, 0.5]}),
    "do not add up": (arms, {"propensity": 0.5}),
    "`slopes` needs `group`": (flags, {"slopes": "age"}),
    "'town', which varies within no": (
        flags,
        {"group": "site", "slopes": "town", "table": X.assign(town=row // 12)},
    ),
    "`exposure` needs the family": (flags, {"exposure": "age"}),
    "a column that is no group": (flags, {"group": "site", "table": X[["site"]]}),
    "`m` must be": (flags, {"m": 2.5}),
}


@pytest.mark.parametrize("message", REFUSED)
def test_bad_input_is_refused_before_any_sampling(message):
    treatment, options = REFUSED[message]
    with pytest.raises(ValueError, match=message) as caught:
        design_of(treatment, **options)
    assert "==" not in str(caught.value)


def test_a_known_propensity_in_each_form():
    chances = np.where(X["sex"] == "F", 0.4, 0.6)
    np.testing.assert_array_equal(design_of(flags, 0.4).expected, np.full((N, 1), 0.4))
    for study in design_of(flags, chances), design_of(flags, "p", X.assign(p=chances)):
        np.testing.assert_array_equal(study.expected[:, 0], chances)
        assert study.features.tolist() == X.columns.tolist()
    given = {"low": chances / 2, "placebo": 0.5, "high": 0.5 - chances / 2}
    for form in given, pd.DataFrame(given):
        expected = design_of(arms, form, control="placebo").expected
        np.testing.assert_allclose(expected, np.c_[given["high"], given["low"]])
    with messages() as said:
        design_of(flags, 0.4).build(None)
    assert not said
    np.testing.assert_allclose(design_of(arms, 0.333).expected, 1 / 3)


def test_the_probability_of_the_wrong_arm_gets_a_warning():
    with pytest.warns(UserWarning, match="must be the probability of the treated one"):
        design_of(row % 6 == 0, 5 / 6)


def test_clusters_that_are_treated_whole_count_once_in_the_propensity():
    table = X.assign(region=row // 12)
    design = design_of(row // 6 % 2, table=table, group=["region", "site"])
    assert design.y.tolist() == [0, 1] * 3
    assert design.table["age (mean)"].tolist() == [22.5 + 6 * k for k in range(6)]
    assert [each.name for each in design.groups.groupings] == ["region"]
    assert len(design_of(flags, group="site").y) == N


@pytest.mark.parametrize(
    ("treatment", "site", "n_effects"),
    [(flags, row // 6, [6, 6]), (arms, row // 6, [6, 18]), (flags, row // 2, [18])],
)
def test_the_effect_varies_by_group_where_that_can_be_told_from_noise(treatment, site, n_effects):
    study = design_of(treatment, 1 / len(set(treatment)), X.assign(site=site), group="site")
    assert [len(each.levels) for each in study.groups.groupings] == n_effects


def test_rows_of_no_weight_are_dropped_and_the_rest_weigh_in_the_propensity():
    weights = np.resize([0, 1, 3], N)
    design = design_of(flags, weights=weights, weights_are="counts")
    np.testing.assert_array_equal(design.weights, weights[weights > 0])


@pytest.mark.parametrize(
    "column",
    [
        pd.Series(row % 6 * 7.0),
        pd.Series(pd.Timestamp("2020-01-01") + pd.to_timedelta(row % 6, "W")),
        pd.Series(pd.to_timedelta(row % 6, "W")),
    ],
    ids=["numbers", "dates", "durations"],
)
def test_a_slope_multiplies_its_column_less_the_mean(column):
    table = X.assign(visit=column)
    [slope] = Groups.learn(table, "site", "visit").slopes
    np.testing.assert_allclose(slope.values(table), 7 * (row % 6 - 2.5), atol=1e-9)
    assert slope.values(table.assign(visit=column.shift()))[0] == 0
    with pytest.raises(Sampled) as caught:
        GibbsRegressor(group="site", slopes="visit").fit(table, y)
    assert "visit" in caught.value.args[0].features


def labels_of(by, bins=None, table=X):
    found = Subgroups.crossing(read_keys(by, bins, table, Rows(table.index, True), ["site"]))
    return dict(zip(found.labels, found.members.sum(axis=0), strict=True))


def test_subgroups_by_bins_and_by_several_columns():
    assert labels_of("age") == dict.fromkeys(
        ["20 to 28.8", "28.8 to 37.5", "37.5 to 46.2", "46.2 to 55"], 9
    )
    assert labels_of("age", [20, 30, 60]) == {"20 to 30": 11, "30 to 60": 25}
    assert list(labels_of("age", [20, 30]).values()) == [11, 25]  # the rest have no label
    assert len(labels_of(X["age"])) == len(labels_of("site", table=X.assign(site=row))) == N
    crossed = X.groupby(["sex", "site"]).size().to_dict()
    for by in ["sex", "site"], X[["sex", "site"]], ["sex", X["site"].to_numpy()]:
        assert labels_of(by) == crossed
    assert len(labels_of([flags, "age"], {"age": 3})) == 6
    dates = X.assign(day=pd.date_range("2020-01-01", periods=N))
    assert next(iter(labels_of("day", 1, dates))) == "2020-01-01 to 2020-02-05"
    with pytest.raises(ValueError, match="`bins` has 'age'"):
        labels_of("sex", {"age": 2})


def test_unmatched_rows_under_three_arms_and_under_a_dose():
    three = Treatment(list("abc"), np.array([0.0, 1, 2]))
    expected = np.array([[0.3, 0.3], [0.6, 0.02], [0.05, 0.3]])
    assert find_unmatched(three, expected).tolist() == [False, True, False]
    usual = np.linspace(0, 1, 200)
    dose = Treatment([], usual + (usual > 0.5) * np.resize([-0.3, 0.3], 200))
    np.testing.assert_array_equal(find_unmatched(dose, usual[:, None]), usual < 0.5)
