"""Choosing the variable that is to take over splits from another."""

from numpy.random import Generator

from ..compiler.jit import inline, inner
from ..structure.chance import pick
from ..structure.grid import Grid
from ..structure.urn import Urn, draw_by_proposal, is_used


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
