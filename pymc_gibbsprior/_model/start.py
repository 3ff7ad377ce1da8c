"""What `init=` means beside an ensemble. PyMC reads it only when NUTS samples the whole model."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pymc as pm
from bartrs import PGBART
from pymc.sampling.mcmc import sample

from .._checks import warn
from .conditional import Point
from .forest_rv import is_forest
from .private_api import enclosing_argument

_MOST_HALVINGS = 10
_LEAST_LOSS = 100.0  # of log-density, that a jitter may always cost


@dataclass(frozen=True)
class Start:
    """What a call of `pm.sample` says about where its chains begin."""

    init: str = "auto"
    given: frozenset[str] = frozenset()  # the variables that have `initvals`

    @classmethod
    def of_running_call(cls) -> Self | None:
        """Read the arguments of `pm.sample`, if it is running."""
        is_running, init = enclosing_argument(sample, "init")
        if not is_running:
            return None
        initvals = enclosing_argument(sample, "initvals")[1] or {}
        by_chain = [initvals] if isinstance(initvals, dict) else initvals
        names = (getattr(key, "name", key) for values in by_chain for key in values or ())
        return cls(str(init).lower(), frozenset(map(str, names)))

    @property
    def is_apart(self) -> bool:
        """Whether the chains are to start at different points."""
        return self.init not in ("adapt_diag", "adapt_full")

    def warn_if_impossible(self) -> None:
        """Name a method that cannot handle a forest, or that PyMC will pass over."""
        if self.init.endswith(("adapt_full", "adapt_diag_grad")) and "advi" not in self.init:
            warn(
                f"`init={self.init!r}` does not reach NUTS beside an ensemble, so NUTS adapts a "
                "diagonal mass matrix as usual. For another, pass `pm.sample` a step of your own: "
                "step=pm.NUTS([...], potential=...)."
            )
        if self.is_apart and self.init != "auto" and not self.init.startswith("jitter"):
            warn(
                f"`init={self.init!r}` cannot be used with an ensemble. The chains start at random "
                "points, as with 'jitter+adapt_diag'. Use `initvals` to place them."
            )


class Jitter:
    """Adds Uniform(-1, 1) to the continuous variables that have no initial value of their own."""

    def __init__(self, model: pm.Model) -> None:
        self._model = model

    @cached_property
    def _log_density(self) -> Callable[[Point], float]:
        model = self._model
        options = {"mode": "FAST_COMPILE", "on_unused_input": "ignore"}  # it is seldom called
        function: Callable[[Point], float]
        function = model.compile_fn(model.logp(), inputs=model.value_vars, **options)
        return function

    def _names(self, start: Start) -> list[str]:
        model = self._model
        return [
            value.name
            for value in model.value_vars
            if np.dtype(value.dtype).kind == "f"
            and not is_forest(rv := model.values_to_rvs[value])
            and not PGBART.competence(rv, False)
            and model.rvs_to_initial_values[rv] is None
            and not start.given & {rv.name, value.name}
        ]

    def __call__(self, point: Point, start: Start, rng: np.random.Generator) -> Point:
        """Return a new point. The jitter is halved until the log-density keeps about its size."""
        steps = {name: rng.uniform(-1, 1, np.shape(point[name])) for name in self._names(start)}
        if not steps:
            return point
        with np.errstate(all="ignore"):
            before = self._log_density(point)
            for size in 0.5 ** np.arange(_MOST_HALVINGS):
                moved = dict(point)
                for name, step in steps.items():
                    moved[name] = np.asarray(point[name] + size * step, point[name].dtype)
                if self._log_density(moved) > before - max(abs(before), _LEAST_LOSS):
                    return moved
        return point
