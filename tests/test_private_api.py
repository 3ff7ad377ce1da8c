"""The private parts of other packages that `_model/private_api.py` relies on."""

import cloudpickle
import numpy as np
import pymc as pm
import pytest
from helpers import regression, sample, step_data

import pymc_gibbsprior as pgp
from pymc_gibbsprior._model import private_api


def test_the_forest_has_a_start_and_a_flat_density():
    X, y = step_data()
    model = regression(X, y)
    point = model.initial_point()
    f = model.compile_fn(model.replace_rvs_by_values([model["mu"]]), inputs=model.value_vars)(point)
    np.testing.assert_allclose(f[0], y.mean())
    assert model.point_logps(point)["mu_forest"] == 0


def test_a_running_call_shows_its_arguments():
    seen = []

    def look(**_):
        seen.append(private_api.enclosing_argument(pm.sample, "var_names"))

    sample(
        1, tune=0, chains=1, model=regression(*step_data()), var_names=["mu_forest"], callback=look
    )
    assert seen == [(True, ["mu_forest"])]
    assert private_api.enclosing_argument(pm.sample, "var_names") == (False, None)


def test_steps_still_have_the_progress_bar_hooks():
    for hook in ("_progressbar_config", "_make_progressbar_update_functions"):
        assert hook in vars(pm.NUTS)
        assert getattr(pgp.PGBARTGibbs, hook) is getattr(private_api.ShowsModelSize, hook)


@pytest.mark.filterwarnings("error:overflow")
def test_nuts_beside_an_ensemble_overflows_quietly_and_can_still_be_pickled():
    X, y = step_data()
    with pm.Model():
        sigma = pm.HalfNormal("sigma")
        pm.Normal("y", pgp.GibbsBART("mu", X, y, m=5), sigma, observed=y)
        nuts = pm.NUTS([sigma], step_scale=1e150, adapt_step_size=False)
        assert sample(5, tune=0, chains=1, step=nuts).sample_stats["diverging"].all()
    assert np.geterr()["over"] == "warn"
    assert cloudpickle.loads(cloudpickle.dumps(nuts)).astep.args[0] is not nuts
