"""A model's log-density in terms of each ensemble's f, and not of its forest.

The default priors, the fingerprint, the choice of path and `kfold` all start from this.
"""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pymc as pm
import pytensor.scalar as ps
import pytensor.tensor as pt
from pymc.initial_point import make_initial_point_fn
from pytensor.graph import Variable, ancestors, clone_replace, graph_replace, rewrite_graph
from pytensor.graph.basic import equal_computations
from pytensor.graph.traversal import toposort
from pytensor.xtensor.type import XTensorVariable

from ..._data.encoding import check_finite
from ..._data.knots import beyond_bounds, normal_scores
from ..._ensemble.prior import Ensemble
from ..._kernels.arrays import Codes
from ..forest_rv import declared_ensembles, is_forest
from ..ops import Predict, is_on_training_rows
from ..transformed_rv import parameters_of
from .graph import data_value, operand_ancestors, scalar_op


class Use(NamedTuple):
    """Where a model evaluates one ensemble."""

    ensemble: Ensemble  # as it was created
    forest: Variable  # the value variable
    f: Variable  # an input, as (outputs, the rows of all the tables)
    tables: list[Variable]  # each X
    sizes: list[int]  # their rows
    codes: Codes  # those rows, stacked
    n_training_rows: int  # the first ones, if they are those that the variable was created with

    def substitute(self, graphs: Sequence[Variable], f: Variable) -> list[Variable]:
        """Return graphs on the model's value variables, with `f` for the forest's predictions."""
        bounds = itertools.pairwise(np.cumsum([0, *self.sizes]).tolist())
        parts = [f] if len(self.sizes) == 1 else [f[:, start:stop] for start, stop in bounds]
        replacements = {
            node.outputs[0]: part
            for node in toposort(graphs)
            if isinstance(node.op, Predict) and self.forest in ancestors(node.inputs[:1])
            for X, part in zip(self.tables, parts, strict=True)
            if equal_computations([X], [node.inputs[1]])
        }
        return list(graph_replace(graphs, replacements, strict=False)) if graphs else []


class Likelihood(NamedTuple):
    """The terms of a log-density by name: observations, Potentials and the other priors."""

    model: pm.Model
    uses: dict[str, Use]  # by ensemble
    on_forests: dict[str, Variable]  # the terms as PyMC writes them
    terms: dict[str, Variable]  # the same, with each `Use.f` as an input
    start: dict[str, Any]  # the initial point, with each f at the center that it was created with

    @property
    def free(self) -> set[Variable]:
        """Each f, and the values of the other free variables."""
        return {*(use.f for use in self.uses.values()), *self.model.value_vars}

    def observations(self, name: str) -> set[Variable] | None:
        """Return the arrays that hold a term's data, or None if it is of no observed variable."""
        if (variable := self.model.named_vars[name]) not in self.model.observed_RVs:
            return None
        sources = operand_ancestors([self.model.rvs_to_values[variable]])
        return {source for source in sources if source.owner is None}

    def without_transformations(self) -> Self:
        """Replace each `TransformedNormal` by the normal that it is under the identity."""
        terms = dict(self.terms)
        for rv in self.model.observed_RVs:
            if own := parameters_of(rv):
                value = self.model.rvs_to_values[rv]
                dist = pm.Normal.dist(*self.model.replace_rvs_by_values([own.mu, own.sigma]))
                graphs = [pm.logp(dist, value)]
                for use in self.uses.values():
                    graphs = use.substitute(graphs, use.f)
                [terms[rv.name]] = without_dims(graphs)
        return self._replace(terms=terms)

    def spread_beyond_bounds(self) -> Self:
        """Spread out a transformed y's ties at a bound, since f varies more than they show.

        A time is replaced by normal scores, since its g makes it about standard normal.
        """
        result = self
        for rv in self.model.observed_RVs:
            if (own := parameters_of(rv)) and own.has_intervals:
                value = self.model.rvs_to_values[rv]
                y = data_value(value, "observed")
                if own.is_time:
                    spread = 0 * value + normal_scores(y.ravel()).reshape(y.shape)
                else:
                    beyond = beyond_bounds(y.ravel(), own.heaps.get_value())
                    spread = value + beyond.reshape(y.shape)
                term = graph_replace(self.terms[rv.name], {value: spread.astype(value.dtype)})
                result = result._replace(terms=result.terms | {rv.name: term})
        return result

    def through_latent_variables(self) -> Self:
        """Replace each free variable that has an f in its location by that location."""
        terms = dict(self.terms)
        every_f = [use.f for use in self.uses.values()]
        for rv in (rv for rv in self.model.free_RVs if not self.model.rvs_to_transforms[rv]):
            value = self.model.rvs_to_values[rv]
            for node in toposort([terms[rv.name]]):
                is_residual = isinstance(scalar_op(node), ps.Sub) and node.inputs[0] is value
                if is_residual and not operand_ancestors(node.inputs[1:]).isdisjoint(every_f):
                    del terms[rv.name]
                    tie = {value: pt.broadcast_to(node.inputs[1], value.shape).astype(value.dtype)}
                    terms = {name: graph_replace(t, tie, strict=False) for name, t in terms.items()}
                    break
        return self._replace(terms=terms)


def describe(model: pm.Model) -> Likelihood:
    """Rewrite the model's log-density, and read the tables that its ensembles are evaluated on."""
    variables = model.free_RVs + model.observed_RVs + model.potentials
    logps = dict(zip(variables, model.logp(sum=False), strict=True))
    # By name, since one expression may be in two Potentials, and then counts twice.
    terms = {
        name: logps[v] for name, v in model.named_vars.items() if v in logps and not is_forest(v)
    }
    graphs = list(terms.values())
    uses = {
        name: _find_use(model, each, graphs) for name, each in declared_ensembles(model).items()
    }
    for use in uses.values():
        graphs = use.substitute(graphs, use.f)
    starts = {f"{name}_forest": use.ensemble.start() for name, use in uses.items()}
    start = make_initial_point_fn(model=model, overrides=starts)(0)
    return Likelihood(
        model, uses, terms, dict(zip(terms, without_dims(graphs), strict=True)), start
    )


def _find_use(model: pm.Model, ensemble: Ensemble, terms: list[Variable]) -> Use:
    forest = model.rvs_to_values[model.named_vars[f"{ensemble.name}_forest"]]
    own = [v for v in model.deterministics if v.name == ensemble.name]
    nodes = [
        node
        for node in toposort(terms + model.replace_rvs_by_values(own))
        if isinstance(node.op, Predict) and forest in ancestors(node.inputs[:1])
    ]
    tables: list[Variable] = []
    for node in sorted(nodes, key=is_on_training_rows, reverse=True):
        if not any(equal_computations([X], [node.inputs[1]]) for X in tables):
            tables.append(node.inputs[1])
    encoding = ensemble.schema.encoding
    n_columns = len(encoding.columns)
    matrices = [data_value(X, "X") for X in tables]
    for matrix in matrices:
        if matrix.shape[1] != n_columns:
            raise ValueError(
                f"X has {matrix.shape[1]} columns, but {ensemble.name!r} was created "
                f"with {n_columns}."
            )
        check_finite(matrix, encoding.names, range(len(matrix)))
    is_single = len(matrices) == 1  # then it is not copied
    stacked = matrices[0] if is_single else np.vstack([np.zeros((0, n_columns)), *matrices])
    f = pt.tensor(ensemble.name, dtype="float64", shape=(len(ensemble.center), None))
    sizes = [len(matrix) for matrix in matrices]
    n_training_rows = sizes[0] if any(map(is_on_training_rows, nodes)) else 0
    return Use(ensemble, forest, f, tables, sizes, encoding.codes(stacked), n_training_rows)


def without_dims(terms: list[Variable]) -> list[Variable]:
    """Rewrite the parts that come from `pymc.dims` as plain tensors."""
    if not any(isinstance(v, XTensorVariable) for v in ancestors(terms)):
        return terms
    tensors = clone_replace([pt.as_tensor(term, allow_xtensor_conversion=True) for term in terms])
    return list(rewrite_graph(tensors, include=("lower_xtensor",)))
