"""The latent variables' laws, against closed forms."""

import numba
import numpy as np
import pytest
from scipy import special, stats

from pymc_gibbsprior._kernels.families import table
from pymc_gibbsprior._kernels.families.family import OBSERVATION
from pymc_gibbsprior._kernels.families.laplace import inverse_gaussian_reciprocal
from pymc_gibbsprior._kernels.families.polya_gamma import polya_gamma
from pymc_gibbsprior._kernels.families.probit import truncated_normal
from pymc_gibbsprior._kernels.families.softmax import MOST_CLASSES, SCORE

SIZE = 200_000


@numba.njit
def draw(law, first, second, size, rng):
    out = np.empty(size)
    for i in range(size):
        if law == 0:
            out[i] = 1 / inverse_gaussian_reciprocal(first, rng)
        else:
            out[i] = (
                polya_gamma(second, first, rng)
                if law == 1
                else truncated_normal(first, second, rng)
            )
    return out


@pytest.mark.parametrize("size", [0.0, 1e-12, 0.6, 80.0])
def test_an_inverse_gaussian_has_its_law_however_large_its_mean(size):
    law = stats.invgauss(1 / size) if size > 1e-6 else stats.levy()
    assert stats.kstest(draw(0, size, 0.0, SIZE, np.random.default_rng(0)), law.cdf).pvalue > 1e-3


@pytest.mark.parametrize("tilt", [0.0, -0.7, 3.0, 50.0])
@pytest.mark.parametrize("shape", [0.05, 0.6, 1.0, 3.4])
def test_a_polya_gamma_has_its_laplace_transform(shape, tilt):
    t = np.array([-1.0, 0.5, 4.0, 20.0])
    values = np.exp(-t * draw(1, tilt, shape, SIZE, np.random.default_rng(0))[:, None])
    expected = (np.cosh(tilt / 2) / np.cosh(np.emath.sqrt(tilt**2 / 4 + t / 2)).real) ** shape
    assert (np.abs(values.mean(0) - expected) < 4 * values.std(0) / np.sqrt(SIZE)).all()


@pytest.mark.parametrize(
    "bounds",
    [
        *((-np.inf, np.inf), (-1.0, np.inf), (-np.inf, -0.5), (40.0, np.inf)),
        *((-0.4, 1.1), (-3.0, 2.0), (0.5, 1.2), (-2.5, -0.5), (9.0, 9.001), (-9.3, -9.0)),
    ],
)
def test_a_truncated_normal_has_its_law(bounds):
    draws = draw(2, *bounds, SIZE // 4, np.random.default_rng(0))
    assert stats.kstest(draws, stats.truncnorm(*bounds).cdf).pvalue > 1e-3


def test_bounds_that_make_no_sense_do_not_hang_a_draw():
    odd = (np.nan, np.inf, -np.inf, 1.0, 1e300)
    cases = [(1, tilt, shape) for tilt in odd for shape in (np.nan, 0.0, 1e-300, 1.0, 2.5)]
    for law, first, second in cases + [(2, a, b) for a in odd for b in odd]:
        assert len(draw(law, first, second, 10, np.random.default_rng(0))) == 10


@pytest.mark.parametrize("f", [-2.0, 0.1, 1.5])
@pytest.mark.parametrize("family", range(table.FAMILIES.index(SCORE)))
def test_given_its_latent_variables_a_family_has_its_own_gradient_on_average(family, f):
    """That is Fisher's identity. It shows errors that are too small for the oracle's eight rows."""
    own = (family, 0, 0, 0, 1.3, -0.4, 0.9, 1.0, 0.7, 2.0)
    observations = np.full(SIZE, np.array(own, OBSERVATION))
    observations["row"] = np.arange(SIZE)
    fit, (linear, curvature, gradient) = np.full((1, SIZE), f), np.zeros((3, 1, SIZE))
    table.draw_quadratic(observations, fit, 1.0, linear, curvature, np.random.default_rng(0))
    table.evaluate(observations, fit[None], gradient[None])
    errors = linear - curvature * fit - gradient
    assert abs(errors.mean()) < 5 * errors.std() / np.sqrt(SIZE) + 1e-12


@pytest.mark.parametrize("n_classes", [2, 3, MOST_CLASSES])
@pytest.mark.parametrize("scores", [[0.3, -0.2, 0.1, 0.0, 0.5], [-4.0, 2.0, 1.5, -1.0, 3.0]])
def test_given_its_duels_a_softmax_has_its_own_gradient_on_average(scores, n_classes):
    """The first class is the observed one, also where it is far the least likely."""
    n_rows, slopes = SIZE // 4, np.linspace(1.3, 0.8, n_classes)
    own = np.zeros((n_rows, n_classes), OBSERVATION)
    own["family"], own["slope"], own["offset"] = table.FAMILIES.index(SCORE), slopes, slopes - 1
    own["row"], own["output"] = np.indices(own.shape)
    own["n_scores"][:, 0], own["count"][:, 0] = n_classes, 1
    fit = np.repeat(np.array(scores[:n_classes])[:, None], n_rows, axis=1)
    linear, curvature = np.zeros((2, *fit.shape))
    table.draw_quadratic(own.ravel(), fit, 1.0, linear, curvature, np.random.default_rng(0))
    gradient = slopes * (own["count"][0] - special.softmax(slopes * fit[:, 0] - slopes + 1))
    errors = linear - curvature * fit - gradient[:, None]
    assert (np.abs(errors.mean(axis=1)) < 5 * errors.std(axis=1) / np.sqrt(n_rows)).all()
