"""The work of a draw: how many sweeps it makes, and which moves they try."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from .._ensemble.branching import USUAL_LEARNERS
from .._ensemble.prior import Ensemble
from .._kernels.compiler.lanes import padded
from .._kernels.learners.gating import SHORT
from .._kernels.moves.table import Plan, new_menu

_MOST_VARIABLES = 10_000
_THOROUGH = 2  # the factor on the sweeps of trees, at which they take most of a draw's time
_JOINT_TRANSFERS = 3  # for each sweep after tuning, from the usual number of learners up
_FEW_ROWS = 350  # above which those fall, since their cost grows faster than a sweep's
_JOINT_EFFORT = 40.0  # pairs of coefficients in the joint updates, for each visit to a tree


class Sweeps(NamedTuple):
    """Those of a draw. They fall with a power of the rows, and grow with one of the variables.

    A wide table has chance associations, which come and go slowly.
    """

    usual: int
    many_rows: int  # above which they fall
    narrowing: float = 1.0
    many_variables: int = 1  # above which they grow
    widening: float = 0.0
    fewest: int = 1

    def number(self, n_rows: int, n_variables: int, factor: float) -> int:
        """Return the default for a table, where the usual number is multiplied by a factor."""
        length = max(n_rows / self.many_rows, 1)
        width = max(min(n_variables, _MOST_VARIABLES) / self.many_variables, 1)
        scaled = factor * self.usual * width**self.widening / length**self.narrowing
        return max(round(scaled), self.fewest)


class Defaults(NamedTuple):
    """For one learner and one type of sweep."""

    moves: Mapping[str, int]  # how often each is chosen
    tries: int  # moves in a visit to a learner
    in_tuning: Sweeps
    after_it: Sweeps
    transfers: int  # in a sweep of the usual number of learners
    slides: float = 0.0  # the chance that a visit slides a cut
    in_round: int = 0  # the sweeps between two joint updates, if there are any


# How often each move is chosen, where the coefficients are integrated out.
_TREE = {"birth": 16, "death": 16, "insert": 16, "remove": 16, "change": 14, "pivot": 6}
HARD_MOVES = _TREE | {"shift": 10, "prior": 2}
SOFT_MOVES = _TREE | {"kind": 20, "width": 6, "shift": 8, "prior": 2}
# On a product, insert, remove and change are Linero and Du's BIRTH, DEATH and SWAP.
HINGE_MOVES = {"insert": 8, "remove": 8, "change": 6, "shift": 6, "prior": 4}
MIXED_MOVES = HINGE_MOVES | {"kind": 4, "width": 2}

type Plans = dict[bool, Plan]  # by whether the draw is one of tuning


class Work(NamedTuple):
    """An ensemble on its rows, and what the user asks of a draw in tuning and after it."""

    ensemble: Ensemble
    n_rows: int
    batch: tuple[float, ...] = (1.0, 1.0)  # the share of the learners that a sweep visits
    sweeps: tuple[int | None, ...] = (None, None)
    is_thorough: bool = False  # for a caller that needs precision, and not some number of draws

    def plans(self, by_learner: Mapping[int, Defaults], factor: float = 1) -> Plans:
        """Fill in the rest. After tuning, the default sweeps are multiplied by `factor`."""
        defaults = by_learner[self.ensemble.learner.code]
        if defaults.in_round:  # more trees are for a strong signal, under which any move is small
            by_trees = min(math.sqrt(self.ensemble.m / USUAL_LEARNERS), _THOROUGH)
            factor = max(factor, _THOROUGH if self.is_thorough else by_trees)
        table = (self.n_rows, self.ensemble.candidates.n_variables)
        in_tuning = self.sweeps[0] or defaults.in_tuning.number(*table, 1)
        after_it = self.sweeps[1] or defaults.after_it.number(*table, factor)
        return {
            True: self._plan(defaults, in_tuning, self.batch[0], False),
            False: self._plan(defaults, after_it, self.batch[1], padded(self.n_rows) <= SHORT),
        }

    def _plan(self, defaults: Defaults, sweeps: int, batch: float, may_be_joint: bool) -> Plan:
        n_variables = self.ensemble.candidates.n_variables
        visits = math.ceil(batch * self.ensemble.m)
        share = visits / USUAL_LEARNERS if n_variables else 0.0
        moves = new_menu(defaults.moves if n_variables else {"refresh": 1})
        transfers = math.ceil(share * defaults.transfers)
        plan = Plan(sweeps, visits, defaults.tries, moves, defaults.slides, transfers)
        if not defaults.in_round:
            return plan
        rounds = max(round(sweeps / defaults.in_round), 1)
        plan = plan._replace(rounds=rounds, joint_effort=_JOINT_EFFORT * visits * sweeps / rounds)
        if not may_be_joint:
            return plan
        # They move variables, and more learners would only make each of them dearer.
        joint = _JOINT_TRANSFERS * min(share, 1) * sweeps / rounds / max(self.n_rows / _FEW_ROWS, 1)
        return plan._replace(transfers=math.ceil(share), joint_transfers=math.ceil(joint))
