"""`TransformedNormal`."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.scalar as ps
import pytensor.tensor as pt
from pymc.distributions.shape_utils import convert_dims, shape_from_dims
from pytensor.graph import Variable, ancestors, graph_replace
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.subtensor import AdvancedSubtensor

from .._data import tables
from .._data.columns import as_flags, as_numbers
from .._data.knots import place_knots, place_time_knots
from .._data.times import Times
from .._kernels.arrays import Floats
from .._validation import name_id
from .data import add_data
from .forest_rv import declared_ensembles, is_forest
from .likelihood.graph import data_value, scalar_op
from .ops import strip_views
from .transformed_rv import ScoresRV, TransformedNormalRV, heights_of


class TransformedNormal:
    """A likelihood under which g(y) is normal about `mu`, for an increasing g that is learned.

    Take it in place of `pm.Normal` for a response that may be skewed, or whose noise may grow with
    its mean. g is the identity unless the data ask for more, and g(y) keeps the mean and the sd of
    y, so your priors keep the units of y. A value that many rows share, such as a zero at the
    bottom, is taken as rounded or censored.

    The log-likelihood and the predictive draws are of y itself. `predict`, `effects`,
    `partial_dependence`, `importance` and their plots are of the mean of y, and
    [`transformation`][pymc_gibbsprior.transformation] has the rest.

    With `event`, `upper` or `entry`, y is a time to an event, and g is its learned baseline. g then
    starts from the log, and makes the time about standard normal, so give your priors a scale of
    about 1. The mean of y is then restricted to the follow-up.

    Parameters
    ----------
    name : str
        It also adds ``{name}_scores`` (the parameters of g), ``{name}_transformation`` (g at its
        knots) and ``{name}_rest`` (the mean and sd of g(y) - f).
    mu : tensor
        The mean of g(y): an ensemble, plus any other terms.
    sigma : tensor, optional
        The sd of g(y) about `mu`. By default it is ``{name}_sigma``, which is half-normal with the
        sd of y as its scale, or with 1 for a time.
    observed : array-like or pm.Data
        Finite numbers, with at least three distinct values. The knots of g are placed by the
        values that it has now. A time needs only one event, and must not be negative.
    event : array-like or pm.Data, optional
        True or 1 where the time ended in an event, and False or 0 where it was censored.
    upper : array-like or pm.Data, optional
        In place of `event`: the event came after `observed`, and by `upper` at the latest. The two
        are equal for a known time. `upper` is infinite for a right-censored one, and `observed` is
        0 for a left-censored one.
    entry : array-like or pm.Data, optional
        When each row came under observation. It would not be in the data, had its event come
        earlier. Predictive draws are of the whole time, with no censoring and no entry.
    weights : array-like or pm.Data, optional
        Each row's log-likelihood is multiplied by its weight, so these count cases. Scale sampling
        weights first, as ``w * w.sum() / (w**2).sum()``.
    shape, dims : optional
        As for PyMC's distributions.

    Examples
    --------
    >>> with pm.Model():
    ...     _ = pgp.TransformedNormal("y", pgp.GibbsBART("mu", X), observed=np.exp(y))
    ...     skewed = pm.sample(quiet=True)
    >>> "dose" in pgp.select(skewed)
    True
    """

    def __new__(
        cls,
        name: str,
        mu: Any,
        sigma: Any = None,
        *,
        observed: Any,
        event: Any = None,
        upper: Any = None,
        entry: Any = None,
        weights: Any = None,
        shape: Any = None,
        dims: Any = None,
    ) -> Any:
        model = pm.modelcontext(None)
        y = _read(observed, "observed")
        times = None
        if not (event is None and upper is None and entry is None):
            times, upper, entry = _read_times(y, event, upper, entry)
        elif len(np.unique(y)) < 3:
            raise ValueError(
                f"`observed` has only the values {np.unique(y).tolist()}, and a transformation "
                "needs at least three. For two classes, take pm.Bernoulli."
            )
        weights = 1.0 if weights is None else _read_weights(weights, y.shape)
        placed = place_time_knots(times) if times else place_knots(y.ravel())
        mu = pt.as_tensor(mu, allow_xtensor_conversion=True)
        if sigma is None:
            sigma = pm.HalfNormal(f"{name}_sigma", 1.0 if times else y.std())
        sigma = pt.as_tensor(sigma, allow_xtensor_conversion=True)
        if times:
            add_data(model, f"{name}_follow_up", np.array(times.follow_up))
        knot = f"{model.name_for(name)}_knot"
        model.add_coord(knot, length=len(placed.knots))
        knots, heaps, shares, design, base = (
            add_data(model, f"{name}_{part}", values) for part, values in placed._asdict().items()
        )
        size, rng = design.shape[1:], pt.random.shared_rng(seed=None)
        _, scores = ScoresRV()(0.0, 1.0, size=size, rng=rng, return_next_rng=True)
        scores = model.register_rv(scores, f"{name}_scores")
        heights = heights_of(scores, design, base, shares)
        heights = pm.Deterministic(f"{name}_transformation", heights, dims=knot)
        _record_location(model, name, mu, sigma)
        if np.isnan(placed.heaps).all():
            heaps = pt.constant(np.zeros(0))
        observed = observed if isinstance(observed, Variable) else y
        if shape is None:
            shape = shape_from_dims(convert_dims(dims), model) if dims else tuple(observed.shape)
        censoring = (upper, entry) if times else (0.0, 0.0)
        parameters = (mu, sigma, weights, *censoring, heights, knots, heaps)
        variable = TransformedNormalRV.rv_op(*parameters, size=shape)
        return model.register_rv(variable, name, observed=observed, dims=convert_dims(dims))


def _read(values: Any, what: str, read: Callable[[pd.Series, str], Any] = as_numbers) -> Floats:
    """Return finite numbers, or what another reader gives, in their own shape."""
    values = data_value(values, what) if isinstance(values, Variable) else values
    shape = np.shape(values)
    table = tables.read_table(values if len(shape) == 1 else np.ravel(values), what)
    return np.reshape(read(table.iloc[:, 0], f"`{what}`"), shape)


def _read_times(y: Floats, event: Any, upper: Any, entry: Any) -> tuple[Times, Any, Any]:
    """Return them, and then `upper` and `entry` as `Parameters` has them."""
    if event is not None and upper is not None:
        raise ValueError("Give `event` or `upper`, but not both: each says what is censored.")

    def beside(given: Any, what: str, read: Callable[[pd.Series, str], Any]) -> tuple[Any, Any]:
        if (values := _read(given, what, read)).shape != y.shape:
            raise ValueError(f"`{what}` must have the shape {y.shape} of `observed`.")
        return values, given if isinstance(given, Variable) else values

    if upper is None:
        flags, event = beside(np.ones(y.shape) if event is None else event, "event", as_flags)
        ends, upper = np.where(flags, y, np.inf), pt.switch(event, np.float64(0), np.inf)
    else:
        ends, upper = beside(upper, "upper", functools.partial(as_numbers, may_be_infinite=True))
    starts, entry = (0 * y, 0.0) if entry is None else beside(entry, "entry", as_numbers)
    times = Times.checked(y.ravel(), ends.ravel(), starts.ravel(), pd.RangeIndex(y.size))
    return times, upper, entry if isinstance(entry, Variable) or starts.any() else 0.0


def _read_weights(weights: Any, shape: tuple[int, ...]) -> Any:
    values = _read(weights, "weights")
    if values.shape != shape or values.min() < 0:
        raise ValueError(f"`weights` must have the shape {shape} of `observed`, and none below 0.")
    return weights if isinstance(weights, Variable) else values


def _record_location(model: pm.Model, name: str, mu: Variable, sigma: Variable) -> None:
    """Leave in the trace which ensembles are in `mu`, and what takes one of them to the mean of y.

    That needs `mu` to be one f plus other terms, and no ensemble in `sigma`. The ensemble's number
    is then positive.
    """
    sources = set(ancestors([mu]))
    inside = [each for each in declared_ensembles(model) if model.named_vars[each] in sources]
    f = model.named_vars[inside[0]] if len(inside) == 1 else None
    is_term = f is not None and f.ndim == 1 and _is_term(f, mu)
    is_term &= not any(map(is_forest, ancestors([sigma])))
    numbers = [name_id(each) * (1 if is_term else -1) for each in inside]
    add_data(model, f"{name}_ensembles", np.array(numbers or [0], np.int64))
    if f is not None and is_term:
        rest = pt.zeros(()) if mu is f else graph_replace(mu, {f: 0 * f})
        moments = [rest.mean(), pt.sqrt(rest.var() + pt.sqr(sigma).mean())]
        model.add_coord(dim := f"{model.name_for(name)}_moment", ["mean", "sd"])
        pm.Deterministic(f"{name}_rest", pt.stack(moments), dims=dim)


def _is_term(f: Variable, total: Variable) -> bool:
    """Say whether a sum has f, or entries of it, as one of its terms and nowhere else."""
    if strip_views(total) is strip_views(f):
        return True
    node = strip_views(total).owner
    sources = [x for x in node.inputs if f in ancestors([x])]
    is_first = len(sources) == 1 and sources[0] is node.inputs[0]
    keeps_first = isinstance(scalar_op(node), ps.Sub | DimShuffle | AdvancedSubtensor)
    is_added = len(sources) == 1 and isinstance(scalar_op(node), ps.Add)
    return (is_added or (is_first and keeps_first)) and _is_term(f, sources[0])
