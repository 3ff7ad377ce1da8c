"""Finding what was left on the training rows when an ensemble got new ones.

Data can be set in any order, so the check is made when a prediction is compiled, and on just the
variables that it is for. PyMC compiles inside the model's context, which is how a rewrite sees it.
"""

import zlib
from collections.abc import Iterator, Sequence

import numpy as np
import pymc as pm
from pytensor.compile import SharedVariable, optdb
from pytensor.graph import Apply, Constant, FunctionGraph, Variable, ancestors
from pytensor.graph.rewriting.basic import GraphRewriter
from pytensor.graph.traversal import toposort
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.random.type import RandomType

from ..._data.partners import column_marks
from ..._data.tables import as_label
from ..._ensemble.prior import Ensemble
from ..._validation import listing, warn
from ..forest_rv import declared_ensembles, model_in_context
from ..ops import Predict, strip_views
from .graph import data_value, operand_ancestors, operands


def prediction_node(model: pm.Model, name: str) -> Apply | None:
    """Return the node that evaluates an ensemble on its own X, unless `pm.do` has replaced f."""
    nodes = (variable.owner for variable in ancestors([model.named_vars[name]]))
    return next((node for node in nodes if node is not None and isinstance(node.op, Predict)), None)


def remember_data(model: pm.Model) -> None:
    """Note what each container holds while the model is on its training rows."""
    for container in model.data_vars:
        if isinstance(container, SharedVariable):
            container.tag.training_checksum = _checksum(container)


def _checksum(container: SharedVariable) -> int:
    values = np.asarray(container.get_value(borrow=True))
    return zlib.crc32(values.flat[:: values.size // 1000 + 1].tobytes())


def check_column_order(model: pm.Model, ensemble: Ensemble) -> None:
    """Refuse a `pm.Data` whose columns have been given other labels, or another order."""
    node = prediction_node(model, ensemble.name)
    container = node and node.op.data_name
    dims = model.named_vars_to_dims.get(container, ())
    labels = model.coords.get(dims[1]) if len(dims) == 2 else None
    encoding = ensemble.schema.encoding
    if labels is not None and encoding.has_names and list(map(as_label, labels)) != encoding.names:
        raise ValueError(
            f"The columns of {container!r} are now {listing(labels)}, but {ensemble.name!r} was "
            f"created with {listing(encoding.names)}, and `pm.set_data` goes by position. "
            f"Call pymc_gibbsprior.set_covariates({ensemble.name!r}, X), which goes by name."
        )


def warn_of_arrays_left_behind(model: pm.Model, name: str) -> None:
    """Name the variables that can never follow an ensemble to another number of rows."""
    ensemble = declared_ensembles(model)[name]
    n_rows = len(_present_rows(model, ensemble))
    stuck = [
        variable.name
        for variable in (model.observed_RVs + model.deterministics) * (n_rows != ensemble.n_rows)
        if any(isinstance(x, Constant) for x in _row_by_row(model, ensemble, [variable]))
    ]
    if stuck:
        warn(
            f"{listing(stuck)} cannot be predicted on the {n_rows} new rows of {name!r}, because "
            f"an array in it, such as group indices or an exposure, has the {ensemble.n_rows} "
            "training rows. If you need that prediction, build the model with the array in a "
            "`pm.Data`, and give it the new rows with `pm.set_data`."
        )


def _present_rows(model: pm.Model, ensemble: Ensemble) -> np.ndarray:
    node = prediction_node(model, ensemble.name)
    assert node is not None
    return ensemble.schema.encoding.codes(data_value(node.inputs[1], "X"))


def _row_by_row(model: pm.Model, ensemble: Ensemble, outputs: Sequence[Variable]) -> list[Variable]:
    """List the arrays that are combined with f, and have an axis as long as the training table."""
    moving, others = {model.named_vars[ensemble.name]}, []
    for node in toposort(outputs, blockers=model.free_RVs):
        if moving.intersection(operands(node)):
            moving.update(node.outputs)
            others += [x for x in operands(node) if x not in moving]
    own = [model.named_vars[name] for name in declared_ensembles(model)] + model.free_RVs
    return [
        leaf
        for leaf in operand_ancestors(others, blockers=own)
        if isinstance(leaf, Constant | SharedVariable)
        and not isinstance(leaf.type, RandomType)
        and ensemble.n_rows in np.shape(data_value(leaf, "An array"))
    ]


def _left_behind(model: pm.Model, outputs: Sequence[Variable]) -> Iterator[str]:
    """Yield a message for each ensemble that has moved on without all that it is combined with."""
    needed = [operand_ancestors([output], blockers=model.free_RVs) for output in outputs]
    ensembles = {n: e for n, e in declared_ensembles(model).items() if prediction_node(model, n)}
    rows = {name: _present_rows(model, ensemble) for name, ensemble in ensembles.items()}
    changed = {name: _changed_marks(ensembles[name], rows[name]) for name in rows}
    for name, ensemble in ensembles.items():
        # If some columns are as they were, these are the training rows with other values.
        are_new = len(changed[name]) == np.isfinite(ensemble.column_marks).sum() > 0
        is_resized = len(rows[name]) != ensemble.n_rows
        stale = [
            repr(other.name)
            for other in ensembles.values()
            if any({model.named_vars[n] for n in (name, other.name)} <= each for each in needed)
            and other.n_rows == ensemble.n_rows
            and not len(changed[other.name])
            and (are_new or np.isin(other.column_marks, changed[name]).any())
        ]
        for leaf in _row_by_row(model, ensemble, outputs) if are_new else ():
            if isinstance(leaf, Constant):
                stale += ["an array that is in no `pm.Data`"] * (not is_resized)
            elif is_resized or getattr(leaf.tag, "training_checksum", None) == _checksum(leaf):
                stale.append(repr(leaf.name))
        if stale:
            yield (
                f"{name!r} has a new X, but this prediction combines it with what is still on the "
                f"training rows: {', '.join(sorted(set(stale)))}. Give each ensemble its new rows "
                "with `set_covariates`. Keep other data in a `pm.Data`, and use `pm.set_data`."
            )


def _changed_marks(ensemble: Ensemble, rows: np.ndarray) -> np.ndarray:
    """Return the training marks of the columns that no longer hold their training values."""
    marks = ensemble.column_marks
    is_kept = rows.shape == (ensemble.n_rows, len(marks)) and column_marks(rows) == marks
    return np.asarray(marks[np.isfinite(marks) & np.logical_not(is_kept)])


class _CheckNewRows(GraphRewriter):  # type: ignore[misc]
    """Look at each graph that evaluates a forest from a trace."""

    def apply(self, fgraph: FunctionGraph) -> None:
        model = model_in_context()
        nodes = [node for node in fgraph.apply_nodes if isinstance(node.op, Predict)]
        forests = {node: strip_views(node.inputs[0]) for node in nodes}
        ensembles = declared_ensembles(model) if nodes else {}
        is_prediction = False
        for node, forest in forests.items():
            ensemble = ensembles.get(str(forest.name).removesuffix("_forest"))
            if forest.owner is None and ensemble is not None:
                is_prediction = True
                try:
                    check_column_order(model, ensemble)
                except ValueError as error:  # PyTensor would log what a rewrite raises, and go on
                    refuse = CheckAndRaise(ValueError, str(error))
                    fgraph.change_node_input(node, 1, refuse(node.inputs[1], False))
        if is_prediction and model is not None:
            outputs = [
                model.named_vars[v.name] for v in fgraph.outputs if v.name in model.named_vars
            ]
            for message in _left_behind(model, outputs):
                warn(message)


optdb.register("gibbsprior_new_rows", _CheckNewRows(), "fast_run", "fast_compile", position=-1)
