"""Other ways that PyMC has to write, change and sample a model."""

import numpy as np
import pymc as pm
import pymc.dims as pmd
import pytensor
import pytest
from helpers import messages, prior_of, sample, step_data
from pymc.model.transform.optimization import freeze_dims_and_data, freeze_model
from scipy import stats

import pymc_gibbsprior as pgp

pytestmark = pytest.mark.filterwarnings("ignore:The chains disagree", "ignore:Folds? .* did not")

X, y = step_data()
GROUP = np.arange(40) % 4
QUIET = {"cores": 1, "progressbar": False}


def plain():
    with pm.Model() as model:
        mean = pgp.GibbsBART("mu", X, m=5) + pm.ZeroSumNormal("effect", shape=4)[GROUP]
        pm.Normal("y", mean, pm.HalfNormal("sigma"), observed=y)
    return model


def with_dims():
    with pm.Model(coords={"obs": range(40), "column": list("abc"), "group": range(4)}) as model:
        mu = pgp.GibbsBART("mu", pmd.Data("X", X, dims=("obs", "column")), m=5)
        effect = pmd.ZeroSumNormal("effect", core_dims="group")
        mean = mu + effect.isel(group=pmd.Data("group_of", GROUP, dims="obs"))
        pmd.Normal("y", mean, pmd.HalfNormal("sigma"), observed=pmd.Data("Y", y, dims="obs"))
    return model


ROUTES = {
    "dims": with_dims,
    "frozen": lambda: freeze_model(plain()),
    "frozen data": lambda: freeze_dims_and_data(plain()),
    "pruned": lambda: pm.do(plain(), {"sigma": 0.5}, prune_vars=True),
}


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.slow_but("dims")
def test_a_model_is_fitted_extended_and_cross_validated(route):
    model = ROUTES[route]()
    assert prior_of(model).cap[0] == pytest.approx(0.75 * y.std())
    idata = sample(10, tune=30, chains=1, model=model)
    longer = pgp.extend(idata, model, draws=5, tune=50, random_seed=0, **QUIET)
    np.testing.assert_allclose(pgp.predict(longer, X), longer.posterior["mu"], atol=1e-9)
    np.testing.assert_allclose(longer.posterior["effect"].to_numpy().sum(axis=-1), 0, atol=1e-9)
    assert pgp.inclusion(longer)["prior"].notna().all()
    score = pgp.kfold(longer, model, k=2, tune=50, **QUIET)
    assert score.elpd > stats.norm.logpdf(y, y.mean(), y.std()).sum()


def test_one_expression_in_two_potentials_counts_twice():
    with pm.Model():
        term = pm.logp(pm.Normal.dist(pgp.GibbsBART("mu", X, m=5), 1), y)
        pm.Potential("a", term)
        pm.Potential("b", term)
        idata = sample(5, tune=5)
    expected = 2 * stats.norm.logpdf(y, idata.posterior["mu"]).sum(axis=-1)
    np.testing.assert_allclose(idata.sample_stats["ensemble_loglik"], expected)


def test_an_intercept_mixes_in_float32():
    with pytensor.config.change_flags(floatX="float32"), pm.Model():
        pm.Normal("y", pgp.GibbsBART("mu", X, m=5) + pm.Normal("a", 0, 5), 0.5, observed=y)
        a = sample(200, tune=50, chains=1, pgbart_gibbs={"sweeps": 1}).posterior["a"][0]
    assert stats.pearsonr(a[1:], a[:-1]).statistic < 0.7


@pytest.mark.slow
def test_extend_takes_target_accept_and_keeps_transformed_values_and_divergences():
    model, nuts = plain(), {"Emax": 0.05}  # so that there are some
    idata = sample(model=model, nuts=nuts, idata_kwargs={"include_transformed": True})
    longer = pgp.extend(idata, model, draws=60, tune=50, nuts=nuts, random_seed=0, **QUIET)
    np.testing.assert_allclose(np.exp(longer.posterior["sigma_log__"]), longer.posterior["sigma"])
    statistics = longer.sample_stats
    assert statistics["diverging"][:, 20:].any()
    np.testing.assert_array_equal(statistics["divergences"], statistics["diverging"].cumsum("draw"))

    def step_size(target):
        result = pgp.extend(idata, model, draws=1, tune=50, target_accept=target, **QUIET)
        return result.sample_stats["step_size"][:, -1].mean()

    assert step_size(0.99) < step_size(0.4) / 2


def test_a_mass_matrix_that_pymc_passes_over_is_named():
    with messages() as said:
        sample(1, tune=1, model=plain(), init="jitter+adapt_full")
    assert sum("adapt_full" in message for message in said) == 1
