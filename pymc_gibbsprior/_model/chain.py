"""One chain's state of one ensemble, and the updates that leave its conditional invariant."""

import math

import numpy as np
from numpy.typing import NDArray

from .._covariates.encoding import Matrix
from .._kernels import scale, sweeps
from .._kernels.lanes import padded, zeros
from .._kernels.learner import Quadratic
from .._kernels.rules import Rows
from .._kernels.sweeps import Plan, Request
from .conditional import Density
from .ensemble import Ensemble, Vector

type Tally = NDArray[np.int64]


class Chain:
    """The learners, the urn, and `fit`, which is f - center as (outputs, rows)."""

    def __init__(self, ensemble: Ensemble, rows: Rows, vector: Vector) -> None:
        self.ensemble, self.grid = ensemble, ensemble.candidates.grid
        self.forest, self.urn = ensemble.load(vector)
        k = len(ensemble.center)
        self.state = ensemble.kind.new_state(self.forest, self.grid, rows)
        self._n = len(rows.values)
        self._work = zeros((9, k, padded(self._n)))
        self._quadratic = Quadratic(*self._work[:3])
        self._request = Request._make([*self._work[3:7], np.zeros(2), self._work[7:]])
        self._refresh_fit(rebuild=True)

    @property
    def size(self) -> int:
        """Q, the number of variables in use."""
        return int(self.urn.totals["n_used"][0])

    def run_gaussian(
        self, linear: Matrix, curvature: Matrix, plan: Plan, tally: Tally, rng: np.random.Generator
    ) -> None:
        """Sweep under the quadratic log-likelihood with these coefficients."""
        self._expand(curvature, linear, linear - curvature * self.fit)
        sweeps.gaussian_sweeps(self.state, self.urn, self._quadratic, plan, tally, rng)
        self._refresh_fit()

    def run_general(
        self,
        density: Density,
        power: float,
        curvature: Matrix,
        plan: Plan,
        tally: Tally,
        rng: np.random.Generator,
    ) -> None:
        """Sweep under any log-likelihood, raised to a power. `curvature` includes that power."""
        fit, gradient, trial_fit, trial_gradient = self._work[3:7, :, : self._n]
        logs = self._request.log_likelihood

        def answer() -> None:
            log_likelihood, slope = density(np.ascontiguousarray(trial_fit))
            logs[1] = power * float(log_likelihood)
            np.multiply(slope, power, out=trial_gradient)
            if not math.isfinite(trial_gradient.sum()):  # any rule is valid, if it is always used
                trial_gradient[~np.isfinite(trial_gradient)] = 0.0

        with np.errstate(all="ignore"):
            fit[:] = trial_fit[:] = self.fit
            answer()
            gradient[:], logs[0] = trial_gradient, logs[1]
            self._expand(curvature, gradient + curvature * self.fit, gradient)
            questions = sweeps.general_sweeps(
                self.state, self.urn, self._quadratic, self._request, plan, tally, rng
            )
            try:
                for _ in questions:
                    answer()
            finally:  # a compiled generator holds its arguments until it ends
                for _ in questions:
                    logs[1] = np.nan
        self._refresh_fit()

    def _expand(self, curvature: Matrix, linear: Matrix, gradient: Matrix) -> None:
        for target, part in zip(self._quadratic, (curvature, linear, gradient), strict=True):
            target[:, : self._n] = part

    def _refresh_fit(self, rebuild: bool = False) -> None:
        """Add up the learners afresh, so that rounding errors do not build up."""
        self._request.fit.fill(0.0)
        sweeps.compute_fit(self.state, rebuild, self._request.fit)
        self.fit: Matrix = self._request.fit[:, : self._n].copy()

    def rescale(self, density: Density, power: float, rng: np.random.Generator) -> float:
        """Propose to multiply s and all coefficients by one factor; return the log-likelihood.

        Given the coefficients, s can barely move. This frees it where the data say little.
        """
        current = float(density(self.fit)[0])
        for output in range(len(self.fit) if self.ensemble.learn_scale else 0):
            log_factor = 1.5 * math.exp(-4 * rng.random()) * rng.standard_normal()
            factor, trial = math.exp(log_factor), self.fit.copy()
            trial[output] *= factor
            proposed = float(density(trial)[0])
            precision, prior_scale = self.forest.outputs[output].item()
            ratio = (
                1 / (self.ensemble.variance_share * precision * prior_scale**2) / scale.SCALE_DOF
            )
            log_prior = math.log1p(ratio) - math.log1p(ratio * factor**2)
            log_ratio = (
                power * (proposed - current) + log_factor + (scale.SCALE_DOF + 1) / 2 * log_prior
            )
            if -rng.standard_exponential() < log_ratio < math.inf:
                scale.transform(self.forest, output, factor, 0.0, self.fit)
                current = proposed
        return current

    def level_prior(self, output: int) -> tuple[float, float]:
        """Return the linear term and precision of the prior on a `shift`."""
        return scale.level_prior(self.forest, output)

    def shift(self, output: int, amount: float) -> None:
        """Add a constant to one output of f."""
        scale.transform(self.forest, output, 1.0, amount, self.fit)

    def store(self, out: Vector, rng: np.random.Generator) -> None:
        """Write the stored vector, whose statistic is the mean of f over the rows."""
        level = self.ensemble.center.sum() + self.fit.sum() / max(self.fit.shape[1], 1)
        offset = int(rng.random() * (len(out) - 1))
        self.ensemble.store(self.forest, self.urn, level / len(self.fit), offset, out)
