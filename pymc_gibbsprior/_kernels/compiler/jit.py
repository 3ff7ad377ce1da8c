"""How the kernels are compiled."""

from collections.abc import Callable
from typing import Any, cast

import numba
from numba.extending import overload, register_jitable

from .cache import Cache
from .deferred import EntryCompiler, InlineCompiler, InnerCompiler

# No fastmath: with it, freshly compiled and cached code round differently, and seeds diverge.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}
# Reference counts on the state's arrays would cost more than a move does, so they are off.
_INNER = _OPTIONS | {"_nrt": False, "pipeline_class": InnerCompiler}


def entry[F: Callable[..., Any]](function: F) -> F:
    """Compile a function that Python calls, and keep its code on disk."""
    dispatcher = numba.njit(pipeline_class=EntryCompiler, **_OPTIONS)(function)
    dispatcher._cache = Cache(function)
    return cast(F, dispatcher)


def inner[F: Callable[..., Any]](function: F) -> F:
    """Compile a function that only other kernels call. It cannot allocate arrays."""
    return cast(F, register_jitable(**_INNER)(function))


def inline[F: Callable[..., Any]](function: F) -> F:
    """Like `inner`, for a function that is small or has one caller."""
    return cast(F, register_jitable(**_INNER | {"pipeline_class": InlineCompiler})(function))


def dispatched[F: Callable[..., Any]](default: F) -> F:
    """Declare a function whose body depends on the class of its first argument.

    `implements` gives each class its own body. A class without one gets this function's.
    """
    bodies: dict[type, F] = {}
    default.bodies = bodies  # type: ignore[attr-defined]

    @overload(default, strict=False, jit_options=_INNER)  # type: ignore[untyped-decorator]
    def choose(first: Any, *others: Any) -> F:
        return bodies.get(first.instance_class, default)

    return default


def implements[F: Callable[..., Any]](declared: Any, state: type) -> Callable[[F], F]:
    """Make a function the body of a `dispatched` one, where the first argument is a `state`."""

    def register(function: F) -> F:
        declared.bodies[state] = function
        return function

    return register
