"""Sweeps where the log-likelihood is quadratic, so that coefficients are integrated out.

A move from the structure T to T' is accepted with the ratio p(T') q(T | T') / (p(T) q(T' | T)),
which `local.propose` gives, times that of the marginal likelihoods, which the learner gives.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from ..arrays import PaddedFit
from ..compiler.jit import entry, inline, inner
from ..compiler.lanes import WIDTH, load, multiply, store, subtract
from ..compiler.reference import refer
from ..families.family import Observations
from ..families.table import add_quadratic
from ..learners import interface as learner
from ..learners.interface import Learner, Quadratic, note_constant_curvature
from ..learners.vectors import fill_rows
from ..structure.chance import accepts, pick
from ..structure.cut_types import update_shares
from ..structure.forest import hold_values, spare_slot
from ..structure.monotone import update_first_split
from ..structure.urn import Urn, update_concentration
from .joint import update_jointly
from .local import has_room, propose, replace_learner
from .scale import update_scale
from .table import SLIDE, TRANSFER, Plan, Tally
from .transfer import transfer_splits


class _Latent(NamedTuple):
    """What the latent variables are drawn from. A Gaussian likelihood has no observations here."""

    observations: Observations
    power: float
    fit: PaddedFit  # f - center, as it was when they were last drawn


@inner
def _expand(state: Learner, quadratic: Quadratic, fit: PaddedFit) -> None:
    """Find what follows from the curvature and the linear term."""
    note_constant_curvature(quadratic, state.rows.n_rows)
    for output in range(len(fit)):
        for row in range(0, fit.shape[1], WIDTH):
            pull = multiply(load(quadratic.curvature[output], row), load(fit[output], row))
            gradient = subtract(load(quadratic.linear[output], row), pull)
            store(quadratic.gradient[output], row, gradient)


@inner
def _renew(state: Learner, quadratic: Quadratic, latent: _Latent, rng: Generator) -> None:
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
    _expand(state, quadratic, latent.fit)


@entry
def gaussian_sweeps(
    state: Learner,
    urn: Urn,
    quadratic: Quadratic,
    observations: Observations,
    power: float,
    fit: PaddedFit,
    plan: Plan,
    tally: Tally,
    rng: Generator,
) -> None:
    """Follow a plan, and bring `fit` up to date. The first three arguments are `Pinned`.

    The likelihood is a power of that of the observations or, if there are none, the curvature and
    the linear term of `quadratic`.
    """
    latent = refer(_Latent(observations, power, fit))
    for left in range(plan.rounds, 0, -1):
        _expand(state, quadratic, fit)
        number = plan.sweeps * left // plan.rounds - plan.sweeps * (left - 1) // plan.rounds
        _sweep(state, urn, quadratic, latent, refer(plan), number, tally, rng)
        if plan.joint_effort:
            _renew(state, quadratic, latent, rng)
            update_jointly(state, urn, quadratic, refer(plan), tally, rng)
        learner.add_up(state, fit)


@inline
def _sweep(
    state: Learner,
    urn: Urn,
    quadratic: Quadratic,
    latent: _Latent,
    plan: Plan,
    number: int,
    tally: Tally,
    rng: Generator,
) -> None:
    """Make some sweeps, where `quadratic` is the log-likelihood given any latent variables.

    Each update is reversible, so a plan that runs backwards is the reverse of one that does not.
    """
    m = spare_slot(state.forest)
    t = pick(m, rng)
    for _ in range(number):
        if plan.backwards:
            update_priors(state, urn, rng)
        _renew(state, quadratic, latent, rng)
        learner.begin_sweep(state, quadratic)
        first_visit = 0 if plan.backwards else plan.transfers
        for turn in range(plan.transfers + plan.visits):
            if first_visit <= turn < first_visit + plan.visits:
                t = (t + (m - 1 if plan.backwards else 1)) % m
                _visit(state, urn, quadratic, t, plan, tally, rng)
            else:
                tally[TRANSFER].tried += 1
                tally[TRANSFER].accepted += transfer_splits(state, urn, quadratic, rng)
        learner.end_sweep(state, rng)
        if not plan.backwards:
            update_priors(state, urn, rng)


@inner
def update_priors(state: Learner, urn: Urn, rng: Generator) -> None:
    """Update what is independent given the learners."""
    update_scale(state.forest, rng)
    update_shares(state.forest, state.grid, rng)
    update_first_split(state.forest, rng)
    update_concentration(urn, rng)


@inline
def _visit(
    state: Learner, urn: Urn, quadratic: Quadratic, t: int, plan: Plan, tally: Tally, rng: Generator
) -> None:
    learner.detach(state, quadratic, t)
    if plan.backwards:
        hold_values(state.forest, t)
        has_slid = _slide(state, quadratic, t, plan.slides, tally, rng)
        if has_slid:
            learner.attach(state, quadratic, t, has_slid)  # for the sums are out of date
            learner.detach(state, quadratic, t)
    learner.note_scores(state, t)
    for _ in range(plan.tries):
        move = plan.moves[pick(len(plan.moves), rng)]
        _move(state, urn, quadratic, t, move, tally, rng)
    has_trial = learner.relax(state, t, rng)
    if not plan.backwards:
        _slide(state, quadratic, t, plan.slides, tally, rng)
    learner.attach(state, quadratic, t, has_trial)


@inner
def _slide(
    state: Learner, quadratic: Quadratic, t: int, chance: float, tally: Tally, rng: Generator
) -> bool:
    has_moved = False
    if state.forest.slots[t].size > 1 and rng.random() < chance:
        has_moved = learner.slide(state, quadratic, t, rng)
        tally[SLIDE].tried += 1
        tally[SLIDE].accepted += has_moved
    return has_moved


@inline
def _move(
    state: Learner, urn: Urn, quadratic: Quadratic, t: int, move: int, tally: Tally, rng: Generator
) -> None:
    """Make one move on a detached learner, by the ratio of the marginal likelihoods."""
    tally[move].tried += 1
    log_ratio, node = propose(state.forest, state.grid, urn, t, move, rng)
    if not log_ratio > -np.inf:
        return
    if not has_room(state.forest, urn, t):
        tally[move].no_room += 1
    elif accepts(log_ratio + learner.measure(state, quadratic, t, node), rng):
        learner.adopt(state, t)
        replace_learner(state.forest, urn, t)
        tally[move].accepted += 1
