"""From the arguments of `GibbsBART` and `GibbsMARS` to an ensemble, with every check."""

import math
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import pymc as pm
from pytensor.graph import Variable
from pytensor.xtensor.type import XTensorVariable

from .. import _validation as checks
from .._data.columns import Rows
from .._data.copies import warn_of_copies
from .._data.encoding import Matrix, learn_encoding
from .._data.features import read_groups, read_included, read_monotone, read_weights
from .._data.grid import find_candidates
from .._data.leaks import refuse_totals, warn_of_leaks
from .._data.partners import column_marks
from .._data.response import of_classes, read_given, read_response
from .._data.schema import Schema
from .._data.tables import Label, as_label
from .._ensemble.branching import USUAL_LEARNERS, Branching
from .._ensemble.learners import WeakLearner
from .._ensemble.prior import Ensemble
from .._kernels.structure.forest import MAX_SPLITS
from .._mcmc.sizing import trees_by_pilot
from .._prior import GibbsPrior, check_pmf_length, log_size_pmf
from .likelihood.graph import data_value


@dataclass
class Arguments:
    """The arguments that every ensemble takes, as the user gave them."""

    name: str
    X: Any
    Y: Any
    m: int | None
    alpha: float
    beta: float | None
    prior: GibbsPrior
    center: Any
    scale: Any
    learn_scale: bool
    split_rules: Any
    split_prior: Any
    groups: Any
    shape: Any
    size: Any
    dims: Any
    max_splits: int | None
    include: Any
    monotone: Any

    @classmethod
    def among(cls, values: Mapping[str, Any]) -> Self:
        """Pick them out by name. `dims` becomes a tuple, and the rows of X its first axis."""
        given = cls(**{field.name: values[field.name] for field in fields(cls)})
        if given.dims is not None:
            given.dims = (given.dims,) if isinstance(given.dims, str) else tuple(given.dims)
        if isinstance(given.X, XTensorVariable):
            given.X, given.dims = _rows_first(given.X, given.dims)
        return given


def build_ensemble(
    learner: WeakLearner, given: Arguments, table: pd.DataFrame, model: pm.Model
) -> tuple[Ensemble, Matrix]:
    """Return the prior that the arguments describe, and X as numbers. The model is unchanged."""
    _check_name(model, given.name, learner)
    checks.check_flags(learn_scale=given.learn_scale)
    _check_prior(given.prior, given.learn_scale)
    n_rows = len(table)
    m = USUAL_LEARNERS if given.m is None else given.m
    m = checks.check_integer("m", m, 1, checks.MAX_LEARNERS)
    branching = _read_branching(given, m, learner)
    shape = given.shape if given.size is None else _shape_of_size(given.size, given.shape, n_rows)
    outputs = _read_outputs(model, shape, given.dims, n_rows)
    if isinstance(given.X, XTensorVariable) and len(given.dims) != 1 + (outputs is not None):
        raise ValueError("With an X from `pymc.dims`, give the outputs' dimension in `dims`.")
    n_outputs = 1 if outputs is None else len(outputs)
    Y = data_value(given.Y, "Y") if isinstance(given.Y, Variable) else given.Y
    if Y is not None:
        Y = read_response(Y, Rows.of(given.X, table), n_outputs)
    sizes = read_given(Y, given.center, given.scale, n_outputs)
    center, settled = sizes.complete(sizes.from_Y, given.learn_scale, given.prior.p_empty)
    max_splits = branching.room(m, n_rows) if given.max_splits is None else given.max_splits
    max_splits = checks.check_integer("max_splits", max_splits, 1, checks.MAX_TOTAL_SPLITS)

    encoding = learn_encoding(table, given.split_rules)
    matrix = encoding.encode(table)
    features = read_groups(given.groups, encoding)
    weights = read_weights(given.split_prior, encoding, features)
    monotone = read_monotone(given.monotone, encoding, features)
    if monotone.any() and not learner.rule.p_twin:
        raise ValueError("`monotone` needs factors that fall too. Leave out `reflect=False`.")
    codes = encoding.codes(matrix)
    refuse_totals(codes, encoding, Y, table.index)
    candidates = find_candidates(codes, encoding, features, weights, learner.rule)
    is_usable = candidates.grid.columns["variable"] >= 0
    included = read_included(given.include, encoding, features, is_usable)
    check_pmf_length(given.prior, len(features.names), len(included))
    log_size_pmf(given.prior, max(candidates.n_variables, 1), len(included))  # may have no mass
    for response in () if Y is None else Y:
        warn_of_leaks(codes, response, encoding.names, candidates)
    ensemble = Ensemble(
        name=model.name_for(given.name),
        learner=learner,
        schema=Schema(encoding, features, given.prior, candidates.n_variables, outputs, included),
        candidates=candidates,
        monotone=monotone,
        m=m,
        branching=branching if candidates.n_variables else Branching.of(0.0, 0.0, m, False),
        given=sizes,
        center=center,
        settled=settled,
        learn_scale=given.learn_scale,
        max_splits=max_splits,
        data_checksum=zlib.crc32(codes.data),
        n_rows=n_rows,
        column_marks=np.where(is_usable, column_marks(codes), np.nan),
    )
    warn_of_copies(codes, ensemble.schema, is_usable)
    is_to_size = given.m is None and of_classes() not in sizes.from_Y
    if is_to_size and Y is not None and (more := trees_by_pilot(ensemble, codes, Y)) > m:
        branching = _read_branching(given, more, learner)
        max_splits = given.max_splits or branching.room(more, n_rows)
        ensemble = replace(ensemble, m=more, branching=branching, max_splits=max_splits)
    return ensemble, matrix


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


def _check_name(model: pm.Model, name: str, learner: WeakLearner) -> None:
    if not isinstance(name, str):
        raise TypeError(f"`name` must be a string, not {type(name).__name__}.")
    suffixes = ["", "_forest", "_size", "_scale", "_X", "_key", "_schema", "_prior_inclusion"]
    for suffix in [*suffixes, "_quantiles", "_weights"] + ["_kinds"] * bool(learner.kinds):
        if model.name_for(name + suffix) in model.named_vars:
            raise ValueError(f"{name!r} needs the name {name + suffix!r}, which already exists.")


def _check_prior(prior: GibbsPrior, learn_scale: bool) -> None:
    if not isinstance(prior, GibbsPrior):
        raise TypeError(f"`prior` must be a GibbsPrior, such as GibbsPrior.dart(), not {prior!r}.")
    if prior.p_empty and not learn_scale:
        checks.warn(
            "A chain passes between an effect and none when s is small, which a fixed s never "
            "is. With `learn_scale=False` the probability of no effect may come out far too low."
        )


def _read_branching(given: Arguments, m: int, learner: WeakLearner) -> Branching:
    alpha = checks.check_real("alpha", given.alpha, lambda a: 0 < a < 1, "between 0 and 1")
    if (beta := given.beta) is not None:
        beta = checks.check_real("beta", beta, lambda b: 0 <= b < math.inf, "that is not negative")
    branching = Branching.of(alpha, beta, m, learner.right_side_void)
    if branching.size_pmfs[0].sum() < 0.99:
        raise ValueError(
            f"With `alpha={alpha}` and `beta={beta}`, learners often outgrow the limit of "
            f"{MAX_SPLITS} splits ({2 * MAX_SPLITS + 1} nodes). Raise `beta` or lower `alpha`."
        )
    return branching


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
