"""The extensions of Numba in `_kernels/compiler`, and the private parts that they use."""

from typing import NamedTuple

import numba
import numpy as np
import pytest

from pymc_gibbsprior._kernels.compiler import lanes
from pymc_gibbsprior._kernels.compiler.jit import dispatched, entry, implements, inner
from pymc_gibbsprior._kernels.compiler.reference import Pinned, refer


@numba.njit
def use_every_operation(codes, values, low, high, out):
    at = lanes.load(codes, 1)
    inside = lanes.between(at, low, high)
    squares = lanes.multiply(lanes.load(values, 1), lanes.load(values, 1))
    chosen = lanes.where(inside, lanes.add(squares, lanes.splat(1.0)), lanes.splat(0.0))
    lanes.store(out, 1, chosen)
    small = lanes.bits(inside) & lanes.bits(lanes.at_most(at, lanes.splat(130)))
    first = lanes.lowest_bit(lanes.bits(lanes.equal(at, lanes.splat(codes[9]))))
    return lanes.total(chosen), small, first


@pytest.mark.parametrize(("low", "high"), [(0, 254), (100, 200), (-1, 40), (-1, -1)])
def test_lanes_do_what_numpy_does(low, high):
    rng = np.random.default_rng(0)
    codes = np.append([7, 255, 0], rng.permutation(np.arange(1, 255))[:31]).astype(np.uint8)
    values, out = rng.standard_normal(34), np.full(34, -1.0)
    total, small, first = use_every_operation(codes, values, low, high, out)
    inside = np.isin(codes[1:33], np.arange(low, high + 1) % 256)
    np.testing.assert_array_equal(out, np.r_[-1, inside * (values[1:33] ** 2 + 1), -1])
    assert total == pytest.approx(out[1:33].sum())
    assert small == (inside & (codes[1:33] <= 130)) @ 2 ** np.arange(32)
    assert first == 8


@numba.njit
def clip_differences(values, out):
    differences = lanes.subtract(lanes.load(values, 0), lanes.splat(0.5))
    raised = lanes.maximum(differences, lanes.splat(0.0))
    lanes.store(out, 0, lanes.minimum(raised, lanes.splat(1.0)))


def test_lanes_clip_nan_to_the_bound():
    values, out = np.r_[np.nan, np.inf, -np.inf, np.linspace(0, 2, 29)], np.zeros(32)
    clip_differences(values, out)
    np.testing.assert_array_equal(out, np.fmin(np.fmax(values - 0.5, 0), 1))


@numba.njit
def square_where_listed(word, places, values):
    lanes.prefetch(values, 10**9)
    x = lanes.load(values, 0)
    is_listed = lanes.has_bit(word, lanes.load(places, 0))
    lanes.store(values, 0, lanes.where(is_listed, lanes.multiply_add(x, x, lanes.splat(0.5)), x))


def test_lanes_read_the_bits_of_a_word():
    places, values = np.arange(32, dtype=np.uint16)[::-1].copy(), np.arange(32.0)
    square_where_listed(1 + 2**5 + 2**31, places, values)
    x = np.arange(32.0)
    np.testing.assert_array_equal(values, np.where(np.isin(places, [0, 5, 31]), x * x + 0.5, x))


def test_lanes_refuse_an_array_with_gaps():
    with pytest.raises(numba.TypingError):
        use_every_operation(np.zeros(80, np.uint8), np.zeros(80)[::2], 0, 1, np.zeros(80))


def test_padded_zeros_start_on_a_cache_line():
    assert {lanes.zeros((2, lanes.padded(n))).ctypes.data % 64 for n in range(1, 70)} == {0}


class Part(NamedTuple):
    values: np.ndarray


class Whole(NamedTuple):
    factor: float
    part: Part


@dispatched
def first_value(state):
    return state.values[0]


@implements(first_value, Whole)
def _of_whole(state):
    return state.factor * first_value(state.part)


@inner
def overwrite(state):
    state.part.values[1] = first_value(state)


def run_by_reference(state):
    overwrite(refer(state))


def test_a_reference_reads_nested_fields_writes_through_and_dispatches():
    state = Whole(3.0, Part(np.array([2.0, 0.0])))
    entry(run_by_reference)(state)
    assert state.part.values[1] == 6


class Odd(NamedTuple):
    records: np.ndarray
    number: int
    part: Part
    cube: np.ndarray


def read_odd(odd):
    odd.part.values[0] = odd.cube[1, 2, 3] + odd.records[1].b
    return odd.number, odd.cube.shape, odd.cube.size, odd.part.values[1]


def test_a_pinned_tuple_reads_as_the_tuple_does():
    records = np.array([(1, 2.5), (3, 4.5)], [("a", "i4"), ("b", "f8")])
    odd = Odd(
        records, -7, Part(np.arange(6.0)[::3]), np.arange(24, dtype=np.uint8).reshape(2, 3, 4)
    )
    assert entry(read_odd)(Pinned(odd)) == (-7, (2, 3, 4), 24, 3.0)
    assert odd.part.values[0] == 27.5
