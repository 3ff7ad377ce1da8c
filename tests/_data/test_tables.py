"""Tables as users have them."""

import datetime as dt
import decimal
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pymc as pm
import pytest
import xarray as xr
from helpers import EVERY_LEARNER, fit, hard_trees, regression, sample, step_data
from hypothesis import given, settings
from hypothesis import strategies as st

import pymc_gibbsprior as pgp
from pymc_gibbsprior._data.encoding import learn_encoding

X, y = step_data()
KINDS = ["ant", "bee", "cat", "dog"] * 10


def draws(table, response=y, learner=pgp.GibbsBART, **kwargs):
    return quick_fit(table, response, learner, **kwargs).posterior["mu"].to_numpy()


def quick_fit(table, response=y, learner=pgp.GibbsBART, **kwargs):
    return sample(10, tune=10, chains=1, model=regression(table, response, learner, **kwargs))


def encoded(table, **kwargs):
    with pm.Model() as model:
        pgp.GibbsBART("mu", table, **kwargs)
    return model["mu_X"].get_value()


@pytest.mark.parametrize("learner", EVERY_LEARNER)
@pytest.mark.slow
def test_pandas_polars_and_an_array_give_the_same_draws(learner):
    gaps = [None if i % 7 == 0 else i % 9 for i in range(40)]
    columns = {"x": X[:, 0], "kind": KINDS, "gaps": gaps, "flag": X[:, 1] > 0.5}
    expected = draws(pd.DataFrame(columns), learner=learner)
    np.testing.assert_array_equal(draws(pl.DataFrame(columns), pl.Series(y), learner), expected)
    array = np.array([X[:, 0], np.arange(40) % 4 * 100 - 7, gaps, X[:, 1] > 0.5], dtype=float).T
    rules = ["ContinuousSplit", "OneHotSplit", "ContinuousSplit", "ContinuousSplit"]
    np.testing.assert_array_equal(draws(array, learner=learner, split_rules=rules), expected)


WHOLE = np.arange(24).reshape(8, 3) * 5 % 11


@pytest.mark.parametrize(
    "table",
    [
        WHOLE.astype(np.uint8),
        WHOLE.astype(np.float16),
        WHOLE.astype(">f8"),
        WHOLE.astype(object),
        np.asfortranarray(WHOLE, np.float32),
        np.repeat(WHOLE, 2, axis=1)[:, ::2],
        WHOLE.tolist(),
        xr.DataArray(WHOLE, {"column": list("abc")}, ("row", "column")),
        xr.Dataset({name: ("row", v) for name, v in zip("abc", WHOLE.T, strict=True)}),
        pd.DataFrame(WHOLE, index=list("abcdefgh")).astype("Int16"),
        pd.DataFrame(WHOLE).map(lambda v: decimal.Decimal(int(v))),
        pl.DataFrame(WHOLE).lazy(),
        dict(zip("abc", WHOLE.T, strict=True)),
    ],
    ids=lambda table: type(table).__name__,
)
def test_any_container_of_numbers(table):
    np.testing.assert_array_equal(encoded(table), WHOLE)


DAY = 86_400e6
ARROW_GRADES = pa.DictionaryArray.from_arrays([2, 0, 1], ["lo", "mid", "hi"], ordered=True)
NOON = dt.datetime(1970, 1, 2, 12)


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (np.array([3, 1, 2]), [3, 1, 2]),
        (np.ma.array([3, 1, 2], mask=[0, 1, 0]), [3, np.nan, 2]),
        (xr.DataArray([3.0, 1.0, 2.0], name="x"), [3, 1, 2]),
        (pd.Series([True, None, False], dtype="boolean"), [1, np.nan, 0]),
        (pd.Series([True, None, False]), [1, np.nan, 0]),
        (pl.Series([True, None, False]), [1, np.nan, 0]),
        (pd.Series([1.5, pd.NA, 2], dtype=object), [1.5, np.nan, 2]),
        (pd.Series(["b ", " a", "b", "", None]), [1, 0, 1, np.nan, np.nan]),
        (np.array(["b", "a", "b"]), [1, 0, 1]),
        (pl.Series(["b", None, "a"], dtype=pl.Categorical), [1, np.nan, 0]),
        (pd.Categorical(["hi", "lo", None], ["lo", "mid", "hi"], ordered=True), [2, 0, np.nan]),
        (pl.Series(["hi", "lo", None], dtype=pl.Enum(["lo", "mid", "hi"])), [2, 0, np.nan]),
        (pd.Series(ARROW_GRADES, dtype=pd.ArrowDtype(ARROW_GRADES.type)), [2, 0, 1]),
        (pa.table({"x": ARROW_GRADES}), [2, 0, 1]),
        (pd.Series(["b", "b", "a"], dtype=pd.ArrowDtype(pa.string_view())), [1, 1, 0]),
        (pd.Series([pd.Period("1970-01-03"), None], dtype=object), [2 * DAY, np.nan]),
        (pd.cut([9, 1, 5], [0, 3, 6, 10]), [2, 0, 1]),
        (pd.Series([dt.date(1970, 1, 3), None, dt.date(1970, 1, 2)]), [2 * DAY, np.nan, DAY]),
        (pl.Series([dt.date(1970, 1, 3), None, dt.date(1970, 1, 2)]), [2 * DAY, np.nan, DAY]),
        (pd.Series([NOON, pd.NaT]).dt.tz_localize("Etc/GMT-12"), [DAY, np.nan]),
        (pd.Series(pd.period_range("1970-01-02", periods=2, freq="D")), [DAY, 2 * DAY]),
        (pl.Series([dt.timedelta(1), None]), [DAY, np.nan]),
        (np.array([1, 2], "timedelta64[s]"), [1e6, 2e6]),
        (np.array([1_700_000_000_001, 1_700_000_000_002]), [1_700_000_000_001, 1_700_000_000_002]),
    ],
)
def test_a_single_column_of_any_kind(column, expected):
    np.testing.assert_array_equal(encoded(column), np.array(expected)[:, None])


@pytest.mark.parametrize(
    "form",
    [pd.Series, pd.DataFrame, pl.DataFrame, list, lambda v: v[:, None], lambda v: pm.Data("Y", v)],
)
def test_y_sets_the_defaults_in_any_form(form):
    for response, expected in (
        (y, (y.mean(), y.std())),
        (1.0 * (y > 1), (0, 1.5)),
        (y > 1, (0, 1.5)),
    ):
        with pm.Model() as model:
            pgp.GibbsBART("mu", X, form(response))
        ensemble = model["mu_forest"].owner.op.ensemble
        assert (ensemble.center[0], ensemble.scale[0]) == pytest.approx(expected)


def columns_of(n):
    def column(values, dtype=None):
        return st.lists(st.none() | values, min_size=n, max_size=n).map(
            lambda v: pd.Series(v, dtype=dtype)
        )

    return st.one_of(
        column(st.floats(-1e15, 1e15, allow_subnormal=False), float),
        column(st.sampled_from([1.0, np.nextafter(1.0, 2), np.nextafter(1.0, 0)]), float),
        column(st.integers(-3, 3), "Int64"),
        column(st.booleans(), "boolean"),
        column(st.sampled_from(["a", "b", "é", " a"]), "category"),
        column(st.sampled_from("xyz"), pd.CategoricalDtype(list("zxy"), ordered=True)),
        column(st.datetimes(dt.datetime(1900, 1, 1), dt.datetime(2100, 1, 1)), "datetime64[us]"),
    )


@pytest.mark.filterwarnings("ignore:These columns are constant")
@settings(max_examples=25)
@given(
    st.sampled_from(EVERY_LEARNER),
    st.integers(2, 35).flatmap(lambda n: st.lists(columns_of(n), min_size=1, max_size=4)),
)
@pytest.mark.slow
def test_predictions_on_the_training_table_equal_the_trace(learner, columns):
    table = pd.DataFrame({f"c{j}": column for j, column in enumerate(columns)})
    idata = quick_fit(table, y[: len(table)], learner)
    np.testing.assert_allclose(
        pgp.predict(idata, table.iloc[:, ::-1]), idata.posterior["mu"], atol=1e-9
    )


@pytest.mark.parametrize("n", [40, 700])
def test_an_increasing_transform_does_not_change_a_fit_of_trees(n):
    covariates, response = step_data(n)
    np.testing.assert_array_equal(
        draws(covariates, response, hard_trees), draws(np.exp(9 * covariates), response, hard_trees)
    )


@pytest.mark.parametrize("learner", EVERY_LEARNER)
@pytest.mark.slow
def test_missingness_and_hundreds_of_levels_are_signal(learner):
    rng = np.random.default_rng(0)
    level, gone = rng.integers(200, size=2000), rng.random(2000) < 0.3
    table = pd.DataFrame(
        {
            "noise": rng.random(2000),
            "gaps": np.where(gone, np.nan, rng.random(2000)),
            "town": [f"t{i}" for i in level],
        }
    )
    truth = 2.0 * gone + 2.0 * (level % 2)
    idata = sample(
        50, tune=400, chains=1, model=regression(table, rng.normal(truth, 0.5), learner, m=20)
    )
    assert set(pgp.select(idata)) >= {"gaps", "town"}
    assert np.abs(idata.posterior["mu"].mean(("chain", "draw")) - truth).mean() < 0.25


def test_new_tables_are_matched_by_name_and_label():
    table = pd.DataFrame({"x": X[:, 0], "kind": KINDS})
    model = regression(table, y + (table["kind"] == "dog"))
    idata = sample(model=model)
    new = pl.DataFrame({"kind": ["dog", "bee", "emu", None], "x": [X[3, 0], X[1, 0], 0.2, 0.2]})
    with pytest.warns(UserWarning, match="'emu' in column 'kind'") as caught:
        predicted = pgp.predict(idata, new)
    assert len(caught) == 1
    np.testing.assert_allclose(predicted[..., :2], idata.posterior["mu"][..., [3, 1]], atol=1e-10)
    np.testing.assert_array_equal(predicted[..., 2], predicted[..., 3])
    with model, pytest.warns(UserWarning, match="'emu'"):
        pgp.set_covariates("mu", new)
    result = pm.sample_posterior_predictive(idata, model, var_names=["mu"], progressbar=False)
    np.testing.assert_allclose(result.posterior_predictive["mu"], predicted, atol=1e-10)
    for wrong, message in [
        (table[["x"]], "lacks the columns 'kind'"),
        (table.assign(x="a"), "'x' was fitted as a number"),
        (table.assign(kind=1), "'kind' was fitted with levels such as 'ant'"),
        (table.assign(x=np.inf), "infinite in column 'x', row 0"),
    ]:
        with pytest.raises(ValueError, match=message):
            pgp.predict(idata, wrong)


def test_integer_names_are_names():
    table = pd.DataFrame(X)
    for fitted, new in ((table[[2, 0, 1]], table), (table, table[[2, 0, 1]])):
        idata = quick_fit(fitted)
        np.testing.assert_allclose(pgp.predict(idata, new), idata.posterior["mu"], atol=1e-10)


def test_names_that_pm_data_has_dropped_cannot_be_matched_silently():
    with pm.Model():
        pm.Normal("y", pgp.GibbsBART("mu", pm.Data("X", TABLE), y, m=5), observed=y)
        idata = sample()
        with pytest.warns(UserWarning, match="matched by position"):
            pgp.set_covariates("mu", TABLE[list("bac")])
    with pytest.warns(UserWarning, match="matched by position"):
        pgp.predict(idata, TABLE[list("bac")])


DAYS = pd.Series(pd.date_range("2020-01-01", periods=20, freq="100D").repeat(2))


@pytest.mark.parametrize(
    "text",
    [
        *(DAYS.dt.strftime(f) for f in ("%d-%b-%Y", "%B %d, %Y", "%Y-%m", "%b %y", "%a %d %b %Y")),
        DAYS.dt.to_period("Q").astype(str),
        *([form.format(60 + i // 2) for i in range(40)] for form in ("{} kg", "{}mg/L", "EUR {}")),
    ],
    ids=lambda text: text[0],
)
def test_dates_and_quantities_in_text_are_refused(text):
    with pytest.raises(ValueError, match="'b' is text that looks like"):
        encoded(TABLE.assign(b=text))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("levels", [["May", "June"], ["10 mg", "20 mg"], ["A1", "B2"], ["3+", "x"]])
def test_ordinary_labels_with_months_or_digits_are_levels(levels):
    assert set(encoded(levels * 20).ravel()) == {0, 1}


@pytest.mark.parametrize("pair", [("North", "north"), ("caf\u00e9", "cafe\u0301")])
def test_levels_that_differ_only_in_spelling_are_named(pair):
    with pytest.warns(UserWarning, match="differ only in case") as caught:
        encoded(pd.DataFrame({"site": [*pair, "other"] * 5}))
    assert all(repr(level) in str(caught[0].message) for level in pair)


@pytest.mark.compiled
def test_pm_data_takes_names_from_its_coords_and_keeps_its_own_codes():
    array = np.column_stack([X[:, 0], np.arange(40) % 3 * 50])
    with pm.Model(coords={"feature": ["x", "zone"]}):
        data = pm.Data("X", array, dims=("obs", "feature"))
        mu = pgp.GibbsBART("mu", data, y, m=5, split_rules={"zone": "SubsetSplit"}, dims="obs")
        pm.Normal("y", mu, 0.3, observed=y + array[:, 1] / 25, dims="obs")
        idata = sample()
        pm.set_data({"X": np.array([array[2], [0.3, 7]])})
        result = pm.sample_posterior_predictive(idata, var_names=["mu"], progressbar=False)
    assert set(pgp.select(idata)) == {"x", "zone"}
    expected = pgp.predict(idata, pd.DataFrame({"zone": [100, None], "x": [X[2, 0], 0.3]}))
    np.testing.assert_allclose(result.posterior_predictive["mu"], expected, atol=1e-10)


@pytest.mark.parametrize("learner", EVERY_LEARNER)
def test_columns_that_cannot_be_used_have_probability_zero(learner):
    table = pd.DataFrame(X, columns=list("abc")).assign(one=1.0, none=np.nan, same="s")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        warnings.filterwarnings("ignore", "The noise is")  # since y follows "a"
        idata = fit(table, y, learner, prior=pgp.GibbsPrior.uniform(), split_prior={"a": 0})
    assert [str(w.message).split(": ")[-1] for w in caught] == ["'one', 'none', 'same'."]
    prob = pgp.inclusion(idata)["prob"]
    assert set(prob.index[prob > 0]) == {"b", "c"}


def test_groups_are_reported_under_their_names():
    table = pd.DataFrame(X, columns=list("abc"))
    by_name = quick_fit(table, groups={"pair": ["a", 2]}, split_prior={"pair": 3})
    by_position = quick_fit(table, groups=["pair", None, "pair"], split_prior=[3, 1, 3])
    assert list(pgp.inclusion(by_name).index) == ["pair", "b"]
    assert by_name.posterior.equals(by_position.posterior)


TABLE = pd.DataFrame(X, columns=list("abc"))
BAD_INPUT = {
    "X has 40 rows, but Y has 39": {"Y": y[1:]},
    "Y is missing or infinite in 1 of 40 rows, such as row 3": {
        "Y": np.where(np.arange(40) == 3, np.nan, y)
    },
    "Y must hold numbers": {"Y": KINDS},
    "no spread.*Give `scale`": {"Y": np.ones(40)},
    "index of Y disagrees": {"Y": pd.Series(y).sort_values()},
    "duplicate columns: 'a'": {"X": TABLE.rename(columns={"b": "a"})},
    "infinite in column 'b', row 7": {
        "X": TABLE.assign(b=np.where(np.arange(40) == 7, -np.inf, 1))
    },
    "'b' is text that looks like numbers, such as '1,5'": {
        "X": TABLE.assign(b=["1,5", "2,5"] * 20)
    },
    "'c' is text that looks like numbers, but row 3 is 'n/a'": {
        "X": TABLE.assign(c=[1.5, 2, "$1,200", "n/a"] * 10)
    },
    "'b' is text that looks like dates": {"X": TABLE.assign(b=["01/02/2024", "3/4/2024"] * 20)},
    "'b' is text that differs in every row": {"X": TABLE.assign(b=[f"id{i}" for i in range(40)])},
    "'b' has distinct values that are equal as float64": {
        "X": TABLE.assign(b=2**60 + np.arange(40))
    },
    "'b' holds complex numbers": {"X": TABLE.assign(b=1j)},
    "one or two dimensions": {"X": X[..., None]},
    "no rows": {"X": X[:0]},
    "rows, and the limit is": {"X": np.broadcast_to(0.0, (10**9, 50))},
    "columns, and the limit is": {"X": np.broadcast_to(0.0, (40, 10**9))},
    "levels, and the limit is": {"X": pd.Categorical(np.arange(5001)), "Y": None},
    "limit of 127 splits": {"beta": 0.0},
    "`m` must be from 1": {"m": 0},
    "`m` must be an integer": {"m": 2.5},
    "`alpha`": {"alpha": 1},
    "`beta`": {"beta": -1},
    "`scale`": {"scale": 0},
    "`center`": {"center": [1, 2]},
    "`prior`": {"prior": "dart"},
    "`learn_scale`": {"learn_scale": "no"},
    "`max_splits`": {"max_splits": 10**9},
    "`shape` gives": {"shape": (40, 2)},
    "`size_pmf` has 4 entries": {"prior": pgp.GibbsPrior(size_pmf=[0, 1, 1, 1])},
    "`split_prior` needs one weight": {"split_prior": [1, 1]},
    "`split_prior` must be finite and not negative.*'b'": {"split_prior": [1, -1, 1]},
    "`split_prior` is zero": {"split_prior": [0, 0, 0]},
    "`split_prior` refers to 'z'": {"split_prior": {"z": 1}},
    "`groups` lists column 'a' twice": {"groups": {"g": ["a"], "h": [0]}},
    "`groups` uses the name 'c'": {"groups": {"c": ["a", "b"]}},
    "`groups` has no columns": {"groups": {"g": []}},
    "`groups` refers to 3": {"groups": {"g": [3]}},
    "`split_rules` has 'Subset'": {"split_rules": ["Subset"] * 3},
    "unexpected keyword argument 'priors'": {"priors": None},
}


@pytest.mark.parametrize("message", BAD_INPUT)
def test_bad_input_is_refused_by_name_and_leaves_the_model_alone(message):
    with pm.Model() as model, pytest.raises((ValueError, TypeError), match=message):
        pgp.GibbsBART("mu", **{"X": TABLE, "Y": y} | BAD_INPUT[message])
    assert not model.named_vars


def test_a_categorical_dtype_says_that_odd_text_is_meant():
    table = pd.DataFrame(
        {"id": ["id1", "id2", "id3"], "code": ["1,5", "2,5", "1,5"]}, dtype="category"
    )
    np.testing.assert_array_equal(encoded(table), [[0, 0], [1, 1], [2, 0]])


def test_a_latent_x_and_a_short_response_are_refused():
    with pm.Model():
        with pytest.raises(ValueError, match="latent X"):
            pgp.GibbsBART("mu", X + pm.Normal("error"), y)
        pm.Normal("y", pgp.GibbsBART("mu", X), observed=y[:30])
        with pytest.raises(ValueError, match="lengths of X and the observed data"):
            sample()


@pytest.mark.parametrize(
    ("good", "meaning"), [("{}.25", "numbers"), ("2024-03-{}", "dates"), ("{} kg", "with a unit")]
)
def test_the_cell_that_spoils_a_column_is_the_one_that_is_named(good, meaning):
    cells = [good.format(10 + i % 19) for i in range(40)]
    cells[17] = "#DIV/0!"
    with pytest.raises(ValueError, match=f"{meaning}, but row 'r17' is '#DIV/0!'"):
        encoded(TABLE.assign(b=cells).add_prefix("r", axis=0))


def test_such_a_cell_is_named_in_new_rows_too():
    new = TABLE.astype({"b": str})
    new.loc[17, "b"] = "#DIV/0!"
    with pytest.raises(ValueError, match="fitted as a number, but is a text: row 17 is '#DIV/0!'"):
        learn_encoding(TABLE).read(new)
