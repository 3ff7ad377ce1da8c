"""Products of steps, ramps and hinges: against the oracle, and as users meet them."""

import numpy as np
import pymc as pm
import pytest
from helpers import chain_from_prior, fit, flat, friedman, regression, sample, step_data
from oracle import chain_mean
from small_problem import LEVELS, MIXED, compare_prior_and_both_paths, ensemble, normal, oracle_for

import pymc_gibbsprior as pgp
from pymc_gibbsprior._kernels.moves.table import Plan, new_menu, new_tally
from pymc_gibbsprior._mcmc.paths.gaussian import QuadraticDensity

SOME_GATES = [["step"], ["ramp"], ["hinge"], ["step", "hinge"], ["hinge", "ramp"]]


@pytest.mark.parametrize("gates", [("step", "ramp", "hinge"), ("ramp", "hinge")], ids=len)
@pytest.mark.slow_but("3")
def test_the_prior_predictive_and_both_paths_with_missing_values(gates):
    oracle = oracle_for(MIXED, basis="mixed", categorical=[1], gates=gates)
    with pm.Model():
        normal(ensemble("mixed", data=MIXED, gates=gates, **LEVELS))
        compare_prior_and_both_paths(oracle, sweeps=30)


def test_changes_of_kind_and_width_keep_their_prior():
    """Two draws from a Dirichlet(1, 1/2, 1/2, 1) agree with the chance 11/24."""
    chain, _ = chain_from_prior(pgp.GibbsMARS, MIXED[:, :1].clip(max=20), m=3, alpha=0.5)
    nothing = QuadraticDensity(0.0, np.zeros((1, 8)), np.zeros((1, 8)))
    plan = Plan(5, 3, 4, new_menu({"kind": 30, "width": 60, "insert": 1, "remove": 1}), 0.0, 0)
    rng, draws = np.random.default_rng(0), []
    for _ in range(12_000):
        chain.follow(plan, nothing, 1.0, new_tally(), rng)
        roots = chain.forest.nodes[:3, 0]
        cuts = roots[(roots["column"] >= 0) & (roots["gate"] > 4)]
        types = chain.forest.cut_types[cuts["cut_type"]]
        places = np.log(cuts["width"][types["n_pieces"] > 0] / 0.1) / np.log(15) - 0.5
        draws.append([(types["share"] - 11 / 24).sum(), places.sum(), (places**2 - 1 / 12).sum()])
    mean, se = chain_mean(np.array(draws))
    assert (se < 0.015).all()
    assert (np.abs(mean) < 5 * se).all(), mean / se


@pytest.mark.parametrize("gates", SOME_GATES, ids="-".join)
def test_a_fit_has_the_gates_that_were_asked_for_and_goes_on_from_them(gates):
    X, y = step_data()
    model = regression(X, y, pgp.GibbsMARS, gates=gates)
    idata = pgp.extend(sample(model=model), model, draws=5, cores=1, progressbar=False)
    assert set(pgp.forest_table(idata, draw=range(25))["kind"]) == {"constant", "leaf", *gates}
    np.testing.assert_allclose(pgp.predict(idata, X), idata.posterior["mu"], atol=1e-9)
    assert ("mu_kinds" in idata.posterior) == (len(gates) > 1)
    if len(gates) > 1:
        assert set(idata.posterior["mu_kind"].to_numpy()) == set(gates)
        np.testing.assert_allclose(flat(idata.posterior["mu_kinds"]).sum(1), 1)


def test_a_trace_does_not_go_on_with_other_gates():
    X, y = step_data()
    idata = fit(X, y, pgp.GibbsMARS, gates=["step", "ramp"])
    with pytest.raises(ValueError, match="another model"):
        pgp.extend(idata, regression(X, y, pgp.GibbsMARS), draws=5)


@pytest.mark.parametrize("gates", [(), "steps", ["step", "spline"], None, [["step"]]])
def test_unknown_gates_are_refused(gates):
    with pm.Model(), pytest.raises(ValueError, match="`gates` must list one or more of"):
        pgp.GibbsMARS("mu", step_data()[0], gates=gates)


def test_trees_and_products_each_have_their_kinds_in_one_model():
    X, y = step_data()
    with pm.Model():
        pm.Normal("y", pgp.GibbsBART("a", X, m=3) + pgp.GibbsMARS("b", X, m=3), observed=y)
        posterior = sample(3, tune=3).posterior
    assert posterior["a_kinds"].dims[-1] == "split_kind"
    assert list(posterior["b_kind"]) == ["step", "ramp", "hinge"]


@pytest.mark.parametrize("is_smooth", [True, False])
@pytest.mark.slow
def test_the_default_follows_jumps_and_curves_in_odd_units(is_smooth):
    rng = np.random.default_rng(0)
    X = rng.random((800, 8))
    truth = 1e4 * friedman(X if is_smooth else 0.2 + 0.7 * (X > 0.5)) + 3e6
    X = 1e-3 * X - 7
    with pm.Model():
        y = rng.normal(truth[:400], 1e4)
        pm.Normal("y", pgp.GibbsMARS("mu", X[:400]), 1e4, observed=y)
        idata = sample(150, tune=250)
    low, high = pgp.predict(idata, X[400:]).quantile([0.025, 0.975], ("chain", "draw"))
    assert np.mean((low <= truth[400:]) & (truth[400:] <= high)) > 0.85
    assert (idata.posterior["mu_kinds"].sel(mu_kind="step").mean() < 0.5) == is_smooth
    assert set(pgp.select(idata)) == {0, 1, 2, 3, 4}
