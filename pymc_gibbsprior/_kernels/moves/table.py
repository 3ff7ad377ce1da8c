"""The moves, how often a draw tries each, and the tally of what became of them."""

from collections.abc import Mapping
from typing import Annotated, NamedTuple

import numpy as np

from ..arrays import Integers, Records

# What writes a move's candidate. The sweeps make the moves that have none.
NO_PROPOSER, GRAFT, PRUNE, REDRAW, NUDGE, PIVOT, REGROW, KEEP, RECAST, RESIZE = range(10)


class Move(NamedTuple):
    """A row of the table."""

    proposer: int
    reverse: str  # must be tried as often as the move itself
    changes_structure: bool  # the others go on in a chain that is frozen
    anywhere: bool = False  # whether a graft or a pruning may be above other splits


MOVES = {
    "birth": Move(GRAFT, "death", True),
    "death": Move(PRUNE, "birth", True),
    "insert": Move(GRAFT, "remove", True, anywhere=True),
    "remove": Move(PRUNE, "insert", True, anywhere=True),
    "change": Move(REDRAW, "change", True),
    "shift": Move(NUDGE, "shift", False),
    "pivot": Move(PIVOT, "pivot", False),
    "prior": Move(REGROW, "prior", True),
    "refresh": Move(KEEP, "refresh", False),
    "slide": Move(NO_PROPOSER, "slide", False),
    "transfer": Move(NO_PROPOSER, "transfer", False),
    "kind": Move(RECAST, "kind", False),
    "width": Move(RESIZE, "width", False),
    "block": Move(NO_PROPOSER, "block", False),  # a surrogate transition
}
NUMBER_OF = {name: number for number, name in enumerate(MOVES)}
SLIDE = NUMBER_OF["slide"]
TRANSFER = NUMBER_OF["transfer"]
SURROGATE = NUMBER_OF["block"]
IS_STRUCTURE = np.array([move.changes_structure for move in MOVES.values()])
TABLE = np.array(
    [(move.proposer, move.anywhere) for move in MOVES.values()],
    np.dtype([("proposer", "i8"), ("anywhere", "?")], align=True),
)

_COUNTS = np.dtype(
    [
        ("tried", "i8"),
        ("accepted", "i8"),
        ("no_room", "i8"),  # refused because of `max_splits`
        ("evaluated", "i8"),  # by the true likelihood, as a single proposal
        ("confirmed", "i8"),  # of those
    ]
)
type Tally = Annotated[Records, _COUNTS, "moves"]
type Menu = Annotated[Integers, "entries"]  # each move is drawn uniformly from this list


class Plan(NamedTuple):
    """How much work one call does."""

    sweeps: int
    visits: int  # learners in a sweep
    tries: int  # moves in a visit
    moves: Menu
    slides: float  # the chance that a visit slides a cut, on the Gaussian path
    transfers: int  # in a sweep
    backwards: bool = False  # whether the Gaussian path makes its updates in the opposite order
    rounds: int = 1  # into which Gaussian sweeps are divided. Each ends with:
    joint_effort: float = 0.0  # joint updates, whose chance is this over (splits + 1)²
    joint_transfers: int = 0  # among those


def new_tally() -> Tally:
    """Return counts of zero."""
    return np.zeros(len(MOVES), _COUNTS)


def new_menu(counts: Mapping[str, int]) -> Menu:
    """List each move as often as it is to be tried."""
    for name, count in counts.items():
        if MOVES[name].proposer == NO_PROPOSER:
            raise ValueError(f"The move {name!r} has no proposer.")
        if counts.get(MOVES[name].reverse) != count:
            raise ValueError(f"The move {name!r} and its reverse must be tried equally often.")
    return np.repeat([NUMBER_OF[name] for name in counts], list(counts.values()))
