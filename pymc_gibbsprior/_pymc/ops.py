"""PyTensor Ops that read a stored forest, and the rewrite that spares NUTS from evaluating it."""

import functools
import math
from pathlib import Path
from typing import Any, NoReturn, Self

import numba
import pytensor.tensor as pt
from pytensor.compile import optdb
from pytensor.compile.ops import TypeCastingOp, ViewOp
from pytensor.gradient import DisconnectedType
from pytensor.graph import Apply, FunctionGraph, Op, Variable, node_rewriter
from pytensor.graph.rewriting.basic import dfs_rewriter

from .._data.encoding import recode
from .._data.imputation import Quantiles, impute_for_draw
from .._kernels.arrays import Codes, Fit, Floats, Integers
from .._kernels.compiler.cache import SOURCE_DIGEST, code_digest
from .._kernels.stored.products import predict
from .._kernels.stored.vector import StoredVector, leading_fields, read_forest
from .._validation import warn
from .private_api import register_numba

# PyTensor caches compiled graphs under this number, so none outlives a change to these Ops.
_CACHE_VERSION = int(SOURCE_DIGEST + code_digest([Path(__file__).read_text("utf-8")]), 16)


class FlatOp(Op):  # type: ignore[misc]
    """An Op computed by the same function on every backend. By default it has no gradient."""

    cache_version: int | None = _CACHE_VERSION

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        op_class: type = cls
        _register(op_class)  # here, so that it is also done for an Op that is unpickled
        op: Self = super().__new__(cls)
        return op

    def function(self) -> Any:
        """Return the computation, as a function that Numba can compile."""
        raise NotImplementedError

    def perform(self, node: Apply, inputs: list[Any], outputs: list[Any]) -> None:
        outputs[0][0] = self.function()(*inputs)

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[False] for _ in node.inputs]

    def pullback(self, inputs: list[Any], outputs: Any, cotangents: Any) -> list[Variable]:
        return [DisconnectedType()() for _ in inputs]


@functools.cache
def _register(op_class: type[FlatOp]) -> None:
    register_numba(op_class, op_class.function, op_class.cache_version)


def split_value(value: Floats) -> tuple[StoredVector, Floats]:
    """Return views of the sampler's value: [a length | the forest | f on the rows, or NaN]."""
    return value[1 : 1 + int(value[0])], value[1 + int(value[0]) :]


class DropCache(FlatOp):
    """Take the stored forest out of the sampler's value, as `split_value` does."""

    __props__ = ()

    def make_node(self, value: Variable) -> Apply:
        return Apply(self, [pt.as_tensor(value)], [pt.dvector()])

    def function(self) -> Any:
        def drop_cache(value: Floats) -> StoredVector:
            return value[1 : 1 + int(value[0])].copy()

        return drop_cache


class ReadHeader(FlatOp):
    """Return the first numbers of a stored forest."""

    __props__ = ("count",)

    def __init__(self, count: int) -> None:
        self.count = count

    def make_node(self, forest: Variable) -> Apply:
        return Apply(self, [forest], [pt.dvector()])

    def function(self) -> Any:
        count = self.count

        def read_header(forest: StoredVector) -> Floats:
            return leading_fields(forest, count)

        return read_header


def _checked_predict(
    vector: StoredVector,
    X: Codes,
    codebook: Floats,
    key: Integers,
    quantiles: Quantiles,
    n_outputs: int,
    labelled: bool,
) -> Fit:
    forest = read_forest(vector)
    names_checksum, levels_checksum, _ = key
    fitted_names = forest.header.names_checksum
    if forest.header.levels_checksum != levels_checksum or (
        fitted_names and names_checksum and fitted_names != names_checksum
    ):
        raise ValueError(
            "The forest was fitted to other column names or levels than this model has. "
            "Build the model from the training table, then call set_covariates."
        )
    if len(forest.constant) != n_outputs:
        raise ValueError(
            "The forest was fitted with another number of outputs than this model has."
        )
    if labelled and fitted_names != names_checksum:
        warn(
            "The forest was not fitted under this model's column names, so the columns are matched "
            "by position. Build the model from the training table, then call set_covariates."
        )
    codes = recode(X, codebook)
    is_whole = codes.shape[1] == len(quantiles)  # or else `predict` refuses it
    return predict(forest, impute_for_draw(codes, quantiles, forest) if is_whole else codes)


class Predict(FlatOp):
    """Evaluate a stored forest on a matrix, giving (outputs, rows).

    The inputs are the forest, X, the codebook, the key and the columns' quantiles. The key holds
    checksums of the names, the levels and the data. Further inputs are not read: they are there to
    stay in a model that is pruned.

    If `cached`, the first input is the sampler's value, and its copy of f is used if it
    has one. `data_name` names the data that this copy belongs to. `labelled` says whether the
    model's X came with labels on its columns.
    """

    __props__ = ("n_outputs", "data_name", "labelled", "cached")

    def __init__(
        self, n_outputs: int, data_name: str | None, labelled: bool, cached: bool = False
    ) -> None:
        self.n_outputs = n_outputs
        self.data_name = data_name
        self.labelled = labelled
        self.cached = cached

    def make_node(self, *inputs: Variable) -> Apply:
        output = pt.tensor(dtype="float64", shape=(self.n_outputs, None))
        return Apply(self, [pt.as_tensor(x) for x in inputs], [output])

    def infer_shape(self, node: Apply, shapes: list[Any]) -> list[Any]:
        return [(self.n_outputs, shapes[1][0])]

    def function(self) -> Any:
        k = self.n_outputs
        labelled = self.labelled
        cached = self.cached

        def evaluate(
            value: Floats,
            X: Codes,
            codebook: Floats,
            key: Integers,
            quantiles: Quantiles,
            *kept: Any,
        ) -> Fit:
            start, stop = (1, 1 + int(value[0])) if cached else (0, len(value))
            if cached and len(value) == stop + k * len(X) and not math.isnan(value[-1]):
                return value[stop:].copy().reshape((k, len(X)))
            forest = value[start:stop]
            # Linking the kernels into each model's graphs would add seconds to every compilation.
            with numba.objmode(f="float64[:, ::1]"):
                f = _checked_predict(forest, X, codebook, key, quantiles, k, labelled)
            return f

        return evaluate


class EnsembleView(ViewOp):  # type: ignore[misc]
    """The Op of f itself, where pymc-bart's functions look for trees."""

    @property
    def all_trees(self) -> NoReturn:
        """Point to the bridge."""
        raise AttributeError(
            "pymc-bart's functions cannot read this variable, whose trees are in the trace. Pass "
            "them what `pymc_gibbsprior.to_pymc_bart(idata, X)` returns, or use our own plots."
        )


def strip_views(variable: Variable) -> Variable:
    """Return what a chain of views, such as Deterministics and changes of dims, stands for."""
    while variable.owner is not None and isinstance(variable.owner.op, TypeCastingOp):
        variable = variable.owner.inputs[0]
    return variable


def is_on_training_rows(node: Apply) -> bool:
    """Say whether a Predict node reads the data container that its variable was created with."""
    X = strip_views(node.inputs[1])
    return X.owner is None and X.name is not None and X.name == node.op.data_name


@node_rewriter([Predict])  # type: ignore[untyped-decorator]
def _use_cached_fit(fgraph: FunctionGraph, node: Apply) -> list[Variable] | None:
    source = strip_views(node.inputs[0]).owner
    if source is None or not isinstance(source.op, DropCache) or not is_on_training_rows(node):
        return None
    cached = Predict(node.op.n_outputs, None, node.op.labelled, cached=True)
    return [cached(source.inputs[0], *node.inputs[1:5])]


optdb.register(
    "gibbsprior_cached_fit", dfs_rewriter(_use_cached_fit), "fast_run", "fast_compile", position=-1
)
