"""Taking draws of f to the mean of a transformed y, and handing them to the user's link."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import NDArray
from scipy import special

from ..._kernels.arrays import Floats
from ..._kernels.transformation import fill_means
from ..trace import Fitted

type InverseLink = Callable[[xr.DataArray], Any]

CHUNK = 2**21  # values of f that are held at once, on the way to a summary


def is_identity(heights: Floats, knots: Floats) -> NDArray[np.bool_]:
    """Say of each draw of g, whose last axis runs over the knots, whether it leaves y as it is."""
    rounding = 1e-9 * np.ptp(knots) + 1e-13 * np.abs(knots).max()
    return np.asarray((np.abs(heights - knots) < rounding).all(axis=-1))


def to_means(values: Floats, sigmas: Floats, knots: Floats, heaps: Floats, heights: Floats) -> None:
    """Replace each draw's locations of g(y) by the means of y. The draws are the first axis."""
    is_bent = ~is_identity(heights, knots) | ~np.isnan(heaps).all()
    for i in np.flatnonzero(is_bent):
        fill_means(values[i], sigmas[i], knots, heaps, heights[i], values[i])


class MeanOfY(NamedTuple):
    """The inverse link of a `TransformedNormal`, for each draw of the whole trace."""

    knots: Floats
    heaps: Floats
    heights: Floats  # (draws, knots)
    rest: Floats  # (draws, 2): the mean and the sd of g(y) - f
    then: InverseLink | None  # the user's

    def of(self, part: Fitted, f: Floats) -> Floats:
        """Return the mean of y, for a part's draws."""
        rest, flat = self.rest[part.places], f.reshape(len(f), -1)
        means = np.ascontiguousarray(flat + rest[:, :1])
        to_means(means, rest[:, 1:], self.knots, self.heaps, self.heights[part.places])
        return means.reshape(f.shape)


type Link = InverseLink | MeanOfY


def adds_a_constant(link: Link | None, part: Fitted) -> NDArray[np.bool_]:
    """Say of each draw whether a link does no more, which spares going through the rows."""
    if isinstance(link, MeanOfY) and link.then is None and np.isnan(link.heaps).all():
        return is_identity(link.heights[part.places], link.knots)
    return np.full(len(part.places), link is None)


def on_response_scale(
    inverse_link: Link | None, part: Fitted, f: Floats, coords: dict[str, Any]
) -> Floats:
    """Apply an inverse link to f of a part's draws, which has the axes (draws, outputs, ...)."""
    if isinstance(inverse_link, MeanOfY):
        f, inverse_link = inverse_link.of(part, f), inverse_link.then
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
