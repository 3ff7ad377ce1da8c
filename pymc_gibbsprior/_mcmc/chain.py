"""One chain's state of one ensemble."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from .._ensemble.prior import Ensemble
from .._kernels.arrays import Codes, Fit, PerOutput
from .._kernels.compiler.lanes import padded, zeros
from .._kernels.compiler.reference import Pinned
from .._kernels.families.family import Observations
from .._kernels.learners.interface import compute_fit, new_quadratic
from .._kernels.moves import scale
from .._kernels.moves.gaussian import gaussian_sweeps
from .._kernels.moves.general import new_request
from .._kernels.moves.table import Plan, Tally
from .._kernels.stored.vector import (
    Flags,
    StoredForest,
    StoredVector,
    read_forest,
    stored_forest,
    write_forest,
)
from .._kernels.structure.grid import Rows

type Judge = Callable[[StoredForest, Fit], Flags]
"""From a draw and its `fit` to the features that are relevant in it."""


class Loadable(Protocol):
    """A density that Gaussian sweeps can take."""

    def load(self, power: float, linear: Fit, curvature: Fit) -> Observations:
        """Fill in a quadratic, or else return the observations that the kernels draw one from."""


@dataclass(frozen=True)
class Snapshot:
    """A chain's state to the last bit. The stored form is not: it keeps only each cut's bin."""

    arrays: dict[str, NDArray[Any]]
    fit: Fit
    is_null: bool


class Parts(NamedTuple):
    """Those of a chain, as the kernels of a draw take them."""

    state: Any
    urn: Any
    quadratic: Any
    request: Any
    forest: Any


def _raw(array: NDArray[Any]) -> NDArray[np.void]:
    """View an array's items as bytes, which NumPy copies many times faster than records."""
    return array.view((np.void, array.itemsize))


class Chain:
    """The learners, the urn, and `fit`, which is f - center as (outputs, rows)."""

    fit: Fit

    def __init__(self, ensemble: Ensemble, codes: Codes, rows: Rows, vector: StoredVector) -> None:
        self.ensemble = ensemble
        self.codes = codes
        self.rows = rows  # the same, on the grid
        self.grid = ensemble.candidates.grid
        self.forest, self.urn = ensemble.load(vector)
        self.is_null = read_forest(vector).header.is_null  # whether f is its intercept alone
        self.state = ensemble.learner.new_state(self.forest, self.grid, rows)
        self.n_rows = rows.n_rows
        shape = (len(ensemble.center), padded(self.n_rows))
        self.quadratic = new_quadratic(shape)
        self.request = new_request(shape)
        parts = (self.state, self.urn, self.quadratic, self.request, self.forest)
        self.pinned = Parts(*map(Pinned, parts))
        self._padded_fit = zeros(shape)
        self.refresh_fit(is_stale=True)

    @property
    def size(self) -> int:
        """Q, the number of variables in use."""
        return 0 if self.is_null else int(np.count_nonzero(self.urn.variables["count"]))

    @property
    def beta(self) -> float:
        """The depth penalty."""
        branching, chance = self.ensemble.branching, self.forest.branching["p_split"][1]
        return float(branching.betas[np.argmax(branching.rho[:, 1] == chance)])

    @property
    def learners_fit(self) -> Fit:
        """The sum of the learners, also in the null model."""
        self._padded_fit.fill(0.0)
        compute_fit(self.pinned.state, False, self._padded_fit)
        return np.array(self._padded_fit[:, : self.n_rows])

    @property
    def intercept(self) -> PerOutput:
        """The part of `fit` that is in no learner, as a view."""
        return self.forest.intercepts["value"]

    def set_quadratic(self, curvature: Fit, linear: Fit, gradient: Fit) -> None:
        """Give the kernels the log-likelihood or its surrogate, with the gradient at `fit`."""
        n = self.n_rows
        self.quadratic.curvature[:, :n] = curvature
        self.quadratic.linear[:, :n] = linear
        self.quadratic.gradient[:, :n] = gradient
        self.quadratic.first_distinct[:] = 0

    def follow(
        self, plan: Plan, density: Loadable, power: float, tally: Tally, rng: np.random.Generator
    ) -> None:
        """Follow a plan of Gaussian sweeps, in compiled code, under a power of a density."""
        n, fit, own = self.n_rows, self._padded_fit, self.quadratic
        observations = density.load(power, own.linear[:, :n], own.curvature[:, :n])
        fit[:, :n] = self.fit
        state, urn, quadratic, *_ = self.pinned
        gaussian_sweeps(state, urn, quadratic, observations, power, fit, plan, tally, rng)
        self.fit = fit[:, :n].copy()

    def refresh_fit(self, is_stale: bool = False) -> None:
        """Add up the learners afresh, so that rounding errors do not build up."""
        self._padded_fit.fill(0.0)
        compute_fit(self.pinned.state, is_stale, self._padded_fit)
        if self.is_null:
            self._padded_fit.fill(0.0)
        self.fit = self._padded_fit[:, : self.n_rows] + self.intercept[:, None]

    def shift_prior(self, output: int) -> tuple[float, float]:
        """Return l and p, where the log prior of a `shift` by t is l t - p t² / 2."""
        if not self.ensemble.has_intercept:
            return scale.shift_prior(self.pinned.forest, output)
        precision = float(self.forest.outputs["intercept_precision"][output])
        return -precision * float(self.intercept[output]), precision

    def shift(self, output: int, amount: float) -> None:
        """Add a constant to one output of f: to its intercept, or else to its learners."""
        if self.ensemble.has_intercept:
            self.intercept[output] += amount
        else:
            scale.transform(self.pinned.forest, output, 1.0, amount)
        self.fit[output] += amount

    def stretched_fit(self, output: int, factor: float) -> Fit:
        """Return what `fit` would be after a `stretch`."""
        fit = self.fit.copy()
        fit[output] = factor * (fit[output] - self.intercept[output]) + self.intercept[output]
        return fit

    def stretch(self, output: int, factor: float) -> None:
        """Multiply one output's learners, and its s, by a factor."""
        scale.transform(self.pinned.forest, output, factor, 0.0)
        self.fit = self.stretched_fit(output, factor)

    def store(
        self, out: StoredVector, rng: np.random.Generator, judge: Judge | None = None
    ) -> None:
        """Write the stored vector, whose statistic is the mean of f over the rows."""
        total = self.ensemble.center.sum() + self.fit.sum() / max(self.n_rows, 1)
        offset = int(rng.random() * (len(out) - 1))
        header, records, n_splits = self.ensemble.describe(self.forest, self.urn, self.is_null)
        if judge is not None:
            flags = judge(stored_forest(header, records, n_splits), self.fit)
            header = header._replace(is_relevant=flags)
        write_forest(header, records, n_splits, total / len(self.fit), offset, out)

    def snapshot(self) -> Snapshot:
        """Copy all that the chain's future depends on."""
        parts = self._changing_parts(self.forest.slots["size"].max())
        copies = {name: _raw(part).copy().view(part.dtype) for name, part in parts.items()}
        return Snapshot(copies, self.fit.copy(), self.is_null)

    def restore(self, snapshot: Snapshot) -> None:
        """Go back to a snapshot of this chain, or of another with the same ensemble and rows."""
        for name, part in self._changing_parts(snapshot.arrays["slots"]["size"].max()).items():
            _raw(part)[...] = _raw(snapshot.arrays[name])
        self.refresh_fit(is_stale=True)
        self.fit = snapshot.fit.copy()
        self.is_null = snapshot.is_null

    def _changing_parts(self, n_nodes: int) -> dict[str, NDArray[Any]]:
        n_slots = len(self.forest.slots)
        return {
            "nodes": self.forest.nodes[:n_slots, :n_nodes],
            "coefficients": self.forest.coefficients[:n_slots, :n_nodes],
            "subsets": self.forest.subsets[:n_slots, :n_nodes],
            "intercepts": self.forest.intercepts,
            "cut_types": self.forest.cut_types,
            "slots": self.forest.slots,
            "outputs": self.forest.outputs,
            "branching": self.forest.branching,
            "totals": self.urn.totals,
            "variables": self.urn.variables,
            "order": self.urn.order,
        }
