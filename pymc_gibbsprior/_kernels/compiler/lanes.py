"""Portable SIMD values for the loops over rows.

They run on whatever vector unit the machine has, and add in one order on all of them, which
LLVM's own vectoriser does only with fastmath. Arrays must be contiguous, and `padded`.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, models, register_model

from .jit import inline

WIDTH = 32
WORD = 32  # the bits that `has_bit` reads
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


def _repeat(builder: Any, element: Any) -> Any:
    vector = ir.Constant(ir.VectorType(element.type, WIDTH), None)
    return _shuffle(builder, builder.insert_element(vector, element, _INDEX(0)), [0] * WIDTH)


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
def prefetch(_: Any, array: Any, start: Any) -> Any:
    """Begin to bring WIDTH floats into the cache. They may lie outside the array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        first = builder.bitcast(_address(context, builder, array, *arguments), cgutils.voidptr_t)
        function_type = ir.FunctionType(ir.VoidType(), [first.type, _INDEX, _INDEX, _INDEX])
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        for line in range(0, 8 * WIDTH, 64):  # for reading, into the second cache, as data
            builder.call(function, [builder.gep(first, [_INDEX(line)]), *map(_INDEX, (0, 2, 1))])

    return types.none(array, types.intp), generate


@intrinsic  # type: ignore[untyped-decorator]
def splat(_: Any, value: Any) -> Any:
    """Repeat a float, or the low byte of an integer, in every lane."""
    dtype = types.float64 if isinstance(value, types.Float) else types.uint8

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _repeat(builder, context.cast(builder, arguments[0], value, dtype))

    return _Lanes(dtype)(value), generate


def _binary(build: Callable[..., Any], dtype: Any = None) -> Any:
    """Return an operation on two vectors. `build` takes LLVM's builder, and then the two."""

    def typer(_: Any, a: Any, b: Any) -> Any:
        signature = _Lanes(dtype or a.dtype)(a, a)
        return signature, lambda context, builder, signature, arguments: build(builder, *arguments)

    return intrinsic(typer)


add = _binary(lambda ll, a, b: (ll.fadd if a.type.element == ir.DoubleType() else ll.add)(a, b))
subtract = _binary(ir.IRBuilder.fsub)  # this and the next three are of floats
multiply = _binary(ir.IRBuilder.fmul)
maximum = _binary(lambda ll, a, b: ll.select(ll.fcmp_ordered(">", a, b), a, b))  # b if a is NaN
minimum = _binary(lambda ll, a, b: ll.select(ll.fcmp_ordered("<", a, b), a, b))
equal = _binary(lambda ll, a, b: ll.icmp_unsigned("==", a, b), types.boolean)  # of bytes
at_most = _binary(lambda ll, a, b: ll.icmp_unsigned("<=", a, b), types.boolean)


@intrinsic  # type: ignore[untyped-decorator]
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """Return a b + c, in one instruction where the machine has it."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = arguments[0].type
        function = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(vector, [vector] * 3), f"llvm.fmuladd.v{WIDTH}f64"
        )
        return builder.call(function, arguments)

    return a(a, a, a), generate


@intrinsic  # type: ignore[untyped-decorator]
def has_bit(_: Any, word: Any, places: Any) -> Any:
    """Return the mask of the places, all below WORD, at which an integer has a 1."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        words = ir.VectorType(ir.IntType(WORD), WIDTH)
        repeated = _repeat(builder, builder.trunc(arguments[0], words.element))
        shifted = builder.lshr(repeated, builder.zext(arguments[1], words))
        return builder.trunc(shifted, ir.VectorType(ir.IntType(1), WIDTH))

    return _Lanes(types.boolean)(types.int64, places), generate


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
