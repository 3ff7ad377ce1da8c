"""The ensemble as a free random variable, whose value is a stored vector."""

from typing import Any

import numba
import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable
from pymc.logprob.transforms import Transform
from pytensor.graph import Apply, Variable

from .._ensemble.prior import Ensemble, Vector
from .._ensemble.prior_draw import draw_stored
from .._interrupts import deferred_interrupts
from . import private_api
from .call_stack import refuse_other_methods, refuse_prior_as_posterior
from .ops import DropCache, FlatOp


class DrawForest(FlatOp):
    """Draw a stored vector from the prior, given a seed."""

    cache_version = None  # each one draws from its own prior

    def __init__(self, ensemble: Ensemble) -> None:
        self.ensemble = ensemble

    def make_node(self, seed: Variable) -> Apply:
        return Apply(self, [seed], [pt.dvector()])

    def infer_shape(self, node: Apply, shapes: Any) -> list[tuple[int]]:
        return [(self.ensemble.capacity,)]

    def function(self) -> Any:
        in_python = self.draw

        def draw(seed: Any) -> Vector:
            with numba.objmode(vector="float64[::1]"):
                vector = in_python(seed)
            return vector

        return draw

    def draw(self, seed: Any) -> Vector:
        """Draw, unless PyMC is about to pass the prior off as the posterior."""
        refuse_prior_as_posterior(f"{self.ensemble.name}_forest")
        with deferred_interrupts():
            return draw_stored(self.ensemble, np.random.default_rng(int(seed)))


class ForestRV(SymbolicRandomVariable):  # type: ignore[misc]
    """The prior on a stored vector. It has no parameters in the graph, X least of all."""

    name = "forest"
    extended_signature = "[rng]->[rng],(n)"
    _print_name = ("GibbsForest", "\\operatorname{GibbsForest}")

    @classmethod
    def rv_op(cls, ensemble: Ensemble) -> Variable:
        """Return a new variable with this prior."""
        rng = pt.random.shared_rng(seed=None)
        next_rng, seed = pt.random.integers(0, 2**63 - 1, rng=rng, return_next_rng=True)
        return cls(inputs=[rng], outputs=[next_rng, DrawForest(ensemble)(seed)])(rng)

    @property
    def ensemble(self) -> Ensemble:
        """The prior."""
        ensemble: Ensemble = self.inner_outputs[1].owner.op.ensemble
        return ensemble


def is_forest(variable: Variable) -> bool:
    """Say whether a variable is the forest of an ensemble."""
    return variable.owner is not None and isinstance(variable.owner.op, ForestRV)


def model_in_context() -> pm.Model | None:
    """Return the model whose graphs are being compiled, if there is one."""
    return pm.Model.get_context(error_if_none=False, allow_block_model_access=True)


def declared_ensembles(model: pm.Model | None) -> dict[str, Ensemble]:
    """Return a model's ensembles by name, as they were created."""
    variables = getattr(model, "free_RVs", ())
    ensembles = (rv.owner.op.ensemble for rv in variables if is_forest(rv))
    return {ensemble.name: ensemble for ensemble in ensembles}


def forest_values(variables: Any, model: pm.Model) -> list[Variable]:
    """Return the value variables of the forests that `variables` refer to, or of all."""
    forests = {rv.name: model.rvs_to_values[rv] for rv in model.free_RVs if is_forest(rv)}
    if variables is None:
        if not forests:
            raise ValueError("The model has no GibbsBART or GibbsMARS variable.")
        return list(forests.values())
    values = []
    for variable in variables if isinstance(variables, list | tuple) else [variables]:
        name = getattr(model.values_to_rvs.get(variable, variable), "name", None)
        if (value := forests.get(name, forests.get(f"{name}_forest"))) is None:
            raise ValueError(
                f"`vars` has {variable!r}, which is not a GibbsBART or GibbsMARS variable."
            )
        values.append(value)
    return values


@private_api.register_logp(ForestRV)  # type: ignore[untyped-decorator]
def _forest_logp(op: ForestRV, values: list[Variable], *inputs: Any, **kwargs: Any) -> Variable:
    # Only our step changes the forest, and it knows the prior. To all others that is a constant.
    refuse_other_methods(op.ensemble.name)
    return 0.0 * values[0][0]


class WithCachedFit(Transform):  # type: ignore[misc]
    """Give the sampler's value room for f on the training rows, which the step fills in.

    While that room holds NaN, or if a copy of the model has other rows, f is evaluated instead.
    """

    name = "cached"
    ndim_supp = 1

    def __init__(self, n_outputs: int, X: Variable) -> None:
        self.n_outputs = n_outputs
        self.X = X

    def forward(self, value: Variable, *inputs: Any) -> Variable:
        room = pt.full((self.n_outputs * self.X.shape[0],), np.nan, dtype="float64")
        return pt.concatenate([value.shape.astype("float64"), value, room])

    def backward(self, value: Variable, *inputs: Any) -> Variable:
        return DropCache()(value)

    def log_jac_det(self, value: Variable, *inputs: Any) -> Variable:
        # Zero, in a form that no rewrite drops: NUTS refuses a variable that its density lacks.
        return pt.minimum(value[0], 0.0)
