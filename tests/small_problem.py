"""Eight rows, on which importance sampling gives the posterior, and runs to compare with it."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from direct import drive
from helpers import flat, replan, sample, without_surrogate
from oracle import assert_agree, prior_draws, statistics
from pytensor.compile.ops import wrap_py
from scipy import special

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


def normal_terms(y, mean, sigma):
    """Return each row's log-density, up to a constant."""
    return -(((y - mean) / sigma) ** 2) / 2 - np.log(sigma)


def normal_loglik(f):
    return normal_terms(Y, f, 0.8).sum(-1)


def poisson_terms(eta):
    return COUNTS * eta - np.exp(np.minimum(eta, 30))


def new_step(path="auto", expect=None, moves=None, surrogate=None, plan=None, **options):
    """Unless asked, a general path that is forced has no surrogate, and one that is chosen has."""
    step = pgp.PGBARTGibbs(path=path, **{"sweeps": 12} | options)
    if not (path == "auto" if surrogate is None else surrogate):
        without_surrogate(step)
    assert expect in (None, step.path)
    if moves is not None:
        chosen = np.array([NUMBER_OF[move] for move in moves if move != "slide"])
        replan(step, moves=chosen, tries=1, slides=float("slide" in moves), transfers=0)
        replan(step, joint_effort=0.0)
    replan(step, **plan or {})
    return step


def run(*arguments, draws=3000, terms=None, others=None, thinning=25, **options):
    """Return draws of the model in context, straight from the sampler. `drive` has the rest."""
    return drive(new_step(*arguments, **options), draws, terms, others or {}, thinning)


def run_in_pymc(*arguments, draws=3000, **options):
    """Return them from a trace of `pm.sample`."""
    return read_trace(sample(draws, tune=100, chains=1, step=new_step(*arguments, **options)))


def read_trace(idata, name="mu", group="posterior"):
    draws = {key: flat(values) for key, values in idata[group].data_vars.items()}
    own = {"f": draws[name], "counts": flat(pgp.split_counts(idata, name))}
    return draws | own | {key: draws.get(f"{name}_{key}") for key in ("scale", "kinds")}


def prior_predictive(draws):
    fast = {"mode": "FAST_COMPILE"}
    idata = pm.sample_prior_predictive(draws, random_seed=1, compile_kwargs=fast)
    return read_trace(idata, group="prior")


def compare(draws, oracle, loglik=0.0, **extra):
    if draws["kinds"] is not None:
        extra["kinds"] = oracle.shares
    ours = {key: draws[key] for key in extra}
    sampled = statistics(draws["f"], draws["counts"], draws["scale"], **ours)
    expected = oracle.statistics | {key: x.reshape(len(x), -1) for key, x in extra.items()}
    assert_agree(sampled, expected, oracle.log_weight + loglik)


def compare_prior_and_both_paths(oracle, sweeps):
    """Check the model in context, whose likelihood is `normal`. `sweeps` are the Gaussian ones."""
    compare(prior_predictive(3000), oracle)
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


def student_terms(eta, nu):
    return -(nu + 1) / 2 * np.log1p(((Y - eta) / 0.6) ** 2 / nu)


def _centred(f):
    return normal_terms(Y, f - f.mean(-1, keepdims=True), 0.8)


def _bounded(f):
    with np.errstate(all="ignore"):
        return np.log(f + 1) + np.where(f < 1.5, 0, -np.inf)


_centred.gradient = lambda f: (Y - Y.mean() - f + f.mean()) / 0.8**2
LIKELIHOODS = {  # how to observe each, and its log-density on each row
    "poisson": (lambda f: pm.Poisson("y", pt.exp(f), observed=COUNTS), poisson_terms),
    "logit": (
        lambda f: pm.Bernoulli("y", logit_p=2 * f, observed=Y > 0),
        lambda f: special.log_expit(2 * f * np.sign(Y)),
    ),
    "student": (
        lambda f: pm.StudentT("y", nu=3, mu=f, sigma=0.6, observed=Y),
        lambda f: student_terms(f, 3),
    ),
    "quantile": (
        lambda f: pm.AsymmetricLaplace("y", mu=f, b=1, q=0.8, observed=Y),
        lambda f: -(Y - f) * (0.8 - (f > Y)) / 0.4,
    ),
    "coupled": (lambda f: normal(f - f.mean()), _centred),
    "clipped": (
        lambda f: normal(pt.clip(f, -0.5, 0.5)),
        lambda f: normal_terms(Y, np.minimum(np.maximum(f, -0.5), 0.5), 0.8),
    ),
    "no gradient": (lambda f: pm.Potential("y", black_box(f)), lambda f: -np.abs(Y - f)),
    "NaN and minus infinity": (
        lambda f: pm.Potential("y", pt.log(f + 1).sum() + pt.switch(f.max() < 1.5, 0, -np.inf)),
        _bounded,
    ),
}
LIKELIHOODS["no gradient"][1].gradient = np.zeros_like
