"""Proving, on the graph, that every term in f is normal about a line in f, given latent values."""

from typing import Any, NamedTuple, Self

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.graph import Constant, Variable, graph_replace

from ..._kernels.arrays import Integers
from ..._kernels.families.family import OBSERVATION, Family
from ..._kernels.families.negative_binomial import MOST_TRIALS, NEGATIVE_BINOMIAL
from ..._kernels.families.normal import NORMAL
from ..._kernels.families.probit import PROBIT
from ..._kernels.families.softmax import MOST_CLASSES, SCORE
from ..._kernels.families.table import FAMILIES
from ..._mcmc.density import Point
from ..._mcmc.paths.latent import LatentDensity
from ..transformed_rv import Parameters, parameters_of
from .conditional import Conditional, compile_function
from .graph import evaluator, value_ancestors
from .links import Link, binary_link, log_odds_of, ordinal_link, scores_of
from .observations import rows_behind
from .quadratic import linear_entries


class _Form(NamedTuple):
    """A variable in terms of the fit, or some of its observations."""

    family: Family
    location: Variable
    value: Any  # or the lower bound on the location plus the error
    upper: Any
    scale: Any
    shape: Any = 0.0
    count: Any = 0.0
    applies: Any = True  # to each observation


class _Part(NamedTuple):
    """A form whose graphs all have one shape, and its observations that are in the density."""

    form: _Form
    places: Integers  # in its flattened value
    entries: Integers  # in the flattened fit
    n_scores: Integers  # of the softmax that each begins, or 0


class Mixtures:
    """The variables of such a model, with a function of what they take from the others."""

    def __init__(self, conditional: Conditional, terms: list[list[_Part]]) -> None:
        self.sweeps = max(term[0].form.family.sweeps for term in terms)
        self._conditional = conditional
        parts = [part for term in terms for part in term]
        self._places = [part.places for part in parts]
        entries = np.concatenate([part.entries for part in parts])
        self._steps = conditional.step.take(entries)
        self._blank = blank = np.zeros(len(entries), OBSERVATION)
        blank["output"], blank["row"] = np.unravel_index(entries, conditional.zero.shape)
        blank["n_scores"] = np.concatenate([part.n_scores for part in parts])
        families = [FAMILIES.index(part.form.family) for part in parts]
        blank["family"] = np.repeat(families, list(map(len, self._places)))
        ends = np.cumsum([0, *map(len, self._places)])
        self._conditions = [
            (part.form.family.suits, slice(start, stop))
            for part, start, stop in zip(parts, ends, ends[1:], strict=False)
            if part.form.family.suits and stop > start
        ]
        zero, step = (
            {conditional.fit: pytensor.shared(fit, shape=conditional.fit.type.shape)}
            for fit in (conditional.zero, conditional.step)
        )
        graphs = []
        for form, *_ in parts:
            graphs += graph_replace(form[1:-1], zero, strict=False)
            graphs.append(graph_replace(form.location, step, strict=False))
        options = conditional.compile_kwargs
        if not conditional.inputs:  # it is called once
            options = {**options, "mode": "FAST_COMPILE"}
        self._evaluate = compile_function(conditional.inputs, graphs, options)
        self._fixed = None if conditional.inputs else self._density([])

    @classmethod
    def prove(cls, conditional: Conditional) -> Self | None:
        """Return the mixtures, or None unless they are all that depends on f."""
        terms = [_read_term(name, conditional) for name in conditional.terms]
        has_rows = any(len(part.places) for term in terms for part in term)
        return cls(conditional, terms) if all(terms) and has_rows else None

    def given(self, point: Point) -> LatentDensity | None:
        """Return the density at a point's values of the other variables, if the path suits it."""
        inputs = self._conditional.inputs
        return self._density([point[v.name] for v in inputs]) if inputs else self._fixed

    @np.errstate(all="ignore")
    def _density(self, values: list[Any]) -> LatentDensity | None:
        arrays = iter(self._evaluate(*values))
        parts = [[next(arrays).take(places) for _ in range(7)] for places in self._places]
        location, value, upper, scale, shape, count, stepped = np.concatenate(parts, 1, dtype=float)
        own = self._blank.view(np.uint8).copy().view(OBSERVATION)
        own["slope"] = (stepped - location) / (self._steps * scale)
        own["offset"], own["upper"] = (value - location) / scale, (upper - location) / scale
        own["scale"], own["shape"], own["count"] = scale, shape, count
        if not all(suits(own[part]) for suits, part in self._conditions):
            return None
        return LatentDensity(own, self._conditional.zero.shape)


def _read_term(name: str, conditional: Conditional) -> list[_Part]:
    """Return a term's parts, or none if it is not proved."""
    variable, rows = rows_behind(conditional.model, name)
    parts = []
    for family, *graphs, applies in [] if variable is None else _read_forms(variable, conditional):
        graphs = list(map(pt.as_tensor, graphs))
        if conditional.fit in value_ancestors(graphs[1:]):
            return []
        graphs = pt.broadcast_arrays(*graphs)
        entries = linear_entries(graphs[0], conditional.fit, conditional.at_zero)
        if entries is None or entries.ndim != conditional.terms[name].ndim + (family is SCORE):
            return []
        places = np.arange(entries.size).reshape(entries.shape)[rows].ravel()
        places = places[np.broadcast_to(applies, entries.shape).take(places)]
        n = entries.shape[-1] if family is SCORE else 1
        n_scores = n * (family is SCORE) * (places % n == 0)
        parts.append(_Part(_Form(family, *graphs), places, entries.take(places), n_scores))
    return parts


def _read_forms(variable: Variable, conditional: Conditional) -> list[_Form]:
    model, op = conditional.model, variable.owner.op
    value = model.rvs_to_values[variable]

    def in_terms_of_fit(*graphs: Any) -> list[Variable]:
        tensors = list(map(pt.as_tensor, graphs))
        return conditional.in_terms_of_fit(model.replace_rvs_by_values(tensors))

    if transformed := parameters_of(variable):
        return _transformed_forms(Parameters(*in_terms_of_fit(*transformed)), value, conditional)
    for family in FAMILIES:
        for name, read in family.distributions.items():
            if type(op) is getattr(pm, name).rv_type:
                location, scale, shape = in_terms_of_fit(*read(*op.dist_params(variable.owner)))
                return [_Form(family, location, value, value, scale, shape)]
    parameters: Any = getattr(op, "dist_params", lambda node: [])(variable.owner)
    value_of, link = evaluator(conditional.at_zero), None
    if type(op) is pm.NegativeBinomial.rv_type and value_of(value).mean() < MOST_TRIALS:
        alpha, p = in_terms_of_fit(*parameters)
        if (log_odds := log_odds_of(p, conditional.fit)) is not None:
            return [_Form(NEGATIVE_BINOMIAL, -log_odds, 0.0, 0.0, 1.0, alpha, value)]
    elif type(op) is pm.Bernoulli.rv_type:
        link = binary_link(in_terms_of_fit(*parameters)[0], conditional)
    elif type(op) is pm.Categorical.rv_type:
        scores = scores_of(*in_terms_of_fit(*parameters))
        if scores is not None and (n := value_of(scores).shape[-1]) <= MOST_CLASSES:
            return [_Form(SCORE, scores, 0.0, 0.0, 1.0, 0.0, pt.eq(value[..., None], np.arange(n)))]
        link = ordinal_link(*parameters)
        link = link and Link(link.family, *in_terms_of_fit(*link[1:]))
    if not link:
        return []
    bounds = pt.concatenate([[-np.inf], link.cutpoints, [np.inf]])
    place = pt.clip(value.astype("int64"), 0, link.cutpoints.shape[0])
    return [_Form(link.family, link.eta, bounds[place], bounds[place + 1], link.sigma)]


def _transformed_forms(own: Parameters, y: Variable, conditional: Conditional) -> list[_Form]:
    """A row in an interval is a probit, unless it enters late or is raised to a power."""
    has_weights = not isinstance(own.weights, Constant) or (own.weights.data != 1).any()
    if not own.has_intervals or has_weights or own.entry.ndim:
        return []
    bounds = own.bounds(y)
    is_known = evaluator(conditional.at_zero)(pt.eq(*bounds))
    lower, upper = (own.transform(bound)[0] for bound in bounds)
    return [
        _Form(NORMAL, own.mu, lower, upper, own.sigma, applies=is_known),
        _Form(PROBIT, own.mu, lower, upper, own.sigma, applies=~is_known),
    ]
