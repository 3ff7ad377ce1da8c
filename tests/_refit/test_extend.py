"""`extend` continues a fit, wherever its chains run, and keeps what it has drawn."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pymc as pm
import pymc_bart as pmb
import pytest
import xarray as xr
import zarr
from fixtures.make_fixture import build_model
from helpers import dask_client, regression, sample, step_data
from pymc.backends.zarr import ZarrTrace
from scipy import stats

import pymc_gibbsprior as pgp
from pymc_gibbsprior._refit.continuation import Runner

pytestmark = pytest.mark.filterwarnings("ignore:The chains disagree")

X, y = step_data(40, 4)
QUICK = {"tune": 50, "random_seed": 1, "progressbar": False}


def build(response=y, **options):
    with pm.Model(coords={"row": 100 + np.arange(40)}) as model:
        mu = pgp.GibbsBART("mu", X, dims="row", **{"m": 5} | options)
        pm.Normal("y", mu, pm.HalfNormal("sigma"), observed=response, dims="row")
    return model


@pytest.fixture(scope="module")
def fit():
    return sample(60, tune=100, model=build(), pgbart_gibbs={"sweeps": 3})


@pytest.fixture(scope="module")
def longer(fit):
    return pgp.extend(fit, build(), draws=70, **QUICK)


def test_the_longer_trace_begins_with_the_old_one_and_goes_on_like_it(fit, longer):
    assert fit.posterior.sizes["draw"] == 60
    for group in ("posterior", "sample_stats"):
        np.testing.assert_array_equal(longer[group]["draw"], np.arange(130))
        xr.testing.assert_identical(
            longer[group].to_dataset().isel(draw=slice(60)), fit[group].to_dataset()
        )
        assert longer[group].to_dataset().dtypes == fit[group].to_dataset().dtypes
    new = longer.isel(draw=slice(60, None), missing_dims="ignore")
    np.testing.assert_allclose(pgp.predict(new, X), new.posterior["mu"], atol=1e-10)
    np.testing.assert_array_equal(new.sample_stats["model_size"], new.posterior["mu_size"])
    assert (new.sample_stats["sweeps"] == 3).all()
    assert new.sample_stats["acceptance_rate"].mean() > 0.6
    assert (new.sample_stats["step_size"].std("draw") < 1e-12).all()  # tuning is over
    np.testing.assert_allclose(new.posterior["sigma"].mean(), fit.posterior["sigma"].mean(), 0.2)
    assert len(np.unique(longer.posterior["mu"][..., 0])) == 2 * 130


@pytest.fixture(scope="module")
def wider(fit):
    return pgp.extend(fit, build(), chains=2, cores=1, **QUICK)


def test_new_chains_follow_the_old_ones_and_are_like_them(fit, wider):
    for group in ("posterior", "sample_stats"):
        np.testing.assert_array_equal(wider[group]["chain"], np.arange(4))
        first = wider[group].to_dataset().isel(chain=[0, 1])
        xr.testing.assert_identical(first, fit[group].to_dataset())
        assert wider[group].to_dataset().dtypes == fit[group].to_dataset().dtypes
    np.testing.assert_allclose(pgp.predict(wider, X), wider.posterior["mu"], atol=1e-10)
    assert (wider.sample_stats["sweeps"] == 3).all()
    np.testing.assert_allclose(wider.posterior["sigma"].mean("draw"), 0.3, atol=0.15)
    assert len(np.unique(wider.posterior["mu"][..., 0])) == 4 * 60  # though the seed is the same
    assert pgp.select(wider)[0] == 0
    assert wider.attrs["extending_time"] > 0
    assert "extending_time" not in fit.attrs


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.slow
def test_new_chains_are_the_same_on_all_cores_and_on_dask(fit, wider):
    results = [pgp.extend(fit, build(), chains=2, **QUICK)]
    with dask_client() as client:
        options = {"executor": client.get_executor(), "compile_kwargs": {"mode": "FAST_COMPILE"}}
        results.append(pgp.extend(fit, build(), chains=2, **options | QUICK))
    for result in results:
        xr.testing.assert_equal(result.posterior.to_dataset(), wider.posterior.to_dataset())


@pytest.mark.slow
def test_an_interrupt_keeps_the_chains_that_have_finished(fit, monkeypatch):
    run, starts = Runner.run, []

    def failing(runner, bookmark, *others):
        starts.append(bookmark.point is None)
        if sum(starts) == 2:
            raise KeyboardInterrupt
        return run(runner, bookmark, *others)

    monkeypatch.setattr(Runner, "run", failing)
    idata = pm.compute_log_likelihood(fit.copy(), model=build(), progressbar=False)
    with pytest.warns(UserWarning, match="interrupted"):
        result = pgp.extend(idata, build(), draws=10, chains=5, cores=1, **QUICK)
    assert result.log_likelihood["y"].shape == (3, 70, 40)


@pytest.mark.slow
def test_a_precision_adds_chains_where_they_stay_apart():
    """The sign of `side`, which NUTS cannot change, decides which column f needs."""
    steps = 2.0 * (X[:, :2] > 0.5)
    with pm.Model() as model:
        side = pm.Normal("side")
        pm.Potential("wells", -200 * (side**2 - 1) ** 2)
        mu = pgp.GibbsBART("mu", X[:, :2], m=5, center=1, scale=1)
        rest = pm.math.switch(side > 0, steps[:, 0], steps[:, 1])
        pm.Normal("y", mu + rest, 0.3, observed=steps.sum(axis=1))
    stuck = sample(100, tune=100, model=model, initvals=[{"side": 1}, {"side": -1}])
    assert pgp.inclusion(stuck)["relevance_mcse"].min() > 0.4
    result = pgp.extend(stuck, model, mcse=0.2, cores=1, **QUICK)
    assert result.posterior.sizes["draw"] == 100
    assert result.posterior.sizes["chain"] >= 4
    assert pgp.inclusion(result)["relevance_mcse"].max() <= 0.2


@pytest.mark.slow
def test_a_precision_adds_draws_where_the_chains_mix():
    """Short chains look apart by chance in about one fit of twenty."""
    sizes, model = [], regression(X, y)
    for seed in range(5):
        mixing = sample(100, tune=100, model=model, random_seed=seed)
        mcse = pgp.inclusion(mixing)["mcse"].max() / 1.5
        longer = pgp.extend(mixing, model, mcse=mcse, cores=1, **QUICK).posterior
        sizes.append([longer.sizes["chain"], longer.sizes["draw"]])
    chains, draws = np.median(sizes, axis=0)
    assert chains == 2
    assert draws > 100


@pytest.mark.slow
def test_a_fit_from_disk_goes_on_in_the_same_way(fit, longer, tmp_path, capsys):
    fit.to_netcdf(tmp_path / "fit.nc")
    with build():
        options = QUICK | {"progressbar": True}
        again = pgp.extend(xr.open_datatree(tmp_path / "fit.nc"), draws=70, **options)
    xr.testing.assert_equal(again.posterior.to_dataset(), longer.posterior.to_dataset())
    assert "70 more draws in each chain" in capsys.readouterr().out
    again.to_netcdf(tmp_path / "longer.nc")


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.slow
def test_executors_and_processes_give_the_same_draws(fit, longer):
    model = build()
    results = [pgp.extend(fit, model, draws=70, cores=2, **QUICK)]
    with dask_client() as client, ThreadPoolExecutor(2) as threads:
        for executor in (client.get_executor(), threads):
            options = {"executor": executor, "compile_kwargs": {"mode": "FAST_COMPILE"}}  # as here
            results.append(pgp.extend(fit, model, draws=70, **options | QUICK))
    for result in results:
        xr.testing.assert_equal(result.posterior.to_dataset(), longer.posterior.to_dataset())


@pytest.mark.parametrize("error", [KeyboardInterrupt, MemoryError])
def test_an_interrupt_keeps_what_was_drawn(fit, longer, monkeypatch, error):
    run, calls = Runner.run, []

    def failing(*arguments):
        calls.append(arguments)
        if len(calls) == 4:
            raise error
        return run(*arguments)

    monkeypatch.setattr(Runner, "run", failing)
    with pytest.warns(UserWarning, match=f"interrupted by {error.__name__}"):
        result = pgp.extend(fit, build(), draws=1000, **QUICK)
    expected = longer.posterior.to_dataset().isel(draw=slice(110))
    xr.testing.assert_equal(result.posterior.to_dataset(), expected)


def test_the_log_likelihood_grows_too_and_predictions_are_named(fit):
    model, idata = build(), fit.copy()
    pm.compute_log_likelihood(idata, model=model, progressbar=False)
    pm.sample_posterior_predictive(idata, model, extend_inferencedata=True, progressbar=False)
    with pytest.warns(UserWarning, match="leaves out 'posterior_predictive'"):
        result = pgp.extend(idata, model, draws=5, pgbart_gibbs={"sweeps": 7}, **QUICK)
    draws = result.posterior
    expected = stats.norm.logpdf(y, draws["mu"], draws["sigma"].to_numpy()[..., None])
    np.testing.assert_allclose(result.log_likelihood["y"], expected)
    assert (result.sample_stats["sweeps"][:, 60:] == 7).all()
    assert "posterior_predictive" in idata.children


@pytest.mark.slow
def test_a_zarr_trace_keeps_its_statistics():
    model = build()
    idata = sample(model=model, trace=ZarrTrace(zarr.storage.MemoryStore()))
    result = pgp.extend(idata, model, draws=5, **QUICK)
    sizes = result.sample_stats["sampler_0__model_size"]
    np.testing.assert_array_equal(sizes, result.posterior["mu_size"])
    assert sizes.shape == (2, 25)


def test_a_trace_of_format_2_with_two_ensembles_goes_on_under_its_own_prior():
    old = xr.open_datatree(Path(__file__).parents[1] / "fixtures" / "format_2.nc")
    result = pgp.extend(old, build_model(center=0, scale=1, gates=["hinge"]), draws=4, **QUICK)
    for name in ("trees", "hinges"):
        assert pgp.split_counts(result, name).sizes["draw"] == old.posterior.sizes["draw"] + 4
    with pytest.raises(ValueError, match="another model"):
        pgp.extend(old, build_model(gates=["hinge"]), draws=4)
    with pytest.raises(ValueError, match=r'GibbsMARS\(gates=\("hinge",\)\)'):
        pgp.extend(old, build_model(center=0, scale=1), draws=4)


def test_what_cannot_go_on_is_refused_with_the_cause(fit):
    with_other = build()
    with with_other:
        pmb.BART("other", X, y, m=2)
    thinned = fit.copy()
    del thinned["posterior"]["sigma"]
    cases = {
        "`draws`, `chains` or `mcse`": (fit, build(), {}),
        "`chains` must be": (fit, build(), {"chains": 0}),
        "`mcse` must be": (fit, build(), {"mcse": 0}),
        "'y' is not what the trace was fitted to": (fit, build(y + 1), {"draws": 1}),
        "another model than this one": (fit, build(scale=y.std()), {"draws": 1}),
        "fitted with another prior": (fit, build(beta=2), {"draws": 1}),
        "with m=5": (fit, build(m=6), {"draws": 1}),
        "lacks 'sigma'": (thinned, build(), {"draws": 1}),
        "'other' cannot go on": (fit, with_other, {"draws": 1}),
        "Invalid key": (fit, build(), {"draws": 1, "sweep": 3}),
    }
    for message, (idata, model, options) in cases.items():
        with pytest.raises(ValueError, match=message):
            pgp.extend(idata, model, progressbar=False, **options)


def test_a_precision_that_is_reached_or_out_of_reach(fit):
    assert pgp.extend(fit, build(), mcse=0.9, **QUICK).posterior.sizes["draw"] == 60
    with pytest.warns(UserWarning, match="`mcse` is still"):
        result = pgp.extend(fit, build(), mcse=1e-4, draws=30, chains=0, **QUICK)
    assert result.posterior.sizes["draw"] == 90


@pytest.mark.slow
def test_over_seeds_the_probabilities_scatter_as_much_as_mcse_says():
    rng = np.random.default_rng(0)
    covariates = rng.random((60, 6))
    model = regression(covariates, rng.normal(covariates[:, :3] @ [1, 0.5, 0.3], 0.5), m=20)
    step, tables = pgp.PGBARTGibbs(model=model, sweeps=6), []
    for seed in range(12):
        short = sample(50, tune=50, model=model, step=step, random_seed=seed)
        result = pgp.extend(short, model, mcse=0.06, **QUICK | {"random_seed": seed})
        tables.append(pgp.inclusion(result).sort_index())
    prob, mcse = (np.array([table[name] for table in tables]) for name in ("prob", "mcse"))
    assert mcse.max() <= 0.06
    ratio = prob.var(axis=0, ddof=1).sum() / (mcse**2).mean(axis=0).sum()
    # The columns move together, so count only half of their 5 x 11 degrees of freedom.
    low, high = stats.chi2.interval(0.999, 27)
    assert low / 27 < ratio < high / 27
