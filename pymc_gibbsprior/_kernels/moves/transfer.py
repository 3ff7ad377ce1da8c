"""The transfer: many splits go from one variable to another at once.

If all go, one variable leaves in a single move, and if the other was unused it enters. The splits
change one after another, in a random order, and the reverse move takes the same steps backwards.
One Metropolis decision covers the whole path.

A *toggle* starts from a variable in doubt, by the learned proposal. If that has splits, all go to
a partner, and otherwise it takes some of the partner's. Other transfers start from any in use.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from ..arrays import Record
from ..compiler.jit import entry, inline, inner
from ..learners import interface as learner
from ..learners.interface import Learner, Quadratic
from ..structure import urn as polya
from ..structure.chance import accepts, pick
from ..structure.cut_types import cut_type_chance
from ..structure.forest import (
    Forest,
    back_up,
    copy_learner,
    forget_backup,
    load_backup,
    log_cut_density,
    spare_slot,
)
from ..structure.gates import GATES, MISSINGNESS, THRESHOLD
from ..structure.grid import Grid
from ..structure.monotone import log_held_prior
from ..structure.rules import draw_rule
from ..structure.urn import Urn, draw_by_proposal, is_used
from .local import replace_learner
from .scale import log_leaf_prior
from .surgery import log_shape_ratio, mirror_at

_TOGGLES = 0.5  # their share
_ALL_AT_ONCE = 0.5  # the chance that any other transfer asks for all of a variable's splits
# A path is given up once its log-likelihood has ranged this far. So would its reverse be.
_WIDEST_RANGE = 8.0


class Transfer(NamedTuple):
    """What is to move, and the part of the log ratio that the counts decide."""

    source: int
    target: int
    n_splits: int  # 0 if there is no such move
    log_ratio: float


@inline
def _draw_size(most: int, rng: Generator) -> int:
    return min(int((most + 1.0) ** rng.random()), most)


@inline
def _size_chance(size: int, most: int) -> float:
    return math.log1p(1 / size) / math.log1p(most)


@inner
def _log_mass(grid: Grid, urn: Urn, source: int, target: int, n_splits: int) -> float:
    """Return the log of (the prior of the variables) x (the chance of a given path)."""
    own, other = urn.variables[source], urn.variables[target]
    count = own.count
    is_all = n_splits == count
    size_chance = (1 - _ALL_AT_ONCE) * _size_chance(n_splits, count) + _ALL_AT_ONCE * is_all
    chance = (1 - _TOGGLES) * size_chance / urn.totals[0].n_used + _TOGGLES * own.proposal * is_all
    chance *= partner_chance(grid, urn, source, target)
    if not other.count and not is_all:
        pair_chance = other.proposal * partner_chance(grid, urn, target, source)
        chance += _TOGGLES * pair_chance * _size_chance(n_splits, count - 1)
    log_paths = math.lgamma(count + 1.0) - math.lgamma(count - n_splits + 1.0)
    return polya.log_prior(urn) + math.log(chance) - log_paths


@inner
def _recount(urn: Urn, source: int, target: int, n_splits: int) -> None:
    for _ in range(n_splits):
        polya.remove(urn, source)
        polya.add(urn, target)


@inner
def _draw_transfer(grid: Grid, urn: Urn, rng: Generator) -> Transfer:
    n_used = urn.totals[0].n_used
    if not urn.totals[0].n_splits:
        return Transfer(n_used, n_used, 0, -np.inf)
    is_toggle = rng.random() < _TOGGLES
    source = draw_by_proposal(urn, rng.random()) if is_toggle else urn.order[pick(n_used, rng)]
    target = draw_partner(grid, urn, source, rng)
    n_splits = urn.variables[source].count
    if is_toggle and not n_splits:
        source, target = target, source
        n_splits = _draw_size(max(urn.variables[source].count - 1, 0), rng)
    elif not is_toggle and rng.random() >= _ALL_AT_ONCE:
        n_splits = _draw_size(n_splits, rng)
    if target == source or not n_splits:
        return Transfer(source, target, 0, -np.inf)
    log_ratio = -_log_mass(grid, urn, source, target, n_splits)
    _recount(urn, source, target, n_splits)
    log_ratio += _log_mass(grid, urn, target, source, n_splits)
    _recount(urn, target, source, n_splits)
    return Transfer(source, target, n_splits if log_ratio > -np.inf else 0, log_ratio)


@inner
def _pick_split(forest: Forest, urn: Urn, variable: int, rng: Generator) -> tuple[int, int]:
    """Return the learner and the node of one of a variable's splits, all being equally likely."""
    to_pass = pick(urn.variables[variable].count, rng)
    for t in range(spare_slot(forest)):
        for i in range(forest.slots[t].size):
            node = forest.nodes[t, i]
            to_pass -= node.column >= 0 and node.variable == variable
            if to_pass < 0:
                return t, i
    return 0, 0


@inline
def _is_one_ordered_column(grid: Grid, variable: int) -> bool:
    first = grid.first_member[variable]
    is_single = grid.first_member[variable + 1] == first + 1
    return bool(is_single and grid.columns[grid.members[first]].n_points > 0)


@inline
def _rule_chance(forest: Forest, grid: Grid, node: Record) -> float:
    """Return the prior chance that a rule on an ordered column has this one's family and type."""
    p_missing = grid.columns[node.column].p_missing
    is_missingness = GATES[node.gate].family == MISSINGNESS
    return float(p_missing if is_missingness else 1 - p_missing) * cut_type_chance(
        forest, grid, node
    )


@inner
def _relabel(forest: Forest, grid: Grid, t: int, i: int, target: int, rng: Generator) -> float:
    """Write learner t with split i on another variable, and return the step's log prior ratio.

    Between two ordered columns a cut keeps its rank, type and width. Other rules are drawn afresh.
    """
    spare = spare_slot(forest)
    old = forest.nodes[t, i]
    new = forest.nodes[spare, i]
    copy_learner(forest, t, spare)
    if not (_is_one_ordered_column(grid, old.variable) and _is_one_ordered_column(grid, target)):
        draw_rule(forest, grid, spare, i, target, rng)
        log_ratio = log_cut_density(forest.nodes[t], i) - log_cut_density(forest.nodes[spare], i)
        return log_ratio + log_shape_ratio(forest, t, 0)
    if grid.columns[old.column].p_twin > 0 and are_opposed(grid, old.variable, target):
        if GATES[old.gate].family == THRESHOLD:
            mirror_at(forest, t, i)
        new.gate = GATES[old.gate].twin
        new.position = 1 - old.position
    new.variable = target
    new.column = grid.members[grid.first_member[target]]
    odds = _rule_chance(forest, grid, new) / _rule_chance(forest, grid, old)
    return float(np.log(odds) + log_shape_ratio(forest, t, 0))


@inline
def transfer_splits(state: Learner, urn: Urn, quadratic: Quadratic, rng: Generator) -> bool:
    """Make a transfer where `quadratic` is the log-likelihood, and say whether it was accepted.

    Each step integrates out one learner's block of coefficients, and then redraws it.
    """
    forest = state.forest
    transfer = _draw_transfer(state.grid, urn, rng)
    log_prior = transfer.log_ratio
    gain = 0.0
    lowest = 0.0
    highest = 0.0
    goes_on = transfer.n_splits > 0
    has_changed = False
    for step in range(1, transfer.n_splits + 1):
        t, i = _pick_split(forest, urn, transfer.source, rng)
        learner.detach(state, quadratic, t)
        learner.note_scores(state, t)
        log_prior += _relabel(forest, state.grid, t, i, transfer.target, rng)
        goes_on = log_prior > -np.inf
        if goes_on:
            gain += learner.measure(state, quadratic, t, i)
            lowest = min(lowest, gain)
            highest = max(highest, gain)
            goes_on = transfer.n_splits == 1 or highest - lowest < _WIDEST_RANGE
        if goes_on and step == transfer.n_splits:
            goes_on = accepts(log_prior + gain, rng)
        if goes_on:
            has_changed = True
            back_up(forest, t)
            learner.adopt(state, t)
            replace_learner(forest, urn, t)
        learner.attach(state, quadratic, t, goes_on and learner.relax(state, t, rng))
        if not goes_on:
            break
    root: Any = np.int64(0)  # for a literal 0, Numba would compile `measure` again
    for t in range(spare_slot(forest) if has_changed else 0):
        if not goes_on and load_backup(forest, t):
            learner.detach(state, quadratic, t)
            learner.measure(state, quadratic, t, root)
            learner.adopt(state, t)
            replace_learner(forest, urn, t)
            learner.attach(state, quadratic, t, goes_on)
        forget_backup(forest, t)
    return goes_on


@inner
def relabel_splits(forest: Forest, grid: Grid, urn: Urn, is_held: bool, rng: Generator) -> float:
    """Make a transfer, with backups, and return its log ratio less the likelihood's.

    That includes the prior of the coefficients if they are held.
    """
    transfer = _draw_transfer(grid, urn, rng)
    log_ratio = transfer.log_ratio
    spare = spare_slot(forest)
    for _ in range(transfer.n_splits):
        t, i = _pick_split(forest, urn, transfer.source, rng)
        log_ratio += _relabel(forest, grid, t, i, transfer.target, rng)
        if is_held:
            log_ratio += log_held_prior(forest, spare) - log_held_prior(forest, t)
        if not log_ratio > -np.inf:
            break
        if is_held:
            log_ratio += log_leaf_prior(forest, spare) - log_leaf_prior(forest, t)
        back_up(forest, t)
        replace_learner(forest, urn, t)
    return log_ratio


@entry
def begin_held_transfer(state: Learner, urn: Urn, rng: Generator) -> float:
    """Make a transfer that holds the coefficients. Return its log ratio, less the likelihood's."""
    return relabel_splits(state.forest, state.grid, urn, True, rng)


@entry
def end_held_transfer(forest: Forest, urn: Urn, keep: bool) -> None:
    """Keep what `begin_held_transfer` did, or undo it."""
    for t in range(spare_slot(forest)):
        if not keep and load_backup(forest, t):
            replace_learner(forest, urn, t)
        forget_backup(forest, t)


@inline
def _other_chance(grid: Grid, source: int) -> float:
    """Return the chance of each of the two choices that ignore the columns' correlations."""
    rest = 1.0
    for place in range(grid.partners.shape[1]):
        rest -= grid.partners[source, place].chance
    return rest / 2


@inner
def draw_partner(grid: Grid, urn: Urn, source: int, rng: Generator) -> int:
    """Draw a correlated variable, or one in use, or one from the learned proposal."""
    left = rng.random()
    for place in range(grid.partners.shape[1]):
        left -= grid.partners[source, place].chance
        if left < 0:
            return int(grid.partners[source, place].variable)
    if left < _other_chance(grid, source):
        return int(urn.order[pick(urn.totals[0].n_used, rng)])
    return draw_by_proposal(urn, rng.random())


@inner
def partner_chance(grid: Grid, urn: Urn, source: int, target: int) -> float:
    """Return the chance that `draw_partner` gives the target."""
    among_used = is_used(urn, target) / urn.totals[0].n_used
    chance = _other_chance(grid, source) * (urn.variables[target].proposal + among_used)
    for place in range(grid.partners.shape[1]):
        partner = grid.partners[source, place]
        chance += partner.chance * (partner.variable == target)
    return float(chance)


@inner
def are_opposed(grid: Grid, one: int, other: int) -> bool:
    """Say whether either variable is listed as falling where the other rises."""
    for place in range(grid.partners.shape[1]):
        ours = grid.partners[one, place]
        theirs = grid.partners[other, place]
        if ours.variable == other and ours.is_opposed:
            return True
        if theirs.variable == one and theirs.is_opposed:
            return True
    return False
