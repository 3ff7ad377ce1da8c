"""Monotone effects: the posterior against the oracle, the promise of every draw, and bad input."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from families import FAMILIES
from helpers import (
    fit,
    flat,
    normal_sampler,
    regression,
    sample,
    step_data,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from oracle import weighted_mean
from scipy import special, stats
from small_problem import (
    ALIKE,
    LEVELS,
    LIKELIHOODS,
    MIXED,
    Y,
    compare,
    compare_prior_and_both_paths,
    ensemble,
    normal,
    normal_loglik,
    oracle_for,
    run,
)

import pymc_gibbsprior as pgp
from pymc_gibbsprior._kernels.stored.products import predict
from pymc_gibbsprior._kernels.stored.vector import read_forest
from pymc_gibbsprior._kernels.structure.chance import log_normal_ratio, normal_excess
from pymc_gibbsprior._mcmc.draw import Rest

# Y rises with the first column, so the second constraint binds. Deep products join the two.
DEEP = {"monotone": {0: 1, 2: -1}, "m": 3, "beta": 1.0, "scale": 0.5}


@pytest.fixture(scope="module")
def oracle():
    return oracle_for(MIXED, basis="mixed", categorical=[1], size=600_000, **DEEP)


def test_the_prior_predictive_and_both_paths(oracle):
    with pm.Model() as model:
        normal(ensemble("mixed", data=MIXED, **DEEP, **LEVELS))
        compare_prior_and_both_paths(oracle, sweeps=30)
    expected, se = weighted_mean(oracle.counts > 0, oracle.log_weight)
    assert (np.abs(model["mu_prior_inclusion"].get_value() - expected) < 5 * se).all()


@pytest.mark.parametrize("name", ["logit", "student"])
@pytest.mark.slow
def test_latent_precisions(oracle, name):
    observe, loglik = LIKELIHOODS[name]
    with pm.Model():
        observe(ensemble("mixed", data=MIXED, **DEEP, **LEVELS))
        draws = run(expect="latent", draws=5000)
    compare(draws, oracle, loglik(oracle.f).sum(1))


@pytest.mark.slow
def test_surrogate_transitions(oracle):
    observe, loglik = FAMILIES["binomial"]
    with pm.Model():
        observe(ensemble("mixed", data=MIXED, **DEEP, **LEVELS))
        draws = run(expect="general", draws=10_000, terms=loglik)
    assert draws["accepted"]["block"] > 0.1
    compare(draws, oracle, loglik(oracle.f).sum(1))


@pytest.mark.slow
def test_transfers_between_free_and_constrained_columns_with_two_outputs_and_weights():
    data, weights, both = ALIKE[:, :3].copy(), [1, 3, 0.5], np.array([Y, Y / 2])
    options = DEEP | {"monotone": {0: 1, 1: -1}, "learn_scale": True}
    oracle = oracle_for(data, basis="mixed", outputs=2, weights=weights, size=900_000, **options)
    for path, sweeps in (("auto", 20), ("general", 5)):
        with pm.Model():
            f = ensemble("mixed", data=data, shape=(2, 8), split_prior=weights, **options)
            pm.Normal("y", f, 1.2, observed=both)
            draws = run(path, draws=4000, sweeps=sweeps, plan={"tries": 2, "transfers": 6})
        assert draws["accepted"]["transfer"] > 0.1
        compare(draws, oracle, stats.norm.logpdf(both, oracle.f, 1.2).sum((1, 2)))


@pytest.mark.slow
def test_the_intercept_and_the_null_model_where_the_data_go_against_the_constraint():
    options = {"monotone": {0: -1}, "learn_scale": True}
    oracle = oracle_for(basis="mixed", p_empty=0.3, **options)
    with pm.Model():
        normal(ensemble("mixed", prior=pgp.GibbsPrior(p_empty=0.3), **options))
        draws = run(expect="gaussian", draws=6000)
    compare(draws, oracle, normal_loglik(oracle.f))


@pytest.mark.parametrize("bound", [-3.0, -0.1, 0.0, 0.7, 29.9, 30.1, 1e4])
def test_the_tail_of_a_normal_however_far_out(bound):
    rng = np.random.default_rng(0)
    excess = np.array([normal_excess(bound, rng) for _ in range(3000)])
    uniform = np.exp(special.log_ndtr(-bound - excess) - special.log_ndtr(-bound))
    assert stats.kstest(uniform, "uniform").pvalue > 1e-4
    assert log_normal_ratio(-bound) == pytest.approx(np.log(special.erfcx(bound / 2**0.5) / 2))


@settings(max_examples=25)
@given(
    signs=st.lists(st.sampled_from([-1, 0, 1]), min_size=4, max_size=4).filter(any),
    gates=st.sets(st.sampled_from(["step", "ramp", "hinge"]), min_size=1),
    outputs=st.integers(1, 2),
    noise=st.sampled_from([1e-4, 1.0, 100.0]),
    seed=st.integers(0, 1000),
)
def test_no_draw_breaks_a_constraint_whatever_the_data_say(signs, gates, outputs, noise, seed):
    rng = np.random.default_rng(seed)
    X = rng.lognormal(size=(30, 4)).round(1)
    X[:, 3] = X[:, 3] > 1
    y = rng.normal(-np.array(signs) @ X.T * np.sin(X[:, 0]), size=(outputs, 30))
    X[rng.random(X.shape) < 0.1] = np.nan
    options = {"m": 8, "beta": 0.5, "gates": gates, "shape": y.shape, "center": 0, "scale": 1}
    with pm.Model() as model:
        pgp.GibbsMARS("mu", X, monotone=dict(enumerate(signs)), **options)
    prior = model["mu_forest"].owner.op.ensemble
    sampler = normal_sampler(prior, X, 3)
    rest = Rest({"y": y, "precision": np.ones_like(y) / noise})
    vector = prior.start()
    chain = sampler.resume(vector)
    rows = np.r_[X, rng.normal(0, 10.0 ** rng.integers(-1, 4, (30, 4)))]
    for _ in range(10):
        sampler.draw(chain, rest, False, rng)
        chain.store(vector, rng)
        forest = read_forest(vector)
        for j in np.flatnonzero(signs):
            higher = rows.copy()
            higher[:, j] += 10.0 ** rng.uniform(-3, 3, len(rows))
            assert (signs[j] * (predict(forest, higher) - predict(forest, rows)) >= 0).all()


@pytest.fixture(scope="module")
def loans():
    rng = np.random.default_rng(0)
    grade = pd.Categorical.from_codes(rng.integers(3, size=300), ["good", "fair", "bad"], True)
    table = pd.DataFrame(
        {
            "debt": rng.lognormal(9, 1, 300),
            "grade": grade,
            "owner": rng.random(300) < 0.5,
            "region": rng.choice(["north", "south", "west"], 300),
            "age": np.where(rng.random(300) < 0.2, np.nan, rng.uniform(20, 70, 300)),
            "idle": rng.random(300),
        }
    )
    logit = 2 * (np.log(table["debt"]) - 9) * (table["region"] != "west") + 1.5 * (grade.codes - 1)
    return table, rng.random(300) < special.expit(logit - 2 * table["owner"] + 1)


def test_a_risk_model_with_categories_and_gaps_is_monotone_and_drops_an_idle_feature(loans):
    table, default = loans
    with pm.Model() as model:
        monotone = {"debt": 1, "grade": 1, "owner": -1, "idle": 1}
        pm.Bernoulli("y", logit_p=pgp.GibbsMARS("mu", table, monotone=monotone), observed=default)
    idata = pgp.extend(sample(60, tune=100, model=model), model, draws=20, cores=1, random_seed=1)
    assert {"debt", "grade", "owner"} <= set(pgp.select(idata)) <= set(table) - {"idle"}
    new = table.assign(idle=table["idle"].where(table.index % 2 == 0))  # a gap that is new
    worse = [{"debt": 50 * new["debt"]}, {"grade": "bad"}, {"owner": False}]
    for change in worse:
        rise = pgp.predict(idata, new.assign(**change)) - pgp.predict(idata, new)
        assert rise.min() >= 0
        assert rise.mean() > 0.3


def test_a_group_stands_for_its_columns_and_a_trace_keeps_its_constraints():
    X, y = step_data()
    options = {"groups": {"both": [0, 1]}, "monotone": {"both": -1}}
    idata = fit(X, y, pgp.GibbsMARS, **options)
    assert flat(pgp.predict(idata, X + np.array([0.3, 0.3, 0])) - pgp.predict(idata, X)).max() <= 0
    other = regression(X, y, pgp.GibbsMARS, **options | {"monotone": {0: -1}})
    with pytest.raises(ValueError, match="another model"):
        pgp.extend(idata, other, draws=5)


def test_a_chain_cannot_start_from_a_forest_that_breaks_a_constraint():
    X, y = step_data()
    start = {"mu_forest": fit(X, y, pgp.GibbsMARS).posterior["mu_forest"][0, -1].to_numpy()}
    with pytest.raises(ValueError, match="from a different model"):
        sample(model=regression(X, y, pgp.GibbsMARS, monotone={0: -1}), initvals=start)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"monotone": {"region": 1}}, "the levels of 'region' have none"),
        ({"monotone": {"dept": 1}}, "`monotone`.*'dept'"),
        ({"monotone": {"debt": 2}}, "gives 2 for 'debt'"),
        ({"monotone": {"debt": "up"}}, "gives 'up' for 'debt'"),
        ({"monotone": {"debt": True}}, "gives True for 'debt'"),
        ({"monotone": {"debt": np.nan}}, "gives nan for 'debt'"),
        ({"monotone": ["debt"]}, "must be a dict"),
        ({"monotone": {"debt": 1, 0: -1}}, "both rise and fall with 'debt'"),
        ({"monotone": {"debt": 1}, "reflect": False}, "Leave out `reflect=False`"),
    ],
)
def test_a_constraint_that_cannot_be_read_is_refused(loans, options, message):
    with pm.Model() as model, pytest.raises((TypeError, ValueError), match=message):
        pgp.GibbsMARS("mu", loans[0], **options)
    assert not model.named_vars


def test_trees_point_to_products(loans):
    with pm.Model(), pytest.raises(ValueError, match="Use `GibbsMARS"):
        pgp.GibbsBART("mu", loans[0], monotone={"debt": 1})
