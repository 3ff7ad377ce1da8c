"""Handing draws of f to the user's inverse link."""

from collections.abc import Callable
from typing import Any

import numpy as np
import xarray as xr
from scipy import special

from ..._kernels.arrays import Floats
from ..trace import Fitted

type InverseLink = Callable[[xr.DataArray], Any]

CHUNK = 2**21  # values of f that are held at once, on the way to a summary


def on_response_scale(
    inverse_link: InverseLink | None, part: Fitted, f: Floats, coords: dict[str, Any]
) -> Floats:
    """Apply an inverse link to f of a part's draws, which has the axes (draws, outputs, ...)."""
    if inverse_link is None:
        return f
    labelled = part.label_outputs(f, coords)
    if inverse_link in (special.softmax, special.log_softmax) and "output" in labelled.dims:
        softmax: Any = inverse_link
        return np.asarray(softmax(f, axis=1))
    result = _apply(inverse_link, labelled).reshape(f.shape)
    if f.shape[1] > 1:
        _check_is_pointwise(inverse_link, labelled, result)
    return result


def _check_is_pointwise(inverse_link: InverseLink, f: xr.DataArray, result: Floats) -> None:
    """Change the outputs at one point, and refuse a link that then changes at any other."""
    point = {dim: -1 for dim in f.dims if dim != "output"}
    changed = f.copy()
    changed[point] = f.max().item() + np.arange(1, f.sizes["output"] + 1)
    with np.errstate(all="ignore"):
        moved = ~np.isclose(_apply(inverse_link, changed), result.reshape(f.shape), 1e-9, 0, True)
    moved[tuple(point.get(dim, slice(None)) for dim in f.dims)] = False
    if moved.any():
        raise ValueError(
            "`inverse_link` mixes the values of different rows or draws, and may only mix the "
            "outputs. For class probabilities, pass scipy.special.softmax itself, or "
            "lambda f: np.exp(f) / np.exp(f).sum('output')."
        )


def _apply(inverse_link: InverseLink, labelled: xr.DataArray) -> Floats:
    result = inverse_link(labelled)
    if isinstance(result, xr.DataArray) and set(result.dims) == set(labelled.dims):
        result = result.transpose(*labelled.dims)
    if np.shape(result) != labelled.shape:
        raise ValueError(
            f"`inverse_link` must keep the shape of f. It was given {dict(labelled.sizes)}, and "
            f"returned the shape {np.shape(result)}."
        )
    return np.asarray(result, np.float64)
