"""The sampler and the prior predictive against an independent oracle, on small problems."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from helpers import flat, replan, sample, without_blocks
from oracle import assert_agree, chain_mean, prior_draws, statistics, weighted_mean
from pytensor.compile.ops import wrap_py
from scipy import special, stats

import pymc_gibbsprior as pgp
from pymc_gibbsprior import GibbsPrior
from pymc_gibbsprior._kernels.moves.table import NUMBER_OF

pytestmark = pytest.mark.compiled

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
    "hinges": (pgp.GibbsMARS, {"reflect": False, "robust": False}),
    "reflected": (pgp.GibbsMARS, {}),
}


def ensemble(basis="trees", name="mu", data=X, **kwargs):
    learner, options = BASES[basis]
    fixed = {"center": 0.0, "scale": 1.0, "learn_scale": False}
    return learner(name, data, **SHAPE | fixed | options | kwargs)


def normal(f):
    pm.Normal("y", f, 0.8, observed=Y)


def normal_loglik(f):
    return stats.norm.logpdf(Y, f, 0.8).sum(-1)


def run(path="auto", expect=None, moves=None, draws=3000, blocks=None, **options):
    """Unless asked, a general path that is forced has no blocks, and one that is chosen has."""
    step = pgp.PGBARTGibbs(path=path, **{"sweeps": 12} | options)
    if not (path == "auto" if blocks is None else blocks):
        without_blocks(step)
    if expect is not None:
        assert step.path == expect
    if moves is not None:
        chosen = np.array([NUMBER_OF[move] for move in moves if move != "slide"])
        replan(step, moves=chosen, tries=1, slides=float("slide" in moves), transfers=0)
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


def oracle_for(data=X, seed=1, **kwargs):
    return prior_draws(np.random.default_rng(seed), data, **SHAPE | kwargs)


@pytest.fixture(scope="module")
def plain():
    return {basis: oracle_for(basis=basis) for basis in ("trees", "reflected")}


# A move that cannot reach every tree by itself gets a little help from BIRTH and DEATH.
TREE_MOVES = [
    ["birth", "death"],
    ["insert", "remove"],
    ["prior"],
    *([move] * 6 + ["birth", "death"] for move in ("change", "shift", "pivot")),
    ["slide", "birth", "death"],
]
HINGE_MOVES = [
    ["insert", "remove"],
    ["prior"],
    *([move] * 6 + ["insert", "remove"] for move in ("change", "shift")),
]
MOVE_CASES = [
    pytest.param(basis, path, moves, id=f"{basis}-{path}-{moves[0]}")
    for basis, lists in (("trees", TREE_MOVES), ("reflected", HINGE_MOVES))
    for path, moves in [
        *(("auto", moves) for moves in lists),
        ("auto", ["particle"]),
        ("general", ["refresh", "refresh", "insert", "remove"]),
    ]
]


@pytest.mark.parametrize(("basis", "path", "moves"), MOVE_CASES)
@pytest.mark.slow_but("trees-auto-birth", "trees-auto-slide", "reflected-auto-insert")
def test_each_move(plain, basis, path, moves):
    with pm.Model():
        normal(ensemble(basis))
        idata = run(path, moves=moves, sweeps=60 if path == "auto" else 24)
    assert idata.sample_stats[f"accept_{moves[0]}"].mean() > 0.05
    compare(idata, plain[basis], normal_loglik(plain[basis].f))


# The second column falls where the first rises, the third rises with it, and the last has levels.
ALIKE = np.column_stack([X[:, 0], 0.3 * X[:, 1] - X[:, 0], X[:, 0] + 0.4 * X[:, 2], MESSY[:, 1]])
ALIKE[5, 2] = np.nan
TRANSFER_PRIORS = {
    "gibbs": ({"prior": GibbsPrior(1.5, 0.5)}, {"zeta": 1.5, "a": 0.5}),
    "weights and groups": (
        {"split_prior": [1, 3, 0.5, 0.5], "groups": {"cd": [2, 3]}},
        {"weights": [1, 3, 0.5], "groups": [0, 1, 2, 2]},
    ),
}


@pytest.mark.parametrize("name", TRANSFER_PRIORS)
@pytest.mark.parametrize("basis", ["trees", "reflected"])
@pytest.mark.slow_but("trees-weights and groups")
def test_transfers_on_both_paths(basis, name):
    """Many are made for each other move, so it is they that share the splits out."""
    ours, theirs = TRANSFER_PRIORS[name]
    shape = {"m": 3, "beta": 1.0}
    oracle = oracle_for(ALIKE, basis=basis, categorical=[3], **shape, **theirs)
    for path, sweeps in (("auto", 40), ("general", 4)):
        with pm.Model():
            normal(ensemble(basis, data=ALIKE, split_rules={3: "SubsetSplit"}, **shape, **ours))
            step = without_blocks(pgp.PGBARTGibbs(path=path, sweeps=sweeps))
            replan(step, tries=2, transfers=6)
            idata = sample(3000, tune=30, chains=1, step=step)
        assert idata.sample_stats["accept_transfer"].mean() > 0.1
        compare(idata, oracle, normal_loglik(oracle.f))


@pytest.mark.parametrize("basis", ["trees", "reflected"])
@pytest.mark.slow_but("trees")
def test_the_cap_and_the_level_in_the_prior_predictive_and_on_both_paths(basis):
    # The center is far off, so that s presses on its cap, and the level has work to do.
    options = {"center": -1.5, "scale": Y.std(), "learn_scale": True, "cap": 0.75}
    oracle = oracle_for(basis=basis, size=600_000, **options)
    with pm.Model():
        normal(ensemble(basis, center=-1.5, scale=None, learn_scale=True))
        prior = pm.sample_prior_predictive(
            1500, random_seed=1, compile_kwargs={"mode": "FAST_COMPILE"}
        )
        gaussian = run(expect="gaussian", sweeps=20)
        general = run("general", sweeps=6)
    compare(prior, oracle, group="prior")
    for idata in (gaussian, general):
        assert idata.posterior["mu_scale"].max() <= 0.75 * Y.std()
        compare(idata, oracle, normal_loglik(oracle.f))


@pytest.mark.slow
def test_the_level_under_a_poisson_likelihood_and_beside_an_intercept():
    oracle = oracle_for(size=900_000, center=-0.5, learn_scale=True, cap=np.inf)
    with pm.Model():
        f = ensemble(center=-0.5, scale=None, learn_scale=True)
        pm.Poisson("y", pt.exp(f + pm.Normal("offset", 1.0, 0.7)), observed=COUNTS)
        idata = run(expect="general", sweeps=6)
    offset = np.random.default_rng(2).normal(1.0, 0.7, (len(oracle.f), 1))
    loglik = stats.poisson.logpmf(COUNTS, np.exp((oracle.f + offset).clip(-30, 30))).sum(1)
    compare(idata, oracle, loglik, offset=offset)


@pytest.mark.slow
def test_cuts_slide_under_the_prior_of_the_cuts_below_them():
    column, deep = X[:, :1].copy(), {"alpha": 0.95, "beta": 0.7}
    with pm.Model():
        normal(ensemble(data=column, **deep))
        idata = run(moves=["slide", "birth", "death"], sweeps=200)
    oracle = oracle_for(column, **deep)
    compare(idata, oracle, normal_loglik(oracle.f))


@pytest.mark.parametrize("equal", [True, False], ids=["one sigma", "a sigma for each row"])
@pytest.mark.slow
def test_many_rows_that_hold_the_same_information(plain, equal):
    """These fill many vectors and two blocks, and a constant curvature takes a short cut."""
    copies = np.ones((1, 135)) if equal else np.random.default_rng(0).uniform(0.2, 2, (8, 135))
    shares = np.broadcast_to(copies / copies.sum(1, keepdims=True), (8, 135)).ravel()
    with pm.Model():
        f = ensemble(data=X.repeat(135, axis=0))
        pm.Normal("y", f, 0.8 / np.sqrt(shares), observed=Y.repeat(135))
        idata = run(expect="gaussian", sweeps=30)
    idata["posterior"] = idata.posterior.isel(mu_dim_0=slice(None, None, 135))
    compare(idata, plain["trees"], normal_loglik(plain["trees"].f))


@pytest.mark.parametrize("basis", BASES)
@pytest.mark.slow
def test_without_a_likelihood_the_chain_recovers_the_prior(basis):
    deep = {"alpha": 0.95, "beta": 1.0, "learn_scale": True}
    with pm.Model():
        ensemble(basis, **deep)
        idata = run(sweeps=30)
    compare(idata, oracle_for(basis=basis, size=100_000, **deep))


def test_rescaling_by_itself_recovers_the_prior_of_the_scale():
    with pm.Model():
        ensemble(learn_scale=True, scale=2.0)
        step = pgp.PGBARTGibbs()
        replan(step, sweeps=0)
        scale = flat(sample(9000, tune=0, chains=1, step=step).posterior["mu_scale"])
    mean, se = chain_mean(2 * stats.t.cdf(scale[:, None] / 2, 4) - 1)  # uniform, if s is half-t
    assert se < 0.03
    assert abs(mean - 0.5) < 5 * se


WEIGHTS = [4.0, 1.0, 0.25, 2.0]
WILD = np.column_stack([[0.1, 0.2, 0.4, 0.3, 0.7, 0.6, 0.9, 99], X[:, 1:]])
PRIORS = {
    "wild values": ({"data": WILD}, {"data": WILD}),
    "learned scale": ({"learn_scale": True}, {"learn_scale": True}),
    "zeta": ({"prior": GibbsPrior(2.0, 0.3)}, {"zeta": 2.0, "a": 0.3}),
    "pmf": ({"prior": GibbsPrior(size_pmf=[0, 1, 3])}, {"pmf": [0, 1, 3]}),
    "dart": ({"prior": GibbsPrior.dart(1.5)}, {"dart": 1.5}),
    "learned dart": ({"prior": GibbsPrior.dart()}, {"dart": "learned"}),
    "spike": ({"prior": GibbsPrior.spike_and_forest()}, {"a": np.inf}),
    "uniform": ({"prior": GibbsPrior.uniform()}, {"uniform": True}),
    "weights": ({"split_prior": WEIGHTS}, {"weights": WEIGHTS}),
    "weighted uniform": (
        {"prior": GibbsPrior.uniform(), "split_prior": WEIGHTS},
        {"uniform": True, "weights": WEIGHTS},
    ),
    "groups": ({"groups": {"ab": [0, 2]}}, {"groups": [0, 1, 0, 2]}),
    "levels and gaps": (
        {"data": MESSY, "split_rules": {1: "SubsetSplit"}},
        {"data": MESSY, "categorical": [1]},
    ),
}
PRIOR_CASES = [
    *(
        (basis, name)
        for basis in ("trees", "reflected")
        for name in PRIORS
        if name != "wild values"
    ),
    ("hinges", "learned scale"),
    ("reflected", "wild values"),
]


@pytest.mark.parametrize(("basis", "name"), PRIOR_CASES)
@pytest.mark.slow_but("reflected-wild values")
def test_each_prior_in_the_prior_predictive_and_on_both_paths(basis, name):
    ours, theirs = PRIORS[name]
    oracle = oracle_for(basis=basis, size=100_000, **theirs)
    with pm.Model():
        normal(ensemble(basis, **ours))
        prior = pm.sample_prior_predictive(
            1500, random_seed=1, compile_kwargs={"mode": "FAST_COMPILE"}
        )
        gaussian = run(expect="gaussian", draws=1800, sweeps=80)
        general = run("general", draws=1500, sweeps=12)
    compare(prior, oracle, group="prior")
    compare(gaussian, oracle, normal_loglik(oracle.f))
    compare(general, oracle, normal_loglik(oracle.f))


def test_posterior_of_the_number_of_active_variables(plain):
    with pm.Model():
        normal(ensemble())
        idata = run()
    oracle = plain["trees"]
    expected, se = weighted_mean(oracle.active[:, None] == np.arange(5), normal_loglik(oracle.f))
    ours = pgp.size_posterior(idata)
    # Averaging p(D | splits) has less variance than counting draws of D, which bounds its error.
    assert (np.abs(ours["active"] - expected) <= 5 * np.hypot(se, 0.5 / np.sqrt(3000))).all()
    assert ours["used"] @ ours.index == pytest.approx(idata.posterior["mu_size"].mean())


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


@pytest.mark.filterwarnings("ignore:Numba will use object mode")
@pytest.mark.parametrize("name", LIKELIHOODS)
@pytest.mark.parametrize("basis", ["trees", "reflected"])
@pytest.mark.slow
def test_general_likelihoods(plain, basis, name):
    observe, loglik = LIKELIHOODS[name]
    with pm.Model():
        observe(ensemble(basis))
        blocks = name in ("poisson", "coupled")
        draws = 2400 if basis == "trees" else 12_000 if blocks else 4800  # hinges have long tails
        idata = run("general", draws=draws, sweeps=5, blocks=blocks)
    assert idata.sample_stats["accept_block"].notnull().any() == (name == "poisson")
    compare(idata, plain[basis], loglik(plain[basis].f))


@pytest.mark.slow
def test_hierarchical_model():
    """Group effects, an intercept, a multiplier, repeated rows and a row-wise sigma."""
    index, z = np.array([0, 0, 2, 3, 4, 5, 7, 7]), np.linspace(0.8, 1.2, 8)
    with pm.Model():
        f = ensemble(learn_scale=True)
        level, effect = pm.Normal("level", 0.5, 0.7), pm.Normal("effect", 0, 0.4, shape=2)
        sigma = pm.LogNormal("sigma", 0, 0.3, shape=2)
        pm.Normal("y", z * (f[index] + level) + effect[GROUP], sigma[GROUP], observed=Y)
        idata = run(expect="gaussian")
    oracle, rng = oracle_for(learn_scale=True), np.random.default_rng(2)
    size = len(oracle.f)
    level, effect = rng.normal(0.5, 0.7, (size, 1)), rng.normal(0, 0.4, (size, 2))
    sigma = rng.lognormal(0, 0.3, (size, 2))
    mean = z * (oracle.f[:, index] + level) + effect[:, GROUP]
    loglik = stats.norm.logpdf(Y, mean, sigma[:, GROUP]).sum(1)
    compare(idata, oracle, loglik, level=level, effect=effect, sigma=sigma)


@pytest.mark.slow
def test_latent_layer(plain):
    with pm.Model():
        latent = pm.Normal("latent", ensemble(), 0.7)
        pm.Bernoulli("y", logit_p=2 * latent, observed=Y > 0)
        idata = run(expect="gaussian")
    oracle = plain["trees"]
    latent = np.random.default_rng(2).normal(oracle.f, 0.7)
    compare(idata, oracle, special.log_expit(2 * latent * np.sign(Y)).sum(1), latent=latent)


@pytest.mark.parametrize("basis", ["trees", "reflected"])
@pytest.mark.parametrize("path", ["gaussian", "general"])
@pytest.mark.slow
def test_two_outputs(basis, path):
    options = {"center": [0.2, -0.1], "scale": [1.0, 0.4], "learn_scale": True}
    oracle = oracle_for(basis=basis, outputs=2, **options)
    first, second = oracle.f[:, 0], oracle.f[:, 1]
    with pm.Model():
        f = ensemble(basis, shape=(2, 8), **options)
        if path == "gaussian":
            pm.Normal("y", f, 1.2, observed=[Y, -Y / 2])
            loglik = stats.norm.logpdf([Y, -Y / 2], oracle.f, 1.2).sum((1, 2))
        else:
            pm.Normal("y", f[0], pt.exp(f[1]), observed=Y)
            loglik = stats.norm.logpdf(Y, first, np.exp(second.clip(-30, 30))).sum(1)
        idata = run(expect=path, sweeps=20, blocks=basis == "trees")
    compare(idata, oracle, loglik)


@pytest.mark.slow
def test_two_ensembles(plain):
    with pm.Model():
        normal(ensemble() + GROUP * ensemble("reflected", "tau", X[:, 1:3]))
        idata = sample(3000, tune=100, chains=1, pgbart_gibbs={"sweeps": 8})
    mu, tau = plain["trees"], oracle_for(X[:, 1:3].copy(), seed=2, basis="reflected")
    loglik = normal_loglik(mu.f + GROUP * tau.f)
    compare(idata, mu, loglik)
    compare(idata, tau, loglik, name="tau")


@pytest.mark.slow
def test_visiting_a_share_of_the_learners(plain):
    with pm.Model():
        normal(ensemble("reflected"))
        idata = run(batch=(1.0, 0.5), sweeps=15)
    compare(idata, plain["reflected"], normal_loglik(plain["reflected"].f))
