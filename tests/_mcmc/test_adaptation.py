"""What tuning is for, and that a step's state holds all that it has learned."""

import copy
import pickle

import numpy as np
import pymc as pm
import pytest
from helpers import LEARNERS, friedman, regression, replan, sample, step_data

import pymc_gibbsprior as pgp
from pymc_gibbsprior._mcmc.adaptation import Adaptation
from pymc_gibbsprior._mcmc.adaptation.proposal import _stump_scores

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
    point = advance(first, model.initial_point(), 70)  # so that tuning goes on afterwards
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


@pytest.mark.slow
def test_tempering_keeps_noise_out_of_a_precise_fit(monkeypatch):
    """From a cold start at this precision, the first trees take any column and hold on to it."""
    rng = np.random.default_rng(0)
    covariates = rng.random((1000, 50))
    response = friedman(covariates) + 0.1 * rng.standard_normal(1000)

    def noise_columns():
        with pm.Model():
            pm.Normal("y", pgp.GibbsBART("mu", covariates), 0.1, observed=response)
            idata = sample(5, tune=300, chains=4, pgbart_gibbs={"sweeps": 2})
        return idata.posterior["mu_size"].mean() - 5

    tempered = noise_columns()
    monkeypatch.setattr(Adaptation, "power", lambda *arguments: 1.0)
    assert tempered < 5 < noise_columns()


@pytest.mark.parametrize("path", ["auto", "general"])
def test_nothing_adapts_once_tuning_has_ended(path):
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=pgp.GibbsBART("mu", X, m=5), observed=y > 1)
        step = pgp.PGBARTGibbs(path=path)

    def learned():
        state = step.sampler_state
        proposal = state.chain.arrays["variables"]["proposal"].copy()
        return pickle.dumps((state.adaptation, state.learned, proposal))

    step.setup_chain(np.random.default_rng(0), 60, 30)
    point = advance(step, model.initial_point(), 59)
    before = learned()
    point = advance(step, point, 1)
    step.stop_tuning()
    tuned = learned()
    advance(step, point, 30)
    assert before != tuned == learned()


def test_a_columns_score_is_the_mean_evidence_over_its_cuts():
    rng = np.random.default_rng(0)
    bins, gradient = rng.integers(9, size=(3, 40), dtype=np.uint8), rng.standard_normal((2, 40))
    gradient -= gradient.mean(axis=1, keepdims=True)

    def z_squared(left):
        difference = gradient[:, left].mean(axis=1) - gradient[:, ~left].mean(axis=1)
        return difference @ difference / (1 / left.sum() + 1 / (~left).sum())

    expected = [np.mean([np.exp(z_squared(x <= c) / 2) for c in np.unique(x)[:-1]]) for x in bins]
    np.testing.assert_allclose(_stump_scores(bins, gradient), np.log(expected))


@pytest.mark.parametrize("path", ["auto", "general"])
@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.slow
def test_transfers_let_a_mirrored_copy_take_over(learner, path):
    """The two columns are alike to the posterior, and one split at a time seldom gets across."""
    rng = np.random.default_rng(0)
    x = rng.random(200)
    covariates = np.column_stack([x, -x, rng.random((200, 8))])
    model = regression(covariates, rng.normal(4 * x, 0.5), learner, m=50, prior=pgp.GibbsPrior(4))

    def changes_of_lead(transfers):
        step = pgp.PGBARTGibbs(model=model, path=path, sweeps=1)
        replan(step, transfers=transfers, joint_transfers=0)
        counts = pgp.split_counts(sample(200, tune=40, chains=1, model=model, step=step))[0]
        return np.count_nonzero(np.diff(counts[:, 0] > counts[:, 1]))

    assert changes_of_lead(3) > max(3 * changes_of_lead(0), 30)
