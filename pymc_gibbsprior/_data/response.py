"""The center and scale of f: what the user gives, and the defaults that a response implies."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._kernels.stored.vector import Settled
from . import tables
from .columns import Rows, as_numbers
from .survey import BULK, FENCE

type Vector = NDArray[np.float64]

CAP = 0.75  # on s, in sds of the response
CLASS_SCALE = 1.5  # of a logit or a probit
LOG_SCALE = 2.0  # of a log rate or a log time; at 1, sparse data shrink f
CLASS_CAP = 3.0  # classes that can be told apart perfectly would raise s without end
INTERCEPT_WIDTH = 2.0  # the scale of the intercept's prior, over the scale of f
_LEAST_ROOM = 2.0  # the cap on an effect, over a `scale` of the user's
_MOST_WILD = 0.05  # of the rows


class Default(NamedTuple):
    """What one output gets unless the user says otherwise."""

    center: float = 0.0
    scale: float = 1.0
    cap: float = math.inf
    is_multiplied: bool = False  # as an effect is by a treatment
    is_known: bool = True  # False if neither the likelihood nor Y gives the units of f


class Given(NamedTuple):
    """What the user said about the size of f."""

    center: Vector | None
    scale: Vector | None
    from_Y: Sequence[Default]  # for each output, in case the likelihood does not show its units
    has_Y: bool

    def complete(
        self, defaults: Sequence[Default], learn_scale: bool, p_empty: float
    ) -> tuple[Vector, Settled]:
        """Fill in the rest of the prior.

        A capped s cannot carry a constant, and the null model has no learners, so f then needs an
        intercept. A `scale` of the user's says how much an effect varies. Its average is still
        unset, so that gets an intercept in the units of the response. It keeps its cap too.
        """
        center, natural, cap, is_multiplied, is_known = map(np.array, zip(*defaults, strict=True))
        scale = natural if self.scale is None else self.scale
        is_ours = self.scale is None and learn_scale
        is_effect = is_multiplied & (self.center is None)
        has_intercept = bool(p_empty or is_effect.any() or (is_ours and is_known.any()))
        intercept_scale = INTERCEPT_WIDTH * np.where(is_effect, np.maximum(natural, scale), scale)
        if not is_ours:
            cap = np.where(is_effect & learn_scale, np.maximum(cap, _LEAST_ROOM * scale), np.inf)
        settled = Settled(scale, cap, has_intercept * intercept_scale)
        return center if self.center is None else self.center, settled


def read_response(Y: Any, rows: Rows, n_outputs: int) -> Vector:
    """Return Y as (1, rows) or (outputs, rows), checked against X."""
    table = tables.read_table(Y, "Y")
    if table.shape[1] == len(rows.labels) > 1 and len(table) in (1, n_outputs):
        table, Y = table.T, None
    rows.check(Rows.of(Y, table), "Y")
    if table.shape[1] not in (1, n_outputs):
        raise ValueError(f"Y has {table.shape[1]} columns. Give one, or one for each output.")
    return np.array([as_numbers(column, "Y") for _, column in table.items()])


def read_given(Y: Vector | None, center: Any, scale: Any, n_outputs: int) -> Given:
    """Check `center` and `scale`, and summarise Y."""
    center = None if center is None else _per_output("center", center, n_outputs)
    scale = None if scale is None else _per_output("scale", scale, n_outputs)
    defaults = [Default(is_known=False)]
    if Y is not None:
        if scale is None and (np.ptp(Y, axis=1) == 0).any():
            raise ValueError("Y has no spread, so it cannot set the scale of f. Give `scale`.")
        are_labels = len(Y) < n_outputs and len(np.unique(Y)) <= n_outputs + 1
        defaults = [
            of_classes() if are_labels or np.isin(y, (0, 1)).all() else Default(*_moments(y))
            for y in Y
        ]
    scales = np.array([default.scale for default in defaults]) if scale is None else scale
    if not ((scales >= 1e-60) & (scales <= 1e60)).all():
        raise ValueError(f"`scale` must be positive, from 1e-60 to 1e60, not {scales.squeeze()}.")
    return Given(center, scale, defaults * (n_outputs // len(defaults)), Y is not None)


def of_classes(slope: float = 1.0) -> Default:
    """Return the default where `slope` x f is a logit, a probit or a score in a softmax."""
    return Default(0.0, CLASS_SCALE / slope, CLASS_CAP / slope)


def of_location(response: Vector, slopes: Vector, slope: float, is_plain: bool) -> Default:
    """Return the default where the response is `slopes` x f plus noise.

    f cannot vary more than a plain response does. Any other, such as a censored one, may show just
    a tail of f: s then has no cap, and the scale is at least half the length of that tail. Several
    wild values may be a rare and large effect, so they lift the cap too.
    """
    is_tame = ~find_wild(response)
    tame, slopes = response[is_tame], slopes[is_tame]
    center = float(np.mean(slopes * tame) / np.mean(slopes * slopes)) if slopes.any() else 0.0
    if is_plain and np.count_nonzero(~is_tame) <= 1:
        return Default(center, tame.std() / slope, CAP * tame.std() / slope)
    return Default(center, max(tame.std(), np.abs(tame - np.median(tame)).max() / 2) / slope)


def cap_of_effect(response: Vector, slopes: Vector) -> float:
    """Return the cap on an f that is multiplied: their product cannot vary more than the response.

    Without it, an effect takes up outliers that the other terms cannot, and is wild near them.
    """
    return float(CAP * response.std() / np.sqrt(np.mean(slopes * slopes)))


def _moments(y: Vector) -> tuple[float, float]:
    tame = y[~find_wild(y)]
    return float(tame.mean()), float(tame.std())


def find_wild(y: Vector) -> NDArray[np.bool_]:
    """Mark the few values that are beyond the fences, and twice as far out as all the others."""
    distances = np.abs(y - np.median(y))
    in_order = np.sort(distances[distances > 0])
    if len(in_order) < 2:
        return np.zeros(len(y), bool)
    fence = FENCE * np.quantile(in_order, BULK, method="lower")
    farthest = in_order[-math.ceil(_MOST_WILD * len(y)) - 1 :]
    after_a_gap = farthest[1:][farthest[1:] > np.maximum(2 * farthest[:-1], fence)]
    return np.asarray(distances >= after_a_gap.min(initial=np.inf))


def _per_output(name: str, value: Any, n_outputs: int) -> Vector:
    problem = f"`{name}` must be a finite number, or one for each output, not {value!r}."
    try:
        values = np.broadcast_to(np.asarray(value, dtype=np.float64), n_outputs)
    except (TypeError, ValueError):
        raise ValueError(problem) from None
    if not np.isfinite(values).all():
        raise ValueError(problem)
    return values.copy()
