"""Hard regression trees as a learner.

A leaf with the prior precision p sums the gradient S and the curvature H over its rows. Its value
is then Normal(S / (H + p), 1 / (H + p)), and its log marginal likelihood is
(S² / (H + p) - log(1 + H / p)) / 2.
"""

import math
from typing import Annotated, NamedTuple

import numpy as np
from numpy.random import Generator

from ..arrays import Bytes, Floats, PaddedFit, PaddedRows, Records
from ..compiler import lanes
from ..compiler.jit import implements, inline, inner
from ..compiler.lanes import WIDTH, load, splat, store
from ..structure.forest import MAX_SPLITS, Forest, keep_trials, spare_slot
from ..structure.gates import LEAF
from ..structure.grid import MISSING_BIN, Grid, Rows
from . import interface as learner
from .contrasts import Contrasts, new_contrasts
from .interface import Quadratic
from .routing import route
from .slide import slide_cut

_CHUNK = 32 * WIDTH  # rows that stay in the cache while each leaf takes its turn
_LISTED = np.dtype([("leaf", "i8"), ("value", "f8")])


class Trees(NamedTuple):
    """A sum of trees. While tree t is detached, the gradient is that of f without it."""

    forest: Forest
    grid: Grid
    rows: Rows
    leaf_of: Annotated[Bytes, "slots, padded rows"]  # the leaf that each row falls in
    listed: Annotated[Records, _LISTED, "leaves"]  # scratch: one tree's leaves and their values
    profile: Annotated[Floats, "cuts"]  # scratch
    contrasts: Contrasts


def new_trees(forest: Forest, grid: Grid, rows: Rows) -> Trees:
    """Allocate the state, which is stale until `learner.rebuild` has run."""
    return Trees(
        forest,
        grid,
        rows,
        leaf_of=np.zeros((len(forest.slots), rows.values.shape[1]), np.uint8),
        listed=np.zeros(MAX_SPLITS + 1, _LISTED),
        profile=np.zeros(MISSING_BIN + 1),
        contrasts=new_contrasts(forest, rows),
    )


@inner
def _sum_leaves(state: Trees, quadratic: Quadratic, slot: int, first: int, stop: int) -> None:
    """Sum the gradient and the curvature in each leaf of a run of nodes."""
    forest = state.forest
    leaf_of = state.leaf_of[slot]
    for output in range(len(forest.outputs)):
        gradient = quadratic.gradient[output]
        curvature = quadratic.curvature[output]
        first_distinct = quadratic.first_distinct[output]
        for start in range(0, max(len(leaf_of), 1), _CHUNK):
            for i in range(first, stop):
                if forest.nodes[slot, i].column != LEAF:
                    continue
                linear = precision = splat(0.0)
                for row in range(start, min(start + _CHUNK, len(leaf_of)), WIDTH):
                    inside = lanes.equal(load(leaf_of, row), splat(i))
                    weight = load(curvature, max(row, first_distinct))
                    linear = lanes.where(inside, lanes.add(linear, load(gradient, row)), linear)
                    precision = lanes.where(inside, lanes.add(precision, weight), precision)
                sums = forest.coefficients[slot, i, output]
                sums.linear = lanes.total(linear) + (sums.linear if start else 0.0)
                sums.precision = lanes.total(precision) + (sums.precision if start else 0.0)


@inner
def _log_marginal(forest: Forest, slot: int, root: int) -> float:
    """Return the log marginal likelihood of the leaves below `root`."""
    twice = 0.0
    determinant = 1.0  # its log is taken only when it nears underflow
    for output in range(len(forest.outputs)):
        prior = forest.outputs[output].precision
        for i in range(root, forest.nodes[slot, root].end):
            if forest.nodes[slot, i].column == LEAF:
                leaf = forest.coefficients[slot, i, output]
                variance = 1 / (leaf.precision + prior)
                twice += leaf.linear * leaf.linear * variance
                determinant *= prior * variance
                if determinant < 1e-150:
                    twice += math.log(determinant)
                    determinant = 1.0
    return 0.5 * (twice + math.log(determinant))


@inner
def _list_leaves(state: Trees, slot: int, output: int, trial: bool, sign: float) -> int:
    """List a tree's leaves with their values or trial values times a sign, and count them."""
    n_leaves = 0
    for i in range(state.forest.slots[slot].size):
        if state.forest.nodes[slot, i].column == LEAF:
            leaf = state.forest.coefficients[slot, i, output]
            state.listed[n_leaves].leaf = i
            state.listed[n_leaves].value = sign * (leaf.trial if trial else leaf.value)
            n_leaves += 1
    return n_leaves


@inner
def _add_listed(
    state: Trees,
    slot: int,
    n_leaves: int,
    weights: PaddedRows | None,
    first_distinct: int,
    out: PaddedRows,
) -> None:
    """Add to `out` the listed value of each row's leaf, times the row's weight if it has one."""
    leaf_of = state.leaf_of[slot]
    listed = state.listed
    for row in range(0, len(leaf_of), WIDTH):
        at = load(leaf_of, row)
        value = splat(listed[0].value)
        for j in range(1, n_leaves):
            value = lanes.where(
                lanes.equal(at, splat(listed[j].leaf)), splat(listed[j].value), value
            )
        if weights is not None:
            value = lanes.multiply(value, load(weights, max(row, first_distinct)))
        store(out, row, lanes.add(load(out, row), value))


@inner
def _add_tree(state: Trees, slot: int, trial: bool, sign: float, out: PaddedFit) -> None:
    for output in range(len(out)):
        n_leaves = _list_leaves(state, slot, output, trial, sign)
        _add_listed(state, slot, n_leaves, None, 0, out[output])


@inner
def _add_to_gradient(state: Trees, quadratic: Quadratic, t: int, sign: float) -> None:
    """Take a tree out of f with the sign 1, or put it back with -1."""
    for output in range(len(quadratic.gradient)):
        n_leaves = _list_leaves(state, t, output, False, sign)
        curvature = quadratic.curvature[output]
        first_distinct = quadratic.first_distinct[output]
        _add_listed(state, t, n_leaves, curvature, first_distinct, quadratic.gradient[output])


@implements(learner.rebuild, Trees)
def _rebuild(state: Trees) -> None:
    for t in range(spare_slot(state.forest)):
        leaf_of = state.leaf_of[t]
        for row in range(0, len(leaf_of), WIDTH):
            store(leaf_of, row, splat(0))
        route(state, t, 0, state.forest.slots[t].size, leaf_of)


@implements(learner.add_fit, Trees)
def _add_fit(state: Trees, out: PaddedFit) -> None:
    for t in range(spare_slot(state.forest)):
        _add_tree(state, t, False, 1.0, out)


@implements(learner.detach, Trees)
def _detach(state: Trees, quadratic: Quadratic, t: int) -> None:
    _add_to_gradient(state, quadratic, t, 1.0)
    _sum_leaves(state, quadratic, t, 0, state.forest.slots[t].size)


@implements(learner.note_scores, Trees)
def _note_scores(state: Trees, t: int) -> None:
    forest = state.forest
    for i in range(forest.slots[t].size):
        if forest.nodes[t, i].column == LEAF:
            for output in range(len(forest.outputs)):
                leaf = forest.coefficients[t, i, output]
                precision = leaf.precision + forest.outputs[output].precision
                leaf.score = (precision * leaf.value - leaf.linear) / math.sqrt(precision)


@inline
def _gather(state: Trees, t: int, root: int) -> None:
    """Start the candidate's routing: rows below `root` wait there, and the rest keep their leaf."""
    forest = state.forest
    spare = spare_slot(forest)
    old = state.leaf_of[t]
    new = state.leaf_of[spare]
    first = splat(root)
    last = splat(forest.nodes[t, root].end - 1)
    growth = splat(forest.slots[spare].size - forest.slots[t].size)
    for row in range(0, len(old), WIDTH):
        at = load(old, row)
        up_to_root = lanes.where(lanes.at_most(at, first), at, first)
        store(new, row, lanes.where(lanes.at_most(at, last), up_to_root, lanes.add(at, growth)))


@inner
def _leaf_totals(
    forest: Forest, slot: int, first: int, stop: int, output: int
) -> tuple[float, float]:
    """Add up the sums of the leaves in a run of nodes."""
    linear = precision = 0.0
    for i in range(first, stop):
        if forest.nodes[slot, i].column == LEAF:
            linear += forest.coefficients[slot, i, output].linear
            precision += forest.coefficients[slot, i, output].precision
    return linear, precision


@implements(learner.measure, Trees)
def _measure(state: Trees, quadratic: Quadratic, t: int, node: int) -> float:
    forest = state.forest
    spare = spare_slot(forest)
    _gather(state, t, node)
    last = forest.nodes[spare, node].end - 1
    route(state, spare, node, last, state.leaf_of[spare])
    _sum_leaves(state, quadratic, spare, node, last)
    for output in range(len(forest.outputs)):  # what the other leaves do not take is the last's
        linear, precision = _leaf_totals(forest, t, node, forest.nodes[t, node].end, output)
        linear_taken, precision_taken = _leaf_totals(forest, spare, node, last, output)
        forest.coefficients[spare, last, output].linear = linear - linear_taken
        forest.coefficients[spare, last, output].precision = max(precision - precision_taken, 0.0)
    return _log_marginal(forest, spare, node) - _log_marginal(forest, t, node)


@implements(learner.remeasure, Trees)
def _remeasure(state: Trees, quadratic: Quadratic, t: int) -> float:
    forest = state.forest
    spare = spare_slot(forest)
    _sum_leaves(state, quadratic, t, 0, forest.slots[t].size)
    _sum_leaves(state, quadratic, spare, 0, forest.slots[spare].size)
    return _log_marginal(forest, spare, 0) - _log_marginal(forest, t, 0)


@implements(learner.suggest, Trees)
def _suggest(state: Trees, t: int, slot: int, correlation: float, rng: Generator) -> None:
    forest = state.forest
    for i in range(forest.slots[slot].size):
        if forest.nodes[slot, i].column == LEAF:
            for output in range(len(forest.outputs)):
                leaf = forest.coefficients[slot, i, output]
                score = rng.standard_normal()
                if correlation and not math.isnan(leaf.score):
                    score *= math.sqrt(1 - correlation * correlation)
                    score += correlation * leaf.score
                variance = 1 / (leaf.precision + forest.outputs[output].precision)
                leaf.trial = leaf.linear * variance + math.sqrt(variance) * score


implements(learner.slide, Trees)(slide_cut)


@implements(learner.log_weight, Trees)
def _log_weight(state: Trees, t: int, slot: int) -> float:
    forest = state.forest
    twice = 0.0
    for i in range(forest.slots[slot].size):
        if forest.nodes[slot, i].column == LEAF:
            for output in range(len(forest.outputs)):
                leaf = forest.coefficients[slot, i, output]
                prior = forest.outputs[output].precision
                precision = leaf.precision + prior
                value = leaf.value if slot == t else leaf.trial
                deviation = precision * value - leaf.linear
                twice += math.log(prior / precision) - prior * value * value
                twice += deviation * deviation / precision
    return 0.5 * twice


@implements(learner.add_change, Trees)
def _add_change(state: Trees, t: int, out: PaddedFit) -> None:
    _add_tree(state, spare_slot(state.forest), True, 1.0, out)
    _add_tree(state, t, False, -1.0, out)


@implements(learner.adopt, Trees)
def _adopt(state: Trees, t: int) -> None:
    old = state.leaf_of[t]
    new = state.leaf_of[spare_slot(state.forest)]
    for row in range(0, len(old), WIDTH):
        store(old, row, load(new, row))


@implements(learner.attach, Trees)
def _attach(state: Trees, quadratic: Quadratic, t: int, keep_trial: bool) -> None:
    if keep_trial:
        keep_trials(state.forest, t)
    _add_to_gradient(state, quadratic, t, -1.0)
