"""What to tell a user whose likelihood is wrong about the noise, by the kind that it is."""

from collections.abc import Iterable

import numpy as np
import pymc as pm
from pymc.distributions.custom import CustomDistRV, CustomSymbolicDistRV
from pytensor.compile.builders import OpFromGraph
from pytensor.graph import Constant, Variable, ancestors

from ..._data.tables import Label
from ..._kernels.arrays import Codes, Integers
from ..._mcmc.misfit import EVERYWHERE, WITH_F, Finding
from ..transformed_rv import parameters_of
from .observations import rows_behind

# A trace records the kinds of a likelihood as a sum of these bits, so each must keep its value.
WEIGHTED, POISSON, BINOMIAL, QUANTILE, TRANSFORMED, COUNTS = (2**bit for bit in range(6))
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
_REMEDIES = {
    WEIGHTED: "If its weights w are not counts of cases, replace them by "
    "w * w.sum() / (w**2).sum(), or give an estimator weights_are='relative'.",
    POISSON: "For overdispersed counts, write pm.NegativeBinomial in place of pm.Poisson, or give "
    "GibbsRegressor family='negative_binomial'.",
    BINOMIAL: "For overdispersed successes, write pm.BetaBinomial in place of pm.Binomial.",
    QUANTILE: "For a quantile q, do not learn the scale. Set b = density / sqrt(q * (1 - q)), with "
    "the density of y at the quantile, as under 'A quantile' in the manual's worked models.",
    COUNTS: "Look for rows that are repeated or clustered, and give the clusters group effects.",
}
_TRANSFORM = (
    "For a skewed response, write pgp.TransformedNormal in place of your distribution, as "
    "GibbsRegressor's family='auto' does, or take the log of y."
)
_VARY = (
    "Let sigma vary, as under 'A varying sigma' in the manual's worked models, or give "
    "GibbsRegressor family='heteroscedastic'."
)
_WIDEN = "If sigma is fixed, give it a prior. If there are outliers, write pm.StudentT."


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


def noise_message(name: str, finding: Finding, kinds: int, columns: list[Label]) -> str:
    """Say how the noise differs from what the likelihood assumes, and what to write."""
    where, higher, lower = finding
    if where == EVERYWHERE:
        fault = f"larger than the likelihood of {name!r} assumes"
    else:
        cause = "the prediction" if where == WITH_F else f"the column {columns[where]!r}"
        fault = (
            f"less even than the likelihood of {name!r} assumes. Depending on {cause}, its "
            f"variance goes from {lower:.2g} to {higher:.1f} times the assumed one"
        )
    remedies = [text for kind, text in _REMEDIES.items() if kinds & kind]
    if not kinds & ~(WEIGHTED | TRANSFORMED):
        is_skewed = where == WITH_F and not kinds & TRANSFORMED
        general = _TRANSFORM if is_skewed else _WIDEN if where == EVERYWHERE else _VARY
        remedies.append(general)
    return (
        f"The noise is {fault}. So useless columns may be selected, and intervals may be too "
        f"narrow. {' '.join(remedies)}"
    )


def monotone_message(name: str, column: Label) -> str:
    """Say that an effect goes against its constraint."""
    return (
        f"The data contradict `monotone` for {column!r}: over some or all of its range, its effect "
        f"on {name!r} goes the other way. There it is fitted as flat, so it may not be selected. "
        f"Check the sign, or leave {column!r} out of `monotone`."
    )
