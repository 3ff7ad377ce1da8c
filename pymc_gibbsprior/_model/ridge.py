"""A move along the ridge between the level of f and an intercept that is added to it."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from bartrs import PGBART
from numpy.typing import NDArray
from pytensor.graph import ancestors

from .._sampler.chain import Chain
from .._sampler.density import accepts
from .conditional import Conditional, Point, compile_function

_TRIES = 8


class _Ridge(NamedTuple):
    name: str
    output: int
    direction: NDArray[np.float64]  # the variable moves against f by this much


class Ridges:
    """The variables that can cancel a constant shift of f.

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
        candidates = _candidates(conditional, model, point)
        self._ridges = [ridge for ridge in candidates if self._is_flat(ridge, point)]
        if self._ridges:
            names = {ridge.name for ridge in self._ridges}
            moved = {v for v in conditional.inputs if v.name in names}
            terms = [t for t in conditional.terms.others if moved & set(ancestors([t]))]
            total = pt.add(0.0, 0.0, *(term.sum() for term in terms))
            inputs = [v for v in model.value_vars if v in set(ancestors([total]))]
            self._names = [v.name for v in inputs]
            self._log_prior = compile_function(inputs, total, compile_kwargs)
            self._log_prior(*(point[name] for name in self._names))

    def _is_flat(self, ridge: _Ridge, point: Point) -> bool:
        scale = self._conditional.ensemble.scale[ridge.output]
        fit = self._conditional.zero + 0.1 * scale * np.cos(np.arange(len(self._conditional.codes)))
        density = self._conditional.given(point)
        shifted = fit.copy()
        shifted[ridge.output] += 0.3 * scale
        before = float(density(fit)[0])
        alone = float(density(shifted)[0])
        together = float(self._conditional.given(_moved(point, ridge, 0.3 * scale))(shifted)[0])
        return abs(together - before) < 1e-6 * abs(alone - before)

    def slide(self, chain: Chain, point: Point, rng: np.random.Generator) -> Point:
        """Move along each ridge, and return the new point."""
        for ridge in self._ridges:
            amount = self._walk_on_prior(chain, point, ridge, rng)
            if amount:
                trial = chain.fit.copy()
                moved = _moved(point, ridge, amount)
                trial[ridge.output] += amount
                log_ratio = float(self._conditional.given(moved)(trial)[0])
                log_ratio -= float(self._conditional.given(point)(chain.fit)[0])
                if accepts(log_ratio, rng):
                    chain.shift(ridge.output, amount)
                    point = moved
        return point

    def _walk_on_prior(
        self, chain: Chain, point: Point, ridge: _Ridge, rng: np.random.Generator
    ) -> float:
        """Propose a shift, by Metropolis steps on the part of the density that f is not in."""
        linear, precision = chain.level_prior(ridge.output)
        if not precision:
            return 0.0

        def log_prior(amount: float) -> float:
            moved = _moved(point, ridge, amount)
            others = float(self._log_prior(*(moved[name] for name in self._names)))
            return others + linear * amount - precision * amount**2 / 2

        amount = 0.0
        current = log_prior(0.0)
        steps = 3 * np.exp(-3 * rng.random(_TRIES)) * rng.standard_normal(_TRIES) / precision**0.5
        for step, threshold in zip(steps, rng.standard_exponential(_TRIES), strict=True):
            if (proposed := log_prior(amount + step)) - current > -threshold:
                amount = amount + step
                current = proposed
        return amount


def _moved(point: Point, ridge: _Ridge, amount: float) -> Point:
    return {**point, ridge.name: np.asarray(point[ridge.name] - amount * ridge.direction)}


def _candidates(conditional: Conditional, model: pm.Model, point: Point) -> list[_Ridge]:
    """List each untransformed variable as a whole and, with several outputs, entry by entry."""
    k = len(conditional.zero)
    ridges = []
    for variable in conditional.inputs:
        # A pymc-bart variable only mirrors its step's trees, and its log-density is no prior.
        if PGBART.competence(model.values_to_rvs[variable], False):
            continue
        if variable.dtype == "float64" and not variable.name.endswith("__"):
            shape = point[variable.name].shape
            for output in range(k):
                ridges.append(_Ridge(variable.name, output, np.ones(shape)))
                if k > 1 and math.prod(shape) == k:
                    ridges.append(_Ridge(variable.name, output, np.eye(k)[output].reshape(shape)))
    return ridges
