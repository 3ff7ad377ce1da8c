"""How the kernels are compiled and cached."""

import contextlib
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import numba
from numba.extending import overload, register_jitable

type Array = Any
"""A NumPy array, or an array of records, as compiled code sees it."""

SOURCE_DIGEST = hashlib.sha256(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
).hexdigest()[:10]

# No fastmath: with it, freshly compiled and cached code round differently, and seeds diverge.
_MATH: dict[str, Any] = {"error_model": "numpy"}
# Reference counts on the state's arrays would cost more than a move does, so they are off.
_INNER = _MATH | {"_nrt": False, "no_cfunc_wrapper": True}


def entry[F: Callable[..., Any]](function: F) -> F:
    """Compile a function that Python calls, and cache it on disk if that can be done."""
    # Numba watches only the function's own file, and names the cache after __qualname__.
    function.__qualname__ += f"_{SOURCE_DIGEST}"
    dispatcher = numba.njit(no_cfunc_wrapper=True, **_MATH)(function)
    with contextlib.suppress(RuntimeError):  # Numba has found no folder that it can write to
        dispatcher.enable_caching()
    return cast(F, dispatcher)


def inner[F: Callable[..., Any]](function: F) -> F:
    """Compile a function that only other kernels call. It cannot allocate arrays."""
    return cast(F, register_jitable(**_INNER)(function))


def inline[F: Callable[..., Any]](function: F) -> F:
    """Like `inner`, for a function that is small or has one caller."""
    return cast(F, register_jitable(forceinline=True, **_INNER)(function))


def spliced[F: Callable[..., Any]](function: F) -> F:
    """Paste a function into its one caller before compiling.

    Numba optimises a function anew with all that it calls, so each level of calls is costly.
    """
    return cast(F, numba.njit(inline="always")(function))


def implements[F: Callable[..., Any]](stub: Callable[..., Any], state: type) -> Callable[[F], F]:
    """Make a function the body of `stub` wherever the first argument is a `state`."""

    def register(function: F) -> F:
        @overload(stub, strict=False, jit_options=_INNER)  # type: ignore[untyped-decorator]
        def choose(first: Any, *others: Any) -> F | None:
            return function if first.instance_class is state else None

        return function

    return register
