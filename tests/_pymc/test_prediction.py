"""Each prediction uses the forest of its own draw, whatever has happened to the trace."""

import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import pymc.dims as pmd
import pytest
import xarray as xr
from helpers import EVERY_LEARNER, fit, regression, sample, step_data
from pymc.backends.zarr import ZarrTrace
from pymc.model.transform.optimization import freeze_dims_and_data

import pymc_gibbsprior as pgp

pytestmark = pytest.mark.compiled

X, y = step_data()
NEW = step_data(seed=5)[0]


def build():
    with pm.Model() as model:
        mu = pgp.GibbsBART("mu", pm.Data("X", X), y, m=5)
        pm.Normal("y", mu, pm.HalfNormal("sigma"), observed=y, shape=mu.shape)
    return model


@pytest.fixture(scope="module")
def idata():
    return sample(model=build())


def predictive(trace, model, name="mu"):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        result = pm.sample_posterior_predictive(
            trace, model, var_names=[name], predictions=True, progressbar=False
        )
    return result.predictions[name].to_numpy()


def assert_follows_its_own_draw(trace, model, rows=slice(None, None, -1)):
    """Training rows in another order must get the trace's own f, in that order."""
    pm.set_data({"X": X[rows]}, model=model)
    np.testing.assert_allclose(
        predictive(trace, model), trace.posterior["mu"][..., rows], atol=1e-10
    )


@pytest.mark.parametrize("rows", [slice(None, None, -1), slice(3, 4), slice(0, 7)])
def test_new_rows(idata, rows):
    assert_follows_its_own_draw(idata, build(), rows)


def test_thinning(idata):
    assert_follows_its_own_draw(
        idata.isel(draw=slice(1, None, 3), chain=[1], missing_dims="ignore"), build()
    )


def interrupt(trace, draw):
    if draw.draw_idx == 31:
        raise KeyboardInterrupt


def test_an_interrupted_run():
    trace = sample(model=build(), chains=1, callback=interrupt)
    assert trace.posterior.sizes["draw"] == 12
    assert_follows_its_own_draw(trace, build())


def test_do(idata):
    expected = pgp.predict(idata, NEW)
    np.testing.assert_allclose(predictive(idata, pm.do(build(), {"X": NEW})), expected, atol=1e-10)
    quiet = pm.do(build(), {"sigma": 1e-9})
    pm.set_data({"X": NEW}, model=quiet)
    np.testing.assert_allclose(predictive(idata, quiet, "y"), expected, atol=1e-7)
    np.testing.assert_allclose(
        predictive(idata, freeze_dims_and_data(quiet), "y"), expected, atol=1e-7
    )


IN_A_NEW_PROCESS = """
import sys, numpy as np, pymc as pm, xarray as xr
sys.path.append("..")
from test_prediction import X, build
for path in sys.argv[1:]:
    idata = xr.open_datatree(path)
    with build():
        pm.set_data({"X": X[::-1]})
        result = pm.sample_posterior_predictive(idata, random_seed=0, progressbar=False)
    np.save(path + ".npy", result.posterior_predictive["y"])
"""


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
@pytest.mark.slow
def test_saved_traces_predict_in_a_new_process(idata, tmp_path):
    noiseless = idata.copy(deep=True)
    noiseless.posterior["sigma"] = 1e-9 + 0 * noiseless.posterior["sigma"]
    paths = [tmp_path / "trace.nc", tmp_path / "trace.zarr"]
    noiseless.to_netcdf(paths[0])
    noiseless.to_zarr(paths[1])
    subprocess.run(
        [sys.executable, "-c", IN_A_NEW_PROCESS, *paths],
        cwd=Path(__file__).parent,
        check=True,
    )
    for path in paths:
        np.testing.assert_allclose(
            np.load(f"{path}.npy"), idata.posterior["mu"][..., ::-1], atol=1e-7
        )
        pd.testing.assert_frame_equal(pgp.inclusion(xr.open_datatree(path)), pgp.inclusion(idata))


@pytest.mark.parametrize("callback", [None, interrupt])
@pytest.mark.slow
def test_sampling_straight_into_zarr(callback):
    trace = sample(model=build(), trace=ZarrTrace(draws_per_chunk=1), chains=1, callback=callback)
    predicted = pgp.predict(trace, X)
    assert predicted.sizes["draw"] == (12 if callback else 20)
    np.testing.assert_allclose(
        predicted, trace.posterior["mu"][:, : predicted.sizes["draw"]], atol=1e-10
    )


@pytest.mark.parametrize("learner", EVERY_LEARNER)
@pytest.mark.slow
def test_several_outputs_with_dims(learner):
    with pm.Model(coords={"side": ["up", "down"], "obs": np.arange(40)}) as model:
        mu = learner("mu", X, [y, 100 - y], m=10, dims=("side", "obs"))
        pm.Normal("y", mu, 0.3, observed=[y, 100 - y], dims=("side", "obs"))
        trace = sample(50, tune=50)
        pgp.set_covariates("mu", NEW[:3])
    predicted = pgp.predict(trace, NEW[:3])
    assert predicted.dims == ("chain", "draw", "output", "row")
    assert list(predicted["output"]) == ["up", "down"]
    assert trace.posterior["mu_scale"].dims[-1] == "side"
    np.testing.assert_allclose(predictive(trace, model), predicted, atol=1e-10)
    np.testing.assert_allclose(predicted.sum("output").mean(("chain", "draw")), 100, atol=0.5)


def test_data_and_likelihood_from_pymc_dims():
    with pm.Model(coords={"obs": np.arange(40), "feature": list("abc")}) as model:
        mu = pgp.GibbsBART("mu", pmd.Data("X", X, dims=("obs", "feature")), y, m=5)
        pmd.Normal("y", mu, pmd.HalfNormal("sigma"), observed=pmd.as_xtensor(y, dims=("obs",)))
        trace = sample(50, tune=50)
        pgp.set_covariates("mu", pd.DataFrame(X[::-1, ::-1], columns=list("cba")))
    assert trace.sample_stats["gaussian_path"].all()
    assert pgp.select(trace)[0] == "a"
    np.testing.assert_allclose(
        predictive(trace, model), trace.posterior["mu"][..., ::-1], atol=1e-10
    )


def test_a_trace_without_forests_names_the_cause():
    with build():
        with pytest.warns(UserWarning, match="leaves out 'mu_forest'"):
            trace = sample(var_names=["mu", "sigma"])
        with pytest.raises(
            ValueError, match="no 'mu_forest', so predictions would come from the prior"
        ):
            pm.sample_posterior_predictive(trace, progressbar=False)
        prior = pm.sample_posterior_predictive(
            trace, sample_vars=["mu_forest", "y"], progressbar=False
        )
    assert prior.posterior_predictive["y"].shape == (2, 20, 40)
    for function in (pgp.inclusion, pgp.select, pgp.split_counts, lambda t: pgp.predict(t, X)):
        with pytest.raises(ValueError, match="no 'mu_forest'"):
            function(trace)
    with pytest.raises(ValueError, match="no forests"):
        pgp.inclusion(xr.DataTree.from_dict({"posterior": xr.Dataset({"a": 1.0})}))


def test_f_can_be_left_out_of_the_trace():
    idata = sample(model=build())
    trace = sample(model=build(), var_names=["mu_forest", "sigma"])
    np.testing.assert_allclose(predictive(trace, build()), idata.posterior["mu"], atol=1e-10)


def test_a_wrong_number_of_columns_is_refused_everywhere(idata):
    for wrong in (X[:, :2], np.hstack([X, X])):
        with pytest.raises(ValueError, match="columns, but 3 were fitted"):
            pgp.predict(idata, wrong)
        with build():
            pm.set_data({"X": wrong})
            with pytest.raises(ValueError, match="number of columns"):
                pm.sample_posterior_predictive(idata, progressbar=False)
            with pytest.raises(ValueError, match="columns, but 'mu' was created with 3"):
                sample()


def test_a_model_rebuilt_with_other_levels_is_refused():
    table = pd.DataFrame({"x": X[:, 0], "kind": ["a", "b", "c", "d"] * 10})
    trace, other = fit(table, y), table.replace("a", "z")
    with pytest.raises(ValueError, match="other column names or levels"):
        predictive(trace, regression(other, y))


def test_a_small_change_to_large_values_is_not_taken_for_no_change():
    times = 1.7e12 + 1000 * X[:, :1]
    model = regression(times, y)
    trace = sample(model=model)
    pgp.set_covariates("mu", times[::-1], model=model)
    np.testing.assert_allclose(
        predictive(trace, model), trace.posterior["mu"][..., ::-1], atol=1e-10
    )
