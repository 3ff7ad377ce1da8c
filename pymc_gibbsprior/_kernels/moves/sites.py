"""Counting and choosing the nodes of a learner at which a move can be made."""

from numpy.random import Generator

from ..compiler.jit import inline, inner
from ..structure.chance import pick
from ..structure.forest import Forest, added_terminal
from ..structure.gates import LEAF, VOID

# A twig is a split with no split below it. A stub is a terminal that a new split could have added.
LEAVES, TWIGS, SPLITS, STUBS, NOT_VOID = range(5)


@inline
def _is_site(forest: Forest, slot: int, i: int, site_type: int) -> bool:
    node = forest.nodes[slot, i]
    if site_type == TWIGS:
        return bool(node.end == i + 3)
    if site_type == SPLITS:
        return bool(node.column >= 0)
    if site_type == NOT_VOID:
        return bool(node.column != VOID)
    return bool(node.column == (LEAF if site_type == LEAVES else added_terminal(forest)))


@inner
def count_sites(forest: Forest, slot: int, site_type: int) -> int:
    """Count a learner's nodes of one type."""
    count = 0
    for i in range(forest.slots[slot].size):
        count += _is_site(forest, slot, i, site_type)
    return count


@inner
def nth_site(forest: Forest, slot: int, site_type: int, n: int) -> int:
    """Return a learner's node of one type that has n others before it."""
    i = -1
    while n >= 0:
        i += 1
        n -= _is_site(forest, slot, i, site_type)
    return i


@inline
def pick_site(forest: Forest, slot: int, site_type: int, rng: Generator) -> int:
    """Choose uniformly among a learner's nodes of one type. It must have one."""
    return nth_site(forest, slot, site_type, pick(count_sites(forest, slot, site_type), rng))
