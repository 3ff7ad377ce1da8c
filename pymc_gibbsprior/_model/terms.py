"""Rewriting a model's log-density in terms of f, and not of the forests."""

import itertools
import zlib
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import pymc as pm
import pytensor
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph import Apply, Variable, ancestors, clone_replace, graph_replace, rewrite_graph
from pytensor.graph.basic import equal_computations
from pytensor.graph.traversal import toposort
from pytensor.xtensor.type import XTensorVariable

from .._covariates.encoding import check_finite
from .._kernels.arrays import Codes
from .._sampler.ensemble import Ensemble
from .forest_rv import declared_ensembles, is_forest
from .graph import data_value, operand_ancestors, scalar_op, value_ancestors
from .ops import Predict, is_on_training_rows


class Table(NamedTuple):
    """An X on which the model evaluates the ensemble."""

    X: Variable
    nodes: list[Apply]  # of `Predict`


class Terms(NamedTuple):
    """The terms of a log-density, with f on all the tables as one input."""

    fit: Variable  # f - center, as (outputs, rows)
    forest: Variable  # the value variable
    predictions: list[Variable]  # f on each table, in terms of `fit`
    with_fit: dict[str, Variable]
    others: list[Variable]
    tables: list[Variable]
    codes: Codes  # the tables' rows, stacked
    n_training_rows: int  # the first ones, if they are those that the variable was created with


class Joint(NamedTuple):
    """The terms of a log-density, with every ensemble's f as an input."""

    terms: dict[str, Variable]
    f: dict[str, Variable]  # by ensemble, as (outputs, rows of all its tables)
    n_rows: dict[str, int]
    table_checksums: dict[str, int]
    free: frozenset[Variable]  # each f, and the values of the other free variables
    observed: dict[str, set[Variable]]  # the arrays that hold each observed variable's values
    latent: dict[str, Variable]  # the value of each free variable that is not transformed

    def through_latent_variables(self) -> Self:
        """Replace each free variable that has an f in its location by that location."""
        terms = dict(self.terms)
        for name, value in self.latent.items():
            for node in toposort([terms[name]]):
                if isinstance(scalar_op(node), ps.Sub) and node.inputs[0] is value:
                    location = node.inputs[1]
                    if not operand_ancestors([location]).isdisjoint(self.f.values()):
                        del terms[name]
                        tie = {value: pt.broadcast_to(location, value.shape).astype(value.dtype)}
                        tied = (
                            graph_replace(list(terms.values()), tie, strict=False) if terms else []
                        )
                        terms = dict(zip(terms, tied, strict=True))
                        break
        return self._replace(terms=terms)


def all_terms(model: pm.Model) -> dict[str, Variable]:
    """Return the terms by name. One expression may be in two Potentials, and counts twice."""
    variables = model.free_RVs + model.observed_RVs + model.potentials
    terms = dict(zip(variables, model.logp(sum=False), strict=True))
    named = ((name, v) for name, v in model.named_vars.items() if v in terms and not is_forest(v))
    return {name: terms[variable] for name, variable in named}


def find_joint(model: pm.Model) -> Joint:
    """Rewrite the model's log-density, and read the tables that its ensembles are evaluated on."""
    terms = all_terms(model)
    graphs = list(terms.values())
    f, n_rows, checksums = {}, {}, {}
    for name, ensemble in declared_ensembles(model).items():
        value = model.rvs_to_values[model.named_vars[f"{name}_forest"]]
        tables = _find_tables(model, value, graphs)
        codes, sizes = _read_tables(tables, ensemble)
        f[name] = pt.tensor(name, dtype="float64", shape=(len(ensemble.center), None))
        n_rows[name], checksums[name] = len(codes), zlib.crc32(codes.data)
        matrices = [table.X for table in tables]
        graphs = _replace_predictions(graphs, value, matrices, _by_table(f[name], sizes))
    values = model.rvs_to_values
    return Joint(
        dict(zip(terms, _without_dims(graphs), strict=True)),
        f,
        n_rows,
        checksums,
        frozenset([*f.values(), *model.value_vars]),
        {
            rv.name: {v for v in operand_ancestors([values[rv]]) if v.owner is None}
            for rv in model.observed_RVs
        },
        {rv.name: values[rv] for rv in model.free_RVs if model.rvs_to_transforms[rv] is None},
    )


def _by_table(f: Variable, sizes: Sequence[int]) -> list[Variable]:
    bounds = itertools.pairwise(np.cumsum([0, *sizes]).tolist())
    return [f] if len(sizes) == 1 else [f[:, start:stop] for start, stop in bounds]


def find_terms(model: pm.Model, value: Variable, ensemble: Ensemble) -> Terms:
    """Split the model's log-density by whether a term depends on the forest `value`."""
    terms = all_terms(model)
    tables = _find_tables(model, value, list(terms.values()))
    codes, sizes = _read_tables(tables, ensemble)
    fit = pt.tensor("fit", dtype="float64", shape=(len(ensemble.center), None))
    center = pytensor.shared(ensemble.center[:, None], shape=(len(ensemble.center), 1))
    predictions = _by_table(fit + center, sizes)
    matrices = [table.X for table in tables]
    rewritten = _replace_predictions(list(terms.values()), value, matrices, predictions)
    terms = dict(zip(terms, _without_dims(rewritten), strict=True))
    if direct := [name for name, term in terms.items() if value in value_ancestors([term])]:
        raise ValueError(
            f"{direct[0]!r} depends on the forest, size or scale of {ensemble.name!r}. "
            "Only f itself may enter the model's density."
        )
    with_fit = {name: term for name, term in terms.items() if fit in value_ancestors([term])}
    return Terms(
        fit=fit,
        forest=value,
        predictions=predictions,
        with_fit=with_fit,
        others=[term for name, term in terms.items() if name not in with_fit],
        tables=matrices,
        codes=codes,
        n_training_rows=sizes[0] if tables and is_on_training_rows(tables[0].nodes[0]) else 0,
    )


def _find_tables(model: pm.Model, value: Variable, terms: list[Variable]) -> list[Table]:
    """Group the ensemble's Predict nodes by their X, with the training rows first."""
    own = [v for v in model.deterministics if f"{v.name}_forest" == model.values_to_rvs[value].name]
    graph = toposort(terms + model.replace_rvs_by_values(own))
    predictions = [node for node in graph if isinstance(node.op, Predict)]
    tables: list[Table] = []
    for node in sorted(predictions, key=is_on_training_rows, reverse=True):
        forest, X, *_ = node.inputs
        if value not in ancestors([forest]):
            continue
        if same := [table for table in tables if equal_computations([table.X], [X])]:
            same[0].nodes.append(node)
        else:
            tables.append(Table(X, [node]))
    return tables


def _read_tables(tables: list[Table], ensemble: Ensemble) -> tuple[Codes, list[int]]:
    """Return the tables' rows, stacked, and their lengths."""
    encoding = ensemble.schema.encoding
    n_columns = len(encoding.columns)
    matrices = [data_value(table.X, "X") for table in tables]
    for matrix in matrices:
        if matrix.shape[1] != n_columns:
            raise ValueError(
                f"X has {matrix.shape[1]} columns, but {ensemble.name!r} was created "
                f"with {n_columns}."
            )
        check_finite(matrix, encoding.names, range(len(matrix)))
    is_single = len(matrices) == 1  # then it is not copied
    stacked = matrices[0] if is_single else np.vstack([np.zeros((0, n_columns)), *matrices])
    return encoding.codes(stacked), [len(matrix) for matrix in matrices]


def in_terms_of_fit(graphs: list[Variable], terms: Terms) -> list[Variable]:
    """Rewrite parts of the model's density, given on its value variables, as `terms` are."""
    return _without_dims(
        _replace_predictions(graphs, terms.forest, terms.tables, terms.predictions)
    )


def _replace_predictions(
    graphs: list[Variable], forest: Variable, tables: list[Variable], predictions: list[Variable]
) -> list[Variable]:
    replacements = {
        node.outputs[0]: prediction
        for node in toposort(graphs)
        if isinstance(node.op, Predict) and forest in ancestors(node.inputs[:1])
        for X, prediction in zip(tables, predictions, strict=True)
        if equal_computations([X], [node.inputs[1]])
    }
    return list(graph_replace(graphs, replacements, strict=False)) if graphs else []


def _without_dims(terms: list[Variable]) -> list[Variable]:
    """Rewrite the parts that come from `pymc.dims` as plain tensors."""
    if not any(isinstance(v, XTensorVariable) for v in ancestors(terms)):
        return terms
    tensors = clone_replace([pt.as_tensor(term, allow_xtensor_conversion=True) for term in terms])
    return list(rewrite_graph(tensors, include=("lower_xtensor",)))
