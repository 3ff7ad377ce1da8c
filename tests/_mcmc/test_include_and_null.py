"""`include`, `p_empty` and the prior inclusion probabilities."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from helpers import as_trace, fit, flat, regression, sample, step_data
from oracle import variable_probabilities, weighted_mean
from small_problem import (
    GROUP,
    LIKELIHOODS,
    X,
    Y,
    compare,
    ensemble,
    normal,
    normal_loglik,
    normal_terms,
    oracle_for,
    prior_predictive,
    run,
)

import pymc_gibbsprior as pgp
from pymc_gibbsprior import GibbsPrior

WEIGHTS = [4.0, 1.0, 0.25, 2.0]
LEARNED = {"learn_scale": True}
PRIORS = {
    "include": ({"include": [1, 3]}, {"include": [1, 3]}),
    "include with weights": (
        {"include": [1], "split_prior": WEIGHTS, "prior": GibbsPrior(0.5, 0.4)},
        {"include": [1], "weights": WEIGHTS, "zeta": 0.5, "a": 0.4},
    ),
    "empty": ({"prior": GibbsPrior(p_empty=0.7)} | LEARNED, {"p_empty": 0.7} | LEARNED),
    "both": (
        {"prior": GibbsPrior(p_empty=0.6), "include": [2], "split_prior": WEIGHTS} | LEARNED,
        {"p_empty": 0.6, "include": [2], "weights": WEIGHTS} | LEARNED,
    ),
    "empty dart": (
        {"prior": GibbsPrior.dart(p_empty=0.6)} | LEARNED,
        {"dart": "learned", "p_empty": 0.6} | LEARNED,
    ),
}
CASES = [
    ("trees", "include"),
    ("mixed", "include with weights"),
    ("trees", "empty"),
    ("soft", "both"),
    ("mixed", "empty dart"),
]


def assert_pmf(ours, sizes, log_weight, n_draws):
    expected, se = weighted_mean(sizes[:, None] == np.arange(len(ours)), log_weight)
    assert (np.abs(ours - expected) <= 5 * np.hypot(se, 0.5 / np.sqrt(n_draws))).all()


@pytest.mark.parametrize(("basis", "name"), CASES)
@pytest.mark.slow
def test_the_prior_predictive_and_both_paths_match_the_oracle(basis, name):
    ours, theirs = PRIORS[name]
    oracle = oracle_for(basis=basis, **theirs)
    with pm.Model() as model:
        normal(ensemble(basis, **ours))
        prior = prior_predictive(1500)
        gaussian = run(expect="gaussian", draws=6000, sweeps=20, thinning=1)
        general = run("general", draws=4000, sweeps=4)
    compare(prior, oracle)
    compare(gaussian, oracle, normal_loglik(oracle.f))
    compare(general, oracle, normal_loglik(oracle.f))
    log_weight = oracle.log_weight + normal_loglik(oracle.f)
    trace = as_trace(model, gaussian["stored"])
    assert_pmf(pgp.size_posterior(trace)["active"], oracle.active, log_weight, 2000)


@pytest.mark.slow
def test_transfers_to_and_from_an_included_variable_that_has_no_split():
    oracle = oracle_for(include=[1, 2], zeta=2.0)
    with pm.Model():
        normal(ensemble(include=[1, 2], prior=GibbsPrior(2.0)))
        draws = run(draws=6000, sweeps=20, plan={"tries": 1, "transfers": 10})
    compare(draws, oracle, normal_loglik(oracle.f))


@pytest.mark.parametrize("path", ["gaussian", "latent", "general"])
@pytest.mark.slow
def test_no_heterogeneity_of_an_effect_beside_an_intercept(path):
    """The center is far off, so the prior of the level counts in each switch."""
    options = {"scale": 0.3, "center": -1.0} | LEARNED
    oracle = oracle_for(size=900_000, p_empty=0.4, **options)
    observe, loglik = {
        "gaussian": (normal, lambda eta: normal_terms(Y, eta, 0.8)),
        "latent": LIKELIHOODS["student"],
        "general": LIKELIHOODS["poisson"],
    }[path]

    def terms(f, intercept):
        return loglik(intercept[..., None] + (GROUP + 0.5) * f)

    others = {"intercept": lambda rng, size: rng.normal(0, 0.5, size)}
    with pm.Model():
        f = ensemble(prior=GibbsPrior(p_empty=0.4), **options)
        observe(pm.Normal("intercept", 0, 0.5) + (GROUP + 0.5) * f)
        draws = run(expect=path, draws=4000, sweeps=4, terms=terms, others=others)
    intercept = others["intercept"](np.random.default_rng(2), len(oracle.f))
    compare(draws, oracle, terms(oracle.f, intercept).sum(1), intercept=intercept)


@pytest.mark.parametrize(
    ("basis", "ours", "theirs"),
    [
        *((basis, *PRIORS[name]) for basis, name in CASES),
        ("trees", {"groups": {"ab": [0, 2]}}, {"groups": [0, 1, 0, 2]}),
        ("trees", {"prior": GibbsPrior(size_pmf=[0, 1, 3])}, {"pmf": [0, 1, 3]}),
        ("trees", {"prior": GibbsPrior.spike_and_forest()}, {"a": np.inf}),
        (
            "trees",
            {"prior": GibbsPrior.uniform(), "split_prior": WEIGHTS},
            {"uniform": True, "weights": WEIGHTS},
        ),
    ],
)
@pytest.mark.slow_but("soft-ours3-theirs3")
def test_the_prior_column_matches_the_oracle(basis, ours, theirs):
    oracle = oracle_for(basis=basis, size=100_000, m=3, **theirs)
    expected, se = weighted_mean(oracle.counts > 0, oracle.log_weight)
    with pm.Model() as model:
        ensemble(basis, m=3, **ours)
    assert (np.abs(model["mu_prior_inclusion"].get_value() - expected) < 5 * se).all()


def test_the_prior_column_of_a_wide_table_and_the_bayes_factor():
    table = np.random.default_rng(0).random((30, 3000))
    table[:, 7] = 1.0
    with pytest.warns(UserWarning, match="constant"):
        idata = fit(table, np.arange(30) / 100, m=1, beta=300.0, alpha=0.5)
    result = pgp.inclusion(idata).sort_index()
    np.testing.assert_allclose(result["prior"].drop(7), 0.5 / 2999)  # one split, half of the time
    assert result["prior"][7] == 0
    is_seen = result["prob"] > 0
    assert is_seen.any()
    assert result["bayes_factor"][~is_seen].isna().all()  # 40 draws cannot tell it from the prior
    odds = (result[["prob", "prior"]] / (1 - result[["prob", "prior"]]))[is_seen]
    np.testing.assert_allclose(result["bayes_factor"][is_seen], odds["prob"] / odds["prior"])
    with pm.Model() as model:
        pgp.GibbsBART("mu", np.delete(table, 7, 1), max_splits=40, m=40, beta=300.0, alpha=1 - 1e-9)
    used = GibbsPrior().size_distribution(2999, 40) @ np.arange(3000)
    assert model["mu_prior_inclusion"].get_value().sum() == pytest.approx(used, rel=1e-4)


def test_size_distribution_follows_both():
    rng = np.random.default_rng(0)
    shares, _ = variable_probabilities(rng, 100_000, 7, zeta=1.5, include=[0, 4, 5])
    sizes = (rng.multinomial(6, shares) > 0).sum(1) * (rng.random(len(shares)) > 0.2)
    pmf = GibbsPrior(1.5, p_empty=0.2).size_distribution(7, 6, n_included=3)
    assert_pmf(pmf, sizes, np.zeros(len(sizes)), np.inf)


def test_an_empty_draw_is_a_constant_that_every_reader_takes(tmp_path):
    table, _ = step_data()
    noise = np.random.default_rng(1).normal(0, 0.5, 40)
    model = regression(table, noise, prior=GibbsPrior(p_empty=0.9), include=[1])
    sample(60, model=model).to_netcdf(tmp_path / "fit.nc")
    idata = pgp.extend(xr.open_datatree(tmp_path / "fit.nc"), model, draws=50, tune=50)
    is_null = flat(idata.posterior["mu_size"]) == 0
    assert 0.7 < is_null.mean() < 1
    np.testing.assert_allclose(pgp.predict(idata, table), idata.posterior["mu"], atol=1e-12)
    assert not np.ptp(flat(idata.posterior["mu"])[is_null], axis=1).any()
    assert not flat(pgp.split_counts(idata))[is_null].any()
    assert not flat(pgp.contributions(idata, table, table))[is_null].any()
    assert pgp.size_posterior(idata)["used"][0] == pytest.approx(is_null.mean())
    assert pgp.importance(idata, table)["total"].sum() < 2 * (1 - is_null.mean())
    assert pgp.credible_sets(idata, table).empty
    draw = int(np.flatnonzero(is_null)[0])
    assert list(pgp.forest_table(idata, draw=draw)["kind"]) == ["constant"]
    for plot in (pgp.plot_importance, pgp.plot_partial_dependence):
        plot(idata, table, backend="none")
    pgp.plot_model_size(idata, backend="none")


def test_include_takes_names_positions_and_groups_and_refuses_the_rest():
    table = pd.DataFrame(X, columns=list("abcd")).assign(flat=1.0)

    def prior(**options):
        with pm.Model() as model:
            pgp.GibbsMARS("mu", table, split_prior={"flat": 0}, **options)
        return model["mu_prior_inclusion"].get_value()

    np.testing.assert_array_equal(prior(include="b"), prior(include=[1]))
    assert prior(include="b").argmax() == 1
    groups = {"groups": {"pair": ["c", "d"]}}
    np.testing.assert_array_equal(prior(include=["pair"], **groups), prior(include="d", **groups))
    assert prior(include=list("abcd"))[:4].min() > 0.9
    for bad in (["e"], ["flat"], [True, False], {"a": 1}):
        with pytest.raises(ValueError, match="`include`"):
            prior(include=bad)
    with pytest.raises(ValueError, match="`size_pmf` has 5"):
        prior(include=["a", "b"], prior=GibbsPrior(size_pmf=[1] * 5))
    with pytest.warns(UserWarning, match="fixed s"):
        prior(prior=GibbsPrior.uniform(p_empty=0.5), learn_scale=False)
    for bad in (1, -0.1, "0.5"):
        with pytest.raises(ValueError, match="`p_empty`"):
            GibbsPrior.spike_and_forest(p_empty=bad)
