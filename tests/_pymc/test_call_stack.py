"""What is read off the call stack. Methods that would take a forest for numbers are refused."""

import bartrs
import pymc as pm
import pymc_bart as pmb
import pytest
from helpers import sample, step_data

import pymc_gibbsprior as pgp
from pymc_gibbsprior._pymc.call_stack import running_sample_call

X, y = step_data()


@pytest.fixture
def model():
    with pm.Model() as model:
        pm.Normal("y", pgp.GibbsBART("mu", X, y, m=5), pm.HalfNormal("sigma"), observed=y)
        yield model


def test_the_arguments_of_a_running_sample_call_are_seen(model):
    seen, options = [], {"init": "adapt_diag", "var_names": ["mu_forest"], "quiet": True}
    sample(1, tune=0, chains=1, callback=lambda **_: seen.append(running_sample_call()), **options)
    assert seen == [tuple(options.values())]
    assert running_sample_call() is None


def test_a_start_is_settled_outside_the_models_context():
    with pm.Model() as model:
        pm.Normal("y", pgp.GibbsBART("mu", X, m=5), observed=y + 100)
    f = model.compile_fn(model.replace_rvs_by_values([model["mu"]]), inputs=model.value_vars)
    assert f(model.initial_point())[0] == pytest.approx(y.mean() + 100)


def test_a_prediction_never_draws_the_forest_from_the_prior_unasked(model):
    with pytest.warns(UserWarning, match="leaves out 'mu_forest'"):
        idata = sample(2, tune=2, var_names=["sigma"])
    with pytest.raises(ValueError, match="predictions would come from the prior"):
        pm.sample_posterior_predictive(idata, progressbar=False)


def test_the_users_other_steps_are_left_as_they_were(model):
    nuts = pm.NUTS([model["sigma"]])
    sample(2, tune=2, step=nuts)
    assert "astep" not in vars(nuts)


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
