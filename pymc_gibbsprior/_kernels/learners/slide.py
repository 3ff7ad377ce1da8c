"""The slide: a slice-sampling step on one cut of a tree, given the leaves' trial values.

A cut with a tall step has a narrow, jagged posterior, which a random walk crosses slowly. This
weighs all the cuts in a window at once, from the few rows that lie in it.
"""

import math

from numpy.random import Generator

from ..arrays import Floats
from ..compiler.jit import dispatched, inline
from ..compiler.lanes import WIDTH, between, bits, both, load, lowest_bit, splat, store, where
from ..moves.sites import SPLITS, pick_site
from ..structure.chance import accepts, pick
from ..structure.forest import has_cut, index, spare_slot
from ..structure.gates import STEP
from ..structure.grid import cut_bin
from .interface import Learner, Quadratic
from .routing import route


@inline
def _route_to_other_side(state: Learner, t: int, i: int) -> None:
    """Fill the spare row of `leaf_of` with the leaf that each row would have across split i."""
    nodes = state.forest.nodes[t]
    right = nodes[i + 1].end
    own = state.leaf_of[t]
    other = state.leaf_of[spare_slot(state.forest)]
    for row in range(0, len(own), WIDTH):
        is_left = between(load(own, row), i, right - 1)
        store(other, row, where(is_left, splat(right), splat(i + 1)))
    route(state, t, i + 1, nodes[i].end, other)


@dispatched
def add_crossings(
    state: Learner, quadratic: Quadratic, t: int, i: int, first: int, last: int
) -> None:
    """Add to the profile what each bin after `first`, up to `last`, gains by going left at i."""
    _route_to_other_side(state, t, i)
    forest = state.forest
    profile = state.profile
    node = forest.nodes[t, i]
    own = state.leaf_of[t]
    other = state.leaf_of[spare_slot(forest)]
    bins = state.rows.bins[state.grid.columns[node.column].row]
    for output in range(len(forest.outputs)):
        gradient = quadratic.gradient[output]
        curvature = quadratic.curvature[output]
        for start in range(0, len(own), WIDTH):
            below = between(load(own, start), i, node.end - 1)
            rows = bits(both(below, between(load(bins, start), first + 1, last)))
            while rows:
                row = start + lowest_bit(rows)
                rows &= rows - 1
                left = forest.coefficients[t, min(own[row], other[row]), output].trial
                right = forest.coefficients[t, max(own[row], other[row]), output].trial
                slope = gradient[row] - curvature[row] * (left + right) / 2
                profile[bins[row]] += (left - right) * slope


@inline
def _fill_profile(
    state: Learner, quadratic: Quadratic, t: int, i: int, first: int, last: int
) -> None:
    """Find the log-likelihood of the cuts `first` to `last` of split i, up to a constant."""
    profile = state.profile
    for cut in range(first, last + 1):
        profile[cut] = 0.0
    add_crossings(state, quadratic, t, i, first, last)
    for cut in range(first, last):
        profile[cut + 1] += profile[cut]


@inline
def _draw_from_slice(profile: Floats, first: int, last: int, now: int, rng: Generator) -> int:
    height = profile[now] - rng.standard_exponential()
    count = 0
    for cut in range(first, last + 1):
        count += profile[cut] >= height
    to_pass = pick(count, rng)
    chosen = first
    for cut in range(first, last):
        to_pass -= profile[cut] >= height
        chosen += to_pass >= 0
    return chosen if count else now


@dispatched
def follow_cut(state: Learner, t: int, i: int, first_bin: int, last_bin: int) -> None:
    """Move the rows of the bins that the cut of split i has crossed."""
    node = state.forest.nodes[t, i]
    own = state.leaf_of[t]
    other = state.leaf_of[spare_slot(state.forest)]
    bins = state.rows.bins[state.grid.columns[node.column].row]
    for row in range(0, len(own), WIDTH):
        at = load(own, row)
        crossed = both(between(load(bins, row), first_bin, last_bin), between(at, i, node.end - 1))
        store(own, row, where(crossed, load(other, row), at))


def slide_cut(state: Learner, quadratic: Quadratic, t: int, rng: Generator) -> bool:
    """Move a random split of detached tree t, and say whether its cut changed bins."""
    forest = state.forest
    i = pick_site(forest, t, SPLITS, rng)
    node = forest.nodes[t, i]
    if not has_cut(node) or node.cut_type != STEP:
        return False
    column = state.grid.columns[node.column]
    # With more rows, a cut is held more tightly, and each bin takes longer to read.
    window = min(max(int(256 / math.sqrt(state.rows.bins.shape[1] + 1)) + 1, 4), 16)
    now = cut_bin(column, node)
    start = now - pick(window, rng)
    first = max(start, 0)
    last = min(start + window, column.n_points) - 1
    if first == last:
        return False
    _fill_profile(state, quadratic, t, i, first, last)
    cut = _draw_from_slice(state.profile, first, last, now, rng)
    if cut == now:
        return False
    old_position = node.position
    old_log_prior = forest.slots[t].log_prior
    node.position = (cut + rng.random()) / column.n_points
    size = forest.slots[t].size
    log_ratio = index(forest, t, size) - old_log_prior if size > 3 else 0.0  # cuts limit each other
    if cut_bin(column, node) != cut or not accepts(log_ratio, rng):
        node.position = old_position
        forest.slots[t].log_prior = old_log_prior
        return False
    follow_cut(state, t, i, min(cut, now) + 1, max(cut, now))
    return True
