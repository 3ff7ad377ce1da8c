"""Methods that would treat a forest as plain numbers are refused at once."""

import bartrs
import pymc as pm
import pymc_bart as pmb
import pytest
from helpers import step_data

import pymc_gibbsprior as pgp

X, y = step_data()


@pytest.fixture
def model():
    with pm.Model() as model:
        pm.Normal("y", pgp.GibbsBART("mu", X, y, m=5), pm.HalfNormal("sigma"), observed=y)
        yield model


@pytest.mark.parametrize("method", [pm.find_MAP, pm.fit, pm.sample_smc])
def test_other_kinds_of_inference(model, method):
    with pytest.raises(TypeError, match=r"cannot fit the ensemble 'mu'.*Use `pm\.sample`"):
        method(progressbar=False)


@pytest.mark.parametrize("step", [pm.NUTS, pm.Slice, pm.Metropolis, pm.DEMetropolisZ])
@pytest.mark.parametrize("names", [None, ["mu_forest"]])
def test_other_steps(model, step, names):
    with pytest.raises(TypeError, match=f"{step.__name__} cannot sample the ensemble 'mu'"):
        step(names and [model[name] for name in names])


def test_pymc_barts_step_and_plots(model):
    with pytest.raises(TypeError, match="PGBART cannot sample the ensemble 'mu'"):
        bartrs.PGBART([model["mu"]])
    with pytest.raises(AttributeError, match="to_pymc_bart"):
        pmb.plot_pdp(model["mu"], X)
