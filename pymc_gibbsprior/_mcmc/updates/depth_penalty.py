"""The update of beta, where it is learned."""

import numpy as np
from numpy.random import Generator

from ..._kernels.structure.depth import count_by_depth, set_branching
from ..chain import Chain


def draw_depth_penalty(chain: Chain, rng: Generator) -> None:
    """Draw it given the learners' shapes. Its last value plays no part, so it is not stored."""
    rho, log_prior = chain.ensemble.branching.rho, chain.ensemble.branching.log_chances
    if len(rho) == 1:
        return
    counts = np.zeros((2, rho.shape[1]))
    count_by_depth(chain.pinned.forest, counts)
    seen = counts.any(axis=0)
    splits, leaves = counts[:, seen]
    log_weights = log_prior + np.log(rho[:, seen]) @ splits + np.log1p(-rho[:, seen]) @ leaves
    set_branching(chain.pinned.forest, rho[np.argmax(log_weights + rng.gumbel(size=len(rho)))])
