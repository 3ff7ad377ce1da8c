"""SLIDE: a slice-sampling step on one cut of a tree, given the leaves' trial values.

A cut with a tall step has a narrow, jagged posterior, which a random walk crosses slowly. This
weighs all the cuts in a window at once, from the few rows that lie in it.
"""

import math

from numpy.random import Generator

from .forest import has_cut, index, spare_slot
from .jit import Array, spliced
from .lanes import WIDTH, between, bits, both, load, lowest_bit, splat, store, where
from .learner import Learner, Quadratic
from .moves import pick_split
from .routing import route
from .rules import cut_bin, pick


@spliced
def _fill_profile(
    state: Learner, quadratic: Quadratic, t: int, i: int, first: int, last: int
) -> None:
    """Find the log-likelihood of the cuts `first` to `last` of split i, up to a constant.

    The spare row of `leaf_of` is left with the leaf that each row would have on the other side.
    """
    forest, profile = state.forest, state.profile
    node, right = forest.nodes[t, i], forest.nodes[t, i + 1].end
    own, other = state.leaf_of[t], state.leaf_of[spare_slot(forest)]
    for row in range(0, len(own), WIDTH):
        is_left = between(load(own, row), i, right - 1)
        store(other, row, where(is_left, splat(right), splat(i + 1)))
    route(state, t, i + 1, node.end, other)
    for cut in range(first, last + 1):
        profile[cut] = 0.0
    bins = state.rows.bins[state.grid.columns[node.column].row]
    for output in range(len(forest.outputs)):
        gradient, curvature = quadratic.gradient[output], quadratic.curvature[output]
        for start in range(0, len(own), WIDTH):
            below = between(load(own, start), i, node.end - 1)
            rows = bits(both(below, between(load(bins, start), first + 1, last)))
            while rows:
                row, rows = start + lowest_bit(rows), rows & (rows - 1)
                a = forest.coefficients[t, min(own[row], other[row]), output].trial
                b = forest.coefficients[t, max(own[row], other[row]), output].trial
                profile[bins[row]] += (a - b) * (gradient[row] - curvature[row] * (a + b) / 2)
    for cut in range(first, last):
        profile[cut + 1] += profile[cut]


@spliced
def _draw_from_slice(profile: Array, first: int, last: int, now: int, rng: Generator) -> int:
    level, count = profile[now] - rng.standard_exponential(), 0
    for cut in range(first, last + 1):
        count += profile[cut] >= level
    passed, chosen = pick(count, rng), first
    for cut in range(first, last):
        passed -= profile[cut] >= level
        chosen += passed >= 0
    return chosen if count else now


def slide_cut(state: Learner, quadratic: Quadratic, t: int, rng: Generator) -> bool:
    """Move a random split of detached tree t, and say whether its cut changed bins."""
    forest, own, i = state.forest, state.leaf_of[t], pick_split(state.forest, t, rng)
    node = forest.nodes[t, i]
    if not has_cut(node):
        return False
    column = state.grid.columns[node.column]
    # With more rows, a cut is held more tightly, and each bin takes longer to read.
    window = min(max(int(256 / math.sqrt(len(own) + 1)) + 1, 4), 16)
    now, position = cut_bin(column, node), node.position
    first = now - pick(window, rng)
    first, last = max(first, 0), min(first + window, column.n_points) - 1
    if first == last:
        return False
    _fill_profile(state, quadratic, t, i, first, last)
    cut = _draw_from_slice(state.profile, first, last, now, rng)
    if cut == now:
        return False
    node.position = (cut + rng.random()) / column.n_points
    size, log_prior = forest.slots[t].size, forest.slots[t].log_prior
    log_ratio = index(forest, t, size) - log_prior if size > 3 else 0.0  # cuts limit each other
    if cut_bin(column, node) != cut or (log_ratio < 0 and log_ratio < -rng.standard_exponential()):
        node.position, forest.slots[t].log_prior = position, log_prior
        return False
    other, bins = state.leaf_of[spare_slot(forest)], state.rows.bins[column.row]
    for row in range(0, len(own), WIDTH):
        at, crossed = load(own, row), between(load(bins, row), min(cut, now) + 1, max(cut, now))
        store(own, row, where(both(crossed, between(at, i, node.end - 1)), load(other, row), at))
    return True
