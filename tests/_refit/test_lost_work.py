"""An interrupt, or a late error, keeps what has been computed."""

import multiprocessing
import os
import signal
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pymc as pm
import pytest
import xarray as xr
from helpers import messages, regression, sample, step_data

import pymc_gibbsprior as pgp
from pymc_gibbsprior._mcmc.sampler import Sampler
from pymc_gibbsprior._refit import growing
from pymc_gibbsprior._refit.continuation import Runner
from pymc_gibbsprior._refit.jobs import run_jobs

X, y = step_data()
QUIET = {"cores": 1, "progressbar": False}


@pytest.fixture
def ctrl_c():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield lambda: signal.raise_signal(signal.SIGINT)
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler


def test_ctrl_c_waits_for_the_end_of_a_draw_and_keeps_those_before(ctrl_c, monkeypatch):
    """Inside a draw, Numba would turn it into a crash or a SystemError."""
    model = regression(X, y)
    step, draw, finished = pgp.PGBARTGibbs(model=model), Sampler.draw, []

    def interrupted(*arguments):
        if len(finished) == 30:
            ctrl_c()
        finished.append(draw(*arguments))
        return finished[-1]

    monkeypatch.setattr(Sampler, "draw", interrupted)
    idata = sample(model=model, step=step, chains=1)
    assert len(finished) == 31
    assert pgp.predict(idata, X).sizes["draw"] == 10


@pytest.mark.parametrize("at", [5, 25], ids=["in tuning", "after it"])
@pytest.mark.slow
def test_ctrl_c_keeps_the_finished_folds(ctrl_c, at):
    model = regression(X, y)
    idata, starts = sample(model=model, chains=1), []

    def interrupt(trace, draw):
        starts.extend([draw] * (draw.draw_idx == 0))
        if len(starts) == 2 and draw.draw_idx == at:
            ctrl_c()

    options = {"k": 2, "tune": 20} | QUIET
    with pytest.raises(KeyboardInterrupt, match="1 finished folds are kept") as caught:
        pgp.kfold(idata, model, callback=interrupt, **options)
    with messages():
        resumed = pgp.kfold(idata, model, finished=caught.value.finished, **options)
        assert resumed.elpd == pgp.kfold(idata, model, **options).elpd


def test_extend_keeps_its_draws_whatever_happens_after_them(monkeypatch):
    model = regression(X, y)
    idata = sample(model=model)
    idata["log_likelihood"] = xr.Dataset({"by hand": idata.posterior["mu"]})
    with pytest.warns(UserWarning, match="leaves out 'log_likelihood/by hand'"):
        assert pgp.extend(idata, model, draws=5, tune=50, **QUIET).posterior.sizes["draw"] == 25
    idata["log_likelihood"] = xr.Dataset({"y": idata.posterior["mu"]})
    monkeypatch.setattr(pm, "compute_log_likelihood", lambda *_, **__: 1 / 0)
    with pytest.warns(UserWarning, match="draws are kept, but ZeroDivisionError"):
        assert pgp.extend(idata, model, draws=5, tune=50, **QUIET).posterior.sizes["draw"] == 25


@pytest.mark.compiled
@pytest.mark.slow
def test_hinges_that_fit_the_response_exactly_leave_a_trace_that_can_be_read():
    covariates, response = step_data(100)
    table = np.c_[covariates, response]
    with pm.Model():
        pm.Normal("y", pgp.GibbsMARS("mu", table), pm.HalfNormal("sigma"), observed=response)
        with pytest.warns(UserWarning, match="Y itself"):
            idata = sample(1000, tune=1000, chains=1)
    assert np.abs(pgp.predict(idata, table) - response).max() < 0.01


@pytest.fixture
def pools(monkeypatch):
    """Give `extend` threads in place of processes, and list the size of each pool."""
    sizes = []
    monkeypatch.setattr(
        growing, "ProcessPoolExecutor", lambda n: sizes.append(n) or ThreadPoolExecutor(n)
    )
    return sizes


@pytest.mark.filterwarnings("ignore:The chains disagree")
@pytest.mark.parametrize("cores", [1, 2])
def test_a_chain_that_fails_does_not_take_the_others_with_it(cores, pools, monkeypatch):
    model, run, failures = regression(X, y), Runner.run, [MemoryError]

    def failing_first(*arguments):
        if failures:
            raise failures.pop()
        return run(*arguments)

    monkeypatch.setattr(Runner, "run", failing_first)
    with pytest.warns(UserWarning, match="interrupted by MemoryError"):
        wider = pgp.extend(
            sample(model=model), model, chains=3, tune=50, **QUIET | {"cores": cores}
        )
    assert wider.posterior.sizes["chain"] == 4


def test_no_chain_waits_in_a_pools_queue_where_ctrl_c_could_not_cancel_it(pools, monkeypatch):
    model, submit, submitted = regression(X, y), ThreadPoolExecutor.submit, []
    idata = sample(model=model)

    def interrupted(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(growing, "run_packed", interrupted)
    monkeypatch.setattr(ThreadPoolExecutor, "submit", lambda *a: submitted.append(a) or submit(*a))
    with pytest.warns(UserWarning, match="interrupted by KeyboardInterrupt"):
        pgp.extend(idata, model, chains=8, **QUIET | {"cores": 2})
    assert len(submitted) == 2


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="It needs an affinity.")
@pytest.mark.filterwarnings("ignore:The chains disagree")
def test_given_one_cpu_extend_starts_no_process(pools):
    model, allowed = regression(X, y), os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(allowed)])
    try:
        wider = pgp.extend(sample(model=model), model, chains=2, tune=50, progressbar=False)
    finally:
        os.sched_setaffinity(0, allowed)
    assert (wider.posterior.sizes["chain"], pools) == (4, [])


def die_or_answer(number):
    if number == 1:
        os._exit(1)
    return number


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_process_that_is_killed_leaves_the_results_before_it():
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        outcomes = dict(run_jobs(die_or_answer, {i: [i] for i in range(3)}, pool, 1))
    assert [isinstance(outcomes[i], Exception) for i in range(3)] == [False, True, True]
