"""Eight rows, on which importance sampling gives the posterior, and runs to compare with it."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from helpers import flat, replan, sample, without_surrogate
from oracle import assert_agree, prior_draws, statistics
from pytensor.compile.ops import wrap_py
from scipy import special, stats

import pymc_gibbsprior as pgp
from pymc_gibbsprior._kernels.moves.table import NUMBER_OF

_rng = np.random.default_rng(0)
X = _rng.random((8, 4)).round(1)
X = X[np.argsort(X[:, 0])]
Y = np.array([-1.2, -0.6, -0.9, 0.3, -0.2, 1.1, 0.6, 1.4])
COUNTS = np.array([0, 1, 0, 1, 2, 4, 2, 5])
GROUP = np.arange(8) % 2
MESSY = X.copy()
MESSY[:, 1] = [0, 1, 2, 0, np.nan, 1, 2, 2]
MESSY[[0, 2, 5], 2] = np.nan
SHAPE = {"m": 2, "alpha": 0.9, "beta": 1.5}
BASES = {
    "trees": (pgp.GibbsBART, {"soft": False}),
    "soft": (pgp.GibbsBART, {}),
    "hinges": (pgp.GibbsMARS, {"gates": ("hinge",), "reflect": False}),
    "reflected": (pgp.GibbsMARS, {"gates": ("hinge",)}),
    "mixed": (pgp.GibbsMARS, {}),
}


def ensemble(basis="trees", name="mu", data=X, **kwargs):
    learner, options = BASES[basis]
    fixed = {"center": 0.0, "scale": 1.0, "learn_scale": False}
    return learner(name, data, **SHAPE | fixed | options | kwargs)


def normal(f):
    pm.Normal("y", f, 0.8, observed=Y)


def normal_loglik(f):
    return stats.norm.logpdf(Y, f, 0.8).sum(-1)


def run(path="auto", expect=None, moves=None, draws=3000, surrogate=None, **options):
    """Unless asked, a general path that is forced has no surrogate, and one that is chosen has."""
    step = pgp.PGBARTGibbs(path=path, **{"sweeps": 12} | options)
    if not (path == "auto" if surrogate is None else surrogate):
        without_surrogate(step)
    if expect is not None:
        assert step.path == expect
    if moves is not None:
        chosen = np.array([NUMBER_OF[move] for move in moves if move != "slide"])
        replan(step, moves=chosen, tries=1, slides=float("slide" in moves), transfers=0)
        replan(step, joint_effort=0.0)
    return sample(draws, tune=100, chains=1, step=step)


def compare(idata, oracle, loglik=0.0, name="mu", group="posterior", **extra):
    draws = idata[group]
    scale = flat(draws[f"{name}_scale"]) if f"{name}_scale" in draws else None
    if f"{name}_kinds" in draws:
        extra[f"{name}_kinds"] = oracle.shares
    ours = {key: flat(draws[key]) for key in extra}
    sampled = statistics(flat(draws[name]), flat(pgp.split_counts(idata, name)), scale, **ours)
    expected = statistics(oracle.f, oracle.counts, oracle.scale, **extra)
    assert_agree(sampled, expected, oracle.log_weight + loglik)


def compare_prior_and_both_paths(oracle, sweeps):
    """Check the model in context, whose likelihood is `normal`. `sweeps` are the Gaussian ones."""
    fast = {"mode": "FAST_COMPILE"}
    prior = pm.sample_prior_predictive(3000, random_seed=1, compile_kwargs=fast)
    compare(prior, oracle, group="prior")
    compare(run(expect="gaussian", sweeps=sweeps), oracle, normal_loglik(oracle.f))
    compare(run("general"), oracle, normal_loglik(oracle.f))


def oracle_for(data=X, seed=1, **kwargs):
    return prior_draws(np.random.default_rng(seed), data, **SHAPE | kwargs)


# The second column falls where the first rises, the third rises with it, and the last has levels.
ALIKE = np.column_stack([X[:, 0], 0.3 * X[:, 1] - X[:, 0], X[:, 0] + 0.4 * X[:, 2], MESSY[:, 1]])
ALIKE[5, 2] = np.nan
# A skewed column with a gap, levels, a column with many gaps, and one with two values.
MIXED = np.column_stack([np.exp(4 * X[:, 0]), MESSY[:, 1:3], X[:, 3] > 0.5])
MIXED[3, 0] = np.nan
LEVELS = {"split_rules": {1: "SubsetSplit"}}
WILD = np.column_stack([[0.1, 0.2, 0.4, 0.3, 0.7, 0.6, 0.9, 99], X[:, 1:]])


@wrap_py(itypes=[pt.dvector], otypes=[pt.dscalar])
def black_box(f):
    return np.asarray(-np.abs(Y - f).sum())


def quantile_loglik(f, q=0.8):
    return -((Y - f) * (q - (f > Y))).sum(-1) / np.sqrt(q * (1 - q))


LIKELIHOODS = {
    "poisson": (
        lambda f: pm.Poisson("y", pt.exp(f), observed=COUNTS),
        lambda f: stats.poisson.logpmf(COUNTS, np.exp(f)).sum(-1),
    ),
    "logit": (
        lambda f: pm.Bernoulli("y", logit_p=2 * f, observed=Y > 0),
        lambda f: special.log_expit(2 * f * np.sign(Y)).sum(-1),
    ),
    "student": (
        lambda f: pm.StudentT("y", nu=3, mu=f, sigma=0.6, observed=Y),
        lambda f: stats.t.logpdf(Y, 3, f, 0.6).sum(-1),
    ),
    "quantile": (
        lambda f: pm.AsymmetricLaplace("y", mu=f, b=1, q=0.8, observed=Y),
        quantile_loglik,
    ),
    "coupled": (lambda f: normal(f - f.mean()), lambda f: normal_loglik(f - f.mean(1)[:, None])),
    "clipped": (
        lambda f: normal(pt.clip(f, -0.5, 0.5)),
        lambda f: normal_loglik(f.clip(-0.5, 0.5)),
    ),
    "no gradient": (lambda f: pm.Potential("y", black_box(f)), lambda f: -np.abs(Y - f).sum(-1)),
    "NaN and minus infinity": (
        lambda f: pm.Potential("y", pt.log(f + 1).sum() + pt.switch(f.max() < 1.5, 0, -np.inf)),
        lambda f: np.log(np.maximum(f + 1, 1e-300)).sum(-1) - 1e3 * (f.max(1) >= 1.5),
    ),
}
