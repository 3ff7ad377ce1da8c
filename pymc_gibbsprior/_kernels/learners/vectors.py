"""Sums of products, for short vectors and for whole vectors of rows."""

from ..arrays import Floats, PaddedRows
from ..compiler.jit import inline
from ..compiler.lanes import WIDTH, add, load, multiply, splat, store, total


@inline
def dot(a: Floats, b: Floats) -> float:
    """Return the inner product of `a` and the start of `b`."""
    even = odd = 0.0
    for i in range(len(a) // 2):
        even += a[2 * i] * b[2 * i]
        odd += a[2 * i + 1] * b[2 * i + 1]
    return even + odd + (a[len(a) - 1] * b[len(a) - 1] if len(a) % 2 else 0.0)


@inline
def add_multiple(out: Floats, weight: float, vector: Floats) -> None:
    """Add a multiple of a vector to `out`."""
    for i in range(len(out)):
        out[i] += weight * vector[i]


@inline
def dot_rows(a: PaddedRows, b: PaddedRows) -> float:
    """Return the inner product of two padded vectors."""
    sums = splat(0.0)
    for row in range(0, len(a), WIDTH):
        sums = add(sums, multiply(load(a, row), load(b, row)))
    return float(total(sums))


@inline
def fill_rows(out: PaddedRows, value: float) -> None:
    """Set a padded vector to one value."""
    for row in range(0, len(out), WIDTH):
        store(out, row, splat(value))


@inline
def add_rows(out: PaddedRows, weight: float, vector: PaddedRows) -> None:
    """Add a multiple of a padded vector to `out`."""
    for row in range(0, len(out), WIDTH):
        store(out, row, add(load(out, row), multiply(splat(weight), load(vector, row))))
