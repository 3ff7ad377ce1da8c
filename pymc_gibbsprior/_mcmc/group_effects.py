"""Updating normal group effects together with f.

Features that vary between groups let f do much of what the effects do. The data then pin each down
given the other, so updates of one at a time barely move their sum's two parts, or the effects' sd.
Given the splits both are linear. One Newton step with noise proposes them together, which is an
exact draw under a normal likelihood.
"""

import math
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.random import Generator
from scipy import linalg

from .._kernels.arrays import Floats
from .chain import Chain
from .density import Function, accepts, slice_step
from .group_layout import Term, centre
from .linear_model import LinearModel, on_one_thread

SD_DOF = 4.0  # of the half-t prior on each sd
_PROBE = 1e-3  # the step that measures the curvature, in scales of f
_WINDOW = 2.0  # of the slice, in log sd


def draw_group_effects(
    chain: Chain,
    density: Function,
    is_quadratic: bool,
    terms: list[Term],
    effects: Floats,
    sds: Floats,
    rng: Generator,
) -> None:
    """Change the chain, the effects and their sds. `density` is of f, at the present effects."""
    with on_one_thread():
        model = LinearModel.find(chain, 0, chain.n_rows, rng)
        if model is not None:
            move = _Move(model, density, is_quadratic)
            for term, sd in zip(terms, sds, strict=True):
                effects[term.places] += move.make(term, effects[term.places], sd**-2, rng)
            model.move(move.steps)
    for i, term in enumerate(terms):
        own = effects[term.places]
        if term.is_centred:  # so only the prior has a say in their mean
            own += rng.normal(0, sds[i] / math.sqrt(len(own))) - own.mean()
        sds[i] *= _stretch(own / sds[i], sds[i] / term.prior_scale, rng)


def _stretch(scores: Floats, sd: float, rng: Generator) -> float:
    """Draw a factor on an sd, given its effects. NUTS updates it given their scores."""
    squares = scores @ scores

    def log_density(step: float) -> float:
        growth = math.exp(2 * step)
        prior = step - (SD_DOF + 1) / 2 * math.log1p(sd * sd * growth / SD_DOF)
        return float(prior - len(scores) * step - squares / growth / 2)

    return math.exp(slice_step(log_density, _WINDOW, rng))


class _Expansion(NamedTuple):
    """The log-likelihood to second order, at some fit."""

    fit: Floats
    value: float
    gradient: Floats
    curvature: Floats
    information: Floats  # on the coefficients


class _Proposal(NamedTuple):
    """A normal law of the steps in the coefficients, and then in the effects given those."""

    factor: Floats  # the upper Cholesky factor of the first's precision
    pull: Floats  # their mean, times that factor
    cross: Floats  # (effects, coefficients)
    slopes: Floats  # this and the rest are of the effects
    precisions: Floats
    sharing: Floats  # how they give up a sum that they may not have, or all 0

    @classmethod
    def of(
        cls,
        model: LinearModel,
        at: _Expansion,
        steps: Floats,
        term: Term,
        own: Floats,
        prior: float,
    ) -> Self | None:
        """Return it once the coefficients have made `steps`, and the effects are `own`."""
        cross = term.design @ (model.functions * at.curvature).T
        slopes = term.design @ at.gradient - prior * own
        precisions = term.squares @ at.curvature + prior
        sharing = term.is_centred / precisions / np.sum(1 / precisions)
        follows = centre(cross.T / precisions, sharing)
        precision = at.information + np.diag(model.prior_precisions) - follows @ cross
        pull = model.functions @ at.gradient + model.prior_slopes - model.prior_precisions * steps
        pull -= follows @ slopes
        factor, has_failed = linalg.lapack.dpotrf(precision, clean=True)
        if has_failed or not np.isfinite(factor.sum() + pull.sum()):
            return None
        pull = linalg.solve_triangular(factor, pull, "T")
        return cls(factor, pull, cross, slopes, precisions, sharing)

    def draw(self, rng: Generator) -> tuple[Floats, Floats]:
        steps = linalg.solve_triangular(self.factor, rng.normal(self.pull))
        return steps, centre(rng.normal(self._means(steps), self.precisions**-0.5), self.sharing)

    def log_density(self, steps: Floats, changes: Floats) -> float:
        squares: Any = np.sum((self.factor @ steps - self.pull) ** 2)
        squares += self.precisions @ (changes - self._means(steps)) ** 2
        logs = 2 * np.log(self.factor.diagonal()).sum() + np.log(self.precisions).sum()
        logs += self.sharing.any() * np.log(np.sum(1 / self.precisions))
        return float(logs - squares) / 2

    def _means(self, steps: Floats) -> Floats:
        return centre((self.slopes - self.cross @ steps) / self.precisions, self.sharing)


class _Move:
    """The steps of the coefficients so far, which move with one term after another."""

    def __init__(self, model: LinearModel, density: Function, is_quadratic: bool) -> None:
        self._model, self._density, self._is_quadratic = model, density, is_quadratic
        self._at, self.steps = self._expand(model.chain.fit[0]), np.zeros(len(model.functions))

    def _expand(self, fit: Floats, like: _Expansion | None = None) -> _Expansion:
        value, [gradient] = self._density(fit[None])
        if like and self._is_quadratic:
            return like._replace(fit=fit, value=value, gradient=gradient)
        probe = _PROBE * self._model.chain.ensemble.scale[0]
        curvature = np.maximum(gradient - self._density(fit[None] + probe)[1][0], 0) / probe
        weighted = self._model.functions * np.sqrt(curvature)
        return _Expansion(fit, value, gradient, curvature, weighted @ weighted.T)

    def make(self, term: Term, own: Floats, prior: float, rng: Generator) -> Floats | float:
        """Return the change in a term's effects, whose prior precision is `prior`."""
        model, here = self._model, self._at
        if not (forth := _Proposal.of(model, here, self.steps, term, own, prior)):
            return 0.0
        steps, changes = forth.draw(rng)
        there = self._expand(here.fit + steps @ model.functions + changes @ term.design, here)
        if not (back := _Proposal.of(model, there, self.steps + steps, term, own + changes, prior)):
            return 0.0
        log_ratio = there.value - here.value - prior * changes @ (own + changes / 2)
        log_ratio += steps @ (
            model.prior_slopes - model.prior_precisions * (self.steps + steps / 2)
        )
        log_ratio += back.log_density(-steps, -changes) - forth.log_density(steps, changes)
        if not accepts(float(log_ratio), rng):
            return 0.0
        self._at, self.steps = there, self.steps + steps
        return changes
