"""The step method, which adapts the sampler to PyMC."""

import itertools
import logging
import math
import zlib
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pymc as pm
from bartrs import PGBART
from pymc.sampling.mcmc import sample
from pymc.stats.convergence import SamplerWarning
from pymc.step_methods import STEP_METHODS
from pymc.step_methods.compound import Competence, StepMethodState
from pymc.step_methods.state import dataclass_state
from pymc.util import get_random_generator
from pytensor.graph import Variable

from .._checks import check_integer, check_real, listing, warn
from .._covariates.grid import read_rows
from .._covariates.imputation import unforeseen_gaps
from .._interrupts import deferred_interrupts
from .._kernels.arrays import Floats
from .._kernels.moves.table import MOVES
from .._sampler.chain import Chain
from .._sampler.effort import Settings
from .._sampler.ensemble import Ensemble
from .._sampler.health import Health, off_grid_messages
from .._sampler.misfit import MOST_HELD_OUT_RATIO, Residuals, is_off_scale
from .._sampler.sampler import Report, Sampler, SamplerState
from .._sampler.schedule import Path
from .conditional import Conditional, Point
from .conflict import Priors, Watch
from .defaults import Recorded, Settlement, settle, with_recorded
from .fingerprint import with_fingerprint
from .forest_rv import declared_ensembles, forest_values, is_forest, provisional_point
from .mixtures import Mixtures
from .new_rows import check_column_order, remember_data
from .private_api import (
    ShowsModelSize,
    enclosing_argument,
    quieten_hamiltonian_steps,
    steps_being_set_up,
)
from .reporting import Reporter
from .ridge import Ridges
from .start import Jitter, Start
from .terms import find_joint

_log = logging.getLogger("pymc")
_RATES = [f"accept_{move}" for move in MOVES]


@dataclass_state
class _State(StepMethodState):  # type: ignore[misc]
    tune: bool
    sampler_state: SamplerState
    health: Health
    residuals: Residuals
    watch: Watch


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
        Sweeps for each draw. By default each chain chooses late in tuning, from how fast the
        variables come and go. Raise it when chains disagree: it makes the trace no larger.
    path : {"auto", "general"}
        "auto" takes the Gaussian path if the density is proved quadratic and separable in f,
        and the latent path if it is proved a Student-t or asymmetric Laplace about a line in f.
    initial_point, compile_kwargs, blocked, rng
        As for PyMC's other steps.

    Attributes
    ----------
    path : {"gaussian", "latent", "general"}
        The path that was chosen. `sample_stats` has it too, in `gaussian_path` and `latent_path`.
    sweeps : int
        The sweeps for each draw after tuning, unless that chooses: see ``sample_stats["sweeps"]``.

    Examples
    --------
    >>> step = pgp.PGBARTGibbs(model=model, sweeps=40)
    >>> step.path
    'gaussian'
    >>> thorough = pm.sample(model=model, step=step, quiet=True)
    """

    name = "pgbart_gibbs"
    default_blocked = False
    _state_class = _State
    _warned_of: Any = None
    _is_to_jitter: bool
    shared: dict[str, Any]
    stats_dtypes_shapes: dict[str, tuple[type, list[int]]] = {  # noqa: RUF012
        "warning": (SamplerWarning, []),
        "ensemble_id": (np.int64, []),
        "noise_collapsed": (bool, []),
        "model_size": (np.int64, []),
        "ensemble_loglik": (np.float64, []),
        "gaussian_path": (bool, []),
        "latent_path": (bool, []),
        "sweeps": (np.int64, []),
        "off_scale": (bool, []),
        "contradicted_prior": (np.int64, []),
        "held_out_ratio": (np.float64, []),
        "rejected_no_room": (np.int64, []),
        **{name: (np.float64, []) for name in _RATES},
    }

    def __new__(cls, vars: Any = None, *args: Any, **kwargs: Any) -> Any:
        """Make one step for each ensemble."""
        model = pm.modelcontext(args[2] if len(args) > 2 else kwargs.get("model"))
        values = forest_values(vars, model)
        return super().__new__(cls, values, *args[:2], **kwargs | {"model": model})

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
        _recorded: Recorded | None = None,  # from `extend` and `kfold`, which do their own warning
    ) -> None:
        # PGBART's constructor builds its Rust sampler, which has no hook for the prior.
        self._pymc_model = model = pm.modelcontext(model)
        self.vars = forest_values(vars, model)
        self.var_names = (self.vars[0].name,)
        self.shared = {}
        self.blocked = False
        self.ensemble = model.values_to_rvs[self.vars[0]].owner.op.ensemble
        self.num_particles = check_integer("num_particles", num_particles, 2)
        self.batch = _read_batch(batch)
        sweeps = None if sweeps is None else check_integer("sweeps", sweeps, 1)
        self._settings = Settings(sweeps, self.num_particles, *self.batch)
        if path not in ("auto", "general"):
            raise ValueError(f"`path` must be 'auto' or 'general', not {path!r}.")
        self._asked_path = path
        self._compile_kwargs = compile_kwargs or {}
        self._recorded = _recorded
        self._reporter = Reporter(is_silent=_recorded is not None)
        self._unreported: dict[str, str] = {}
        self._start = Start()
        self._jitter = Jitter(model)
        self._bind(model.initial_point() if initial_point is None else initial_point)
        for message in off_grid_messages(self.ensemble, self._conditional.codes).values():
            warn(message)
        self._reset(get_random_generator(rng), 0, 0)
        _log.info(f"{self.ensemble.name}: {self.path} path; {_describe(self.ensemble)}")
        self._warn_if_not_traced()
        self._read_start()

    @staticmethod
    def competence(var: Variable, has_grad: bool) -> Competence:
        """Claim the forests of ensembles, and nothing else."""
        return Competence.IDEAL if is_forest(var) else Competence.INCOMPATIBLE

    @property
    def sampler_state(self) -> SamplerState:
        """The part of `sampling_state` that holds the chain, and what tuning has learned."""
        return self._sampler.state

    @sampler_state.setter
    def sampler_state(self, state: SamplerState) -> None:
        self._sampler.state = state

    def setup_chain(self, rng: Any, tune: int, draws: int) -> None:
        """Start a chain that keeps nothing from the one before."""
        if self._conditional.is_stale():
            self._bind(self._pymc_model.initial_point())
            self._unreported = off_grid_messages(self.ensemble, self._conditional.codes)
        self._warn_if_not_traced()
        self._read_start()
        quieten_hamiltonian_steps()
        earlier = itertools.takewhile(lambda step: step is not self, steps_being_set_up())
        self._ridges.meet([step for step in earlier if isinstance(step, PGBARTGibbs)])
        self._reset(get_random_generator(rng, copy=False), tune, draws)

    def __getstate__(self) -> dict[str, Any]:
        self._read_start()  # a spawned process cannot see the call of `pm.sample`
        return dict(super().__getstate__())

    def step(self, point: Point) -> tuple[Point, list[dict[str, Any]]]:
        """Update the ensemble, and whatever shares a ridge with it."""
        with deferred_interrupts():
            return self._draw(point)

    def _draw(self, point: Point) -> tuple[Point, list[dict[str, Any]]]:
        if self._is_to_jitter:
            self._is_to_jitter = False
            point = self._jitter(point, self._start, self.rng)
        density = self._conditional.given(point)
        exact = self._conditional.quadratic(density) if self.path == "gaussian" else None
        augmenter = self._mixtures.given(point) if self._mixtures else None
        chain = self._chain_at(point)
        report = self._sampler.draw(chain, density, exact, bool(self.tune), self.rng, augmenter)
        point = self._ridges.slide(chain, point, self.rng)
        return self._with_chain(point, chain), [self._statistics(chain, report, point)]

    def _chain_at(self, point: Point) -> Chain:
        value = point[self.var_names[0]]
        return self._sampler.resume(value[1 : 1 + int(value[0])])

    def _continue_with(self, sweeps: int | None) -> None:
        """Have the chain that was just set up go on from the end of an earlier one."""
        self._is_to_jitter = False
        self._sampler.continue_with(sweeps)

    def _statistics(self, chain: Chain, report: Report, point: Point) -> dict[str, Any]:
        off_scale = False
        held_out_ratio = math.nan
        if not self.tune:
            off_scale = is_off_scale(chain)
            self._unreported |= self.health.record(chain, report.tally, report.collapsed, off_scale)
            if report.is_gaussian:
                held_out_ratio = self.residuals.add(report.gradient, report.curvature)
            is_last = self.health.draws_left == 0
            if self._priors and not self.watch.is_over:
                overfits = held_out_ratio > MOST_HELD_OUT_RATIO or self.residuals.is_interpolated
                if message := self._priors.observe(self.watch, point, is_last, overfits):
                    self._unreported["conflict"] = message
        elif self._priors:
            self._priors.observe_tuning(self.watch, point)
        messages, self._unreported = self._unreported, {}
        statistics = {
            "warning": self._reporter.report(messages, self._fit_id),
            "ensemble_id": name_id(self.ensemble.name),
            "noise_collapsed": report.collapsed,
            "model_size": chain.size,
            "ensemble_loglik": report.log_likelihood,
            "gaussian_path": report.is_gaussian,
            "latent_path": report.is_latent,
            "sweeps": report.sweeps,
            "off_scale": off_scale,
            "contradicted_prior": name_id(self.watch.contradicted),
            "held_out_ratio": held_out_ratio,
            "rejected_no_room": report.tally["no_room"].sum(),
        }
        counts = zip(report.tally["accepted"].tolist(), report.tally["tried"].tolist(), strict=True)
        for rate, (accepted, tried) in zip(_RATES, counts, strict=True):
            statistics[rate] = accepted / tried if tried else math.nan
        return statistics

    def _settle(self) -> Settlement:
        """Set the prior of each of the model's ensembles, and return this one's."""
        model = self._pymc_model
        declared = declared_ensembles(model)
        check_column_order(model, self.ensemble)
        joint = find_joint(model)
        settlements = settle(model, joint)
        ensembles = {name: settlement.ensemble for name, settlement in settlements.items()}
        if self._recorded:
            ensembles = with_recorded(declared, self._recorded)
        else:
            ensembles = with_fingerprint(ensembles, model, joint)
        self.ensemble = ensembles[self.ensemble.name]
        return settlements[self.ensemble.name]

    def _bind(self, point: Point) -> None:
        """Settle the prior, compile the conditional, and place the present rows on the grid."""
        settlement = self._settle()
        ensemble = self.ensemble
        options = self._compile_kwargs
        with self._pymc_model as model:
            self._conditional = Conditional(model, self.vars[0], ensemble, point, options)
            self._ridges = Ridges(self._conditional, model, point, options)
            is_auto = self._asked_path == "auto"
            gaussian = is_auto and self._conditional.is_gaussian
            self._mixtures = None
            if is_auto and not gaussian:
                self._mixtures = Mixtures.prove(self._conditional, model, point, options)
        self._priors = Priors(model, provisional_point(model)) if self._is_first_ensemble else None
        codes = self._conditional.codes
        _refuse_new_gaps(ensemble, codes)
        if self._recorded is None:
            settlement.warn_of_misfits(codes)
        if zlib.crc32(codes.data) == ensemble.data_checksum:
            remember_data(model)
        rows = read_rows(codes, ensemble.candidates.grid, ensemble.kind.needs_values)
        self.path: Path = "gaussian" if gaussian else "latent" if self._mixtures else "general"
        self._sampler = Sampler(ensemble, rows, self._settings, self.path)
        self.sweeps = self._sampler.schedule.sweeps
        self._load_kernels(point)

    def _load_kernels(self, point: Point) -> None:
        """Make a draw of no sweeps, so that forked chains do not each compile the kernels."""
        self._reset(np.random.default_rng(0), 0, 0)
        self.tune = True
        with self._sampler.rehearsing():
            self._draw(point)  # an interrupt need not wait for the compiler

    def _reset(self, rng: np.random.Generator, tune: int, draws: int) -> None:
        self.rng = rng
        self.tune = tune > 0
        self._fit_id = str(getattr(rng.bit_generator.seed_seq, "entropy", None))  # of all chains
        self.health = Health(draws)
        self.watch = Watch()
        self.residuals = Residuals()
        is_apart = self.tune and self._start.is_apart
        self._is_to_jitter = is_apart and self._is_first_ensemble
        self._sampler.reset(tune, is_apart)

    @property
    def _is_first_ensemble(self) -> bool:
        return forest_values(None, self._pymc_model)[0] is self.vars[0]

    def _read_start(self) -> None:
        start = Start.of_running_call() or self._start
        if start != self._start and self._is_first_ensemble:
            start.warn_if_impossible()
        self._start = start

    def _with_chain(self, point: Point, chain: Chain) -> Point:
        """Return the point, with the value that `WithCachedFit` describes."""
        length = len(point[self.var_names[0]])
        value = np.full(length, np.nan)
        value[0] = self.ensemble.capacity
        stop = 1 + self.ensemble.capacity
        self._sampler.store(chain, value[1:stop], self.rng)
        cached = chain.fit[:, : self._conditional.terms.n_training_rows]
        if stop + cached.size == length:
            value[stop:] = (cached + self.ensemble.center[:, None]).ravel()
        return {**point, self.var_names[0]: value}

    def _warn_if_not_traced(self) -> None:
        """Warn once for each call of `pm.sample`."""
        _, traced = enclosing_argument(sample, "var_names")
        forest = f"{self.ensemble.name}_forest"
        if traced is not None and forest not in traced and traced is not self._warned_of:
            self._warned_of = traced
            warn(f"`var_names` leaves out {forest!r}, so the trace can neither select nor predict.")


def name_id(name: str) -> int:
    """Return the number that stands for a variable's name in the statistics, and 0 for none."""
    return zlib.crc32(name.encode())


def _describe(ensemble: Ensemble) -> str:
    parts = {"center": ensemble.center, "scale": ensemble.scale}
    if np.isfinite(ensemble.cap).any():
        parts["s at most"] = ensemble.cap
    shown = {label: " ".join(f"{x:.4g}" for x in values[:5]) for label, values in parts.items()}
    return ", ".join(f"{label} {text}" for label, text in shown.items())


def _refuse_new_gaps(ensemble: Ensemble, codes: Floats) -> None:
    columns = unforeseen_gaps(
        codes, ensemble.candidates.quantiles, ensemble.candidates.grid.members
    )
    if names := [ensemble.schema.encoding.names[j] for j in columns]:
        raise ValueError(
            f"The rows to fit have missing values or new levels in {listing(names)}, which had "
            f"none when {ensemble.name!r} was created. Build the model again from the new table."
        )


def _read_batch(batch: Any) -> tuple[float, ...]:
    shares = tuple(batch) if isinstance(batch, Sequence) else (batch, batch)
    if len(shares) != 2:
        raise ValueError(f"`batch` must be a share or a pair of shares, not {batch!r}.")
    return tuple(
        check_real("batch", s, lambda x: 0 < x <= 1, "above 0 and up to 1") for s in shares
    )


STEP_METHODS.append(PGBARTGibbs)
