"""A whole draw in one call, where the likelihood is Gaussian, or is so given latent variables."""

import math

import numpy as np
from numpy.random import Generator

from ..arrays import PaddedFit
from ..compiler.jit import entry, inline, inner
from ..compiler.reference import refer
from ..learners import interface as learner
from ..learners.interface import Learner, Quadratic
from ..learners.vectors import fill_rows
from ..likelihoods.families import Observations, add_gradient
from ..structure.chance import accepts
from ..structure.urn import Urn
from .gaussian import sweep
from .intercept import trade_intercept, update_intercept_precision
from .joint import update_jointly
from .latent import Latent, expand, renew
from .scale import draw_stretch, transform_learners
from .table import Plan, Tally


@entry
def gaussian_draw(
    state: Learner,
    urn: Urn,
    quadratic: Quadratic,
    observations: Observations,
    power: float,
    fit: PaddedFit,
    scratch: PaddedFit,
    plan: Plan,
    tally: Tally,
    rng: Generator,
) -> None:
    """Follow a plan under a power of the likelihood, and bring `fit` up to date.

    The likelihood is that of the observations or, if there are none, the curvature and linear term
    of `quadratic`. The first three arguments are `Pinned`.
    """
    latent = refer(Latent(observations, power, fit))
    _begin(state, quadratic, latent)
    if plan.is_whole:
        update_intercept_precision(state.forest, rng)
    for left in range(plan.rounds, 0, -1):
        number = plan.sweeps * left // plan.rounds - plan.sweeps * (left - 1) // plan.rounds
        sweep(state, urn, quadratic, latent, refer(plan), number, tally, rng)
        if plan.is_whole:
            renew(state, quadratic, latent, rng)
            update_jointly(state, urn, quadratic, refer(plan), tally, rng)
        learner.add_up(state, fit)
        if left > 1:
            expand(state, quadratic, fit)
    for output in range(len(fit) if plan.is_whole else 0):
        if state.forest.settings[0].has_intercept:
            _draw_intercept(state, quadratic, fit, output, rng)
            trade_intercept(state.forest, output, rng)
    for output in range(len(fit) if plan.is_whole else 0):
        _rescale(state, quadratic, latent, scratch, output, rng)


@inline
def _begin(state: Learner, quadratic: Quadratic, latent: Latent) -> None:
    for output in range(len(latent.fit)):
        if len(latent.observations):
            fill_rows(quadratic.curvature[output], 0.0)
        for row in range(state.rows.n_rows):
            quadratic.curvature[output, row] *= latent.power
            quadratic.linear[output, row] *= latent.power
    expand(state, quadratic, latent.fit)


@inline
def _draw_intercept(
    state: Learner, quadratic: Quadratic, fit: PaddedFit, output: int, rng: Generator
) -> None:
    """Draw it given the learners."""
    precision = state.forest.outputs[output].intercept_precision
    slope = -precision * state.forest.intercepts[output].value
    for row in range(state.rows.n_rows):
        curvature = quadratic.curvature[output, row]
        precision += curvature
        slope += quadratic.linear[output, row] - curvature * fit[output, row]
    amount = slope / precision + rng.standard_normal() / math.sqrt(precision)
    state.forest.intercepts[output].value += amount
    for row in range(state.rows.n_rows):
        fit[output, row] += amount


@inner
def _log_likelihood(
    state: Learner, quadratic: Quadratic, latent: Latent, before: PaddedFit
) -> float:
    """Return it at the present fit, up to what depends on `before` alone. Spoil the gradient."""
    if len(latent.observations):
        return latent.power * add_gradient(latent.observations, latent.fit, quadratic.gradient)
    total = 0.0
    for output in range(len(before)):
        for row in range(state.rows.n_rows):
            old, new = before[output, row], latent.fit[output, row]
            pull = quadratic.curvature[output, row] * (old + new) / 2
            total += (new - old) * (quadratic.linear[output, row] - pull)
    return total


@inner
def _copy(source: PaddedFit, target: PaddedFit) -> None:
    for output in range(len(source)):
        for row in range(source.shape[1]):
            target[output, row] = source[output, row]


@inline
def _rescale(
    state: Learner,
    quadratic: Quadratic,
    latent: Latent,
    before: PaddedFit,
    output: int,
    rng: Generator,
) -> None:
    """Propose to stretch s and the learners, with the latent variables integrated out."""
    factor, log_ratio = draw_stretch(state.forest, output, rng)
    if log_ratio == -np.inf:
        return
    _copy(latent.fit, before)
    log_ratio -= _log_likelihood(state, quadratic, latent, before)
    intercept = state.forest.intercepts[output].value
    for row in range(state.rows.n_rows):
        latent.fit[output, row] = intercept + factor * (before[output, row] - intercept)
    if accepts(log_ratio + _log_likelihood(state, quadratic, latent, before), rng):
        transform_learners(state.forest, output, factor, 0.0)
    else:
        _copy(before, latent.fit)
