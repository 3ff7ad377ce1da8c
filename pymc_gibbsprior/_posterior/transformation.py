"""What a `TransformedNormal` has learned, and the way from f to the mean of y."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr
from scipy import special

from .._kernels.arrays import Floats
from .._kernels.transformation import fill_means
from .._validation import check_flags, listing, name_id, warn
from .effects.link import InverseLink, Link, MeanOfY, is_identity, to_means
from .trace import Fitted

_DRAWS = ("chain", "draw")
_EVEN_STEPS = 16  # through the follow-up, beside those between the knots


@dataclass(frozen=True, repr=False)
class Transformation:
    """The draws of g. Its methods take numbers or DataArrays, and pair them by chain and draw."""

    name: str
    knots: Floats
    heaps: Floats  # the value that each segment stands for, or NaN
    shares: Floats  # of the rows, about each knot
    heights: xr.DataArray  # (chain, draw, knot)

    def __call__(self, y: Any) -> xr.DataArray:
        """Return g(y)."""
        return self._map(y, 0.0, is_inverse=False)

    def inverse(self, z: Any) -> xr.DataArray:
        """Return the y that g takes to z. So a normal's quantile gives that quantile of y."""
        return self._map(z, 0.0)

    def mean(self, mu: Any, sigma: Any) -> xr.DataArray:
        """Return the mean of y, where g(y) is Normal(mu, sigma)."""
        return self._map(mu, sigma)

    @property
    def is_identity(self) -> xr.DataArray:
        """Whether each draw leaves y as it is."""
        flags = is_identity(self.heights.to_numpy(), self.knots)
        return self.heights.isel(knot=0).copy(data=flags).rename("is_identity")

    @property
    def power(self) -> xr.DataArray:
        """The power of y that each draw is nearest to, where 0 is the log. NaN if a y is < 0."""
        first, last = np.flatnonzero(self.shares)[[0, -1]]  # which leaves out the tails
        knots, shares = self.knots[first : last + 1], self.shares[first : last + 1]
        heights = self.heights.to_numpy()[..., first : last + 1]
        weights = (shares[:-1] + shares[1:]) * (knots[:-1] > 0)
        has_one_sign = knots[0] >= np.nextafter(0, -1)
        with np.errstate(all="ignore"):
            logs = np.nan_to_num(np.log(np.diff(knots) / np.diff(np.log(knots))), neginf=0)
            logs = (logs - weights @ logs / weights.sum()) * (1 if has_one_sign else np.nan)
            slopes = np.log(np.diff(heights) / np.diff(knots))
            powers = 1 + slopes @ (weights * logs) / (weights @ logs**2)
        return self.heights.isel(knot=0).copy(data=powers).rename("power")

    def __repr__(self) -> str:
        chance, power = 1 - self.is_identity.mean().item(), self.power.mean().item()
        text = f"{self.name} is transformed with probability {chance:.2f}"
        if chance >= 0.5 and np.isfinite(power):
            text += f", about as by the power {power:.2f}, where 0 is the log"
        if heaps := [f"{value:.6g}" for value in self.heaps[~np.isnan(self.heaps)]]:
            text += f". Its ties at {', '.join(heaps)} are taken as rounded or censored"
        return f"{text}."

    def _map(self, values: Any, sigma: Any, is_inverse: bool = True) -> xr.DataArray:
        heights, values, sigma = self.heights, xr.DataArray(values), xr.DataArray(sigma)
        heights, sigma = (_paired(each, values) for each in (heights, sigma))
        draws = heights.isel(knot=0)
        values = xr.broadcast(values, sigma, draws)[0].transpose(*draws.dims, ...)
        flat = np.array(values, np.float64, order="C").reshape(draws.size, -1)
        like = values if set(sigma.dims) - set(_DRAWS) else draws
        sigmas = sigma.broadcast_like(like).transpose(*like.dims)
        own = np.array(heights, np.float64, order="C").reshape(draws.size, -1)
        if is_inverse:
            by_draw = np.array(sigmas, np.float64, order="C").reshape(draws.size, -1)
            to_means(flat, by_draw, self.knots, self.heaps, own)
        for row, knots in () if is_inverse else zip(flat, own, strict=True):
            fill_means(row, np.zeros(1), knots, np.nan * self.heaps, self.knots, row)
        result: xr.DataArray = values.copy(data=flat.reshape(values.shape))
        return result


@dataclass(frozen=True, repr=False)
class Baseline(Transformation):
    """The draws of g, where y is a time. Its `knots` are logs, and it has no `heaps`."""

    follow_up: tuple[float, float]

    def __call__(self, y: Any) -> xr.DataArray:
        return super().__call__(np.log(xr.DataArray(y).clip(1e-300, 1e300)))

    def inverse(self, z: Any) -> xr.DataArray:
        with np.errstate(over="ignore"):
            return xr.DataArray(np.exp(super().inverse(z)))

    def survival(self, times: Any, mu: Any, sigma: Any, given: float | None = None) -> xr.DataArray:
        """Return the chance to outlive each time, where g(y) is Normal(mu, sigma).

        It is that of someone who has reached the time `given`, or else the start of the follow-up.
        """
        times = read_horizons(times, self.follow_up)
        given = self.follow_up[0] if given is None else read_horizons(given, self.follow_up).item()
        mu, sigma = xr.DataArray(mu), _paired(xr.DataArray(sigma), xr.DataArray(mu))
        g = replace(self, heights=_paired(self.heights, mu))
        return xr.DataArray(xr.apply_ufunc(outliving, mu, sigma, g(times), g(given)))

    def mean(self, mu: Any, sigma: Any, until: float | None = None) -> xr.DataArray:
        """Return the mean of y or a time, whichever is less. By default that ends the follow-up."""
        until = self.follow_up[1] if until is None else until
        steps = zip(*self.steps(until), strict=True)
        parts = (width * self.survival(time, mu, sigma) for time, width in steps if time < until)
        return xr.DataArray(self.follow_up[0] + sum(parts))

    def steps(self, *more: float) -> tuple[Floats, Floats]:
        """Return the middles and widths of steps through the follow-up, to integrate a curve on."""
        even = np.linspace(*self.follow_up, _EVEN_STEPS + 1)
        edges = np.unique(np.r_[np.exp(self.knots), even, more].clip(*self.follow_up))
        return edges[:-1] + np.diff(edges) / 2, np.diff(edges)

    @property
    def power(self) -> xr.DataArray:
        knots = np.exp(self.knots)
        return Transformation(self.name, knots, self.heaps, self.shares, self.heights).power

    def __repr__(self) -> str:
        return "{} is a time, which was followed from {:.4g} to {:.4g}.".format(
            self.name, *self.follow_up
        )


def outliving(mu: Any, sigma: Any, height: Any, given: Any) -> Any:
    """Return the chance that a normal is above a height, if it is above a given one."""
    return np.minimum(special.ndtr((mu - height) / sigma) / special.ndtr((mu - given) / sigma), 1)


def read_horizons(times: Any, follow_up: tuple[float, float]) -> xr.DataArray:
    """Return a time, or some along the dimension `time`, and warn of any beyond the follow-up."""
    values = np.asarray(times)
    if values.dtype.kind not in "iuf" or values.ndim > 1 or not (values >= 0).all():
        raise ValueError(f"Times must be numbers from 0 up, in the units of y, and not {times!r}.")
    if (values > follow_up[1]).any():
        warn(
            f"The follow-up ended at {follow_up[1]:.4g}, so survival at any later time, such as "
            f"{values.max():.4g}, is extrapolated. The data say nothing about it."
        )
    return xr.DataArray(values, {"time": values}) if values.ndim else xr.DataArray(values)


def _paired(draws: xr.DataArray, like: xr.DataArray) -> xr.DataArray:
    """Select the chains and draws that another array has."""
    shared = (dim for dim in _DRAWS if dim in like.coords and dim in draws.dims)
    return draws.sel({d: like[d] for d in shared if not np.array_equal(like[d], draws[d])})


def transformation(idata: xr.DataTree, var_name: str | None = None) -> Transformation:
    """Return the transformation g that a `TransformedNormal` has learned. Print it to read it.

    Parameters
    ----------
    idata : DataTree
    var_name : str, optional
        The `TransformedNormal`. It may be left out where the model has one.

    Returns
    -------
    Transformation
        With that as `g`, `g(y)` and `g.inverse(z)` are the function and its inverse, and
        `g.mean(mu, sigma)` is the mean of y where g(y) is normal. Each gives a DataArray with a
        value for every chain and draw, as do `g.is_identity` and `g.power`, the power of y that is
        nearest to g. If y is a time, the mean is restricted to `g.follow_up`, and
        `g.survival(times, mu, sigma, given=None)` is the chance to outlive each time. That is for
        someone who has reached the time `given`, or else the start of the follow-up.

    Examples
    --------
    >>> with pm.Model():
    ...     _ = pgp.TransformedNormal("y", pgp.GibbsBART("mu", X), observed=np.exp(y))
    ...     skewed = pm.sample(quiet=True)
    >>> g = pgp.transformation(skewed)
    >>> medians = g.inverse(pgp.predict(skewed, X, transformed=True))
    >>> medians.dims
    ('chain', 'draw', 'row')
    """
    names = list(_ensembles_of(idata))
    if not names or (var_name not in names if var_name else len(names) > 1):
        known = f"Give `var_name`: {listing(names)}." if names else "It has none."
        raise ValueError(f"The trace must have one such TransformedNormal. {known}")
    name = var_name or names[0]
    knots, heaps, shares = (
        np.array(idata["constant_data"][f"{name}_{part}"], np.float64)
        for part in ("knots", "heaps", "shares")
    )
    heights = _draws_of(idata, f"{name}_transformation")
    heights = heights.rename({heights.dims[-1]: "knot"})  # a Zarr trace has its own name for it
    heights = heights.drop_vars("knot", errors="ignore")
    if f"{name}_follow_up" not in idata["constant_data"].data_vars:
        return Transformation(name, knots, heaps, shares, heights)
    start, end = np.array(idata["constant_data"][f"{name}_follow_up"]).tolist()
    return Baseline(name, np.log(knots), np.nan * heaps, shares, heights, (start, end))


def _ensembles_of(idata: xr.DataTree) -> dict[str, list[int]]:
    """Return, for each `TransformedNormal`, the numbers of the ensembles in its location."""
    data = idata["constant_data"].data_vars if "constant_data" in idata.children else {}
    names = [
        name.removesuffix("_ensembles") for name in map(str, data) if name.endswith("_ensembles")
    ]
    return {n: data[f"{n}_ensembles"].values.tolist() for n in names if f"{n}_knots" in data}


def _draws_of(idata: xr.DataTree, name: str) -> xr.DataArray:
    group = idata["posterior" if "posterior" in idata.children else "prior"]
    if name not in group.data_vars:
        raise ValueError(
            f"The trace has no {name!r}, which is needed for results on the scale of y. Keep it "
            "in `var_names` when sampling, or pass transformed=True for f itself."
        )
    draws = group.to_dataset()[name].compute()
    return draws.expand_dims([d for d in _DRAWS if d not in draws.dims]).transpose(*_DRAWS, ...)


def responses_of(idata: xr.DataTree, fitted: Fitted) -> dict[str, bool]:
    """Name each `TransformedNormal` that f is a location of, and say if it is a term of that."""
    own = name_id(fitted.name)
    return {name: own in ids for name, ids in _ensembles_of(idata).items() if {own, -own} & {*ids}}


def stays_transformed(idata: xr.DataTree, fitted: Fitted, transformed: bool) -> bool:
    """Say whether `response_link` leaves f on the scale of some g."""
    responses = list(responses_of(idata, fitted).values())
    return bool(responses) and (transformed or responses != [True])


def response_link(
    idata: xr.DataTree, fitted: Fitted, inverse_link: InverseLink | None, transformed: bool
) -> Link | None:
    """Return what takes f to the mean of y, if that is transformed, and then the user's link."""
    check_flags(transformed=transformed)
    responses = responses_of(idata, fitted)
    if transformed or not responses:
        return inverse_link
    if stays_transformed(idata, fitted, transformed):
        advice = (
            "The mean of y does not follow from that ensemble alone, but "
            "`transformation(idata).mean(mu, sigma)` gives it. Pass transformed=True to ask for "
            "the transformed scale."
        )
        warn_if_transformed(idata, fitted, advice)
        return inverse_link
    [name] = responses
    g = transformation(idata, name)
    if isinstance(g, Baseline):
        moments = _draws_of(idata, f"{name}_rest")
        mean, sd = (moments.isel({moments.dims[-1]: k}, drop=True) for k in range(2))
        then = inverse_link or (lambda means: means)
        return lambda f: then(g.mean(f + _paired(mean, f), sd))
    heights, rest = (
        np.array(draws, np.float64, order="C").reshape(-1, draws.shape[-1])
        for draws in (g.heights, _draws_of(idata, f"{name}_rest"))
    )
    return MeanOfY(g.knots, g.heaps, heights, rest, inverse_link)


def warn_if_transformed(idata: xr.DataTree, fitted: Fitted, advice: str) -> None:
    """Say that a result is not on the scale of y, if the two differ."""
    for name in responses_of(idata, fitted):
        g = transformation(idata, name)
        if g.is_identity.mean() < 0.5 or not np.isnan(g.heaps).all():
            warn(
                f"This result is of {fitted.name!r} on the transformed scale, and not of the mean "
                f"of {name!r}. {advice}"
            )
