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

_MANY_ROWS = 1125  # above which the sweeps fall
_MOST_VARIABLES = 10_000
_USUAL_LEARNERS = 50
_GENERAL_ALLOWANCE = 3  # on the rows, since the density's own cost grows with them too
_JOINT_TRANSFERS = 8  # in a round, for the usual number of learners
_JOINT_EFFORT = 60.0  # pairs of coefficients in the joint updates, for each visit to a tree


class Defaults(NamedTuple):
    """For one learner and one type of sweep, on a small table."""

    moves: Mapping[str, int]  # how often each is chosen
    tries: int  # moves in a visit to a learner
    tuning_sweeps: int
    sweeps: int
    transfers: int  # in a sweep of the usual number of learners
    fewest_sweeps: int = 1
    # A wide table has chance associations, which come and go slowly. So the sweeps grow, with this
    # power of the variables, from these numbers of them in tuning and after it.
    widening: float = 0.0
    slides: float = 0.0  # the chance that a visit slides a cut
    many_variables: tuple[int, int] = (100, 1000)
    narrowing: float = 1.0  # the power of the rows with which they fall
    in_round: int = 0  # the sweeps between two joint updates, if there are any


_TREE = {"birth": 16, "death": 16, "insert": 16, "remove": 16, "change": 14, "pivot": 6}
_SOFT = _TREE | {"kind": 20, "width": 6}
# On a product, insert, remove and change are Linero and Du's BIRTH, DEATH and SWAP.
_HINGE = {"insert": 8, "remove": 8, "change": 6, "shift": 6, "prior": 4}
_MIXED = _HINGE | {"kind": 4, "width": 2}
GAUSSIAN = {
    HARD_TREES: Defaults(_TREE | {"shift": 10, "prior": 2}, 2, 7, 32, 3, 4, 0.4, 0.8),
    SOFT_TREES: Defaults(_SOFT | {"shift": 8, "prior": 2}, 3, 6, 18, 3, 3, 0.4, 0.5),
    HINGE_PRODUCTS: Defaults(_HINGE, 2, 2, 4, 12),
    MIXED_PRODUCTS: Defaults(_MIXED, 4, 2, 3, 6),
}
# Trees on the Gaussian and the latent path, where joint updates do much of the sweeps' work.
_JOINT = {"fewest_sweeps": 1, "many_variables": (20, 20), "narrowing": 0.5}
JOINT = {
    HARD_TREES: GAUSSIAN[HARD_TREES]._replace(tuning_sweeps=4, sweeps=12, in_round=6, **_JOINT),
    SOFT_TREES: GAUSSIAN[SOFT_TREES]._replace(tuning_sweeps=3, sweeps=6, in_round=3, **_JOINT),
}
SINGLE_PROPOSALS = {
    HARD_TREES: Defaults(_TREE | {"shift": 20, "prior": 4, "refresh": 8}, 4, 2, 4, 2),
    SOFT_TREES: Defaults(_SOFT | {"shift": 14, "prior": 4, "refresh": 8}, 4, 2, 4, 2),
    HINGE_PRODUCTS: Defaults(_HINGE | {"refresh": 1}, 2, 1, 2, 2),
    MIXED_PRODUCTS: Defaults(_MIXED | {"refresh": 1}, 2, 1, 2, 2),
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

    def usual(defaults: Defaults, many_rows: int, tuning: bool) -> int:
        number = defaults.tuning_sweeps if tuning else factor * defaults.sweeps
        width = min(n_variables, _MOST_VARIABLES) / defaults.many_variables[not tuning]
        growth = (
            max(width, 1) ** defaults.widening / max(n_rows / many_rows, 1) ** defaults.narrowing
        )
        return max(round(number * growth), defaults.fewest_sweeps)

    def plan(defaults: Defaults, many_rows: int) -> Plan:
        number = sweeps or usual(defaults, many_rows, tuning)
        rounds = max(round(number / defaults.in_round), 1) if defaults.in_round else 1
        has_joint_transfers = defaults.in_round and padded(n_rows) <= SHORT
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
            joint_transfers=math.ceil(share * _JOINT_TRANSFERS) if has_joint_transfers else 0,
        )

    code = ensemble.learner.code
    many_rows = _MANY_ROWS * 2 // 3 if tuning else _MANY_ROWS
    if path != "general" and code in JOINT:
        gaussian = plan(JOINT[code], 4 * many_rows if tuning else many_rows)
    else:
        allowance = _GENERAL_ALLOWANCE if path == "general" and not tuning else 1
        gaussian = plan(GAUSSIAN[code], allowance * many_rows)
    return Plans(gaussian, plan(SINGLE_PROPOSALS[code], many_rows))
