"""A `TransformedNormal` of a censored time, in a model of the user's."""

import numpy as np
import pymc as pm
import pytest
from helpers import prior_of, sample
from oracle import censored_loglik, transformation_draws
from scipy import optimize, stats

import pymc_gibbsprior as pgp

pytestmark = pytest.mark.filterwarnings("ignore:The chains disagree", "ignore:Folds? .* converge")

rng = np.random.default_rng(0)
X = rng.random((240, 3))
DAYS = 400 * rng.weibull(1.4, 240) * np.exp(X[:, 0])
TIME, EVENT = np.minimum(DAYS, 700), DAYS < 700
KINDS = np.arange(240) % 4
LOWER, UPPER = DAYS * np.take([1, 1, 0.4, 0], KINDS), DAYS * np.take([1, np.inf, 1, 1], KINDS)
MONTHS = np.ceil(TIME / 100)
CASES = {  # the arguments, and the bounds that they stand for
    "right": ({"observed": TIME, "event": EVENT}, TIME, np.where(EVENT, TIME, np.inf)),
    "intervals": ({"observed": LOWER, "upper": UPPER}, LOWER, UPPER),
    "late": ({"observed": LOWER, "upper": UPPER, "entry": DAYS * X[:, 1]}, LOWER, UPPER),
    "rounded": (
        {"observed": MONTHS, "event": EVENT},
        MONTHS - EVENT,
        np.where(EVENT, MONTHS, np.inf),
    ),
}


def fixed_model(arguments):
    """Return a model with no ensemble, a point, and the knots and heights of g there."""
    with pm.Model() as model:
        mu = pm.Normal("slope") * X[:, 0]
        pgp.TransformedNormal("y", mu, pm.math.exp(pm.Normal("log_sd")), **arguments)
    knots, *parts = (model[f"y_{x}"].get_value() for x in ("knots", "base", "shares", "design"))
    scores = np.resize([-1.3, 1.5, 0.3], (1, parts[2].shape[1]))
    point = {"slope": 0.7, "log_sd": -0.2, "y_scores": scores[0]}
    return model, point, knots, transformation_draws(None, *parts, scores=scores)[1]


@pytest.mark.parametrize("case", CASES)
def test_the_density_and_its_gradient_follow_from_the_survival_function(case):
    arguments, lower, upper = CASES[case]
    model, point, knots, heights = fixed_model(arguments)
    entry = arguments.get("entry", 0 * lower)

    def expected(x):
        return censored_loglik(lower, upper, entry, x[0] * X.T[:1], np.exp(x[1]), knots, heights)[0]

    [terms] = model.compile_logp([model["y"]], sum=False)(point)
    np.testing.assert_allclose(terms, expected([0.7, -0.2]), atol=1e-5)
    gradient = optimize.approx_fprime([0.7, -0.2], lambda x: expected(x).sum(), 1e-4)
    found = model.compile_dlogp([model["slope"], model["log_sd"]])(point)
    np.testing.assert_allclose(found, gradient - [0.7, -0.2], atol=0.1)


def test_a_draw_is_of_the_whole_time_and_not_censored_at_the_rows_own():
    model, point, knots, heights = fixed_model(CASES["right"][0])
    draws = pm.draw(pm.do(model, point)["y"], 20, random_seed=0)
    below = stats.norm.cdf(heights.T, 0.7 * X[:, 0], np.exp(-0.2)).mean(axis=1)
    found = (draws.ravel() <= knots[:, None]).mean(axis=1)
    assert (np.abs(found - below) < 4 * np.sqrt(below / draws.size) + 1 / draws.size).all()
    assert (draws[:, ~EVENT] > 700).any()


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_the_units_of_time_change_nothing(unit):
    models = []
    for time in (TIME, unit * TIME):
        with pm.Model() as model:
            pgp.TransformedNormal("y", pgp.GibbsBART("mu", X), observed=time, event=EVENT)
        models.append(model)
    np.testing.assert_allclose(*(model["y_base"].get_value() for model in models), atol=1e-6)
    prior = prior_of(models[1])
    np.testing.assert_allclose([prior.center, prior.scale], [[0], [1]], atol=0.01)


REFUSED = {
    "not both": {"event": EVENT, "upper": TIME},
    "`event` must be True or False": {"event": EVENT + 1},
    "`entry` must have the shape": {"entry": TIME[1:]},
    "not after the entry in 240": {"entry": TIME + 1},
    "upper bound of the time is below": {"upper": TIME / 2},
    "For no bound, give np.inf": {"upper": np.where(EVENT, TIME, np.nan)},
    "no event": {"event": 0 * EVENT},
    "not their logs": {"observed": np.log(TIME / 100), "event": EVENT},
}


@pytest.mark.parametrize("message", REFUSED)
def test_bad_times_are_refused_and_leave_the_model_as_it_was(message):
    with pm.Model() as model, pytest.raises(ValueError, match=message):
        pgp.TransformedNormal("y", 0.0, **{"observed": TIME} | REFUSED[message])
    assert not model.named_vars


@pytest.mark.slow
def test_a_model_with_group_effects_gives_curves_and_restricted_means(shallow_nuts):
    rng, site = np.random.default_rng(1), np.arange(240) % 12
    shifts = rng.normal(0, 0.5, 12)
    truth = stats.weibull_min(1.4, scale=250 * np.exp(1.5 * X[:, 0] + shifts[site]))
    days = truth.rvs(random_state=rng)
    with pm.Model() as model:
        f = pgp.GibbsBART("mu", X, m=20)
        effect = pm.Deterministic("effect", pm.HalfNormal("sd", 1) * pm.Normal("z", shape=12))
        times = {"observed": np.minimum(days, 700), "event": days < 700}
        pgp.TransformedNormal("y", f + effect[site], **times)
    idata = sample(200, tune=200, model=model)
    assert idata.sample_stats["latent_path"].all()
    assert pgp.select(idata)[0] == 0
    g, draws = pgp.transformation(idata), idata.posterior
    mu = pgp.predict(idata, X, transformed=True) + draws["effect"].to_numpy()[..., site]
    curves = g.survival([200, 600], mu, draws["y_sigma"])
    low, high = curves.quantile([0.025, 0.975], ("chain", "draw")).transpose(..., "time", "row")
    assert np.mean((low < truth.sf([[200], [600]])) & (truth.sf([[200], [600]]) < high)) > 0.85
    restricted = pgp.predict(idata, X).mean()
    assert abs(restricted - times["observed"].mean()) < 2 * times["observed"].std() / 240**0.5
    with pytest.warns(UserWarning, match="follow-up ended at 700"):
        g.survival(701, 0.0, 1.0)
    scores = pgp.kfold(idata, model, k=2, tune=100, draws=100, cores=1, progressbar=False)
    best = np.where(days < 700, truth.logpdf(days), truth.logsf(700)).sum()
    assert best - 35 < scores.elpd < best + 5
