"""The four things that PyMC tells neither a step nor an Op, and that are read off the call stack.

Without each, a fit would be lost or silently wrong. tests/_pymc/test_call_stack.py pins them.
"""

import inspect
import sys
from collections.abc import Callable, Iterator, Mapping
from types import FrameType
from typing import Any, NamedTuple

import pymc as pm
from pymc.initial_point import make_initial_point_fn
from pymc.sampling.forward import sample_posterior_predictive
from pymc.sampling.mcmc import sample
from pymc.step_methods.compound import BlockedStep

from .private_api import ShowsModelSize

_METHODS = {
    "pymc.tuning": "Optimisation, such as `pm.find_MAP`,",
    "pymc.variational": "Variational inference, such as `pm.fit`,",
    "pymc.smc": "Sequential Monte Carlo",
}


class SampleCall(NamedTuple):
    """The arguments of `pm.sample` that concern an ensemble, and that its step is not given."""

    init: str = "auto"
    var_names: Any = None
    quiet: bool = False


def running_sample_call() -> SampleCall | None:
    """Return them, if `pm.sample` is running. It passes over `init` unless NUTS is its one step."""
    given = arguments_of(sample)
    if not given:
        return None
    return SampleCall(str(given["init"]).lower(), given["var_names"], given["quiet"])


def model_being_started() -> pm.Model | None:
    """Return the model whose initial point is being made, which need not be in context."""
    return arguments_of(make_initial_point_fn).get("model")


def refuse_prior_as_posterior(forest: str) -> None:
    """Raise an error if a prediction is drawing a forest afresh because its trace lacks it."""
    given = arguments_of(sample_posterior_predictive)
    if given and forest not in (given["sample_vars"] or ()):
        raise ValueError(
            f"The trace has no {forest!r}, so predictions would come from the prior. Keep it in "
            "`var_names` when sampling or, if the prior is meant, list it in `sample_vars`."
        )


def refuse_other_methods(name: str) -> None:
    """Raise an error if anything but our step is preparing to move an ensemble's forest.

    They all ask for its start and its density as our step does, and would take it for numbers.
    """
    own_names = {name, f"{name}_forest", f"{name}_forest_cached__"}
    for frame in frames():
        for package, method in _METHODS.items():
            if str(frame.f_globals.get("__name__")).startswith(package):
                raise TypeError(
                    f"{method} cannot fit the ensemble {name!r}, whose trees or products are not "
                    "continuous parameters. Use `pm.sample`, which assigns it PGBARTGibbs."
                )
        step = frame.f_locals.get("self") if frame.f_code.co_name == "__init__" else None
        if isinstance(step, BlockedStep) and not isinstance(step, ShowsModelSize):
            taken = frame.f_locals.get("vars")
            taken = taken if isinstance(taken, list | tuple) else [taken]
            if any(getattr(variable, "name", None) in own_names for variable in taken):
                raise TypeError(
                    f"{type(step).__name__} cannot sample the ensemble {name!r}. Give that step "
                    "only the other variables, and `pm.sample` will assign PGBARTGibbs to this one."
                )


def frames() -> Iterator[FrameType]:
    """Yield those of the running calls, from the innermost."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        yield frame
        frame = frame.f_back


def arguments_of(function: Callable[..., Any]) -> Mapping[str, Any]:
    """Return the variables of a running call of a function, or none."""
    code = inspect.unwrap(function).__code__
    return next((frame.f_locals for frame in frames() if frame.f_code is code), {})
