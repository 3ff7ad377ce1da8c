"""The three passes over the rows that a tree's move makes, with lanes and as plain loops.

Prints the nanoseconds of each version. The plain loops may reorder their sums.
"""

import json
import sys
import timeit

import numba
import numpy as np

from pymc_gibbsprior._kernels.compiler import lanes
from pymc_gibbsprior._kernels.compiler.lanes import WIDTH, add, equal, load, splat, store, where

REPEATS = 1000


@numba.njit
def with_lanes(bins, leaf_of, gradient, curvature):
    result = 0.0
    for repeat in range(REPEATS):
        leaf = repeat & 1
        for row in range(0, len(bins), WIDTH):
            side = where(lanes.between(load(bins, row), 0, repeat & 127), splat(0), splat(1))
            at = load(leaf_of, row)
            store(leaf_of, row, where(equal(at, splat(leaf)), side, at))
        linear = precision = splat(0.0)
        for row in range(0, len(bins), WIDTH):
            inside = equal(load(leaf_of, row), splat(leaf))
            linear = where(inside, add(linear, load(gradient, row)), linear)
            precision = where(inside, add(precision, load(curvature, row)), precision)
        result += lanes.total(linear) + lanes.total(precision)
        for row in range(0, len(bins), WIDTH):
            value = where(equal(load(leaf_of, row), splat(leaf)), splat(0.5), splat(-0.25))
            change = lanes.multiply(value, load(curvature, row))
            store(gradient, row, add(load(gradient, row), change))
    return result


@numba.njit(fastmath={"reassoc", "nsz"})
def with_loops(bins, leaf_of, gradient, curvature):
    result = 0.0
    for repeat in range(REPEATS):
        leaf = np.uint8(repeat & 1)
        cut = np.uint8(repeat & 127)
        for row in range(len(bins)):
            side = np.uint8(bins[row] > cut)
            leaf_of[row] = side if leaf_of[row] == leaf else leaf_of[row]
        linear = precision = 0.0
        for row in range(len(bins)):
            inside = leaf_of[row] == leaf
            linear += gradient[row] * inside
            precision += curvature[row] * inside
        result += linear + precision
        for row in range(len(bins)):
            gradient[row] += (0.5 if leaf_of[row] == leaf else -0.25) * curvature[row]
    return result


def nanoseconds(kernel, n):
    rng = np.random.default_rng(0)
    gradient, curvature = lanes.zeros((2, n))
    curvature[:] = rng.random(n)
    arrays = rng.integers(255, size=n, dtype=np.uint8), np.zeros(n, np.uint8), gradient, curvature
    result = kernel(*arrays)
    return 1e9 * min(timeit.repeat(lambda: kernel(*arrays), number=1, repeat=30)) / REPEATS, result


if __name__ == "__main__":
    (ours, first), (plain, second) = (
        nanoseconds(kernel, int(sys.argv[1])) for kernel in (with_lanes, with_loops)
    )
    assert np.isclose(first, second)
    print(json.dumps({"lanes_ns": ours, "loops_ns": plain, "ratio": plain / ours}))
