"""The work of a draw: how many sweeps it makes, and which moves they try."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from .._ensemble.prior import Ensemble
from .._kernels.moves.table import Plan, new_menu
from .._kernels.stored.records import HARD_TREES, HINGE_PRODUCTS, MIXED_PRODUCTS, SOFT_TREES
from .density import Path

MANY_ROWS = 1125  # above which a draw makes fewer sweeps
# In tuning and after it: the rows above which the sweeps fall, and the variables above which
# they grow. A wide table has chance associations, which come and go slowly.
_MANY_ROWS = {True: 750, False: MANY_ROWS}
_MANY_VARIABLES = {True: 100, False: 1000}
_MOST_VARIABLES = 10_000
_USUAL_LEARNERS = 50
_LATENT_FACTOR = 2  # on the sweeps, since latent precisions hold the splits in place
_GENERAL_ALLOWANCE = 3  # on the rows, since the density's own cost grows with them too


class Defaults(NamedTuple):
    """For one learner and one type of sweep, on a small table."""

    moves: Mapping[str, int]  # how often each is chosen
    tries: int  # moves in a visit to a learner
    tuning_sweeps: int
    sweeps: int
    transfers: int  # in a sweep of the usual number of learners
    fewest_sweeps: int = 1
    widening: float = 0.0  # the sweeps grow with this power of the variables
    slides: float = 0.0  # the chance that a visit slides a cut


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
    ensemble: Ensemble, n_rows: int, path: Path, tuning: bool, batch: float, sweeps: int | None
) -> Plans:
    """Return plans that visit a share `batch` of the learners, with the default or these sweeps."""
    n_variables = ensemble.candidates.n_variables
    visits = math.ceil(batch * ensemble.m)
    width = max(min(n_variables, _MOST_VARIABLES) / _MANY_VARIABLES[tuning], 1)

    def plan(defaults: Defaults, many_rows: int, factor: int) -> Plan:
        usual = defaults.tuning_sweeps if tuning else factor * defaults.sweeps
        scaled = usual * width**defaults.widening * many_rows / max(n_rows, many_rows)
        transfers = math.ceil(defaults.transfers * visits / _USUAL_LEARNERS)
        return Plan(
            sweeps=sweeps or max(round(scaled), defaults.fewest_sweeps),
            visits=visits,
            tries=defaults.tries,
            moves=new_menu(defaults.moves if n_variables else {"refresh": 1}),
            slides=defaults.slides,
            transfers=transfers if n_variables else 0,
        )

    code = ensemble.learner.code
    allowance = _GENERAL_ALLOWANCE if path == "general" and not tuning else 1
    factor = _LATENT_FACTOR if path == "latent" else 1
    return Plans(
        plan(GAUSSIAN[code], allowance * _MANY_ROWS[tuning], factor),
        plan(SINGLE_PROPOSALS[code], _MANY_ROWS[tuning], 1),
    )
