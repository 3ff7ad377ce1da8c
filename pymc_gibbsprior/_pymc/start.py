"""What `init=` means beside an ensemble. PyMC reads it only when NUTS samples the whole model."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pymc as pm

from .._mcmc.density import Point
from .._validation import warn
from .likelihood.offsets import is_continuous

_MOST_HALVINGS = 10
_LEAST_LOSS = 100.0  # of log-density, that a jitter may always cost


def starts_apart(init: str) -> bool:
    """Say whether the chains are to start at different points."""
    return init not in ("adapt_diag", "adapt_full")


def warn_of_impossible_init(init: str) -> None:
    """Name a method that cannot handle a forest, or that PyMC will pass over."""
    if init.endswith(("adapt_full", "adapt_diag_grad")) and "advi" not in init:
        warn(
            f"`init={init!r}` does not reach NUTS beside an ensemble, so NUTS adapts a "
            "diagonal mass matrix as usual. For another, pass `pm.sample` a step of your own: "
            "step=pm.NUTS([...], potential=...)."
        )
    if starts_apart(init) and init != "auto" and not init.startswith("jitter"):
        warn(
            f"`init={init!r}` cannot be used with an ensemble. The chains start at random "
            "points, as with 'jitter+adapt_diag'. Use `initvals` to place them."
        )


@dataclass
class Jitter:
    """Adds Uniform(-1, 1) to the continuous variables that are still at their default start.

    The jitter is halved until the log-density keeps about its size.
    """

    model: pm.Model
    default: Point

    @cached_property
    def _log_density(self) -> Callable[[Point], float]:
        options = {"mode": "FAST_COMPILE", "on_unused_input": "ignore"}  # it is seldom called
        function: Callable[[Point], float] = self.model.compile_fn(
            self.model.logp(), inputs=self.model.value_vars, **options
        )
        return function

    @np.errstate(all="ignore")
    def __call__(self, point: Point, rng: np.random.Generator) -> Point:
        model = self.model
        names = [
            model.rvs_to_values[rv].name
            for rv in model.free_RVs
            if is_continuous(rv) and model.rvs_to_initial_values[rv] is None
        ]
        steps = {
            name: rng.uniform(-1, 1, np.shape(point[name]))
            for name in names
            if np.array_equal(point[name], self.default[name])
        }
        if not steps:
            return point
        before = self._log_density(point)
        for size in 0.5 ** np.arange(_MOST_HALVINGS):
            moved = dict(point)
            for name, step in steps.items():
                moved[name] = np.asarray(point[name] + size * step, point[name].dtype)
            if self._log_density(moved) > before - max(abs(before), _LEAST_LOSS):
                return moved
        return point
