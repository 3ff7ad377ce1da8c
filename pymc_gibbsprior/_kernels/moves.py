"""Proposals for the structure of one learner.

Each writes a candidate to the spare slot and leaves the urn's counts as it found them. It
returns the log of (prior ratio) x (reverse over forward proposal), and the root of the subtree
that it changed. A move that does not apply returns minus infinity.
"""

import numpy as np
from numpy.random import Generator

from . import urn as polya
from .forest import (
    MAX_NODES,
    Forest,
    copy_learner,
    copy_nodes,
    filler,
    index,
    link,
    log_cut_density,
    make_terminal,
    spare_slot,
)
from .gates import LEAF
from .jit import Array, inline, inner, spliced
from .rules import Grid, draw_rule, nudge_rule, pick
from .urn import Urn

MOVES = (
    "birth",
    "death",
    "insert",
    "remove",
    "change",
    "shift",
    "pivot",
    "prior",
    "particle",
    "refresh",
    "slide",
)
BIRTH, DEATH, INSERT, REMOVE, CHANGE, SHIFT, PIVOT, PRIOR, PARTICLE, REFRESH, SLIDE = range(
    len(MOVES)
)

_NO_MOVE = (-np.inf, 0)
_LEAVES, _TWIGS, _SPLITS, _FILLERS, _NOT_VOID = range(5)


@inline
def _is_among(nodes: Array, i: int, kind: int, ending: int) -> bool:
    column = nodes[i].column
    if kind == _TWIGS:
        return bool(nodes[i].end == i + 3)
    if kind == _SPLITS:
        return bool(column >= 0)
    return bool(column == (LEAF if kind == _LEAVES else ending))


@inline
def _count(forest: Forest, slot: int, kind: int) -> int:
    size, chains = int(forest.slots[slot].size), forest.settings[0].chains
    if kind == _TWIGS:
        count = 0
        for i in range(size):
            count += forest.nodes[slot, i].end == i + 3
        return count
    leaves = 1 if chains else size // 2 + 1
    if kind == _NOT_VOID:
        return size // 2 + leaves
    return size // 2 if chains and kind == _FILLERS else leaves


@inline
def _nth(forest: Forest, slot: int, kind: int, n: int) -> int:
    if kind == _NOT_VOID:  # the void nodes come last
        return n
    i = -1
    while n >= 0:
        i += 1
        n -= _is_among(forest.nodes[slot], i, kind, filler(forest))
    return i


@inline
def pick_split(forest: Forest, t: int, rng: Generator) -> int:
    """Choose uniformly among a learner's splits. It must have one."""
    return _nth(forest, t, _SPLITS, pick(forest.slots[t].size // 2, rng))


@inner
def _log_graft_odds(forest: Forest, small: int, large: int, anywhere: bool) -> float:
    """Return the log of (ways to choose a graft) over (ways to choose its pruning)."""
    if not anywhere:
        return float(np.log(_count(forest, small, _LEAVES) / _count(forest, large, _TWIGS)))
    sides = 1 if forest.settings[0].chains else 2
    return float(np.log(sides * _count(forest, small, _NOT_VOID) / _count(forest, large, _FILLERS)))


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
def _log_prior_ratio(forest: Forest, t: int, size: int) -> float:
    return float(index(forest, spare_slot(forest), size) - forest.slots[t].log_prior)


@spliced
def _graft(
    forest: Forest, grid: Grid, urn: Urn, t: int, anywhere: bool, rng: Generator
) -> tuple[float, int]:
    """BIRTH splits a leaf. INSERT puts a split above any node, with a leaf on its other side."""
    spare, size = spare_slot(forest), forest.slots[t].size
    if size == MAX_NODES:
        return _NO_MOVE
    kind = _NOT_VOID if anywhere else _LEAVES
    i = _nth(forest, t, kind, pick(_count(forest, t, kind), rng))
    end = forest.nodes[t, i].end
    copy_nodes(forest, t, 0, i + 1, spare, 0)
    goes_right = anywhere and not forest.settings[0].chains and rng.random() < 0.5
    copy_nodes(forest, t, i, end, spare, i + 1 + goes_right)
    make_terminal(forest, spare, i + 1 if goes_right else end + 1, filler(forest))
    copy_nodes(forest, t, end, size, spare, end + 2)
    log_ratio = _new_rule(forest, grid, urn, i, rng)
    log_ratio += _log_prior_ratio(forest, t, size + 2)
    return log_ratio + _log_graft_odds(forest, t, spare, anywhere), i


@spliced
def _prune(forest: Forest, urn: Urn, t: int, anywhere: bool, rng: Generator) -> tuple[float, int]:
    """DEATH undoes BIRTH, and REMOVE undoes INSERT."""
    spare, size, nodes = spare_slot(forest), forest.slots[t].size, forest.nodes[t]
    if size == 1:
        return _NO_MOVE
    kind = _FILLERS if anywhere else _TWIGS
    chosen = _nth(forest, t, kind, pick(_count(forest, t, kind), rng))
    i = nodes[chosen].parent if anywhere else chosen
    kept = i + 2 if chosen == i + 1 else i + 1
    copy_nodes(forest, t, 0, i, spare, 0)
    at = copy_nodes(forest, t, kept, nodes[kept].end, spare, i)
    copy_nodes(forest, t, nodes[i].end, size, spare, at)
    log_ratio = _old_rule(forest, urn, t, i) + _log_prior_ratio(forest, t, size - 2)
    polya.add(urn, nodes[i].variable)
    return log_ratio - _log_graft_odds(forest, spare, t, anywhere), i


@spliced
def _alter(
    forest: Forest, grid: Grid, urn: Urn, t: int, slightly: bool, rng: Generator
) -> tuple[float, int]:
    """CHANGE redraws the rule of any split (SWAP, for hinges). SHIFT nudges it."""
    spare, size = spare_slot(forest), forest.slots[t].size
    if size == 1:
        return _NO_MOVE
    i = pick_split(forest, t, rng)
    copy_learner(forest, t, spare)
    if slightly:
        log_ratio = 0.0 if nudge_rule(forest, grid, spare, i, rng) else -np.inf
    else:
        log_ratio = _old_rule(forest, urn, t, i)
        log_ratio += _new_rule(forest, grid, urn, i, rng)
        polya.add(urn, forest.nodes[t, i].variable)
    return log_ratio + _log_prior_ratio(forest, t, size), i


@spliced
def _pivot(forest: Forest, t: int, rng: Generator) -> tuple[float, int]:
    """PIVOT exchanges a split with its parent, keeping the region of one of its two sides.

    The move is its own inverse. On a single column it is a rotation, and keeps every region.
    """
    spare, size, nodes = spare_slot(forest), forest.slots[t].size, forest.nodes[t]
    if size < 5:
        return _NO_MOVE
    child = _nth(forest, t, _SPLITS, 1 + pick(size // 2 - 1, rng))
    parent = nodes[child].parent
    child_is_left, keep_left = child == parent + 1, rng.random() < 0.5
    left, right = child + 1, int(nodes[child + 1].end)
    kept, outer = (left, right) if keep_left else (right, left)
    sibling = int(nodes[child].end) if child_is_left else parent + 1
    at = copy_nodes(forest, t, 0, parent, spare, 0)
    at = copy_nodes(forest, t, child, child + 1, spare, at)
    if not keep_left:
        at = copy_nodes(forest, t, outer, nodes[outer].end, spare, at)
    at = copy_nodes(forest, t, parent, parent + 1, spare, at)
    for side in (kept, sibling) if child_is_left else (sibling, kept):
        at = copy_nodes(forest, t, side, nodes[side].end, spare, at)
    if keep_left:
        at = copy_nodes(forest, t, outer, nodes[outer].end, spare, at)
    copy_nodes(forest, t, nodes[parent].end, size, spare, at)
    return _log_prior_ratio(forest, t, size), parent


@inner
def grow(forest: Forest, grid: Grid, urn: Urn, rng: Generator) -> bool:
    """Grow the candidate from the prior, given the urn. Return False if it gets too large.

    Each split joins the urn while the learner grows. The weights of variables play no part.
    """
    spare = spare_slot(forest)
    nodes, size, unfinished = forest.nodes[spare], 0, 1
    while unfinished > 0 and size + unfinished <= MAX_NODES:
        link(nodes, size)
        is_right = size > 0 and nodes[size].parent != size - 1
        make_terminal(forest, spare, size, filler(forest) if is_right else LEAF)
        unfinished -= 1
        if nodes[size].column == LEAF and rng.random() < forest.branching[nodes[size].depth, 0]:
            draw_rule(forest, grid, spare, size, polya.draw(urn, False, rng), rng)
            polya.add(urn, nodes[size].variable)
            unfinished += 2
        size += 1
    for i in range(size):
        if nodes[i].column >= 0:
            polya.remove(urn, nodes[i].variable)
    return unfinished == 0 and index(forest, spare, size) > -np.inf


@inner
def enter_urn(forest: Forest, urn: Urn, slot: int) -> float:
    """Count a learner's splits, and return the log of its prior over its chance in `grow`."""
    log_importance = 0.0
    for node in forest.nodes[slot, : forest.slots[slot].size]:
        if node.column >= 0:
            if urn.totals[0].weighted:
                log_importance += polya.log_importance(urn, node.variable, False)
            polya.add(urn, node.variable)
    return log_importance


@inner
def leave_urn(forest: Forest, urn: Urn, slot: int) -> None:
    """Take a learner's splits out of the urn."""
    for node in forest.nodes[slot, : forest.slots[slot].size]:
        if node.column >= 0:
            polya.remove(urn, node.variable)


@spliced
def _regrow(forest: Forest, grid: Grid, urn: Urn, t: int, rng: Generator) -> tuple[float, int]:
    """PRIOR grows a whole new learner, given the others."""
    leave_urn(forest, urn, t)
    log_ratio = -np.inf
    if grow(forest, grid, urn, rng):
        log_ratio = enter_urn(forest, urn, spare_slot(forest))
        leave_urn(forest, urn, spare_slot(forest))
    return log_ratio - enter_urn(forest, urn, t), 0


@inner
def propose(
    forest: Forest, grid: Grid, urn: Urn, t: int, move: int, rng: Generator
) -> tuple[float, int]:
    """Propose a new structure for learner t. REFRESH proposes the one that it has."""
    if move <= REMOVE:
        if move % 2 == BIRTH:
            return _graft(forest, grid, urn, t, move == INSERT, rng)
        return _prune(forest, urn, t, move == REMOVE, rng)
    if move <= SHIFT:
        return _alter(forest, grid, urn, t, move == SHIFT, rng)
    if move == PIVOT:
        return _pivot(forest, t, rng)
    if move == REFRESH:
        copy_learner(forest, t, spare_slot(forest))
        return 0.0, 0
    return _regrow(forest, grid, urn, t, rng)
