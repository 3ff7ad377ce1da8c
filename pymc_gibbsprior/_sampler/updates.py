"""The updates of a draw, in order. Each leaves the ensemble's conditional invariant."""

import math
from collections.abc import Callable

from numpy.random import Generator

from .._kernels.moves.scale import SCALE_DOF
from .._kernels.moves.table import TRANSFER, Plan, Tally
from .._kernels.moves.transfer import begin_held_transfer, end_held_transfer
from .chain import Chain
from .density import Target, accepts
from .level import draw_level_precision, move_level
from .sweeps import sweep
from .switch import redraw

type Update = Callable[[Chain, Target, Plan, Tally, Generator], None]


def rescale(chain: Chain, target: Target, plan: Plan, tally: Tally, rng: Generator) -> None:
    """Propose to multiply s and all coefficients by one factor.

    Given the coefficients, s can barely move. This frees it where the data say little.
    """
    if not chain.ensemble.learn_scale:
        return
    current = target.log_likelihood(chain.fit)
    for output, own in enumerate(chain.forest.outputs):
        log_factor = 1.5 * math.exp(-4 * rng.random()) * rng.standard_normal()
        factor = math.exp(log_factor)
        if own["precision"] / factor**2 < own["least_precision"]:
            continue
        proposed = target.log_likelihood(chain.stretched_fit(output, factor))
        variance = 1 / (chain.ensemble.variance_share * own["precision"])
        square = variance / own["prior_scale"] ** 2 / SCALE_DOF
        log_prior = (SCALE_DOF + 1) / 2 * (math.log1p(square) - math.log1p(square * factor**2))
        if accepts(proposed - current + log_factor + log_prior, rng):
            chain.stretch(output, factor)
            current = proposed


def transfer(chain: Chain, target: Target, plan: Plan, tally: Tally, rng: Generator) -> None:
    """On the general path, make transfers that hold the coefficients, for one evaluation each."""
    if target.is_gaussian or not plan.transfers:
        return
    current = target.log_likelihood(chain.fit)
    for _ in range(plan.transfers * max(plan.sweeps, 1)):
        log_ratio = begin_held_transfer(chain.forest, chain.grid, chain.urn, rng)
        proposed = -math.inf
        if log_ratio > -math.inf:
            chain.refresh_fit(is_stale=True)
            proposed = target.log_likelihood(chain.fit)
        keep = accepts(log_ratio + proposed - current, rng)
        end_held_transfer(chain.forest, chain.urn, keep)
        current = proposed if keep else current
        tally["tried"][TRANSFER] += 1
        tally["accepted"][TRANSFER] += keep
    chain.refresh_fit(is_stale=True)


UPDATES: tuple[Update, ...] = (draw_level_precision, sweep, transfer, move_level, rescale)
UPDATES_IF_EMPTY: tuple[Update, ...] = (draw_level_precision, redraw, move_level)
