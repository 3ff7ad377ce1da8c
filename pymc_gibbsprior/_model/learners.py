"""What sets one kind of learner apart, outside the kernels."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from .._covariates import grid
from .._covariates.encoding import Matrix
from .._kernels.forest import Forest
from .._kernels.hinges import new_hinges
from .._kernels.learner import Learner
from .._kernels.rules import Grid, Rows
from .._kernels.trees import new_trees

_FEW_ROWS = 750
_FEW_VARIABLES = 100


@dataclass(frozen=True)
class Effort:
    """The default work of a draw on one path."""

    moves: Mapping[str, int]  # how often each is chosen; a move and its reverse must be equal
    sweeps: tuple[int, int]  # in a draw, with few rows and with very many
    tries: tuple[int, int]  # moves in a visit, likewise: a visit's own cost grows with the rows
    slides: float = 0.0  # the chance that a cut slides in a visit
    tuning: float = 1.0  # the share of the sweeps that a tuning draw takes
    widening: float = 1.0  # the factor on the sweeps for ten times the variables, twice at most

    def sweeps_for(self, n_rows: int, n_variables: int) -> tuple[int, int]:
        """Return the sweeps of a draw in tuning, and after it."""
        decades = min(math.log10(max(n_variables / _FEW_VARIABLES, 1)), 2)
        sweeps = self.sweeps[0] * self.widening**decades * _FEW_ROWS / max(n_rows, _FEW_ROWS)
        return max(self.sweeps[1], int(self.tuning * sweeps)), max(self.sweeps[1], int(sweeps))

    def tries_for(self, n_rows: int) -> int:
        """Return the moves in a visit."""
        return self.tries[n_rows > _FEW_ROWS]


@dataclass(frozen=True)
class LearnerKind:
    """A learner's number in the stored format, its kernels and its defaults."""

    code: int
    chains: bool  # a product of factors on real values, not a partition of binned ones
    points_of: Callable[[Matrix], Matrix]
    new_state: Callable[[Forest, Grid, Rows], Learner]
    gaussian: Effort
    general: Effort


_TREE_MOVES = {"birth": 16, "death": 16, "insert": 16, "remove": 16, "change": 14, "pivot": 6}
TREES = LearnerKind(
    code=0,
    chains=False,
    points_of=grid.thresholds,
    new_state=new_trees,
    gaussian=Effort(
        _TREE_MOVES | {"shift": 10, "prior": 1, "particle": 1},
        (10, 3),
        (2, 3),
        slides=0.5,
        tuning=0.3,
        widening=2.5,
    ),
    general=Effort(_TREE_MOVES | {"shift": 20, "prior": 4, "refresh": 8}, (2, 1), (4, 4)),
)

# On a chain, INSERT, REMOVE and CHANGE are the supplement's BIRTH, DEATH and SWAP.
_HINGE_MOVES = {"insert": 8, "remove": 8, "change": 6, "shift": 6, "prior": 4}
HINGES = LearnerKind(
    code=1,
    chains=True,
    points_of=grid.quantiles,
    new_state=new_hinges,
    gaussian=Effort(_HINGE_MOVES | {"particle": 1}, (1, 1), (2, 2)),
    general=Effort(_HINGE_MOVES | {"refresh": 1}, (1, 1), (2, 2)),
)
