"""The sampler and the prior predictive against an independent oracle, on small problems."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from helpers import flat, replan, sample, without_surrogate
from oracle import chain_mean, weighted_mean
from scipy import special, stats
from small_problem import (
    ALIKE,
    BASES,
    COUNTS,
    GROUP,
    LIKELIHOODS,
    MESSY,
    WILD,
    X,
    Y,
    compare,
    ensemble,
    normal,
    normal_loglik,
    oracle_for,
    run,
)

import pymc_gibbsprior as pgp
from pymc_gibbsprior import GibbsPrior

pytestmark = pytest.mark.compiled


@pytest.fixture(scope="module")
def plain():
    return {basis: oracle_for(basis=basis) for basis in ("trees", "mixed")}


# A move that cannot reach every tree by itself gets a little help from BIRTH and DEATH.
TREE_MOVES = [
    ["birth", "death"],
    ["insert", "remove"],
    ["prior"],
    *([move] * 6 + ["birth", "death"] for move in ("change", "shift", "pivot")),
    ["slide", "birth", "death"],
]
PRODUCT_MOVES = [
    ["insert", "remove"],
    ["prior"],
    *([move] * 6 + ["insert", "remove"] for move in ("change", "shift", "kind", "width")),
]
MOVE_CASES = [
    pytest.param(basis, path, moves, id=f"{basis}-{path}-{moves[0]}")
    for basis, lists in (("trees", TREE_MOVES), ("mixed", PRODUCT_MOVES))
    for path, moves in [
        *(("auto", moves) for moves in lists),
        ("general", ["refresh", "refresh", "insert", "remove"]),
    ]
]


@pytest.mark.parametrize(("basis", "path", "moves"), MOVE_CASES)
@pytest.mark.slow_but("trees-auto-birth", "trees-auto-slide", "mixed-auto-insert")
def test_each_move(plain, basis, path, moves):
    with pm.Model():
        normal(ensemble(basis))
        idata = run(path, moves=moves, sweeps=60 if path == "auto" else 24)
    assert idata.sample_stats[f"accept_{moves[0]}"].mean() > 0.05
    compare(idata, plain[basis], normal_loglik(plain[basis].f))


TRANSFER_PRIORS = {
    "gibbs": ({"prior": GibbsPrior(1.5, 0.5)}, {"zeta": 1.5, "a": 0.5}),
    "weights and groups": (
        {"split_prior": [1, 3, 0.5, 0.5], "groups": {"cd": [2, 3]}},
        {"weights": [1, 3, 0.5], "groups": [0, 1, 2, 2]},
    ),
}


@pytest.mark.parametrize("name", TRANSFER_PRIORS)
@pytest.mark.parametrize("basis", ["trees", "mixed"])
@pytest.mark.slow
def test_transfers_on_both_paths(basis, name):
    """Many are made for each other move, so it is they that share the splits out."""
    ours, theirs = TRANSFER_PRIORS[name]
    shape = {"m": 3, "beta": 1.0}
    oracle = oracle_for(ALIKE, basis=basis, categorical=[3], **shape, **theirs)
    for path, sweeps in (("auto", 40), ("general", 4)):
        with pm.Model():
            normal(ensemble(basis, data=ALIKE, split_rules={3: "SubsetSplit"}, **shape, **ours))
            step = without_surrogate(pgp.PGBARTGibbs(path=path, sweeps=sweeps))
            replan(step, tries=2, transfers=6)
            idata = sample(3000, tune=30, chains=1, step=step)
        assert idata.sample_stats["accept_transfer"].mean() > 0.1
        compare(idata, oracle, normal_loglik(oracle.f))


@pytest.mark.parametrize("basis", ["trees", "mixed"])
@pytest.mark.slow
def test_the_cap_and_the_intercept_in_the_prior_predictive_and_on_both_paths(basis):
    # The center is far off, so that s presses on its cap, and the intercept has work to do.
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
def test_the_intercept_under_a_poisson_likelihood_and_beside_an_offset():
    oracle = oracle_for(size=900_000, center=-0.5, scale=2.0, learn_scale=True, cap=np.inf)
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


@pytest.mark.slow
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
    *(("trees", name) for name in PRIORS if name != "wild values"),
    *(("mixed", name) for name in ("learned dart", "weights", "groups", "wild values")),
    ("hinges", "learned scale"),
    ("reflected", "levels and gaps"),
]


@pytest.mark.parametrize(("basis", "name"), PRIOR_CASES)
@pytest.mark.slow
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


@pytest.mark.filterwarnings("ignore:Numba will use object mode")
@pytest.mark.parametrize("name", LIKELIHOODS)
@pytest.mark.parametrize("basis", ["trees", "mixed"])
@pytest.mark.slow
def test_general_likelihoods(plain, basis, name):
    observe, loglik = LIKELIHOODS[name]
    with pm.Model():
        observe(ensemble(basis))
        surrogate = name in ("poisson", "coupled")
        long_tailed = {"poisson": 24_000, "coupled": 12_000}.get(name, 4800)  # as hinges are
        draws = 2400 if basis == "trees" else long_tailed
        idata = run("general", draws=draws, sweeps=5, surrogate=surrogate)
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


@pytest.mark.parametrize("basis", ["trees", "mixed"])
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
        idata = run(
            expect=path,
            draws=3000 if basis == "trees" else 7500,
            sweeps=20,
            surrogate=basis == "trees",
        )
    compare(idata, oracle, loglik)


@pytest.mark.slow
def test_two_ensembles(plain):
    with pm.Model():
        normal(ensemble() + GROUP * ensemble("mixed", "tau", X[:, 1:3]))
        idata = sample(3000, tune=100, chains=1, pgbart_gibbs={"sweeps": 8})
    mu, tau = plain["trees"], oracle_for(X[:, 1:3].copy(), seed=2, basis="mixed")
    loglik = normal_loglik(mu.f + GROUP * tau.f)
    compare(idata, mu, loglik)
    compare(idata, tau, loglik, name="tau")


@pytest.mark.slow
def test_visiting_a_share_of_the_learners(plain):
    with pm.Model():
        normal(ensemble("mixed"))
        idata = run(batch=(1.0, 0.5), sweeps=15)
    compare(idata, plain["mixed"], normal_loglik(plain["mixed"].f))
