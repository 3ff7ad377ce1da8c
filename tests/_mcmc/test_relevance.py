"""The score behind `relevance`, against prediction on shuffled tables and against regression."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
import xarray as xr
from helpers import EVERY_LEARNER, chain_from_prior, fit, regression, sample, step_data
from pytensor.compile.ops import wrap_py
from scipy import special, stats

import pymc_gibbsprior as pgp
from pymc_gibbsprior._kernels.stored.products import predict
from pymc_gibbsprior._kernels.stored.shuffle import Shuffled, shuffle
from pymc_gibbsprior._kernels.stored.vector import read_forest
from pymc_gibbsprior._mcmc.density import Density
from pymc_gibbsprior._mcmc.paths.gaussian import QuadraticDensity
from pymc_gibbsprior._mcmc.relevance import THRESHOLD, scores

pytestmark = pytest.mark.filterwarnings("ignore:The chains disagree")


@pytest.mark.parametrize("learner", EVERY_LEARNER)
def test_the_changes_are_those_of_predicting_on_a_shuffled_table(learner):
    rng = np.random.default_rng(0)
    n = 600  # more than a chunk
    X = np.c_[rng.random((n, 3)), rng.integers(5, size=n), rng.integers(60, size=n), rng.random(n)]
    X[:, 2] = np.where(X[:, 2] < 0.3, np.nan, X[:, 2].round(1))
    options = {"m": 30, "beta": 1.0, "shape": (2, n), "groups": {"pair": [0, 3]}}
    options["split_rules"] = {3: "SubsetSplit", 4: "SubsetSplit"}
    chain, vector = chain_from_prior(learner, X, prior=pgp.GibbsPrior.uniform(), **options)
    forest, schema = read_forest(vector), chain.ensemble.schema
    codes, order = schema.encoding.codes(X), rng.permutation(n)
    changes, n_moved = shuffle(forest, codes, order, schema.features.of_column)
    assert len(changes) == 5
    for feature, change in enumerate(changes):
        before, after = codes[order], codes[order]
        own = schema.features.of_column == feature
        after[:, own] = np.roll(before, -1, axis=0)[:, own]
        expected = predict(forest, after) - predict(forest, before)
        np.testing.assert_allclose(change, expected, atol=1e-12)
        assert n_moved[feature] == (~np.isclose(before, after, 0, 0, True)).any(axis=1).sum()


def score_of(x, effect, likelihood, rest=0.0):
    order = np.random.default_rng(0).permutation(len(x))
    change = effect(np.roll(x[order], -1)) - effect(x[order])
    n_moved = (np.roll(x[order], -1) != x[order]).sum()
    shuffled = Shuffled(change[None, None], np.array([n_moved]))
    return scores(shuffled, order, (rest + effect(x))[None], likelihood).item()


def normal(n, sigma):
    return QuadraticDensity(0.0, np.zeros((1, n)), np.full((1, n), sigma**-2.0))


def test_the_score_of_a_coin_is_the_square_of_its_z_score_in_a_regression():
    rng = np.random.default_rng(0)
    n, slope = 200_000, 0.02
    x = 1.0 * (rng.random(n) < 0.2)
    base = rng.normal(-1, 1, n)
    y = rng.random(n) < special.expit(base)
    noise = rng.standard_t(4, n)
    families = {  # a density, and a row's Fisher information
        "normal": (normal(n, 3.0), 1 / 9),
        "logit": (
            lambda f: (0.0, y - special.expit(f)),
            np.mean(special.expit(base) * special.expit(-base)),
        ),
        "Laplace": (lambda f: (0.0, np.sign(base + noise - f)), 2 * stats.t(4).pdf(0)),
    }
    for name, (likelihood, information) in families.items():
        expected = slope**2 * n * x.var() * information
        # Only about 500 residuals change sign, which is all that the Laplace's gradient sees.
        tolerance = 4 / np.sqrt(500 if name == "Laplace" else 2 * n * x.var())
        density = likelihood if name == "normal" else Density(likelihood)
        found = score_of(x, lambda x: slope * x, density, base)
        assert found == pytest.approx(expected, rel=tolerance), name


def test_an_effect_on_few_rows_needs_a_larger_z_score_unless_the_column_names_them():
    n = 1000
    x = np.arange(n) / n
    z_squared = 10 * 3.0**2
    assert score_of(1.0 * (x < 0.01), lambda x: 3 * x, normal(n, 1)) == pytest.approx(z_squared)
    spike = score_of(x, lambda x: 3.0 * (x < 0.01), normal(n, 1))
    assert spike == pytest.approx(z_squared * 20 / n)


@pytest.mark.parametrize(
    ("rows", "size", "rest", "is_relevant"),
    [
        (500, 1, 1000, True),  # a tiny share of f, in many rows
        (20, 1, 1000, False),
        (20, 10, 30, True),  # a small share, in some rows
        (5, 10, 30, False),
        (5, 1000, 30, True),  # most of f, in a few
    ],
)
def test_with_little_noise_an_effect_needs_many_rows_or_a_large_share(
    rows, size, rest, is_relevant
):
    x = np.arange(1000.0)
    others = rest * np.cos(x)
    score = score_of(x, lambda x: size * (x < rows), normal(1000, 1e-3), others)
    assert (score > THRESHOLD) == is_relevant


@pytest.mark.slow
@pytest.mark.parametrize("case", ["beside a huge effect", "a skewed column"])
def test_just_the_true_columns_are_selected(case):
    rng = np.random.default_rng(1)
    X = rng.random((400, 6))
    X[:, 0] = np.exp(1.3 * rng.normal(size=400)) if "skewed" in case else 1000 * (X[:, 0] < 0.5)
    y = rng.normal(X[:, 0] + 2 * X[:, 1], 0.5)
    assert set(pgp.select(fit(X, y, draws=300, m=50))) == {0, 1}


@pytest.mark.parametrize("learner", EVERY_LEARNER)
def test_columns_that_the_prior_keeps_in_use_are_not_relevant(learner):
    X, y = step_data(200, 4)
    X = pd.DataFrame(X, columns=list("abcd"))
    options = {"m": 20, "include": ["b"], "groups": {"rest": ["c", "d"]}}
    idata = fit(X, y, learner, draws=100, prior=pgp.GibbsPrior.uniform(), **options)
    table = pgp.inclusion(idata)
    assert pgp.select(idata) == pgp.select(idata, fdr=0.1) == ["a"]
    assert len(pgp.select(idata, by="prob")) > 1
    assert (table["relevance"] <= table["prob"]).all()


def test_relevance_has_no_units_and_needs_only_the_forests(tmp_path):
    X, y = step_data(100, 4)
    tables = []
    for unit in (1.0, 2.0**20):
        with pm.Model():
            mu = pgp.GibbsBART("mu", X * unit, m=10)
            pm.Normal("y", mu, 2 * unit, observed=y * unit)
            idata = sample(300, tune=100, var_names=["mu_forest"])
        del idata["constant_data"]["mu_X"]
        idata.drop_nodes(["observed_data", "sample_stats"]).to_netcdf(tmp_path / f"{unit}.nc")
        tables.append(pgp.inclusion(xr.open_datatree(tmp_path / f"{unit}.nc")).sort_index())
        pd.testing.assert_frame_equal(tables[-1], pgp.inclusion(idata).sort_index())
    error = np.hypot(*(table["relevance_mcse"] for table in tables))
    assert tables[0]["relevance"][0] > 0.9
    assert ((tables[0]["relevance"] - tables[1]["relevance"]).abs() <= 4 * error).all()


def without_gradient(f, y):
    density = wrap_py([pt.dvector], [pt.dscalar])(lambda f: np.array(-2 * np.sum((y - f) ** 2)))
    pm.Potential("y", density(f))


def second_output_alone(f, y):
    pm.Normal("y", f[1], 0.5, observed=y)


LIKELIHOODS = {
    "logit": lambda f, y: pm.Bernoulli("y", logit_p=f, observed=y > 1.5),  # separated classes
    "Poisson": lambda f, y: pm.Poisson("y", pt.exp(f), observed=np.round(np.abs(y))),
    "Student-t": lambda f, y: pm.StudentT("y", 3, mu=f, sigma=0.01, observed=y),
    "quantile": lambda f, y: pm.AsymmetricLaplace("y", mu=f, b=3.0, q=0.9, observed=y),
    "softmax": lambda f, y: pm.Categorical("y", logit_p=f.T, observed=y > 1.5),
    "second output": second_output_alone,
    "no gradient": without_gradient,
}


@pytest.mark.slow_but("logit", "second output")
@pytest.mark.parametrize("name", LIKELIHOODS)
def test_a_clear_effect_is_relevant_under_any_likelihood(name):
    X, y = step_data(120, 3)
    shape = {"shape": (2, 120)} if name in ("softmax", "second output") else {}
    with pm.Model():
        LIKELIHOODS[name](pgp.GibbsBART("mu", X, m=10, **shape), y)
        table = pgp.inclusion(sample(100, tune=100, chains=1))
    assert table.loc[0, "relevance"] > 0.95
    if name != "Student-t":  # whose noise is stated far too low
        assert table["relevance"].drop(0).max() < 0.5


def test_nothing_is_relevant_to_a_likelihood_that_ignores_f():
    with pm.Model():
        pgp.GibbsBART("mu", step_data()[0], m=5)
        table = pgp.inclusion(sample())
    assert table["prob"].sum() > 0.9
    assert not table["relevance"].any()


def test_the_flags_of_a_wide_table_are_stored_whole():
    X = np.random.default_rng(0).integers(2, size=(1500, 120))
    y = X[:, ::2].sum(axis=1)
    model = regression(X, y, m=150, prior=pgp.GibbsPrior.uniform(), soft=False)
    table = pgp.inclusion(sample(20, tune=150, chains=1, model=model)).sort_index()
    assert (table["relevance"][::2] == 1).all()
    assert table["relevance"][1::2].mean() < 0.1


def test_near_copies_that_share_a_weak_effect_are_found_as_a_set():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 8))
    y = rng.normal(0.15 * X[:, 0] + X[:, 7], 0.5)
    X[:, :5] = X[:, :1] + 0.01 * X[:, 1:6] * [0, 1, 1, 1, 1]
    X[:, 5] = rng.normal(size=300)
    idata = fit(X, y, draws=400, m=20)
    assert pgp.select(idata, groups=None) == [7]
    assert set(pgp.select(idata)[1].members) == set(range(5))
    sets = pgp.credible_sets(idata, X)["features"]
    assert any(set(each) <= set(range(5)) for each in sets)
