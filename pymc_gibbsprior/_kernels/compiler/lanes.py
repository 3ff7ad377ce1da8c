"""Portable SIMD values for the loops over rows.

They run on whatever vector unit the machine has, and add in one order on all of them, which
LLVM's own vectoriser does only with fastmath. `benchmarks/machinery.py` measures them against plain
loops. Arrays must be contiguous, and `padded`.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic, models, register_model

from .jit import inline

WIDTH = 32
_INDEX = ir.IntType(32)


def padded(n: int) -> int:
    """Round a length up to whole vectors."""
    return -(-n // WIDTH) * WIDTH


def zeros(shape: tuple[int, ...]) -> Any:
    """Return floats that start on a cache line, so that no vector straddles two."""
    raw = np.zeros(math.prod(shape) + 8)
    return raw[-raw.ctypes.data % 64 // 8 :][: math.prod(shape)].reshape(shape)


class _Lanes(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes[{dtype}]")


@register_model(_Lanes)
class _Vector(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: _Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, WIDTH))


def _address(context: Any, builder: Any, array_type: Any, array: Any, start: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    vector = context.get_value_type(_Lanes(array_type.dtype))
    return builder.bitcast(builder.gep(data, [start]), vector.as_pointer())


def _shuffle(builder: Any, vector: Any, places: Any) -> Any:
    indices = ir.Constant(ir.VectorType(_INDEX, len(places)), list(places))
    return builder.shuffle_vector(vector, vector, indices)


@intrinsic  # type: ignore[untyped-decorator]
def load(_: Any, array: Any, start: Any) -> Any:
    """Read WIDTH entries."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, array, *arguments), align=1)

    return (_Lanes(array.dtype)(array, types.intp), generate) if array.layout == "C" else None


@intrinsic  # type: ignore[untyped-decorator]
def store(_: Any, array: Any, start: Any, lanes: Any) -> Any:
    """Write WIDTH entries."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, array, *arguments[:2]), align=1)

    signature = types.none(array, types.intp, _Lanes(array.dtype))
    return (signature, generate) if array.layout == "C" else None


@intrinsic  # type: ignore[untyped-decorator]
def splat(_: Any, value: Any) -> Any:
    """Repeat a float, or the low byte of an integer, in every lane."""
    dtype = types.float64 if isinstance(value, types.Float) else types.uint8

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.Constant(context.get_value_type(signature.return_type), None)
        element = context.cast(builder, arguments[0], value, dtype)
        return _shuffle(builder, builder.insert_element(vector, element, _INDEX(0)), [0] * WIDTH)

    return _Lanes(dtype)(value), generate


def _binary(on_floats: str, on_bytes: str) -> Any:
    def typer(_: Any, a: Any, b: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return getattr(builder, on_floats if a.dtype == types.float64 else on_bytes)(*arguments)

        return a(a, a), generate

    return intrinsic(typer)


def _extreme(symbol: str) -> Any:
    def typer(_: Any, a: Any, b: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.select(builder.fcmp_ordered(symbol, *arguments), *arguments)

        return a(a, a), generate

    return intrinsic(typer)


def _comparison(symbol: str) -> Any:
    def typer(_: Any, a: Any, b: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.icmp_unsigned(symbol, *arguments)

        return _Lanes(types.boolean)(a, a), generate

    return intrinsic(typer)


add = _binary("fadd", "add")  # bytes wrap round
subtract = _binary("fsub", "sub")
multiply = _binary("fmul", "mul")
maximum = _extreme(">")  # of floats; the second if the first is NaN
minimum = _extreme("<")
equal = _comparison("==")  # of bytes
at_most = _comparison("<=")
both = _binary("", "and_")  # of masks


@inline
def between(values: Any, low: int, high: int) -> Any:
    """Return the mask of the bytes from `low` to `high`, going round from 255 to 0."""
    return at_most(add(values, splat(-low)), splat(high - low))


@intrinsic  # type: ignore[untyped-decorator]
def bits(_: Any, mask: Any) -> Any:
    """Return a mask as an integer, with the first lane in the lowest bit."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.zext(builder.bitcast(arguments[0], ir.IntType(WIDTH)), ir.IntType(64))

    return types.int64(mask), generate


@intrinsic  # type: ignore[untyped-decorator]
def lowest_bit(_: Any, number: Any) -> Any:
    """Return the place of the lowest 1 in an integer that is not 0."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(1))

    return types.int64(types.int64), generate


@intrinsic  # type: ignore[untyped-decorator]
def where(_: Any, mask: Any, a: Any, b: Any) -> Any:
    """Take each lane from `a` where the mask holds, and otherwise from `b`."""
    return a(mask, a, a), lambda context, builder, signature, arguments: builder.select(*arguments)


@intrinsic  # type: ignore[untyped-decorator]
def total(_: Any, lanes: Any) -> Any:
    """Add up the lanes of floats."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = arguments[0]
        while half := vector.type.count // 2:
            halves = (_shuffle(builder, vector, range(i, i + half)) for i in (0, half))
            vector = builder.fadd(*halves)
        return builder.extract_element(vector, _INDEX(0))

    return types.float64(lanes), generate
