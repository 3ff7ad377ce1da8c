"""Compiled kernels on disk: those that came with the package, and those compiled since.

Numba's own cache follows one source file, so it misses a change to a callee in another. Its index
can also name a file of older code, after a write that failed. Here there is no index. A file's
name says all that its code depends on, and the file is there whole or not at all.
"""

import ast
import contextlib
import functools
import hashlib
import logging
import pickle
import sys
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, compiler, serialize

_SCOPES = (ast.Module, ast.ClassDef, ast.FunctionDef)


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:12]


def code_digest(sources: list[str]) -> str:
    """Return a hash of some modules that their comments, docstrings and layout do not affect."""
    modules = list(map(ast.parse, sources))
    for node in (node for module in modules for node in (module, *module.body)):
        if isinstance(node, _SCOPES) and ast.get_docstring(node) is not None:
            del node.body[0]
    return _digest(list(map(ast.dump, modules)))


_KERNELS = Path(__file__).parents[1]
SOURCE_DIGEST = code_digest([path.read_text("utf-8") for path in sorted(_KERNELS.rglob("*.py"))])
_PREBUILT = _KERNELS / "prebuilt"  # which hatch_build.py fills


@functools.cache
def _own_folder() -> list[Path]:
    """List the folder in which Numba would keep this package's code, if it can write to one."""
    with contextlib.suppress(RuntimeError):
        return [Path(caching.FunctionCache(_digest).cache_path)]
    return []


class Cache(caching.NullCache):  # type: ignore[misc]
    """That of one kernel. If nothing can be written, the kernel still runs."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def _name(self, signature: Any, codegen: Any) -> str:
        function = self._function
        own = _digest((function.__module__, function.__code__.co_code, signature))
        return f"{_build(codegen)}.{function.__name__}.{own}.nbc"

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Return the compiled kernel, or None."""
        context.refresh()
        for folder in (_PREBUILT, *_own_folder()):
            with contextlib.suppress(OSError):
                code = (folder / self._name(signature, context.codegen())).read_bytes()
                return compiler.CompileResult._rebuild(context, *pickle.loads(code))
        _explain_the_wait(_build(context.codegen()))
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        """Keep a compiled kernel, and delete those of other versions of the source."""
        for folder in () if result.library.has_dynamic_globals else _own_folder():
            draft = folder / f"{SOURCE_DIGEST}.{uuid.uuid4().hex}.tmp"
            with contextlib.suppress(OSError):
                try:
                    draft.write_bytes(serialize.dumps(result._reduce()))
                    draft.replace(folder / self._name(signature, result.codegen))
                finally:
                    draft.unlink(missing_ok=True)
                for path in set(folder.glob("*.nbc")) - set(folder.glob(f"{SOURCE_DIGEST}.*")):
                    path.unlink()


def _build(codegen: Any) -> str:
    """Name the source, and the processor, Python and Numba that it is compiled for."""
    machine = (codegen.magic_tuple(), sys.implementation.cache_tag, numba.__version__)
    return f"{SOURCE_DIGEST}.{_digest(machine)}"


@functools.cache
def _explain_the_wait(build: str) -> None:
    """Say why a kernel is compiled, unless others have been compiled for this machine before."""
    if any(path for folder in (_PREBUILT, *_own_folder()) for path in folder.glob(f"{build}.*")):
        return
    logging.getLogger("pymc_gibbsprior").warning(
        "pymc_gibbsprior is compiling its sampler, which takes a minute or two, because %s. %s",
        "its prebuilt code is for another processor, Python or Numba"
        if any(_PREBUILT.glob("*.nbc"))
        else "it was installed without prebuilt code",
        "The result is kept for later runs."
        if _own_folder()
        else "To keep the result, set NUMBA_CACHE_DIR to a folder that can be written to.",
    )
