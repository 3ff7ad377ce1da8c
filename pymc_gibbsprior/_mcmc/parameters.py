"""What tuning sets. Given these and a target, a draw is a fixed Markov kernel."""

from typing import NamedTuple

from .plans import Plans
from .surrogate import Moments


class SurrogateParameters(NamedTuple):
    """Where the surrogate is matched to the likelihood, and how long it is trusted."""

    moments: Moments
    length: float  # of a transition, in sweeps
    most_transitions: int  # in a draw
    p_single_proposals: float | None  # of a few beside them; None if they do the draw's work


class Parameters(NamedTuple):
    """The parameters of one draw."""

    plans: Plans
    surrogate: SurrogateParameters | None = None
    may_be_null: bool = False  # whether the null model is proposed
