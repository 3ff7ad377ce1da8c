"""New rows in the forms that users have them, with gaps that training did not have."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from helpers import EVERY_LEARNER, fit, regression, sample, step_data
from scipy import special

import pymc_gibbsprior as pgp

_X, y = step_data()
X = pd.DataFrame(_X, columns=list("abc")).assign(site=["north", "south"] * 20)


@pytest.fixture(scope="module")
def idata():
    return fit(X, y)


@pytest.mark.parametrize(
    "form",
    [
        X.iloc[3],
        X.iloc[3].to_dict(),
        X.iloc[[3]].to_dict("records"),
        X.iloc[[3]].to_records(index=False),
        X.iloc[[3], ::-1].assign(y=1.0, note="1,5"),
    ],
    ids=["series", "dict", "records", "record array", "extra columns"],
)
def test_one_row_in_any_form(idata, form):
    np.testing.assert_allclose(pgp.predict(idata, form), idata.posterior["mu"][..., [3]])


@pytest.mark.parametrize("learner", EVERY_LEARNER)
@pytest.mark.slow
def test_a_gap_that_training_did_not_have_is_averaged_over_its_values(learner):
    """The risk is high in the top fifth of the column, so either side of a split is far off."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.random((100, 2)), columns=["a", "b"])
    model = regression(table, rng.normal(30 * np.maximum(table["a"] - 0.8, 0) - 3, 0.5), learner)
    trace = sample(300, tune=50, model=model, pgbart_gibbs={"sweeps": 2})
    risk = {"inverse_link": special.expit}
    expected = pgp.predict(trace, table.assign(b=0.5), **risk)
    row = pd.DataFrame({"a": [np.nan], "b": [0.5]})
    draws = pgp.predict(trace, row, **risk)
    assert abs(draws.mean() - expected.mean()) < 5 * expected.std() / np.sqrt(600)
    with model:
        pgp.set_covariates("mu", row)
        through = pm.sample_posterior_predictive(trace, var_names=["mu"], progressbar=False)
    np.testing.assert_allclose(special.expit(through.posterior_predictive["mu"]), draws)
    shapley = pgp.contributions(trace.isel(draw=[0]), row, table).sum("feature")
    f = pgp.predict(trace.isel(draw=[0]), pd.concat([row, table]))
    np.testing.assert_allclose(shapley[..., 0], f[..., 0] - f[..., 1:].mean("row"), atol=1e-9)


def test_such_a_gap_can_be_neither_fitted_nor_plotted(idata):
    with regression(X, y):
        pgp.set_covariates("mu", X.assign(a=X["a"].mask(X.index == 0)))
        with pytest.raises(ValueError, match="missing values or new levels in 'a'"):
            sample()
    with pytest.raises(ValueError, match="'a' had no missing value"):
        pgp.partial_dependence(idata, X, grid={"a": [np.nan]})


def test_a_softmax_runs_over_the_outputs_and_a_link_that_mixes_rows_is_refused():
    with pm.Model():
        pgp.GibbsBART("mu", X, m=5, size=3)
        trace = sample(5, tune=5)
    expected = special.softmax(pgp.predict(trace, X), axis=2)
    np.testing.assert_allclose(pgp.predict(trace, X, inverse_link=special.softmax), expected)
    curve = pgp.partial_dependence(trace, X, "a", inverse_link=special.softmax)["a"]
    np.testing.assert_allclose(curve.sum("output"), 1)
    with pytest.raises(ValueError, match="mixes the values of different rows"):
        pgp.predict(trace, X, inverse_link=lambda f: special.softmax(f, axis=-1))
