"""The estimators' group effects: their variables, and their update in an ensemble's step."""

from typing import Any, Self

import numpy as np
import pymc as pm
from numpy.random import Generator
from pytensor.graph import ancestors
from scipy import sparse

from .._kernels.arrays import Floats, Integers
from .._mcmc.chain import Chain
from .._mcmc.group_effects import SD_DOF, Term, draw_group_effects
from .forest_rv import declared_ensembles
from .likelihood.conditional import Conditional

_PARTS = ("places", "values", "sizes", "scales")
_LEAST_MULTIPLIER = 1e-8  # over the largest


def add_group_effects(
    f: Any, places: Integers, values: Floats, sizes: list[int], scales: Floats, dims: Any
) -> Any:
    """Return an ensemble's f plus the effects. The likelihood must take f in that sum alone.

    The terms lie along the dimension "grouping", and their effects end to end along "group", after
    `dims`. For each row and term, the effect at `places` is multiplied by `values`.
    """
    parts = zip(_PARTS, (places, values, np.array(sizes), scales), strict=True)
    data = {part: pm.Data(f"{f.name}_group_{part}", x) for part, x in parts}
    sd = pm.HalfStudentT("group_sd", nu=SD_DOF, sigma=data["scales"], dims="grouping")
    score = pm.Normal("group_score", dims=(*dims, "group"))
    owner = np.repeat(np.arange(len(sizes)), sizes)
    effect = pm.Deterministic("group_effect", sd[owner] * score, dims=(*dims, "group"))
    return f + (effect[..., data["places"]] * data["values"]).sum(axis=-1)


def multiply(f: Any, multipliers: Floats) -> Any:
    """Return another ensemble's f times a number for each row, as a further term of that sum."""
    return pm.Data(f"{f.name}_multiplier", multipliers) * f


class JointGroupEffects:
    """The update of those effects together with an f. NUTS samples them as well."""

    def __init__(self, conditional: Conditional, owner: str, multipliers: Any) -> None:
        self._conditional, model = conditional, conditional.model
        places, values, self._sizes, scales = (
            model[f"{owner}_group_{part}"].get_value() for part in _PARTS
        )
        self._terms, rows, ends = [], np.arange(len(places)), np.cumsum(self._sizes)
        for i, (start, end) in enumerate(zip(ends - self._sizes, ends, strict=True)):
            entries = (values[:, i].astype(float) / multipliers, (places[:, i] - start, rows))
            design = sparse.csr_array(entries, (end - start, len(rows)))
            self._terms.append(Term(design, design * design, slice(start, end), scales[i]))

    @classmethod
    def all_of(cls, conditional: Conditional) -> list[Self]:
        """Return one if f is in that sum with one output, and the model has gained no term."""
        model, name = conditional.model, conditional.ensemble.name
        owners = [x for x in declared_ensembles(model) if f"{x}_group_places" in model.named_vars]
        given = model.named_vars.get(f"{name}_multiplier")
        if not owners or (name != owners[0] and given is None) or len(conditional.zero) > 1:
            return []
        multipliers = np.ones(1) if given is None else given.get_value()
        own = {v for v in model.value_vars if v.name in ("group_sd_log__", "group_score")}
        priors = [term for term in conditional.other_terms if own & set(ancestors([term]))]
        is_as_built = len(own) == len(priors) == 2 and len(conditional.terms) == 1
        can_divide = np.abs(multipliers).min() > _LEAST_MULTIPLIER * np.abs(multipliers).max()
        return [cls(conditional, owners[0], multipliers)] if is_as_built and can_divide else []

    def __call__(self, chain: Chain, point: dict[str, Any], rng: Generator) -> None:
        """Move the chain, and the scores and the sds in the point."""
        conditional, scores = self._conditional, point["group_score"]
        sds = np.exp(point["group_sd_log__"], dtype=float)
        effects, density = sds.repeat(self._sizes) * scores, conditional.given(point)
        draw_group_effects(chain, density, conditional.is_quadratic, self._terms, effects, sds, rng)
        point["group_sd_log__"] = np.log(sds).astype(scores.dtype)
        point["group_score"] = (effects / sds.repeat(self._sizes)).astype(scores.dtype)
