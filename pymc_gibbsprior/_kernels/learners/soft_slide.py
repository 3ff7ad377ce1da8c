"""What the slide needs of a soft tree. Only its steps slide."""

from ..compiler.lanes import WIDTH, between, bits, load, lowest_bit
from ..structure.forest import spare_slot
from .interface import CANDIDATE, OWN, Learner, Quadratic
from .weights import first_unused, share_out_in_full, side_of, weigh_own


def add_crossings(
    state: Learner, quadratic: Quadratic, t: int, i: int, first: int, last: int
) -> None:
    """Do for a soft tree what `slide.add_crossings` does."""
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


def follow_cut(state: Learner, t: int, i: int, first_bin: int, last_bin: int) -> None:
    """Do for a soft tree what `slide.follow_cut` does."""
    weigh_own(state, t)
