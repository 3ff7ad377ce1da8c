"""Trees as a learner. Hard trees are those whose splits are all steps.

Leaves on the two sides of a ramp share rows, so a tree's leaves are integrated out together. Their
precision is L L', with L lower triangular, and their linear term is L z.
"""

import math
from typing import Annotated, NamedTuple

import numpy as np
from numpy.random import Generator

from ..arrays import Floats, PaddedFit, Record, Records
from ..compiler.jit import implements, inline, inner
from ..compiler.lanes import WIDTH, add, load, multiply, multiply_add, prefetch, splat, store, total
from ..structure.forest import MAX_SPLITS, Forest, Nodes, keep_trials, spare_slot, tightness
from ..structure.gates import STEP
from ..structure.grid import MISSING_BIN, Grid, Rows
from . import interface as learner
from .contrasts import Contrasts, new_contrasts
from .gating import CHUNK, SHORT
from .interface import CANDIDATE, OWN, Quadratic
from .slide import slide_cut
from .vectors import dot_rows
from .weights import (
    Weights,
    adopt_weights,
    begin_candidate,
    chunk_starts,
    chunk_stop,
    keep_candidate,
    leaf_address,
    list_leaves,
    new_weights,
    share_out,
    share_own,
    side_of,
)

_PAIR = np.dtype([("overlap", "f8"), ("factor", "f8")])  # the sum of h w w', and the entry of L
_LEAF = np.dtype([("z", "f8"), ("inverse_diagonal", "f8")])
_LISTED = np.dtype([("address", "i8"), ("value", "f8")])


class Trees(NamedTuple):
    """A sum of trees. While tree t is detached, the gradient is that of f without it."""

    forest: Forest
    grid: Grid
    rows: Rows
    weights: Weights
    pairs: Annotated[Records, _PAIR, "leaves, leaves, sides, outputs"]  # the lower triangle
    solved: Annotated[Records, _LEAF, "leaves, sides, outputs"]
    log_marginal: Annotated[Floats, "sides"]
    listed: Annotated[Records, _LISTED, "leaves"]  # this and the rest are scratch
    profile: Annotated[Floats, "cuts"]
    contrasts: Contrasts


def new_trees(forest: Forest, grid: Grid, rows: Rows) -> Trees:
    """Allocate the state. It keeps nothing from one update to the next."""
    by_leaf = (MAX_SPLITS + 3, 2, len(forest.outputs))  # a power of 2 would crowd the cache
    return Trees(
        forest,
        grid,
        rows,
        weights=new_weights(forest, rows.values.shape[1]),
        pairs=np.zeros((MAX_SPLITS + 1, *by_leaf), _PAIR),
        solved=np.zeros(by_leaf, _LEAF),
        log_marginal=np.zeros(2),
        listed=np.zeros(MAX_SPLITS + 1, _LISTED),
        profile=np.zeros(MISSING_BIN + 1),
        contrasts=new_contrasts(forest, rows),
    )


@inline
def _leaf(state: Trees, slot: int, a: int, output: int) -> Record:
    return state.forest.coefficients[slot, state.weights.leaves[side_of(state, slot), a], output]


@inline
def _prior_precision(state: Trees, slot: int, a: int, output: int) -> float:
    leaf = state.weights.leaves[side_of(state, slot), a]
    return float(state.forest.outputs[output].precision * tightness(state.forest, slot, leaf))


@inline
def _pair(state: Trees, side: int, output: int, a: int, b: int) -> Record:
    return state.pairs[max(a, b), min(a, b), side, output]


@inline
def _can_overlap(nodes: Nodes, i: int, j: int) -> bool:
    """Say whether it is a ramp that parts two leaves."""
    fork = min(i, j)
    while nodes[fork].end <= max(i, j):
        fork = nodes[fork].parent
    return bool(nodes[fork].cut_type != STEP)


@inner
def _sum_leaf(
    state: Trees, quadratic: Quadratic, slot: int, output: int, a: int, resume: int, start: int
) -> None:
    """Sum a leaf's linear term over a chunk, and its overlaps: up to it, and from `resume` on."""
    side = side_of(state, slot)
    weights = state.weights
    own = leaf_address(weights, side, a, start)
    gradient = quadratic.gradient[output]
    curvature = quadratic.curvature[output]
    first_distinct = quadratic.first_distinct[output]
    stop = chunk_stop(weights, start)
    linear = square = splat(0.0)
    for row in range(start, stop, WIDTH):
        if weights.length > SHORT:
            prefetch(gradient, row + CHUNK)
        weight = load(weights.pool, own + row)
        product = multiply(weight, load(curvature, max(row, first_distinct)))
        square = multiply_add(product, weight, square)
        linear = multiply_add(weight, load(gradient, row), linear)
    leaf = _leaf(state, slot, a, output)
    leaf.linear = total(linear) + (leaf.linear if start else 0.0)
    pair = state.pairs[a, a, side, output]
    pair.overlap = total(square) + (pair.overlap if start else 0.0)
    leaves = weights.leaves[side]
    for b in range(weights.n_leaves[side]):
        if a <= b < resume:
            continue
        pair = _pair(state, side, output, a, b)
        pair.overlap = pair.overlap if start else 0.0
        if _can_overlap(state.forest.nodes[slot], leaves[a], leaves[b]):
            other = leaf_address(weights, side, b, start)
            sums = splat(0.0)
            for row in range(start, stop, WIDTH):
                if weights.length > SHORT:
                    prefetch(weights.pool, other + row + CHUNK)
                product = multiply(load(weights.pool, own + row), load(weights.pool, other + row))
                sums = multiply_add(product, load(curvature, max(row, first_distinct)), sums)
            pair.overlap += total(sums)


@inner
def _factorise(state: Trees, slot: int) -> None:
    """Find L, z and the log marginal likelihood."""
    side = side_of(state, slot)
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
    state: Trees,
    slot: int,
    trial: bool,
    sign: float,
    quadratic: Quadratic | None,
    out: PaddedFit,
    start: int,
) -> None:
    """Add a tree's values or trial values to a chunk of `out`, times a sign and any curvature."""
    side = side_of(state, slot)
    weights = state.weights
    n_leaves = weights.n_leaves[side]
    listed = state.listed
    for output in range(len(out)):
        for a in range(n_leaves):
            leaf = _leaf(state, slot, a, output)
            listed[a].address = leaf_address(weights, side, a, start)
            listed[a].value = sign * (leaf.trial if trial else leaf.value)
            listed[a].value -= listed[0].value if a else 0.0  # the weights add up to 1
        target = out[output]
        for row in range(start, chunk_stop(weights, start), WIDTH):
            fit = splat(listed[0].value)
            for a in range(1, n_leaves):
                weight = load(weights.pool, listed[a].address + row)
                fit = multiply_add(weight, splat(listed[a].value), fit)
            if quadratic is not None:
                at = max(row, quadratic.first_distinct[output])
                fit = multiply(fit, load(quadratic.curvature[output], at))
            store(target, row, add(load(target, row), fit))


@implements(learner.add_fit, Trees)
def _add_fit(state: Trees, out: PaddedFit) -> None:
    for t in range(spare_slot(state.forest)):
        list_leaves(state, t)
        for start in chunk_starts(state.weights):
            share_own(state, t, start)
            _add_tree(state, t, False, 1.0, None, out, start)


@implements(learner.detach, Trees)
def _detach(state: Trees, quadratic: Quadratic, t: int) -> None:
    list_leaves(state, t)
    n_leaves = state.weights.n_leaves[OWN]
    for start in chunk_starts(state.weights):
        share_own(state, t, start)
        _add_tree(state, t, False, 1.0, quadratic, quadratic.gradient, start)
        for output in range(len(state.forest.outputs)):
            for a in range(n_leaves):
                _sum_leaf(state, quadratic, t, output, a, n_leaves, start)
    _factorise(state, t)


@inner
def _score(state: Trees, slot: int, output: int, a: int, trial: bool) -> float:
    """Return an entry of L' values - z, which is standard normal under the conditional."""
    side = side_of(state, slot)
    own = state.solved[a, side, output]
    score = -own.z
    for b in range(a, state.weights.n_leaves[side]):
        leaf = _leaf(state, slot, b, output)
        entry = state.pairs[b, a, side, output].factor if b > a else 1 / own.inverse_diagonal
        score += entry * (leaf.trial if trial else leaf.value)
    return float(score)


@implements(learner.note_scores, Trees)
def _note_scores(state: Trees, t: int) -> None:
    for output in range(len(state.forest.outputs)):
        for a in range(state.weights.n_leaves[OWN]):
            _leaf(state, t, a, output).score = _score(state, t, output, a, False)


@inline
def _carry_over(state: Trees, t: int, output: int, first: int, old_last: int) -> None:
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
def _take_from_last(state: Trees, output: int, first: int, last: int) -> None:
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


@implements(learner.measure, Trees)
def _measure(state: Trees, quadratic: Quadratic, t: int, node: int) -> float:
    forest = state.forest
    spare = spare_slot(forest)
    unused = begin_candidate(state, t, node)
    first = 0
    while state.weights.leaves[OWN, first] < node:
        first += 1
    last = first + (forest.nodes[spare, node].end - node) // 2
    for output in range(len(forest.outputs)):
        _carry_over(state, t, output, first, first + (forest.nodes[t, node].end - node) // 2)
    for start in chunk_starts(state.weights):
        share_out(state, spare, side_of(state, spare), node, unused, start)
        for output in range(len(forest.outputs)):
            for a in range(first, last):
                _sum_leaf(state, quadratic, spare, output, a, last, start)
    for output in range(len(forest.outputs)):
        _take_from_last(state, output, first, last)
    _factorise(state, spare)
    return float(state.log_marginal[CANDIDATE] - state.log_marginal[OWN])


@implements(learner.remeasure, Trees)
def _remeasure(state: Trees, quadratic: Quadratic, t: int) -> float:
    keep_candidate(state)
    for slot in (t, spare_slot(state.forest)):
        side = side_of(state, slot)
        for output in range(len(state.forest.outputs)):
            for a in range(state.weights.n_leaves[side]):
                weights = state.weights.pool[leaf_address(state.weights, side, a, 0) :]
                linear = dot_rows(quadratic.gradient[output], weights)
                _leaf(state, slot, a, output).linear = linear
        _factorise(state, slot)
    return float(state.log_marginal[CANDIDATE] - state.log_marginal[OWN])


@implements(learner.suggest, Trees)
def _suggest(state: Trees, t: int, slot: int, correlation: float, rng: Generator) -> None:
    side = side_of(state, slot)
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


implements(learner.slide, Trees)(slide_cut)


@implements(learner.log_weight, Trees)
def _log_weight(state: Trees, t: int, slot: int) -> float:
    side = side_of(state, slot)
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


@implements(learner.add_change, Trees)
def _add_change(state: Trees, t: int, out: PaddedFit) -> None:
    keep_candidate(state)
    for start in chunk_starts(state.weights):
        _add_tree(state, spare_slot(state.forest), True, 1.0, None, out, start)
        _add_tree(state, t, False, -1.0, None, out, start)


@implements(learner.adopt, Trees)
def _adopt(state: Trees, t: int) -> None:
    adopt_weights(state)
    state.log_marginal[OWN] = state.log_marginal[CANDIDATE]
    for output in range(len(state.forest.outputs)):
        for a in range(state.weights.n_leaves[OWN]):
            state.solved[a, OWN, output] = state.solved[a, CANDIDATE, output]
            for b in range(a + 1):
                state.pairs[a, b, OWN, output] = state.pairs[a, b, CANDIDATE, output]


@implements(learner.attach, Trees)
def _attach(state: Trees, quadratic: Quadratic, t: int, keep_trial: bool) -> None:
    if keep_trial:
        keep_trials(state.forest, t)
    for start in chunk_starts(state.weights):
        _add_tree(state, t, False, -1.0, quadratic, quadratic.gradient, start)
