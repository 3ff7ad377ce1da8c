"""Stands in for `reference.py` in `machinery.py`: the state is passed as Numba's `structref`."""

from numba.core import types
from numba.experimental import structref
from numba.extending import overload

_CLASSES = {}


@structref.register
class _Struct(types.StructRef):
    @property
    def instance_class(self):
        return _CLASSES[self]


def _converted(target):
    if not isinstance(target, types.BaseNamedTuple):
        return target
    struct = _Struct(list(zip(target.fields, map(_converted, target), strict=True)))
    _CLASSES[struct] = target.instance_class
    return struct


def refer(target):
    """Copy a named tuple's fields to a new struct."""


@overload(refer)
def _refer(target):
    if not isinstance(target, types.BaseNamedTuple):
        return lambda target: target
    lines = ["def convert(target):", "struct = new(kind)"]
    lines += [f"struct.{name} = refer(target.{name})" for name in target.fields]
    scope = {"new": structref.new, "kind": _converted(target), "refer": refer}
    exec("\n    ".join([*lines, "return struct"]), scope)
    return scope["convert"]
