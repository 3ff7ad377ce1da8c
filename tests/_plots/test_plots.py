"""What the plots show, on each back end."""

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
import pytest
from helpers import sample, step_data
from pymc.backends.zarr import ZarrTrace
from scipy import special

import pymc_gibbsprior as pgp

X, y = step_data()


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def axes(collection):
    return collection.viz["figure"].item().axes


def test_the_inverse_link_comes_before_the_mean_over_rows():
    with pm.Model():
        pgp.GibbsBART("mu", X, m=10, scale=5, learn_scale=False, prior=pgp.GibbsPrior.uniform())
        idata = sample()
    grid = {0: [0.1, 0.9]}
    by_hand = [special.expit(pgp.predict(idata, np.c_[np.full(40, x), X[:, 1:]])) for x in grid[0]]
    curve = pgp.partial_dependence(idata, X, grid=grid, inverse_link=special.expit)[0]
    np.testing.assert_allclose(curve, np.stack(by_hand, axis=-1).mean(axis=2))
    [axis] = axes(pgp.plot_partial_dependence(idata, X, grid=grid, inverse_link=special.expit))
    np.testing.assert_allclose(axis.lines[-1].get_ydata(), np.mean(by_hand, axis=(1, 2, 3)))


@pytest.mark.parametrize("in_zarr", [False, True])
def test_each_ensemble_is_shown_with_its_own_log_likelihood(in_zarr):
    with pm.Model():
        for name, sigma in (("first", 0.5), ("second", 5.0)):
            pm.Normal(f"y_{name}", pgp.GibbsBART(name, X, y, m=5), sigma, observed=y)
        idata = sample(5, tune=5, trace=ZarrTrace() if in_zarr else None)
    for name, sigma in (("first", 0.5), ("second", 5.0)):
        z = (y - idata.posterior[name][0].to_numpy()) / sigma
        expected = -(z**2 / 2 + np.log(sigma * np.sqrt(2 * np.pi))).sum(axis=1)
        log_likelihood, *_ = axes(pgp.plot_chains(idata, name))
        np.testing.assert_allclose(log_likelihood.lines[0].get_ydata(), expected)
        assert isinstance(pgp.plot_inclusion(idata, name), az.PlotCollection)


def test_markers_on_bokeh_are_no_wider_than_on_matplotlib():
    with pm.Model():
        pgp.GibbsBART("mu", X, y, m=5)
        idata = sample(5, tune=5)
    [axis] = axes(pgp.plot_inclusion(idata))
    plot = pgp.plot_inclusion(idata, backend="bokeh").viz["plot"]["inclusion"].item()
    widths = [r.glyph.size for r in plot.renderers if hasattr(r.glyph, "marker")]
    np.testing.assert_allclose(np.square(widths), [c.get_sizes()[0] for c in axis.collections])
