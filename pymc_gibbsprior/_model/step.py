"""The step method."""

import logging
import math
import os
import zlib
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pymc as pm
from bartrs import PGBART
from pymc.sampling.mcmc import sample
from pymc.stats.convergence import SamplerWarning, WarningType
from pymc.step_methods import STEP_METHODS
from pymc.step_methods.compound import Competence, StepMethodState
from pymc.step_methods.state import dataclass_state
from pymc.util import get_random_generator
from pytensor.graph import Variable

from .._checks import check_integer, check_real, listing, warn
from .._covariates.grid import columns_off_grid, read_rows
from .._kernels.moves import MOVES
from .._kernels.screening import log_scores
from .._kernels.sweeps import ACCEPTED, NO_ROOM, TRIED, Plan
from .._sampler.collapse import bearable_shares, noise_has_collapsed
from .._sampler.health import Health
from .chain import Chain, Tally
from .conditional import Conditional, Density, Point, QuadraticDensity
from .ensemble import Vector
from .forest_rv import is_forest
from .offers import Offers
from .private_api import ShowsModelSize, enclosing_argument
from .ridge import Ridges
from .warmup import Warmup, find_level

_log = logging.getLogger("pymc")
_RATES = [f"accept_{move}" for move in MOVES]


@dataclass_state
class _State(StepMethodState):  # type: ignore[misc]
    tune: bool
    warmup: Warmup


class PGBARTGibbs(ShowsModelSize, PGBART):  # type: ignore[misc]
    """The step for `GibbsBART` and `GibbsMARS`, which `pm.sample` assigns by itself.

    Build it by hand, or pass ``pm.sample(pgbart_gibbs={...})``, to change its settings.

    Parameters
    ----------
    vars : variable or list of variables, optional
        What `GibbsBART` or `GibbsMARS` returned. By default, every ensemble of the model.
    num_particles : int
        The learners, counting the present one, that the particle move chooses among.
    batch : float or pair of float
        The share of the learners that a sweep visits. A pair is for tuning and for after it.
    model : Model, optional
    sweeps : int, optional
        Sweeps for each draw. The default depends on the learner, the path and the size of X,
        and may be lower in tuning. Raise it when chains disagree: it makes the trace no larger.
    path : {"auto", "general"}
        "auto" takes the Gaussian path if the density is proved quadratic and separable in f.
    initial_point, compile_kwargs, blocked, rng
        As for PyMC's other steps.

    Attributes
    ----------
    path : {"gaussian", "general"}
        The path that was chosen. ``sample_stats["gaussian_path"]`` has it too.
    sweeps : int
        The sweeps for each draw after tuning.
    """

    name = "pgbart_gibbs"
    default_blocked = False
    _state_class = _State
    _chain: Chain | None
    _last_forest: bytes
    _health: Health
    _warned_of: Any = None
    shared: dict[str, Any]
    stats_dtypes_shapes: dict[str, tuple[type, list[int]]] = {  # noqa: RUF012
        "warning": (SamplerWarning, []),
        "ensemble_id": (np.int64, []),
        "noise_collapsed": (bool, []),
        "model_size": (np.int64, []),
        "ensemble_loglik": (np.float64, []),
        "gaussian_path": (bool, []),
        "rejected_no_room": (np.int64, []),
        **{name: (np.float64, []) for name in _RATES},
    }

    def __new__(cls, vars: Any = None, *args: Any, **kwargs: Any) -> Any:
        """Make one step for each ensemble."""
        model = pm.modelcontext(args[2] if len(args) > 2 else kwargs.get("model"))
        return super().__new__(
            cls, _forest_values(vars, model), *args[:2], **kwargs | {"model": model}
        )

    def __init__(
        self,
        vars: Variable | Sequence[Variable] | None = None,
        num_particles: int = 4,
        batch: float | tuple[float, float] = (1.0, 1.0),
        model: pm.Model | None = None,
        *,
        sweeps: int | None = None,
        path: Literal["auto", "general"] = "auto",
        initial_point: Point | None = None,
        compile_kwargs: dict[str, Any] | None = None,
        blocked: bool | None = None,
        rng: Any = None,
    ) -> None:
        # PGBART's constructor builds its Rust sampler, which has no hook for the prior.
        self._pymc_model = model = pm.modelcontext(model)
        self.vars = _forest_values(vars, model)
        self.var_names, self.shared, self.blocked = (self.vars[0].name,), {}, False
        self.ensemble = model.values_to_rvs[self.vars[0]].owner.op.ensemble
        self.num_particles = check_integer("num_particles", num_particles, 2)
        self.batch = _read_batch(batch)
        self._asked_sweeps = None if sweeps is None else check_integer("sweeps", sweeps, 1)
        if path not in ("auto", "general"):
            raise ValueError(f"`path` must be 'auto' or 'general', not {path!r}.")
        self._asked_path, self._compile_kwargs = path, compile_kwargs or {}
        self._process = os.getpid()
        self._unreported: list[str] = []
        self._bind(model.initial_point() if initial_point is None else initial_point)
        for message in self._check_rows():
            warn(message)
        self._reset(get_random_generator(rng), 0, 0)
        _log.info(f"{self.ensemble.name}: {self.path} path, {self.sweeps} sweeps for each draw")
        self._warn_if_not_traced()

    @staticmethod
    def competence(var: Variable, has_grad: bool) -> Competence:
        """Claim the forests of ensembles, and nothing else."""
        return Competence.IDEAL if is_forest(var) else Competence.INCOMPATIBLE

    def setup_chain(self, rng: Any, tune: int, draws: int) -> None:
        """Start a chain that keeps nothing from the one before."""
        if self._conditional.is_stale():
            self._bind(self._pymc_model.initial_point())
            self._unreported = self._check_rows()
        self._warn_if_not_traced()
        self._reset(get_random_generator(rng, copy=False), tune, draws)

    def step(self, point: Point) -> tuple[Point, list[dict[str, Any]]]:
        """Update the ensemble, and any intercept that shares a ridge with it."""
        name, density = self.var_names[0], self._conditional.given(point)
        chain = self._resume(point[name][1 : 1 + int(point[name][0])], density)
        tally = np.zeros((len(MOVES), 4), np.int64)
        log_likelihood, gaussian, collapsed = self._sweep(chain, density, tally)
        point = self._ridges.slide(chain, point, self.rng)
        value = self._write_value(chain, len(point[name]))
        if self.tune:
            self.warmup.learn_from(chain, tally)
            self.warmup.iteration += 1
        else:
            self._unreported += self._health.record(tally, collapsed)
        stats = {
            "warning": self._report(),
            "ensemble_id": ensemble_id(self.ensemble.name),
            "noise_collapsed": collapsed,
            "model_size": chain.size,
            "ensemble_loglik": log_likelihood,
            "gaussian_path": gaussian,
            "rejected_no_room": tally[:, NO_ROOM].sum(),
        }
        for rate, counts in zip(_RATES, tally.tolist(), strict=True):
            stats[rate] = counts[ACCEPTED] / counts[TRIED] if counts[TRIED] else math.nan
        return {**point, name: value}, [stats]

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_chain": None}

    def _report(self) -> SamplerWarning | None:
        """Hand new messages to PyMC, which logs them in the user's process."""
        if not self._unreported:
            return None
        message = "\n".join(self._unreported)
        self._unreported = []
        if os.getpid() == self._process:  # there, `quiet=True` must not lose them
            warn(message)
        return SamplerWarning(WarningType.BAD_PARAMS, message, "error")

    def _check_rows(self) -> list[str]:
        """Return a message if the model's rows have changed so much that the grid misses them."""
        ensemble = self.ensemble
        codes = self._conditional.codes
        if zlib.crc32(codes.data) == ensemble.data_checksum:
            return []
        columns = columns_off_grid(codes, ensemble.candidates.grid, ensemble.candidates.allowed)
        names = [ensemble.schema.encoding.names[j] for j in columns]
        message = (
            f"The rows of {ensemble.name!r} have changed, and in {listing(names)} they mostly lie "
            "beyond or between the cuts that were fixed when it was created. The fit cannot tell "
            "them apart, so its selection will be wrong. Build the model again from the new table."
        )
        return [message] if names else []

    def _bind(self, point: Point) -> None:
        """Compile the conditional, and place the model's present rows on the grid."""
        model, ensemble, options = self._pymc_model, self.ensemble, self._compile_kwargs
        with model:
            self._conditional = Conditional(model, self.vars[0], ensemble, point, options)
            self._ridges = Ridges(self._conditional, model, point, options)
        codes = self._conditional.codes
        self._rows = read_rows(codes, ensemble.candidates.grid, ensemble.kind.chains)
        self._capacity = ensemble.capacity
        gaussian = self._conditional.is_gaussian and self._asked_path == "auto"
        self.path = "gaussian" if gaussian else "general"
        self._plans = self._make_plans(gaussian)
        self.sweeps = self._plans[gaussian, False].sweeps
        # Load the kernels now, so that forked chains do not each compile them.
        self._reset(np.random.default_rng(0), 0, 0)
        plans, self._plans = self._plans, {k: p._replace(sweeps=0) for k, p in self._plans.items()}
        self.tune = True
        self.step(point)
        log_scores(self._rows.bins[:0], self._conditional.zero)
        self._plans = plans

    def _make_plans(self, on_gaussian_path: bool) -> dict[tuple[bool, bool], Plan]:
        """Plan a draw, by whether it turns out Gaussian and whether it is in tuning."""
        kind, n_variables = self.ensemble.kind, self.ensemble.candidates.n_variables
        efforts, n_rows = {True: kind.gaussian, False: kind.general}, len(self._conditional.codes)
        defaults, plans = efforts[on_gaussian_path].sweeps_for(n_rows, n_variables), {}
        for gaussian, effort in efforts.items():
            counts = effort.moves if n_variables else {"refresh": 1}
            moves = np.repeat([MOVES.index(move) for move in counts], list(counts.values()))
            for tuning, default, batch in zip((True, False), defaults, self.batch, strict=True):
                plans[gaussian, tuning] = Plan(
                    self._asked_sweeps or default,
                    math.ceil(batch * self.ensemble.m),
                    effort.tries,
                    self.num_particles,
                    moves,
                    effort.slides,
                )
        return plans

    def _reset(self, rng: np.random.Generator, tune: int, draws: int) -> None:
        self.rng, self.tune, self.warmup = rng, tune > 0, Warmup(tune)
        self._chain, self._last_forest, self._health = None, b"", Health(self.ensemble.name, draws)

    def _resume(self, forest: Vector, density: Density) -> Chain:
        """Return the chain, which starts anew if this is not the forest that it last wrote."""
        if self._chain is None or forest.tobytes() != self._last_forest:
            self._chain = Chain(self.ensemble, self._rows, forest)
            self._offers = Offers(self._chain)
            if self.tune and self.warmup.n_tune and not self.warmup.iteration:
                find_level(self._chain, density)
        return self._chain

    def _write_value(self, chain: Chain, length: int) -> Vector:
        """Return the value that `WithCachedFit` describes."""
        value, stop = np.full(length, np.nan), 1 + self._capacity
        value[0] = self._capacity
        chain.store(value[1:stop], self.rng)
        self._last_forest = value[1:stop].tobytes()
        cached = chain.fit[:, : self._conditional.n_cached]
        if stop + cached.size == length:
            value[stop:] = (cached + self.ensemble.center[:, None]).ravel()
        return value

    def _sweep(self, chain: Chain, density: Density, tally: Tally) -> tuple[float, bool, bool]:
        """Run a draw's sweeps. Return the log-likelihood, and if it was Gaussian and collapsed."""
        exact = self._conditional.quadratic(density) if self.path == "gaussian" else None
        if exact is not None:
            curvature = exact.curvature
        elif self.tune or self.warmup.curvature is None:
            curvature = self.warmup.probe(chain, density, self.rng)
        else:
            curvature = self.warmup.curvature
        shares = bearable_shares(curvature, chain.forest.outputs["precision"])
        collapsed = shares is not None or noise_has_collapsed(curvature, chain.fit)
        if shares is not None:
            curvature = shares * curvature
            exact = exact and QuadraticDensity(0.0, shares * exact.linear, curvature)
        target = exact or density
        power = self.warmup.power(chain, target, curvature) if self.tune else 1.0
        plan = self._plans[exact is not None, bool(self.tune)]
        if exact is not None:
            chain.run_gaussian(power * exact.linear, power * curvature, plan, tally, self.rng)
        else:
            chain.run_general(density, power, power * curvature, plan, tally, self.rng)
        if self.tune:
            self._offers.observe(chain, target(chain.fit)[1])
        log_likelihood = chain.rescale(target, power, self.rng)
        if collapsed:
            log_likelihood = float(density(chain.fit)[0])
        return log_likelihood, exact is not None, collapsed

    def _warn_if_not_traced(self) -> None:
        """Warn once for each call of `pm.sample`."""
        _, traced = enclosing_argument(sample, "var_names")
        forest = f"{self.ensemble.name}_forest"
        if traced is not None and forest not in traced and traced is not self._warned_of:
            self._warned_of = traced
            warn(f"`var_names` leaves out {forest!r}, so the trace can neither select nor predict.")


def ensemble_id(name: str) -> int:
    """Return the number that marks an ensemble's statistics among those of all the steps."""
    return zlib.crc32(name.encode())


def _read_batch(batch: Any) -> tuple[float, ...]:
    shares = tuple(batch) if isinstance(batch, Sequence) else (batch, batch)
    if len(shares) != 2:
        raise ValueError(f"`batch` must be a share or a pair of shares, not {batch!r}.")
    return tuple(
        check_real("batch", s, lambda x: 0 < x <= 1, "above 0 and up to 1") for s in shares
    )


def _forest_values(variables: Any, model: pm.Model) -> list[Variable]:
    """Return the value variables of the forests that `variables` refer to."""
    forests = {rv.name: model.rvs_to_values[rv] for rv in model.free_RVs if is_forest(rv)}
    if variables is None:
        if not forests:
            raise ValueError("The model has no GibbsBART or GibbsMARS variable.")
        return list(forests.values())
    values = []
    for variable in variables if isinstance(variables, list | tuple) else [variables]:
        name = getattr(model.values_to_rvs.get(variable, variable), "name", None)
        if (value := forests.get(name, forests.get(f"{name}_forest"))) is None:
            raise ValueError(
                f"`vars` has {variable!r}, which is not a GibbsBART or GibbsMARS variable."
            )
        values.append(value)
    return values


STEP_METHODS.append(PGBARTGibbs)
