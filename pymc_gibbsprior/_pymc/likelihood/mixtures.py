"""Proving, on the graph, that every term in f is normal about a line in f, given latent values."""

from typing import Any, NamedTuple, Self

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.graph import Constant, Variable, graph_replace

from ..._kernels.arrays import Integers
from ..._kernels.likelihoods.families import (
    LAPLACE,
    NORMAL,
    OBSERVATION,
    PROBIT,
    STUDENT,
    Observations,
)
from ..._mcmc.density import LatentDensity
from ..transformed_rv import Parameters, parameters_of
from .conditional import Conditional, Point, compile_function
from .graph import evaluator, value_ancestors
from .links import Link, binary_link, ordinal_link
from .observations import rows_behind
from .quadratic import linear_entries


class _Form(NamedTuple):
    """A variable in terms of the fit, or some of its observations."""

    family: int
    location: Variable
    value: Variable  # for a probit or a logit, the lower bound on the location plus its error
    shape: Variable  # nu, kappa, or the upper bound
    scale: Variable
    applies: Any = True  # to each observation


class _Mixture(NamedTuple):
    """A variable's observations that are in the density."""

    family: int
    places: Integers  # in its flattened value
    entries: Integers  # in the flattened fit


class Mixtures:
    """The variables of such a model, with a function of what they take from the others."""

    def __init__(self, conditional: Conditional, parts: list[tuple[_Form, _Mixture]]) -> None:
        self._conditional = conditional
        self._mixtures = [mixture for _, mixture in parts]
        self._blank = np.concatenate([self._new_observations(each) for each in self._mixtures])
        zero, step = (
            {conditional.fit: pytensor.shared(fit, shape=conditional.fit.type.shape)}
            for fit in (conditional.zero, conditional.step)
        )
        graphs = []
        for _, location, value, shape, scale, _ in (form for form, _ in parts):
            graphs += graph_replace([location, value, shape, scale], zero, strict=False)
            graphs.append(graph_replace(location, step, strict=False))
        options = conditional.compile_kwargs
        if not conditional.inputs:  # it is called once
            options = {**options, "mode": "FAST_COMPILE"}
        self._evaluate = compile_function(conditional.inputs, graphs, options)
        self._fixed = None if conditional.inputs else self._density([])

    @classmethod
    def prove(cls, conditional: Conditional) -> Self | None:
        """Return the mixtures, or None unless they are all that depends on f."""
        parts = []
        for name in conditional.terms:
            if not (own := _read_term(name, conditional)):
                return None
            parts += own
        return cls(conditional, parts) if sum(len(part[1].places) for part in parts) else None

    @property
    def sweeps_factor(self) -> int:
        """The factor on the default sweeps, since latent variables hold the splits in place."""
        families = {mixture.family for mixture in self._mixtures}
        return 3 if LAPLACE in families else 1 if NORMAL in families else 2

    def given(self, point: Point) -> LatentDensity:
        """Return the density at a point's values of the other variables."""
        return self._fixed or self._density([point[v.name] for v in self._conditional.inputs])

    def _new_observations(self, mixture: _Mixture) -> Observations:
        observations = np.zeros(len(mixture.places), OBSERVATION)
        observations["family"] = mixture.family
        shape = self._conditional.zero.shape
        observations["output"], observations["row"] = np.unravel_index(mixture.entries, shape)
        return observations

    @np.errstate(all="ignore")
    def _density(self, values: list[Any]) -> LatentDensity:
        arrays = iter(self._evaluate(*values))
        observations = self._blank.view(np.uint8).copy().view(OBSERVATION)
        stop = 0
        for family, places, entries in self._mixtures:
            own = observations[stop : (stop := stop + len(places))]
            location, value, shape, scale, stepped = (next(arrays).take(places) for _ in range(5))
            slope = (stepped - location) / self._conditional.step.take(entries)
            if family < PROBIT:
                own["slope"], own["offset"] = slope, value - location
                own["shape"], own["scale"] = shape, scale
            else:
                own["slope"] = slope / scale
                own["offset"], own["upper"] = (value - location) / scale, (shape - location) / scale
        return LatentDensity(observations, self._conditional.zero.shape)


def _read_term(name: str, conditional: Conditional) -> list[tuple[_Form, _Mixture]]:
    """Return a term's forms, each with one shape for all its parts, or none if it is not proved."""
    variable, rows = rows_behind(conditional.model, name)
    parts = []
    for family, *graphs, applies in [] if variable is None else _read_forms(variable, conditional):
        if conditional.fit in value_ancestors(graphs[1:]):
            return []
        graphs = pt.broadcast_arrays(*graphs)
        entries = linear_entries(graphs[0], conditional.fit, conditional.at_zero)
        if entries is None or entries.ndim != conditional.terms[name].ndim:
            return []
        places = np.arange(entries.size).reshape(entries.shape)[rows].ravel()
        places = places[np.broadcast_to(applies, entries.shape).take(places)]
        parts.append((_Form(family, *graphs), _Mixture(family, places, entries.take(places))))
    return parts


def _read_forms(variable: Variable, conditional: Conditional) -> list[_Form]:
    model = conditional.model
    op = variable.owner.op
    value = model.rvs_to_values[variable]

    def in_terms_of_fit(*graphs: Variable) -> list[Variable]:
        return conditional.in_terms_of_fit(model.replace_rvs_by_values(graphs))

    link: Link | None = None
    if transformed := parameters_of(variable):
        return _transformed_forms(Parameters(*in_terms_of_fit(*transformed)), value, conditional)
    if type(op) is pm.StudentT.rv_type:
        nu, mu, sigma = in_terms_of_fit(*op.dist_params(variable.owner))
        return [_Form(STUDENT, mu, value, nu, sigma)]
    if type(op) is pm.AsymmetricLaplace.rv_type:
        b, kappa, mu = in_terms_of_fit(*op.dist_params(variable.owner))
        return [_Form(LAPLACE, mu, value, kappa, 1 / b.astype("float64"))]
    if type(op) is pm.Bernoulli.rv_type:
        [p] = in_terms_of_fit(*op.dist_params(variable.owner))
        link = binary_link(p, conditional)
    elif type(op) is pm.Categorical.rv_type and (
        link := ordinal_link(*op.dist_params(variable.owner))
    ):
        link = Link(link.family, *in_terms_of_fit(*link[1:]))
    if link is None:
        return []
    bounds = pt.concatenate([[-np.inf], link.cutpoints, [np.inf]])
    place = pt.clip(value.astype("int64"), 0, link.cutpoints.shape[0])
    return [_Form(link.family, link.eta, bounds[place], bounds[place + 1], link.sigma)]


def _transformed_forms(own: Parameters, y: Variable, conditional: Conditional) -> list[_Form]:
    """A row in a heap is a probit, unless its density is raised to a power."""
    if not own.has_heaps or not isinstance(own.weights, Constant) or (own.weights.data != 1).any():
        return []
    is_heaped, lower, upper = own.interval(y)
    is_heaped = evaluator(conditional.at_zero)(is_heaped)
    return [
        _Form(NORMAL, own.mu, own.transform(y)[0], own.sigma, own.sigma, ~is_heaped),
        _Form(PROBIT, own.mu, lower, upper, own.sigma, is_heaped),
    ]
