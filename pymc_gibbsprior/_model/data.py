"""The data containers of an ensemble, and `set_covariates`."""

import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor
from numpy.typing import NDArray
from pytensor.compile import SharedVariable
from pytensor.graph import Constant, Variable, ancestors
from pytensor.tensor.random.type import RandomType

from .._checks import listing
from .._covariates.encoding import Encoding, Matrix
from .._covariates.schema import Schema
from .._covariates.tables import read_table
from .ops import Predict, strip_views

_LARGEST_COPY = 2**28  # bytes


def data_value(variable: Variable, what: str) -> NDArray[Any]:
    """Return the present value of a variable that depends on data alone."""
    variable = strip_views(variable)
    if isinstance(variable, SharedVariable):
        return np.asarray(variable.get_value(borrow=True))
    roots = [v for v in ancestors([variable]) if v.owner is None]
    if any(
        isinstance(v.type, RandomType) or not isinstance(v, SharedVariable | Constant)
        for v in roots
    ):
        raise ValueError(
            f"{what} depends on a random variable. It must be data: a latent {what} is not "
            "supported. Missing values can stay in X as NaN."
        )
    return np.asarray(variable.eval(mode="FAST_COMPILE"))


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
        Columns are matched by name and levels by label. An array is matched by position.
        A level that training did not have is treated as missing, with a warning.
    coords : mapping, optional
        New labels of the rows' dimension, as in `pm.set_data`. If that dimension has labels and
        changes its length, they default to the table's index.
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
    node = strip_views(_prediction_node(model, var_name))
    container, key, schema = (strip_views(node.owner.inputs[i]) for i in (1, 3, 4))
    if container.owner is not None and container.owner.inputs[0].ndim == 1:
        container = strip_views(container.owner.inputs[0])  # a vector, made into one column
    if not isinstance(container, SharedVariable) or container not in model.data_vars:
        raise ValueError(
            f"The X of {var_name!r} is an expression. Use `pm.set_data` on its inputs."
        )
    encoding = Schema.from_bytes(data_value(schema, "X")).encoding
    matrix, rows = encoding.read(covariates_of(X, model))
    with np.errstate(invalid="ignore"):
        values = (matrix if container.ndim == 2 else matrix[:, 0]).astype(container.dtype)
    if values.dtype.kind != "f" and not np.array_equal(values.ravel(), matrix.ravel()):
        raise ValueError(
            f"{container.name!r} holds integers, and X does not. Create it from floats."
        )
    coords = dict(coords or {})
    for dim in model.named_vars_to_dims.get(container.name, ())[:1]:
        if (labels := model.coords.get(dim)) is not None and len(labels) != len(rows):
            coords.setdefault(dim, list(rows))
    model.set_data(container.name, np.zeros(values.shape, values.dtype), coords=coords)
    container.set_value(values, borrow=True)
    key.set_value(data_key(encoding, matrix))


def _prediction_node(model: pm.Model, var_name: str) -> Variable:
    names = [str(v.name).removesuffix("_schema") for v in model.data_vars]
    names = [
        name for name in names if name in model.named_vars and f"{name}_key" in model.named_vars
    ]
    if model.name_for(var_name) in names:
        var_name = model.name_for(var_name)
    if var_name in names:
        for variable in ancestors([model[var_name]]):
            if variable.owner is not None and isinstance(variable.owner.op, Predict):
                return variable
    raise ValueError(f"{var_name!r} is not an ensemble of this model, which has: {listing(names)}.")
