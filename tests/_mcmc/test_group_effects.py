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
from pymc_gibbsprior._pymc.group_effects import add_group_effects, multiply

PLACES = np.array([[0, 0, 0, 1, 1, 2, 2, 2], [3, 4, 3, 4, 3, 4, 3, 4]]).T
VALUES = np.column_stack([np.ones(8), np.linspace(-1, 2, 8)])
SIZES, SCALES = [3, 2], np.array([0.7, 0.3])
LIKELIHOODS = {
    "normal": (normal, normal_loglik),
    "poisson": (
        lambda eta: pm.Poisson("y", pm.math.exp(eta), observed=COUNTS),
        lambda eta: poisson_terms(eta).sum(-1),
    ),
}


def with_groups(basis="soft", **options):
    pm.modelcontext(None).add_coords({"grouping": range(2), "group": range(5)})
    return add_group_effects(ensemble(basis, **options), PLACES, VALUES, SIZES, SCALES, ())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("basis", "likelihood", "p_empty"),
    [("mixed", "normal", 0.0), ("soft", "poisson", 0.4)],
)
def test_intercepts_and_slopes_agree_with_importance_sampling(basis, likelihood, p_empty):
    oracle, rng = (
        oracle_for(basis=basis, p_empty=p_empty, learn_scale=True),
        np.random.default_rng(2),
    )
    sds = SCALES * np.abs(rng.standard_t(4, (len(oracle.f), 2)))
    effects = rng.normal(0, sds.repeat(SIZES, axis=1))
    observe, loglik = LIKELIHOODS[likelihood]
    with pm.Model():
        observe(with_groups(basis, learn_scale=True, prior=pgp.GibbsPrior(p_empty=p_empty)))
        draws = run(sweeps=2)
    draws["sds"] = np.exp(draws["group_sd_log__"])
    draws["effects"] = draws["sds"].repeat(SIZES, axis=1) * draws["group_score"]
    draws["squares"] = draws["effects"] ** 2
    eta = oracle.f + (effects[:, PLACES] * VALUES).sum(-1)
    compare(draws, oracle, loglik(eta), sds=sds, effects=effects, squares=effects**2)


def test_a_multiplied_ensemble_sees_the_effects_in_its_own_units():
    with pm.Model() as model:
        normal(with_groups() + multiply(ensemble(name="effect"), np.linspace(-2, 1, 8)))
        [joint] = new_step(vars=[model["effect"]])._groups
    point, scores = model.initial_point(), np.array([1.0, -2, 0.5, 3, -1])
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
