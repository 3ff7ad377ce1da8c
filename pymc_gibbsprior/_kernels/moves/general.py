"""Sweeps under any likelihood, by delayed acceptance (Christen and Fox, 2005).

A structure passes with its probability a under a quadratic surrogate. Its coefficients are then
drawn from their conditional q, and the exact ratio, with a' and q' of the way back, decides.
"""

from collections.abc import Iterator
from typing import Annotated, NamedTuple

import numpy as np
from numpy.random import Generator

from ..arrays import Floats, PaddedFit
from ..compiler.jit import entry, inline, inner
from ..compiler.lanes import WIDTH, load, store, zeros
from ..learners import interface as learner
from ..learners.interface import Learner, Quadratic, note_constant_curvature
from ..structure.chance import accepts, pick
from ..structure.forest import spare_slot
from ..structure.urn import Urn
from .gaussian import update_priors
from .local import has_room, propose, replace_learner
from .table import Plan, Tally


class Evaluation(NamedTuple):
    """The true log-likelihood and its gradient at one fit."""

    fit: PaddedFit  # f - center
    gradient: PaddedFit
    log_likelihood: Annotated[Floats, "1"]


class Request(NamedTuple):
    """How the sweeps ask Python for the likelihood: they set `trial.fit`, and it does the rest."""

    current: Evaluation
    trial: Evaluation
    saved_linear: PaddedFit  # of the surrogate, in case the trial is rejected
    saved_gradient: PaddedFit


def new_request(shape: tuple[int, int]) -> Request:
    """Allocate a request, for fits of a padded shape."""
    current = Evaluation(zeros(shape), zeros(shape), np.zeros(1))
    trial = Evaluation(zeros(shape), zeros(shape), np.zeros(1))
    return Request(current, trial, zeros(shape), zeros(shape))


@entry
def general_sweeps(
    state: Learner,
    urn: Urn,
    quadratic: Quadratic,
    request: Request,
    plan: Plan,
    tally: Tally,
    rng: Generator,
) -> Iterator[int]:
    """Update the ensemble. Whenever this yields, the caller answers the request.

    The surrogate only shapes the proposals, so the posterior is exact for any gradient and any
    fixed curvature. The first four arguments are `Pinned`.
    """
    m = spare_slot(state.forest)
    t = pick(m, rng)
    note_constant_curvature(quadratic, state.rows.n_rows)
    for _ in range(plan.sweeps):
        learner.begin_sweep(state, quadratic)
        for _ in range(plan.visits):
            t = t + 1 if t + 1 < m else 0
            learner.detach(state, quadratic, t)
            for _ in range(plan.tries):
                move = plan.moves[pick(len(plan.moves), rng)]
                structure, forward = _screen(state, urn, quadratic, request, t, move, tally, rng)
                if forward > -np.inf:
                    yield t
                    tally[move].evaluated += 1
                    if _settle(state, quadratic, request, t, structure, forward, rng):
                        tally[move].accepted += 1
                        tally[move].confirmed += 1
                        _take_trial(state, urn, quadratic, request, t)
            learner.attach(state, quadratic, t, False)
        update_priors(state, urn, rng)


@inner
def _assign(target: PaddedFit, source: PaddedFit) -> None:
    for output in range(len(target)):
        for row in range(0, target.shape[1], WIDTH):
            store(target[output], row, load(source[output], row))


@inline
def _screen(
    state: Learner,
    urn: Urn,
    quadratic: Quadratic,
    request: Request,
    t: int,
    move: int,
    tally: Tally,
    rng: Generator,
) -> tuple[float, float]:
    """Propose a move, test it against the surrogate and, if it passes, put the question.

    Return the structure's log ratio, and the forward part of the final ratio: minus infinity
    if the move did not pass.
    """
    tally[move].tried += 1
    log_structure, node = propose(state.forest, state.grid, urn, t, move, rng)
    if not log_structure > -np.inf:
        return log_structure, -np.inf
    if not has_room(state.forest, urn, t):
        tally[move].no_room += 1
        return log_structure, -np.inf
    log_screen = log_structure + learner.measure(state, quadratic, t, node)
    if not accepts(log_screen, rng):
        return log_structure, -np.inf
    spare = spare_slot(state.forest)
    learner.suggest(state, t, spare, 0.0, rng)
    _assign(request.trial.fit, request.current.fit)
    learner.add_change(state, t, request.trial.fit)
    return log_structure, learner.log_weight(state, t, spare) - min(log_screen, 0.0)


@inner
def _recentre(quadratic: Quadratic, request: Request) -> None:
    """Expand the surrogate about the trial fit, and keep a copy of the old one."""
    _assign(request.saved_linear, quadratic.linear)
    _assign(request.saved_gradient, quadratic.gradient)
    for output in range(len(quadratic.linear)):
        linear = quadratic.linear[output]
        gradient = quadratic.gradient[output]
        curvature = quadratic.curvature[output]
        old_fit = request.current.fit[output]
        new_fit = request.trial.fit[output]
        old_gradient = request.current.gradient[output]
        new_gradient = request.trial.gradient[output]
        for row in range(len(linear)):
            change = new_gradient[row] - old_gradient[row]
            change += curvature[row] * (new_fit[row] - old_fit[row])
            linear[row] += change
            gradient[row] += change


@inline
def _settle(
    state: Learner,
    quadratic: Quadratic,
    request: Request,
    t: int,
    log_structure: float,
    log_forward: float,
    rng: Generator,
) -> bool:
    """Accept or reject a screened proposal, now that its true likelihood is known."""
    log_ratio = log_structure + log_forward
    log_ratio += request.trial.log_likelihood[0] - request.current.log_likelihood[0]
    if not -np.inf < log_ratio < np.inf:
        return False
    _recentre(quadratic, request)
    log_reverse_screen = -log_structure - learner.remeasure(state, quadratic, t)
    log_ratio += min(log_reverse_screen, 0.0) - learner.log_weight(state, t, t)
    if log_ratio < np.inf and accepts(log_ratio, rng):
        return True
    _assign(quadratic.linear, request.saved_linear)
    _assign(quadratic.gradient, request.saved_gradient)
    learner.remeasure(state, quadratic, t)
    return False


@inline
def _take_trial(state: Learner, urn: Urn, quadratic: Quadratic, request: Request, t: int) -> None:
    learner.adopt(state, t)
    replace_learner(state.forest, urn, t)
    learner.attach(state, quadratic, t, True)
    learner.detach(state, quadratic, t)
    _assign(request.current.fit, request.trial.fit)
    _assign(request.current.gradient, request.trial.gradient)
    request.current.log_likelihood[0] = request.trial.log_likelihood[0]
