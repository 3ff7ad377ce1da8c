"""The kind of a likelihood, which picks the advice if it is wrong about the noise."""

from collections.abc import Iterable

import numpy as np
import pymc as pm
from pymc.distributions.custom import CustomDistRV, CustomSymbolicDistRV
from pytensor.compile.builders import OpFromGraph
from pytensor.graph import Constant, Variable, ancestors

from ..._findings import BINOMIAL, COUNTS, POISSON, QUANTILE, TRANSFORMED, WEIGHTED
from ..._kernels.arrays import Codes, Integers
from ..transformed_rv import parameters_of
from .observations import rows_behind

_KIND_OF_OP = {
    "poisson": POISSON,
    "binomial": BINOMIAL,
    "asymmetriclaplace": QUANTILE,
    "transformed_normal": TRANSFORMED,
    "negative_binomial": COUNTS,
    "bernoulli": COUNTS,
    "categorical": COUNTS,
    "beta_binomial": COUNTS,
}


def kinds_of(model: pm.Model, terms: Iterable[str]) -> int:
    """Return those of the terms that depend on f. A density of the user's may hold weights."""
    kinds = 0
    for name in terms:
        variable, _ = rows_behind(model, name)
        if variable is None:
            kinds |= WEIGHTED * (model.named_vars[name] in model.potentials)
            continue
        own = parameters_of(variable)
        is_custom = isinstance(variable.owner.op, CustomDistRV | CustomSymbolicDistRV)
        has_weights = own and not (isinstance(own.weights, Constant) and own.weights.ndim == 0)
        kinds |= WEIGHTED * bool(is_custom or has_weights)
        kinds |= _kinds_in([variable], [rv for rv in model.basic_RVs if rv is not variable])
    return kinds


def _kinds_in(variables: list[Variable], blockers: list[Variable]) -> int:
    kinds = 0
    for op in (v.owner.op for v in ancestors(variables, blockers) if v.owner and v not in blockers):
        kinds |= _KIND_OF_OP.get(getattr(op, "name", None) or "", 0)
        if isinstance(op, OpFromGraph):
            kinds |= _kinds_in(op.inner_outputs, [])
    return kinds


def units_of(kinds: int, codes: Codes) -> Integers | None:
    """Return each row's first copy, if the rows may be cells of a table of cases.

    The scores of such cells cancel only in their sum over the values of y.
    """
    if not kinds & WEIGHTED:
        return None
    rows = np.ascontiguousarray(codes).view((np.void, codes.shape[1] * codes.itemsize)).ravel()
    _, firsts, places = np.unique(rows, return_index=True, return_inverse=True)
    return firsts[places]
