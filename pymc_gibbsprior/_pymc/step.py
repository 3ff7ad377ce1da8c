"""The step method, which adapts the sampler to PyMC."""

import logging
import math
import zlib
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
import pymc as pm
from bartrs import PGBART
from pymc.stats.convergence import SamplerWarning
from pymc.step_methods import STEP_METHODS
from pymc.step_methods.compound import Competence, StepMethodState
from pymc.step_methods.state import dataclass_state
from pymc.util import get_random_generator
from pytensor.graph import Variable

from .._data.imputation import unforeseen_gaps
from .._ensemble.prior import Ensemble
from .._findings import Finding
from .._interrupts import deferred_interrupts
from .._kernels.arrays import Floats
from .._kernels.moves.table import MOVES
from .._mcmc.adaptation import Adaptation
from .._mcmc.chain import Chain
from .._mcmc.checks import Checks, check_grid
from .._mcmc.density import Point
from .._mcmc.draw import Report, Rest
from .._mcmc.paths import Path
from .._mcmc.paths.gaussian import GaussianPath
from .._mcmc.paths.general import GeneralPath
from .._mcmc.paths.latent import LatentPath
from .._mcmc.plans import Work
from .._mcmc.relevance import information_in_a_part
from .._mcmc.sampler import Sampler, SamplerState
from .._mcmc.sizing import signal_of, trees_for
from .._validation import check_integer, check_real, listing, name_id, warn
from .call_stack import SampleCall, running_sample_call
from .forest_rv import forest_values, is_forest
from .group_effects import JointGroupEffects
from .likelihood.conditional import Conditional
from .likelihood.conflict import Priors
from .likelihood.defaults import Recorded, settle, with_recorded
from .likelihood.description import describe
from .likelihood.fingerprint import with_fingerprint
from .likelihood.mixtures import Mixtures
from .likelihood.new_rows import check_column_order, remember_data
from .likelihood.observations import refuse_wrapped_counts
from .likelihood.shifts import LocationShifts
from .monitor import Monitor, Seen
from .ops import split_value
from .private_api import ShowsModelSize
from .reporting import Reporter
from .start import Jitter, starts_apart, warn_of_impossible_init
from .transformation_step import JointTransformation

_log = logging.getLogger("pymc")
_RATES = [f"accept_{move}" for move in MOVES]


@dataclass_state
class _State(StepMethodState):  # type: ignore[misc]
    tune: bool
    sampler_state: SamplerState
    seen: Seen


class PGBARTGibbs(ShowsModelSize, PGBART):  # type: ignore[misc]
    """The step for `GibbsBART` and `GibbsMARS`, which `pm.sample` assigns by itself.

    Build it by hand, or pass ``pm.sample(pgbart_gibbs={...})``, to change its settings.

    Parameters
    ----------
    vars : variable or list of variables, optional
        What `GibbsBART` or `GibbsMARS` returned. By default, every ensemble of the model.
    num_particles : int
        For models written for pymc-bart. It has no effect.
    batch : float or pair of float
        The share of the learners that a sweep visits. A pair is for tuning and for after it.
    model : Model, optional
    sweeps : int, optional
        Sweeps for each draw. The default depends on the learner and the size of the table.
        Raise it when chains disagree: it makes the trace no larger.
    path : {"auto", "general"}
        "auto" takes the Gaussian path if the density is proved quadratic and separable in f,
        and the latent path if it is proved a probit, logit, ordinal, softmax, negative binomial,
        Student-t or asymmetric Laplace model of a line in f.
    initial_point, compile_kwargs, blocked, rng
        As for PyMC's other steps.

    Attributes
    ----------
    path : {"gaussian", "latent", "general"}
        The path that was chosen. `sample_stats` has it too, in `gaussian_path` and `latent_path`.
    sweeps : int
        The sweeps for each draw after tuning.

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
    _is_to_jitter: bool
    shared: dict[str, Any]
    stats_dtypes_shapes: dict[str, tuple[type, list[int]]] = {  # noqa: RUF012
        "warning": (SamplerWarning, []),
        "ensemble_id": (np.int64, []),
        "noise_collapsed": (bool, []),
        "model_size": (np.int64, []),
        "ensemble_loglik": (np.float64, []),
        "advised_m": (np.int64, []),
        "beta": (np.float64, []),
        "information": (np.float64, []),
        "information_part": (np.int64, []),
        "relative_outputs": (bool, []),
        "gaussian_path": (bool, []),
        "latent_path": (bool, []),
        "sweeps": (np.int64, []),
        "off_scale": (bool, []),
        "contradicted_prior": (np.int64, []),
        "contradicted_monotone": (np.int64, []),
        "likelihood_kinds": (np.int64, []),
        "noise_where": (np.int64, []),
        "noise_higher": (np.float64, []),
        "noise_lower": (np.float64, []),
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
        _recorded: Recorded | None = None,  # from `extend` and `kfold`
        _is_silent: bool = False,  # from those, and estimators, which do their own warning
        _earlier_sweeps: Mapping[str, int] | None = None,  # from `extend`; 0 where unknown
        _is_continued: bool = False,
        _is_thorough: bool = False,  # from estimators that choose their own number of draws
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
        self._asked_sweeps = None if sweeps is None else check_integer("sweeps", sweeps, 1)
        if path not in ("auto", "general"):
            raise ValueError(f"`path` must be 'auto' or 'general', not {path!r}.")
        self._asked_path = path
        self._compile_kwargs = compile_kwargs or {}
        self._recorded = _recorded
        self._reporter = Reporter(_is_silent)
        self._unreported: list[Finding] = []
        self._earlier_sweeps = _earlier_sweeps or {}
        self._is_continued, self._is_thorough = _is_continued, _is_thorough
        self._call = SampleCall()
        self._bind(model.initial_point() if initial_point is None else initial_point)
        for finding in check_grid(self.ensemble, self._conditional.use.codes):
            warn(finding.message())
        self._reset(get_random_generator(rng), 0, 0)
        self._read_call()
        if not self._call.quiet:
            _log.info(f"{self.ensemble.name}: {self.path} path; {_describe(self.ensemble)}")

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
            self._unreported = check_grid(self.ensemble, self._conditional.use.codes)
        self._read_call()
        self._reset(get_random_generator(rng, copy=False), tune, draws)

    def __getstate__(self) -> dict[str, Any]:
        self._read_call()  # a spawned process cannot see the call of `pm.sample`
        return dict(super().__getstate__())

    @deferred_interrupts()
    def step(self, point: Point) -> tuple[Point, list[dict[str, Any]]]:
        """Update the ensemble, and whatever else in the model moves together with it."""
        if self._is_to_jitter:
            self._is_to_jitter = False
            point = self._jitter(point, self.rng)
        point = dict(point)
        name = self.var_names[0]
        chain = self._sampler.resume(split_value(point[name])[0])
        rest = Rest(point, [*self._transformations, *self._groups], self._shifts)
        report = self._sampler.draw(chain, rest, bool(self.tune), self.rng)
        point[name] = self._value_of(chain, report, point)
        return point, [self._statistics(chain, report, point)]

    def _statistics(self, chain: Chain, report: Report, point: Point) -> dict[str, Any]:
        found, statistics = self._monitor.observe(self.seen, chain, report, point, bool(self.tune))
        found, self._unreported = self._unreported + found, []
        signal = signal_of(chain.fit, report.target.likelihood.curvature)
        part, information = 0, math.nan
        if not self.tune and chain.n_rows:
            likelihood = report.target.likelihood
            part, information = information_in_a_part(chain.fit, self.ensemble.scale, likelihood)
        statistics |= {
            "information": information,
            "information_part": part,
            "relative_outputs": self._shifts.has_relative_outputs,
            "warning": self._reporter.report(found, self._fit_id),
            "ensemble_id": name_id(self.ensemble.name),
            "model_size": chain.size,
            "ensemble_loglik": report.log_likelihood,
            "advised_m": trees_for(self.ensemble, signal, chain.n_rows),
            "beta": chain.beta,
            **{f"{name}_path": report.path.name == name for name in ("gaussian", "latent")},
            "sweeps": report.sweeps,
            "rejected_no_room": report.tally["no_room"].sum(),
        }
        counts = zip(report.tally["accepted"].tolist(), report.tally["tried"].tolist(), strict=True)
        for rate, (accepted, tried) in zip(_RATES, counts, strict=True):
            statistics[rate] = accepted / tried if tried else math.nan
        return statistics

    def _bind(self, point: Point) -> None:
        """Settle the priors, compile the conditional, and place the present rows on the grid."""
        model = self._pymc_model
        name = self.ensemble.name
        check_column_order(model, self.ensemble)
        refuse_wrapped_counts(model)
        likelihood = describe(model)
        codes = likelihood.uses[name].codes
        _refuse_new_gaps(self.ensemble, codes)
        if self._recorded:
            ensembles = with_recorded(likelihood, self._recorded)
        else:
            settlements = settle(likelihood)
            settlements[name].warn_of_misfits(codes)
            ensembles = with_fingerprint(
                {n: each.ensemble for n, each in settlements.items()}, likelihood
            )
        self.ensemble = ensemble = ensembles[name]
        if zlib.crc32(codes.data) == ensemble.data_checksum:
            remember_data(model)
        before = list(ensembles)[: list(ensembles).index(name)]
        others = {likelihood.uses[other].forest.name: ensembles[other] for other in before}
        self._is_first_ensemble = not before  # which also sees to the rest of the model
        self._jitter = Jitter(model, likelihood.start)
        sweeps = (self._asked_sweeps, self._asked_sweeps or self._earlier_sweeps.get(name))
        with model:
            self._conditional = Conditional(likelihood, ensemble, point, self._compile_kwargs)
            self._shifts = LocationShifts(self._conditional, others, point)
            self._transformations = JointTransformation.all_of(self._conditional)
            self._groups = JointGroupEffects.all_of(self._conditional)
            work = Work(ensemble, len(codes), self.batch, sweeps, self._is_thorough)
            paths = _find_paths(self._conditional, work, self._asked_path == "auto")
        priors = None if before else Priors(model, likelihood.start)
        self._monitor = Monitor(self._conditional, priors)
        self.path, self.sweeps = paths[0].name, paths[0].plans[False].sweeps
        self._sampler = Sampler(ensemble, codes, paths)
        # So that forked chains do not each compile them, and an interrupt need not wait for that.
        loading = [transformation.load_kernels for transformation in self._transformations]
        self._sampler.load_kernels(Rest(dict(point), [*loading, *self._groups], self._shifts))

    def _reset(self, rng: np.random.Generator, tune: int, draws: int) -> None:
        self.rng = rng
        self.tune = tune > 0
        self._fit_id = str(getattr(rng.bit_generator.seed_seq, "entropy", None))  # of all chains
        self.seen = Seen(Checks(draws))
        is_apart = self.tune and starts_apart(self._call.init) and not self._is_continued
        self._is_to_jitter = is_apart and self._is_first_ensemble
        self._sampler.reset(Adaptation(tune, self._is_continued, is_apart))

    def _read_call(self) -> None:
        """Take note of the running `pm.sample`, and warn once of what it asks in vain."""
        call = running_sample_call() or self._call
        if call.init != self._call.init and self._is_first_ensemble:
            warn_of_impossible_init(call.init)
        is_new = call.var_names is not None and call.var_names is not self._call.var_names
        needed = {f"{self.ensemble.name}_forest": "neither select nor predict"}
        for transformation in self._transformations:
            needed |= dict.fromkeys(transformation.traced, "give nothing on the scale of y")
        for name, loss in needed.items():
            if is_new and name not in call.var_names:
                warn(f"`var_names` leaves out {name!r}, so the trace can {loss}.")
        self._call = call

    def _value_of(self, chain: Chain, report: Report, point: Point) -> Floats:
        """Return the value that `WithCachedFit` describes."""
        value = np.full(len(point[self.var_names[0]]), np.nan)
        value[0] = self.ensemble.capacity
        vector, cached = split_value(value)
        rivals = self._groups[0].rivals(point) if self._groups else None
        self._sampler.store(chain, vector, self.rng, None if self.tune else report, rivals)
        fit = chain.fit[:, : self._conditional.use.n_training_rows]
        if fit.size == len(cached):
            cached[:] = (fit + self.ensemble.center[:, None]).ravel()
        return value


def _find_paths(conditional: Conditional, work: Work, may_prove: bool) -> list[Path]:
    """Return the path that the graph proves, if any, and then the one that is always open."""
    general = GeneralPath(conditional.given, work)
    if may_prove and conditional.is_quadratic:
        return [GaussianPath(conditional.given, conditional.step, work), general]
    if may_prove and (mixtures := Mixtures.prove(conditional)):
        return [LatentPath(mixtures.given, mixtures.sweeps, work), general]
    return [general]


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
