"""What sets one kind of learner apart, outside the kernels."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from .._covariates import survey
from .._covariates.grid import OrderedRule
from .._kernels.forest import Forest
from .._kernels.gates import BELOW, CAPPED_UP, HINGE_UP
from .._kernels.hinges import new_hinges
from .._kernels.learner import Learner
from .._kernels.rules import Grid, Rows
from .._kernels.stored.records import HARD_TREES, HINGE_PRODUCTS
from .._kernels.trees import new_trees

_FEW_ROWS = 750
_FEW_VARIABLES = 100


@dataclass(frozen=True)
class Effort:
    """The default work of a draw on one path."""

    moves: Mapping[str, int]  # how often each is chosen; a move and its reverse must be equal
    tries: int  # moves in a visit
    sweeps: tuple[int, int]  # in a draw with few rows: in tuning, and after it
    fewest: int = 1  # with more rows the sweeps fall in proportion, down to this
    widening: float = 1.0  # the factor on the sweeps for ten times the variables, twice at most
    slides: float = 0.0  # the chance that a visit slides a cut

    def sweeps_for(self, n_rows: int, n_variables: int) -> list[int]:
        """Return the sweeps of a draw in tuning, and after it."""
        factor = self.widening ** min(math.log10(max(n_variables / _FEW_VARIABLES, 1)), 2)
        if n_rows <= _FEW_ROWS:
            return [int(n * factor) for n in self.sweeps]
        return [max(int(n * factor * _FEW_ROWS / n_rows), self.fewest) for n in self.sweeps]


@dataclass(frozen=True)
class LearnerKind:
    """A learner's number in the stored format, its kernels and its defaults."""

    code: int
    chains: bool  # a product of factors on real values, not a partition of binned ones
    rule: OrderedRule
    new_state: Callable[[Forest, Grid, Rows], Learner]
    gaussian: Effort
    general: Effort
    factor_square: float = 1.0  # what a split does to a learner's mean square, which s allows for


_TREE_MOVES = {"birth": 16, "death": 16, "insert": 16, "remove": 16, "change": 14, "pivot": 6}
TREES = LearnerKind(
    code=HARD_TREES,
    chains=False,
    rule=OrderedRule(survey.for_thresholds, BELOW, p_twin=0.5),
    new_state=new_trees,
    gaussian=Effort(
        _TREE_MOVES | {"shift": 10, "prior": 1, "particle": 1},
        tries=2,
        sweeps=(3, 10),
        fewest=4,
        widening=2.5,
        slides=0.8,
    ),
    general=Effort(_TREE_MOVES | {"shift": 20, "prior": 4, "refresh": 8}, tries=4, sweeps=(2, 2)),
)

# On a chain, INSERT, REMOVE and CHANGE are the supplement's BIRTH, DEATH and SWAP.
_HINGE_MOVES = {"insert": 8, "remove": 8, "change": 6, "shift": 6, "prior": 4}


def hinges(reflect: bool, robust: bool) -> LearnerKind:
    """Describe products of hinges."""
    return LearnerKind(
        code=HINGE_PRODUCTS,
        chains=True,
        rule=OrderedRule(
            survey.for_robust_hinges if robust else survey.for_plain_hinges,
            CAPPED_UP if robust else HINGE_UP,
            p_twin=0.5 if reflect else 0.0,
        ),
        new_state=new_hinges,
        gaussian=Effort(_HINGE_MOVES | {"particle": 1}, tries=2, sweeps=(1, 1)),
        general=Effort(_HINGE_MOVES | {"refresh": 1}, tries=2, sweeps=(1, 1)),
        factor_square=0.5 if robust else 1.0,
    )
