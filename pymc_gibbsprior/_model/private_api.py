"""Every use of PyMC's and PyTensor's private parts. tests/test_private_api.py pins them."""

import functools
import inspect
import sys
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any, NamedTuple

import numpy as np
from pymc.distributions.distribution import _support_point
from pymc.logprob.abstract import _logprob
from pymc.step_methods.compound import BlockedStep, CompoundStep, flatten_steps
from pymc.step_methods.hmc.base_hmc import BaseHMC
from pytensor.compile import SharedVariable
from pytensor.graph import Variable, ancestors
from rich.progress import TextColumn
from rich.table import Column

register_logp = _logprob.register
register_support_point = _support_point.register


def register_numba(op_class: type, function_of: Callable[[Any], Any], version: int | None) -> None:
    """Have PyTensor's Numba backend compile `function_of(op)`, and cache it under a version.

    Importing that backend writes to PyTensor's folder and adds warning filters, so call this
    only once a model needs it.
    """
    from pytensor.link.numba.dispatch import basic

    def compiled(op: Any, **kwargs: Any) -> Any:
        function = basic.numba_njit(function_of(op), fastmath=False)
        return function if version is None else (function, version)

    if version is None:
        basic.numba_funcify.register(op_class)(compiled)
    else:
        basic.register_funcify_default_op_cache_key(op_class)(compiled)


def compare_exactly(X: Variable) -> None:
    """Have PyMC's predictions notice any change to the containers that X is made of.

    PyMC reuses the f of the trace if their types find them about equal to what was fitted. By
    default that means five digits, in which timestamps an hour apart agree.
    """
    for variable in ancestors([X]):
        if isinstance(variable, SharedVariable):
            variable.type.values_eq_approx = _are_equal


def _are_equal(first: Any, second: Any, **options: Any) -> bool:
    return np.array_equal(first, second, equal_nan=True)


class Call(NamedTuple):
    """A call that is running. PyMC tells neither a step nor an Op what it is being used for."""

    frame: FrameType

    @property
    def module(self) -> str:
        """The name of the function's module."""
        return str(self.frame.f_globals.get("__name__"))

    @property
    def function(self) -> str:
        """The function's own name."""
        return self.frame.f_code.co_name

    def argument(self, name: str) -> Any:
        """Return the present value of an argument, or None."""
        return self.frame.f_locals.get(name)


def running_calls() -> Iterator[Call]:
    """Yield the calls that are running, from the innermost."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        yield Call(frame)
        frame = frame.f_back


def enclosing_argument(function: Callable[..., Any], name: str) -> tuple[bool, Any]:
    """Say whether a call of a PyMC function is running, and return one of its arguments."""
    code = inspect.unwrap(function).__code__
    for call in running_calls():
        if call.frame.f_code is code:
            return True, call.argument(name)
    return False, None


def steps_being_set_up() -> list[BlockedStep]:
    """From inside `setup_chain`, return all the chain's steps, in their order."""
    steps = []
    for call in running_calls():
        if call.frame.f_code is CompoundStep.setup_chain.__code__:
            steps = list(flatten_steps(call.argument("self")))
    return steps


def quieten_hamiltonian_steps() -> None:
    """From inside `setup_chain`, keep the chain's NUTS steps from reporting overflows.

    While NUTS looks for its step size beside a changing f, its energy often overflows. It takes
    that for a divergence, so NumPy's warning says nothing. No filter outlasts the step.
    """
    for step in steps_being_set_up():
        if isinstance(step, BaseHMC):
            step.astep = functools.partial(_step_quietly, step)


def _step_quietly(step: BaseHMC, position: Any) -> Any:
    with np.errstate(over="ignore"):
        return type(step).astep(step, position)


class ShowsModelSize(BlockedStep):  # type: ignore[misc]
    """The hooks by which a step adds its `model_size` statistic to the progress bar."""

    @staticmethod
    def _progressbar_config(n_chains: int = 1) -> tuple[list[Any], dict[str, list[int]]]:
        column = TextColumn("{task.fields[model_size]}", table_column=Column("Model size", ratio=1))
        return [column], {"model_size": [0] * n_chains}

    @staticmethod
    def _make_progressbar_update_functions() -> tuple[Callable[..., dict[str, Any]]]:
        return (lambda stats: {"model_size": stats["model_size"]},)
