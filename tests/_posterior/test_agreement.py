"""A fit is warned of its chains only if its answer is in doubt, and gets one piece of advice."""

import re

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from helpers import edit_chain, fit, messages, regression, sample, step_data, with_second_chain

import pymc_gibbsprior as pgp
from pymc_gibbsprior._posterior.agreement import doubts_of_estimates, doubts_of_probabilities
from pymc_gibbsprior._posterior.probabilities import Probabilities


def probabilities(by_chain):
    """Return those of one feature, whose chains each have their own."""
    draws = np.random.default_rng(0).random((len(by_chain), 1000, 1)) < np.c_[by_chain][..., None]
    return Probabilities("relevance", pd.Series(), pd.DataFrame(), draws, pd.Index(["a"]))


@pytest.mark.parametrize(
    ("by_chain", "is_doubted"),
    [
        ([0.5, 0.5, 0.5, 0.5], False),
        ([0.3, 0.4, 0.6, 0.7], True),
        ([0.0, 0.0, 0.0, 1.0], True),
        ([0.8, 0.9, 0.95, 1.0], False),
        ([0.0, 0.05, 0.1, 0.2], False),
    ],
)
def test_only_a_feature_that_may_cross_the_threshold_is_doubted(by_chain, is_doubted):
    assert bool(doubts_of_probabilities(probabilities(by_chain))) == is_doubted
    assert bool(doubts_of_probabilities(probabilities(by_chain), None)) == (np.ptp(by_chain) > 0)


@pytest.mark.parametrize("unit", [1e-8, 1e8])
def test_an_estimate_is_doubted_if_its_error_matters_beside_its_sd_and_the_other_estimates(unit):
    noise = np.random.default_rng(0).normal(size=(4, 200, 1))
    apart = noise + np.arange(4)[:, None, None]

    def doubted(**estimates):
        doubts = doubts_of_estimates("{}", {name: unit * x for name, x in estimates.items()})
        return [(doubt.subject, doubt.stay_apart) for doubt in doubts]

    assert doubted(a=noise, constant=0 * noise) == []
    assert doubted(a=noise, b=apart) == [("'b'", True)]
    assert doubted(a=noise + 100, b=apart) == []


def test_chains_that_differ_only_in_a_nuisance_get_no_warning():
    X, y = step_data()
    idata = fit(X[:, :1], y, draws=200, scale=1.0)
    edit_chain(idata, 1, lambda header: header._replace(scale=header.scale + 100))
    idata.sample_stats["ensemble_loglik"][1] += 100
    with messages() as said:
        assert pgp.select(idata) == [0]
        pgp.effects(idata, X[:, :1])
    assert not said


@pytest.fixture(scope="module")
def apart():
    """Return X, and a fit whose two chains use different columns, as stuck ones would."""
    rng = np.random.default_rng(0)
    X = rng.random((60, 2))
    y, fits = rng.normal(4 * X.sum(axis=1)), []
    for weights in ([1, 0], [0, 1]):
        with pm.Model():
            pm.Normal("y", pgp.GibbsBART("mu", X, y, split_prior=weights), 1.5, observed=y)
            fits.append(sample(100, tune=100))
    return X, with_second_chain(*fits)


def warning_of(function, *arguments):
    with messages() as said:
        function(*arguments)
    [message] = said
    return message


def test_each_result_names_its_own_doubt_and_is_told_to_add_chains(apart):
    X, idata = apart
    advice = r"stay apart.*extend\(idata, model, chains=16\), which takes up to 8 times.* \d+ min"
    for subject, message in {
        "whether to select": warning_of(pgp.inclusion, idata),
        "the effect of": warning_of(pgp.effects, idata, X),
        "the importance of": warning_of(pgp.importance, idata, X),
    }.items():
        assert re.fullmatch(f"The chains disagree on {subject} [01], [01].*{advice}.", message)


def test_under_a_strong_signal_the_advice_is_more_trees_instead(apart):
    idata = apart[1].copy(deep=True)
    idata.sample_stats["advised_m"][:] = 200
    message = warning_of(pgp.select, idata)
    assert message.endswith("Create 'mu' with m=200, and sample again.")
    assert "extend" not in message


def test_several_faults_make_one_warning_with_the_advice_of_the_first(apart):
    idata = apart[1].copy(deep=True)
    idata.sample_stats["rejected_no_room"][:] = 1
    first, second = warning_of(pgp.select, idata).split("\n")
    assert "Raise `max_splits`" in first
    assert re.fullmatch(r"The chains disagree on .* up to [\d.]+", second)


@pytest.mark.slow
def test_chains_that_mix_are_told_to_add_draws_and_that_ends_the_warning():
    rng = np.random.default_rng(0)
    X = rng.random((60, 4))
    model = regression(X, rng.normal(X[:, :3] @ [1, 0.7, 0.5], 0.5))
    idata = sample(100, tune=100, model=model)
    message = warning_of(pgp.select, idata)
    draws = int(re.search(r"Monte Carlo error.*need more draws.*draws=(\d+)", message)[1])
    with messages() as said:
        pgp.select(pgp.extend(idata, model, draws=draws, random_seed=0, progressbar=False))
    assert not said
