"""Settling what the user left unset of each ensemble's prior, from the finished model.

A variable is created before its likelihood, so it cannot know the units of f. The step and the
prior predictive both call `settle`, and each draw records the result. docs/model.md has the rules.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.compile import optdb
from pytensor.graph import Apply, FunctionGraph, Variable, node_rewriter
from pytensor.graph.rewriting.basic import dfs_rewriter

from ..._data import response
from ..._data.leaks import warn_of_leaks
from ..._data.response import Default
from ..._ensemble.prior import Ensemble
from ..._kernels.arrays import Codes, Floats
from ..._kernels.stored.vector import Settled
from ..._mcmc.density import climb
from ..._validation import warn
from ..call_stack import model_being_started, refuse_other_methods
from ..forest_rv import ForestRV, declared_ensembles, model_in_context
from ..private_api import register_support_point
from .description import Likelihood, describe
from .graph import EvaluationError, evaluator, operand_ancestors
from .roles import Role, read_role

type Recorded = Mapping[str, tuple[Floats, Settled]]  # the center and the rest, by ensemble

_FAR = 4.0  # in scales: a multiplied f is centred on 0, unless the data put it further than this
_TOO_NARROW = 0.1  # of the standard error of a constant: a learned s that starts lower stays low
_LEAST_GAIN = 0.5  # in log-likelihood, for which a center moves, so that all zeros have an answer


class Settlement(NamedTuple):
    """An ensemble with its final prior, and what that was taken from."""

    ensemble: Ensemble
    defaults: list[Default]  # for each output
    roles: list[Role | None]

    def warn_of_misfits(self, codes: Codes) -> None:
        """Warn of a `scale` that the data cannot overcome, and of leaks that no Y has shown."""
        ensemble = self.ensemble
        for role, default, scale in zip(self.roles, self.defaults, ensemble.scale, strict=True):
            if role is None or role.link != "identity":
                continue
            error = default.scale / math.sqrt(np.count_nonzero(role.slopes))
            if scale < error * (_TOO_NARROW if ensemble.learn_scale else 1.0):
                warn(
                    f"The `scale` of {ensemble.name!r} is {scale:.3g}, but the response varies by "
                    f"about {default.scale:.3g} in the units of f. So f will be held almost "
                    "constant, whatever the data say. Leave `scale` out, or give it in those units."
                )
            if not ensemble.given.has_Y and len(role.response) == len(codes):
                names = ensemble.schema.encoding.names
                warn_of_leaks(codes, role.response, names, ensemble.candidates)


def settle(likelihood: Likelihood) -> dict[str, Settlement]:
    """Return each ensemble's prior, by name."""
    uses = likelihood.uses
    declared = {name: use.ensemble for name, use in uses.items()}
    point = {value: likelihood.start[value.name] for value in likelihood.model.value_vars}
    defaults = {name: list(each.given.from_Y) for name, each in declared.items()}
    for name, ensemble in declared.items():
        centers = 0 * ensemble.center if ensemble.given.center is None else ensemble.center
        point[uses[name].f] = np.repeat(centers[:, None], len(uses[name].codes), axis=1)
    as_given = likelihood.without_transformations().through_latent_variables()
    tied = as_given.spread_beyond_bounds()
    roles = {
        (name, output): read_role(tied, point, name, output)
        for name in declared
        for output in range(len(defaults[name]))
    }
    # Each center is found with those before it in place, so that no two carry the same constant.
    for number, (name, output) in enumerate(sorted(roles, key=lambda key: _turn(roles[key]))):
        role = roles[name, output]
        if number and role is not None and role.link == "identity":
            role = roles[name, output] = read_role(tied, point, name, output)
        if role is not None:
            at_constant = _log_likelihood(tied, point, name, output)
            defaults[name][output] = _from_role(role, at_constant)
        if declared[name].given.center is None:
            point[uses[name].f][output] = defaults[name][output].center
    if tied is not as_given:  # the search for leaks needs the ties
        roles = {key: read_role(as_given, point, *key) for key in roles}
    return {
        name: Settlement(
            _with_defaults(ensemble, defaults[name]),
            defaults[name],
            [role for (owner, _), role in roles.items() if owner == name],
        )
        for name, ensemble in declared.items()
    }


def with_recorded(likelihood: Likelihood, recorded: Recorded) -> dict[str, Ensemble]:
    """Return the ensembles under the priors that a trace was drawn with."""
    return {
        name: replace(use.ensemble, center=recorded[name][0], settled=recorded[name][1])
        for name, use in likelihood.uses.items()
    }


def _with_defaults(ensemble: Ensemble, defaults: list[Default]) -> Ensemble:
    center, settled = ensemble.given.complete(defaults, ensemble.learn_scale, ensemble.p_empty)
    return replace(ensemble, center=center, settled=settled)


def _turn(role: Role | None) -> tuple[bool, bool]:
    """Put locations before links, since a noise scale depends on the mean."""
    return (False, False) if role is None else (role.link != "identity", role.is_multiplied)


def _from_role(role: Role, log_likelihood: Callable[[float], float]) -> Default:
    if role.link == "probability":
        default = response.of_classes(role.slope)
    elif role.link == "log":
        center = climb(log_likelihood, 2.0 ** np.arange(6, -5, -1) / role.slope, _LEAST_GAIN)
        default = Default(center, response.LOG_SCALE / role.slope)
    else:
        is_plain = role.is_plain and not role.is_multiplied
        default = response.of_location(role.response, role.slopes, role.slope, is_plain)
        if role.is_plain and role.is_multiplied:
            default = default._replace(cap=response.cap_of_effect(role.response, role.slopes))
    if role.is_multiplied and abs(default.center) < _FAR * default.scale:
        default = default._replace(center=0.0)
    return default._replace(is_multiplied=role.is_multiplied)


def _log_likelihood(
    likelihood: Likelihood, point: Mapping[Variable, Any], name: str, output: int
) -> Callable[[float], float]:
    """Return the terms in f, as a function of a constant that one output is set to."""
    f = likelihood.uses[name].f
    terms = [term for term in likelihood.terms.values() if f in operand_ancestors([term])]

    def at_constant(constant: float) -> float:
        values: Floats = np.array(point[f])
        values[output] = constant
        value_of = evaluator({**point, f: values})
        try:
            with np.errstate(all="ignore"):
                return sum(float(np.sum(value_of(term))) for term in terms)
        except EvaluationError:
            return -math.inf

    return at_constant


def _settled_in(model: pm.Model | None, declared: Ensemble) -> Ensemble:
    """Return an ensemble as a model settles it, or unchanged if the model cannot."""
    if declared not in declared_ensembles(model).values():
        return declared
    try:
        return settle(describe(model))[declared.name].ensemble
    except (NotImplementedError, ValueError):  # a model with no density can still be drawn from
        return declared


@register_support_point(ForestRV)  # type: ignore[untyped-decorator]
def _start_at_settled_center(op: ForestRV, *variables: Any) -> Variable:
    """NUTS may move before the ensemble does, and fails if the density is 0 at the start."""
    refuse_other_methods(op.ensemble.name)
    return pt.as_tensor(_settled_in(model_being_started(), op.ensemble).start())


@node_rewriter([ForestRV])  # type: ignore[untyped-decorator]
def _draw_from_settled_prior(fgraph: FunctionGraph, node: Apply) -> list[Variable] | None:
    """Give the prior predictive the step's prior. PyMC compiles it inside the model's context."""
    settled = _settled_in(model_in_context(), node.op.ensemble)
    if settled is node.op.ensemble:
        return None
    return list(ForestRV.rv_op(settled).owner.op.make_node(*node.inputs).outputs)


optdb.register(
    "gibbsprior_settled_prior",
    dfs_rewriter(_draw_from_settled_prior),
    "fast_run",
    "fast_compile",
    position=-1,
)
