"""Products of hinges as a learner, with all m coefficients integrated out together.

The coefficients' precision is kept as R'R, with R upper triangular, and their linear term as
R'z. The learner being updated is rotated to the last place, so that a candidate only replaces
R's last column and z's last entry: the *edge*. The edge's diagonal entry and its z then give the
marginal likelihood (the supplement's Lambda, given the other learners' shapes alone). If f has an
intercept, that is a product of no factors with a prior of its own, and keeps the first place.
"""

import math
from typing import Annotated, NamedTuple

import numpy as np
from numpy.random import Generator

from ..arrays import Floats, Integers, PaddedFit, PaddedRows, Record
from ..compiler.jit import implements, inline, inner
from ..compiler.lanes import WIDTH, load, multiply, padded, store, zeros
from ..structure.forest import Forest, spare_slot
from ..structure.gates import GATES, HINGE, LEVELS
from ..structure.grid import Grid, Rows, hinge_shape
from . import interface as learner
from .interface import Quadratic
from .vectors import add_multiple, add_rows, dot, dot_rows

type Factor = Annotated[Floats, "places, places + 1"]  # R, with z as one more column
type Edge = Annotated[Floats, "places + 1"]  # a column of R, and its entry of z

_Z = -1  # where a row of the factor, or an edge, has its entry of z
_DIAGONAL = -2  # where the edge of the last place has R's diagonal
# As a share of a product's information. A smaller pivot is rounding error, which each later column
# would divide by. Only noise that has collapsed comes near it.
_LEAST_PIVOT = 1e-13


class Hinges(NamedTuple):
    """A sum of hinge products. All but `basis` is stale outside a sweep."""

    forest: Forest
    grid: Grid
    rows: Rows
    basis: Annotated[Floats, "slots + 1, padded rows"]  # each product on the rows, then ones
    order: Annotated[Integers, "places"]  # the learner in each place of the factor
    factor: Annotated[Floats, "outputs, places, places + 1"]
    own_edge: Annotated[Floats, "outputs, places + 1"]  # of the detached learner
    candidate_edge: Annotated[Floats, "outputs, places + 1"]
    block: Annotated[Floats, "places"]  # scratch: coefficients
    weighted: PaddedRows  # scratch


def new_hinges(forest: Forest, grid: Grid, rows: Rows) -> Hinges:
    """Allocate the state, which is stale until `learner.rebuild` has run."""
    n_places = len(forest.slots) - 1 + int(forest.settings["has_intercept"][0])
    k = len(forest.outputs)
    n_rows = rows.n_rows
    basis = zeros((len(forest.slots) + 1, padded(n_rows)))
    basis[-1, :n_rows] = 1.0
    return Hinges(
        forest,
        grid,
        rows,
        basis=basis,
        order=np.arange(n_places),
        factor=np.zeros((k, n_places, n_places + 1)),
        own_edge=np.zeros((k, n_places + 1)),
        candidate_edge=np.zeros((k, n_places + 1)),
        block=np.zeros(n_places),
        weighted=zeros((padded(n_rows),)),
    )


@inline
def _intercept_slot(forest: Forest) -> int:
    return len(forest.slots)


@inline
def _coefficient(forest: Forest, slot: int, output: int) -> Record:
    if slot == _intercept_slot(forest):
        return forest.intercepts[output]
    return forest.coefficients[slot, forest.slots[slot].size // 2, output]


@inline
def _prior_precision(forest: Forest, slot: int, output: int) -> float:
    own = forest.outputs[output]
    return float(own.intercept_precision if slot == _intercept_slot(forest) else own.precision)


@inner
def _evaluate(state: Hinges, slot: int) -> None:
    forest = state.forest
    product = state.basis[slot][: state.rows.levels.shape[1]]
    for row in range(len(product)):
        product[row] = 1.0
    for i in range(forest.slots[slot].size // 2):
        node = forest.nodes[slot, i]
        column = state.grid.columns[node.column]
        values = state.rows.values[node.column]
        gate = GATES[node.gate]
        if gate.family == HINGE:
            knot, slope, ceiling = hinge_shape(state.grid, node)
            median = column.median
            for row in range(len(product)):
                x = median if math.isnan(values[row]) else values[row]
                product[row] *= min(max(0.0, slope * (x - knot)), ceiling)
        elif gate.family == LEVELS:
            levels = state.rows.levels[column.row]
            for row in range(len(product)):
                product[row] *= forest.subsets[slot, i, levels[row]]
        else:
            for row in range(len(product)):
                product[row] *= math.isnan(values[row]) == gate.missing_left


@inner
def _project(
    state: Hinges, quadratic: Quadratic, output: int, slot: int, place: int, edge: Edge
) -> None:
    """Compute the edge that a product would have after the learners in the first places."""
    product = state.basis[slot]
    weighted = state.weighted
    factor = state.factor[output]
    curvature = quadratic.curvature[output]
    for row in range(0, len(product), WIDTH):
        store(weighted, row, multiply(load(curvature, row), load(product, row)))
    for p in range(place):
        edge[p] = dot_rows(weighted, state.basis[state.order[p]])
    for p in range(place):
        edge[p] /= factor[p, p]
        add_multiple(edge[p + 1 : place], -edge[p], factor[p, p + 1 : place])
    information = dot_rows(weighted, product)
    unexplained = max(information - dot(edge[:place], edge[:place]), 0.0)
    pivot = _prior_precision(state.forest, slot, output) + unexplained
    edge[place] = math.sqrt(max(pivot, _LEAST_PIVOT * information))
    _finish_edge(factor, quadratic.linear[output], product, place, edge)


@inline
def _finish_edge(
    factor: Factor, linear: PaddedRows, product: PaddedRows, place: int, edge: Edge
) -> None:
    edge[_Z] = (dot_rows(linear, product) - dot(edge[:place], factor[:, _Z])) / edge[place]


@inline
def _set_column(factor: Factor, place: int, edge: Edge) -> None:
    for p in range(place + 1):
        factor[p, place] = edge[p]
    factor[place, _Z] = edge[_Z]


@inner
def _rotate_to_end(factor: Factor, place: int, edge: Edge) -> None:
    """Move a column of R to the last place, and make R triangular again."""
    m = len(factor)
    for p in range(m):
        row = factor[p]
        start = max(place, p - 1)
        moved = row[place] if p <= place else 0.0
        target = row[start : m - 1]
        source = row[start + 1 : m]
        for q in range(len(target)):
            target[q] = source[q]
        row[m - 1] = moved
    for p in range(place, m - 1):
        upper = factor[p][p:]
        lower = factor[p + 1][p:]
        inverse = 1 / math.sqrt(upper[0] * upper[0] + lower[0] * lower[0])
        cos = upper[0] * inverse
        sin = lower[0] * inverse
        for q in range(len(upper)):
            rotated = cos * upper[q] + sin * lower[q]
            lower[q] = cos * lower[q] - sin * upper[q]
            upper[q] = rotated
    for p in range(m):
        edge[p] = factor[p, m - 1]
    edge[_Z] = factor[m - 1, _Z]
    if edge[_DIAGONAL] < 0:
        edge[_DIAGONAL] *= -1
        edge[_Z] *= -1


@inline
def _log_marginal_ratio(state: Hinges) -> float:
    result = 0.0
    for output in range(len(state.factor)):
        old = state.own_edge[output]
        new = state.candidate_edge[output]
        result += 0.5 * (new[_Z] * new[_Z] - old[_Z] * old[_Z])
        result -= math.log(new[_DIAGONAL] / old[_DIAGONAL])
    return result


@implements(learner.rebuild, Hinges)
def _rebuild(state: Hinges) -> None:
    for t in range(spare_slot(state.forest)):
        _evaluate(state, t)


@implements(learner.add_fit, Hinges)
def _add_fit(state: Hinges, out: PaddedFit) -> None:
    for output in range(len(out)):
        for t in range(spare_slot(state.forest)):
            add_rows(out[output], _coefficient(state.forest, t, output).value, state.basis[t])


@implements(learner.begin_sweep, Hinges)
def _begin_sweep(state: Hinges, quadratic: Quadratic) -> None:
    first = len(state.order) - spare_slot(state.forest)
    state.order[0] = _intercept_slot(state.forest)
    for place in range(first, len(state.order)):
        state.order[place] = place - first  # so that a chain remembers nothing outside its forest
    for output in range(len(state.factor)):
        edge = state.own_edge[output]
        for place in range(len(state.order)):
            _project(state, quadratic, output, state.order[place], place, edge)
            _set_column(state.factor[output], place, edge)


@implements(learner.detach, Hinges)
def _detach(state: Hinges, quadratic: Quadratic, t: int) -> None:
    order = state.order
    place = 0
    while order[place] != t:
        place += 1
    for p in range(place, len(order) - 1):
        order[p] = order[p + 1]
    order[-1] = t
    for output in range(len(state.factor)):
        _rotate_to_end(state.factor[output], place, state.own_edge[output])


@implements(learner.measure, Hinges)
def _measure(state: Hinges, quadratic: Quadratic, t: int, node: int) -> float:
    spare = spare_slot(state.forest)
    last = len(state.order) - 1
    _evaluate(state, spare)
    for output in range(len(state.factor)):
        _project(state, quadratic, output, spare, last, state.candidate_edge[output])
    return _log_marginal_ratio(state)


@implements(learner.remeasure, Hinges)
def _remeasure(state: Hinges, quadratic: Quadratic, t: int) -> float:
    spare = spare_slot(state.forest)
    last = len(state.order) - 1
    for output in range(len(state.factor)):
        factor = state.factor[output]
        linear = quadratic.linear[output]
        for p in range(last):
            explained = dot(factor[:p, p], factor[:, _Z])
            overlap = dot_rows(linear, state.basis[state.order[p]])
            factor[p, _Z] = (overlap - explained) / factor[p, p]
        _finish_edge(factor, linear, state.basis[t], last, state.own_edge[output])
        _finish_edge(factor, linear, state.basis[spare], last, state.candidate_edge[output])
    return _log_marginal_ratio(state)


@implements(learner.suggest, Hinges)
def _suggest(state: Hinges, t: int, slot: int, correlation: float, rng: Generator) -> None:
    last = len(state.order) - 1
    block = state.block
    for output in range(len(state.factor)):
        factor = state.factor[output]
        edge = state.own_edge[output] if slot == t else state.candidate_edge[output]
        block[last] = (edge[_Z] + rng.standard_normal()) / edge[_DIAGONAL]
        _coefficient(state.forest, slot, output).trial = block[last]
        for p in range(last - 1, -1, -1):
            known = edge[p] * block[last] + dot(factor[p][p + 1 : last], block[p + 1 :])
            block[p] = (factor[p, _Z] + rng.standard_normal() - known) / factor[p, p]
            _coefficient(state.forest, state.order[p], output).trial = block[p]


@implements(learner.log_weight, Hinges)
def _log_weight(state: Hinges, t: int, slot: int) -> float:
    """Leave out the terms that the two slots share."""
    last = len(state.order) - 1
    block = state.block
    twice = 0.0
    for output in range(len(state.factor)):
        factor = state.factor[output]
        edge = state.own_edge[output] if slot == t else state.candidate_edge[output]
        for p in range(last + 1):
            holder = state.order[p] if p < last else slot
            own = _coefficient(state.forest, holder, output)
            block[p] = own.value if slot == t else own.trial
            twice -= _prior_precision(state.forest, holder, output) * block[p] * block[p]
        score = edge[_DIAGONAL] * block[last] - edge[_Z]
        twice += score * score - 2 * math.log(edge[_DIAGONAL])
        for p in range(last):
            score = edge[p] * block[last] + dot(factor[p][p:last], block[p:]) - factor[p, _Z]
            twice += score * score
    return 0.5 * twice


@implements(learner.add_change, Hinges)
def _add_change(state: Hinges, t: int, out: PaddedFit) -> None:
    spare = spare_slot(state.forest)
    for output in range(len(out)):
        for slot in range(len(state.order) + 1):
            own = _coefficient(state.forest, slot, output)
            change = (0.0 if slot == t else own.trial) - (0.0 if slot == spare else own.value)
            add_rows(out[output], change, state.basis[slot])


@implements(learner.adopt, Hinges)
def _adopt(state: Hinges, t: int) -> None:
    old = state.basis[t]
    new = state.basis[spare_slot(state.forest)]
    for row in range(0, len(old), WIDTH):
        store(old, row, load(new, row))
    for output in range(len(state.factor)):
        for p in range(state.own_edge.shape[1]):
            state.own_edge[output, p] = state.candidate_edge[output, p]


@implements(learner.attach, Hinges)
def _attach(state: Hinges, quadratic: Quadratic, t: int, keep_trial: bool) -> None:
    for output in range(len(state.factor)):
        _set_column(state.factor[output], len(state.order) - 1, state.own_edge[output])
    if keep_trial:
        _keep_trials(state)


@implements(learner.relax, Hinges)
def _relax(state: Hinges, t: int, rng: Generator) -> bool:
    return False


@implements(learner.end_sweep, Hinges)
def _end_sweep(state: Hinges, rng: Generator) -> None:
    latest = state.order[-1]
    learner.suggest(state, latest, latest, 0.0, rng)
    _keep_trials(state)


@inner
def _keep_trials(state: Hinges) -> None:
    for output in range(len(state.factor)):
        for slot in state.order:
            own = _coefficient(state.forest, slot, output)
            own.value = own.trial
