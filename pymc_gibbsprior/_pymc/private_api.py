"""Every use of PyMC's and PyTensor's private parts. tests/_pymc/test_private_api.py pins them."""

from collections.abc import Callable
from typing import Any

import numpy as np
from pymc.distributions.distribution import _support_point
from pymc.logprob.abstract import _logprob
from pymc.step_methods.compound import BlockedStep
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


class ShowsModelSize(BlockedStep):  # type: ignore[misc]
    """The hooks by which a step adds its `model_size` statistic to the progress bar."""

    @staticmethod
    def _progressbar_config(n_chains: int = 1) -> tuple[list[Any], dict[str, list[int]]]:
        column = TextColumn("{task.fields[model_size]}", table_column=Column("Model size", ratio=1))
        return [column], {"model_size": [0] * n_chains}

    @staticmethod
    def _make_progressbar_update_functions() -> tuple[Callable[..., dict[str, Any]]]:
        return (lambda stats: {"model_size": stats["model_size"]},)
