"""What sets one kind of learner apart, outside the kernels."""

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


@dataclass(frozen=True)
class Effort:
    """The default work of a draw on one path."""

    moves: Mapping[str, int]  # how often each is chosen; a move and its reverse must be equal
    sweeps: tuple[int, int]  # in a draw, with few rows and with very many
    tries: tuple[int, int]  # moves in a visit, likewise: a visit's own cost grows with the rows

    def for_rows(self, n_rows: int) -> tuple[int, int]:
        """Return the sweeps and the tries."""
        if n_rows <= _FEW_ROWS:
            return self.sweeps[0], self.tries[0]
        return max(self.sweeps[1], self.sweeps[0] * _FEW_ROWS // n_rows), self.tries[1]


@dataclass(frozen=True)
class LearnerKind:
    """A learner's number in the stored format, its kernels and its defaults."""

    code: int
    chains: bool  # a product of factors on real values, not a partition of binned ones
    points_of: Callable[[Matrix], Matrix]
    new_state: Callable[[Forest, Grid, Rows], Learner]
    gaussian: Effort
    general: Effort


_TREE_MOVES = {"birth": 8, "death": 8, "insert": 8, "remove": 8, "change": 6, "shift": 10}
TREES = LearnerKind(
    code=0,
    chains=False,
    points_of=grid.thresholds,
    new_state=new_trees,
    gaussian=Effort(_TREE_MOVES | {"pivot": 4, "prior": 2, "particle": 1}, (12, 3), (1, 3)),
    general=Effort(_TREE_MOVES | {"pivot": 4, "prior": 2, "refresh": 4}, (2, 1), (4, 4)),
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
