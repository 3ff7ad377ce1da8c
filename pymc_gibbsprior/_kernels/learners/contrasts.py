"""The leaves of all the trees as one linear model, so that they can be integrated out together.

A tree's leaves are written as a constant and a contrast for each split. If the tightnesses of the
leaves on its two sides add up to A and B, the contrast is B on the left and -A on the right, over
√(A B (A + B)). These are independent under the prior, with the usual precision. The data see only
the sum of the constants, so there is one coefficient more than there are splits.
"""

import math
from typing import Annotated, NamedTuple

import numpy as np
from numpy.random import Generator

from ..arrays import Floats, Integers, Records
from ..compiler import lanes
from ..compiler.jit import inline, inner
from ..compiler.lanes import WIDTH, load, multiply, multiply_add, splat, store
from ..structure.forest import MAX_NODES, Forest, has_backup, spare_slot, tightness
from ..structure.gates import LEAF
from ..structure.grid import Rows
from .gating import Pieces, chunk_length, new_pieces, place_ramp, share_by_gate
from .interface import Learner, Quadratic
from .vectors import dot, dot_four, dot_rows

_MOST_SPLITS = 1000
_LEAST_PIVOT = 1e-13  # as a share of a column's information; a smaller one is rounding error

_NODE = np.dtype([("mass", "f8"), ("left", "f8"), ("right", "f8")])
_PLACE = np.dtype([("copy", "i8"), ("is_stale", "i8")])  # which of its two vectors is in use

type Sums = Annotated[Floats, "outputs, places, more"]  # the upper triangle, then the linear term


class Contrasts(NamedTuple):
    """Scratch. The first place is the constant's, and then come the splits in order."""

    nodes: Annotated[Records, _NODE, "nodes"]  # of one tree; a mass is a sum of tightnesses
    constants: Annotated[Floats, "trees"]  # 1 / √(the mass of each)
    places: Annotated[Records, _PLACE, "places"]
    stale: Annotated[Integers, "places"]
    weights: Annotated[Floats, "nodes x chunk"]  # the root's are ones
    pieces: Pieces
    basis: Annotated[Floats, "places, 2, chunk"]  # each coefficient's function on the rows
    weighted: Annotated[Floats, "4, chunk"]  # some of those, times the curvature
    sums: Annotated[Floats, "2, outputs, places, more"]  # the present ones, and a candidate's
    factor: Annotated[Floats, "places, more"]  # R and z, as in `triangular`
    values: Annotated[Floats, "places"]
    noise: Annotated[Floats, "trees"]


def new_contrasts(forest: Forest, rows: Rows) -> Contrasts:
    """Make room for the largest ensemble. What is never used takes no memory."""
    size = min(int(forest.settings["max_splits"][0]), _MOST_SPLITS) + 1
    chunk = chunk_length(rows.bins.shape[1])
    weights = lanes.zeros((MAX_NODES * chunk,))
    basis = lanes.zeros((size, 2, chunk))
    weights[:chunk] = basis[0] = 1.0
    return Contrasts(
        nodes=np.zeros(MAX_NODES, _NODE),
        constants=np.zeros(len(forest.slots) - 1),
        places=np.zeros(size, _PLACE),
        stale=np.zeros(size, np.int64),
        weights=weights,
        pieces=new_pieces(forest),
        basis=basis,
        weighted=lanes.zeros((4, chunk)),
        sums=lanes.zeros((2, len(forest.outputs), size, lanes.padded(size + 1))),
        factor=lanes.zeros((size, lanes.padded(size + 1))),
        values=np.zeros(size),
        noise=np.zeros(len(forest.slots) - 1),
    )


@inner
def find_contrasts(forest: Forest, contrasts: Contrasts, t: int) -> None:
    """Find those of one tree, and its constant."""
    own = contrasts.nodes
    for i in range(forest.slots[t].size - 1, -1, -1):
        if forest.nodes[t, i].column == LEAF:
            own[i].mass = tightness(forest, t, i)
        else:
            left, right = own[i + 1].mass, own[forest.nodes[t, i + 1].end].mass
            own[i].mass = left + right
            inverse = 1 / math.sqrt(left * right * (left + right))
            own[i].left = right * inverse
            own[i].right = -left * inverse
    contrasts.constants[t] = 1 / math.sqrt(own[0].mass)


@inline
def evaluate_tree(state: Learner, t: int, place: int, start: int, stop: int) -> None:
    """Fill in the functions of a tree's splits on a chunk. The first has this place."""
    forest, contrasts = state.forest, state.contrasts
    chunk = contrasts.basis.shape[2]
    find_contrasts(forest, contrasts, t)
    for i in range(forest.slots[t].size):
        if forest.nodes[t, i].column == LEAF:
            continue
        left, right = (i + 1) * chunk, forest.nodes[t, i + 1].end * chunk
        sides = (i * chunk - start, left - start, right - start)
        place_ramp(state, forest.nodes[t, i], contrasts.pieces)
        share_by_gate(state, t, i, contrasts.pieces, contrasts.weights, sides, start, stop)
        on_left, on_right = splat(contrasts.nodes[i].left), splat(contrasts.nodes[i].right)
        function = contrasts.basis[place, contrasts.places[place].copy]
        for row in range(0, stop - start, WIDTH):
            value = multiply(on_left, load(contrasts.weights, left + row))
            store(
                function, row, multiply_add(on_right, load(contrasts.weights, right + row), value)
            )
        place += 1


@inline
def _sum_chunk(
    contrasts: Contrasts, curvature: Floats, slopes: Floats, n_stale: int, size: int, out: Floats
) -> None:
    """Add some rows to one output's sums, where they are stale."""
    chunk = contrasts.basis.shape[2]
    starts = (0, chunk, 2 * chunk, 3 * chunk)
    for first in range(0, n_stale, 4):
        group = contrasts.stale[first : min(first + 4, n_stale)]
        for k in range(len(group)):
            function = contrasts.basis[group[k], contrasts.places[group[k]].copy]
            weighted = contrasts.weighted[k]
            out[group[k], size] += dot_rows(slopes, function)
            for row in range(0, len(curvature), WIDTH):
                store(weighted, row, multiply(load(function, row), load(curvature, row)))
        for b in range(size):
            least = b if contrasts.places[b].is_stale else size  # so that each pair comes once
            if group[0] <= least:
                function = contrasts.basis[b, contrasts.places[b].copy]
                sums = dot_four(contrasts.weighted, starts, function, len(curvature))
                for k in range(len(group)):
                    if group[k] <= least:
                        out[min(group[k], b), max(group[k], b)] += sums[k]


@inner
def sum_up(state: Learner, quadratic: Quadratic, is_afresh: bool, old: Sums, out: Sums) -> int:
    """Find the sums, where the gradient is that of the intercept alone. Return how many were stale.

    Unless afresh, only the trees that have a backup differ from `old`, and the rows are one chunk.
    """
    forest, contrasts = state.forest, state.contrasts
    size = 1
    contrasts.places[0].is_stale = is_afresh
    for t in range(spare_slot(forest)):
        for _ in range(forest.slots[t].size // 2):
            contrasts.places[size].is_stale = is_afresh or has_backup(forest, t)
            size += 1
    n_stale = 0
    for place in range(size):
        contrasts.stale[n_stale] = place
        n_stale += contrasts.places[place].is_stale
    swap_functions(contrasts, n_stale)
    for output in range(len(out)):
        for a in range(size):
            kept = splat(0.0)
            for at in range(a // WIDTH * WIDTH, size + 1, WIDTH):
                is_stale = contrasts.places[a].is_stale
                store(out[output, a], at, kept if is_stale else load(old[output, a], at))
            for k in range(0 if is_afresh else n_stale):
                out[output, a, contrasts.stale[k]] = 0.0
    length, chunk = quadratic.gradient.shape[1], contrasts.basis.shape[2]
    for start in range(0, max(length, 1), chunk):
        stop = min(start + chunk, length)
        place = 1
        for t in range(spare_slot(forest)):
            if is_afresh or has_backup(forest, t):
                evaluate_tree(state, t, place, start, stop)
            place += forest.slots[t].size // 2
        for output in range(len(out)):
            curvature = quadratic.curvature[output][start:stop]
            slopes = quadratic.gradient[output][start:stop]
            _sum_chunk(contrasts, curvature, slopes, n_stale, size, out[output])
    return n_stale


@inner
def swap_functions(contrasts: Contrasts, n_stale: int) -> None:
    """Give the stale places their other vectors. To do that again undoes `sum_up`."""
    for k in range(n_stale):
        contrasts.places[contrasts.stale[k]].copy ^= 1


@inline
def _start_four_rows(factor: Floats, sums: Floats, first: int, size: int) -> None:
    """Take what the earlier rows of R explain off four rows of the sums, in one pass over R."""
    for at in range(first // WIDTH * WIDTH, size + 1, WIDTH):
        a = b = c = d = splat(0.0)
        for j in range(first):
            shared = load(factor[j], at)
            a = multiply_add(splat(factor[j, first]), shared, a)
            b = multiply_add(splat(factor[j, first + 1]), shared, b)
            c = multiply_add(splat(factor[j, first + 2]), shared, c)
            d = multiply_add(splat(factor[j, first + 3]), shared, d)
        for i in range(first, min(first + 4, size)):
            explained = a if i == first else b if i == first + 1 else c if i == first + 2 else d
            store(factor[i], at, lanes.subtract(load(sums[i], at), explained))


@inner
def factorise(contrasts: Contrasts, sums: Floats, size: int, precision: float) -> float:
    """Find one output's R and z, and return its log marginal likelihood."""
    factor = contrasts.factor
    prior = precision / dot(contrasts.constants, contrasts.constants)
    twice = 0.0
    determinant = 1.0  # its log is taken only when it nears underflow
    for i in range(size):
        first = i // WIDTH * WIDTH
        if not i % 4:
            _start_four_rows(factor, sums, i, size)
        for at in range(first, size + 1, WIDTH):
            left = load(factor[i], at)
            for j in range(i - i % 4, i):
                left = multiply_add(splat(-factor[j, i]), load(factor[j], at), left)
            store(factor[i], at, left)
        pivot = max(prior + max(factor[i, i], 0.0), _LEAST_PIVOT * sums[i, i])
        inverse = 1 / math.sqrt(pivot)
        for at in range(first, size + 1, WIDTH):
            store(factor[i], at, multiply(splat(inverse), load(factor[i], at)))
        factor[i, i] = pivot * inverse
        twice += factor[i, size] * factor[i, size]
        determinant *= prior * inverse * inverse
        if determinant < 1e-150:
            twice += math.log(determinant)
            determinant = 1.0
        prior = precision
    return (twice + math.log(determinant)) / 2


@inline
def draw_leaves(
    forest: Forest, contrasts: Contrasts, output: int, size: int, rng: Generator
) -> None:
    """Draw the coefficients by the factor, and share the constant among the trees by its prior."""
    values, constants, noise = contrasts.values, contrasts.constants, contrasts.noise
    for i in range(size - 1, -1, -1):
        row = contrasts.factor[i]
        known = dot(row[i + 1 : size], values[i + 1 :])
        values[i] = (row[size] + rng.standard_normal() - known) / row[i]
    for t in range(len(noise)):
        noise[t] = rng.standard_normal() / math.sqrt(forest.outputs[output].precision)
    excess = (values[0] - dot(constants, noise)) / dot(constants, constants)
    place = 1
    for t in range(len(noise)):
        find_contrasts(forest, contrasts, t)
        root = forest.coefficients[t, 0, output]
        root.value = constants[t] * (noise[t] + constants[t] * excess)
        place = spread_to_leaves(forest, contrasts, t, output, values, place)


@inner
def spread_to_leaves(
    forest: Forest, contrasts: Contrasts, t: int, output: int, values: Floats, place: int
) -> int:
    """Set a tree's leaves from the values of its root and its contrasts. Return the next place."""
    own = forest.coefficients[t]
    for i in range(forest.slots[t].size):
        if forest.nodes[t, i].column != LEAF:
            above, right = own[i, output].value, forest.nodes[t, i + 1].end
            own[i + 1, output].value = above + contrasts.nodes[i].left * values[place]
            own[right, output].value = above + contrasts.nodes[i].right * values[place]
            place += 1
    return place


@inner
def gather_leaves(forest: Forest, contrasts: Contrasts, t: int, output: int) -> None:
    """Give each split of a tree the mean of its leaves, weighted by their tightness."""
    own, nodes = forest.coefficients[t], contrasts.nodes
    for i in range(forest.slots[t].size - 1, -1, -1):
        if forest.nodes[t, i].column != LEAF:
            right = forest.nodes[t, i + 1].end
            total = nodes[i + 1].mass * own[i + 1, output].value
            total += nodes[right].mass * own[right, output].value
            own[i, output].value = total / nodes[i].mass
