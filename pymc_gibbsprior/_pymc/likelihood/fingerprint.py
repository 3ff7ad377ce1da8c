"""One number that stands for a posterior: its data, its priors and its likelihood.

Every draw holds it. So one comparison shows whether draws may be joined, extended or
cross-validated with a model, whatever it is that differs.
"""

import zlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from pytensor.graph import Variable, ancestors
from pytensor.tensor.random.type import RandomType

from ..._ensemble.prior import Ensemble
from ..._kernels.stored.records import MIXED_PRODUCTS
from .description import Likelihood
from .graph import EvaluationError, evaluator, operand_ancestors, uneven

_DIGITS = 6  # of a term that count, so that machines which round differently still agree
_LEAST_DATA = 8  # entries. A smaller array may be a detail of how PyMC writes a density


def with_fingerprint(
    ensembles: Mapping[str, Ensemble], likelihood: Likelihood
) -> dict[str, Ensemble]:
    """Return all the model's ensembles, marked with the fingerprint of the model that has them."""
    parts = [
        *(_of_prior(ensemble, likelihood) for _, ensemble in sorted(ensembles.items())),
        *sorted(_of_terms(ensembles, likelihood)),
    ]
    fingerprint = 1 + zlib.crc32(repr(parts).encode())
    return {
        name: replace(each, settled=each.settled._replace(fingerprint=fingerprint))
        for name, each in ensembles.items()
    }


def _rounded(*values: Any) -> list[str]:
    return [f"{x:.{_DIGITS}g}" for x in np.hstack(values).tolist()]


def _of_prior(ensemble: Ensemble, likelihood: Likelihood) -> tuple[Any, ...]:
    weights = () if ensemble.candidates.weights is None else ensemble.candidates.weights
    gates = ensemble.learner.gates if ensemble.learner.code == MIXED_PRODUCTS else ()
    return (
        ensemble.name,
        ensemble.schema.checksum,
        ensemble.data_checksum,
        zlib.crc32(likelihood.uses[ensemble.name].codes.data),
        (ensemble.learner.code, ensemble.learner.rule.gate, ensemble.learner.rule.p_twin),
        (ensemble.m, ensemble.max_splits, bool(ensemble.learn_scale)),
        ensemble.candidates.allowed.tolist(),
        [x is None or _rounded(x) for x in (ensemble.given.center, ensemble.given.scale)],
        _rounded(ensemble.branching.rho[:, :2].ravel(), *ensemble.settled[:3], weights),
        *gates,
        *[(j, int(sign)) for j, sign in enumerate(ensemble.monotone) if sign],
    )


def _of_terms(
    ensembles: Mapping[str, Ensemble], likelihood: Likelihood
) -> Iterator[tuple[str, list[int], list[str]]]:
    """Yield each term's name, checksums of the arrays in it, and its size at a fixed point."""
    point = {}
    for value in likelihood.model.value_vars:
        initial = likelihood.start[value.name]
        is_real = initial.dtype.kind == "f"  # then it does not depend on an `initval`
        point[value] = np.asarray(0.5 * uneven(initial.shape), value.dtype) if is_real else initial
    for name, ensemble in ensembles.items():
        pattern = uneven((len(ensemble.center), len(likelihood.uses[name].codes)))
        point[likelihood.uses[name].f] = (
            ensemble.center[:, None] + 0.5 * ensemble.scale[:, None] * pattern
        )
    for name, term in likelihood.terms.items():
        if any(isinstance(variable.type, RandomType) for variable in ancestors([term])):
            continue
        value_of = evaluator(point)
        leaves = [v for v in operand_ancestors([term]) if v.owner is None and v not in point]
        arrays = {_checksum(a) for a in map(value_of, leaves) if np.size(a) >= _LEAST_DATA}
        yield name, sorted(arrays), _rounded(_size(term, value_of))


def _checksum(array: Any) -> int:
    return zlib.crc32(np.ascontiguousarray(array, np.float64).data)


def _size(term: Variable, value_of: Any) -> float:
    try:
        values = np.abs(np.asarray(value_of(term), float))
    except EvaluationError:
        return 0.0
    with np.errstate(over="ignore"):
        return float(np.sum((2 + uneven(values.shape)) * values, where=np.isfinite(values)))
