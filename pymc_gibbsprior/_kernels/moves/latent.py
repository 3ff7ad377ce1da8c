"""Keeping the sweeps' quadratic in step with the fit, and with the latent variables."""

from typing import NamedTuple

from numpy.random import Generator

from ..arrays import PaddedFit
from ..compiler.jit import inner
from ..compiler.lanes import WIDTH, load, multiply, store, subtract
from ..learners import interface as learner
from ..learners.interface import Learner, Quadratic, note_constant_curvature
from ..learners.vectors import fill_rows
from ..likelihoods.families import Observations, add_quadratic


class Latent(NamedTuple):
    """What the latent variables are drawn from. A Gaussian likelihood has no observations here."""

    observations: Observations
    power: float
    fit: PaddedFit  # f - center, as it was when they were last drawn


@inner
def expand(state: Learner, quadratic: Quadratic, fit: PaddedFit) -> None:
    """Find what follows from the curvature and the linear term."""
    note_constant_curvature(quadratic, state.rows.n_rows)
    for output in range(len(fit)):
        for row in range(0, fit.shape[1], WIDTH):
            pull = multiply(load(quadratic.curvature[output], row), load(fit[output], row))
            gradient = subtract(load(quadratic.linear[output], row), pull)
            store(quadratic.gradient[output], row, gradient)


@inner
def renew(state: Learner, quadratic: Quadratic, latent: Latent, rng: Generator) -> None:
    """Draw the latent variables, if there are any, and make `quadratic` the density given them."""
    if not len(latent.observations):
        return
    learner.read_fit(state, quadratic, latent.fit)
    for output in range(len(latent.fit)):
        fill_rows(quadratic.linear[output], 0.0)
        fill_rows(quadratic.curvature[output], 0.0)
    add_quadratic(
        latent.observations, latent.fit, latent.power, quadratic.linear, quadratic.curvature, rng
    )
    expand(state, quadratic, latent.fit)
