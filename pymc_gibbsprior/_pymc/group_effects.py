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
from .likelihood.conditional import Conditional

_PARTS = ("places", "values", "sizes", "scales")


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


class JointGroupEffects:
    """The update of those effects together with f. NUTS samples them as well."""

    def __init__(self, conditional: Conditional) -> None:
        self._conditional, model = conditional, conditional.model
        places, values, self._sizes, scales = (
            model[f"{conditional.ensemble.name}_group_{part}"].get_value() for part in _PARTS
        )
        self._terms, rows, ends = [], np.arange(len(places)), np.cumsum(self._sizes)
        for i, (start, end) in enumerate(zip(ends - self._sizes, ends, strict=True)):
            entries = (values[:, i].astype(float), (places[:, i] - start, rows))
            design = sparse.csr_array(entries, (end - start, len(rows)))
            self._terms.append(Term(design, design * design, slice(start, end), scales[i]))

    @classmethod
    def all_of(cls, conditional: Conditional) -> list[Self]:
        """Return one if f has effects and one output, and the model has gained no term in them."""
        model = conditional.model
        if f"{conditional.ensemble.name}_group_places" not in model.named_vars:
            return []
        own = {v for v in model.value_vars if v.name in ("group_sd_log__", "group_score")}
        priors = [term for term in conditional.other_terms if own & set(ancestors([term]))]
        is_as_built = len(own) == len(priors) == 2 and len(conditional.terms) == 1
        return [cls(conditional)] if is_as_built and len(conditional.zero) == 1 else []

    def __call__(self, chain: Chain, point: dict[str, Any], rng: Generator) -> None:
        """Move the chain, and the scores and the sds in the point."""
        conditional, scores = self._conditional, point["group_score"]
        sds = np.exp(point["group_sd_log__"], dtype=float)
        effects, density = sds.repeat(self._sizes) * scores, conditional.given(point)
        draw_group_effects(chain, density, conditional.is_quadratic, self._terms, effects, sds, rng)
        point["group_sd_log__"] = np.log(sds).astype(scores.dtype)
        point["group_score"] = (effects / sds.repeat(self._sizes)).astype(scores.dtype)
