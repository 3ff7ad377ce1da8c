"""`GibbsBART` and `GibbsMARS`."""

import math
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Variable
from pytensor.xtensor.type import XTensorVariable, as_xtensor

from .. import _checks as checks
from .._covariates.encoding import learn_encoding
from .._covariates.features import read_groups, read_weights
from .._covariates.grid import find_candidates
from .._covariates.leaks import warn_of_leaks
from .._covariates.response import center_and_scale, read_response
from .._covariates.schema import Schema
from .._covariates.tables import Label, as_label, has_names, is_labelled, read_table
from .._kernels.forest import MAX_SPLITS, split_probabilities
from .._kernels.stored import vector as stored
from .._prior import GibbsPrior, check_pmf_length, log_size_pmf
from .data import add_data, covariates_of, data_key, data_value
from .ensemble import Ensemble, Vector, default_max_splits, learner_size_pmf
from .forest_rv import ForestRV, WithCachedFit
from .learners import TREES, LearnerKind, hinges
from .ops import EnsembleView, Predict, ReadHeader, strip_views

_DEFAULT_PRIOR = GibbsPrior()


class GibbsBART:
    """A sum of regression trees, with a Gibbs prior on the variables that they split on.

    Calling it inside a model returns f, a deterministic with one value for each row of X. It
    also adds ``{name}_forest`` (the trees), ``{name}_size`` (how many variables they use) and,
    if it is learned, ``{name}_scale``. `pm.sample` assigns `PGBARTGibbs` to it.

    Parameters
    ----------
    name : str
    X : table, array or pm.Data
        The covariates: numbers, text, categories, booleans, dates or durations, with or
        without missing values. A 1-D X is one column. If X is from `pymc.dims`, f has dims too.
    Y : array-like, optional
        Only sets the defaults of `center` and `scale`: its mean and sd; 0 and 1.5 if it holds
        just 0 and 1; 0 and 1 if it is left out. Give it on the scale of f.
    m : int
        The number of trees.
    alpha, beta : float
        A node at depth d splits with probability ``alpha * (1 + d) ** -beta``.
    prior : GibbsPrior
        The prior on the variables of the splits.
    center, scale : float or one for each output, optional
        f is `center` plus the trees, whose leaves are Normal(0, s² / m).
    learn_scale : bool
        If True, s is half Student-t with 4 degrees of freedom and this `scale`. If not, it is
        `scale`.
    split_rules : sequence or mapping of str, optional
        "OneHotSplit" or "SubsetSplit" marks a numeric column as categorical, and
        "ContinuousSplit" as ordered. Both categorical rules split on subsets of the levels.
    split_prior : sequence or mapping of float, optional
        Prior weights of the columns, by position or name. Zero excludes a column. A mapping
        leaves the others at 1. A group has the mean weight of its usable columns.
    groups : mapping or sequence, optional
        Columns that are selected together: ``{"name": [columns]}``, or a label for each column.
    shape, dims : optional
        ``shape=(k, n)``, or two `dims`, gives k outputs. They share the trees' splits.
    size : int, optional
        The number of outputs, as pymc-bart takes it.
    max_splits : int, optional
        Room in the trace for the splits of all the trees together. The default grows with m and
        the rows, and the sampler warns if it is reached.
    response : {"constant"}
        For models written for pymc-bart. Use `GibbsMARS` in place of linear leaves.
    """

    def __new__(
        cls,
        name: str,
        X: Any,
        Y: Any = None,
        m: int = 50,
        alpha: float = 0.95,
        beta: float = 2.0,
        *,
        prior: GibbsPrior = _DEFAULT_PRIOR,
        center: Any = None,
        scale: Any = None,
        learn_scale: bool = True,
        split_rules: Sequence[str | None] | Mapping[Any, str] | None = None,
        split_prior: Any = None,
        groups: Any = None,
        shape: Any = None,
        size: Any = None,
        dims: str | Sequence[str] | None = None,
        max_splits: int | None = None,
        response: str = "constant",
    ) -> Any:
        if response != "constant":
            raise ValueError(
                f"`response={response!r}` is not supported: the leaves are constant. "
                "For a piecewise linear f, use GibbsMARS."
            )
        return _add_ensemble(
            TREES, name, X, Y, m, alpha, beta, prior, center, scale, learn_scale,
            split_rules, split_prior, groups, shape, size, dims, max_splits,
        )  # fmt: skip


class GibbsMARS:
    """A sum of products of hinges, with a Gibbs prior on the variables that they use.

    It suits smooth functions, and extrapolates. It takes the arguments of `GibbsBART`: there are
    `m` products, and one with k factors has another with probability
    ``alpha * (1 + k) ** -beta``.

    Parameters
    ----------
    reflect : bool
        If True, a hinge is max(0, x - c) or max(0, c - x). If not, it is always the first.
    robust : bool
        If True, a hinge is in units of its column's sd and levels off far outside the bulk of the
        column, so that wild values do little harm, and f has a prior sd of about s. If not, it is
        in units of the column's range and never levels off.
    """

    def __new__(
        cls,
        name: str,
        X: Any,
        Y: Any = None,
        m: int = 50,
        alpha: float = 0.95,
        beta: float = 2.0,
        *,
        prior: GibbsPrior = _DEFAULT_PRIOR,
        center: Any = None,
        scale: Any = None,
        learn_scale: bool = True,
        split_rules: Sequence[str | None] | Mapping[Any, str] | None = None,
        split_prior: Any = None,
        groups: Any = None,
        shape: Any = None,
        size: Any = None,
        dims: str | Sequence[str] | None = None,
        max_splits: int | None = None,
        reflect: bool = True,
        robust: bool = True,
    ) -> Any:
        _check_flags(reflect=reflect, robust=robust)
        return _add_ensemble(
            hinges(reflect, robust), name, X, Y, m, alpha, beta, prior, center, scale, learn_scale,
            split_rules, split_prior, groups, shape, size, dims, max_splits,
        )  # fmt: skip


def _add_ensemble(
    kind: LearnerKind,
    name: str,
    X: Any,
    Y: Any,
    m: int,
    alpha: float,
    beta: float,
    prior: GibbsPrior,
    center: Any,
    scale: Any,
    learn_scale: bool,
    split_rules: Any,
    split_prior: Any,
    groups: Any,
    shape: Any,
    size: Any,
    dims: str | Sequence[str] | None,
    max_splits: int | None,
) -> Variable:
    """Check every argument, and only then add the variables to the model."""
    model = pm.modelcontext(None)
    _check_name(model, name)
    _check_prior(prior)
    _check_flags(learn_scale=learn_scale)
    m = checks.check_integer("m", m, 1, checks.MAX_LEARNERS)
    rho = _read_branching(alpha, beta, kind)
    dims = (dims,) if isinstance(dims, str) else None if dims is None else tuple(dims)
    if isinstance(X, XTensorVariable):
        X, dims = _rows_first(X, dims)
    values = covariates_of(X, model)
    table = read_table(values)
    if size is not None:
        shape = _shape_of_size(size, shape, len(table))
    outputs = _read_outputs(model, shape, dims, len(table))
    k = 1 if outputs is None else len(outputs)
    if Y is not None:
        Y = read_response(data_value(Y, "Y") if isinstance(Y, Variable) else Y, X, len(table), k)
    center, scale = center_and_scale(Y, center, scale, k)
    if max_splits is None:
        max_splits = default_max_splits(learner_size_pmf(rho, kind.chains), m, len(table))
    max_splits = checks.check_integer("max_splits", max_splits, 1, checks.MAX_TOTAL_SPLITS)

    encoding = learn_encoding(table, split_rules)
    matrix, features = encoding.encode(table), read_groups(groups, encoding)
    weights = read_weights(split_prior, encoding, features)
    check_pmf_length(prior, len(features.names))
    codes = encoding.codes(matrix)
    candidates = find_candidates(codes, encoding, features, weights, kind.rule)
    log_size_pmf(prior, max(candidates.n_variables, 1))
    if candidates.n_variables == 0:
        rho = split_probabilities(0.0, 0.0)
    schema = Schema(encoding, features, prior, candidates.n_variables, outputs)
    ensemble = Ensemble(
        model.name_for(name),
        kind,
        schema,
        candidates,
        m,
        rho,
        center,
        scale,
        learn_scale,
        max_splits,
        zlib.crc32(codes.data),
    )
    if isinstance(X, XTensorVariable) and len(dims or ()) != 1 + (outputs is not None):
        raise ValueError("With an X from `pymc.dims`, give the outputs' dimension in `dims`.")
    for response in () if Y is None else Y:
        warn_of_leaks(codes, response, encoding.names, candidates)
    return _register(
        model, name, ensemble, X, matrix, dims, is_labelled(values) or has_names(table)
    )


def _rows_first(X: XTensorVariable, dims: Any) -> tuple[XTensorVariable, tuple[str, ...]]:
    """Return X with its rows first, and the dims of f. The rows are the last of those."""
    dims = dims or X.type.dims[:1]
    if not dims or dims[-1] not in X.type.dims:
        raise ValueError(f"The last of `dims` must name the rows of X, which has {X.type.dims}.")
    return X if X.type.dims[0] == dims[-1] else X.transpose(dims[-1], ...), dims


def _shape_of_size(size: Any, shape: Any, n_rows: int) -> tuple[Any, ...]:
    """Read `size` as PyMC does: the shape without its last axis, the rows."""
    sizes = tuple(size) if isinstance(size, Sequence | np.ndarray) else (size,)
    if shape is not None or len(sizes) > 1:
        raise ValueError("`size` is the number of outputs alone, and stands in for `shape`.")
    return *(checks.check_integer("size", k, 1, checks.MAX_OUTPUTS) for k in sizes), n_rows


def _check_name(model: pm.Model, name: str) -> None:
    if not isinstance(name, str):
        raise TypeError(f"`name` must be a string, not {type(name).__name__}.")
    for suffix in ("", "_forest", "_size", "_scale", "_X", "_key", "_schema"):
        if model.name_for(name + suffix) in model.named_vars:
            raise ValueError(f"{name!r} needs the name {name + suffix!r}, which already exists.")


def _check_prior(prior: GibbsPrior) -> None:
    if not isinstance(prior, GibbsPrior):
        raise TypeError(f"`prior` must be a GibbsPrior, such as GibbsPrior.dart(), not {prior!r}.")


def _check_flags(**flags: bool) -> None:
    for name, flag in flags.items():
        if flag not in (True, False):
            raise ValueError(f"`{name}` must be True or False, not {flag!r}.")


def _read_branching(alpha: float, beta: float, kind: LearnerKind) -> Vector:
    alpha = checks.check_real("alpha", alpha, lambda a: 0 < a < 1, "between 0 and 1")
    beta = checks.check_real("beta", beta, lambda b: 0 <= b < math.inf, "that is not negative")
    rho = split_probabilities(alpha, beta)
    if learner_size_pmf(rho, kind.chains).sum() < 0.99:
        raise ValueError(
            f"With `alpha={alpha}` and `beta={beta}`, learners often outgrow the limit of "
            f"{MAX_SPLITS} splits ({2 * MAX_SPLITS + 1} nodes). Raise `beta` or lower `alpha`."
        )
    return np.asarray(rho)


def _read_outputs(
    model: pm.Model, shape: Any, dims: tuple[str, ...] | None, n_rows: int
) -> list[Label] | None:
    """Return the labels of the outputs, or None if f is a vector."""
    claims = {}
    if shape is not None:
        if isinstance(shape, Variable):
            shape = data_value(shape, "`shape`").tolist()
        claims["shape"] = list(shape) if isinstance(shape, Sequence | np.ndarray) else [shape]
    if dims is not None:
        claims["dims"] = [model.dim_lengths.get(dim) for dim in dims]
    counts = set()
    for argument, sizes in claims.items():
        sizes = [data_value(n, argument).item() if isinstance(n, Variable) else n for n in sizes]
        if len(sizes) not in (1, 2) or sizes[-1] not in (n_rows, None):
            raise ValueError(
                f"`{argument}` gives the shape {tuple(sizes)}, but X has {n_rows} rows. "
                f"It must be ({n_rows},) or (outputs, {n_rows})."
            )
        counts.add(sizes[0] if len(sizes) == 2 else "vector")
    if len(counts - {None}) > 1 or counts in ({None}, {None, "vector"}):
        raise ValueError("`shape` and `dims` must agree, and one must give the number of outputs.")
    if counts <= {"vector"}:
        return None
    k = checks.check_integer("shape[0]", (counts - {None}).pop(), 1, checks.MAX_OUTPUTS)
    labels = model.coords.get(dims[0]) if dims else None
    return [as_label(label) for label in (range(k) if labels is None else labels)]


def _register(
    model: pm.Model,
    name: str,
    ensemble: Ensemble,
    X: Any,
    matrix: Vector,
    dims: Any,
    labelled: bool,
) -> Variable:
    k, schema = len(ensemble.center), ensemble.schema
    for dim, length in zip((dims or ())[::-1], (len(matrix), k), strict=False):
        if dim not in model.dim_lengths:
            model.add_coord(dim, length=length)
    if not isinstance(X, Variable):
        if dims:
            model.add_coord(f"{ensemble.name}_column", length=matrix.shape[1])
        X = add_data(model, f"{name}_X", matrix, dims and (dims[-1], f"{ensemble.name}_column"))
    has_dims = isinstance(X, XTensorVariable)
    X = pt.as_tensor(X, allow_xtensor_conversion=True)
    data_name = strip_views(X).name
    X = X[:, None] if X.ndim == 1 else X
    key = add_data(model, f"{name}_key", data_key(schema.encoding, matrix))
    schema_bytes = add_data(model, f"{name}_schema", schema.to_bytes())
    forest = model.register_rv(
        ForestRV.rv_op(ensemble),
        f"{name}_forest",
        default_transform=WithCachedFit(k, X),
    )
    fit = Predict(k, data_name, labelled)(
        forest, X, pt.as_tensor(schema.encoding.codebook), key, schema_bytes
    )
    fit = fit[0] if schema.outputs is None else fit
    f = pm.Deterministic(name, as_xtensor(fit, dims) if has_dims else fit, dims=dims)
    f.owner.op = EnsembleView()
    header = ReadHeader(k)(forest)
    pm.Deterministic(f"{name}_size", header[stored.N_USED].astype("int64"))
    if ensemble.learn_scale:
        first = stored.N_LEADING + k
        if schema.outputs is None:
            pm.Deterministic(f"{name}_scale", header[first])
        else:
            pm.Deterministic(f"{name}_scale", header[first : first + k], dims=dims and dims[:1])
    return f
