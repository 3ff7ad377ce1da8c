"""What the sweeps ask of a learner.

A learner's state is a named tuple that starts with `forest`, `grid` and `rows`. Its module gives
a body to each function below with `jit.implements`, unless the one here will do. All of them work
with a quadratic surrogate for the log-likelihood, which on the Gaussian path is that itself.

Updating learner t integrates out, and then redraws, a *block* of coefficients: a tree's own
leaves, or a product's coefficient with the intercept and those of all the products that have no
constraint. `slot` is t or the spare.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.random import Generator

from ..arrays import Integers, PaddedFit
from ..compiler.jit import dispatched, entry, inner
from ..compiler.lanes import WIDTH, splat, store, zeros

type Learner = Any

OWN, CANDIDATE = range(2)  # the sides of what is kept both for learner t and for the spare
_ROUNDING = 1e-10
# Of a leaf's score, its distance from its conditional mean in sds, with the next one. Scores are
# standard normal whatever the structure, so those that a move has carried along are valid.
_OVERRELAXATION = -0.8


class Quadratic(NamedTuple):
    """The surrogate sum(linear * u - curvature * u² / 2), for u = f - center.

    The padding has no weight.
    """

    curvature: PaddedFit  # h
    linear: PaddedFit  # g + h u, which does not change with u
    gradient: PaddedFit  # g; a learner may use it up
    # The vectors of h before this row equal the one at it. Reading only that one halves the
    # traffic to memory.
    first_distinct: Annotated[Integers, "outputs"]


def new_quadratic(shape: tuple[int, int]) -> Quadratic:
    """Allocate a surrogate, for fits of a padded shape."""
    return Quadratic(zeros(shape), zeros(shape), zeros(shape), np.zeros(shape[0], np.int64))


@inner
def note_constant_curvature(quadratic: Quadratic, n_rows: int) -> None:
    """Set `first_distinct`."""
    for output in range(len(quadratic.curvature)):
        curvature = quadratic.curvature[output]
        row = 0
        while row < n_rows and abs(curvature[row] - curvature[0]) <= _ROUNDING * curvature[0]:
            row += 1
        quadratic.first_distinct[output] = max(row // WIDTH - 1, 0) * WIDTH


@dispatched
def rebuild(state: Learner) -> None:
    """Recompute whatever the state keeps between updates, from the forest and the rows."""


@dispatched
def add_fit(state: Learner, out: PaddedFit) -> None:
    """Add the sum of the learners, on the rows, to `out`."""
    raise NotImplementedError


@inner
def add_up(state: Learner, out: PaddedFit) -> None:
    """Set `out` to the intercept plus the learners."""
    for output in range(len(out)):
        for row in range(0, out.shape[1], WIDTH):
            store(out[output], row, splat(state.forest.intercepts[output].value))
    add_fit(state, out)


@dispatched
def read_fit(state: Learner, quadratic: Quadratic, out: PaddedFit) -> None:
    """Between two updates, bring the fit up to date on the rows that have any curvature."""
    for output in range(len(out)):
        for row in range(state.rows.n_rows):
            if quadratic.curvature[output, row] > 0:
                pull = quadratic.linear[output, row] - quadratic.gradient[output, row]
                out[output, row] = pull / quadratic.curvature[output, row]


@dispatched
def begin_sweep(state: Learner, quadratic: Quadratic) -> None:
    """Take note that the surrogate or the scale may have changed."""


@dispatched
def detach(state: Learner, quadratic: Quadratic, t: int) -> None:
    """Start an update of learner t."""
    raise NotImplementedError


@dispatched
def note_scores(state: Learner, t: int) -> None:
    """Before any move on learner t, record what `relax` needs of the block's present values."""


@dispatched
def measure(state: Learner, quadratic: Quadratic, t: int, node: int) -> float:
    """Return the log marginal likelihood of the candidate, changed from `node` down, less t's."""
    raise NotImplementedError


@dispatched
def remeasure(state: Learner, quadratic: Quadratic, t: int) -> float:
    """Return what `measure` would, after a change to the surrogate's slope."""
    raise NotImplementedError


@dispatched
def suggest(state: Learner, t: int, slot: int, correlation: float, rng: Generator) -> None:
    """Draw the block's trial values given `slot`, with some correlation with the noted scores."""
    raise NotImplementedError


@dispatched
def relax(state: Learner, t: int, rng: Generator) -> bool:
    """Over-relax the block, so that trees which can replace each other trade values faster.

    Return whether that has left trial values for `attach` to keep.
    """
    suggest(state, t, t, _OVERRELAXATION, rng)
    return True


@dispatched
def end_sweep(state: Learner, rng: Generator) -> None:
    """On the Gaussian path, draw the coefficients that `relax` has left for later."""


@dispatched
def slide(state: Learner, quadratic: Quadratic, t: int, rng: Generator) -> bool:
    """Update one of learner t's splits given the trial values, and say whether it moved."""
    return False


@dispatched
def log_weight(state: Learner, t: int, slot: int) -> float:
    """Return log(prior / conditional) of the block: its trial values if `slot` is the spare."""
    raise NotImplementedError


@dispatched
def add_change(state: Learner, t: int, out: PaddedFit) -> None:
    """Add to `out` the change in f that the candidate and its trial values would make."""
    raise NotImplementedError


@dispatched
def adopt(state: Learner, t: int) -> None:
    """Make what was computed for the candidate learner t's own."""
    raise NotImplementedError


@dispatched
def attach(state: Learner, quadratic: Quadratic, t: int, keep_trial: bool) -> None:
    """End an update of learner t, with the block's trial values or its old ones."""
    raise NotImplementedError


@entry
def compute_fit(state: Learner, is_stale: bool, out: PaddedFit) -> None:
    """Add the learners of a `Pinned` state to `out`. Loading a forest leaves a state stale."""
    if is_stale:
        rebuild(state)
    add_fit(state, out)
