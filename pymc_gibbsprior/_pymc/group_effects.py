"""The estimators' group effects: their variables, and their update in an ensemble's step."""

from typing import Any, Self

import numpy as np
import pymc as pm
from numpy.random import Generator
from pytensor.graph import ancestors

from .._kernels.arrays import Floats
from .._mcmc.chain import Chain
from .._mcmc.density import Point
from .._mcmc.group_effects import SD_DOF, draw_group_effects
from .._mcmc.group_layout import Layout, Rivals
from .likelihood.conditional import Conditional


def add_group_effects(f: Any, layout: Layout, dims: tuple[str, ...]) -> Any:
    """Return an ensemble's f plus the effects. The likelihood must take f in that sum alone."""
    data = Layout(*(pm.Data(f"{f.name}_group_{part}", x) for part, x in layout._asdict().items()))
    sd = pm.HalfStudentT("group_sd", nu=SD_DOF, sigma=data.scales, dims="grouping")
    score = pm.Normal("group_score", dims=(*dims, "group"))
    owner = np.repeat(np.arange(len(layout.sizes)), layout.sizes)
    for i in np.flatnonzero(layout.is_centred):
        score = score - (owner == i) * score[..., owner == i].mean(axis=-1, keepdims=True)
    effect = pm.Deterministic("group_effect", sd[owner] * score, dims=(*dims, "group"))
    return f + (effect[..., data.places] * data.values).sum(axis=-1)


def multiply(f: Any, multipliers: Floats) -> Any:
    """Return another ensemble's f times a number for each row, as a further term of that sum."""
    return pm.Data(f"{f.name}_multiplier", multipliers) * f


class JointGroupEffects:
    """The update of those effects together with an f. NUTS samples them as well."""

    def __init__(self, conditional: Conditional, layout: Layout) -> None:
        self._conditional, self._sizes, self._terms = conditional, layout.sizes, layout.terms()

    @classmethod
    def all_of(cls, conditional: Conditional) -> list[Self]:
        """Return one if f is in that sum, and the model has gained no other term in its parts."""
        model = conditional.model
        own = {v for v in model.value_vars if v.name in ("group_sd_log__", "group_score")}
        priors = [term for term in conditional.other_terms if own & set(ancestors([term]))]
        if not len(own) == len(priors) == 2 or len(conditional.terms) > 1:
            return []
        data = {
            v.name: v.get_value(borrow=True) for v in model.data_vars if hasattr(v, "get_value")
        }
        layout = Layout.find(data, conditional.ensemble.name)
        return [cls(conditional, layout)] if layout else []

    def rivals(self, point: Point) -> Rivals:
        """Return the effects' terms, at a point's sds."""
        return Rivals(self._terms, np.exp(point["group_sd_log__"], dtype=float))

    def __call__(self, chain: Chain, point: dict[str, Any], rng: Generator) -> None:
        """Move the chain, and the scores and the sds in the point, unless f has several outputs."""
        if len(chain.fit) > 1:
            return
        conditional, scores = self._conditional, point["group_score"]
        sds = self.rivals(point).sds
        effects, density = sds.repeat(self._sizes) * scores, conditional.given(point)
        draw_group_effects(chain, density, conditional.is_quadratic, self._terms, effects, sds, rng)
        point["group_sd_log__"] = np.log(sds).astype(scores.dtype)
        point["group_score"] = (effects / sds.repeat(self._sizes)).astype(scores.dtype)
