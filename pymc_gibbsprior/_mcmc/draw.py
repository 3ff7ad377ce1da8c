"""A draw, from top to bottom. After tuning, each update leaves the posterior invariant."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from .._kernels.arrays import Fit
from .._kernels.moves.intercept import draw_intercept_precision
from .._kernels.moves.table import Tally, new_tally
from .adaptation import Adaptation
from .chain import Chain
from .density import Density, Point, Shift, Target
from .paths import Path, first_open
from .updates.depth_penalty import draw_depth_penalty
from .updates.intercept import draw_intercept
from .updates.location_shift import shift_location
from .updates.null_model import draw_unused_learners, propose_other_model
from .updates.scale import rescale


class Rest(NamedTuple):
    """The rest of the model, and those of its parts that move together with f."""

    point: dict[str, Any]  # which a draw changes
    companions: Iterable[Callable[[Chain, dict[str, Any], Generator], None]] = ()
    shifts: Iterable[Callable[[Point], Shift]] = ()


class Report(NamedTuple):
    """What happened in one draw."""

    path: Path
    target: Target
    tally: Tally
    sweeps: int
    log_likelihood: float
    gradient: Fit


@np.errstate(all="ignore")  # a ratio that is not finite is a rejection
def draw(
    chain: Chain,
    paths: Sequence[Path],
    adaptation: Adaptation,
    rest: Rest,
    tuning: bool,
    rng: Generator,
) -> Report:
    """Move the chain on by one draw, and learn from it if it is one of tuning."""
    tally, sweeps, rate = new_tally(), 0, tuning * adaptation.rate
    is_first = tuning and adaptation.progress == 0

    def density_at(point: Point) -> Density:
        path, density = first_open(paths, point)
        path.prepare(density, chain, 0.0, rng)
        return density

    for update_jointly in () if is_first else rest.companions:  # transformations, group effects
        update_jointly(chain, rest.point, rng)
    path, likelihood = first_open(paths, rest.point)
    if is_first:
        adaptation.start(chain, likelihood, rng)
    path.prepare(likelihood, chain, rate, rng)
    target = adaptation.target(chain, likelihood, tuning, rng)

    draw_intercept_precision(chain.pinned.forest, rng)
    if chain.is_null:
        draw_unused_learners(chain, rng)
        draw_intercept(chain, target, rng)
    else:
        draw_depth_penalty(chain, rng)
        sweeps = path.sweep(chain, target, tuning, tally, rng)
        draw_intercept(chain, target, rng)
        rescale(chain, target, rng)
    if not (tuning and adaptation.progress < 1):
        propose_other_model(chain, target, rng)
    for shift_at in rest.shifts:
        rest.point.update(shift_location(chain, target, shift_at(rest.point), density_at, rng))

    log_likelihood, gradient = target.likelihood(chain.fit)
    if tuning:
        adaptation.observe(chain, gradient)
        path.observe(chain, target, tally, rate)
    return Report(path, target, tally, sweeps, float(log_likelihood), gradient)
