"""The table of learners: what sets each apart, outside the kernels."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._data import survey
from .._data.grid import OrderedRule
from .._kernels.learners.hinges import new_hinges
from .._kernels.learners.interface import Learner
from .._kernels.learners.soft import new_soft_trees
from .._kernels.learners.trees import new_trees
from .._kernels.stored.records import GRAMMARS, HARD_TREES, HINGE_PRODUCTS, SOFT_TREES, split_length
from .._kernels.structure.forest import CUT_TYPE, CutTypes, Forest
from .._kernels.structure.gates import BELOW, CAPPED_UP, RAMP_BELOW
from .._kernels.structure.grid import Grid, Rows

_RANK_PIECES = 4
_WIDTHS = (0.4, 1.5)


@dataclass(frozen=True)
class WeakLearner:
    """A learner's number in the stored format, its gates and its kernels."""

    code: int
    rule: OrderedRule
    needs_values: bool  # whether its kernels read X itself, and not just the bins
    new_state: Callable[[Forest, Grid, Rows], Learner]
    factor_square: float = 1.0  # what a split does to a learner's mean square, which s allows for
    ramp_concentration: float = 0.0  # in the Dirichlet prior on the cut types; steps have 1

    @cached_property
    def cut_types(self) -> CutTypes:
        """Steps, ramps in ranks and ramps in values, with their mean shares."""
        types = np.zeros(3, CUT_TYPE)
        types["concentration"] = 1.0, self.ramp_concentration, self.ramp_concentration
        types["n_pieces"] = 0, _RANK_PIECES, 1
        types["narrowest"], types["widest"] = _WIDTHS
        types["share"] = types["concentration"] / types["concentration"].sum()
        return types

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


TREES = WeakLearner(HARD_TREES, OrderedRule(survey.for_thresholds, BELOW, 0.5), False, new_trees)
SOFT = WeakLearner(  # after Linero and Yang (2018), with ramps in place of logistic gates
    SOFT_TREES,
    OrderedRule(survey.for_ramps, BELOW, 0.5),
    True,
    new_soft_trees,
    ramp_concentration=1.0,
)


def hinges(reflect: bool) -> WeakLearner:
    """Describe products of hinges, which are the basis functions of Friedman's MARS."""
    rule = OrderedRule(survey.for_hinges, CAPPED_UP, p_twin=0.5 if reflect else 0.0)
    return WeakLearner(HINGE_PRODUCTS, rule, True, new_hinges, factor_square=0.5)
