"""Finding the location shifts of an ensemble: the offsets that can cancel a constant in f.

They are found numerically, which is safe, since the whole density accepts each move.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from ..._ensemble.prior import Ensemble
from ..._kernels.arrays import PerOutput
from ..._mcmc.density import Point, Shift
from .conditional import Conditional
from .graph import uneven
from .offsets import (
    FreeVariable,
    Offset,
    OtherEnsemble,
    TransformedVariable,
    directions,
    movable_values,
)

_PROBE = 0.3  # the shift that tests an offset, in units of `scale`
_SMALL = 1e-5  # and the one that measures a slope, and how flat the likelihood is
_SMALL_IN_FLOAT32 = 3e-3


class _Line(NamedTuple):
    outputs: PerOutput  # 1 for those that are shifted, and 0 for the rest
    offset: Offset
    ratio: float | None  # its move over the shift of f; None if that depends on other variables


class LocationShifts:
    """The lines along which the likelihood is flat. `others` are ensembles, by their values."""

    def __init__(
        self, conditional: Conditional, others: Mapping[str, Ensemble], point: Point
    ) -> None:
        self._conditional = conditional
        model = conditional.model
        scale = conditional.ensemble.scale[:, None]
        self._fit = conditional.zero + 0.1 * scale * uneven(conditional.zero.shape[1:])
        values = movable_values(conditional)
        self._small = _SMALL if all(v.dtype == "float64" for v in values) else _SMALL_IN_FLOAT32
        # At the initial point an sd of 1 or an effect of 0 could make a line look simpler.
        self._point = dict(point) | {
            v.name: np.asarray(point[v.name] + 0.137 * uneven(point[v.name].shape), v.dtype)
            for v in values
        }
        if not math.isfinite(self._log_likelihood(self._point)):
            self._point = dict(point)
        offsets: list[Offset] = [
            kind(value, direction, conditional, point)
            for value in values
            for kind in (FreeVariable, TransformedVariable)
            if kind is FreeVariable or model.rvs_to_transforms[model.values_to_rvs[value]]
            for direction in directions(model, value, point, len(scale))
        ]
        for name in (value.name for value in conditional.inputs if value.name in others):
            outputs = range(len(others[name].center))
            offsets += [OtherEnsemble(others[name], name, output, point) for output in outputs]
        self.lines: list[_Line] = []
        for shifted, offset in itertools.product(np.eye(len(scale)), offsets):
            options = (_Line(shifted, offset, ratio) for ratio in (-1.0, 1.0, None))
            self.lines += itertools.islice(filter(self._is_flat, options), 1)
        common = _Line(np.ones(len(scale)), Offset(), 0.0)
        self.has_relative_outputs = len(scale) > 1 and self._is_flat(common)  # as a softmax has
        if self.has_relative_outputs:
            self.lines.append(common)
        for line in self.lines:  # so that forked chains do not each compile it
            line.offset.speed_up()
            line.offset.log_prior(point)(0.0)

    def __iter__(self) -> Iterator[Callable[[Point], Shift]]:
        """Yield, for each line, the function that gives its shift at a point."""
        return (functools.partial(self._shift, line) for line in self.lines)

    def _shift(self, line: _Line, point: Point) -> Shift:
        ratio = self._ratio(line, point)
        log_prior = line.offset.log_prior(point)
        return Shift(
            line.outputs,
            lambda amount: log_prior(ratio * amount),
            lambda amount: line.offset.moved(point, ratio * amount),
        )

    @np.errstate(all="ignore")
    def _log_likelihood(self, point: Point, shift: PerOutput | None = None) -> float:
        fit = self._fit if shift is None else self._fit + shift[:, None]
        return float(self._conditional.given(point)(fit)[0])

    def _size(self, outputs: PerOutput) -> float:
        return float(self._conditional.ensemble.scale[outputs > 0].min())

    @np.errstate(all="ignore")
    def _is_flat(self, line: _Line) -> bool:
        before = self._log_likelihood(self._point)
        ratio = self._ratio(line, self._point)
        amount = math.copysign(_PROBE * self._size(line.outputs), ratio)
        moved = line.offset.moved(self._point, ratio * amount) if ratio else self._point
        first_output = np.eye(len(line.outputs))[line.outputs.argmax()]
        alone = self._log_likelihood(self._point, amount * first_output)
        together = self._log_likelihood(moved, amount * line.outputs)
        return abs(together - before) < self._small * abs(alone - before)

    @np.errstate(all="ignore")
    def _ratio(self, line: _Line, point: Point) -> float:
        """Return how far the offset goes, the same all along the line, or else 0."""
        if line.ratio is not None:
            return line.ratio
        point = {**point, **line.offset.reference}
        step = self._small * self._size(line.outputs)
        by_f = [self._log_likelihood(point, s * line.outputs) for s in (-step, step)]
        by_it = [self._log_likelihood(line.offset.moved(point, s)) for s in (-step, step)]
        ratio = np.divide(by_f[0] - by_f[1], by_it[1] - by_it[0])
        return float(ratio) if np.isfinite(ratio) else 0.0
