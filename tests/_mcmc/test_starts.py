"""Where chains begin, and what `init` and `initvals` do to that."""

import numpy as np
import pymc as pm
import pytest
from helpers import LEARNERS, replan, sample, step_data

import pymc_gibbsprior as pgp

pytestmark = pytest.mark.filterwarnings("ignore:Found chain dimension")

X, y = step_data(40, 30)


def first_draws(learner=pgp.GibbsBART, slope_of=1.0, **options):
    """Return the first draw of 4 chains, whose steps do next to nothing after their start."""
    with pm.Model():
        mu = learner("mu", X, y, m=10)
        slope = pm.Normal("slope")
        pinned = pm.Normal("pinned", initval=0.25)
        pm.Normal("y", mu + slope * slope_of * X[:, 1] + pinned * X[:, 2], 2.0, observed=y)
        step = pgp.PGBARTGibbs()
        replan(step, sweeps=0)
        still = pm.Metropolis([slope, pinned], scaling=1e-12)
        settings = {"tune": 5, "chains": 4, "discard_tuned_samples": False}
        idata = sample(1, step=[step, still], **settings | options)
    return idata.warmup_posterior.isel(draw=0)


@pytest.mark.parametrize("learner", LEARNERS)
def test_chains_start_apart_but_for_a_variable_with_an_initial_value(learner):
    first = first_draws(learner)
    assert (first["mu_size"] > 0).all()
    assert (first["mu"].std("mu_dim_0") > 0).all()
    assert first["slope"].std() > 0.05
    np.testing.assert_allclose(first["pinned"], 0.25)
    np.testing.assert_allclose(first_draws(learner, initvals={"slope": 0.5})["slope"], 0.5)


@pytest.mark.parametrize("processes", [{}, {"cores": 2, "chains": 2, "mp_ctx": "spawn"}])
@pytest.mark.slow
def test_an_init_without_jitter_starts_them_together(processes):
    first = first_draws(init="adapt_diag", **processes)
    assert (first["mu_size"] == 0).all()
    np.testing.assert_allclose(first["slope"], 0, atol=1e-9)


def test_a_jitter_that_would_ruin_the_density_is_shortened():
    slopes = np.abs(first_draws(slope_of=500.0)["slope"])
    assert ((slopes > 1e-4) & (slopes < 0.05)).all()


def test_an_init_that_cannot_work_is_named():
    with pytest.warns(UserWarning, match="`init='advi'` cannot be used"):
        first_draws(init="advi")
