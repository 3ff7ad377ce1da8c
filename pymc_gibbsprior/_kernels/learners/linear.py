"""The ensemble as a linear model, given its splits.

Its coefficients are independent and normal under the prior, with the precision of their output,
and do not carry the constant of f. They are the contrasts of trees, and the coefficients of the
products that have a factor and no constraint.
"""

from typing import Annotated

from ..arrays import Floats
from ..compiler.jit import dispatched, entry, implements, inline
from ..structure.forest import spare_slot
from ..structure.gates import LEAF
from ..structure.monotone import constraint_of
from .contrasts import evaluate_tree, find_contrasts, gather_leaves, spread_to_leaves
from .interface import Learner
from .products import Products, coefficient
from .trees import Trees

type Functions = Annotated[Floats, "coefficients, rows"]


@dispatched
def _read(state: Learner, output: int, out: Floats) -> int:
    raise NotImplementedError


@dispatched
def _write(state: Learner, output: int, values: Floats) -> None:
    raise NotImplementedError


@dispatched
def _evaluate(state: Learner, out: Functions) -> None:
    raise NotImplementedError


@entry
def read_coefficients(state: Learner, output: int, out: Floats) -> int:
    """Put them at the start of `out`, and return their number, or 0 if there are too many."""
    return _read(state, output, out)


@entry
def write_coefficients(state: Learner, output: int, values: Floats) -> None:
    """Replace those that `read_coefficients` gave."""
    _write(state, output, values)


@entry
def evaluate_functions(state: Learner, out: Functions) -> None:
    """Fill in what each coefficient multiplies."""
    _evaluate(state, out)


@implements(_read, Trees)
def _read_trees(state: Learner, output: int, out: Floats) -> int:
    place = 0
    for t in range(spare_slot(state.forest)):
        find_contrasts(state.forest, state.contrasts, t)
        gather_leaves(state.forest, state.contrasts, t, output)
        own, nodes = state.forest.coefficients[t], state.contrasts.nodes
        for i in range(state.forest.slots[t].size):
            if state.forest.nodes[t, i].column != LEAF:
                gap = own[i + 1, output].value - own[state.forest.nodes[t, i + 1].end, output].value
                out[place] = gap / (nodes[i].left - nodes[i].right)
                place += 1
    return place if place < len(state.contrasts.values) else 0


@implements(_write, Trees)
def _write_trees(state: Learner, output: int, values: Floats) -> None:
    place = 0
    for t in range(spare_slot(state.forest)):
        find_contrasts(state.forest, state.contrasts, t)
        gather_leaves(state.forest, state.contrasts, t, output)
        place = spread_to_leaves(state.forest, state.contrasts, t, output, values, place)


@implements(_evaluate, Trees)
def _evaluate_trees(state: Learner, out: Functions) -> None:
    contrasts = state.contrasts
    length, chunk = state.rows.bins.shape[1], contrasts.basis.shape[2]
    for start in range(0, length, chunk):
        place = 1
        for t in range(spare_slot(state.forest)):
            evaluate_tree(state, t, place, start, min(start + chunk, length))
            place += state.forest.slots[t].size // 2
        for i in range(len(out)):
            _copy(contrasts.basis[i + 1, contrasts.places[i + 1].copy], out[i][start:][:chunk])


@inline
def _copy(source: Floats, target: Floats) -> None:
    for row in range(len(target)):
        target[row] = source[row]


@inline
def _is_free(state: Products, t: int) -> bool:
    return bool(state.forest.slots[t].size > 1 and not constraint_of(state.forest, t)[0])


@implements(_read, Products)
def _read_products(state: Products, output: int, out: Floats) -> int:
    place = 0
    for t in range(spare_slot(state.forest)):
        if _is_free(state, t):
            out[place] = coefficient(state.forest, t, output).value
            place += 1
    return place


@implements(_write, Products)
def _write_products(state: Products, output: int, values: Floats) -> None:
    place = 0
    for t in range(spare_slot(state.forest)):
        if _is_free(state, t):
            coefficient(state.forest, t, output).value = values[place]
            place += 1


@implements(_evaluate, Products)
def _evaluate_products(state: Products, out: Functions) -> None:
    place = 0
    for t in range(spare_slot(state.forest)):
        if _is_free(state, t):
            _copy(state.basis[t], out[place])
            place += 1
