"""The indicator of `p_empty`, which switches the learners off and leaves f its level."""

import math

import numpy as np
from numpy.random import Generator

from .._kernels.moves.table import Plan, Tally
from .chain import Chain
from .density import Target, accepts
from .prior_draw import draw_learners


def redraw(chain: Chain, target: Target, plan: Plan, tally: Tally, rng: Generator) -> None:
    """Draw learners that are switched off from their conditional, which is the prior."""
    draw_learners(chain.ensemble, chain.forest, chain.urn, rng)
    chain.refresh_fit(is_stale=True)


def switch(chain: Chain, target: Target, rng: Generator) -> None:
    """Propose the other state. The level changes too, so that f keeps its weighted mean."""
    sign = 1.0 if chain.is_empty else -1.0
    learners = chain.learners_fit
    total_weight = np.maximum(target.curvature.sum(axis=1), 1e-300)
    level = chain.level - sign * (target.curvature * learners).sum(axis=1) / total_weight
    trial = level[:, None] + chain.is_empty * learners
    with np.errstate(all="ignore"):
        log_ratio = target.log_likelihood(trial) - target.log_likelihood(chain.fit)
    log_ratio += sign * math.log(1 / chain.ensemble.p_empty - 1)
    log_ratio -= chain.forest.outputs["level_precision"] @ (level**2 - chain.level**2) / 2
    if accepts(log_ratio, rng):
        chain.is_empty = not chain.is_empty
        chain.level[:] = level
        chain.fit = trial
