"""Proposals for the structure of one learner.

Each writes a candidate to the spare slot and leaves the urn's counts as it found them. It
returns the log of (prior ratio) x (reverse over forward proposal), and the root of the subtree
that it changed. A move that does not apply returns minus infinity.
"""

import math

import numpy as np
from numpy.random import Generator

from ..compiler.jit import inline, inner
from ..structure import urn as polya
from ..structure.chance import pick
from ..structure.cut_types import change_cut_type, has_choice, is_ramp, nudge_width
from ..structure.forest import MAX_NODES, Forest, copy_learner, log_cut_density, spare_slot
from ..structure.grid import Grid
from ..structure.growth import enter_urn, grow, leave_urn
from ..structure.rules import draw_rule, nudge_rule
from ..structure.urn import Urn
from .sites import LEAVES, NOT_VOID, SPLITS, STUBS, TWIGS, count_sites, nth_site, pick_site
from .surgery import graft_at, log_shape_ratio, pivot_at, prune_at
from .table import GRAFT, KEEP, NUDGE, PIVOT, PRUNE, RECAST, REDRAW, REGROW, RESIZE, TABLE

type Proposal = tuple[float, int]

NO_MOVE = (-np.inf, 0)


@inner
def _log_graft_odds(forest: Forest, small: int, large: int, anywhere: bool) -> float:
    """Return the log of (ways to choose a graft) over (ways to choose its pruning)."""
    if not anywhere:
        return math.log(count_sites(forest, small, LEAVES) / count_sites(forest, large, TWIGS))
    sides = 1 if forest.settings[0].right_side_void else 2
    grafts = sides * count_sites(forest, small, NOT_VOID)
    return math.log(grafts / count_sites(forest, large, STUBS))


@inner
def _new_rule(forest: Forest, grid: Grid, urn: Urn, i: int, rng: Generator) -> float:
    """Draw the rule of a node of the candidate, and return its part of the log ratio."""
    spare = spare_slot(forest)
    variable = polya.draw(urn, True, rng)
    draw_rule(forest, grid, spare, i, variable, rng)
    return polya.log_importance(urn, variable, True) - log_cut_density(forest.nodes[spare], i)


@inner
def _old_rule(forest: Forest, urn: Urn, t: int, i: int) -> float:
    """Take a split out of the urn, and return the reverse of `_new_rule`."""
    variable = forest.nodes[t, i].variable
    polya.remove(urn, variable)
    return log_cut_density(forest.nodes[t], i) - polya.log_importance(urn, variable, True)


@inline
def _graft(
    forest: Forest, grid: Grid, urn: Urn, t: int, anywhere: bool, rng: Generator
) -> Proposal:
    """Split a leaf (birth), or put a split above any node (insert)."""
    if forest.slots[t].size == MAX_NODES:
        return NO_MOVE
    i = pick_site(forest, t, NOT_VOID if anywhere else LEAVES, rng)
    has_two_sides = anywhere and not forest.settings[0].right_side_void
    graft_at(forest, t, i, has_two_sides and rng.random() < 0.5)
    log_ratio = _new_rule(forest, grid, urn, i, rng)
    log_ratio += log_shape_ratio(forest, t, 1)
    return log_ratio + _log_graft_odds(forest, t, spare_slot(forest), anywhere), i


@inline
def _prune(forest: Forest, urn: Urn, t: int, anywhere: bool, rng: Generator) -> Proposal:
    """Undo a birth (death), or an insertion (remove)."""
    if forest.slots[t].size == 1:
        return NO_MOVE
    site = pick_site(forest, t, STUBS if anywhere else TWIGS, rng)
    i = forest.nodes[t, site].parent if anywhere else site
    prune_at(forest, t, i, site == i + 1)
    log_ratio = _old_rule(forest, urn, t, i) + log_shape_ratio(forest, t, -1)
    polya.add(urn, forest.nodes[t, i].variable)
    return log_ratio - _log_graft_odds(forest, spare_slot(forest), t, anywhere), i


@inline
def _redraw(forest: Forest, grid: Grid, urn: Urn, t: int, rng: Generator) -> Proposal:
    """Draw a new rule for any split."""
    if forest.slots[t].size == 1:
        return NO_MOVE
    i = pick_site(forest, t, SPLITS, rng)
    copy_learner(forest, t, spare_slot(forest))
    log_ratio = _old_rule(forest, urn, t, i)
    log_ratio += _new_rule(forest, grid, urn, i, rng)
    polya.add(urn, forest.nodes[t, i].variable)
    return log_ratio + log_shape_ratio(forest, t, 0), i


@inline
def _nudge(forest: Forest, grid: Grid, t: int, rng: Generator) -> Proposal:
    """Change any split's rule a little."""
    if forest.slots[t].size == 1:
        return NO_MOVE
    i = pick_site(forest, t, SPLITS, rng)
    copy_learner(forest, t, spare_slot(forest))
    if not nudge_rule(forest, grid, spare_slot(forest), i, rng):
        return NO_MOVE
    return log_shape_ratio(forest, t, 0), i


@inline
def _reshape(forest: Forest, grid: Grid, t: int, keep_type: bool, rng: Generator) -> Proposal:
    """Change the width of a ramp, or the type of any cut."""
    if forest.slots[t].size == 1:
        return NO_MOVE
    i = pick_site(forest, t, SPLITS, rng)
    copy_learner(forest, t, spare_slot(forest))
    node = forest.nodes[spare_slot(forest), i]
    if keep_type:
        return (0.0, i) if is_ramp(forest, node) and nudge_width(forest, node, rng) else NO_MOVE
    return (change_cut_type(forest, node, rng), i) if has_choice(forest, grid, node) else NO_MOVE


@inline
def _pivot(forest: Forest, t: int, rng: Generator) -> Proposal:
    """Exchange a split with its parent.

    The move is its own inverse. On a single column it is a rotation, and keeps every region.
    """
    n_splits = forest.slots[t].size // 2
    if n_splits < 2:
        return NO_MOVE
    child = nth_site(forest, t, SPLITS, 1 + pick(n_splits - 1, rng))
    pivot_at(forest, t, child, rng.random() < 0.5)
    return log_shape_ratio(forest, t, 0), forest.nodes[t, child].parent


@inline
def _regrow(forest: Forest, grid: Grid, urn: Urn, t: int, rng: Generator) -> Proposal:
    """Grow a whole new learner from the prior, given the others."""
    leave_urn(forest, urn, t)
    log_ratio = -np.inf
    if grow(forest, grid, urn, rng):
        log_ratio = enter_urn(forest, urn, spare_slot(forest))
        leave_urn(forest, urn, spare_slot(forest))
    return log_ratio - enter_urn(forest, urn, t), 0


@inner
def propose(forest: Forest, grid: Grid, urn: Urn, t: int, move: int, rng: Generator) -> Proposal:
    """Propose a new structure for learner t, by a move of the table."""
    proposer = TABLE[move].proposer
    if proposer == GRAFT:
        return _graft(forest, grid, urn, t, TABLE[move].anywhere, rng)
    if proposer == PRUNE:
        return _prune(forest, urn, t, TABLE[move].anywhere, rng)
    if proposer == REDRAW:
        return _redraw(forest, grid, urn, t, rng)
    if proposer == NUDGE:
        return _nudge(forest, grid, t, rng)
    if proposer == PIVOT:
        return _pivot(forest, t, rng)
    if proposer == REGROW:
        return _regrow(forest, grid, urn, t, rng)
    if proposer in (RECAST, RESIZE):
        return _reshape(forest, grid, t, proposer == RESIZE, rng)
    if proposer == KEEP:
        copy_learner(forest, t, spare_slot(forest))
        return 0.0, 0
    raise NotImplementedError


@inline
def has_room(forest: Forest, urn: Urn, t: int) -> bool:
    """Say whether the ensemble can hold the candidate in place of learner t."""
    growth = (forest.slots[spare_slot(forest)].size - forest.slots[t].size) // 2
    return bool(urn.totals[0].n_splits + growth <= forest.settings[0].max_splits)


@inner
def replace_learner(forest: Forest, urn: Urn, t: int) -> None:
    """Put the candidate in place of learner t."""
    leave_urn(forest, urn, t)
    copy_learner(forest, spare_slot(forest), t)
    enter_urn(forest, urn, t)
