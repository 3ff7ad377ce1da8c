"""PyTensor Ops that read a stored forest, and the rewrite that spares NUTS from evaluating it."""

import math
from typing import Any

import numba
import pytensor.tensor as pt
from pytensor.compile import optdb
from pytensor.compile.ops import ViewOp
from pytensor.gradient import DisconnectedType
from pytensor.graph import Apply, FunctionGraph, Op, Variable, node_rewriter
from pytensor.graph.rewriting.basic import dfs_rewriter

from .._covariates.encoding import recode
from .._kernels import stored
from .._kernels.evaluate import predict
from .._kernels.jit import SOURCE_DIGEST, Array
from .private_api import jit_for_pytensor, register_numba

# PyTensor caches compiled graphs under this number. Raise the last term if an Op here changes.
_CACHE_VERSION = int(SOURCE_DIGEST, 16) + 1


class _FlatOp(Op):  # type: ignore[misc]
    """An Op through which no gradient flows, computed by the same function on every backend."""

    def function(self) -> Any:
        """Return the computation, as a function that Numba can compile."""
        raise NotImplementedError

    def perform(self, node: Apply, inputs: list[Any], outputs: list[Any]) -> None:
        outputs[0][0] = self.function()(*inputs)

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[False] for _ in node.inputs]

    def pullback(self, inputs: list[Any], outputs: Any, cotangents: Any) -> list[Variable]:
        return [DisconnectedType()() for _ in inputs]


@register_numba(_FlatOp)  # type: ignore[untyped-decorator]
def _compile(op: _FlatOp, **kwargs: Any) -> tuple[Any, int]:
    return jit_for_pytensor(op.function(), fastmath=False), _CACHE_VERSION


class DropCache(_FlatOp):
    """Take the stored forest out of the sampler's value.

    That value is [the forest's length | the forest | f on the training rows, or NaN].
    """

    __props__ = ()

    def make_node(self, value: Variable) -> Apply:
        return Apply(self, [pt.as_tensor(value)], [pt.dvector()])

    def function(self) -> Any:
        def drop_cache(value: Array) -> Array:
            return value[1 : 1 + int(value[0])].copy()

        return drop_cache


class ReadHeader(_FlatOp):
    """Return the payload of a stored forest, which starts with its header, centers and scales."""

    __props__ = ()

    def make_node(self, forest: Variable) -> Apply:
        return Apply(self, [forest], [pt.dvector()])

    def function(self) -> Any:
        def read_header(forest: Array) -> Array:
            return stored.unwrap(forest.copy())

        return read_header


def _checked_predict(forest: Array, X: Array, codebook: Array, key: Array) -> Array:
    payload = stored.unwrap(forest.copy())
    names = payload[stored.NAMES_CHECKSUM]
    if payload[stored.LEVELS_CHECKSUM] != key[1] or (names and key[0] and names != key[0]):
        raise ValueError(
            "The forest was fitted to other column names or levels than this model has. "
            "Build the model from the training table, then call set_covariates."
        )
    return predict(payload, recode(X, codebook))


class Predict(_FlatOp):
    """Evaluate a stored forest on a matrix, giving (outputs, rows).

    The inputs are the forest, X, the codebook, the key and the schema. The key holds checksums
    of the names, the levels and the data. PyMC compares float data approximately when it decides
    whether to recompute f, so the key is what tells it that timestamps have moved by an hour.
    The schema is not read: as an input, it stays in a model that is pruned.

    If `cached`, the first input is the sampler's value, and its copy of f is used if it
    has one. `data_name` names the data that this copy belongs to.
    """

    __props__ = ("n_outputs", "data_name", "cached")

    def __init__(self, n_outputs: int, data_name: str | None, cached: bool = False) -> None:
        self.n_outputs, self.data_name, self.cached = n_outputs, data_name, cached

    def make_node(self, *inputs: Variable) -> Apply:
        output = pt.tensor(dtype="float64", shape=(self.n_outputs, None))
        return Apply(self, [pt.as_tensor(x) for x in inputs], [output])

    def infer_shape(self, node: Apply, shapes: list[Any]) -> list[Any]:
        return [(self.n_outputs, shapes[1][0])]

    def function(self) -> Any:
        k, cached = self.n_outputs, self.cached

        def evaluate(value: Array, X: Array, codebook: Array, key: Array, *schema: Array) -> Array:
            start, stop = (1, 1 + int(value[0])) if cached else (0, len(value))
            if cached and len(value) == stop + k * len(X) and not math.isnan(value[-1]):
                return value[stop:].copy().reshape((k, len(X)))
            forest = value[start:stop]
            # Linking the kernels into each model's graphs would add seconds to every compilation.
            with numba.objmode(f="float64[:, ::1]"):
                f = _checked_predict(forest, X, codebook, key)
            return f

        return evaluate


def strip_views(variable: Variable) -> Variable:
    """Return what a chain of named views, such as Deterministics, stands for."""
    while variable.owner is not None and isinstance(variable.owner.op, ViewOp):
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
    cached = Predict(node.op.n_outputs, None, cached=True)
    _, X, codebook, key, _ = node.inputs
    return [cached(source.inputs[0], X, codebook, key)]


optdb.register(
    "gibbsprior_cached_fit", dfs_rewriter(_use_cached_fit), "fast_run", "fast_compile", position=-1
)
