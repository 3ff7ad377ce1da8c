"""How the kernels are compiled and cached."""

import ast
import contextlib
import hashlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.extending import overload, register_jitable

from .deferred import EntryCompiler, InlineCompiler, InnerCompiler

_SCOPES = (ast.Module, ast.ClassDef, ast.FunctionDef)


def code_digest(sources: list[str]) -> str:
    """Return a hash of some modules that their comments, docstrings and layout do not affect."""
    digest = hashlib.sha256()
    for source in sources:
        module = ast.parse(source)
        for node in (module, *module.body):
            if isinstance(node, _SCOPES) and ast.get_docstring(node) is not None:
                del node.body[0]
        digest.update(ast.dump(module).encode())
    return digest.hexdigest()[:10]


_PREBUILT = str(Path(__file__).parents[1] / "prebuilt")  # which hatch_build.py fills
_SOURCES = sorted(Path(__file__).parents[1].rglob("*.py"))
SOURCE_DIGEST = code_digest([path.read_text("utf-8") for path in _SOURCES])

# No fastmath: with it, freshly compiled and cached code round differently, and seeds diverge.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}
# Reference counts on the state's arrays would cost more than a move does, so they are off.
_INNER = _OPTIONS | {"_nrt": False, "pipeline_class": InnerCompiler}


class _Index(IndexDataCacheFile):  # type: ignore[misc]
    """Numba unpickles an index before it sees that it is stale, and its classes may be gone."""

    def _load_index(self) -> Any:
        try:
            return super()._load_index()
        except (AttributeError, ImportError):
            return {}


class _OverPrebuilt(_Index):
    """What the user's processes have compiled, and beneath it what came with the package."""

    def __init__(self, folder: str, name: str) -> None:
        super().__init__(folder, name, SOURCE_DIGEST)
        self._prebuilt = _Index(_PREBUILT, name, SOURCE_DIGEST)

    def load(self, key: Any) -> Any:
        return super().load(key) or self._prebuilt.load(key)


class _Cache(FunctionCache):  # type: ignore[misc]
    """A cache that follows the code of all the kernels.

    Numba's own follows the date of one file, so it misses a change to a callee in another.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        name = f"{function.__module__}.{function.__name__}.{sys.implementation.cache_tag}"
        self._cache_file = _OverPrebuilt(self._cache_path, name)


def entry[F: Callable[..., Any]](function: F) -> F:
    """Compile a function that Python calls, and cache it on disk if that can be done."""
    dispatcher = numba.njit(pipeline_class=EntryCompiler, **_OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # Numba has found no folder that it can write to
        dispatcher._cache = _Cache(function)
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
