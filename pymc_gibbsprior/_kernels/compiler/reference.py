"""Passing a named tuple of arrays between kernels as one pointer.

Numba passes a tuple by value, which for the sampler's state is some 300 words in each call and
is slower to compile; `benchmarks/machinery.py` measures that. Its own `structref` needs reference
counts, which would cost more than a move does.
"""

import operator
from typing import Any

import numba
import numpy as np
from numba.core import cgutils, types
from numba.core.imputils import impl_ret_borrowed
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import (
    NativeValue,
    intrinsic,
    lower_getattr_generic,
    models,
    register_model,
    unbox,
)


class _Reference(types.Type):  # type: ignore[misc]
    def __init__(self, target: Any) -> None:
        self.target = target
        self.instance_class = target.instance_class
        super().__init__(f"Reference[{self.instance_class.__name__}]")

    @property
    def key(self) -> Any:
        return self.target

    def __repr__(self) -> str:
        return f"Reference[{self.target!r}]"  # in full, since it names a file of the cache


@register_model(_Reference)
class _Pointer(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, reference: _Reference) -> None:
        target = manager.lookup(reference.target).get_value_type()
        super().__init__(manager, reference, target.as_pointer())


def _field_type(reference: _Reference, name: str) -> Any:
    field = reference.target[reference.target.fields.index(name)]
    return _Reference(field) if isinstance(field, types.BaseNamedTuple) else field


@infer_getattr
class _Fields(AttributeTemplate):  # type: ignore[misc]
    key = _Reference

    def generic_resolve(self, reference: _Reference, name: str) -> Any:
        return _field_type(reference, name) if name in reference.target.fields else None


@lower_getattr_generic(_Reference)  # type: ignore[untyped-decorator]
def _get_field(context: Any, builder: Any, reference: _Reference, pointer: Any, name: str) -> Any:
    field = _field_type(reference, name)
    address = cgutils.gep_inbounds(builder, pointer, 0, reference.target.fields.index(name))
    if isinstance(field, _Reference):
        return address
    return impl_ret_borrowed(context, builder, field, builder.load(address))


@intrinsic  # type: ignore[untyped-decorator]
def refer(typing_context: Any, target: Any) -> Any:
    """Return a reference to a named tuple, whose fields read as the tuple's do.

    It lasts until the calling function returns or yields.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return cgutils.alloca_once_value(builder, arguments[0])

    return _Reference(target)(target), generate


class Pinned:
    """A reference that Python holds, to a named tuple of arrays, integers and such tuples.

    Numba would take the tuple apart at each call, which can cost as much as a sweep.
    """

    def __init__(self, target: Any) -> None:
        self._target = target  # which keeps the arrays alive
        self._words = np.array(_words(target), np.int64)
        self._numba_type_ = _Reference(numba.typeof(target))
        self.address = self._words.ctypes.data

    def __reduce__(self) -> tuple[Any, ...]:
        return Pinned, (self._target,)


def _words(value: Any) -> list[int]:
    """Lay a value out as Numba does. An array has no owner there, so no count is ever kept."""
    if isinstance(value, np.ndarray):
        return [0, 0, value.size, value.itemsize, value.ctypes.data, *value.shape, *value.strides]
    if isinstance(value, tuple):
        return [word for field in value for word in _words(field)]
    return [operator.index(value)]


@unbox(_Reference)  # type: ignore[untyped-decorator]
def _unbox(reference: _Reference, pinned: Any, boxing: Any) -> Any:
    number = boxing.pyapi.object_getattr_string(pinned, "address")
    address = boxing.pyapi.long_as_voidptr(number)
    boxing.pyapi.decref(number)
    return NativeValue(boxing.builder.bitcast(address, boxing.context.get_value_type(reference)))
