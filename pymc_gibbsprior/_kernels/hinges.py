"""Products of hinges as a learner, with all m coefficients integrated out together.

The coefficients' precision is kept as R'R, with R upper triangular, and their linear term as
R'z. The learner being updated is rotated to the last place, so that a candidate only replaces
R's last column and z's last entry: the *edge*. The edge's last two entries then give the
marginal likelihood (the supplement's Lambda, given the other learners' shapes alone).
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from . import learner
from .forest import Forest, spare_slot
from .gates import GATES, HINGE, LEVELS
from .jit import Array, implements, inline, inner
from .lanes import WIDTH, add, load, multiply, padded, splat, store, total, zeros
from .learner import Quadratic
from .rules import Grid, Rows, hinge_shape


class Hinges(NamedTuple):
    """A sum of hinge products. All but `basis` is stale outside a sweep."""

    forest: Forest
    grid: Grid
    rows: Rows
    basis: Array  # (m + 1, padded N), each product on the rows
    order: Array  # (m,) the learner in each place of the factor
    factor: Array  # (outputs, m, m + 1), R with z as one more column
    edges: Array  # (2, outputs, m + 1), of the detached learner and of the candidate
    block: Array  # (m,) scratch: coefficients by place
    weighted: Array  # (padded N,) scratch


def new_hinges(forest: Forest, grid: Grid, rows: Rows) -> Hinges:
    """Allocate the state, which is stale until `learner.rebuild` has run."""
    m, k, n = len(forest.slots) - 1, len(forest.outputs), padded(len(rows.values))
    factor, edges = np.zeros((k, m, m + 1)), np.zeros((2, k, m + 1))
    basis = zeros((m + 1, n))
    return Hinges(forest, grid, rows, basis, np.arange(m), factor, edges, np.zeros(m), zeros((n,)))


@inline
def _coefficient(forest: Forest, slot: int, output: int) -> Array:
    return forest.coefficients[slot, forest.slots[slot].size // 2, output]


@inline
def _dot(a: Array, b: Array) -> float:
    even = odd = 0.0
    for i in range(len(a) // 2):
        even += a[2 * i] * b[2 * i]
        odd += a[2 * i + 1] * b[2 * i + 1]
    return even + odd + (a[len(a) - 1] * b[len(a) - 1] if len(a) % 2 else 0.0)


@inline
def _add_multiple(out: Array, weight: float, vector: Array) -> None:
    for i in range(len(out)):
        out[i] += weight * vector[i]


@inline
def _dot_rows(a: Array, b: Array) -> float:
    sums = splat(0.0)
    for row in range(0, len(a), WIDTH):
        sums = add(sums, multiply(load(a, row), load(b, row)))
    return float(total(sums))


@inline
def _add_rows(out: Array, weight: float, vector: Array) -> None:
    for row in range(0, len(out), WIDTH):
        store(out, row, add(load(out, row), multiply(splat(weight), load(vector, row))))


@inner
def _evaluate(forest: Forest, grid: Grid, rows: Rows, slot: int, basis: Array) -> None:
    product = basis[slot][: len(rows.values)]
    for row in range(len(product)):
        product[row] = 1.0
    for i in range(forest.slots[slot].size // 2):
        node = forest.nodes[slot, i]
        column, values = grid.columns[node.column], rows.values[:, node.column]
        gate = GATES[node.gate]
        if gate.family == HINGE:
            knot, slope, ceiling = hinge_shape(grid, node)
            median = column.median
            for row in range(len(product)):
                x = median if math.isnan(values[row]) else values[row]
                product[row] *= min(max(0.0, slope * (x - knot)), ceiling)
        elif gate.family == LEVELS:
            for row in range(len(product)):
                product[row] *= forest.subsets[slot, i, rows.levels[column.row, row]]
        else:
            for row in range(len(product)):
                product[row] *= math.isnan(values[row]) == gate.missing_left


@inner
def _project(
    state: Hinges, quadratic: Quadratic, output: int, slot: int, place: int, edge: Array
) -> None:
    """Compute the edge that a product would have after the learners in the first places."""
    product, weighted, factor = state.basis[slot], state.weighted, state.factor[output]
    curvature, prior = quadratic.curvature[output], state.forest.outputs[output].precision
    for row in range(0, len(product), WIDTH):
        store(weighted, row, multiply(load(curvature, row), load(product, row)))
    for p in range(place):
        edge[p] = _dot_rows(weighted, state.basis[state.order[p]])
    for p in range(place):
        edge[p] /= factor[p, p]
        _add_multiple(edge[p + 1 : place], -edge[p], factor[p, p + 1 : place])
    unexplained = _dot_rows(weighted, product) - _dot(edge[:place], edge[:place])
    edge[place] = math.sqrt(prior + max(unexplained, 0.0))
    _finish_edge(factor, quadratic.linear[output], product, place, edge)


@inline
def _finish_edge(factor: Array, linear: Array, product: Array, place: int, edge: Array) -> None:
    edge[-1] = (_dot_rows(linear, product) - _dot(edge[:place], factor[:, -1])) / edge[place]


@inline
def _set_column(factor: Array, place: int, edge: Array) -> None:
    for p in range(place + 1):
        factor[p, place] = edge[p]
    factor[place, -1] = edge[-1]


@inner
def _rotate_to_end(factor: Array, place: int, edge: Array) -> None:
    """Move a column of R to the last place, and make R triangular again."""
    m = len(factor)
    for p in range(m):
        row, start = factor[p], max(place, p - 1)
        moved = row[place] if p <= place else 0.0
        target, source = row[start : m - 1], row[start + 1 : m]
        for q in range(len(target)):
            target[q] = source[q]
        row[m - 1] = moved
    for p in range(place, m - 1):
        upper, lower = factor[p, p:], factor[p + 1, p:]
        inverse = 1 / math.sqrt(upper[0] ** 2 + lower[0] ** 2)
        cos, sin = upper[0] * inverse, lower[0] * inverse
        for q in range(len(upper)):
            a, b = upper[q], lower[q]
            upper[q], lower[q] = cos * a + sin * b, cos * b - sin * a
    for p in range(m):
        edge[p] = factor[p, m - 1]
    edge[m] = factor[m - 1, m]
    if edge[m - 1] < 0:
        edge[m - 1], edge[m] = -edge[m - 1], -edge[m]


@inline
def _log_marginal_ratio(edges: Array) -> float:
    result = 0.0
    for output in range(edges.shape[1]):
        old, new = edges[0, output], edges[1, output]
        result += 0.5 * (new[-1] ** 2 - old[-1] ** 2) - math.log(new[-2] / old[-2])
    return result


@implements(learner.rebuild, Hinges)
def _rebuild(state: Hinges) -> None:
    for t in range(len(state.order)):
        _evaluate(state.forest, state.grid, state.rows, t, state.basis)


@implements(learner.add_fit, Hinges)
def _add_fit(state: Hinges, out: Array) -> None:
    for output in range(len(out)):
        for t in range(len(state.order)):
            _add_rows(out[output], _coefficient(state.forest, t, output).value, state.basis[t])


@implements(learner.begin_sweep, Hinges)
def _begin_sweep(state: Hinges, quadratic: Quadratic) -> None:
    for output in range(len(state.factor)):
        edge = state.edges[0, output]
        for place in range(len(state.order)):
            _project(state, quadratic, output, state.order[place], place, edge)
            _set_column(state.factor[output], place, edge)


@implements(learner.detach, Hinges)
def _detach(state: Hinges, quadratic: Quadratic, t: int) -> None:
    order, place = state.order, 0
    while order[place] != t:
        place += 1
    for p in range(place, len(order) - 1):
        order[p] = order[p + 1]
    order[-1] = t
    for output in range(len(state.factor)):
        _rotate_to_end(state.factor[output], place, state.edges[0, output])


@implements(learner.measure, Hinges)
def _measure(state: Hinges, quadratic: Quadratic, t: int, node: int) -> float:
    m = len(state.order)
    _evaluate(state.forest, state.grid, state.rows, m, state.basis)
    for output in range(len(state.factor)):
        _project(state, quadratic, output, m, m - 1, state.edges[1, output])
    return _log_marginal_ratio(state.edges)


@implements(learner.remeasure, Hinges)
def _remeasure(state: Hinges, quadratic: Quadratic, t: int) -> float:
    m = len(state.order)
    for output in range(len(state.factor)):
        factor, linear = state.factor[output], quadratic.linear[output]
        for p in range(m - 1):
            explained = _dot(factor[:p, p], factor[:, m])
            factor[p, m] = (_dot_rows(linear, state.basis[state.order[p]]) - explained) / factor[
                p, p
            ]
        _finish_edge(factor, linear, state.basis[t], m - 1, state.edges[0, output])
        _finish_edge(factor, linear, state.basis[m], m - 1, state.edges[1, output])
    return _log_marginal_ratio(state.edges)


@implements(learner.suggest, Hinges)
def _suggest(state: Hinges, t: int, slot: int, rng: Generator) -> None:
    m, block = len(state.order), state.block
    for output in range(len(state.factor)):
        factor, edge = state.factor[output], state.edges[int(slot != t), output]
        block[m - 1] = (edge[m] + rng.standard_normal()) / edge[m - 1]
        _coefficient(state.forest, slot, output).trial = block[m - 1]
        for p in range(m - 2, -1, -1):
            known = edge[p] * block[m - 1] + _dot(factor[p, p + 1 : m - 1], block[p + 1 :])
            block[p] = (factor[p, m] + rng.standard_normal() - known) / factor[p, p]
            _coefficient(state.forest, state.order[p], output).trial = block[p]


@implements(learner.relax, Hinges)
def _relax(state: Hinges, t: int, rng: Generator) -> None:
    learner.suggest(state, t, t, rng)


@implements(learner.slide, Hinges)
def _slide(state: Hinges, quadratic: Quadratic, t: int, rng: Generator) -> bool:
    """Hinges have no thresholds."""
    return False


@implements(learner.log_weight, Hinges)
def _log_weight(state: Hinges, t: int, slot: int) -> float:
    """Leave out the terms that the two slots share."""
    m, block, result = len(state.order), state.block, 0.0
    for output in range(len(state.factor)):
        factor, edge = state.factor[output], state.edges[int(slot != t), output]
        for p in range(m):
            own = _coefficient(state.forest, state.order[p] if p < m - 1 else slot, output)
            block[p] = own.value if slot == t else own.trial
        result -= state.forest.outputs[output].precision * _dot(block, block)
        result += (edge[m - 1] * block[m - 1] - edge[m]) ** 2 - 2 * math.log(edge[m - 1])
        for p in range(m - 1):
            fitted = edge[p] * block[m - 1] + _dot(factor[p, p : m - 1], block[p:])
            result += (fitted - factor[p, m]) ** 2
    return 0.5 * result


@implements(learner.add_change, Hinges)
def _add_change(state: Hinges, t: int, out: Array) -> None:
    spare = spare_slot(state.forest)
    for output in range(len(out)):
        for slot in range(spare + 1):
            own = _coefficient(state.forest, slot, output)
            change = (0.0 if slot == t else own.trial) - (0.0 if slot == spare else own.value)
            _add_rows(out[output], change, state.basis[slot])


@implements(learner.adopt, Hinges)
def _adopt(state: Hinges, t: int) -> None:
    m = len(state.order)
    for row in range(0, state.basis.shape[1], WIDTH):
        store(state.basis[t], row, load(state.basis[m], row))
    for output in range(len(state.factor)):
        for p in range(m + 1):
            state.edges[0, output, p] = state.edges[1, output, p]


@implements(learner.attach, Hinges)
def _attach(state: Hinges, quadratic: Quadratic, t: int, keep_trial: bool) -> None:
    m = len(state.order)
    for output in range(len(state.factor)):
        _set_column(state.factor[output], m - 1, state.edges[0, output])
        if keep_trial:
            for slot in range(m):
                own = _coefficient(state.forest, slot, output)
                own.value = own.trial
