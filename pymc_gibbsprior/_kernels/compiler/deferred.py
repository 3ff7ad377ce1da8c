"""Optimising each kernel once, when it has been linked into an entry point.

Numba optimises each function together with all that it calls, and makes machine code of the lot.
A function five calls deep is thus compiled six times, though only the entry point's copy ever
runs. `benchmarks/machinery.py` measures what skipping the others saves.
"""

from types import SimpleNamespace
from typing import Any

from llvmlite import binding
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _OptimisedOnce(JITCodeLibrary):  # type: ignore[misc]
    """Code that skips Numba's two early rounds. They prune reference counts, and it has few."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if not function.is_declaration:
                passes, builder = self._codegen._function_pass_manager(opt=1)
                passes.run(function, builder)

    def _optimize_final_module(self) -> None:
        options = binding.create_pipeline_tuning_options(speed_level=3)
        options.loop_unrolling = False  # most loops are over a few nodes, and would only grow
        builder = binding.create_pass_builder(self._codegen._tm, options)
        builder.getModulePassManager().run(self._final_module, builder)


class _LinkedOnly(_OptimisedOnce):
    """Code that other libraries link to, and that never reaches the execution engine."""

    @property
    def codegen(self) -> Any:
        return SimpleNamespace(set_env=lambda name, environment: None)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _Inlined(_LinkedOnly):
    """Code that takes the place of each call. Numba's `forceinline` passes on to its callees."""

    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            if not function.is_declaration:
                function.attributes.add("alwaysinline")
        super().add_ir_module(module)


class EntryCompiler(Compiler):  # type: ignore[misc]
    """The `pipeline_class` of a kernel that Python calls."""

    library_class = _OptimisedOnce

    def __init__(self, typing_context: Any, target_context: Any, _: Any, *others: Any) -> None:
        library = self.library_class(target_context.codegen(), "kernel")
        library.enable_object_caching()
        super().__init__(typing_context, target_context, library, *others)


class InnerCompiler(EntryCompiler):
    """The `pipeline_class` of a kernel that only others call."""

    library_class = _LinkedOnly


class InlineCompiler(EntryCompiler):
    """The `pipeline_class` of one that is always inlined."""

    library_class = _Inlined
