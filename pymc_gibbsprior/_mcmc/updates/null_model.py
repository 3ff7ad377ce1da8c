"""The null model, in which f is its intercept alone. Its prior probability is `p_empty`.

An indicator z gives f = center + intercept + z * learners. While z is 0 the learners follow their
prior, as in Carlin and Chib (1995), so a change of z needs no other proposal.
"""

import math

import numpy as np
from numpy.random import Generator

from ..._ensemble.prior_draw import draw_learners
from ..chain import Chain
from ..density import Target, accepts


def draw_unused_learners(chain: Chain, rng: Generator) -> None:
    """In the null model, draw the learners from their conditional, which is the prior."""
    draw_learners(chain.ensemble, chain.forest, chain.urn, rng)
    chain.refresh_fit(is_stale=True)


def propose_other_model(chain: Chain, target: Target, rng: Generator) -> None:
    """Propose 1 - z. The intercept changes too, so that f keeps its weighted mean."""
    if not chain.ensemble.p_empty:
        return
    sign = 1.0 if chain.is_null else -1.0
    learners, weights = chain.learners_fit, target.density.curvature
    total_weight = np.maximum(weights.sum(axis=1), 1e-300)
    intercept = chain.intercept - sign * (weights * learners).sum(axis=1) / total_weight
    trial = intercept[:, None] + chain.is_null * learners
    log_ratio = target.log_likelihood(trial) - target.log_likelihood(chain.fit)
    log_ratio += sign * math.log(1 / chain.ensemble.p_empty - 1)
    log_ratio -= (
        chain.forest.outputs["intercept_precision"] @ (intercept**2 - chain.intercept**2) / 2
    )
    if accepts(log_ratio, rng):
        chain.is_null = not chain.is_null
        chain.intercept[:] = intercept
        chain.fit = trial
