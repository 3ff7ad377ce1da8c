"""Counting and choosing the nodes of a learner at which a move can be made."""

from numpy.random import Generator

from ..compiler.jit import inline, inner
from ..structure.chance import pick
from ..structure.forest import Forest, added_terminal
from ..structure.gates import LEAF, VOID

# A twig is a split with no split below it. A stub is a terminal that a new split could have added.
LEAVES, TWIGS, SPLITS, STUBS, NOT_VOID = range(5)


@inline
def _is_site(forest: Forest, slot: int, i: int, kind: int) -> bool:
    node = forest.nodes[slot, i]
    if kind == TWIGS:
        return bool(node.end == i + 3)
    if kind == SPLITS:
        return bool(node.column >= 0)
    if kind == NOT_VOID:
        return bool(node.column != VOID)
    return bool(node.column == (LEAF if kind == LEAVES else added_terminal(forest)))


@inner
def count_sites(forest: Forest, slot: int, kind: int) -> int:
    """Count a learner's nodes of one kind."""
    count = 0
    for i in range(forest.slots[slot].size):
        count += _is_site(forest, slot, i, kind)
    return count


@inner
def nth_site(forest: Forest, slot: int, kind: int, n: int) -> int:
    """Return a learner's node of one kind that has n others before it."""
    i = -1
    while n >= 0:
        i += 1
        n -= _is_site(forest, slot, i, kind)
    return i


@inline
def pick_site(forest: Forest, slot: int, kind: int, rng: Generator) -> int:
    """Choose uniformly among a learner's nodes of one kind. It must have one."""
    return nth_site(forest, slot, kind, pick(count_sites(forest, slot, kind), rng))
