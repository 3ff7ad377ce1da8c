"""The slide: slice sampling of one hard cut in a tree, given the leaves' trial values.

A cut with a tall step has a narrow, jagged posterior, which a random walk crosses slowly. This
weighs all the cuts in a window at once, from the few rows that lie in it.
"""

import math

from numpy.random import Generator

from ..arrays import Floats
from ..compiler.jit import inline, inner
from ..compiler.lanes import WIDTH, between, bits, load, lowest_bit
from ..moves.sites import SPLITS, pick_site
from ..structure.chance import accepts, pick
from ..structure.forest import has_cut, index, spare_slot
from ..structure.gates import STEP
from ..structure.grid import cut_bin
from .interface import CANDIDATE, OWN, Learner, Quadratic
from .weights import first_unused, share_out_in_full, side_of, weigh_own


@inner
def _fill_profile(
    state: Learner, quadratic: Quadratic, t: int, i: int, first: int, last: int
) -> None:
    """Find the log-likelihood of the cuts `first` to `last` of split i, up to a constant."""
    for cut in range(first, last + 1):
        state.profile[cut] = 0.0
    forest = state.forest
    weights = state.weights
    node = forest.nodes[t, i]
    right_child = forest.nodes[t, i + 1].end
    unused = first_unused(state, t)
    for child in (i + 1, right_child):  # as if all rows went both ways
        weights.vector_of[CANDIDATE, child] = weights.vector_of[OWN, i]
        share_out_in_full(state, t, side_of(state, spare_slot(forest)), child, unused)
        unused += forest.nodes[t, child].end - child - 1
    reaches = weights.pool[weights.vector_of[OWN, i] * weights.length :]
    bins = state.rows.bins[state.grid.columns[node.column].row]
    for start in range(0, len(bins), WIDTH):
        rows = bits(between(load(bins, start), first + 1, last))
        while rows:
            row = start + lowest_bit(rows)
            rows &= rows - 1
            for output in range(len(forest.outputs) if reaches[row] else 0):
                left = right = rest = 0.0
                for a in range(weights.n_leaves[OWN]):
                    leaf = weights.leaves[OWN, a]
                    value = forest.coefficients[t, leaf, output].trial
                    side = CANDIDATE if i < leaf < node.end else OWN
                    part = (
                        value * weights.pool[weights.vector_of[side, leaf] * weights.length + row]
                    )
                    if side == OWN:
                        rest += part
                    elif leaf < right_child:
                        left += part
                    else:
                        right += part
                slope = quadratic.gradient[output, row]
                slope -= quadratic.curvature[output, row] * (rest + (left + right) / 2)
                state.profile[bins[row]] += (left - right) * slope
    for cut in range(first, last):
        state.profile[cut + 1] += state.profile[cut]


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
    weigh_own(state, t)
    return True
