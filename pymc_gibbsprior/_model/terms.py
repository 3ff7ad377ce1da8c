"""Rewriting a model's log-density in terms of one ensemble's f."""

from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.graph import Apply, Variable, ancestors, clone_replace, graph_replace, rewrite_graph
from pytensor.graph.basic import equal_computations
from pytensor.graph.traversal import toposort
from pytensor.xtensor.type import XTensorVariable

from .._covariates.encoding import check_finite
from .._kernels.arrays import Codes
from .._sampler.ensemble import Ensemble
from .data import data_value
from .ops import Predict, is_on_training_rows
from .quadratic import value_ancestors


class Table(NamedTuple):
    """An X on which the model evaluates the ensemble."""

    X: Variable
    nodes: list[Apply]  # of `Predict`


class Terms(NamedTuple):
    """The terms of a log-density, with f on all the tables as one input."""

    fit: Variable  # f - center, as (outputs, rows)
    with_fit: dict[str, Variable]
    others: list[Variable]
    tables: list[Variable]
    codes: Codes  # the tables' rows, stacked
    n_training_rows: int  # the first ones, if they are those that the variable was created with


def find_terms(model: pm.Model, value: Variable, ensemble: Ensemble) -> Terms:
    """Split the model's log-density by whether a term depends on the forest `value`."""
    variables = model.free_RVs + model.observed_RVs + model.potentials
    forest = model.values_to_rvs[value]
    every = zip(variables, model.logp(sum=False), strict=True)
    terms = {variable.name: term for variable, term in every if variable is not forest}
    tables = _find_tables(model, value, list(terms.values()))
    codes, sizes = _read_tables(tables, ensemble)
    fit = pt.tensor("fit", dtype="float64", shape=(len(ensemble.center), None))
    center = pytensor.shared(ensemble.center[:, None], shape=(len(ensemble.center), 1))
    terms = _put_in_place_of_predictions(fit + center, tables, sizes, terms)
    if direct := [name for name, term in terms.items() if value in value_ancestors([term])]:
        raise ValueError(
            f"{direct[0]!r} depends on the forest, size or scale of {ensemble.name!r}. "
            "Only f itself may enter the model's density."
        )
    with_fit = {name: term for name, term in terms.items() if fit in value_ancestors([term])}
    return Terms(
        fit=fit,
        with_fit=with_fit,
        others=[term for name, term in terms.items() if name not in with_fit],
        tables=[table.X for table in tables],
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


def _put_in_place_of_predictions(
    f: Variable, tables: list[Table], sizes: list[int], terms: dict[str, Variable]
) -> dict[str, Variable]:
    ends = np.cumsum(sizes).tolist()
    replacements = {
        node.outputs[0]: f if len(tables) == 1 else f[:, end - size : end]
        for table, size, end in zip(tables, sizes, ends, strict=True)
        for node in table.nodes
    }
    replaced = graph_replace(list(terms.values()), replacements, strict=False) if terms else []
    return dict(zip(terms, _without_dims(replaced), strict=True))


def _without_dims(terms: list[Variable]) -> list[Variable]:
    """Rewrite the parts that come from `pymc.dims` as plain tensors."""
    if not any(isinstance(v, XTensorVariable) for v in ancestors(terms)):
        return terms
    tensors = clone_replace([pt.as_tensor(term, allow_xtensor_conversion=True) for term in terms])
    return list(rewrite_graph(tensors, include=("lower_xtensor",)))
