"""Proving, on the graph, that every term in f is a scale mixture of normals about a line in f."""

import functools
from typing import Any, NamedTuple, Self

import numpy as np
import pymc as pm
from pytensor.graph import Variable

from ..._kernels.arrays import Integers
from ..._mcmc import latent
from ..._mcmc.density import Augmenter
from .conditional import Conditional, Point, compile_function
from .graph import value_ancestors
from .quadratic import linear_entries

# Each family's draw, and the place of the location among the parameters of its Op.
_FAMILIES: dict[type, tuple[latent.Family, int]] = {
    pm.StudentT.rv_type: (latent.student_t, 1),
    pm.AsymmetricLaplace.rv_type: (latent.asymmetric_laplace, 2),
}


class _Mixture(NamedTuple):
    family: latent.Family
    entries: Integers
    graphs: list[Variable]  # the residual, and then the other parameters


class Mixtures:
    """The variables of such a model, with a function of what they take from the others."""

    def __init__(self, conditional: Conditional, mixtures: list[_Mixture]) -> None:
        self._conditional = conditional
        self._mixtures = [mixture._replace(graphs=[]) for mixture in mixtures]
        inputs = [conditional.fit, *conditional.inputs]
        graphs = [graph for mixture in mixtures for graph in mixture.graphs]
        self._evaluate = compile_function(inputs, graphs, conditional.compile_kwargs)

    @classmethod
    def prove(cls, conditional: Conditional) -> Self | None:
        """Return the mixtures, or None unless they are all that depends on f."""
        mixtures = []
        for name in conditional.terms:
            mixture = _read_mixture(name, conditional)
            if mixture is None:
                return None
            mixtures.append(mixture)
        return cls(conditional, mixtures) if mixtures else None

    def given(self, point: Point) -> Augmenter:
        """Return the draw of the latent variables, at a point's values of the others."""
        conditional = self._conditional
        fixed = [point[v.name] for v in conditional.inputs]
        at_center = self._evaluate(conditional.zero, *fixed)
        stepped = self._evaluate(conditional.step, *fixed)
        variables = []
        for i, (family, entries, _) in enumerate(self._mixtures):
            residual, *parameters = (_flat(x, entries) for x in at_center[3 * i : 3 * i + 3])
            change = residual - _flat(stepped[3 * i], entries)
            slope = change / conditional.step.ravel()[entries.ravel()]
            variables.append(
                latent.Observations(family, entries.ravel(), slope, residual, parameters)
            )
        return functools.partial(latent.draw_quadratic, variables)


def _flat(values: Any, like: Integers) -> Any:
    return np.broadcast_to(values, like.shape).ravel().astype(np.float64)


def _read_mixture(name: str, conditional: Conditional) -> _Mixture | None:
    model = conditional.model
    variable = model.named_vars[name]
    if variable not in model.basic_RVs or type(variable.owner.op) not in _FAMILIES:
        return None
    if model.rvs_to_transforms.get(variable) is not None:
        return None
    family, place = _FAMILIES[type(variable.owner.op)]
    parameters = list(variable.owner.op.dist_params(variable.owner))
    location = parameters.pop(place)
    graphs = model.replace_rvs_by_values([location, *parameters])
    location, *parameters = conditional.in_terms_of_fit(graphs)
    fit = conditional.fit
    if fit in value_ancestors(parameters):
        return None
    term = conditional.terms[name]
    residual = model.rvs_to_values[variable] - location
    for parameter in parameters:  # so that it has an entry for each of the term's
        residual = residual + parameter.zeros_like()
    entries = linear_entries(residual, fit, conditional.at_zero)
    if entries is None or entries.ndim != term.ndim:
        return None
    return _Mixture(family, entries, [residual, *parameters])
