"""Running a chain a few draws at a time, here or in another process, with the same result."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import cloudpickle
import numpy as np
import pymc as pm
from numpy.typing import NDArray
from pymc.sampling.mcmc import assign_step_methods, instantiate_steppers
from pymc.step_methods.compound import CompoundStep, flatten_steps
from pytensor.graph import graph_replace

from .._model.conditional import Point
from .._model.step import PGBARTGibbs
from .jobs import ONE_AT_A_TIME

type Columns = dict[str, NDArray[Any]]  # each with the draws on its first axis


class Recipe(NamedTuple):
    """All that a process needs to run any of the chains."""

    model: pm.Model
    recorded: list[str]
    tune: int
    step_kwargs: Mapping[str, Any]
    compile_kwargs: dict[str, Any] | None


class LastDraw(NamedTuple):
    """Where a chain of a trace has ended."""

    values: dict[str, NDArray[Any]]  # of the free variables
    sweeps: dict[str, int]  # of each ensemble, where the trace says
    seed: np.random.SeedSequence


class Paused(NamedTuple):
    """A chain between two runs."""

    point: Point
    sampling_state: Any


class Run(NamedTuple):
    """Some draws of one chain."""

    values: Columns
    statistics: list[Columns]  # of each step


class Runner:
    """The compiled steps of a model, which the chains take turns with."""

    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe
        model = recipe.model
        with model:
            steps = instantiate_steppers(
                model,
                *assign_step_methods(model),
                step_kwargs=dict(recipe.step_kwargs),
                compile_kwargs=recipe.compile_kwargs,
            )
        self._step = CompoundStep(steps if isinstance(steps, list) else [steps])
        self._untuned = self._step.sampling_state
        self._transform = _compile_transform(model)
        variables = {value.name: value for value in model.value_vars} | model.named_vars
        self._record = model.compile_fn(
            model.replace_rvs_by_values([variables[name] for name in recipe.recorded]),
            inputs=model.value_vars,
            on_unused_input="ignore",
            **recipe.compile_kwargs or {},
        )

    def run(self, start: LastDraw | Paused, n_draws: int) -> tuple[Run, Paused]:
        """Draw from a paused chain, or from the end of a trace once the steps are tuned again."""
        paused = self._tune(start) if isinstance(start, LastDraw) else start
        self._step.sampling_state = paused.sampling_state
        point = paused.point
        values = []
        statistics = []
        for _ in range(n_draws):
            point, by_step = self._step.step(point)
            values.append(dict(zip(self._recipe.recorded, self._record(point), strict=True)))
            statistics.append(by_step)
        columns = [_columns(list(rows)) for rows in zip(*statistics, strict=True)]
        return Run(_columns(values), columns), Paused(point, self._step.sampling_state)

    def _tune(self, last: LastDraw) -> Paused:
        step = self._step
        step.sampling_state = self._untuned
        step.setup_chain(np.random.default_rng(last.seed), self._recipe.tune, 0)
        step.reset_tuning()
        for part in flatten_steps(step):
            if isinstance(part, PGBARTGibbs):
                part._continue_with(last.sweeps.get(part.ensemble.name))
        point = self._transform(last.values)
        for _ in range(self._recipe.tune):
            point, _ = step.step(point)
        step.stop_tuning()
        return Paused(point, step.sampling_state)


def _compile_transform(model: pm.Model) -> Callable[[Point], Point]:
    """Return the function from a draw of the free variables to the point that the steps take."""
    inputs = {rv: rv.type() for rv in model.free_RVs}
    outputs = []
    for rv, given in inputs.items():
        transform = model.rvs_to_transforms[rv]
        outputs.append(given if transform is None else transform.forward(given, *rv.owner.inputs))
    outputs = graph_replace(outputs, inputs, strict=False)
    function = pm.compile(list(inputs.values()), outputs, mode="FAST_COMPILE")

    def transformed(draw: Point) -> Point:
        results = function(*(np.asarray(draw[rv.name], rv.dtype) for rv in inputs))
        values = (model.rvs_to_values[rv] for rv in inputs)
        return {v.name: np.array(x, v.dtype) for v, x in zip(values, results, strict=True)}

    return transformed


def run_packed(packed: bytes, start: LastDraw | Paused, n_draws: int) -> tuple[Run, Paused]:
    """Call `Runner.run` in a worker, which compiles the steps once."""
    with ONE_AT_A_TIME:
        return _unpack(packed).run(start, n_draws)


@functools.lru_cache(maxsize=1)
def _unpack(packed: bytes) -> Runner:
    return Runner(cloudpickle.loads(packed))


def _columns(rows: list[dict[str, Any]]) -> Columns:
    return {name: np.array([row[name] for row in rows]) for name in rows[0] if name != "warning"}
