"""The types of cut in soft trees and products: their prior, where a ramp stands, and changes to it.

A ramp is centred on its cut. It falls from 1 to 0 in equal parts, linearly between its points.
"""

import math

import numpy as np
from numpy.random import Generator

from ..arrays import Record
from ..compiler.jit import inline, inner
from .forest import Forest, spare_slot
from .gates import GATES, HINGE, IN_VALUES, STEP, THRESHOLD
from .grid import Grid, cut_bin


@inline
def _is_cut(node: Record) -> bool:
    return bool(GATES[node.gate].family == THRESHOLD or GATES[node.gate].family == HINGE)


@inline
def is_ramp(forest: Forest, node: Record) -> bool:
    """Say whether a split is a ramp, in ranks or in values."""
    return bool(forest.cut_types[node.cut_type].n_pieces > 0)


@inline
def has_choice(forest: Forest, grid: Grid, node: Record) -> bool:
    """Say whether a split could be of another type. Two values leave nothing to smooth."""
    has_values = grid.columns[node.column].n_points > 1
    return bool(forest.settings[0].has_choice and _is_cut(node) and has_values)


@inline
def cut_type_chance(forest: Forest, grid: Grid, node: Record) -> float:
    """Return the prior probability of a split's cut type, given the rest of its rule."""
    if has_choice(forest, grid, node):
        return float(forest.cut_types[node.cut_type].share)
    fixed = forest.settings[0].fixed_cut_type if _is_cut(node) else STEP
    return 1.0 if node.cut_type == fixed else 0.0


@inline
def _quantile(grid: Grid, column: Record, at: float) -> float:
    """Interpolate between the cuts. Past the last tame one, go on by a unit for the full range."""
    tame = min(max(at, column.first_tame), column.last_tame)
    below = grid.points[column.start + int(tame)]
    above = grid.points[column.start + min(int(tame) + 1, column.last_tame)]
    value = min(below + (tame - int(tame)) * (above - below), above)
    return float(value + (at - tame) / column.n_points * column.unit)


@inner
def ramp_point(forest: Forest, grid: Grid, node: Record, k: int) -> float:
    """Return the value at which k of a ramp's pieces are past."""
    column = grid.columns[node.column]
    offset = node.width * (k / forest.cut_types[node.cut_type].n_pieces - 0.5)
    in_values = node.cut_type == IN_VALUES
    at = cut_bin(column, node) + (0.0 if in_values else offset * column.n_points)
    return float(_quantile(grid, column, at) + (offset * column.unit if in_values else 0.0))


@inner
def draw_cut_type(forest: Forest, node: Record, excluded: int, rng: Generator) -> None:
    """Draw a cut type by the shares, but for one or none (-1), and a width from its prior."""
    types = forest.cut_types
    left = rng.random() * (1 - (types[excluded].share if excluded >= 0 else 0.0))
    for cut_type in range(len(types)):
        if cut_type != excluded and left >= 0 and types[cut_type].share > 0:
            node.cut_type = cut_type
            left -= types[cut_type].share
    own = types[node.cut_type]
    node.width = own.narrowest * math.exp(rng.random() * math.log(own.widest / own.narrowest))


@inline
def change_cut_type(forest: Forest, node: Record, rng: Generator) -> float:
    """Give a cut another type, and return the log ratio. A ramp that stays one keeps its width."""
    old_type = node.cut_type
    old_width = node.width
    was_ramp = is_ramp(forest, node)
    draw_cut_type(forest, node, old_type, rng)
    if was_ramp:
        node.width = old_width
    odds = (1 - forest.cut_types[old_type].share) / (1 - forest.cut_types[node.cut_type].share)
    return float(np.log(odds))


@inline
def nudge_width(forest: Forest, node: Record, rng: Generator) -> bool:
    """Change a ramp's log width, symmetrically. Return False if that leaves the prior's support."""
    node.width *= math.exp(math.exp(-2 * rng.random()) * rng.standard_normal())
    return bool(
        forest.cut_types[node.cut_type].narrowest
        < node.width
        < forest.cut_types[node.cut_type].widest
    )


@inner
def update_shares(forest: Forest, grid: Grid, rng: Generator) -> None:
    """Draw the cut types' shares from their Dirichlet conditional."""
    types = forest.cut_types
    if not forest.settings[0].has_choice:
        return
    for cut_type in range(len(types)):
        types[cut_type].share = types[cut_type].concentration
    for t in range(spare_slot(forest)):
        for i in range(forest.slots[t].size):
            node = forest.nodes[t, i]
            if node.column >= 0 and has_choice(forest, grid, node):
                types[node.cut_type].share += 1
    total = 0.0
    for cut_type in range(len(types)):
        types[cut_type].share = rng.standard_gamma(types[cut_type].share)
        total += types[cut_type].share
    for cut_type in range(len(types)):
        types[cut_type].share /= total
