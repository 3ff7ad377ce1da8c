"""Bayes factors, on prior draws that are thinned by a likelihood whose ratio is known."""

import numpy as np
import pymc as pm
import pytest
from helpers import as_trace, fit, prior_of, step_data
from scipy import special

import pymc_gibbsprior as pgp
from pymc_gibbsprior._ensemble.prior_draw import draw_stored

X = np.random.default_rng(0).random((30, 6))
WEIGHTS = [5, 1, 1, 0.3, 2, 0]
PRIORS = {
    "default": {},
    "weights and include": {"split_prior": WEIGHTS, "include": [1]},
    "concentration": {"prior": pgp.GibbsPrior(0.5, 0.3, p_empty=0.2), "include": [1, 2]},
    "spike and forest": {"prior": pgp.GibbsPrior.spike_and_forest(), "groups": {"g": [4, 5]}},
    "DART": {"prior": pgp.GibbsPrior.dart(), "split_prior": WEIGHTS},
    "plain": {"prior": pgp.GibbsPrior.uniform()},
}


def prior_draws(n, X=X, **options):
    with pm.Model() as model:
        pgp.GibbsBART("mu", X, m=5, soft=False, **options)
    ensemble, rng = prior_of(model), np.random.default_rng(1)
    return model, np.array([draw_stored(ensemble, rng) for _ in range(n)])


@pytest.mark.slow
@pytest.mark.parametrize("name", PRIORS)
def test_a_factor_is_the_likelihood_ratio_however_much_the_other_features_matter(name):
    model, vectors = prior_draws(12_000, **PRIORS[name])
    counts = pgp.split_counts(as_trace(model, vectors))[0]
    is_used = counts.to_numpy() > 0
    rng = np.random.default_rng(2)
    for j in (0, 1, 3):
        place = counts["feature"].to_numpy().tolist().index(j)
        own = is_used[:, place]
        likelihood = np.where(own, 0.4, 1.0) * (is_used.sum(axis=1) - own >= 2)
        kept = rng.random(len(own)) < likelihood
        factor = pgp.inclusion(as_trace(model, vectors[kept])).loc[j, "bayes_factor"]
        # Uneven prior odds cost some of the draws' information: allow for half.
        error = np.sqrt(2 / own[kept].sum() + 2 / (~own[kept]).sum())
        assert abs(np.log(factor / 0.4)) < 4 * error < 0.8


def test_a_single_feature_is_weighed_against_the_null_model():
    model, vectors = prior_draws(300, X[:, :1], prior=pgp.GibbsPrior(p_empty=0.5))
    row = pgp.inclusion(as_trace(model, vectors)).iloc[0]
    odds = np.exp(special.logit(row["prob"]) - special.logit(row["prior"]))
    assert row["bayes_factor"] == pytest.approx(odds)


def test_a_factor_that_the_draws_cannot_resolve_is_a_bound_or_nan():
    covariates, y = step_data()
    idata = fit(covariates, y, draws=40, m=20)
    twice = idata.isel(draw=np.tile(np.arange(40), 2), missing_dims="ignore")
    del twice["sample_stats"]
    table = pgp.inclusion(idata)
    assert table.loc[0, "prob"] == 1
    assert 30 < table.loc[0, "bayes_factor"] < np.inf
    bound = pgp.inclusion(twice).loc[0, "bayes_factor"]
    assert bound == pytest.approx(2 * table.loc[0, "bayes_factor"])
    alone = pgp.inclusion(fit(covariates[:, 1:2], y, m=50))  # the prior itself makes it certain
    assert alone["bayes_factor"].isna().all()


def test_a_trace_without_the_weights_has_factors_only_if_they_were_equal():
    for weights in (None, WEIGHTS):
        trace = as_trace(*prior_draws(100, split_prior=weights))
        whole = pgp.inclusion(trace)["bayes_factor"]
        del trace["constant_data"]["mu_weights"]
        expected = whole * (np.nan if weights else 1)
        np.testing.assert_allclose(pgp.inclusion(trace)["bayes_factor"], expected)
        assert whole.drop(5).notna().all()
