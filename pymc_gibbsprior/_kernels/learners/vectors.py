"""Sums of products, for short vectors and for whole vectors of rows."""

from ..arrays import Floats, PaddedRows
from ..compiler.jit import inline
from ..compiler.lanes import WIDTH, load, multiply_add, splat, store, total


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
        sums = multiply_add(load(a, row), load(b, row), sums)
    return float(total(sums))


@inline
def dot_four(
    pool: Floats, starts: tuple[int, int, int, int], other: PaddedRows, length: int
) -> tuple[float, float, float, float]:
    """Return the inner products of four vectors in a pool with another, which is read only once."""
    a = b = c = d = splat(0.0)
    for row in range(0, length, WIDTH):
        shared = load(other, row)
        a = multiply_add(load(pool, starts[0] + row), shared, a)
        b = multiply_add(load(pool, starts[1] + row), shared, b)
        c = multiply_add(load(pool, starts[2] + row), shared, c)
        d = multiply_add(load(pool, starts[3] + row), shared, d)
    return total(a), total(b), total(c), total(d)


@inline
def fill_rows(out: PaddedRows, value: float) -> None:
    """Set a padded vector to one value."""
    for row in range(0, len(out), WIDTH):
        store(out, row, splat(value))


@inline
def add_rows(out: PaddedRows, weight: float, vector: PaddedRows) -> None:
    """Add a multiple of a padded vector to `out`."""
    for row in range(0, len(out), WIDTH):
        store(out, row, multiply_add(splat(weight), load(vector, row), load(out, row)))
