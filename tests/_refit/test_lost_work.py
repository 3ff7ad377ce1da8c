"""An interrupt, or a late error, keeps what has been computed."""

import signal

import numpy as np
import pymc as pm
import pytest
import xarray as xr
from helpers import messages, regression, sample, step_data

import pymc_gibbsprior as pgp
from pymc_gibbsprior._mcmc.sampler import Sampler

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
