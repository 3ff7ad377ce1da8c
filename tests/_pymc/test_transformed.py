"""`TransformedNormal` is a distribution on y's own scale, and works wherever a normal does."""

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pymc.dims as pmd
import pytest
from helpers import messages, prior_of, sample
from hypothesis import given
from hypothesis import strategies as st
from oracle import transformation_draws, transformed_loglik
from pymc.backends.zarr import ZarrTrace
from scipy import stats

import pymc_gibbsprior as pgp
from pymc_gibbsprior._data.knots import locate, place_knots
from pymc_gibbsprior._kernels.transformation import find_heights

pytestmark = pytest.mark.filterwarnings("ignore:The chains disagree", "ignore:Folds? .* converge")

rng = np.random.default_rng(0)
X = rng.random((120, 3))
Z = rng.normal(2 * X[:, 0] - 1, 0.4)
RESPONSES = {
    "skewed": 50 * np.exp(1.5 * Z),
    "zeros": np.maximum(Z, 0),
    "stars": np.clip(np.round(3 + 1.5 * Z), 1, 5),
    "a spike": np.where(np.abs(Z) < 0.25, 0, Z),
    "a wild value": np.r_[Z[1:], -1e6],
}


def model_of(y, **options):
    with pm.Model() as model:
        mu = pgp.GibbsBART("mu", X, m=10)
        pgp.TransformedNormal("y", mu, observed=y, shape=mu.shape, **options)
    return model


@pytest.mark.parametrize("name", RESPONSES)
def test_the_density_and_the_draws_are_of_one_law(name):
    y = RESPONSES[name]
    mu, sigma = np.median(y), np.subtract(*np.quantile(y, [0.9, 0.1])) / 2
    with pm.Model() as model:
        pgp.TransformedNormal("y", mu, sigma, observed=y)
    knots, heaps, shares, design, _ = place_knots(y)
    scores = np.resize([-1.5, 1.6, 0.3], (1, design.shape[1]))
    _, heights = transformation_draws(None, knots, shares, design, scores=scores)
    np.testing.assert_allclose(find_heights(scores[0], design, knots, shares), heights[0])
    [terms] = model.compile_logp([model["y"]], sum=False)({"y_scores": scores[0]})
    expected = transformed_loglik(y, np.full((1, 120), mu), sigma, knots, heaps, heights)[0]
    np.testing.assert_allclose(terms[expected > -600], expected[expected > -600], rtol=1e-7)

    draws = pm.draw(pm.do(model, {"y_scores": scores[0]})["y"], 100, random_seed=0).ravel()
    chances = np.diff(stats.norm.cdf([-np.inf, *heights[0, 1:-1], np.inf], mu, sigma))
    segments = locate(draws, knots)[0]
    found = np.bincount(segments, minlength=len(chances))
    assert (np.abs(found - 12_000 * chances) < 5 * np.sqrt(12_000 * chances) + 1).all()
    is_heaped = ~np.isnan(heaps[segments])
    np.testing.assert_array_equal(draws[is_heaped], heaps[segments[is_heaped]])


def test_at_the_identity_it_is_the_normal_model():
    y = 5e6 + RESPONSES["skewed"]
    with pm.Model() as normal:
        pm.Normal("y", pgp.GibbsBART("mu", X, m=10), pm.HalfNormal("y_sigma", y.std()), observed=y)
    models = normal, model_of(y)
    terms = [m.compile_logp([m["y"]], sum=False)(m.initial_point())[0] for m in models]
    np.testing.assert_allclose(*terms, rtol=1e-7)
    priors = [prior_of(model) for model in models]
    np.testing.assert_allclose(*([p.center, p.scale, p.cap] for p in priors))


def test_ties_that_count_are_found_and_the_prior_sees_beyond_a_bound():
    heaps = {name: place_knots(y).heaps for name, y in RESPONSES.items()}
    assert {name: own[~np.isnan(own)].tolist() for name, own in heaps.items()} == {
        "skewed": [],
        "zeros": [0],
        "stars": [1, 2, 3, 4, 5],
        "a spike": [0],
        "a wild value": [],
    }
    censored = prior_of(model_of(np.maximum(Z, 0.3)))
    assert np.maximum(Z, 0.3).std() < 0.5 * Z.std()
    assert censored.scale == pytest.approx(Z.std(), rel=0.25)


def test_ties_are_not_taken_for_repeated_rows_and_a_leak_is_still_named():
    counts = np.random.default_rng(0).poisson(np.exp(Z + 1))
    for column, expected in [(X[:, 1] > 0.5, []), (counts, ["X has Y itself"])]:
        with pm.Model(), messages() as said:
            pgp.TransformedNormal("y", pgp.GibbsBART("mu", np.c_[X, column]), observed=counts)
            pgp.PGBARTGibbs()
        assert [text[:14] for text in said] == expected


def test_a_flat_end_of_g_does_not_go_on_beyond_the_data():
    knots, _, shares, design, _ = place_knots(np.r_[-9.0, -8.9, Z])
    worst = 1.2 * np.sign(design[1]) + design[1] / (design[1] @ design[1]) * 3
    slopes = np.diff(find_heights(-worst, design, knots, shares)) / np.diff(knots)
    assert knots[1] == pytest.approx(-9)
    assert slopes[0] > 3 * slopes[1]


VALUES = st.floats(-1e3, 1e3).map(lambda x: round(x, 3)) | st.sampled_from([0.0, 1.0, 1e9])


@given(st.lists(VALUES, min_size=3, max_size=60).filter(lambda y: len(set(y)) > 2), st.integers(0))
def test_any_response_has_an_increasing_transformation_in_its_own_units(y, seed):
    knots, _, shares, design, _ = place_knots(np.array(y))
    scores = np.random.default_rng(seed).uniform(-1.4, 1.4, design.shape[1])
    heights = find_heights(scores, design, knots, shares)
    assert (np.diff(heights) > 0).all()
    spread = np.sqrt(np.cov(knots, aweights=shares))
    assert shares @ heights == pytest.approx(shares @ knots, abs=1e-6 * spread)
    assert np.sqrt(np.cov(heights, aweights=shares)) == pytest.approx(spread)
    np.testing.assert_array_equal(place_knots(2.0**-30 * np.array(y)).design, design)


REFUSED = {
    "only the values \\[0.0, 1.0\\]": {"observed": Z > 0},
    "missing or infinite in 1 of 120 rows, such as row 'r4'": {
        "observed": pd.Series(Z).mask(np.arange(120) == 4).add_prefix("r")
    },
    "must hold numbers": {"observed": Z.astype(str)},
    "`weights` must have the shape": {"observed": Z, "weights": np.ones(119)},
    "none below 0": {"observed": Z, "weights": -np.ones(120)},
}


@pytest.mark.parametrize("message", REFUSED)
def test_bad_input_is_refused_and_leaves_the_model_as_it_was(message):
    with pm.Model() as model, pytest.raises(ValueError, match=message):
        pgp.TransformedNormal("y", 0.0, **REFUSED[message])
    assert not model.named_vars


def test_no_other_term_may_depend_on_the_transformation():
    with model_of(Z) as model:
        pm.Potential("extra", -model["y_transformation"].sum())
        with pytest.raises(ValueError, match="Only its own TransformedNormal"):
            sample()


def test_leaving_the_transformation_out_of_a_trace_is_warned_of():
    with pytest.warns(UserWarning, match="leaves out 'y_transformation'"):
        idata = sample(5, tune=5, model=model_of(Z), var_names=["mu_forest", "y_rest"])
    with pytest.raises(ValueError, match="no 'y_transformation'"):
        pgp.predict(idata, X)
    assert pgp.predict(idata, X, transformed=True).shape == (2, 5, 120)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "path"), [("skewed", "gaussian"), ("zeros", "latent")])
def test_it_is_compared_with_a_normal_and_extended_and_predicts_new_rows(name, path, shallow_nuts):
    y = RESPONSES[name]
    with pm.Model() as normal:
        pm.Normal("y", pgp.GibbsBART("mu", X, m=10), pm.HalfNormal("sigma", y.std()), observed=y)
    models = {"normal": normal, "transformed": model_of(y)}
    fits = {key: sample(60, tune=100, chains=1, model=model) for key, model in models.items()}
    assert fits["transformed"].sample_stats[f"{path}_path"].all()
    options = {"k": 2, "tune": 100, "cores": 1, "progressbar": False}
    scores = {"transformed": pgp.kfold(fits["transformed"], models["transformed"], **options)}
    if name == "skewed":  # the true density of y, which only a right Jacobian comes near
        scores["normal"] = pgp.kfold(fits["normal"], normal, **options)
        truth = stats.lognorm.logpdf(y, 0.6, scale=50 * np.exp(3 * X[:, 0] - 1.5)).sum()
        assert truth - 25 < scores["transformed"].elpd < truth + 5
        assert az.compare(scores).index[0] == "transformed"
    with models["transformed"]:
        longer = pgp.extend(fits["transformed"], draws=10, tune=50, progressbar=False)
        assert longer.posterior["y_scores"].sizes["draw"] == 70
        pgp.set_covariates("mu", X[:7])
        new = pm.sample_posterior_predictive(longer, predictions=True, progressbar=False)
    assert new.predictions["y"].shape == (1, 70, 7)
    assert (new.predictions["y"] == 0).any() == (name == "zeros")


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.slow
def test_a_seed_gives_the_same_draws_in_other_processes_and_in_a_zarr_trace():
    model = model_of(RESPONSES["skewed"])
    first = sample(model=model)
    for options in ({"cores": 2}, {"trace": ZarrTrace()}):
        other = sample(model=model, **options)
        np.testing.assert_array_equal(other.posterior["y_scores"], first.posterior["y_scores"])
        np.testing.assert_array_equal(pgp.predict(other, X), pgp.predict(first, X))


@pytest.mark.filterwarnings("ignore:The `pymc.dims`")
def test_it_takes_a_location_with_dims_and_a_model_with_a_name():
    with pm.Model("study", coords={"row": range(120), "column": list("abc")}) as model:
        mu = pgp.GibbsBART("mu", pmd.Data("X", X, dims=("row", "column")), m=5)
        pgp.TransformedNormal("y", mu + pmd.Normal("shift"), observed=Z, dims="row")
    idata = sample(10, tune=10, model=model, progressbar=True)
    assert pgp.transformation(idata).name == "study::y"
    assert pgp.predict(idata, pd.DataFrame(X, columns=list("abc"))).shape == (2, 10, 120)
