"""The data containers of an ensemble, and `set_covariates`."""

import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor
from numpy.typing import NDArray
from pytensor.compile import SharedVariable
from pytensor.graph import Variable

from .._data.encoding import Encoding, Matrix
from .._data.tables import read_table
from .._validation import listing
from .forest_rv import declared_ensembles
from .likelihood.graph import data_value
from .likelihood.new_rows import prediction_node, warn_of_arrays_left_behind
from .ops import strip_views

_LARGEST_COPY = 2**28  # bytes


def covariates_of(X: Any, model: pm.Model | None) -> Any:
    """Return the values of X. The columns of a `pm.Data` are named by its second dimension."""
    if not isinstance(X, Variable):
        return X
    values = data_value(X, "X")
    if model is None or values.ndim != 2:
        return values
    dims = getattr(X.type, "dims", None) or model.named_vars_to_dims.get(X.name, (None, None))
    labels = model.coords.get(dims[1])
    return values if labels is None else read_table(values).set_axis(list(labels), axis=1)


def add_data(
    model: pm.Model, name: str, value: NDArray[Any], dims: tuple[str, ...] | None = None
) -> Variable:
    """Add a data container. Unlike `pm.Data`, it takes NaN, and does not copy a huge array."""
    borrow = value.nbytes > _LARGEST_COPY
    container = pytensor.shared(value, model.name_for(name), borrow=borrow)
    model.register_data_var(container, dims=dims)
    return container


def data_key(encoding: Encoding, matrix: Matrix) -> NDArray[np.int64]:
    """Return the key that `Predict` takes."""
    return np.array([*encoding.checksums, zlib.crc32(matrix.data)], dtype=np.int64)


def set_covariates(
    var_name: str,
    X: Any,
    *,
    coords: Mapping[str, Sequence[Any]] | None = None,
    model: pm.Model | None = None,
) -> None:
    """Give an ensemble new rows: `pm.set_data` for a table with labels and missing values.

    Parameters
    ----------
    var_name : str
        The name of a `GibbsBART` or `GibbsMARS` variable.
    X : table or array
        New rows, as for `predict`.
    coords : mapping, optional
        New labels of the rows' dimension, as in `pm.set_data`. If that dimension has labels and
        the rows are others than before, they default to the table's index.
    model : Model, optional
        By default, the model in context.

    Examples
    --------
    >>> with model:
    ...     pgp.set_covariates("mu", X.head(3))
    ...     new = pm.sample_posterior_predictive(idata, predictions=True, progressbar=False)
    ...     pgp.set_covariates("mu", X)
    >>> new.predictions["y"].shape[2:]
    (3,)
    """
    model = pm.modelcontext(model)
    ensembles = declared_ensembles(model)
    name = model.name_for(var_name) if model.name_for(var_name) in ensembles else var_name
    if name not in ensembles or (node := prediction_node(model, name)) is None:
        raise ValueError(
            f"{var_name!r} is not an ensemble of this model, which has: {listing(ensembles)}."
        )
    container, key = (strip_views(node.inputs[i]) for i in (1, 3))
    if container.owner is not None and container.owner.inputs[0].ndim == 1:
        container = strip_views(container.owner.inputs[0])  # a vector, made into one column
    if not isinstance(container, SharedVariable) or container not in model.data_vars:
        raise ValueError(
            f"The X of {var_name!r} is an expression. Use `pm.set_data` on its inputs."
        )
    encoding = ensembles[name].schema.encoding
    matrix, rows = encoding.read(covariates_of(X, model))
    with np.errstate(invalid="ignore"):
        values = (matrix if container.ndim == 2 else matrix[:, 0]).astype(container.dtype)
    if values.dtype.kind != "f" and not np.array_equal(values.ravel(), matrix.ravel()):
        raise ValueError(
            f"{container.name!r} holds integers, and X does not. Create it from floats."
        )
    coords = dict(coords or {})
    dims = model.named_vars_to_dims.get(container.name, ())
    are_others = _are_other_rows(container.get_value(borrow=True), values)
    for dim, labels, is_new in zip(dims, (rows, encoding.names), (are_others, True), strict=False):
        if is_new and model.coords.get(dim) is not None:
            coords.setdefault(dim, list(labels))
    model.set_data(container.name, np.zeros(values.shape, values.dtype), coords=coords)
    container.set_value(values, borrow=True)
    key.set_value(data_key(encoding, matrix))
    warn_of_arrays_left_behind(model, name)


def _are_other_rows(old: Matrix, new: Matrix) -> bool:
    """Rows are the same if a column that varies is, as when just a treatment is changed."""
    if old.shape != new.shape:
        return True
    is_same = ((old == new) | (np.isnan(old) & np.isnan(new))).all(axis=0)
    return not (is_same & (np.fmin.reduce(old) < np.fmax.reduce(old))).any()
