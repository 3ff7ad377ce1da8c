"""The table of learners: what sets each apart, outside the kernels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from .._data import survey
from .._data.grid import OrderedRule
from .._kernels.learners.interface import Learner
from .._kernels.learners.products import new_products
from .._kernels.learners.trees import new_trees
from .._kernels.stored.records import (
    GRAMMARS,
    HARD_TREES,
    HINGE_PRODUCTS,
    MIXED_PRODUCTS,
    SOFT_TREES,
    split_length,
)
from .._kernels.structure.forest import CUT_TYPE, CutTypes, Forest
from .._kernels.structure.gates import BELOW, HINGED, IN_RANKS, IN_VALUES, RAMP_BELOW, RISING, STEP
from .._kernels.structure.grid import Grid, Rows

CALLS = {
    HARD_TREES: "GibbsBART(soft=False)",
    SOFT_TREES: "GibbsBART(soft=True)",
    HINGE_PRODUCTS: 'GibbsMARS(gates=("hinge",))',
    MIXED_PRODUCTS: "GibbsMARS",
}
_CUT_TYPES = {"step": [STEP], "ramp": [IN_RANKS, IN_VALUES], "hinge": [HINGED]}
GATE_NAMES = tuple(_CUT_TYPES)

_RANK_PIECES = 4
_WIDEST = 1.5


@dataclass(frozen=True)
class WeakLearner:
    """A learner's number in the stored format, its gates and its kernels."""

    code: int
    gates: tuple[str, ...]
    rule: OrderedRule
    new_state: Callable[[Forest, Grid, Rows], Learner]
    factor_square: float = 1.0  # what a split does to a learner's mean square, which s allows for
    narrowest: float = 0.4  # of its ramps

    @cached_property
    def _all_kinds(self) -> dict[str, list[int]]:
        kinds = {gate: _CUT_TYPES[gate] for gate in self.gates}
        if "ramp" in kinds and not self.right_side_void:
            del kinds["ramp"]
            kinds |= {"ramp in ranks": [IN_RANKS], "ramp in values": [IN_VALUES]}
        return kinds

    @property
    def kinds(self) -> dict[str, list[int]]:
        """The cut types of each kind of cut whose share is learned."""
        return self._all_kinds if len(self.gates) > 1 else {}

    @cached_property
    def cut_types(self) -> CutTypes:
        """The prior on the types of cut, in which the kinds' shares are uniform."""
        types = np.zeros(HINGED + 1, CUT_TYPE)
        for members in self._all_kinds.values():
            types["concentration"][members] = 1 / len(members)
        types["n_pieces"] = 0, _RANK_PIECES, 1, 0
        types["narrowest"], types["widest"] = self.narrowest, _WIDEST
        types["share"] = types["concentration"] / types["concentration"].sum()
        return types

    @property
    def needs_values(self) -> bool:
        """Whether its kernels read X itself, and not just the bins."""
        return self.code != HARD_TREES

    @property
    def split_length(self) -> int:
        """The longest stored record of a split on an ordered column."""
        gate = RAMP_BELOW if "ramp" in self.gates else self.rule.gate
        return split_length(gate, _RANK_PIECES + 1)

    @property
    def right_side_void(self) -> bool:
        """Whether it is a product of factors, and not a partition."""
        return GRAMMARS[self.code].right_side_void


TREES = WeakLearner(
    HARD_TREES, ("step",), OrderedRule(survey.for_thresholds, BELOW, 0.5), new_trees
)
SOFT = WeakLearner(  # after Linero and Yang (2018), with ramps in place of logistic gates
    SOFT_TREES, ("step", "ramp"), OrderedRule(survey.for_ramps, BELOW, 0.5), new_trees
)


def products(gates: Sequence[str], reflect: bool) -> WeakLearner:
    """Describe products of gates. Those of hinges are the basis functions of Friedman's MARS."""
    given = list(gates) if pd.api.types.is_list_like(gates) else [gates]
    if not given or not all(isinstance(gate, str) and gate in GATE_NAMES for gate in given):
        raise ValueError(f"`gates` must list one or more of {GATE_NAMES}, not {gates!r}.")
    chosen = tuple(gate for gate in GATE_NAMES if gate in given)
    code = HINGE_PRODUCTS if chosen == ("hinge",) else MIXED_PRODUCTS
    rule = OrderedRule(survey.for_hinges, RISING, p_twin=0.5 if reflect else 0.0)
    return WeakLearner(code, chosen, rule, new_products, factor_square=0.5, narrowest=0.1)
