"""Every use of PyMC's and PyTensor's private parts. tests/test_private_api.py pins them."""

import inspect
import warnings
from collections.abc import Callable
from typing import Any

from pymc.distributions.distribution import _support_point
from pymc.logprob.abstract import _logprob
from pymc.step_methods.compound import BlockedStep
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_default_op_cache_key
from rich.progress import TextColumn
from rich.table import Column

register_logp = _logprob.register
register_support_point = _support_point.register
register_numba = register_funcify_default_op_cache_key
jit_for_pytensor = numba_njit


def enclosing_argument(function: Callable[..., Any], name: str) -> tuple[bool, Any]:
    """Say whether a call of a PyMC function is running, and return one of its arguments.

    PyMC tells neither a step nor an Op which variables the trace holds.
    """
    code, frame = inspect.unwrap(function).__code__, inspect.currentframe()
    while frame is not None and frame.f_code is not code:
        frame = frame.f_back
    return (False, None) if frame is None else (True, frame.f_locals.get(name))


def silence_nuts_overflow() -> None:
    """Hide NumPy's warning from a NUTS step that diverges, which PyMC counts as a divergence.

    While the ensemble warms up, sigma's conditional moves fast, and early steps often overshoot.
    """
    module = r"pymc\.step_methods\.hmc\.quadpotential"
    warnings.filterwarnings("ignore", "overflow encountered in dot", RuntimeWarning, module)


class ShowsModelSize(BlockedStep):  # type: ignore[misc]
    """The hooks by which a step adds its `model_size` statistic to the progress bar."""

    @staticmethod
    def _progressbar_config(n_chains: int = 1) -> tuple[list[Any], dict[str, list[int]]]:
        column = TextColumn("{task.fields[model_size]}", table_column=Column("Model size", ratio=1))
        return [column], {"model_size": [0] * n_chains}

    @staticmethod
    def _make_progressbar_update_functions() -> tuple[Callable[..., dict[str, Any]]]:
        return (lambda stats: {"model_size": stats["model_size"]},)
