"""Running a chain a few draws at a time, here or in another process, with the same result."""

import functools
import warnings
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import cloudpickle
import pymc as pm
import xarray as xr
from pymc.backends import NDArray
from pymc.sampling.mcmc import assign_step_methods, instantiate_steppers
from pymc.step_methods.compound import CompoundStep, flatten_steps

from .._mcmc.density import Point
from .._pymc.likelihood.conditional import compile_function
from .._pymc.step import PGBARTGibbs
from .jobs import ONE_AT_A_TIME, sample_in_full


class Recipe(NamedTuple):
    """All that a process needs to run any of the chains."""

    model: pm.Model
    traced: list[str]
    is_zarr: bool  # such a trace names its statistics in its own way
    tune: int
    step_kwargs: Mapping[str, Any]
    compile_kwargs: dict[str, Any] | None


class Bookmark(NamedTuple):
    """Where a chain is. Until its first run, its steps have no state."""

    point: Point | None  # None for a chain that is to start as the first ones did
    seed: int
    sampling_state: Any = None


class Runner(CompoundStep):  # type: ignore[misc]
    """A model's steps, which the chains take turns with. `pm.sample` resumes from a bookmark."""

    sampling_state: Any

    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe
        with recipe.model as model:
            steps = instantiate_steppers(
                model,
                *assign_step_methods(model),
                step_kwargs=dict(recipe.step_kwargs),
                compile_kwargs=recipe.compile_kwargs,
            )
        super().__init__(steps if isinstance(steps, list) else [steps])
        self._untuned = self.sampling_state
        # Without these, PyMC's initial point would settle the forests' priors in each run.
        own = [step.ensemble for step in flatten_steps(self) if isinstance(step, PGBARTGibbs)]
        self._initvals = {f"{ensemble.name}_forest": ensemble.start() for ensemble in own}
        traced = [v for v in model.unobserved_value_vars if v.name in recipe.traced]
        with model:
            record = compile_function(model.value_vars, traced, recipe.compile_kwargs or {})
        self._trace = NDArray(model=model, vars=traced, fn=record)

    def run(
        self, bookmark: Bookmark, n_draws: int, tick: Callable[[], None] | None = None
    ) -> tuple[xr.DataTree, Bookmark]:
        """Draw some more, and `tick` after each. The first run tunes the steps.

        A chain that starts afresh comes with the model's data, so that it can begin a trace.
        """
        self._bookmark = bookmark
        self.sampling_state = self._untuned
        idata = sample_in_full(
            draws=n_draws,
            tune=0 if bookmark.sampling_state else self._recipe.tune,
            chains=1,
            step=self,
            model=self._recipe.model,
            initvals=self._initvals,
            random_seed=bookmark.seed,
            trace=pm.backends.ZarrTrace() if self._recipe.is_zarr else self._trace,
            idata_kwargs={"include_transformed": True},
            quiet=True,
            callback=tick and (lambda **draw: tick()),
            compute_convergence_checks=False,
        )
        if bookmark.point is not None:
            idata = idata.drop_nodes(set(idata.children) - {"posterior", "sample_stats"})
        return idata, self._bookmark._replace(sampling_state=self.sampling_state)

    def stop_tuning(self) -> None:
        """Go back to the bookmark. By now `pm.sample` has reset the steps."""
        if self._bookmark.sampling_state is not None:
            self.sampling_state = self._bookmark.sampling_state
        super().stop_tuning()

    def step(self, point: Point) -> tuple[Point, Any]:
        """Make a draw from the bookmark, whose point takes the place of PyMC's."""
        point, statistics = super().step(self._bookmark.point or point)
        self._bookmark = self._bookmark._replace(point=point)
        return point, statistics


def run_packed(packed: bytes, bookmark: Bookmark, n_draws: int) -> tuple[xr.DataTree, Bookmark]:
    """Call `Runner.run` in a worker, which compiles the steps once."""
    with ONE_AT_A_TIME:
        return _unpack(packed).run(bookmark, n_draws)


@functools.lru_cache(maxsize=2)
def _unpack(packed: bytes) -> Runner:
    """The steps' warnings are of the model, and the user's own process has given them."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return Runner(cloudpickle.loads(packed))
