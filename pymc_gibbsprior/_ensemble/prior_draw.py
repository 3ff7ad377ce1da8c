"""Draws from an ensemble's prior."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import optimize, special

from .._kernels.moves.intercept import INTERCEPT_DOF
from .._kernels.moves.scale import SCALE_DOF
from .._kernels.stored.vector import write_forest
from .._kernels.structure import depth, growth, monotone
from .._kernels.structure.forest import Forest, set_split_chance
from .._kernels.structure.urn import Urn
from .._prior import dirichlet_parameter
from .prior import Ensemble, Vector


def draw_stored(ensemble: Ensemble, rng: Generator) -> Vector:
    """Return the stored vector of a draw."""
    forest = ensemble.new_forest()
    urn = ensemble.new_urn()
    draw_learners(ensemble, forest, urn, rng)
    if ensemble.has_intercept:
        scale = ensemble.intercept_scale
        forest.intercepts["value"] = scale * rng.standard_t(INTERCEPT_DOF, len(scale))
    is_null = ensemble.p_empty > 0 and rng.random() < ensemble.p_empty
    vector = np.empty(ensemble.capacity)
    write_forest(*ensemble.describe(forest, urn, is_null), ensemble.center.mean(), 0, vector)
    return vector


def draw_learners(ensemble: Ensemble, forest: Forest, urn: Urn, rng: Generator) -> None:
    """Replace the learners, and the parameters of their prior."""
    grid, branching = ensemble.candidates.grid, ensemble.branching
    if ensemble.learn_scale:
        variance = ensemble.variance_share * _draw_scale(ensemble, rng) ** 2
        forest.outputs["precision"] = 1 / variance
    for _ in range(1000):
        concentration = dirichlet_parameter(ensemble.schema.prior, len(urn.order), rng)
        urn.totals["inverse_concentration"] = 1 / concentration
        if ensemble.monotone.any():
            set_split_chance(forest, 0, branching.alpha * (1 - rng.random()))
        if len(branching.betas) > 1:
            place = rng.choice(len(branching.betas), p=branching.chances)
            depth.set_branching(forest, branching.rho[place])
        growth.grow_forest(forest, grid, urn, rng)
        if urn.totals["n_splits"][0] <= ensemble.max_splits:
            break
    else:
        raise ValueError(f"The prior of {ensemble.name!r} needs more splits. Raise `max_splits`.")
    weights = ensemble.candidates.weights
    if weights is not None and not urn.totals["independent"][0]:
        others = np.flatnonzero(~ensemble.is_included)
        used = others[urn.variables["count"][others] > 0]
        variables = np.arange(len(weights))
        variables[used] = others[_draw_weighted_set(weights[others], len(used), rng)]
        growth.relabel(forest, grid, urn, variables, rng)
    if ensemble.monotone.any():
        monotone.orient(forest)


def _draw_scale(ensemble: Ensemble, rng: Generator) -> Vector:
    scale = np.full(len(ensemble.scale), np.nan)
    while (to_draw := ~(scale <= ensemble.cap)).any():
        scale[to_draw] = ensemble.scale[to_draw] * np.abs(rng.standard_t(SCALE_DOF, to_draw.sum()))
    return scale


def _draw_weighted_set(weights: Vector, size: int, rng: Generator) -> NDArray[np.intp]:
    """Draw a set with probability proportional to the product of its weights, in random order."""
    if size in (0, len(weights)):
        return rng.permutation(size)
    logits = np.log(weights)
    tilt = optimize.brentq(lambda t: special.expit(logits + t).sum() - size, -1000, 1000)
    while True:  # independent choices with these odds, given their number, have that law
        chosen = np.flatnonzero(rng.random(len(weights)) < special.expit(logits + tilt))
        if len(chosen) == size:
            return rng.permutation(chosen)
