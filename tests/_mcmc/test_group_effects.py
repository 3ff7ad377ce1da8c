"""The joint update of f and the group effects is exact, with no NUTS beside it."""

import numpy as np
import pymc as pm
import pytest
from small_problem import (
    COUNTS,
    compare,
    ensemble,
    new_step,
    normal,
    normal_loglik,
    oracle_for,
    poisson_terms,
    run,
)

import pymc_gibbsprior as pgp
from pymc_gibbsprior._mcmc.group_layout import Layout, Rivals
from pymc_gibbsprior._pymc.group_effects import add_group_effects, multiply

PLACES = np.array([[0, 0, 0, 1, 1, 1, 1, 1], [2, 3, 4, 2, 3, 4, 2, 3]]).T
VALUES = np.column_stack([np.ones(8), np.linspace(-1, 2, 8)])
SIZES, SCALES = np.array([2, 3]), np.array([0.7, 0.3])
LIKELIHOODS = {
    "normal": (normal, normal_loglik),
    "poisson": (
        lambda eta: pm.Poisson("y", pm.math.exp(eta), observed=COUNTS),
        lambda eta: poisson_terms(eta).sum(-1),
    ),
}


def with_groups(basis="soft", **options):
    pm.modelcontext(None).add_coords({"grouping": range(2), "group": range(5)})
    layout = Layout(PLACES, VALUES, SIZES, SCALES, np.array([0, 1]))
    return add_group_effects(ensemble(basis, **options), layout, ())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("basis", "likelihood", "p_empty"),
    [("mixed", "normal", 0.0), ("soft", "poisson", 0.4)],
)
def test_intercepts_and_slopes_agree_with_importance_sampling(basis, likelihood, p_empty):
    oracle = oracle_for(basis=basis, p_empty=p_empty, learn_scale=True)
    rng = np.random.default_rng(2)
    sds = SCALES * np.abs(rng.standard_t(4, (len(oracle.f), 2)))
    effects = rng.normal(0, sds.repeat(SIZES, axis=1))
    observe, loglik = LIKELIHOODS[likelihood]
    with pm.Model():
        observe(with_groups(basis, learn_scale=True, prior=pgp.GibbsPrior(p_empty=p_empty)))
        draws = run(draws=6000, sweeps=1)
    draws["sds"] = np.exp(draws["group_sd_log__"])
    draws["effects"] = draws["sds"].repeat(SIZES, axis=1) * draws["group_score"]
    seen = effects - np.outer(effects[:, 2:].mean(axis=1), [0, 0, 1, 1, 1])
    eta = oracle.f + (seen[:, PLACES] * VALUES).sum(-1)
    compare(draws, oracle, loglik(eta), sds=sds, effects=effects)


@pytest.mark.parametrize("n_terms", [1, 2])
def test_a_change_in_f_is_judged_under_the_covariance_that_the_effects_make(n_terms):
    rng, sds = np.random.default_rng(0), np.array([0.8, 0.3])[:n_terms]
    changes, curvature = rng.normal(1, 1, (3, 1, 8)), rng.uniform(1, 4, (1, 8))
    slopes = np.eye(3)[PLACES[:, 1] - 2] - 1 / 3
    designs = [np.eye(2)[PLACES[:, 0]], VALUES[:, 1:] * slopes]
    covariance = np.diag(1 / curvature[0]) + sum(
        sd**2 * Z @ Z.T for sd, Z in zip(sds, designs, strict=False)
    )
    exact = [x @ np.linalg.solve(covariance, x) for x in changes[:, 0]]
    terms = Layout(PLACES, VALUES, SIZES, SCALES, [0, 1]).terms()[:n_terms]
    np.testing.assert_allclose(Rivals(terms, sds).z_squared(changes, curvature), exact, 1e-4)


def test_a_multiplied_ensemble_sees_the_effects_in_its_own_units():
    with pm.Model() as model:
        normal(with_groups() + multiply(ensemble(name="effect"), np.linspace(-2, 1, 8)))
        [joint] = new_step(vars=[model["effect"]])._groups
    point, scores = model.initial_point(), np.array([1.0, -2, 0.5, 3, -3.5])
    effects = np.exp(point["group_sd_log__"]).repeat(SIZES) * scores
    shift = sum(effects[term.places] @ term.design for term in joint._terms)
    given = joint._conditional.given
    moved = given(point | {"group_score": scores})(np.zeros((1, 8)))[0]
    assert given(point)(shift[None])[0] == pytest.approx(moved)


@pytest.mark.parametrize("name", ["mu", "group_effect", "group_sd"])
def test_a_further_term_in_f_or_the_effects_leaves_them_to_nuts(name):
    with pm.Model() as model:
        normal(with_groups())
        assert new_step()._groups
        pm.Potential("further", -(model[name] ** 2).sum())
        assert not new_step()._groups
