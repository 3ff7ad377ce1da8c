"""Sweeps where the log-likelihood is quadratic, so that coefficients are integrated out."""

import numpy as np
from numpy.random import Generator

from ..compiler.jit import entry, inline
from ..compiler.reference import refer
from ..learners import interface as learner
from ..learners.interface import Learner, Quadratic
from ..structure.chance import accepts, pick
from ..structure.forest import spare_slot
from ..structure.ramps import update_shares
from ..structure.urn import Urn, update_concentration
from .local import has_room, propose, replace_learner
from .scale import update_scale
from .table import PARTICLE, SLIDE, TRANSFER, Plan, Tally
from .transfer import transfer_splits


@entry
def gaussian_sweeps(
    state: Learner, urn: Urn, quadratic: Quadratic, plan: Plan, tally: Tally, rng: Generator
) -> None:
    """Update the ensemble where `quadratic` is the log-likelihood."""
    ensemble = refer(state)
    counts = refer(urn)
    density = refer(quadratic)
    m = spare_slot(ensemble.forest)
    t = pick(m, rng)
    for _ in range(plan.sweeps):
        learner.begin_sweep(ensemble, density)
        for _ in range(plan.transfers):
            tally[TRANSFER].tried += 1
            tally[TRANSFER].accepted += transfer_splits(ensemble, counts, density, rng)
        for _ in range(plan.visits):
            t = t + 1 if t + 1 < m else 0
            learner.detach(ensemble, density, t)
            learner.note_scores(ensemble, t)
            for _ in range(plan.tries):
                move = plan.moves[pick(len(plan.moves), rng)]
                _move(ensemble, counts, density, t, move, plan.particles, tally, rng)
            has_trial = learner.relax(ensemble, t, rng)
            if ensemble.forest.slots[t].size > 1 and rng.random() < plan.slides:
                tally[SLIDE].tried += 1
                tally[SLIDE].accepted += learner.slide(ensemble, density, t, rng)
            learner.attach(ensemble, density, t, has_trial)
        learner.end_sweep(ensemble, rng)
        update_scale(ensemble.forest, rng)
        update_shares(ensemble.forest, ensemble.grid, rng)
        update_concentration(counts, rng)


@inline
def _move(
    state: Learner,
    urn: Urn,
    quadratic: Quadratic,
    t: int,
    move: int,
    particles: int,
    tally: Tally,
    rng: Generator,
) -> None:
    """Make one move on a detached learner, with its block of coefficients integrated out."""
    # The particle move chooses as the particles arrive: each replaces the choice so far with
    # its share of the weight so far. `log_total` is that weight over the choice's own.
    log_total = 0.0
    moved = False
    for _ in range(particles - 1 if move == PARTICLE else 1):
        log_ratio, node = propose(state.forest, state.grid, urn, t, move, rng)
        if not log_ratio > -np.inf:
            continue
        if not has_room(state.forest, urn, t):
            tally[move].no_room += 1
            continue
        log_ratio += learner.measure(state, quadratic, t, node)
        if move == PARTICLE:
            log_total = np.logaddexp(log_total, log_ratio)
        if accepts(log_ratio - log_total, rng):
            learner.adopt(state, t)
            replace_learner(state.forest, urn, t)
            log_total -= log_ratio
            moved = True
    tally[move].tried += 1
    tally[move].accepted += moved
