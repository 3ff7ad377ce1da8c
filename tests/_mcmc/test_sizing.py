"""The default number of trees follows the signal, and a trace keeps its own."""

import numpy as np
import pymc as pm
import pytest
from helpers import prior_of, sample

import pymc_gibbsprior as pgp

rng = np.random.default_rng(0)
X = rng.random((500, 3))
F = (X[:, 0] - 0.5) * 12**0.5  # its variance is 1
NOISE = rng.standard_normal(500)


def model_of(y, learner=pgp.GibbsBART, Y=True, **options):
    with pm.Model() as model:
        f = learner("mu", X[: len(y)], y if Y else None, **options)
        pm.Normal("y", f, pm.HalfNormal("sigma", np.std(y)), observed=y)
    return model


@pytest.mark.parametrize(
    ("y", "options", "m"),
    [
        (F + NOISE, {}, 50),
        (F + NOISE / 20, {}, 200),
        (1e-9 * np.exp(3 * (F + NOISE / 20)), {}, 200),
        ((F + NOISE / 20)[:150], {}, 100),
        ((F + NOISE / 20)[:100], {}, 50),
        (np.r_[1e6, (F + NOISE)[1:]], {}, 50),
        (1.0 * (F > 0), {}, 50),
        (F + NOISE / 20, {"m": 30}, 30),
        (F + NOISE / 20, {"Y": False}, 50),
        (F + NOISE / 20, {"learner": pgp.GibbsMARS}, 50),
    ],
    ids=[
        *["weak", "strong", "in other units", "fewer rows than 200", "fewer than 101"],
        *["an outlier", "classes", "given", "no Y", "products"],
    ],
)
def test_the_default_m(y, options, m):
    assert prior_of(model_of(y, **options)).m == m


@pytest.mark.filterwarnings("ignore:The chains disagree", "ignore:Folds? .* did not converge")
@pytest.mark.slow
def test_a_model_that_is_built_again_has_the_same_m_and_another_is_told_it(cheap_draws):
    y = F + NOISE / 20
    idata = sample(5, tune=5, model=model_of(y))
    quiet = {"cores": 1, "progressbar": False}
    assert pgp.extend(idata, model_of(y), draws=2, tune=50, **quiet).posterior.sizes["draw"] == 7
    assert np.isfinite(pgp.kfold(idata, model_of(y), k=2, draws=5, tune=5, **quiet).elpd)
    with pytest.raises(ValueError, match="with m=200"):
        pgp.extend(idata, model_of(y, Y=False), draws=2)
    with pytest.raises(ValueError, match=f"max_splits={prior_of(model_of(y)).max_splits}"):
        pgp.extend(idata, model_of(y, max_splits=5000), draws=2)


@pytest.mark.parametrize(("noise", "m"), [(1, 50), (0.3, 100), (0.05, 200)])
@pytest.mark.slow
def test_a_fit_without_y_records_the_m_that_its_signal_calls_for(noise, m):
    """The signal is the number of rows over the variance of the noise: 500, 5600 and 200,000."""
    idata = sample(20, tune=100, chains=1, model=model_of(F + noise * NOISE, Y=False))
    assert idata.sample_stats["advised_m"].median() == m
