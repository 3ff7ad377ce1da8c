"""Updates that touch all the coefficients at once: their scale s, and their intercept."""

import math

import numpy as np
from numpy.random import Generator

from ..compiler.jit import entry, inline, inner
from ..structure.forest import Forest, spare_slot, tightness
from ..structure.gates import LEAF

SCALE_DOF = 4.0  # of the half-t prior on s


@inner
def log_leaf_prior(forest: Forest, slot: int) -> float:
    """Return the log prior density of a learner's coefficients, up to a constant for each leaf."""
    twice = 0.0
    for i in range(forest.slots[slot].size):
        if forest.nodes[slot, i].column == LEAF:
            factor = tightness(forest, slot, i)
            for output in range(len(forest.outputs)):
                value = forest.coefficients[slot, i, output].value
                precision = factor * forest.outputs[output].precision
                twice += math.log(factor) - precision * value * value
    return 0.5 * twice


@inner
def update_scale(forest: Forest, rng: Generator) -> None:
    """Draw s given the coefficients, writing its half-t prior as a mixture of inverse gammas."""
    if not forest.settings[0].learn_scale:
        return
    share = forest.settings[0].variance_share
    for output in range(len(forest.outputs)):
        own = forest.outputs[output]
        count = 0
        squares = 0.0
        for t in range(spare_slot(forest)):
            for i in range(forest.slots[t].size):
                if forest.nodes[t, i].column == LEAF:
                    value = forest.coefficients[t, i, output].value
                    count += 1
                    squares += tightness(forest, t, i) * value * value
        mixing_rate = SCALE_DOF * own.precision * share + 1 / (own.prior_scale * own.prior_scale)
        mixing = rng.standard_gamma((SCALE_DOF + 1) / 2) / mixing_rate
        rate = SCALE_DOF * mixing + squares / share / 2
        shape = (SCALE_DOF + count) / 2
        precision = rng.standard_gamma(shape) / (share * rate)
        # How often that passes the cap does not depend on the present s, so any step that keeps
        # the truncated gamma can take its place. This one slices the density's power of s.
        if precision < own.least_precision:
            floor = own.precision * rng.random() ** (1 / (shape - 1))
            precision = max(floor, own.least_precision)
            precision += rng.standard_exponential() / (share * rate)
        own.precision = precision


@inline
def _covers_all_rows(forest: Forest, t: int) -> bool:
    return bool(forest.slots[t].size == 1 or not forest.settings[0].right_side_void)


@inner
def learners_shift_prior(forest: Forest, output: int) -> tuple[float, float]:
    """Return l and p, where the log prior of a shift t by `transform` is l t - p t² / 2.

    p is 0 if no learner can carry a shift.
    """
    n_learners = 0
    total_weight = total = 0.0
    for t in range(spare_slot(forest)):
        if _covers_all_rows(forest, t):
            n_learners += 1
            for i in range(forest.slots[t].size):
                if forest.nodes[t, i].column == LEAF:
                    weight = tightness(forest, t, i)
                    total_weight += weight
                    total += weight * forest.coefficients[t, i, output].value
    if n_learners == 0:
        return 0.0, 0.0
    prior = forest.outputs[output].precision
    return -prior * total / n_learners, prior * total_weight / (n_learners * n_learners)


@inner
def transform_learners(forest: Forest, output: int, factor: float, shift: float) -> None:
    """Replace the sum of the learners u by factor * u + shift, and s by factor * s."""
    n_learners = 0
    for t in range(spare_slot(forest)):
        n_learners += _covers_all_rows(forest, t)
    for t in range(spare_slot(forest)):
        share = shift / n_learners if _covers_all_rows(forest, t) else 0.0
        for i in range(forest.slots[t].size):
            leaf = forest.coefficients[t, i, output]
            leaf.value = factor * leaf.value + share
    forest.outputs[output].precision /= factor * factor


@inner
def log_stretch_prior(forest: Forest, output: int, log_factor: float) -> float:
    """Return the log of c p(c s) / p(s), for a factor c on s."""
    own = forest.outputs[output]
    growth = math.exp(2 * log_factor)
    if own.precision / growth < own.least_precision:
        return -np.inf
    variance = 1 / (forest.settings[0].variance_share * own.precision)
    square = variance / (own.prior_scale * own.prior_scale * SCALE_DOF)
    return log_factor + (SCALE_DOF + 1) / 2 * (math.log1p(square) - math.log1p(square * growth))


@entry
def propose_stretch(forest: Forest, output: int, rng: Generator) -> tuple[float, float]:
    """Propose to multiply s and all coefficients by one factor c, with log c symmetric about 0.

    Given the coefficients, s can barely move. Here the standardised ones stay. Return c, and the
    log ratio less the likelihood's.
    """
    if not forest.settings[0].learn_scale:
        return 1.0, -np.inf
    log_factor = 1.5 * math.exp(-4 * rng.random()) * rng.standard_normal()
    return math.exp(log_factor), log_stretch_prior(forest, output, log_factor)


# The same, for Python to call.
shift_prior = entry(learners_shift_prior)
transform = entry(transform_learners)
