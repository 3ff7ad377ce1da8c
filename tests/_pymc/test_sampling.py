"""The step inside `pm.sample`: seeds, state, warnings and resources."""

import gc
import logging
import multiprocessing
import os
import warnings

import bartrs
import numpy as np
import psutil
import pymc as pm
import pymc_bart as pmb
import pytensor
import pytensor.tensor as pt
import pytest
from helpers import LEARNERS, fit, flat, hard_trees, regression, sample, step_data
from scipy import stats

import pymc_gibbsprior as pgp
from pymc_gibbsprior._mcmc.chain import Chain
from pymc_gibbsprior._pymc.ops import Predict

X, y = step_data()


def with_sigma():
    with pm.Model() as model:
        mu = pgp.GibbsBART("mu", X, y, m=5)
        pm.Normal("y", mu, pm.HalfNormal("sigma"), observed=y)
    return model


@pytest.fixture
def strict_rounding(monkeypatch):
    """With fastmath, PyTensor's fresh and cached functions can differ in the last bits."""
    monkeypatch.setenv("PYTENSOR_FLAGS", f"{os.getenv('PYTENSOR_FLAGS', '')},numba__fastmath=False")
    with pytensor.config.change_flags(numba__fastmath=False):
        yield


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.compiled
@pytest.mark.slow
def test_one_seed_gives_the_same_draws_in_any_process(strict_rounding):
    """One ensemble takes the Gaussian path, and the other the general one."""
    with pm.Model() as model:
        sigma = pm.HalfNormal("sigma") * pt.exp(pgp.GibbsBART("noise", X, m=5))
        pm.Normal("y", pgp.GibbsBART("mu", X, y, m=5), sigma, observed=y)
    serial = sample(model=model)
    for method in ("fork", "spawn"):
        parallel = sample(model=model, cores=2, mp_ctx=method)
        np.testing.assert_array_equal(
            serial.posterior["mu_forest"], parallel.posterior["mu_forest"]
        )
    assert not np.allclose(
        serial.posterior["mu"], sample(model=model, random_seed=2).posterior["mu"]
    )


@pytest.mark.parametrize("learner", LEARNERS)
def test_chains_differ_when_the_ensemble_is_the_only_free_variable(learner):
    idata = fit(X, y, learner)
    first, second = idata.posterior["mu"].to_numpy()
    assert (first != second).all()
    assert set(idata.posterior.data_vars) - {"mu_kinds"} == {
        "mu",
        "mu_size",
        "mu_forest",
        "mu_scale",
    }
    np.testing.assert_array_equal(
        idata.posterior["mu_size"], (pgp.split_counts(idata) > 0).sum("feature")
    )
    np.testing.assert_array_equal(idata.posterior["mu_size"], idata.sample_stats["model_size"])
    expected = stats.norm.logpdf(y, idata.posterior["mu"], 0.5).sum(-1)
    np.testing.assert_allclose(idata.sample_stats["ensemble_loglik"], expected)


def test_a_second_run_keeps_nothing_from_the_first():
    new_X, new_y = step_data(55, seed=1)

    def run_on_new_data(model, **kwargs):
        pgp.set_covariates("mu", new_X, model=model)
        pm.set_data({"y_data": new_y}, model=model)
        return sample(model=model, **kwargs).posterior["mu"]

    used = regression(X, y)
    step = pgp.PGBARTGibbs(model=used)
    first = sample(model=used, step=step)
    assert first.posterior.equals(sample(model=used, step=step).posterior)
    expected = run_on_new_data(regression(X, y))
    np.testing.assert_array_equal(run_on_new_data(used, step=step), expected)
    again = sample(model=used)
    np.testing.assert_allclose(pgp.predict(again, new_X), expected, atol=1e-10)


@pytest.mark.slow
def test_fifty_fits_leave_nothing_behind(cheap_draws):
    process = psutil.Process()

    def usage():
        gc.collect()
        return process.memory_info().rss, sum(type(o) is Chain for o in gc.get_objects())

    children, model = set(multiprocessing.active_children()), regression(X, y, m=200)
    options = {"model": model, "tune": 2, "chains": 1}
    for i in range(55):
        if i == 5:
            memory, chains = usage()
        sample(2, pgbart_gibbs={"path": ["auto", "general"][i % 2]}, **options)
    assert usage()[1] <= chains
    assert usage()[0] - memory < 60e6  # one chain's state is 5 MB
    assert set(multiprocessing.active_children()) <= children


@pytest.mark.compiled
@pytest.mark.slow
def test_a_healthy_fit_is_quiet_and_a_stuck_sigma_is_not(caplog):
    """NUTS gives sigma an ESS of a fifth of the draws, so 1000 can pass R-hat 1.01 by chance."""
    model = with_sigma()
    options = {"model": model, "tune": 1000, "chains": 4, "compute_convergence_checks": True}
    with caplog.at_level(logging.INFO, "pymc"), warnings.catch_warnings():
        warnings.simplefilter("error")
        pgp.select(sample(4000, **options))
    assert "gaussian path" in caplog.text
    assert "rhat" not in caplog.text
    assert "effective sample size" not in caplog.text
    stuck = pm.Metropolis([model["sigma"]], scaling=1e-4, tune_interval=10**6, model=model)
    with caplog.at_level(logging.INFO, "pymc"):
        sample(200, step=stuck, **options | {"tune": 100})
    assert "rhat statistic is larger" in caplog.text


def test_sampling_leaves_no_warning_filter():
    model = with_sigma()
    before = list(warnings.filters)
    pgp.inclusion(sample(2, tune=2, model=model))
    assert warnings.filters == before


def test_a_full_forest_rejects_births_and_names_the_argument():
    with pytest.warns(UserWarning, match="max_splits"):
        idata = fit(X, y, max_splits=4)
    assert pgp.split_counts(idata).sum("feature").max() == 4
    assert idata.sample_stats["rejected_no_room"].sum() > 0


def test_the_progress_bar_shows_the_model_size(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    sample(model=regression(X, y), progressbar=True)
    assert "Model size" in capsys.readouterr().out


@pytest.mark.compiled
def test_nuts_reads_the_cached_fit_also_in_a_copy_of_the_model():
    for model in (with_sigma(), with_sigma().copy()):
        graph = pm.NUTS(
            [model["sigma"]], model=model
        )._logp_dlogp_func._pytensor_function.maker.fgraph
        assert [n.op.cached for n in graph.apply_nodes if isinstance(n.op, Predict)] == [True]
        point, _ = pgp.PGBARTGibbs(model=model).step(model.initial_point())
        assert np.isfinite(point["mu_forest_cached__"][-len(y) :]).all()


def test_nuts_runs_beside_an_ensemble_that_the_likelihood_does_not_use():
    idata = sample(model=pm.do(with_sigma(), {"mu": y + 0.1}))
    assert idata.posterior["sigma"].mean() == pytest.approx(0.1, abs=0.03)


def test_a_copy_of_the_model_samples_on_other_rows():
    model, (new_X, new_y) = regression(X, y).copy(), step_data(25, seed=3)
    pgp.set_covariates("mu", new_X, model=model)
    pm.set_data({"y_data": new_y}, model=model)
    idata = sample(model=model)
    np.testing.assert_allclose(idata.posterior["mu"], pgp.predict(idata, new_X), atol=1e-10)


def test_a_chain_can_start_from_a_stored_forest():
    model = regression(X, y, m=50)
    earlier = sample(model=model).posterior.isel(chain=0, draw=-1)
    options = {"initvals": {"mu_forest": earlier["mu_forest"].to_numpy()}, "tune": 0, "chains": 1}
    later = sample(1, model=model, pgbart_gibbs={"sweeps": 1, "batch": 0.02}, **options)
    assert np.corrcoef(flat(later.posterior["mu"])[0], earlier["mu"])[0, 1] > 0.98


@pytest.mark.parametrize(
    "arguments",
    [
        {"num_particles": 1},
        {"batch": 0},
        {"batch": (1, 1, 1)},
        {"sweeps": 0.5},
        {"path": "fast"},
        {"sweep": 3},
    ],
)
def test_a_bad_setting_is_refused_by_name(arguments):
    with regression(X, y), pytest.raises((ValueError, TypeError), match=next(iter(arguments))):
        pgp.PGBARTGibbs(**arguments)


@pytest.mark.parametrize(
    ("shape", "asked", "expected"),
    [
        ((40, 3), None, [4, 16]),
        ((40, 1000), None, [19, 43]),
        ((1500, 3), None, [4, 13]),
        ((40, 1000), 2, [2, 2]),
    ],
)
def test_sweeps_in_tuning_and_after_it_are_as_documented(shape, asked, expected, monkeypatch):
    model, seen = regression(*step_data(*shape), hard_trees), []
    step = pgp.PGBARTGibbs(model=model, sweeps=asked)
    monkeypatch.setattr(Chain, "follow", lambda _, plan, *args: seen.append(plan.sweeps))
    sample(1, tune=1, chains=1, model=model, step=step, init="adapt_diag")
    assert seen == expected
    assert step.sweeps == expected[1]


@pytest.mark.parametrize("by_hand", [False, True])
@pytest.mark.slow
def test_several_ensembles_beside_other_steps(by_hand):
    rng = np.random.default_rng(0)
    wide, z = rng.random((300, 4)), rng.random(300) < 0.5
    noise = rng.standard_normal(300) * np.where(wide[:, 2] > 0.5, 1.0, 0.2)
    response = 3 * (wide[:, 0] > 0.5) + 4 * z * wide[:, 1] + noise
    with pm.Model():
        mu = pgp.GibbsBART("mu", wide, response, m=10)
        tau = pgp.GibbsMARS("tau", wide[:, 1:], m=10, scale=3)
        log_sigma = pgp.GibbsBART("log_sigma", wide, m=10)
        plain = pmb.BART("plain", wide[:, 3:], 0.01 * noise, m=2)
        extra = pm.Bernoulli("on", 0.5) * pm.Normal("b", 0, 0.1) * wide[:, 3]
        pm.Normal("y", mu + z * tau + plain + extra, pt.exp(log_sigma), observed=response)
        steps = [pgp.PGBARTGibbs([mu, tau], 5), pgp.PGBARTGibbs(log_sigma)] if by_hand else None
        idata = sample(30, tune=100, chains=1, step=steps)
    assert issubclass(pgp.PGBARTGibbs, bartrs.PGBART)
    assert idata.sample_stats["gaussian_path"].mean(("chain", "draw")).sum() == 2
    for name, column in (("mu", 0), ("tau", 0), ("log_sigma", 2)):
        assert pgp.inclusion(idata, name)["prob"][column] == 1
    with pytest.raises(ValueError, match="several ensembles"):
        pgp.inclusion(idata)


@pytest.mark.slow
def test_a_free_intercept_beside_f_mixes():
    covariates, response = step_data(500)
    with pm.Model():
        mean = pm.Normal("intercept", 0, 5) + pgp.GibbsBART("mu", covariates, m=10)
        pm.Normal("y", mean, 0.3, observed=response)
        intercept = flat(sample(300, tune=100, chains=1).posterior["intercept"])
    # Without the location shift, this is above 0.99.
    assert np.corrcoef(intercept[1:], intercept[:-1])[0, 1] < 0.7


def test_a_pymc_bart_variable_is_not_moved_as_an_intercept():
    with pm.Model() as model:
        mean = pgp.GibbsBART("mu", X, y, m=5) + pmb.BART("other", X, y, m=2) + pm.Normal("level")
        pm.Normal("y", mean, 0.3, observed=y)
        step = pgp.PGBARTGibbs(rng=0)
    start = point = model.initial_point()
    for _ in range(5):
        point, _ = step.step(point)
    assert point["level"] != start["level"]
    np.testing.assert_array_equal(point["other"], start["other"])
