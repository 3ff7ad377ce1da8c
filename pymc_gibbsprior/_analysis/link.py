"""Handing draws of f to the user's inverse link."""

from collections.abc import Callable
from typing import Any

import numpy as np
import xarray as xr

from .._kernels.arrays import Floats
from .trace import Fitted

type InverseLink = Callable[[xr.DataArray], Any]

CHUNK = 2**21  # values of f that are held at once, on the way to a summary


def on_response_scale(
    inverse_link: InverseLink | None, part: Fitted, f: Floats, coords: dict[str, Any]
) -> Floats:
    """Apply an inverse link to f of a part's draws, which has the axes (draws, outputs, ...)."""
    if inverse_link is None:
        return f
    labelled = part.label_outputs(f, coords)
    result = inverse_link(labelled)
    if isinstance(result, xr.DataArray) and set(result.dims) == set(labelled.dims):
        result = result.transpose(*labelled.dims)
    if np.shape(result) != labelled.shape:
        raise ValueError(
            f"`inverse_link` must keep the shape of f. It was given {dict(labelled.sizes)}, and "
            f"returned the shape {np.shape(result)}."
        )
    return np.asarray(result, np.float64).reshape(f.shape)
