"""The center and scale of f, and the defaults that Y gives them."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from . import tables

type Vector = NDArray[np.float64]

CAP = 0.75  # on s, in sds of Y
CLASS_CAP = 3.0  # on s, where Y holds classes


def read_response(Y: Any, X: Any, n_rows: int, n_outputs: int) -> Vector:
    """Return Y as (1, rows) or (outputs, rows), checked against X."""
    table = tables.read_table(Y, "Y")
    if table.shape[1] == n_rows and len(table) in (1, n_outputs) and table.shape != (1, 1):
        table = table.T
    if len(table) != n_rows:
        raise ValueError(f"X has {n_rows} rows, but Y has {len(table)}. The lengths must match.")
    if table.shape[1] not in (1, n_outputs):
        raise ValueError(f"Y has {table.shape[1]} columns. Give one, or one for each output.")
    indexed = all(isinstance(data, pd.Series | pd.DataFrame) for data in (X, Y))
    if indexed and not X.index.equals(table.index):
        raise ValueError(
            "The index of Y disagrees with the index of X, so their rows may not match. "
            "Align them, or pass `Y.to_numpy()` if the order is right."
        )
    columns = [
        column.astype(object) if column.dtype == "category" else column
        for _, column in table.items()
    ]
    if any(tables.kind_of(column) != "number" for column in columns):
        raise ValueError("Y must hold numbers or booleans. It only sets defaults, and is optional.")
    values = np.array([tables.to_floats(column, "number") for column in columns])
    if (bad := np.argwhere(~np.isfinite(values))).size:
        raise ValueError(
            f"Y must be finite, but is {values[tuple(bad[0])]} in row "
            f"{tables.as_label(table.index[bad[0, 1]])!r}. Drop such rows, or leave Y out and "
            "give `center` and `scale`."
        )
    return values


def scale_cap(Y: Vector | None, scale: Any, n_outputs: int) -> Vector:
    """Return the most that a learned s can be, which is finite where Y has set its scale.

    Classes that can be told apart perfectly would otherwise raise s without end.
    """
    if Y is None or scale is not None:
        return np.full(n_outputs, np.inf)
    are_classes = _is_binary(Y) | _are_class_labels(Y, n_outputs)
    spread = Y.std(axis=1)
    caps = np.where(are_classes, np.maximum(CLASS_CAP, spread), CAP * spread)
    return np.broadcast_to(caps, n_outputs).copy()


def _are_class_labels(Y: Vector, n_outputs: int) -> bool:
    return len(Y) < n_outputs and len(np.unique(Y)) <= n_outputs + 1


def _is_binary(Y: Vector) -> NDArray[np.bool_]:
    return np.asarray(np.isin(Y, (0, 1)).all(axis=1))


def center_and_scale(
    Y: Vector | None, center: Any, scale: Any, n_outputs: int
) -> tuple[Vector, Vector]:
    """Return a center and a scale for each output."""
    default_center = np.zeros(1)
    default_scale = np.ones(1)
    if Y is not None:
        if scale is None and (np.ptp(Y, axis=1) == 0).any():
            raise ValueError("Y has no spread, so it cannot set the scale of f. Give `scale`.")
        binary = _is_binary(Y)
        default_center = np.where(binary, 0.0, Y.mean(axis=1))
        default_scale = np.where(binary, 1.5, Y.std(axis=1))
    centers = _per_output("center", default_center if center is None else center, n_outputs)
    scales = _per_output("scale", default_scale if scale is None else scale, n_outputs)
    if not ((scales >= 1e-60) & (scales <= 1e60)).all():
        raise ValueError(f"`scale` must be positive, from 1e-60 to 1e60, not {scales.squeeze()}.")
    return centers, scales


def _per_output(name: str, value: Any, n_outputs: int) -> Vector:
    problem = f"`{name}` must be a finite number, or one for each output, not {value!r}."
    try:
        values = np.broadcast_to(np.asarray(value, dtype=np.float64), n_outputs)
    except (TypeError, ValueError):
        raise ValueError(problem) from None
    if not np.isfinite(values).all():
        raise ValueError(problem)
    return values.copy()
