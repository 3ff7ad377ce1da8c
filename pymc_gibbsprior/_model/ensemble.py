"""The prior on an ensemble: everything that is fixed when its variable is created."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special

from .._checks import MAX_TOTAL_SPLITS
from .._covariates.grid import Candidates
from .._covariates.schema import Schema
from .._kernels import convert, stored
from .._kernels.forest import LEAF, MAX_SPLITS, Forest, new_forest
from .._kernels.scale import SCALE_DOF
from .._kernels.urn import Urn, new_urn
from .._prior import dirichlet_parameter, learns_concentration, log_size_pmf
from .learners import LearnerKind

type Vector = NDArray[np.float64]


@dataclass(frozen=True, eq=False, repr=False)
class Ensemble:
    """An ensemble's prior, and the way from its state to a stored vector."""

    name: str
    kind: LearnerKind
    schema: Schema
    candidates: Candidates
    m: int
    rho: Vector  # the chance of a split at each depth
    center: Vector
    scale: Vector
    learn_scale: bool
    max_splits: int

    def __repr__(self) -> str:
        return f"Ensemble({self.name!r})"

    @property
    def max_levels(self) -> int:
        """The most levels that a column has."""
        return int(self.candidates.grid.columns["n_levels"].max())

    @property
    def capacity(self) -> int:
        """The length of a stored vector."""
        k = len(self.center)
        return stored.capacity(self.m, k, self.max_splits, self.max_levels, self.kind.chains)

    def new_forest(self, scale: Vector | None = None) -> Forest:
        """Make a forest of constants that are all zero."""
        return new_forest(
            self.m,
            self.rho,
            self.scale if scale is None else scale,
            max_levels=self.max_levels,
            max_splits=self.max_splits,
            chains=self.kind.chains,
            learn_scale=self.learn_scale,
        )

    def new_urn(self, rng: np.random.Generator | None = None) -> Urn:
        """Make an empty urn. With `rng`, a learned concentration is drawn from its prior."""
        prior, n = self.schema.prior, max(self.candidates.n_variables, 1)
        return new_urn(
            log_size_pmf(prior, n),
            dirichlet_parameter(prior, n, rng),
            self.candidates.weights,
            self.max_splits + MAX_SPLITS,
            learns_concentration(prior),
        )

    def new_payload(self) -> Vector:
        """Make room for a payload, and fill in the fields that never change."""
        payload, k, encoding = np.zeros(self.capacity), len(self.center), self.schema.encoding
        fixed = stored.FORMAT_VERSION, self.kind.code, self.m, k, len(encoding.columns)
        payload[: stored.N_USED] = (*fixed, *encoding.checksums)
        payload[stored.HEADER_SIZE : stored.HEADER_SIZE + k] = self.center
        return payload

    def start(self) -> Vector:
        """Return the stored vector of f = center."""
        k = len(self.center)
        payload = self.new_payload()[: stored.HEADER_SIZE + 2 * k + self.m * (1 + k)]
        payload[stored.SPREAD] = self.new_urn().totals["spread"][0]
        payload[stored.HEADER_SIZE + k : stored.HEADER_SIZE + 2 * k] = self.scale
        payload[stored.HEADER_SIZE + 2 * k :: 1 + k] = LEAF
        return self._wrap(payload)

    def draw(self, rng: np.random.Generator) -> Vector:
        """Return the stored vector of a draw from the prior."""
        grid, k = self.candidates.grid, len(self.scale)
        scale = self.scale * (np.abs(rng.standard_t(SCALE_DOF, k)) if self.learn_scale else 1.0)
        for _ in range(1000):
            forest, urn = self.new_forest(scale), self.new_urn(rng)
            convert.grow_forest(forest, grid, urn, rng)
            if urn.totals["n_splits"][0] <= self.max_splits:
                break
        else:
            raise ValueError(f"The prior of {self.name!r} needs more splits. Raise `max_splits`.")
        if self.candidates.weights is not None and not urn.totals["independent"][0]:
            used = np.flatnonzero(urn.variables["count"])
            variables = np.zeros(len(urn.order), np.int64)
            variables[used] = _draw_weighted_set(self.candidates.weights, len(used), rng)
            convert.relabel(forest, grid, variables, rng)
        payload = self.new_payload()
        return self._wrap(payload[: convert.write_payload(forest, grid, urn, payload)])

    def _wrap(self, payload: Vector) -> Vector:
        vector = np.empty(self.capacity)
        stored.wrap(payload, self.center.mean(), 0, vector)
        return vector


def _draw_weighted_set(weights: Vector, size: int, rng: np.random.Generator) -> NDArray[np.intp]:
    """Draw a set with probability proportional to the product of its weights, in random order."""
    if size in (0, len(weights)):
        return rng.permutation(size)
    logits = np.log(weights)
    tilt = optimize.brentq(lambda t: special.expit(logits + t).sum() - size, -1000, 1000)
    while True:  # independent choices with these odds, given their number, have that law
        chosen = np.flatnonzero(rng.random(len(weights)) < special.expit(logits + tilt))
        if len(chosen) == size:
            return rng.permutation(chosen)


def learner_size_pmf(rho: Vector, chains: bool) -> Vector:
    """Return the prior probabilities of 0, ..., MAX_SPLITS splits in one learner."""
    pmf = np.zeros(MAX_SPLITS + 1)
    for chance in rho[::-1]:
        below = pmf if chains else np.convolve(pmf, pmf)
        pmf = np.append(1 - chance, chance * below[:MAX_SPLITS])
    return pmf


def default_max_splits(size_pmf: Vector, m: int, n_rows: int) -> int:
    """Return room for far more splits than the prior, or a fit to this many rows, will use."""
    sizes = np.arange(len(size_pmf))
    mean = size_pmf @ sizes
    by_prior = m * mean + 10 * np.sqrt(m * (size_pmf @ (sizes - mean) ** 2))
    by_data = max(m, 50) * (2 + mean + n_rows ** (1 / 3) / 4)
    return int(min(max(by_prior, by_data), m * MAX_SPLITS, MAX_TOTAL_SPLITS))
