"""A fit that cannot be trusted is kept, and says so. A healthy one is quiet."""

import logging
import re
import warnings

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from helpers import (
    LEARNERS,
    chain_from_prior,
    fit,
    messages,
    regression,
    sample,
    step_data,
)

import pymc_gibbsprior as pgp
from pymc_gibbsprior._kernels.moves.table import NUMBER_OF, new_tally
from pymc_gibbsprior._mcmc.checks import Checks

X, y = step_data()


def build(covariates, response):
    with pm.Model():
        pgp.GibbsBART("mu", covariates, response)


@pytest.mark.compiled
@pytest.mark.parametrize(
    ("learner", "likelihood", "options"),
    [
        (pgp.GibbsBART, pm.Normal, {}),
        (pgp.GibbsMARS, pm.Normal, {}),
        (pgp.GibbsBART, pm.StudentT, {"nu": 4}),
    ],
)
@pytest.mark.slow
def test_data_without_noise_give_a_trace_and_a_warning(learner, likelihood, options):
    covariates = np.column_stack([np.arange(40) % 2, np.arange(40) % 5 == 0])
    response = covariates @ [3.0, 1.0]
    with pm.Model():
        mu = learner("mu", covariates, m=10)
        likelihood("y", mu=mu, sigma=pm.HalfNormal("sigma"), observed=response, **options)
        with pytest.warns(UserWarning, match="noise has collapsed.*no noise"):
            idata = sample(100, tune=400, chains=1)
    errors = np.abs(pgp.predict(idata, covariates)[0, -1] - response)
    assert np.median(errors) < 1e-3  # a Student-t may take a few rows for outliers
    with pytest.warns(UserWarning, match="noise has collapsed"):
        pgp.inclusion(idata)


@pytest.mark.parametrize("learner", LEARNERS)
def test_precise_data_far_from_zero_are_not_taken_for_a_collapse(learner):
    rng = np.random.default_rng(0)
    flag = np.arange(200) % 2
    response = 1e6 + flag + 1e-3 * rng.standard_normal(200)
    with pm.Model(), warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        pm.Normal("y", learner("mu", flag, response, m=10), 1e-3, observed=response)
        assert not sample(50, tune=50, chains=1).sample_stats["noise_collapsed"].any()


def test_repeated_rows_and_a_column_that_is_y_are_named():
    covariates, response = step_data(220)
    rows = np.r_[:220, :20]
    with pytest.warns(UserWarning, match="20 of the 240 rows repeat"):
        build(covariates[rows], response[rows])
    for copy in (response, np.exp(-response)):
        with pytest.warns(UserWarning, match="Y itself.*'leak'"):
            build(pd.DataFrame(covariates, columns=list("abc")).assign(leak=copy), response)


def test_repeats_are_found_behind_an_identifier_or_rounding_and_without_y():
    covariates, response = (np.concatenate([part, part]) for part in step_data(200))
    with pytest.warns(UserWarning, match="200 of the 400 rows repeat"):
        build(np.c_[covariates, np.arange(400)], response)
    with pytest.warns(UserWarning, match="200 of the 400 rows repeat"):
        build(covariates, np.round(2 * response) / 2)
    with pm.Model():
        pm.Normal("y", pgp.GibbsBART("mu", covariates), observed=response)
        with pytest.warns(UserWarning, match="200 of the 400 rows repeat"):
            pgp.PGBARTGibbs()


def test_a_row_of_totals_is_refused():
    table = pd.DataFrame(X)
    table.loc["Total"] = table.sum().round(2)
    with pytest.raises(ValueError, match="Row 'Total' is the sum of all the other rows"):
        build(table, None)


@pytest.mark.parametrize("m", [5, 50], ids=["sigma stays in the tail", "f goes through the rows"])
@pytest.mark.slow
def test_a_prior_that_the_data_contradict_is_named_once_and_its_remedy_works(m):
    def fitted(sd):
        with pm.Model(), messages() as said:
            mu = pgp.GibbsBART("mu", X, m=m)
            pm.Normal("y", mu, pm.HalfNormal("sigma", sd), observed=150 * y)
            return sample(50, tune=400), said

    idata, [message] = fitted(1.0)
    assert "contradict the prior on 'sigma'" in message
    with pytest.warns(UserWarning, match="contradict the prior on 'sigma'"):
        pgp.select(idata)
    idata, said = fitted(np.std(150 * y))
    assert not said
    assert idata.posterior["sigma"].mean() == pytest.approx(150 * 0.3, rel=0.4)


def test_a_forest_that_is_full_says_so_once_and_its_remedy_works():
    with messages() as said:
        fit(X, y, max_splits=4)
    [message] = said
    with messages() as said:
        fit(X, y, max_splits=int(re.search(r"max_splits=(\d+)", message)[1]))
    assert not said


@pytest.mark.filterwarnings("error")
def test_rows_at_a_censoring_limit_are_not_repeats():
    rng = np.random.default_rng(0)
    table = np.c_[rng.random(400), rng.integers(2, size=400)]
    with pm.Model():
        pgp.GibbsBART("mu", table, rng.normal(table.sum(axis=1)).clip(0, 1.5))


@pytest.mark.filterwarnings("error")
def test_rows_that_are_equal_by_chance_are_not_repeats():
    rng = np.random.default_rng(0)
    design = rng.integers(2, size=(400, 3))
    build(design, rng.poisson(3 + design[:, 0]))
    build(design, rng.normal(design[:, 0], 2).round(1))
    build(np.repeat(X, 5, axis=0), rng.normal(size=200))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.slow
def test_warnings_of_other_processes_reach_the_user_and_the_trace(caplog):
    with caplog.at_level(logging.ERROR, "pymc"):
        idata = sample(model=regression(X, y, max_splits=4), cores=2, mp_ctx="fork")
    assert caplog.text.count("Raise `max_splits`") == 1
    for function in (pgp.inclusion, pgp.select):
        with pytest.warns(UserWarning, match="Raise `max_splits`"):
            function(idata)


@pytest.mark.parametrize(("move", "frozen"), [("slide", True), ("refresh", True), ("birth", False)])
def test_only_changes_of_structure_show_that_a_chain_moves(move, frozen):
    tally = new_tally()
    tally["tried"] = 1000
    tally["accepted"][NUMBER_OF[move]] = 500
    said = Checks(1).record(chain_from_prior(pgp.GibbsBART, X)[0], tally, False, False)
    assert [finding.cause for finding in said] == ["frozen"] * frozen


@pytest.mark.parametrize("learner", LEARNERS)
def test_refitting_on_rows_that_the_grid_misses_is_a_warning(learner):
    covariates, response = step_data(200)
    for changed in (100 * covariates + 50, 0.5 + covariates / 1000):
        with regression(covariates, response, learner):
            pgp.set_covariates("mu", changed)
            with pytest.warns(UserWarning, match="in 0, 1, 2 they mostly lie beyond or between"):
                pgp.PGBARTGibbs()
    with regression(covariates, response, learner), warnings.catch_warnings():
        warnings.simplefilter("error")
        pgp.set_covariates("mu", step_data(200, seed=1)[0])
        pgp.PGBARTGibbs()
