"""Bad input is refused before sampling, and tables as users have them build the same model."""

import numpy as np
import pandas as pd
import polars as pl
import pymc as pm
import pytest
from sklearn.base import clone

from pymc_gibbsprior._pymc.likelihood.defaults import settle
from pymc_gibbsprior._pymc.likelihood.description import describe
from pymc_gibbsprior.estimators import Family, GibbsCausal, GibbsClassifier, GibbsRegressor

N = 30
rng = np.random.default_rng(0)
X = pd.DataFrame({"dose": rng.random(N), "site": ["A", "B", "C"] * 10, "years": 1 + rng.random(N)})
y = pd.Series(rng.normal(X["dose"]), name="gain")
counts, flags = rng.poisson(2, N), np.arange(N) % 2
labels = np.array(["low", "middle", "high"] * 10)


class Sampled(Exception):
    pass


@pytest.fixture(autouse=True)
def stop_at_sampling(monkeypatch):
    def stop(build, *arguments):
        raise Sampled(build(None))

    monkeypatch.setattr("pymc_gibbsprior.estimators._base.sample", stop)


def model_of(estimator, *data):
    with pytest.raises(Sampled) as stopped:
        estimator.fit(*data)
    return stopped.value.args[0]


def with_gap(values, gap=np.nan):
    return pd.Series(values).mask(np.arange(N) == 4, gap)


REFUSED = {
    "`family` must be one of": (GibbsRegressor(family="gamma"), X, y),
    "`weights_are` must be": (GibbsRegressor(weights_are="cases"), X, y),
    "`learner` must be": (GibbsRegressor(learner="forest"), X, y),
    "Trees cannot": (GibbsRegressor(learner="trees", monotone={"dose": 1}), X, y),
    "chains == 0": (GibbsRegressor(chains=0), X, y),
    "y is missing .* in 1 of 30 rows, such as row 4": (GibbsRegressor(), X, with_gap(y)),
    "y is missing or infinite": (GibbsRegressor(), X, with_gap(y, np.inf)),
    "y must hold numbers, but row 0 is 'low'": (GibbsRegressor(), X, labels),
    "y must hold numbers, but row 4 is '#N/A'": (
        GibbsRegressor(),
        X,
        with_gap(y.astype(str), "#N/A"),
    ),
    "X has no rows": (GibbsRegressor(), X[:0], y[:0]),
    "`y` must be one column, but has 3": (GibbsRegressor(), X, X),
    "instance of a subclass of `Family`": (GibbsRegressor(family=Family), X, y),
    "differ only in the spaces": (GibbsClassifier(), X, ["a", " a", "b"] * 10),
    "`ordered` lists 'low', 'high', but": (GibbsClassifier(ordered=["low", "high"]), X, labels),
    "`ordered` is 'low'": (GibbsClassifier(ordered="low"), X, labels),
    "X has 30 rows, but y has 29": (GibbsRegressor(), X, y[1:]),
    "index of y disagrees": (GibbsRegressor(), X, y.sort_values()),
    "y has the same value": (GibbsRegressor(), X, np.ones(N)),
    "y is not a count": (GibbsRegressor(family="poisson"), X, counts / X["years"]),
    "`exposure` needs": (GibbsRegressor(exposure="years"), X, y),
    "`exposure` takes the name": (GibbsRegressor(family="poisson", exposure=counts), X, counts),
    "'years' is not positive": (
        GibbsRegressor(family="poisson", exposure="years"),
        X.assign(years=with_gap(X["years"], 0)),
        counts,
    ),
    "`group` names 'ward'": (GibbsRegressor(group="site/ward"), X, y),
    "`group` takes names": (GibbsRegressor(group=X["site"]), X, y),
    "'site' is missing": (GibbsRegressor(group="site"), X.assign(site=with_gap(X.site, " ")), y),
    "must not be negative": (GibbsRegressor(), X, y, y),
    "only one class": (GibbsClassifier(), X, ["yes"] * N),
    "Unknown label type": (GibbsClassifier(), X, y),
    "both text and numbers": (GibbsClassifier(), X, [1, "1"] * 15),
    "order of the classes": (GibbsClassifier(ordered=True), X, labels),
    "`monotone` needs two classes": (GibbsClassifier(monotone={"dose": 1}), X, labels),
    "both treated and untreated": (GibbsCausal(), X, y, np.ones(N)),
    "'arm' of X is the treatment": (GibbsCausal(), X.assign(arm=["b", "a"] * 15), y, flags),
    "`confounders` names 'age'": (GibbsCausal(confounders=["age"]), X, y, flags),
    "`p_constant` must": (GibbsCausal(p_constant=1), X, y, flags),
}


@pytest.mark.parametrize("message", REFUSED)
def test_refused(message):
    estimator, *data = REFUSED[message]
    with pytest.raises(ValueError, match=message):
        estimator.fit(*data)


SAME = {
    "polars": lambda: (pl.from_pandas(X), pl.from_pandas(y)),
    "a Dataset": lambda: (
        X.set_axis(X.index[::-1]).to_xarray(),
        y.set_axis(X.index[::-1]).to_xarray(),
    ),
    "lazy polars": lambda: (pl.from_pandas(X).lazy(), y),
    "records": lambda: (X.to_dict("records"), y),
    "a structured array": lambda: (X.to_records(index=False), y),
    "an index that was reset": lambda: (X, y.set_axis(100 + 2 * y.index)),
    "lists": lambda: (X.to_dict("list"), y.tolist()),
    "spaces": lambda: (X.assign(site=X["site"].mask(flags == 1, X["site"] + " ")), y.to_frame()),
    "dtypes": lambda: (X.convert_dtypes().astype({"site": "category"}), y.astype(object)),
    "weights of 0": lambda: (
        pd.concat([X, X.assign(site="D")], ignore_index=True),
        np.r_[y, y + 100],
        np.repeat([0.25, 0], N),
    ),
}


@pytest.mark.parametrize("variant", SAME)
def test_a_table_as_users_have_it_gives_the_same_model(variant):
    clean, other = (model_of(GibbsRegressor(group="site"), *d) for d in [(X, y), SAME[variant]()])
    assert other.coords["group"] == ("site = A", "site = B", "site = C")
    for container in clean.data_vars:
        np.testing.assert_array_equal(other[container.name].get_value(), container.get_value())


def test_an_array_has_no_index_to_disagree_with():
    model = model_of(GibbsRegressor(), X[["dose"]].to_numpy(), y.sort_values())
    np.testing.assert_array_equal(model["outcome"].get_value(), np.sort(y))


def test_two_classes_keep_their_order():
    risk = pd.Categorical.from_codes(flags, ["low", "high"], ordered=True)
    np.testing.assert_array_equal(model_of(GibbsClassifier(), X, risk)["outcome"].eval(), flags)


def test_groups_that_are_spelled_almost_alike_are_named():
    with pytest.warns(UserWarning, match=r"'site' has levels that differ only in case.*'A', 'a'"):
        model_of(GibbsRegressor(group="site"), X.assign(site=with_gap(X["site"], "a")), y)


def test_the_model_lists_every_dimension_and_no_other():
    dims = model_of(GibbsRegressor(), X, y).dim_lengths
    assert set(dims) == {"row", "mu_column", "mu_forest_dim_0", "split_kind", "y_knot", "y_moment"}


def test_a_slash_nests_labels_that_recur():
    model = model_of(GibbsRegressor(group="site/ward"), X.assign(ward=flags), y)
    assert model.coords["grouping"] == ("site", "site:ward")
    assert model["mu_group_places"].get_value().max(axis=0).tolist() == [2, 8]


FAMILIES = {
    "auto": (GibbsRegressor(), y),
    "auto, with zeros": (GibbsRegressor(), np.maximum(y, 0)),
    "normal": (GibbsRegressor(family="normal"), y),
    "student_t": (GibbsRegressor(family="student_t"), y),
    "negative_binomial": (GibbsRegressor(family="negative_binomial", exposure="years"), counts),
    "survival": (GibbsRegressor(family="survival"), np.c_[np.exp(y), flags]),
    "ordinal": (GibbsClassifier(ordered=True), np.arange(N) % 4),
    "softmax": (GibbsClassifier(), labels),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_a_count_multiplies_the_rows_term_and_leaves_the_prior_of_f(family):
    estimator, response = FAMILIES[family]
    estimator, weights = clone(estimator).set_params(weights_are="counts"), 1 + np.arange(N) % 3
    plain, weighted = (model_of(estimator, X, response, w) for w in (None, weights))
    point = plain.initial_point()
    terms = [m.compile_logp([m["y"]], sum=False)(point)[0] for m in (plain, weighted)]
    np.testing.assert_allclose(terms[1], weights * terms[0])
    priors = [settle(describe(model))["mu"].ensemble for model in (plain, weighted)]
    np.testing.assert_allclose(*([prior.scale, prior.cap] for prior in priors))
    assert pm.draw(weighted["y"]).shape == (N,)


@pytest.mark.parametrize("unit", [1, 1000, 1e-200, 1e200])
def test_relative_weights_add_up_to_the_rows_that_they_are_worth(unit):
    weights = 1 + np.arange(N) % 3
    scaled = model_of(GibbsRegressor(), X, y, unit * weights)["weight"].eval()
    np.testing.assert_allclose(scaled, weights * 6 / 14)
    assert "weight" not in model_of(GibbsClassifier(), X, flags, np.full(N, 7.0 * unit)).named_vars


def test_weights_that_waste_most_rows_are_named():
    with pytest.warns(UserWarning, match="the 30 rows carry the information of 2"):
        model_of(GibbsRegressor(), X, y, np.r_[100, np.ones(N - 1)])


def test_two_values_need_no_transformation():
    assert model_of(GibbsRegressor(), X, 5.0 * flags)["y"].owner.op.name == "normal"


@pytest.mark.parametrize("weights", [None, 1 + flags])
def test_counts_in_the_billions_are_kept(weights):
    large = 10**10 + counts
    model = model_of(GibbsRegressor(family="poisson"), X, large, weights)
    np.testing.assert_array_equal(model.rvs_to_values[model["y"]].eval(), large)


MISPAIRED = {
    "in another order": lambda v: (X, v.sample(frac=1, random_state=0)),
    "of other rows": lambda v: (X.set_axis(X.index + 1), v.set_axis(X.index + 2)),
    "in xarray": lambda v: (X.to_xarray(), v.sample(frac=1, random_state=0).to_xarray()),
}


@pytest.mark.parametrize("case", MISPAIRED)
def test_whatever_comes_beside_the_table_is_paired_by_one_rule(case):
    table, times = MISPAIRED[case](X["years"])
    events, plain = times > 1.5, y.to_numpy()
    calls = [
        lambda: GibbsRegressor().fit(table, times),
        lambda: GibbsRegressor().fit(table, plain, times),
        lambda: GibbsClassifier().fit(table, events),
        lambda: GibbsCausal().fit(table, plain, events),
    ]
    if case != "in xarray":
        pair = {"time": times, "event": events}
        calls.append(lambda: GibbsRegressor(family="survival").fit(table, pair))
    for call in calls:
        with pytest.raises(ValueError, match="disagrees with the index of X"):
            call()


@pytest.mark.parametrize(
    ("ordered", "given"),
    [
        (["low", "middle", "high", "never seen"], labels),
        (None, pd.qcut(np.arange(N) % 3, 3)),
        (None, pd.Categorical.from_codes(np.arange(N) % 3, [2.0, 1.5, 1.0], ordered=True)),
        (True, np.arange(N) % 3 / 2),
        ((2, 0, 1), np.resize([2, 0, 1], N)),
    ],
    ids=["a list", "intervals", "a categorical of halves", "halves", "numbers in another order"],
)
def test_any_order_of_classes_is_kept(ordered, given):
    model = model_of(GibbsClassifier(ordered=ordered), X, given)
    np.testing.assert_array_equal(model["outcome"].eval(), np.arange(N) % 3)
    assert "cutpoints" in model.named_vars
