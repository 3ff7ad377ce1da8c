"""What a latent family consists of.

An observation depends on one entry u of the fit, through x = `slope` u. All is in units of the
error's `scale`. So the error is `offset` - x or, if only its interval is known, as for a class,
it lies between that and `upper` - x.

But for its imports, which are those of student.py, this is the whole of a Cauchy family, whose
latent variable is an exponential precision::

    @inline
    def _term(own: Record, x: float) -> Pair:
        error = own.offset - x
        return -math.log1p(error * error), 2 * error / (1 + error * error)

    @inline
    def _draw_latent(own: Record, x: float, rng: Generator) -> Pair:
        precision = 2 * rng.standard_exponential() / (1 + (own.offset - x) ** 2)
        return precision, precision * own.offset

    @inline
    def _log_constant(own: Record) -> float:
        return -math.log(math.pi * own.scale)

    CAUCHY = Family(
        _term,
        _draw_latent,
        _log_constant,
        information=0.5,
        distributions={"Cauchy": lambda alpha, beta: (alpha, beta, 0.0)},
    )

Once it is in `FAMILIES`, a `pm.Cauchy` whose location is a line in f takes the latent path. Add
such a model to `LATENT` in tests/_pymc/test_paths.py, which compares its density with PyMC's. Add
it also to tests/families.py, and to `LATENT` in tests/_mcmc/test_families.py for the oracle.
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
