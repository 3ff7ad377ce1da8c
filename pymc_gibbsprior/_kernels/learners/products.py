"""Products of gates as a learner, with their coefficients integrated out together.

The coefficients' conditional is kept in square-root form. The learner being updated is rotated to
the last place, so that a candidate only replaces the last edge. The edge's diagonal entry and its z
then give the marginal likelihood (the supplement's Lambda, given the other learners' shapes alone).
If f has an intercept, that is a product of no factors with a prior of its own, in the first place.

A product with a constraint has a half-normal coefficient (see `structure.monotone`). That has a
place only while its product is being updated, and is *held* at its value otherwise.
"""

import math
from typing import Annotated, NamedTuple

import numpy as np
from numpy.random import Generator

from ..arrays import Floats, Integers, PaddedFit, PaddedRows, Record
from ..compiler.jit import implements, inline, inner
from ..compiler.lanes import WIDTH, add, load, multiply, padded, splat, store, zeros
from ..structure.chance import log_normal_ratio, normal_excess
from ..structure.forest import Forest, keep_trials, spare_slot
from ..structure.gates import HINGED, RISING
from ..structure.grid import Grid, Rows
from ..structure.monotone import constraint_of
from . import interface as learner
from .gating import Pieces, multiply_by_hinge, new_pieces, place_ramp, share_by_gate
from .interface import CANDIDATE, OWN, Quadratic
from .triangular import Edge, Z, finish_edge, rotate_to, set_column, solve_column
from .vectors import add_rows, dot, dot_four, dot_rows, fill_rows


class Products(NamedTuple):
    """A sum of products. All but `basis` is stale outside a sweep."""

    forest: Forest
    grid: Grid
    rows: Rows
    basis: Annotated[Floats, "slots + 1, padded rows"]  # each product on the rows, then ones
    pool: Annotated[Floats, "slots + 2 x padded rows"]  # `basis` and `scratch`, end to end
    order: Annotated[Integers, "places"]  # the learner in each place of the factor
    last: Annotated[Integers, "1"]  # the last place in use
    factor: Annotated[Floats, "outputs, places, places + 1"]
    held: PaddedFit  # the curvature times the sum of the held products
    edges: Annotated[Floats, "2, outputs, places + 1"]  # the detached learner's, the candidate's
    block: Annotated[Floats, "places"]  # this and the next two are scratch
    scratch: PaddedRows
    pieces: Pieces


def new_products(forest: Forest, grid: Grid, rows: Rows) -> Products:
    """Allocate the state, which is stale until `learner.rebuild` has run."""
    n_places = len(forest.slots) - 1 + int(forest.settings["has_intercept"][0])
    k = len(forest.outputs)
    n_rows = rows.n_rows
    pool = zeros((len(forest.slots) + 2, padded(n_rows)))
    pool[-2] = 1.0
    return Products(
        forest,
        grid,
        rows,
        basis=pool[:-1],
        pool=pool.ravel(),
        order=np.arange(n_places),
        last=np.zeros(1, np.int64),
        factor=np.zeros((k, n_places, n_places + 1)),
        held=zeros((k, padded(n_rows))),
        edges=np.zeros((2, k, n_places + 1)),
        block=np.zeros(n_places),
        scratch=pool[-1],
        pieces=new_pieces(forest),
    )


@inline
def _intercept_slot(forest: Forest) -> int:
    return len(forest.slots)


@inline
def coefficient(forest: Forest, slot: int, output: int) -> Record:
    """Return that of a product, or the intercept."""
    if slot == _intercept_slot(forest):
        return forest.intercepts[output]
    return forest.coefficients[slot, forest.slots[slot].size // 2, output]


@inline
def _prior_precision(forest: Forest, slot: int, output: int) -> float:
    own = forest.outputs[output]
    return float(own.intercept_precision if slot == _intercept_slot(forest) else own.precision)


@inline
def _sign(state: Products, slot: int) -> float:
    """Return the sign that a product's coefficients must have, or 0."""
    return constraint_of(state.forest, slot)[0]


@inner
def _evaluate(state: Products, slot: int) -> None:
    product = state.basis[slot]
    n = len(product)
    whole = _intercept_slot(state.forest)
    if state.forest.slots[slot].size == 1:
        fill_rows(product, 1.0)
    for i in range(state.forest.slots[slot].size // 2):
        node = state.forest.nodes[slot, i]
        if node.cut_type == HINGED:
            multiply_by_hinge(state, node, state.basis[whole], product)
        else:
            void = len(state.basis)
            left, right = (void, slot) if node.gate == RISING else (slot, void)
            place_ramp(state, node, state.pieces)
            sides = (whole * n, left * n, right * n)
            share_by_gate(state, slot, i, state.pieces, state.pool, sides, 0, n)
        whole = slot


@inner
def _linear(state: Products, quadratic: Quadratic, output: int, slot: int) -> float:
    product = state.basis[slot]
    linear = dot_rows(quadratic.linear[output], product)
    if state.forest.settings[0].is_constrained:
        linear -= dot_rows(state.held[output], product)
    return linear


@inner
def _project(
    state: Products, quadratic: Quadratic, output: int, slot: int, place: int, edge: Edge
) -> None:
    """Compute the edge that a product would have after the learners in the first places."""
    product = state.basis[slot]
    weighted = state.scratch
    curvature = quadratic.curvature[output]
    for row in range(0, len(product), WIDTH):
        store(weighted, row, multiply(load(curvature, row), load(product, row)))
    order, n = state.order, len(product)
    for p in range(0, place - 3, 4):
        starts = (order[p] * n, order[p + 1] * n, order[p + 2] * n, order[p + 3] * n)
        edge[p], edge[p + 1], edge[p + 2], edge[p + 3] = dot_four(state.pool, starts, weighted, n)
    for p in range(place // 4 * 4, place):
        edge[p] = dot_rows(weighted, state.basis[order[p]])
    prior = _prior_precision(state.forest, slot, output)
    solve_column(state.factor[output], place, dot_rows(weighted, product), prior, edge)
    finish_edge(state.factor[output], place, _linear(state, quadratic, output, slot), edge)


@inner
def _hold(state: Products, quadratic: Quadratic, output: int, t: int, value: float) -> None:
    """Add a multiple of product t to the held ones."""
    held = state.held[output]
    for row in range(0, len(held), WIDTH):
        weighted = multiply(load(quadratic.curvature[output], row), load(state.basis[t], row))
        store(held, row, add(load(held, row), multiply(splat(value), weighted)))


@inner
def _hold_last(state: Products, quadratic: Quadratic, output: int, t: int, value: float) -> None:
    """Do that for the product in the last place, and let z know."""
    _hold(state, quadratic, output, t, value)
    for p in range(state.last[0]):
        state.factor[output, p, Z] -= value * state.edges[OWN, output, p]


@inner
def _log_marginal(state: Products, t: int, slot: int) -> float:
    """Return the log of the integral over the block, but for the terms that the two slots share."""
    sign, result = constraint_of(state.forest, slot)
    for output in range(len(state.factor)):
        edge = state.edges[int(slot != t), output]
        result += math.log(2) + log_normal_ratio(sign * edge[Z]) if sign else edge[Z] * edge[Z] / 2
        result -= math.log(edge[state.last[0]])
    return result


@inner
def _suggest_last(state: Products, t: int, slot: int, rng: Generator) -> None:
    """Draw the trial values of the last place, with the others integrated out."""
    sign = _sign(state, slot)
    for output in range(len(state.factor)):
        edge = state.edges[int(slot != t), output]
        z = edge[Z]
        scaled = sign * normal_excess(-sign * z, rng) if sign else z + rng.standard_normal()
        coefficient(state.forest, slot, output).trial = scaled / edge[state.last[0]]


@inner
def _suggest_before(state: Products, output: int, stop: int, rng: Generator) -> None:
    """Draw trial values for the places before `stop`, whose z less the rest is in `block`."""
    factor = state.factor[output]
    block = state.block
    for p in range(stop - 1, -1, -1):
        known = dot(factor[p][p + 1 : stop], block[p + 1 :])
        block[p] = (block[p] + rng.standard_normal() - known) / factor[p, p]
        coefficient(state.forest, state.order[p], output).trial = block[p]


@inner
def _keep_block(state: Products) -> None:
    for output in range(len(state.factor)):
        for slot in state.order[: state.last[0] + 1]:
            own = coefficient(state.forest, slot, output)
            own.value = own.trial


@implements(learner.rebuild, Products)
def _rebuild(state: Products) -> None:
    for t in range(spare_slot(state.forest)):
        _evaluate(state, t)


@implements(learner.add_fit, Products)
def _add_fit(state: Products, out: PaddedFit) -> None:
    for output in range(len(out)):
        for t in range(spare_slot(state.forest)):
            add_rows(out[output], coefficient(state.forest, t, output).value, state.basis[t])


@implements(learner.read_fit, Products)
def _read_fit(state: Products, quadratic: Quadratic, out: PaddedFit) -> None:
    learner.add_up(state, out)


@implements(learner.begin_sweep, Products)
def _begin_sweep(state: Products, quadratic: Quadratic) -> None:
    """Order the places afresh, so that a chain remembers nothing outside its forest."""
    forest = state.forest
    n_places = len(state.order) - spare_slot(forest)
    state.order[0] = _intercept_slot(forest)
    for output in range(len(state.factor)):
        fill_rows(state.held[output], 0.0)
    for t in range(spare_slot(forest)):
        if _sign(state, t):
            for output in range(len(state.factor)):
                _hold(state, quadratic, output, t, coefficient(forest, t, output).value)
        else:
            state.order[n_places] = t
            n_places += 1
    state.last[0] = n_places - 1
    for output in range(len(state.factor)):
        edge = state.edges[OWN, output]
        for place in range(n_places):
            _project(state, quadratic, output, state.order[place], place, edge)
            set_column(state.factor[output], place, edge)


@implements(learner.detach, Products)
def _detach(state: Products, quadratic: Quadratic, t: int) -> None:
    order = state.order
    if _sign(state, t):
        state.last[0] += 1
        for output in range(len(state.factor)):
            edge = state.edges[OWN, output]
            _project(state, quadratic, output, t, state.last[0], edge)
            _hold_last(state, quadratic, output, t, -coefficient(state.forest, t, output).value)
            linear = _linear(state, quadratic, output, t)
            finish_edge(state.factor[output], state.last[0], linear, edge)
    else:
        place = 0
        while order[place] != t:
            place += 1
        for p in range(place, state.last[0]):
            order[p] = order[p + 1]
        for output in range(len(state.factor)):
            rotate_to(state.factor[output], place, state.last[0], state.edges[OWN, output])
    order[state.last[0]] = t


@implements(learner.measure, Products)
def _measure(state: Products, quadratic: Quadratic, t: int, node: int) -> float:
    spare = spare_slot(state.forest)
    if constraint_of(state.forest, spare)[1] == -np.inf:
        return -np.inf
    _evaluate(state, spare)
    for output in range(len(state.factor)):
        _project(state, quadratic, output, spare, state.last[0], state.edges[CANDIDATE, output])
    return _log_marginal(state, t, spare) - _log_marginal(state, t, t)


@implements(learner.remeasure, Products)
def _remeasure(state: Products, quadratic: Quadratic, t: int) -> float:
    spare = spare_slot(state.forest)
    last = state.last[0]
    for output in range(len(state.factor)):
        factor = state.factor[output]
        for p in range(last):
            explained = dot(factor[:p, p], factor[:, Z])
            linear = _linear(state, quadratic, output, state.order[p])
            factor[p, Z] = (linear - explained) / factor[p, p]
        for slot in (t, spare):
            linear = _linear(state, quadratic, output, slot)
            finish_edge(factor, last, linear, state.edges[int(slot != t), output])
    return _log_marginal(state, t, spare) - _log_marginal(state, t, t)


@implements(learner.suggest, Products)
def _suggest(state: Products, t: int, slot: int, correlation: float, rng: Generator) -> None:
    last = state.last[0]
    _suggest_last(state, t, slot, rng)
    for output in range(len(state.factor)):
        edge = state.edges[int(slot != t), output]
        value = coefficient(state.forest, slot, output).trial
        for p in range(last):
            state.block[p] = state.factor[output, p, Z] - edge[p] * value
        _suggest_before(state, output, last, rng)


@implements(learner.log_weight, Products)
def _log_weight(state: Products, t: int, slot: int) -> float:
    """Leave out the terms that the two slots share."""
    last = state.last[0]
    block = state.block
    twice = 0.0
    for output in range(len(state.factor)):
        factor = state.factor[output]
        edge = state.edges[int(slot != t), output]
        for p in range(last + 1):
            holder = state.order[p] if p < last else slot
            own = coefficient(state.forest, holder, output)
            block[p] = own.value if slot == t else own.trial
            twice -= _prior_precision(state.forest, holder, output) * block[p] * block[p]
        twice += edge[last] * block[last] * (edge[last] * block[last] - 2 * edge[Z])
        for p in range(last):
            score = edge[p] * block[last] + dot(factor[p][p:last], block[p:]) - factor[p, Z]
            twice += score * score
    return 0.5 * twice + _log_marginal(state, t, slot)


@implements(learner.add_change, Products)
def _add_change(state: Products, t: int, out: PaddedFit) -> None:
    spare = spare_slot(state.forest)
    for output in range(len(out)):
        for slot in state.order[: state.last[0] + 1]:
            own = coefficient(state.forest, slot, output)
            add_rows(out[output], (0.0 if slot == t else own.trial) - own.value, state.basis[slot])
        add_rows(out[output], coefficient(state.forest, spare, output).trial, state.basis[spare])


@implements(learner.adopt, Products)
def _adopt(state: Products, t: int) -> None:
    old = state.basis[t]
    new = state.basis[spare_slot(state.forest)]
    for row in range(0, len(old), WIDTH):
        store(old, row, load(new, row))
    for output in range(len(state.factor)):
        for p in range(state.edges.shape[2]):
            state.edges[OWN, output, p] = state.edges[CANDIDATE, output, p]


@implements(learner.attach, Products)
def _attach(state: Products, quadratic: Quadratic, t: int, keep_trial: bool) -> None:
    if keep_trial:
        _keep_block(state)
    if _sign(state, t):
        for output in range(len(state.factor)):
            _hold_last(state, quadratic, output, t, coefficient(state.forest, t, output).value)
        state.last[0] -= 1
    else:
        for output in range(len(state.factor)):
            set_column(state.factor[output], state.last[0], state.edges[OWN, output])


@implements(learner.relax, Products)
def _relax(state: Products, t: int, rng: Generator) -> bool:
    """Draw a coefficient that is to be held. No move reads the others before `end_sweep`."""
    if _sign(state, t):
        _suggest_last(state, t, t, rng)
        keep_trials(state.forest, t)
    return False


@implements(learner.end_sweep, Products)
def _end_sweep(state: Products, rng: Generator) -> None:
    for output in range(len(state.factor)):
        for p in range(state.last[0] + 1):
            state.block[p] = state.factor[output, p, Z]
        _suggest_before(state, output, state.last[0] + 1, rng)
    _keep_block(state)
