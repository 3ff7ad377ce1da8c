"""The work of a draw: how many sweeps it makes, and which moves they try."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from .._ensemble.prior import Ensemble
from .._kernels.compiler.lanes import padded
from .._kernels.learners.gating import SHORT
from .._kernels.moves.table import Plan, new_menu
from .._kernels.stored.records import HARD_TREES, HINGE_PRODUCTS, MIXED_PRODUCTS, SOFT_TREES
from .density import Path

_MOST_VARIABLES = 10_000
_USUAL_LEARNERS = 50
_JOINT_TRANSFERS = 3  # for each sweep of the usual number of learners, after tuning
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

    def number(self, n_rows: int, n_variables: int, factor: int) -> int:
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


_TREE = {"birth": 16, "death": 16, "insert": 16, "remove": 16, "change": 14, "pivot": 6}
_SOFT = _TREE | {"kind": 20, "width": 6}
# On a product, insert, remove and change are Linero and Du's BIRTH, DEATH and SWAP.
_HINGE = {"insert": 8, "remove": 8, "change": 6, "shift": 6, "prior": 4}
_MIXED = _HINGE | {"kind": 4, "width": 2}
_HARD_GAUSSIAN = _TREE | {"shift": 10, "prior": 2}
_SOFT_GAUSSIAN = _SOFT | {"shift": 8, "prior": 2}
_HARD_SINGLE = _TREE | {"shift": 20, "prior": 4, "refresh": 8}
_SOFT_SINGLE = _SOFT | {"shift": 14, "prior": 4, "refresh": 8}

# On the Gaussian and the latent path.
PROVED = {
    HARD_TREES: Defaults(
        _HARD_GAUSSIAN,
        tries=2,
        in_tuning=Sweeps(4, 2250, 2 / 3, 20, 0.4),
        after_it=Sweeps(16, 1125, 2 / 3, 20, 0.25),
        transfers=3,
        slides=0.8,
        in_round=8,
    ),
    SOFT_TREES: Defaults(
        _SOFT_GAUSSIAN,
        tries=3,
        in_tuning=Sweeps(3, 2250, 2 / 3, 20, 0.4),
        after_it=Sweeps(8, 1125, 2 / 3, 20, 0.25),
        transfers=3,
        slides=0.5,
        in_round=4,
    ),
    HINGE_PRODUCTS: Defaults(_HINGE, 2, Sweeps(2, 750), Sweeps(4, 1125), 12),
    MIXED_PRODUCTS: Defaults(_MIXED, 4, Sweeps(2, 750), Sweeps(3, 1125), 6),
}
# With no joint updates, trees need more sweeps. They fall later, since the density's own cost
# grows with the rows too.
SURROGATE = {
    HARD_TREES: Defaults(
        _HARD_GAUSSIAN, 2, Sweeps(7, 750, 1, 100, 0.4, 4), Sweeps(32, 3375, 1, 1000, 0.4, 4), 3, 0.8
    ),
    SOFT_TREES: Defaults(
        _SOFT_GAUSSIAN, 3, Sweeps(6, 750, 1, 100, 0.4, 3), Sweeps(18, 3375, 1, 1000, 0.4, 3), 3, 0.5
    ),
    HINGE_PRODUCTS: Defaults(_HINGE, 2, Sweeps(2, 750), Sweeps(4, 3375), 12),
    MIXED_PRODUCTS: Defaults(_MIXED, 4, Sweeps(2, 750), Sweeps(3, 3375), 6),
}
SINGLE_PROPOSALS = {
    HARD_TREES: Defaults(_HARD_SINGLE, 4, Sweeps(2, 750), Sweeps(4, 1125), 2),
    SOFT_TREES: Defaults(_SOFT_SINGLE, 4, Sweeps(2, 750), Sweeps(4, 1125), 2),
    HINGE_PRODUCTS: Defaults(_HINGE | {"refresh": 1}, 2, Sweeps(1, 750), Sweeps(2, 1125), 2),
    MIXED_PRODUCTS: Defaults(_MIXED | {"refresh": 1}, 2, Sweeps(1, 750), Sweeps(2, 1125), 2),
}


class Plans(NamedTuple):
    """The work of a draw, by each of the two types of sweep."""

    gaussian: Plan  # under the likelihood, its latent form or its surrogate
    single_proposals: Plan


def new_plans(
    ensemble: Ensemble,
    n_rows: int,
    path: Path,
    tuning: bool,
    batch: float,
    sweeps: int | None,
    factor: int = 1,
) -> Plans:
    """Return plans that visit a share `batch` of the learners, with the default or these sweeps.

    After tuning, the default is multiplied by `factor`.
    """
    n_variables = ensemble.candidates.n_variables
    visits = math.ceil(batch * ensemble.m)
    share = visits / _USUAL_LEARNERS if n_variables else 0.0

    def plan(defaults: Defaults) -> Plan:
        own, own_factor = (defaults.in_tuning, 1) if tuning else (defaults.after_it, factor)
        number = sweeps or own.number(n_rows, n_variables, own_factor)
        rounds = max(round(number / defaults.in_round), 1) if defaults.in_round else 1
        has_joint_transfers = defaults.in_round and not tuning and padded(n_rows) <= SHORT
        joint_transfers = _JOINT_TRANSFERS * share * number / rounds / max(n_rows / _FEW_ROWS, 1)
        return Plan(
            sweeps=number,
            visits=visits,
            tries=defaults.tries,
            moves=new_menu(defaults.moves if n_variables else {"refresh": 1}),
            slides=defaults.slides,
            transfers=math.ceil(share * (1 if has_joint_transfers else defaults.transfers)),
            is_whole=True,
            rounds=rounds,
            joint_effort=_JOINT_EFFORT * visits * number / rounds,
            joint_transfers=math.ceil(joint_transfers) if has_joint_transfers else 0,
        )

    code = ensemble.learner.code
    gaussian = SURROGATE if path == "general" else PROVED
    return Plans(plan(gaussian[code]), plan(SINGLE_PROPOSALS[code]))
