"""What the sweeps ask of a learner.

A learner's state is a named tuple that starts with `forest`, `grid` and `rows`, and its module
gives a body to each function below with `jit.implements`. All of them work with a quadratic
stand-in for the log-likelihood, which on the Gaussian path is the log-likelihood itself.

Updating learner t integrates out, and then redraws, a *block* of coefficients: a tree's own
leaves, or the coefficients of all the hinge products. `slot` is t or the spare.
"""

from typing import Any, NamedTuple

from numpy.random import Generator

from .jit import Array

type Learner = Any


class Quadratic(NamedTuple):
    """The stand-in sum(linear * u - curvature * u² / 2), for u = f - center.

    These arrays, and every `out` below, are (outputs, padded N). The padding has no weight.
    """

    curvature: Array  # h
    linear: Array  # g + h u, which does not change with u
    gradient: Array  # g; a learner may use it up


def rebuild(state: Learner) -> None:
    """Recompute all that follows from the forest and the rows."""
    raise NotImplementedError


def add_fit(state: Learner, out: Array) -> None:
    """Add the sum of the learners, on the rows, to `out`."""
    raise NotImplementedError


def begin_sweep(state: Learner, quadratic: Quadratic) -> None:
    """Take note that the stand-in or the scale may have changed."""
    raise NotImplementedError


def detach(state: Learner, quadratic: Quadratic, t: int) -> None:
    """Start an update of learner t."""
    raise NotImplementedError


def measure(state: Learner, quadratic: Quadratic, t: int, node: int) -> float:
    """Return the log marginal likelihood of the candidate, changed from `node` down, less t's."""
    raise NotImplementedError


def remeasure(state: Learner, quadratic: Quadratic, t: int) -> float:
    """Return what `measure` would, after a change to the stand-in's slope."""
    raise NotImplementedError


def suggest(state: Learner, t: int, slot: int, rng: Generator) -> None:
    """Draw trial values for the block from its conditional, given the structure in `slot`."""
    raise NotImplementedError


def relax(state: Learner, t: int, rng: Generator) -> None:
    """Like `suggest` for slot t, by any update that leaves the conditional invariant."""
    raise NotImplementedError


def slide(state: Learner, quadratic: Quadratic, t: int, rng: Generator) -> bool:
    """Update one of learner t's splits given the trial values, and say whether it moved."""
    raise NotImplementedError


def log_weight(state: Learner, t: int, slot: int) -> float:
    """Return log(prior / conditional) of the block: its trial values if `slot` is the spare."""
    raise NotImplementedError


def add_change(state: Learner, t: int, out: Array) -> None:
    """Add to `out` the change in f that the candidate and its trial values would make."""
    raise NotImplementedError


def adopt(state: Learner, t: int) -> None:
    """Make what was computed for the candidate learner t's own."""
    raise NotImplementedError


def attach(state: Learner, quadratic: Quadratic, t: int, keep_trial: bool) -> None:
    """End an update of learner t, with the block's trial values or its old ones."""
    raise NotImplementedError
