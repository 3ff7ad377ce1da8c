"""The private parts of other packages that `_pymc/private_api.py` relies on."""

import numpy as np
import pymc as pm
from helpers import regression, step_data

import pymc_gibbsprior as pgp
from pymc_gibbsprior._pymc import private_api


def test_the_forest_has_a_start_and_a_flat_density():
    X, y = step_data()
    model = regression(X, y)
    point = model.initial_point()
    f = model.compile_fn(model.replace_rvs_by_values([model["mu"]]), inputs=model.value_vars)(point)
    np.testing.assert_allclose(f[0], y.mean())
    assert model.point_logps(point)["mu_forest"] == 0


def test_steps_still_have_the_progress_bar_hooks():
    for hook in ("_progressbar_config", "_make_progressbar_update_functions"):
        assert hook in vars(pm.NUTS)
        assert getattr(pgp.PGBARTGibbs, hook) is getattr(private_api.ShowsModelSize, hook)
