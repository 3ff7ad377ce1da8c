"""Moves along the ridges between the level of f and whatever can cancel a shift of it."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pymc as pm

from .._kernels.arrays import Floats, PerOutput
from .._sampler.chain import Chain
from .._sampler.density import accepts
from .conditional import Conditional, Point
from .counterweights import Counterweight, FreeVariable, OtherEnsemble, movable_values
from .graph import uneven

_PROBE = 0.3  # the shift that tests a ridge, in units of `scale`
_SMALL = 1e-5  # and the one that measures a slope, and how flat a ridge is
_SMALL_IN_FLOAT32 = 3e-3
_WINDOW = 6.0  # of the slice, in sds of the level's prior
_MOST_SHRINKS = 30


class _Ridge(NamedTuple):
    outputs: PerOutput  # 1 for those that are shifted, and 0 for the rest
    counterweight: Counterweight
    ratio: float | None  # its move over the shift of f; None if that depends on other variables


class Ridges:
    """The ridges of one ensemble.

    They are found numerically, which is safe: the move is accepted by the whole density.
    """

    def __init__(
        self,
        conditional: Conditional,
        model: pm.Model,
        point: Point,
        compile_kwargs: Mapping[str, Any],
    ) -> None:
        self._conditional = conditional
        scale = conditional.ensemble.scale[:, None]
        self._fit = conditional.zero + 0.1 * scale * np.cos(np.arange(len(conditional.codes)))
        self._start = point
        values = movable_values(conditional, model)
        self._small = _SMALL if all(v.dtype == "float64" for v in values) else _SMALL_IN_FLOAT32
        # At the initial point an sd of 1 or an effect of 0 could make a ridge look simpler.
        self._point = dict(point) | {v.name: _uneven(point[v.name]) for v in values}
        if not math.isfinite(self._log_likelihood(self._point)):
            self._point = dict(point)
        candidates = [
            FreeVariable(value, direction, conditional, model, point, compile_kwargs)
            for value in values
            for direction in _directions(model, value, point, len(scale))
        ]
        self._own = self._find(candidates)
        common = _Ridge(np.ones(len(scale)), Counterweight(), 0.0)
        if len(scale) > 1 and self._is_flat(common):
            self._own.append(common)
        for ridge in self._own:  # so that forked chains do not each compile it
            ridge.counterweight.speed_up()
            ridge.counterweight.log_prior(point)(0.0)
        self._shared: list[_Ridge] = []

    def meet(self, earlier_steps: Sequence[Any]) -> None:
        """Look for ridges with the ensembles of some other steps."""
        inputs = {value.name for value in self._conditional.inputs}
        self._shared = self._find(
            [
                OtherEnsemble(step, output, self._start)
                for step in earlier_steps
                if step.var_names[0] in inputs
                for output in range(len(step.ensemble.center))
            ]
        )

    def _log_likelihood(self, point: Point, shift: PerOutput | None = None) -> float:
        fit = self._fit if shift is None else self._fit + shift[:, None]
        with np.errstate(all="ignore"):
            return float(self._conditional.given(point)(fit)[0])

    def _find(self, counterweights: Sequence[Counterweight]) -> list[_Ridge]:
        ridges: list[_Ridge] = []
        for outputs, counterweight in itertools.product(np.eye(len(self._fit)), counterweights):
            options = (_Ridge(outputs, counterweight, ratio) for ratio in (-1.0, 1.0, None))
            with np.errstate(all="ignore"):
                ridges += itertools.islice(filter(self._is_flat, options), 1)
        return ridges

    def _size(self, outputs: PerOutput) -> float:
        return float(self._conditional.ensemble.scale[outputs > 0].min())

    def _is_flat(self, ridge: _Ridge) -> bool:
        before = self._log_likelihood(self._point)
        ratio = self._ratio(ridge, self._point)
        amount = math.copysign(_PROBE * self._size(ridge.outputs), ratio)
        moved = ridge.counterweight.moved(self._point, ratio * amount) if ratio else self._point
        first_output = np.eye(len(ridge.outputs))[ridge.outputs.argmax()]
        alone = self._log_likelihood(self._point, amount * first_output)
        together = self._log_likelihood(moved, amount * ridge.outputs)
        return abs(together - before) < self._small * abs(alone - before)

    def _ratio(self, ridge: _Ridge, point: Point) -> float:
        """Return how far the counterweight goes, the same all along the ridge, or else 0."""
        if ridge.ratio is not None:
            return ridge.ratio
        point = ridge.counterweight.reference(point)
        step = self._small * self._size(ridge.outputs)
        by_f = [self._log_likelihood(point, s * ridge.outputs) for s in (-step, step)]
        by_it = [self._log_likelihood(ridge.counterweight.moved(point, s)) for s in (-step, step)]
        ratio = np.divide(by_f[0] - by_f[1], by_it[1] - by_it[0])
        return float(ratio) if np.isfinite(ratio) else 0.0

    def slide(self, chain: Chain, point: Point, rng: np.random.Generator) -> Point:
        """Move along each ridge, and return the new point."""
        if not (self._own or self._shared):
            return point
        log_likelihood = float(self._conditional.given(point)(chain.fit)[0])
        for ridge in self._own + self._shared:
            with np.errstate(all="ignore"):
                ratio = self._ratio(ridge, point)
                amount = _propose(ridge, ratio, chain, point, rng)
                if not amount:
                    continue
                density = self._conditional.given(ridge.counterweight.moved(point, ratio * amount))
                proposed = float(density(chain.fit + amount * ridge.outputs[:, None])[0])
            if accepts(proposed - log_likelihood, rng):
                for output in np.flatnonzero(ridge.outputs).tolist():
                    chain.shift(output, amount)
                point = ridge.counterweight.commit(point, ratio * amount)
                log_likelihood = proposed
        return point


def _propose(
    ridge: _Ridge, ratio: float, chain: Chain, point: Point, rng: np.random.Generator
) -> float:
    """Draw a shift of f, by a slice step on the part of the density that f is not in."""
    outputs = np.flatnonzero(ridge.outputs).tolist()
    priors = np.array([chain.level_prior(output) for output in outputs])
    if not priors[:, 1].all():
        return 0.0
    linear, precision = priors.sum(axis=0)
    others = ridge.counterweight.log_prior(point)

    def log_prior(amount: float) -> float:
        return float(others(ratio * amount) + amount * (linear - precision * amount / 2))

    return _slice_step(log_prior, _WINDOW / math.sqrt(precision), rng)


def _uneven(value: Floats) -> Floats:
    return np.asarray(value + 0.137 * uneven(value.shape), value.dtype)


def _slice_step(
    log_density: Callable[[float], float], window: float, rng: np.random.Generator
) -> float:
    """Take a slice-sampling step from 0, in a window that shrinks."""
    level = log_density(0.0) - rng.standard_exponential()
    low = -window * rng.random()
    high = low + window
    for _ in range(_MOST_SHRINKS if math.isfinite(level) else 0):
        amount = rng.uniform(low, high)
        if log_density(amount) > level:
            return amount
        low, high = (amount, high) if amount < 0 else (low, amount)
    return 0.0


def _directions(model: pm.Model, value: Any, point: Point, n_outputs: int) -> Iterator[Any]:
    """Yield a variable as a whole and, if it has an entry for each output, entry by entry."""
    shape = point[value.name].shape
    variable = model.values_to_rvs[value]
    if model.rvs_to_transforms[variable] is not None:
        own_shape = model.replace_rvs_by_values([variable.shape])[0]
        given = {v: point[v.name] for v in model.value_vars}
        if tuple(own_shape.eval(given, mode="FAST_COMPILE", on_unused_input="ignore")) != shape:
            return  # on a simplex, or with a sum of zero, there is no room for a shift
    yield np.ones(shape)
    if n_outputs > 1 and math.prod(shape) == n_outputs:
        yield from np.eye(n_outputs).reshape(n_outputs, *shape)
