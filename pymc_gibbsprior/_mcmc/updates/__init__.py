"""A draw. Each update leaves the posterior invariant, and does nothing where it does not apply."""

from collections.abc import Callable

from numpy.random import Generator

from ..._kernels.moves.table import Tally, new_tally
from ..chain import Chain
from ..density import Target
from ..parameters import Parameters
from .backfitting import draw_in_kernels, make_single_proposals
from .intercept import draw_intercept, draw_intercept_precision
from .location_shift import shift_location
from .null_model import draw_unused_learners, propose_other_model
from .scale import rescale
from .surrogate_transition import make_surrogate_transitions

type Update = Callable[[Chain, Target, Parameters, Tally, Generator], None]

GAUSSIAN: tuple[Update, ...] = (draw_in_kernels, propose_other_model, shift_location)
GENERAL: tuple[Update, ...] = (
    draw_intercept_precision,
    make_surrogate_transitions,
    make_single_proposals,
    draw_intercept,
    rescale,
    propose_other_model,
    shift_location,
)
NULL_MODEL: tuple[Update, ...] = (
    draw_intercept_precision,
    draw_unused_learners,
    draw_intercept,
    propose_other_model,
    shift_location,
)


def draw(chain: Chain, target: Target, parameters: Parameters, rng: Generator) -> Tally:
    """Move the chain on by one draw, and count what became of each move."""
    tally = new_tally()
    for update in NULL_MODEL if chain.is_null else GAUSSIAN if target.is_gaussian else GENERAL:
        update(chain, target, parameters, tally, rng)
    return tally
