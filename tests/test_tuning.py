"""What tuning is for, and that a step's state holds all that it has learned."""

import copy

import numpy as np
import pymc as pm
import pytest
from helpers import LEARNERS, friedman, regression, sample, step_data

import pymc_gibbsprior as pgp

X, y = step_data(60, 20)


def advance(step, point, draws):
    for _ in range(draws):
        point, _ = step.step(point)
    return point


@pytest.mark.parametrize("path", ["auto", "general"])
@pytest.mark.parametrize("learner", LEARNERS)
def test_another_step_goes_on_exactly_from_the_sampling_state(learner, path):
    model = regression(X, y, learner, prior=pgp.GibbsPrior.dart())
    first, second = (pgp.PGBARTGibbs(model=model, path=path) for _ in range(2))
    first.setup_chain(np.random.default_rng(0), 100, 10)
    point = advance(first, model.initial_point(), 40)
    state = copy.deepcopy(first.sampling_state)
    expected = advance(first, point, 40)["mu_forest_cached__"]
    for step in (first, second):
        step.sampling_state = copy.deepcopy(state)
        np.testing.assert_array_equal(advance(step, point, 40)["mu_forest_cached__"], expected)


def test_tuning_learns_to_propose_a_column_that_is_in_doubt():
    rng = np.random.default_rng(0)
    wide = rng.random((100, 2000))
    side, noise = np.sign(wide[:, 0] - np.median(wide[:, 0])), rng.standard_normal(100)
    noise -= side * (side @ noise) / 100
    model = regression(wide, 0.5 * (0.45 * side + noise))  # a step of 4.5 standard errors
    step = pgp.PGBARTGibbs(model=model)
    sample(1, tune=500, chains=1, model=model, step=step)
    chances = step.sampler_state.chain.arrays["variables"]["proposal"]
    assert chances[0] > 10 / 2000
    assert chances.min() > 0.2 / 2000


def test_tempering_keeps_noise_out_of_a_precise_fit():
    """From a cold start at this precision, the first trees take any column and never let go."""
    rng = np.random.default_rng(0)
    covariates = rng.random((1000, 50))
    response = friedman(covariates) + 0.1 * rng.standard_normal(1000)
    with pm.Model():
        pm.Normal("y", pgp.GibbsBART("mu", covariates, response), 0.5, observed=response)
        idata = sample(5, tune=300, chains=4, pgbart_gibbs={"sweeps": 2})
    assert idata.posterior["mu_size"].mean() < 10
