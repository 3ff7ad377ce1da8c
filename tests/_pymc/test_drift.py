"""A model and a trace that have drifted apart are never used together in silence."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from helpers import messages, sample, step_data

import pymc_gibbsprior as pgp

_X, y = step_data()
X = pd.DataFrame(_X, columns=list("abc"))
NEW = pd.DataFrame(step_data(seed=1)[0], index=100 + np.arange(40), columns=list("abc"))
GROUP = np.arange(40) % 4


def build(response=y, noise=1.0, likelihood=pm.Normal, weight=None, offset=0 * y, **options):
    with pm.Model() as model:
        mu = pgp.GibbsBART("mu", X, **{"m": 5} | options)
        likelihood("y", mu + offset, pm.HalfNormal("sigma", noise), observed=response)
        if weight is not None:
            pm.Potential("penalty", -weight * mu.mean() ** 2)
    return model


@pytest.fixture(scope="module")
def idata():
    return sample(5, tune=5, model=build())


OTHERS = {
    "prior of sigma": {"noise": 2.0},
    "likelihood": {"likelihood": pm.Laplace},
    "potential": {"weight": 1.0},
    "response": {"response": y[::-1]},
    "array in the mean": {"offset": 1e-3 * GROUP},
    "scale": {"scale": 2.0},
    "center": {"center": 2.0},
    "learners": {"m": 6},
    "hard trees": {"soft": False},
    "depth": {"beta": 3.0},
    "gibbs prior": {"prior": pgp.GibbsPrior(2)},
    "weights": {"split_prior": [1, 2, 3]},
    "fixed s": {"learn_scale": False},
}


@pytest.mark.parametrize("name", OTHERS)
def test_another_model_can_neither_extend_nor_cross_validate(idata, name):
    model = build(**OTHERS[name])
    with pytest.raises(ValueError, match=r"[Tt]he trace"):
        pgp.extend(idata, model, draws=1)
    with pytest.raises(ValueError, match=r"[Tt]he trace"):
        pgp.kfold(idata, model)


@pytest.mark.parametrize("name", ["prior of sigma", "likelihood", "response"])
@pytest.mark.slow
def test_fits_of_two_posteriors_cannot_be_joined(idata, name):
    def joined(model):
        other = sample(5, tune=5, model=model, random_seed=2).posterior.to_dataset()
        both = idata.copy()
        parts = [idata.posterior.to_dataset(), other.assign_coords(chain=[2, 3])]
        both["posterior"] = xr.concat(parts, "chain")
        return both

    assert pgp.predict(joined(build()), X).sizes["chain"] == 4
    with pytest.raises(ValueError, match="Only fits of one model"):
        pgp.predict(joined(build(**OTHERS[name])), X)


def test_kfold_wants_the_training_rows_back(idata):
    with build():
        pgp.set_covariates("mu", NEW)
        with pytest.raises(ValueError, match="'mu_X' is not what the trace was fitted to"):
            pgp.kfold(idata)
        pgp.set_covariates("mu", X)
        with messages():
            assert np.isfinite(pgp.kfold(idata, k=2, tune=5, cores=1, progressbar=False).elpd)


def predicted(idata, name):
    """Return PyMC's prediction, and the warnings about it."""
    with messages() as said:
        result = pm.sample_posterior_predictive(
            idata, var_names=[name], predictions=True, progressbar=False
        )
    return result.predictions[name], " ".join(said)


def test_a_second_ensemble_that_stays_on_the_training_rows_is_named():
    with pm.Model():
        f = pm.Deterministic("f", pgp.GibbsBART("u", X, m=5) + pgp.GibbsBART("v", X, m=5))
        pm.Normal("y", f, 0.5, observed=y)
        trace = sample(5, tune=5)
        for new in (NEW, X.assign(a=1.0)):
            pgp.set_covariates("u", new)
            assert "still on the training rows: 'v'" in predicted(trace, "f")[1]
            assert not predicted(trace, "u")[1]
            pgp.set_covariates("v", new)
            f, said = predicted(trace, "f")
            assert not said
            expected = pgp.predict(trace, new, "u") + pgp.predict(trace, new, "v")
            np.testing.assert_allclose(f, expected)
            pgp.set_covariates("v", X)


@pytest.mark.parametrize("in_data", [True, False])
def test_group_indices_of_the_old_rows_are_named(in_data):
    with pm.Model():
        mu = pgp.GibbsBART("mu", X, m=5)
        effect = pm.Normal("effect", shape=4)[pm.Data("group", GROUP) if in_data else GROUP]
        pm.Normal("y", mu + effect, 0.5, observed=y, shape=mu.shape)
        trace = sample(5, tune=5)
        pgp.set_covariates("mu", X.assign(a=1.0))  # the same rows, so the same groups
        assert not predicted(trace, "y")[1]
        pgp.set_covariates("mu", NEW)
        assert ("'group'" if in_data else "in no `pm.Data`") in predicted(trace, "y")[1]
        if in_data:
            pm.set_data({"group": GROUP[::-1]})
            assert not predicted(trace, "y")[1]
        else:
            with pytest.warns(UserWarning, match="'y' cannot be predicted on the 7 new rows"):
                pgp.set_covariates("mu", NEW[:7])


def test_row_labels_follow_the_rows():
    with pm.Model(coords={"obs": [f"row {i}" for i in range(40)]}):
        pm.Normal("y", pgp.GibbsBART("mu", X, m=5, dims="obs"), 0.5, observed=y, dims="obs")
        trace = sample(5, tune=5)
        pgp.set_covariates("mu", X.assign(a=1.0))
        assert predicted(trace, "mu")[0]["obs"][0] == "row 0"
        pgp.set_covariates("mu", NEW)
        assert list(predicted(trace, "mu")[0]["obs"]) == list(NEW.index)


def test_pm_data_with_its_columns_in_another_order_is_refused():
    with pm.Model(coords={"column": list(X)}):
        mu = pgp.GibbsBART("mu", pm.Data("X", X, dims=("obs", "column")), m=5)
        pm.Normal("y", mu, 0.5, observed=y)
        trace = sample(5, tune=5)
        pm.set_data({"X": X[list("cba")]}, coords={"column": list("cba")})
        for call in (lambda: predicted(trace, "mu"), sample):
            with pytest.raises(ValueError, match="set_data` goes by position"):
                call()


def test_pm_set_data_notices_a_small_change_to_large_values():
    times = 1.7e9 + 3600 * _X
    with pm.Model():
        pm.Normal("y", pgp.GibbsBART("mu", pm.Data("X", times), m=5), 1e-3, observed=y)
        trace = sample(5, tune=5)
        pm.set_data({"X": times + 1800})
        expected = pgp.predict(trace, times + 1800)
        np.testing.assert_allclose(predicted(trace, "y")[0], expected, atol=0.01)
