"""The table of learners: what sets each kind apart, outside the kernels."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._covariates import survey
from .._covariates.grid import OrderedRule
from .._kernels.learners.hinges import new_hinges
from .._kernels.learners.interface import Learner
from .._kernels.learners.soft import new_soft_trees
from .._kernels.learners.trees import new_trees
from .._kernels.stored.records import GRAMMARS, HARD_TREES, HINGE_PRODUCTS, SOFT_TREES, split_length
from .._kernels.structure.forest import KIND, Forest, Kinds
from .._kernels.structure.gates import BELOW, CAPPED_UP, HINGE_UP, RAMP_BELOW
from .._kernels.structure.grid import Grid, Rows
from .effort import Effort

_RANK_PIECES = 4
_WIDTHS = (0.4, 1.5)


@dataclass(frozen=True)
class LearnerKind:
    """A learner's number in the stored format, its gates, its kernels and its defaults."""

    code: int
    rule: OrderedRule
    needs_values: bool  # whether its kernels read X itself, and not just the bins
    new_state: Callable[[Forest, Grid, Rows], Learner]
    gaussian: Effort
    general: Effort
    factor_square: float = 1.0  # what a split does to a learner's mean square, which s allows for
    ramp_concentration: float = 0.0  # in the Dirichlet prior on the kinds of cut; steps have 1

    @cached_property
    def cut_kinds(self) -> Kinds:
        """Steps, ramps in ranks and ramps in values, with their mean shares."""
        kinds = np.zeros(3, KIND)
        kinds["concentration"] = 1.0, self.ramp_concentration, self.ramp_concentration
        kinds["n_pieces"] = 0, _RANK_PIECES, 1
        kinds["narrowest"], kinds["widest"] = _WIDTHS
        kinds["share"] = kinds["concentration"] / kinds["concentration"].sum()
        return kinds

    @property
    def is_soft(self) -> bool:
        """Whether a cut can be a ramp."""
        return self.code == SOFT_TREES

    @property
    def split_length(self) -> int:
        """The longest stored record of a split on an ordered column."""
        return split_length(RAMP_BELOW if self.is_soft else self.rule.gate, _RANK_PIECES + 1)

    @property
    def right_side_void(self) -> bool:
        """Whether it is a product of factors, and not a partition."""
        return GRAMMARS[self.code].right_side_void


_TREE_MOVES = {"birth": 16, "death": 16, "insert": 16, "remove": 16, "change": 14, "pivot": 6}
TREES = LearnerKind(
    code=HARD_TREES,
    rule=OrderedRule(survey.for_thresholds, BELOW, p_twin=0.5),
    needs_values=False,
    new_state=new_trees,
    gaussian=Effort(
        _TREE_MOVES | {"shift": 10, "prior": 1, "particle": 1},
        tries=2,
        tuning_sweeps=3,
        sweeps=10,
        most_sweeps=42,
        usual_slowness=1.0,
        stiff_rate=0.15,
        most_transfers=7,
        transfer_cost=0.1,
        fewest=4,
        widening=2.5,
        slides=0.8,
    ),
    general=Effort(
        _TREE_MOVES | {"shift": 20, "prior": 4, "refresh": 8},
        tries=4,
        tuning_sweeps=2,
        sweeps=2,
        most_sweeps=7,
        usual_slowness=1.5,
        stiff_rate=0.05,
        most_transfers=4,
        transfer_cost=0.08,
    ),
)

_SOFT_MOVES = _TREE_MOVES | {"kind": 20, "width": 6}
SOFT = LearnerKind(
    code=SOFT_TREES,
    rule=OrderedRule(survey.for_ramps, BELOW, p_twin=0.5),
    needs_values=True,
    new_state=new_soft_trees,
    gaussian=replace(
        TREES.gaussian,
        moves=_SOFT_MOVES | {"shift": 8, "prior": 1, "particle": 1},
        tries=3,
        tuning_sweeps=4,
        sweeps=7,
        most_sweeps=22,
        usual_slowness=0.5,
        stiff_rate=0.16,
        fewest=3,
        slides=0.5,
    ),
    general=replace(TREES.general, moves=_SOFT_MOVES | {"shift": 14, "prior": 4, "refresh": 8}),
    ramp_concentration=1.0,
)

# On a product, insert, remove and change are the supplement's BIRTH, DEATH and SWAP.
_HINGE_MOVES = {"insert": 8, "remove": 8, "change": 6, "shift": 6, "prior": 4}
_HINGE_EFFORT = Effort(
    _HINGE_MOVES | {"particle": 1},
    tries=2,
    tuning_sweeps=1,
    sweeps=1,
    most_sweeps=8,
    usual_slowness=0.3,
    stiff_rate=0.27,
    most_transfers=16,
    transfer_cost=0.06,
)


def hinges(reflect: bool, robust: bool) -> LearnerKind:
    """Describe products of hinges."""
    return LearnerKind(
        code=HINGE_PRODUCTS,
        rule=OrderedRule(
            survey.for_robust_hinges if robust else survey.for_plain_hinges,
            CAPPED_UP if robust else HINGE_UP,
            p_twin=0.5 if reflect else 0.0,
        ),
        needs_values=True,
        new_state=new_hinges,
        gaussian=_HINGE_EFFORT,
        general=replace(
            _HINGE_EFFORT,
            moves=_HINGE_MOVES | {"refresh": 1},
            most_sweeps=3,
            stiff_rate=0.05,
            most_transfers=4,
            transfer_cost=0.02,
        ),
        factor_square=0.5 if robust else 1.0,
    )
