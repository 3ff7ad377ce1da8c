"""Data and short fits that many tests use."""

import contextlib
import warnings

import numpy as np
import pymc as pm
import xarray as xr
from distributed import Client, LocalCluster

import pymc_gibbsprior as pgp
from pymc_gibbsprior._data.grid import read_rows
from pymc_gibbsprior._ensemble.prior_draw import draw_stored
from pymc_gibbsprior._kernels.stored.vector import read_forest, write_forest
from pymc_gibbsprior._mcmc.chain import Chain
from pymc_gibbsprior._mcmc.paths.gaussian import GaussianPath, QuadraticDensity
from pymc_gibbsprior._mcmc.plans import Work
from pymc_gibbsprior._mcmc.sampler import Sampler
from pymc_gibbsprior._pymc.likelihood.defaults import settle
from pymc_gibbsprior._pymc.likelihood.description import describe


def hard_trees(*args, **kwargs):
    return pgp.GibbsBART(*args, soft=False, **kwargs)


LEARNERS = [pgp.GibbsBART, pgp.GibbsMARS]
EVERY_LEARNER = [hard_trees, pgp.GibbsMARS, pgp.GibbsBART]


def friedman(X):
    x1, x2, x3, x4, x5 = X[:, :5].T
    return 10 * np.sin(np.pi * x1 * x2) + 20 * (x3 - 0.5) ** 2 + 10 * x4 + 5 * x5


def step_data(n=40, p=3, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.random((n, p))
    return X, 3.0 * (X[:, 0] > 0.5) + 0.3 * rng.standard_normal(n)


def sample(draws=20, **kwargs):
    """Sample quietly, in this process."""
    defaults = {"tune": 20, "chains": 2, "cores": 1, "random_seed": 1, "progressbar": False}
    return pm.sample(draws, **defaults | {"compute_convergence_checks": False} | kwargs)


def regression(X, y, learner=pgp.GibbsBART, **kwargs):
    """Return a model whose only free variable is the ensemble."""
    with pm.Model() as model:
        mu = learner("mu", X, y, **{"m": 5} | kwargs)
        pm.Normal("y", mu, 0.5, observed=pm.Data("y_data", np.asarray(y, float)), shape=mu.shape)
    return model


def fit(X, y, learner=pgp.GibbsBART, draws=20, **kwargs):
    return sample(draws, tune=draws, model=regression(X, y, learner, **kwargs))


def as_trace(model, vectors):
    """Return the trace of one chain with these stored vectors."""
    data = {
        v.name: ([f"{v.name}_{i}" for i in range(v.ndim)], v.get_value()) for v in model.data_vars
    }
    draws = xr.Dataset({"mu_forest": (("chain", "draw", "slot"), vectors[None])})
    return xr.DataTree.from_dict({"posterior": draws, "constant_data": xr.Dataset(data)})


def prior_of(model, name="mu"):
    """Return an ensemble's prior, as its step would settle it."""
    return settle(describe(model))[name].ensemble


@contextlib.contextmanager
def messages():
    """Yield a list that gets the text of each UserWarning, once the block has ended."""
    said = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        yield said
    said += [str(warning.message) for warning in caught if warning.category is UserWarning]


def flat(array):
    """Merge the chain and draw axes."""
    values = np.asarray(array)
    return values.reshape(-1, *values.shape[2:])


def edit_chain(idata, chain, change):
    """Apply a function to the header of each of a chain's draws."""
    for vector in idata.posterior["mu_forest"].to_numpy()[chain]:
        forest = read_forest(vector)
        n_splits = len(forest.split_columns)
        write_forest(change(forest.header), forest.records.copy(), n_splits, vector[0], 0, vector)


def with_second_chain(first, second):
    """Pass off a chain of another model as the first one's, as if it were stuck elsewhere."""
    mixed = first.copy(deep=True)
    for group in ("posterior", "sample_stats"):
        for name, values in mixed[group].data_vars.items():
            values[1] = second[group][name][1]
    own = read_forest(first.posterior["mu_forest"][0, 0].to_numpy()).header
    edit_chain(mixed, 1, lambda header: header._replace(settled=own.settled))
    return mixed


def replan(step, **changes):
    """Change the work of every kind of draw that a step makes."""
    for path in step._sampler.paths:
        for plans in (path.plans, getattr(path, "single_plans", {})):
            plans |= {tuning: plan._replace(**changes) for tuning, plan in plans.items()}


def without_surrogate(step):
    """Have a step of the general path make single proposals alone."""
    general = step._sampler.paths[-1]
    reset = general.reset

    def reset_without():
        reset()
        general.learned.surrogate.n_seen = 1  # past the draw at which it would begin

    general.reset = reset_without
    return step


def normal_sampler(prior, X, sweeps):
    """Return a sampler whose point has `y` and `precision`, each as (outputs, rows)."""

    def given(point):
        return QuadraticDensity(0.0, point["y"] * point["precision"], point["precision"])

    work = Work(prior, len(X), sweeps=(sweeps, sweeps))
    return Sampler(prior, X, [GaussianPath(given, np.ones((len(prior.center), len(X))), work)])


def chain_from_prior(variable, X, seed=0, observed=None, **kwargs):
    """Return a chain that stands at a draw from the prior, and that draw."""
    with pm.Model() as model:
        f = variable("mu", X, **kwargs)
        if observed is not None:
            pm.Normal("y", f, observed=observed)
    ensemble = prior_of(model)
    vector = draw_stored(ensemble, np.random.default_rng(seed))
    codes = ensemble.schema.encoding.codes(X)
    rows = read_rows(codes, ensemble.candidates.grid, ensemble.learner.needs_values)
    return Chain(ensemble, codes, rows, vector), vector


@contextlib.contextmanager
def dask_client():
    """Yield a client of a cluster inside this process."""
    settings = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard": False},
    }
    with (
        LocalCluster(n_workers=1, threads_per_worker=2, **settings) as cluster,
        Client(cluster) as client,
    ):
        yield client
