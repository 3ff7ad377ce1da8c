"""The results of a `TransformedNormal` are on the scale of y, or say that they are not."""

from pathlib import Path

import numpy as np
import pymc as pm
import pytest
import xarray as xr
from fixtures import make_transformed
from helpers import messages, sample
from scipy import special

import pymc_gibbsprior as pgp

pytestmark = pytest.mark.filterwarnings("ignore:The chains disagree")

rng = np.random.default_rng(0)
X, GROUP = rng.random((300, 3)), np.arange(300) % 10
F = 2 * X[:, 0] + (X[:, 1] > 0.5)
OFFSETS = 0.3 * special.ndtri((GROUP + 0.5) / 10) + 0.5
Y = 1000 * np.exp(rng.normal(F + OFFSETS, 0.4))
SAVED = xr.open_datatree(Path(make_transformed.__file__).with_name("transformed.nc"))


def true_mean(f):
    return 1000 * np.exp(f + 0.08) * np.exp(OFFSETS).mean()


@pytest.fixture(scope="module")
def idata():
    """The offsets are known up to their unit on the transformed scale."""
    with pm.Model():
        mu = pgp.GibbsBART("mu", X, m=20) + pm.HalfNormal("unit", Y.std()) * OFFSETS
        pgp.TransformedNormal("y", mu, observed=Y)
        return sample(100, tune=150, chains=1)


def test_a_saved_trace_predicts_as_it_did():
    predicted = pgp.predict(SAVED, make_transformed.X)
    np.testing.assert_allclose(predicted, SAVED.posterior["expected"], rtol=1e-9)


@pytest.mark.parametrize("sigma", [1e-3, 0.4, 30, xr.DataArray([0.1, 1, 2, 3], dims="row")])
def test_the_mean_is_that_of_the_inverse_over_a_normal(sigma):
    g, mu = pgp.transformation(SAVED), xr.DataArray([-3, 0.4, 2, 9], dims="row")
    noise = xr.DataArray(special.ndtri((np.arange(20_000) + 0.5) / 20_000), dims="noise")
    expected = g.inverse(mu + sigma * noise).mean("noise")
    np.testing.assert_allclose(g.mean(mu, sigma), expected, rtol=3e-3, atol=1e-3)
    many = xr.DataArray(np.r_[mu, np.linspace(0, 2, 500)], dims="row")
    if np.ndim(sigma) == 0:
        np.testing.assert_array_equal(g.mean(many, sigma)[..., :4], g.mean(mu, sigma))


def test_the_inverse_undoes_the_function_and_draws_are_paired():
    g, y = pgp.transformation(SAVED), xr.DataArray([0, 0.5, 3, 100], dims="row")
    np.testing.assert_allclose(g.inverse(g(y)), y.broadcast_like(g(y)))
    some = {"chain": 1, "draw": [3, 0]}
    xr.testing.assert_allclose(g.inverse(g(y).sel(some) + 1), g.inverse(g(y) + 1).sel(some))
    assert str(g).endswith("Its ties at 0 are taken as rounded or censored.")


def test_a_log_is_learned(idata):
    g = pgp.transformation(idata)
    assert not g.is_identity.any()
    assert abs(g.power.mean()) < 3 * g.power.std() < 0.25
    assert str(g).startswith("y is transformed with probability 1.00, about as by the power")


def test_predictions_and_effects_are_of_the_mean_of_y(idata):
    predicted = pgp.predict(idata, X, summary=True)
    assert np.abs(np.log(predicted["mean"] / true_mean(F))).mean() < 0.08
    np.testing.assert_allclose(pgp.predict(idata, X).mean(("chain", "draw")), predicted["mean"])
    [(mean, low, high)] = pgp.effects(idata, X, features=1)[["mean", "low", "high"]].to_numpy()
    truth = np.mean(true_mean(2 * X[:, 0] + 1) - true_mean(2 * X[:, 0]))
    assert abs(mean - truth) < high - low < 0.5 * truth
    logs = pgp.predict(idata, X, inverse_link=np.log)
    np.testing.assert_allclose(logs, np.log(pgp.predict(idata, X)))
    np.testing.assert_allclose(pgp.predict(idata, X, transformed=True), idata.posterior["mu"])


def test_draws_of_the_identity_give_the_same_by_their_quicker_route(idata):
    mixed = idata.isel(draw=slice(6)).copy(deep=True)
    mixed.posterior["y_transformation"][:, ::2] = mixed.constant_data["y_knots"].to_numpy()
    slow = {"inverse_link": np.positive}
    curves = [pgp.partial_dependence(mixed, X, 0, grid=3, **each)[0] for each in ({}, slow)]
    xr.testing.assert_allclose(*curves)
    at_first = pgp.predict(mixed, np.c_[np.full(300, curves[0]["value"][0]), X[:, 1:]])
    np.testing.assert_allclose(curves[0][..., 0], at_first.mean("row"))
    np.testing.assert_allclose(
        pgp.importance(mixed, X), pgp.importance(mixed, X, **slow), atol=1e-9
    )


def test_a_product_on_the_scale_of_y_is_a_sum_on_the_other(idata):
    few = idata.isel(draw=slice(10))
    shares = [pgp.importance(few, X, transformed=flag).loc[1] for flag in (False, True)]
    assert shares[0]["total"] - shares[0]["main"] > 0.04 > shares[1]["total"] - shares[1]["main"]


def test_what_stays_transformed_says_so(idata):
    few = idata.isel(draw=slice(5))
    labels = [
        pgp.plot_partial_dependence(few, X, 0, transformed=flag).viz["figure"].item().axes[0]
        for flag in (False, True)
    ]
    assert labels[0].get_ylabel() == "expected y"
    assert "transformed" in labels[1].get_ylabel()
    with pytest.warns(UserWarning, match="on the transformed scale"):
        pgp.contributions(few, X[:2], X)


LOCATIONS = {
    "a factor": lambda f: (2 * f, None),
    "two ensembles": lambda f: (f + pgp.GibbsBART("other", X, m=3), None),
    "a varying sigma": lambda f: (f, Y.std() * pm.math.sigmoid(pgp.GibbsBART("other", X, m=3))),
}


@pytest.mark.slow_but("a factor")
@pytest.mark.parametrize("name", LOCATIONS)
def test_an_ensemble_that_does_not_give_the_mean_is_not_passed_off_as_it(name):
    with pm.Model():
        pgp.TransformedNormal("y", *LOCATIONS[name](pgp.GibbsBART("mu", X, m=3)), observed=Y)
        fit = sample(10, tune=40, chains=1)
    with pytest.warns(UserWarning, match="'mu' on the transformed scale"):
        np.testing.assert_allclose(pgp.predict(fit, X, "mu"), fit.posterior["mu"])
    with messages() as said:
        pgp.predict(fit, X, "mu", transformed=True)
    assert not said
