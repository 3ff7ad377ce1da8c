"""Passes over the ensemble, for any learner: the Gaussian path and the general path."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from . import learner
from .forest import Forest, copy_learner, spare_slot
from .jit import Array, entry, inline, inner, spliced
from .lanes import WIDTH, load, store
from .learner import Learner, Quadratic
from .moves import PARTICLE, SLIDE, enter_urn, leave_urn, propose
from .reference import refer
from .rules import pick
from .scale import update_scale
from .urn import Urn, update_concentration

TRIED, ACCEPTED, NO_ROOM, EVALUATED = range(4)  # the columns of a tally, whose rows are the moves


class Plan(NamedTuple):
    """How much work one call does."""

    sweeps: int
    visits: int  # learners in a sweep
    tries: int  # moves in a visit
    particles: int
    moves: Array  # each move is drawn uniformly from this list
    slides: float  # the chance that a visit slides a cut, on the Gaussian path


class Request(NamedTuple):
    """How the general path asks Python for the likelihood."""

    fit: Array  # (outputs, padded N), f - center
    gradient: Array  # at `fit`
    trial_fit: Array  # the question
    trial_gradient: Array  # the answer
    log_likelihood: Array  # (2,) at `fit`, and the answer at `trial_fit`
    saved: Array  # (2, outputs, padded N) scratch


@inline
def _passes(log_ratio: float, rng: Generator) -> bool:
    """Take a Metropolis decision. NaN is a rejection."""
    return log_ratio >= 0 or log_ratio > -rng.standard_exponential()


@inline
def _has_room(forest: Forest, urn: Urn, t: int) -> bool:
    growth = (forest.slots[spare_slot(forest)].size - forest.slots[t].size) // 2
    return bool(urn.totals[0].n_splits + growth <= forest.settings[0].max_splits)


@inner
def _replace(forest: Forest, urn: Urn, t: int) -> None:
    leave_urn(forest, urn, t)
    copy_learner(forest, spare_slot(forest), t)
    enter_urn(forest, urn, t)


@entry
def gaussian_sweeps(
    state: Learner, urn: Urn, quadratic: Quadratic, plan: Plan, tally: Array, rng: Generator
) -> None:
    """Update the ensemble where `quadratic` is the log-likelihood."""
    ensemble, counts, density = refer(state), refer(urn), refer(quadratic)
    m = spare_slot(ensemble.forest)
    t = pick(m, rng)
    for _ in range(plan.sweeps):
        learner.begin_sweep(ensemble, density)
        for _ in range(plan.visits):
            t = t + 1 if t + 1 < m else 0
            learner.detach(ensemble, density, t)
            for _ in range(plan.tries):
                move = plan.moves[pick(len(plan.moves), rng)]
                _move(ensemble, counts, density, t, move, plan.particles, tally, rng)
            learner.relax(ensemble, t, rng)
            if ensemble.forest.slots[t].size > 1 and rng.random() < plan.slides:
                tally[SLIDE, TRIED] += 1
                tally[SLIDE, ACCEPTED] += learner.slide(ensemble, density, t, rng)
            learner.attach(ensemble, density, t, True)
        update_scale(ensemble.forest, rng)
        update_concentration(counts, rng)


@spliced
def _move(
    state: Learner,
    urn: Urn,
    quadratic: Quadratic,
    t: int,
    move: int,
    particles: int,
    tally: Array,
    rng: Generator,
) -> None:
    """Make one move on a detached learner, with its block of coefficients integrated out."""
    # The particle move chooses as the particles arrive: each replaces the choice so far with
    # its share of the weight so far. `log_total` is that weight over the choice's own.
    log_total, moved = 0.0, False
    for _ in range(particles - 1 if move == PARTICLE else 1):
        log_ratio, node = propose(state.forest, state.grid, urn, t, move, rng)
        if not log_ratio > -np.inf:
            continue
        if not _has_room(state.forest, urn, t):
            tally[move, NO_ROOM] += 1
            continue
        log_ratio += learner.measure(state, quadratic, t, node)
        if move == PARTICLE:
            log_total = np.logaddexp(log_total, log_ratio)
        if _passes(log_ratio - log_total, rng):
            learner.adopt(state, t)
            _replace(state.forest, urn, t)
            log_total, moved = log_total - log_ratio, True
    tally[move, TRIED] += 1
    tally[move, ACCEPTED] += moved


@inner
def _recentre(quadratic: Quadratic, request: Request) -> None:
    """Expand the stand-in about the trial fit, and keep a copy of the old one."""
    _assign(request.saved[0], quadratic.linear)
    _assign(request.saved[1], quadratic.gradient)
    for output in range(len(request.fit)):
        for row in range(request.fit.shape[1]):
            step = request.trial_fit[output, row] - request.fit[output, row]
            change = request.trial_gradient[output, row] - request.gradient[output, row]
            change += quadratic.curvature[output, row] * step
            quadratic.linear[output, row] += change
            quadratic.gradient[output, row] += change


@inner
def _assign(target: Array, source: Array) -> None:
    for output in range(len(target)):
        for row in range(0, target.shape[1], WIDTH):
            store(target[output], row, load(source[output], row))


@spliced
def _screen(
    state: Learner,
    urn: Urn,
    quadratic: Quadratic,
    request: Request,
    t: int,
    move: int,
    tally: Array,
    rng: Generator,
) -> tuple[float, float]:
    """Propose a move, test it against the stand-in and, if it passes, put the question.

    Return the structure's log ratio, and the forward part of the final ratio: minus infinity
    if the move did not pass.
    """
    tally[move, TRIED] += 1
    log_structure, node = propose(state.forest, state.grid, urn, t, move, rng)
    if not log_structure > -np.inf:
        return log_structure, -np.inf
    if not _has_room(state.forest, urn, t):
        tally[move, NO_ROOM] += 1
        return log_structure, -np.inf
    log_screen = log_structure + learner.measure(state, quadratic, t, node)
    if not _passes(log_screen, rng):
        return log_structure, -np.inf
    spare = spare_slot(state.forest)
    learner.suggest(state, t, spare, rng)
    _assign(request.trial_fit, request.fit)
    learner.add_change(state, t, request.trial_fit)
    return log_structure, learner.log_weight(state, t, spare) - min(log_screen, 0.0)


@spliced
def _settle(
    state: Learner,
    urn: Urn,
    quadratic: Quadratic,
    request: Request,
    t: int,
    log_structure: float,
    log_forward: float,
    rng: Generator,
) -> bool:
    """Accept or reject a screened proposal, now that its true likelihood is known."""
    log_ratio = log_structure + log_forward + request.log_likelihood[1] - request.log_likelihood[0]
    if not -np.inf < log_ratio < np.inf:
        return False
    _recentre(quadratic, request)
    log_reverse_screen = -log_structure - learner.remeasure(state, quadratic, t)
    log_ratio += min(log_reverse_screen, 0.0) - learner.log_weight(state, t, t)
    if not (log_ratio < np.inf and _passes(log_ratio, rng)):
        _assign(quadratic.linear, request.saved[0])
        _assign(quadratic.gradient, request.saved[1])
        learner.remeasure(state, quadratic, t)
        return False
    learner.adopt(state, t)
    _replace(state.forest, urn, t)
    learner.attach(state, quadratic, t, True)
    learner.detach(state, quadratic, t)
    _assign(request.fit, request.trial_fit)
    _assign(request.gradient, request.trial_gradient)
    request.log_likelihood[0] = request.log_likelihood[1]
    return True


@entry
def general_sweeps(
    state: Learner,
    urn: Urn,
    quadratic: Quadratic,
    request: Request,
    plan: Plan,
    tally: Array,
    rng: Generator,
) -> Iterator[int]:
    """Update the ensemble under any likelihood, by delayed acceptance.

    Whenever this yields, the caller answers the request. The stand-in only shapes the
    proposals, so the posterior is exact for any gradient and any fixed curvature.
    """
    m = len(state.forest.slots) - 1
    t = pick(m, rng)
    for _ in range(plan.sweeps):
        ensemble, counts, stand_in = refer(state), refer(urn), refer(quadratic)
        learner.begin_sweep(ensemble, stand_in)
        for _ in range(plan.visits):
            t = t + 1 if t + 1 < m else 0
            learner.detach(ensemble, stand_in, t)
            for _ in range(plan.tries):
                move = plan.moves[pick(len(plan.moves), rng)]
                structure, forward = _screen(
                    ensemble, counts, stand_in, request, t, move, tally, rng
                )
                if forward > -np.inf:
                    yield t
                    ensemble, counts, stand_in = refer(state), refer(urn), refer(quadratic)
                    moved = _settle(ensemble, counts, stand_in, request, t, structure, forward, rng)
                    tally[move, EVALUATED] += 1
                    tally[move, ACCEPTED] += moved
            learner.attach(ensemble, stand_in, t, False)
        update_scale(ensemble.forest, rng)
        update_concentration(counts, rng)


@entry
def compute_fit(state: Learner, rebuild: bool, out: Array) -> None:
    """Add the sum of the learners to `out`. Ask to `rebuild` after loading a forest."""
    ensemble = refer(state)
    if rebuild:
        learner.rebuild(ensemble)
    learner.add_fit(ensemble, out)
