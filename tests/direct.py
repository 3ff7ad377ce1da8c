"""Driving a step's sampler directly, which spares compiling the model's graphs and tracing them."""

import numpy as np

from pymc_gibbsprior._kernels.moves.table import MOVES
from pymc_gibbsprior._kernels.stored.products import predict
from pymc_gibbsprior._kernels.stored.vector import read_forest
from pymc_gibbsprior._mcmc.adaptation import Adaptation
from pymc_gibbsprior._mcmc.draw import Rest
from pymc_gibbsprior._mcmc.paths.gaussian import GaussianPath
from pymc_gibbsprior._mcmc.plans import Work

TUNE = 100


def drive(step, n_draws, terms, others, thinning):
    """Return a chain's draws by name, and the share of each move that was accepted.

    `terms(f, **others)` is the log-likelihood of each row, in NumPy. `others` has a function that
    draws each other variable from its prior. Its step chooses among its value and a few such draws.
    One draw in `thinning` is also stored, and that form is checked against the chain.
    """
    sampler, ensemble, rng = step._sampler, step.ensemble, np.random.default_rng(1)
    point = step._pymc_model.initial_point()
    _replace_the_graphs(step, point, terms, others)
    sampler.reset(Adaptation(TUNE, starts_apart=True))
    chain = sampler.resume(ensemble.start())
    rest = Rest(point, [*step._transformations, *step._groups], step._shifts)
    names = [name for name in point if name not in step.var_names]
    rows, stored, tried, accepted = [], [], 0, 0
    for i in range(-TUNE, n_draws):
        report = sampler.draw(chain, rest, i < 0, rng)
        f = _as_f(ensemble, chain.fit)
        for name, draw in others.items():
            values = np.concatenate([[point[name]], draw(rng, 8)])
            log_weights = terms(f, **{key: point[key] for key in others} | {name: values}).sum(-1)
            point[name] = np.asarray(values[np.argmax(log_weights + rng.gumbel(size=9))])
        if i < 0:
            continue
        tried, accepted = tried + report.tally["tried"], accepted + report.tally["accepted"]
        counts = np.zeros(len(ensemble.schema.features.names))
        counts[ensemble.variable_features] = chain.urn.variables["count"] * (not chain.is_null)
        scale = (ensemble.variance_share * chain.forest.outputs["precision"]) ** -0.5
        shares = chain.forest.cut_types["share"].copy()
        rows.append([f, counts, scale, shares, chain.beta, *(point[name] for name in names)])
        if not i % thinning:
            stored.append(np.empty(ensemble.capacity))
            chain.store(stored[-1], rng)
            _check_stored(read_forest(stored[-1]), chain, counts, scale)
    draws = dict(
        zip(
            ["f", "counts", "scale", "kinds", "beta", *names],
            map(np.array, zip(*rows, strict=True)),
            strict=True,
        )
    )
    kinds = [draws["kinds"][:, types].sum(1) for types in ensemble.learner.kinds.values()]
    draws["kinds"] = np.transpose(kinds) if kinds else None
    draws["scale"] = draws["scale"] if ensemble.learn_scale else None
    draws["stored"] = np.array(stored)
    return draws | {"accepted": dict(zip(MOVES, accepted / np.maximum(tried, 1), strict=True))}


def _as_f(ensemble, fit):
    f = fit + ensemble.center[:, None]
    return f if ensemble.schema.outputs else f[..., 0, :]


def _check_stored(forest, chain, counts, scale):
    f = predict(forest, chain.codes)
    assert np.abs(f - chain.fit - chain.ensemble.center[:, None]).max() < 1e-9
    features = chain.ensemble.schema.features.of_column[forest.split_columns]
    assert (np.bincount(features, minlength=len(counts)) == counts).all()
    assert np.abs(forest.header.scale / scale - 1).max() < 1e-9


def _replace_the_graphs(step, point, terms, others):
    """Give the paths the same density as the graph's, in a form that is quick uncompiled."""
    conditional, paths, ensemble = step._conditional, step._sampler.paths, step.ensemble
    if conditional.is_quadratic and not conditional.inputs:
        work = Work(ensemble, len(conditional.use.codes))
        fixed = GaussianPath(conditional.given, conditional.step, work).density(point)
        for path in paths:
            path._given = lambda point: fixed
    elif terms is not None:
        steps = 1e-6 * np.eye(1 + len(ensemble.center))[:, 1:, None]

        def given(point):
            values = {name: point[name] for name in others}

            def function(fit):
                if hasattr(terms, "gradient"):
                    f = _as_f(ensemble, fit)
                    return terms(f).sum(), terms.gradient(f).reshape(fit.shape)
                stepped = terms(_as_f(ensemble, fit + steps), **values)
                return stepped[0].sum(), 1e6 * (stepped[1:] - stepped[0])

            return function

        fits = 0.3 * np.random.default_rng(0).standard_normal((2, *conditional.zero.shape))
        ours, theirs = ([each(point)(fit) for fit in fits] for each in (given, conditional.given))
        np.testing.assert_allclose(ours[0][0] - ours[1][0], theirs[0][0] - theirs[1][0], 1e-5)
        np.testing.assert_allclose(ours[0][1], theirs[0][1], atol=1e-4)
        paths[-1]._given = given
