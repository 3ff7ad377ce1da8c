"""Regression trees as a learner."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from . import learner
from .forest import MAX_SPLITS, Forest, spare_slot
from .gates import LEAF
from .jit import Array, implements, inline, inner
from .lanes import WIDTH, add, at_most, equal, load, multiply, padded, splat, store, total, where
from .learner import Quadratic
from .routing import route
from .rules import MISSING_BIN, Grid, Rows
from .slide import slide_cut

_BLOCK = 32 * WIDTH  # rows that stay in the cache while each leaf takes its turn
_ROUNDING = 1e-10
_MEMORY = -0.8  # the correlation of a leaf's score with its next


class Trees(NamedTuple):
    """A sum of trees. While tree t is detached, the gradient is that of f without it."""

    forest: Forest
    grid: Grid
    rows: Rows
    leaf_of: Array  # (m + 1, padded N) uint8, the leaf that each row falls in
    alike: Array  # (outputs,) earlier vectors of the curvature equal the one at this row
    listed: Array  # scratch: one tree's leaves and their values
    profile: Array  # scratch: a number for each cut of a column


def new_trees(forest: Forest, grid: Grid, rows: Rows) -> Trees:
    """Allocate the state, which is stale until `learner.rebuild` has run."""
    n = padded(len(rows.values))
    return Trees(
        forest,
        grid,
        rows,
        leaf_of=np.zeros((len(forest.slots), n), np.uint8),
        alike=np.zeros(len(forest.outputs), np.int64),
        listed=np.zeros(MAX_SPLITS + 1, [("leaf", "i8"), ("value", "f8")]),
        profile=np.zeros(MISSING_BIN + 1),
    )


@inner
def _sum_leaves(state: Trees, quadratic: Quadratic, slot: int, first: int, stop: int) -> None:
    """Sum the gradient and the curvature in each leaf of a run of nodes."""
    forest, leaf_of = state.forest, state.leaf_of[slot]
    for output in range(len(forest.outputs)):
        gradient, curvature = quadratic.gradient[output], quadratic.curvature[output]
        alike = state.alike[output]
        for start in range(0, max(len(leaf_of), 1), _BLOCK):
            for i in range(first, stop):
                if forest.nodes[slot, i].column != LEAF:
                    continue
                linear = precision = splat(0.0)
                for row in range(start, min(start + _BLOCK, len(leaf_of)), WIDTH):
                    inside, weight = (
                        equal(load(leaf_of, row), splat(i)),
                        load(curvature, max(row, alike)),
                    )
                    linear = where(inside, add(linear, load(gradient, row)), linear)
                    precision = where(inside, add(precision, weight), precision)
                sums = forest.coefficients[slot, i, output]
                sums.linear = total(linear) + (sums.linear if start else 0.0)
                sums.precision = total(precision) + (sums.precision if start else 0.0)


@inner
def _log_marginal(forest: Forest, slot: int, root: int) -> float:
    """Return the log marginal likelihood of the leaves below `root`."""
    squares, determinant = 0.0, 1.0
    for output in range(len(forest.outputs)):
        prior = forest.outputs[output].precision
        for i in range(root, forest.nodes[slot, root].end):
            if forest.nodes[slot, i].column == LEAF:
                leaf = forest.coefficients[slot, i, output]
                variance = 1 / (leaf.precision + prior)
                squares += leaf.linear**2 * variance
                determinant *= prior * variance
                if determinant < 1e-150:
                    squares, determinant = squares + math.log(determinant), 1.0
    return 0.5 * (squares + math.log(determinant))


@inner
def _add_tree(
    state: Trees, slot: int, output: int, trial: bool, sign: float, weights: Array, out: Array
) -> None:
    """Add to `out` a tree's value at each row, times a sign and, unless that is None, a weight."""
    nodes, leaves = state.forest.nodes[slot], state.forest.coefficients[slot, :, output]
    leaf_of, n_leaves = state.leaf_of[slot], 0
    for i in range(state.forest.slots[slot].size):
        if nodes[i].column == LEAF:
            entry = state.listed[n_leaves]
            entry.leaf, entry.value = i, sign * (leaves[i].trial if trial else leaves[i].value)
            n_leaves += 1
    listed, alike = state.listed[:n_leaves], state.alike[output]
    for row in range(0, len(leaf_of), WIDTH):
        at, value = load(leaf_of, row), splat(listed[0].value)
        for j in range(1, n_leaves):
            value = where(equal(at, splat(listed[j].leaf)), splat(listed[j].value), value)
        if weights is not None:
            value = multiply(value, load(weights, max(row, alike)))
        store(out, row, add(load(out, row), value))


@implements(learner.rebuild, Trees)
def _rebuild(state: Trees) -> None:
    for t in range(spare_slot(state.forest)):
        for row in range(state.leaf_of.shape[1]):
            state.leaf_of[t, row] = 0
        route(state, t, 0, state.forest.slots[t].size, state.leaf_of[t])


@implements(learner.add_fit, Trees)
def _add_fit(state: Trees, out: Array) -> None:
    for t in range(spare_slot(state.forest)):
        for output in range(len(out)):
            _add_tree(state, t, output, False, 1.0, None, out[output])


@implements(learner.begin_sweep, Trees)
def _begin_sweep(state: Trees, quadratic: Quadratic) -> None:
    """Look for a constant curvature. Reading one vector of it halves the traffic to memory."""
    n = len(state.rows.values)
    for output in range(len(state.alike)):
        curvature, differs = quadratic.curvature[output], False
        for row in range(n):
            differs |= abs(curvature[row] - curvature[0]) > _ROUNDING * curvature[0]
        state.alike[output] = 0 if differs else max(n // WIDTH - 1, 0) * WIDTH


@implements(learner.detach, Trees)
def _detach(state: Trees, quadratic: Quadratic, t: int) -> None:
    forest = state.forest
    for output in range(len(forest.outputs)):
        gradient, curvature = quadratic.gradient[output], quadratic.curvature[output]
        _add_tree(state, t, output, False, 1.0, curvature, gradient)
    _sum_leaves(state, quadratic, t, 0, forest.slots[t].size)
    for i in range(forest.slots[t].size):
        if forest.nodes[t, i].column == LEAF:
            for output in range(len(forest.outputs)):
                leaf = forest.coefficients[t, i, output]
                precision = leaf.precision + forest.outputs[output].precision
                leaf.score = (precision * leaf.value - leaf.linear) / math.sqrt(precision)


@inline
def _gather(state: Trees, t: int, root: int) -> None:
    """Start the candidate's routing: rows below `root` wait there, and the rest keep their leaf."""
    forest, spare = state.forest, spare_slot(state.forest)
    old, new = state.leaf_of[t], state.leaf_of[spare]
    first, last = splat(root), splat(forest.nodes[t, root].end - 1)
    growth = splat(forest.slots[spare].size - forest.slots[t].size)
    for row in range(0, len(old), WIDTH):
        at = load(old, row)
        store(
            new,
            row,
            where(at_most(at, last), where(at_most(at, first), at, first), add(at, growth)),
        )


@implements(learner.measure, Trees)
def _measure(state: Trees, quadratic: Quadratic, t: int, node: int) -> float:
    forest, spare = state.forest, spare_slot(state.forest)
    _gather(state, t, node)
    last = forest.nodes[spare, node].end - 1
    route(state, spare, node, last, state.leaf_of[spare])
    _sum_leaves(state, quadratic, spare, node, last)
    for output in range(len(forest.outputs)):
        linear = precision = 0.0  # what the other leaves do not take is the last one's
        for i in range(node, forest.nodes[t, node].end):
            if forest.nodes[t, i].column == LEAF:
                linear += forest.coefficients[t, i, output].linear
                precision += forest.coefficients[t, i, output].precision
        for i in range(node, last):
            if forest.nodes[spare, i].column == LEAF:
                leaf = forest.coefficients[spare, i, output]
                linear -= leaf.linear
                precision -= leaf.precision
        forest.coefficients[spare, last, output].linear = linear
        forest.coefficients[spare, last, output].precision = max(precision, 0.0)
    return _log_marginal(forest, spare, node) - _log_marginal(forest, t, node)


@implements(learner.remeasure, Trees)
def _remeasure(state: Trees, quadratic: Quadratic, t: int) -> float:
    forest, spare = state.forest, spare_slot(state.forest)
    for slot in (t, spare):
        _sum_leaves(state, quadratic, slot, 0, forest.slots[slot].size)
    return _log_marginal(forest, spare, 0) - _log_marginal(forest, t, 0)


@implements(learner.suggest, Trees)
def _suggest(state: Trees, t: int, slot: int, rng: Generator) -> None:
    forest = state.forest
    for i in range(forest.slots[slot].size):
        if forest.nodes[slot, i].column == LEAF:
            for output in range(len(forest.outputs)):
                leaf = forest.coefficients[slot, i, output]
                variance = 1 / (leaf.precision + forest.outputs[output].precision)
                leaf.trial = leaf.linear * variance + math.sqrt(variance) * rng.standard_normal()


@implements(learner.relax, Trees)
def _relax(state: Trees, t: int, rng: Generator) -> None:
    """Over-relax the leaves: trees that can stand in for each other then trade values faster.

    Given the other trees, the scores are standard normal whatever the structure, so the ones
    that a move has carried along are as good as any.
    """
    forest = state.forest
    for i in range(forest.slots[t].size):
        if forest.nodes[t, i].column == LEAF:
            for output in range(len(forest.outputs)):
                leaf, score = forest.coefficients[t, i, output], rng.standard_normal()
                if not math.isnan(leaf.score):
                    score = _MEMORY * leaf.score + math.sqrt(1 - _MEMORY**2) * score
                variance = 1 / (leaf.precision + forest.outputs[output].precision)
                leaf.trial = leaf.linear * variance + math.sqrt(variance) * score


implements(learner.slide, Trees)(slide_cut)


@implements(learner.log_weight, Trees)
def _log_weight(state: Trees, t: int, slot: int) -> float:
    forest, twice = state.forest, 0.0
    for i in range(forest.slots[slot].size):
        if forest.nodes[slot, i].column == LEAF:
            for output in range(len(forest.outputs)):
                leaf, prior = forest.coefficients[slot, i, output], forest.outputs[output].precision
                value, precision = leaf.value if slot == t else leaf.trial, leaf.precision + prior
                twice += math.log(prior / precision) - prior * value**2
                twice += (precision * value - leaf.linear) ** 2 / precision
    return 0.5 * twice


@implements(learner.add_change, Trees)
def _add_change(state: Trees, t: int, out: Array) -> None:
    for output in range(len(out)):
        _add_tree(state, spare_slot(state.forest), output, True, 1.0, None, out[output])
        _add_tree(state, t, output, False, -1.0, None, out[output])


@implements(learner.adopt, Trees)
def _adopt(state: Trees, t: int) -> None:
    old, new = state.leaf_of[t], state.leaf_of[spare_slot(state.forest)]
    for row in range(0, len(old), WIDTH):
        store(old, row, load(new, row))


@implements(learner.attach, Trees)
def _attach(state: Trees, quadratic: Quadratic, t: int, keep_trial: bool) -> None:
    forest = state.forest
    for output in range(len(forest.outputs)):
        gradient, curvature = quadratic.gradient[output], quadratic.curvature[output]
        leaves = forest.coefficients[t, :, output]
        if keep_trial:
            for i in range(forest.slots[t].size):
                leaves[i].value = leaves[i].trial
        _add_tree(state, t, output, False, -1.0, curvature, gradient)
