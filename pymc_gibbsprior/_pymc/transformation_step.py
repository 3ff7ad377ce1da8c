"""Sampling the transformations of a model, with an ensemble's f or on their own."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.random import Generator
from pymc.step_methods import STEP_METHODS
from pymc.step_methods.compound import BlockedStep, Competence
from pymc.util import get_random_generator
from pytensor.graph import Variable, ancestors

from .._data.knots import Knots
from .._kernels.arrays import Fit
from .._kernels.transformation import THRESHOLD
from .._mcmc.chain import Chain
from .._mcmc.density import Point
from .._mcmc.linear_model import load_kernels
from .._mcmc.transformation import Lines, Noise, Response
from .forest_rv import is_forest
from .likelihood.conditional import Conditional, compile_function
from .likelihood.description import without_dims
from .likelihood.graph import data_value, value_ancestors
from .likelihood.observations import rows_behind
from .likelihood.quadratic import linear_entries
from .transformed_rv import Parameters, is_scores, parameters_of

_CHANCE = 1 / 3  # of an update in a draw of the ensemble, whose splits hold g back more than this


class _Term:
    """A `TransformedNormal`, on the rows that are in the density."""

    def __init__(self, model: pm.Model, variable: Variable, rows: Any) -> None:
        self.model, self.variable, self._rows = model, variable, rows
        parameters = parameters_of(variable)
        assert parameters is not None
        self.parameters: Parameters = parameters
        self.scores = model.rvs_to_values[model.named_vars[f"{variable.name}_scores"]]

    def read_data(self) -> None:
        model, name, own = self.model, self.variable.name, self.parameters
        graphs = own.bounds(model.rvs_to_values[self.variable])
        bounds = np.broadcast_arrays(*(data_value(x, "observed") for x in (*graphs, own.entry)))
        self.places = np.arange(bounds[0].size).reshape(bounds[0].shape)[self._rows].ravel()
        parts = (model.named_vars[f"{name}_{part}"].get_value() for part in Knots._fields)
        self.response = Response(
            Knots(*parts), *(x.take(self.places).astype(float) for x in bounds)
        )

    def graphs(self) -> list[Variable]:
        """Return its `Noise` on the value variables, for all of its rows."""
        y = self.model.rvs_to_values[self.variable]
        parts = self.model.replace_rvs_by_values(self.parameters[:3])
        return [pt.broadcast_to(part.astype("float64"), y.shape) for part in parts]

    def noise(self, arrays: list[Any]) -> Noise:
        return Noise(*(array.take(self.places) for array in arrays))


def _terms(model: pm.Model, names: Any) -> Iterator[_Term]:
    for name in names:
        variable, rows = rows_behind(model, name)
        if variable is not None and parameters_of(variable):
            yield _Term(model, variable, rows)


class JointTransformation:
    """The update of one transformation in an ensemble's step, whose f is in its location."""

    def __init__(self, term: _Term, conditional: Conditional) -> None:
        self._term, self._conditional = term, conditional
        term.read_data()
        fit, graphs = conditional.fit, conditional.in_terms_of_fit(term.graphs())
        self._evaluate = compile_function(
            [fit, *conditional.inputs], graphs, conditional.compile_kwargs
        )
        names = (f"{term.variable.name}_{part}" for part in ("transformation", "rest"))
        self.traced = [name for name in names if name in conditional.model.named_vars]
        self._lines: Lines | None = None
        self._has_free_slopes = not set(ancestors(graphs[:1])).isdisjoint(conditional.inputs)
        entries = linear_entries(graphs[0], fit, conditional.at_zero)
        is_alone = len(conditional.terms) == 1 and fit not in value_ancestors(graphs[1:])
        if is_alone and entries is not None:
            outputs, rows = np.unravel_index(entries.take(term.places), conditional.zero.shape)
            if not np.ptp(outputs):
                self._lines = Lines(int(outputs[0]), rows, np.zeros(0))

    @classmethod
    def all_of(cls, conditional: Conditional) -> list["JointTransformation"]:
        """Return one for each `TransformedNormal` that has the ensemble in its location.

        One that is also in sigma cannot move with g, so it leaves g to any that is not.
        """
        model, found = conditional.model, []
        own = model.named_vars[f"{conditional.ensemble.name}_forest"]
        for term in _terms(model, conditional.terms):
            mu, sigma = ({*filter(is_forest, ancestors([x]))} for x in term.parameters[:2])
            if own in (mu - sigma or mu):
                found.append(cls(term, conditional))
        return found

    def __call__(self, chain: Chain, point: dict[str, Any], rng: Generator) -> None:
        """Perhaps move the chain, and the scores in the point."""
        if rng.random() < _CHANCE:
            self._update(chain, point, rng)

    def load_kernels(self, chain: Chain, point: dict[str, Any], rng: Generator) -> None:
        """Make an update on a chain that is about to be dropped."""
        load_kernels(chain)
        self._update(chain, point, rng)

    def _update(self, chain: Chain, point: dict[str, Any], rng: Generator) -> None:
        conditional, term, lines = self._conditional, self._term, self._lines
        others = [point[v.name] for v in conditional.inputs]

        def noise_at(fit: Fit) -> Noise:
            return term.noise(self._evaluate(fit, *others))

        noise = noise_at(np.ascontiguousarray(chain.fit))
        if lines is not None and (self._has_free_slopes or not len(lines.slopes)):
            rise = noise_at(conditional.step).location - noise_at(conditional.zero).location
            self._lines = lines._replace(slopes=rise / conditional.step[lines.output, lines.rows])
        scores = term.response.update(point[term.scores.name], noise, rng, chain, self._lines)
        point[term.scores.name] = scores.astype(term.scores.dtype)


class TransformationStep(BlockedStep):  # type: ignore[misc]
    """The step for the scores of a `TransformedNormal`, which `pm.sample` assigns by itself.

    Their density has edges, at which NUTS would diverge. If an ensemble is in the location, its
    step moves them together with f, and this one only keeps them from NUTS.
    """

    name = "transformation"
    default_blocked = False
    stats_dtypes_shapes: dict[str, Any] = {"is_transformed": (bool, [])}  # noqa: RUF012

    def __init__(
        self,
        vars: list[Variable],
        model: pm.Model,
        *,
        compile_kwargs: Mapping[str, Any] | None = None,
        rng: Any = None,
        **ignored: Any,
    ) -> None:
        [scores] = self.vars = vars
        self.var_names = (scores.name,)
        self.rng = get_random_generator(rng)
        own = model.values_to_rvs[scores]
        names = [
            term.name
            for term in model.basic_RVs + model.potentials
            if {own, scores} & set(ancestors(term.owner.inputs, model.basic_RVs))
        ]
        terms = [term for term in _terms(model, names) if term.scores is scores]
        if len(names) != 1 or len(terms) != 1:
            raise ValueError(
                f"Only its own TransformedNormal may depend on {own.name!r}, but the model's "
                f"density has it in {names}."
            )
        [self._term] = terms
        self._evaluate: Callable[..., Any] | None = None
        if not any(map(is_forest, ancestors([self._term.parameters.mu]))):
            self._names = [v.name for v in model.value_vars]
            graphs_of_noise = without_dims(self._term.graphs())
            with model:
                options = compile_kwargs or {}
                self._evaluate = compile_function(model.value_vars, graphs_of_noise, options)
            self._term.read_data()

    @staticmethod
    def competence(var: Variable, has_grad: bool) -> Competence:
        """Claim the scores of transformations, and nothing else."""
        return Competence.IDEAL if is_scores(var) else Competence.INCOMPATIBLE

    def setup_chain(self, rng: Any, tune: int, draws: int) -> None:
        """Start a chain, on the data as they are now."""
        super().setup_chain(rng, tune, draws)
        if self._evaluate is not None:
            self._term.read_data()

    def step(self, point: Point) -> tuple[Point, list[dict[str, Any]]]:
        """Update the scores given the rest of the model."""
        [name], term = self.var_names, self._term
        if self._evaluate is not None:
            noise = term.noise(self._evaluate(*(point[each] for each in self._names)))
            scores = term.response.update(point[name], noise, self.rng)
            point = {**point, name: scores.astype(term.scores.dtype)}
        return point, [{"is_transformed": np.abs(point[name]).max() > THRESHOLD}]


STEP_METHODS.append(TransformationStep)
