"""What a latent family consists of.

An observation depends on one entry u of the fit, through x = `slope` u. All is in units of the
error's `scale`. So the error is `offset` - x or, if only its interval is known, as for a class,
it lies between that and `upper` - x.
"""

from collections.abc import Callable, Mapping
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.random import Generator

from ..arrays import Record, Records
from ..compiler.jit import inline

OBSERVATION = np.dtype(
    [("family", "i2"), ("n_scores", "i2"), ("output", "i4"), ("row", "i8")]
    + [(name, "f8") for name in ("slope", "offset", "upper", "scale", "shape", "count")]
)
type Observations = Annotated[Records, OBSERVATION, "observations"]
type Pair = tuple[float, float]


@inline
def _zero(own: Record) -> float:
    return 0.0


class Family(NamedTuple):
    """Three kernels of one observation, and how a model's graph shows the family."""

    # The log-density at x, and its derivative.
    term: Callable[[Record, float], Pair]
    # Draws the latent variables given x, and returns w and l of the density exp(l x - w x² / 2).
    draw_latent: Callable[[Record, float, Generator], Pair]
    # What `term` leaves out. It may read only `scale`, `shape` and `count`.
    log_constant: Callable[[Record], float] = _zero
    # About the Fisher information on x. It only steers proposals.
    information: float = 1.0
    # The factor on the default sweeps, since latent variables hold the splits in place.
    sweeps: int = 2
    # Whether the path is worth taking for these observations. It does not see f.
    suits: Callable[[Observations], bool] | None = None
    # By the name of a distribution of PyMC's: from its parameters to the location, scale and shape.
    distributions: Mapping[str, Callable[..., tuple[Any, Any, Any]]] = {}
    # The name of PyMC's ordered distribution that cuts this error into classes.
    ordinal: str | None = None
    # For a Bernoulli variable whose chance is a line in g(z): by the name of PyTensor's Op for g
    # and the chances at g = 0 and g = 1, the location over z.
    binary: Mapping[tuple[str, float, float], float] = {}
