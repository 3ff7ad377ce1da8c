"""Soft trees as a learner.

Leaves on the two sides of a ramp share rows, so a tree's leaves are integrated out together. Their
precision is L L', with L lower triangular, and their linear term is L z.
"""

import math
from typing import Annotated, NamedTuple

import numpy as np
from numpy.random import Generator

from ..arrays import Floats, PaddedFit, PaddedRows, Record, Records
from ..compiler.jit import implements, inline, inner
from ..compiler.lanes import WIDTH, add, load, multiply, splat, store, total
from ..structure.forest import MAX_SPLITS, Forest, Nodes, keep_trials, spare_slot, tightness
from ..structure.gates import STEP
from ..structure.grid import MISSING_BIN, Grid, Rows
from . import interface as learner
from . import slide, soft_slide
from .interface import Quadratic
from .vectors import dot_rows
from .weights import (
    CANDIDATE,
    OWN,
    Weights,
    adopt_weights,
    leaf_vector,
    new_weights,
    weigh_candidate,
    weigh_own,
)

_PAIR = np.dtype([("overlap", "f8"), ("factor", "f8")])  # the sum of h w w', and the entry of L
_LEAF = np.dtype([("z", "f8"), ("inverse_diagonal", "f8")])


class SoftTrees(NamedTuple):
    """A sum of soft trees. While tree t is detached, the gradient is that of f without it."""

    forest: Forest
    grid: Grid
    rows: Rows
    weights: Weights
    pairs: Annotated[Records, _PAIR, "leaves, leaves, sides, outputs"]  # the lower triangle
    solved: Annotated[Records, _LEAF, "leaves, sides, outputs"]
    log_marginal: Annotated[Floats, "sides"]
    values: Annotated[Floats, "leaves"]  # scratch
    profile: Annotated[Floats, "cuts"]  # scratch


def new_soft_trees(forest: Forest, grid: Grid, rows: Rows) -> SoftTrees:
    """Allocate the state. It keeps nothing from one update to the next."""
    by_leaf = (MAX_SPLITS + 1, 2, len(forest.outputs))
    return SoftTrees(
        forest,
        grid,
        rows,
        weights=new_weights(forest, rows.values.shape[1]),
        pairs=np.zeros((MAX_SPLITS + 1, *by_leaf), _PAIR),
        solved=np.zeros(by_leaf, _LEAF),
        log_marginal=np.zeros(2),
        values=np.zeros(MAX_SPLITS + 1),
        profile=np.zeros(MISSING_BIN + 1),
    )


@inline
def _side(state: SoftTrees, slot: int) -> int:
    return CANDIDATE if slot == spare_slot(state.forest) else OWN


@inline
def _leaf(state: SoftTrees, slot: int, a: int, output: int) -> Record:
    return state.forest.coefficients[slot, state.weights.leaves[_side(state, slot), a], output]


@inline
def _prior_precision(state: SoftTrees, slot: int, a: int, output: int) -> float:
    leaf = state.weights.leaves[_side(state, slot), a]
    return float(state.forest.outputs[output].precision * tightness(state.forest, slot, leaf))


@inline
def _pair(state: SoftTrees, side: int, output: int, a: int, b: int) -> Record:
    return state.pairs[max(a, b), min(a, b), side, output]


@inline
def _can_overlap(nodes: Nodes, i: int, j: int) -> bool:
    """Say whether it is a ramp that parts two leaves."""
    fork = min(i, j)
    while nodes[fork].end <= max(i, j):
        fork = nodes[fork].parent
    return bool(nodes[fork].cut_type != STEP)


@inline
def _overlap(quadratic: Quadratic, output: int, one: PaddedRows, other: PaddedRows) -> float:
    curvature = quadratic.curvature[output]
    first_distinct = quadratic.first_distinct[output]
    sums = splat(0.0)
    for row in range(0, len(one), WIDTH):
        product = multiply(load(one, row), load(other, row))
        sums = add(sums, multiply(product, load(curvature, max(row, first_distinct))))
    return float(total(sums))


@inner
def _sum_leaf(
    state: SoftTrees, quadratic: Quadratic, slot: int, output: int, a: int, resume: int
) -> None:
    """Find a leaf's linear term, and its overlaps: with those up to it, and from `resume` on."""
    side = _side(state, slot)
    weights = state.weights
    own = weights.pool[leaf_vector(weights, side, a)]
    gradient = quadratic.gradient[output]
    curvature = quadratic.curvature[output]
    first_distinct = quadratic.first_distinct[output]
    linear = square = splat(0.0)
    for row in range(0, len(own), WIDTH):
        weight = load(own, row)
        product = multiply(weight, load(curvature, max(row, first_distinct)))
        square = add(square, multiply(product, weight))
        linear = add(linear, multiply(weight, load(gradient, row)))
    _leaf(state, slot, a, output).linear = total(linear)
    state.pairs[a, a, side, output].overlap = total(square)
    leaves = weights.leaves[side]
    for b in range(weights.n_leaves[side]):
        if a <= b < resume:
            continue
        overlap = 0.0
        if _can_overlap(state.forest.nodes[slot], leaves[a], leaves[b]):
            overlap = _overlap(quadratic, output, own, weights.pool[leaf_vector(weights, side, b)])
        _pair(state, side, output, a, b).overlap = overlap


@inner
def _factorise(state: SoftTrees, slot: int) -> None:
    """Find L, z and the log marginal likelihood."""
    side = _side(state, slot)
    pairs = state.pairs
    twice = 0.0
    determinant = 1.0  # its log is taken only when it nears underflow
    for output in range(len(state.forest.outputs)):
        for a in range(state.weights.n_leaves[side]):
            prior = _prior_precision(state, slot, a, output)
            unexplained = pairs[a, a, side, output].overlap
            linear = _leaf(state, slot, a, output).linear
            for b in range(a):
                entry = pairs[a, b, side, output].overlap
                for c in range(b):
                    entry -= pairs[a, c, side, output].factor * pairs[b, c, side, output].factor
                entry *= state.solved[b, side, output].inverse_diagonal
                pairs[a, b, side, output].factor = entry
                unexplained -= entry * entry
                linear -= entry * state.solved[b, side, output].z
            variance = 1 / (prior + max(unexplained, 0.0))
            own = state.solved[a, side, output]
            own.inverse_diagonal = math.sqrt(variance)
            own.z = linear * own.inverse_diagonal
            twice += own.z * own.z
            determinant *= prior * variance
            if determinant < 1e-150:
                twice += math.log(determinant)
                determinant = 1.0
    state.log_marginal[side] = 0.5 * (twice + math.log(determinant))


@inner
def _add_tree(
    state: SoftTrees,
    slot: int,
    trial: bool,
    sign: float,
    quadratic: Quadratic | None,
    out: PaddedFit,
) -> None:
    """Add a tree's values or trial values to `out`, times a sign and any curvature."""
    side = _side(state, slot)
    n_leaves = state.weights.n_leaves[side]
    values = state.values
    for output in range(len(out)):
        for a in range(n_leaves):
            leaf = _leaf(state, slot, a, output)
            values[a] = sign * (leaf.trial if trial else leaf.value)
        target = out[output]
        for row in range(0, len(target), WIDTH):
            fit = splat(values[0])  # the weights add up to 1
            for a in range(1, n_leaves):
                weight = load(state.weights.pool[leaf_vector(state.weights, side, a)], row)
                fit = add(fit, multiply(weight, splat(values[a] - values[0])))
            if quadratic is not None:
                at = max(row, quadratic.first_distinct[output])
                fit = multiply(fit, load(quadratic.curvature[output], at))
            store(target, row, add(load(target, row), fit))


@implements(learner.rebuild, SoftTrees)
def _rebuild(state: SoftTrees) -> None:
    pass


@implements(learner.add_fit, SoftTrees)
def _add_fit(state: SoftTrees, out: PaddedFit) -> None:
    for t in range(spare_slot(state.forest)):
        weigh_own(state, t)
        _add_tree(state, t, False, 1.0, None, out)


@implements(learner.detach, SoftTrees)
def _detach(state: SoftTrees, quadratic: Quadratic, t: int) -> None:
    weigh_own(state, t)
    _add_tree(state, t, False, 1.0, quadratic, quadratic.gradient)
    n_leaves = state.weights.n_leaves[OWN]
    for output in range(len(state.forest.outputs)):
        for a in range(n_leaves):
            _sum_leaf(state, quadratic, t, output, a, n_leaves)
    _factorise(state, t)


@inner
def _score(state: SoftTrees, slot: int, output: int, a: int, trial: bool) -> float:
    """Return an entry of L' values - z, which is standard normal under the conditional."""
    side = _side(state, slot)
    own = state.solved[a, side, output]
    score = -own.z
    for b in range(a, state.weights.n_leaves[side]):
        leaf = _leaf(state, slot, b, output)
        entry = state.pairs[b, a, side, output].factor if b > a else 1 / own.inverse_diagonal
        score += entry * (leaf.trial if trial else leaf.value)
    return float(score)


@implements(learner.note_scores, SoftTrees)
def _note_scores(state: SoftTrees, t: int) -> None:
    for output in range(len(state.forest.outputs)):
        for a in range(state.weights.n_leaves[OWN]):
            _leaf(state, t, a, output).score = _score(state, t, output, a, False)


@inline
def _carry_over(state: SoftTrees, t: int, output: int, first: int, old_last: int) -> None:
    """Give the candidate the sums of tree t, with the leaves `first` to `old_last` as one.

    That one takes the place of the last new leaf.
    """
    n_old = state.weights.n_leaves[OWN]
    growth = state.weights.n_leaves[CANDIDATE] - n_old
    last = old_last + growth
    for b in range(n_old + growth):
        _pair(state, CANDIDATE, output, last, b).overlap = 0.0
    linear = 0.0
    for a in range(n_old):
        is_inside = first <= a <= old_last
        new_a = a if a < first else max(a, old_last) + growth
        linear += _leaf(state, t, a, output).linear if is_inside else 0.0
        for b in range(a + 1):
            new_b = b if b < first else max(b, old_last) + growth
            overlap = state.pairs[a, b, OWN, output].overlap
            pair = state.pairs[new_a, new_b, CANDIDATE, output]
            if new_a != last and new_b != last:
                pair.overlap = overlap
            else:
                pair.overlap += 2 * overlap if new_a == new_b and a != b else overlap
    _leaf(state, spare_slot(state.forest), last, output).linear = linear


@inline
def _take_from_last(state: SoftTrees, output: int, first: int, last: int) -> None:
    """Turn the sums of all the new leaves together into those of the last one."""
    spare = spare_slot(state.forest)
    corner = state.pairs[last, last, CANDIDATE, output]
    for a in range(first, last):
        _leaf(state, spare, last, output).linear -= _leaf(state, spare, a, output).linear
        for b in range(state.weights.n_leaves[CANDIDATE]):
            overlap = _pair(state, CANDIDATE, output, a, b).overlap
            if first <= b <= last:
                corner.overlap -= 2 * overlap if b == last else overlap
            else:
                _pair(state, CANDIDATE, output, last, b).overlap -= overlap


@implements(learner.measure, SoftTrees)
def _measure(state: SoftTrees, quadratic: Quadratic, t: int, node: int) -> float:
    forest = state.forest
    spare = spare_slot(forest)
    weigh_candidate(state, t, node)
    first = 0
    while state.weights.leaves[OWN, first] < node:
        first += 1
    last = first + (forest.nodes[spare, node].end - node) // 2
    for output in range(len(forest.outputs)):
        _carry_over(state, t, output, first, first + (forest.nodes[t, node].end - node) // 2)
        for a in range(first, last):
            _sum_leaf(state, quadratic, spare, output, a, last)
        _take_from_last(state, output, first, last)
    _factorise(state, spare)
    return float(state.log_marginal[CANDIDATE] - state.log_marginal[OWN])


@implements(learner.remeasure, SoftTrees)
def _remeasure(state: SoftTrees, quadratic: Quadratic, t: int) -> float:
    for slot in (t, spare_slot(state.forest)):
        side = _side(state, slot)
        for output in range(len(state.forest.outputs)):
            for a in range(state.weights.n_leaves[side]):
                linear = dot_rows(
                    quadratic.gradient[output],
                    state.weights.pool[leaf_vector(state.weights, side, a)],
                )
                _leaf(state, slot, a, output).linear = linear
        _factorise(state, slot)
    return float(state.log_marginal[CANDIDATE] - state.log_marginal[OWN])


@implements(learner.suggest, SoftTrees)
def _suggest(state: SoftTrees, t: int, slot: int, correlation: float, rng: Generator) -> None:
    side = _side(state, slot)
    n_leaves = state.weights.n_leaves[side]
    for output in range(len(state.forest.outputs)):
        for a in range(n_leaves - 1, -1, -1):
            leaf = _leaf(state, slot, a, output)
            score = rng.standard_normal()
            if correlation and not math.isnan(leaf.score):
                score *= math.sqrt(1 - correlation * correlation)
                score += correlation * leaf.score
            own = state.solved[a, side, output]
            rest = own.z + score
            for b in range(a + 1, n_leaves):
                rest -= state.pairs[b, a, side, output].factor * _leaf(state, slot, b, output).trial
            leaf.trial = rest * own.inverse_diagonal


implements(learner.slide, SoftTrees)(slide.slide_cut)
implements(slide.add_crossings, SoftTrees)(soft_slide.add_crossings)
implements(slide.follow_cut, SoftTrees)(soft_slide.follow_cut)


@implements(learner.log_weight, SoftTrees)
def _log_weight(state: SoftTrees, t: int, slot: int) -> float:
    side = _side(state, slot)
    twice = 0.0
    for output in range(len(state.forest.outputs)):
        for a in range(state.weights.n_leaves[side]):
            prior = _prior_precision(state, slot, a, output)
            leaf = _leaf(state, slot, a, output)
            value = leaf.value if slot == t else leaf.trial
            variance = state.solved[a, side, output].inverse_diagonal ** 2
            twice += math.log(prior * variance) - prior * value * value
            twice += _score(state, slot, output, a, slot != t) ** 2
    return 0.5 * twice


@implements(learner.add_change, SoftTrees)
def _add_change(state: SoftTrees, t: int, out: PaddedFit) -> None:
    _add_tree(state, spare_slot(state.forest), True, 1.0, None, out)
    _add_tree(state, t, False, -1.0, None, out)


@implements(learner.adopt, SoftTrees)
def _adopt(state: SoftTrees, t: int) -> None:
    adopt_weights(state.weights)
    state.log_marginal[OWN] = state.log_marginal[CANDIDATE]
    for output in range(len(state.forest.outputs)):
        for a in range(state.weights.n_leaves[OWN]):
            state.solved[a, OWN, output] = state.solved[a, CANDIDATE, output]
            for b in range(a + 1):
                state.pairs[a, b, OWN, output] = state.pairs[a, b, CANDIDATE, output]


@implements(learner.attach, SoftTrees)
def _attach(state: SoftTrees, quadratic: Quadratic, t: int, keep_trial: bool) -> None:
    if keep_trial:
        keep_trials(state.forest, t)
    _add_tree(state, t, False, -1.0, quadratic, quadratic.gradient)
