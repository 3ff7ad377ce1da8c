"""Regression trees as a learner. Loops over rows are branch-free, so that they vectorise."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from . import learner
from .forest import BELOW_OR_MISSING, LEAF, MISSING, SUBSET, Forest, has_cut, spare_slot
from .jit import Array, implements, inline, inner
from .learner import Quadratic
from .rules import MISSING_BIN, Grid, Rows, cut_bin


class Trees(NamedTuple):
    """A sum of trees. While tree t is detached, the gradient is that of f without it."""

    forest: Forest
    grid: Grid
    rows: Rows
    leaf_of: Array  # (m + 1, N) uint8, the leaf that each row falls in


def new_trees(forest: Forest, grid: Grid, rows: Rows) -> Trees:
    """Allocate the state, which is stale until `learner.rebuild` has run."""
    return Trees(forest, grid, rows, np.zeros((len(forest.slots), len(rows.values)), np.uint8))


@inline
def _route(state: Trees, slot: int, root: int) -> None:
    """Send the rows that stand at `root` down to their leaves."""
    nodes, leaf_of = state.forest.nodes[slot], state.leaf_of[slot]
    for i in range(root, nodes[root].end):
        node = nodes[i]
        if node.column == LEAF:
            continue
        column = state.grid.columns[node.column]
        here, left, right = np.uint8(i), np.uint8(i + 1), np.uint8(nodes[i + 1].end)
        if node.gate == SUBSET:
            levels, goes_left = state.rows.levels[column.row], state.forest.subsets[slot, i]
            for row in range(len(leaf_of)):
                side = left if goes_left[levels[row]] else right
                leaf_of[row] = side if leaf_of[row] == here else leaf_of[row]
            continue
        # Adding 1 wraps the missing bin round to the far left.
        wrap = np.uint8(node.gate == BELOW_OR_MISSING or node.gate == MISSING)
        if has_cut(node):
            last = np.uint8(cut_bin(column, node) + wrap)
        else:
            last = np.uint8(0 if wrap else MISSING_BIN - 1)
        bins = state.rows.bins[column.row]
        for row in range(len(leaf_of)):
            side = left if np.uint8(bins[row] + wrap) <= last else right
            leaf_of[row] = side if leaf_of[row] == here else leaf_of[row]


@inline
def _sum_leaf(leaf_of: Array, leaf: int, quadratic: Quadratic, output: int, sums: Array) -> None:
    gradient, curvature = quadratic.gradient[output], quadratic.curvature[output]
    linear, precision, here = 0.0, 0.0, np.uint8(leaf)
    for row in range(len(leaf_of)):
        g, h, inside = gradient[row], curvature[row], leaf_of[row] == here
        linear += g if inside else 0.0
        precision += h if inside else 0.0
    sums.linear, sums.precision = linear, precision


@inline
def _log_marginal(forest: Forest, slot: int, root: int) -> float:
    """Return the log marginal likelihood of the leaves below `root`."""
    total, determinant = 0.0, 1.0
    for output in range(len(forest.outputs)):
        prior = forest.outputs[output].precision
        for i in range(root, forest.nodes[slot, root].end):
            if forest.nodes[slot, i].column == LEAF:
                leaf = forest.coefficients[slot, i, output]
                variance = 1 / (leaf.precision + prior)
                total += leaf.linear**2 * variance
                determinant *= prior * variance
                if determinant < 1e-150:
                    total, determinant = total + math.log(determinant), 1.0
    return 0.5 * (total + math.log(determinant))


@inner
def _add_tree(
    forest: Forest, slot: int, leaf_of: Array, trial: bool, sign: float, out: Array
) -> None:
    for output in range(len(out)):
        leaves, fit = forest.coefficients[slot, :, output], out[output]
        for row in range(len(leaf_of)):
            leaf = leaves[leaf_of[row]]
            fit[row] += sign * (leaf.trial if trial else leaf.value)


@implements(learner.rebuild, Trees)
def _rebuild(state: Trees) -> None:
    for t in range(spare_slot(state.forest)):
        for row in range(state.leaf_of.shape[1]):
            state.leaf_of[t, row] = 0
        _route(state, t, 0)


@implements(learner.add_fit, Trees)
def _add_fit(state: Trees, out: Array) -> None:
    for t in range(spare_slot(state.forest)):
        _add_tree(state.forest, t, state.leaf_of[t], False, 1.0, out)


@implements(learner.begin_sweep, Trees)
def _begin_sweep(state: Trees, quadratic: Quadratic) -> None:
    """Trees keep no sums from one update to the next."""


@implements(learner.detach, Trees)
def _detach(state: Trees, quadratic: Quadratic, t: int) -> None:
    forest, leaf_of = state.forest, state.leaf_of[t]
    for output in range(len(forest.outputs)):
        gradient, curvature = quadratic.gradient[output], quadratic.curvature[output]
        leaves = forest.coefficients[t, :, output]
        for row in range(len(leaf_of)):
            gradient[row] += curvature[row] * leaves[leaf_of[row]].value
        for i in range(forest.slots[t].size):
            if forest.nodes[t, i].column == LEAF:
                _sum_leaf(leaf_of, i, quadratic, output, leaves[i])


@inline
def _gather(state: Trees, t: int, root: int) -> None:
    """Start the candidate's routing: rows below `root` wait there, and the rest keep their leaf."""
    forest, spare = state.forest, spare_slot(state.forest)
    old, new = state.leaf_of[t], state.leaf_of[spare]
    first, end = np.uint8(root), np.uint8(forest.nodes[t, root].end)
    growth = np.uint8(forest.slots[spare].size - forest.slots[t].size)
    for row in range(len(old)):
        leaf = old[row]
        new[row] = np.uint8(leaf + growth) if leaf >= end else (leaf if leaf < first else first)


@implements(learner.measure, Trees)
def _measure(state: Trees, quadratic: Quadratic, t: int, node: int) -> float:
    forest, spare = state.forest, spare_slot(state.forest)
    _gather(state, t, node)
    _route(state, spare, node)
    last = forest.nodes[spare, node].end - 1
    for output in range(len(forest.outputs)):
        linear = precision = 0.0  # what the other leaves do not take is the last one's
        for i in range(node, forest.nodes[t, node].end):
            if forest.nodes[t, i].column == LEAF:
                linear += forest.coefficients[t, i, output].linear
                precision += forest.coefficients[t, i, output].precision
        for i in range(node, last):
            if forest.nodes[spare, i].column == LEAF:
                leaf = forest.coefficients[spare, i, output]
                _sum_leaf(state.leaf_of[spare], i, quadratic, output, leaf)
                linear -= leaf.linear
                precision -= leaf.precision
        forest.coefficients[spare, last, output].linear = linear
        forest.coefficients[spare, last, output].precision = max(precision, 0.0)
    return _log_marginal(forest, spare, node) - _log_marginal(forest, t, node)


@implements(learner.remeasure, Trees)
def _remeasure(state: Trees, quadratic: Quadratic, t: int) -> float:
    forest, spare = state.forest, spare_slot(state.forest)
    for slot in (t, spare):
        for i in range(forest.slots[slot].size):
            if forest.nodes[slot, i].column == LEAF:
                for output in range(len(forest.outputs)):
                    leaf = forest.coefficients[slot, i, output]
                    _sum_leaf(state.leaf_of[slot], i, quadratic, output, leaf)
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


@implements(learner.log_weight, Trees)
def _log_weight(state: Trees, t: int, slot: int) -> float:
    forest, total = state.forest, 0.0
    for i in range(forest.slots[slot].size):
        if forest.nodes[slot, i].column == LEAF:
            for output in range(len(forest.outputs)):
                leaf, prior = forest.coefficients[slot, i, output], forest.outputs[output].precision
                value, precision = leaf.value if slot == t else leaf.trial, leaf.precision + prior
                total += math.log(prior / precision) - prior * value**2
                total += (precision * value - leaf.linear) ** 2 / precision
    return 0.5 * total


@implements(learner.add_change, Trees)
def _add_change(state: Trees, t: int, out: Array) -> None:
    spare = spare_slot(state.forest)
    _add_tree(state.forest, spare, state.leaf_of[spare], True, 1.0, out)
    _add_tree(state.forest, t, state.leaf_of[t], False, -1.0, out)


@implements(learner.adopt, Trees)
def _adopt(state: Trees, t: int) -> None:
    old, new = state.leaf_of[t], state.leaf_of[spare_slot(state.forest)]
    for row in range(len(old)):
        old[row] = new[row]


@implements(learner.attach, Trees)
def _attach(state: Trees, quadratic: Quadratic, t: int, keep_trial: bool) -> None:
    forest, leaf_of = state.forest, state.leaf_of[t]
    for output in range(len(forest.outputs)):
        gradient, curvature = quadratic.gradient[output], quadratic.curvature[output]
        leaves = forest.coefficients[t, :, output]
        if keep_trial:
            for i in range(forest.slots[t].size):
                leaves[i].value = leaves[i].trial
        for row in range(len(leaf_of)):
            gradient[row] -= curvature[row] * leaves[leaf_of[row]].value
