"""The sampler and the prior predictive against an independent oracle, on small problems."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from helpers import sample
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
    new_step,
    normal,
    normal_loglik,
    normal_terms,
    oracle_for,
    poisson_terms,
    prior_predictive,
    read_trace,
    run,
    run_in_pymc,
)

import pymc_gibbsprior as pgp
from pymc_gibbsprior import GibbsPrior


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
        draws = run(path, moves=moves, sweeps=40 if path == "auto" else 24)
    assert draws["accepted"][moves[0]] > 0.05
    compare(draws, plain[basis], normal_loglik(plain[basis].f))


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
            draws = run(path, sweeps=sweeps, plan={"tries": 2, "transfers": 6})
        assert draws["accepted"]["transfer"] > 0.1
        compare(draws, oracle, normal_loglik(oracle.f))


@pytest.mark.parametrize("basis", ["trees", "mixed"])
@pytest.mark.slow
def test_the_cap_and_the_intercept_in_the_prior_predictive_and_on_both_paths(basis):
    # The center is far off, so that s presses on its cap, and the intercept has work to do.
    options = {"center": -1.5, "scale": Y.std(), "learn_scale": True, "cap": 0.75}
    oracle = oracle_for(basis=basis, size=600_000, **options)
    with pm.Model():
        normal(ensemble(basis, center=-1.5, scale=None, learn_scale=True))
        prior = prior_predictive(1500)
        gaussian = run(expect="gaussian", sweeps=20)
        general = run("general", sweeps=6)
    compare(prior, oracle)
    for draws in (gaussian, general):
        assert draws["scale"].max() <= 0.75 * Y.std() + 1e-12
        compare(draws, oracle, normal_loglik(oracle.f))


@pytest.mark.compiled
@pytest.mark.slow
def test_the_general_path_in_pymc_with_an_intercept_beside_an_offset():
    oracle = oracle_for(size=900_000, center=-0.5, scale=2.0, learn_scale=True, cap=np.inf)
    with pm.Model():
        f = ensemble(center=-0.5, scale=None, learn_scale=True)
        pm.Poisson("y", pt.exp(f + pm.Normal("offset", 1.0, 0.7)), observed=COUNTS)
        draws = run_in_pymc(expect="general", sweeps=6)
    offset = np.random.default_rng(2).normal(1.0, 0.7, (len(oracle.f), 1))
    loglik = poisson_terms(oracle.f + offset).sum(1)
    compare(draws, oracle, loglik, offset=offset)


@pytest.mark.slow
def test_cuts_slide_under_the_prior_of_the_cuts_below_them():
    column, deep = X[:, :1].copy(), {"alpha": 0.95, "beta": 0.7}
    with pm.Model():
        normal(ensemble(data=column, **deep))
        draws = run(moves=["slide", "birth", "death"], sweeps=100)
    oracle = oracle_for(column, **deep)
    compare(draws, oracle, normal_loglik(oracle.f))


@pytest.mark.parametrize("equal", [True, False], ids=["one sigma", "a sigma for each row"])
@pytest.mark.slow
def test_many_rows_that_hold_the_same_information(plain, equal):
    """These fill many vectors and two blocks, and a constant curvature takes a short cut."""
    copies = np.ones((1, 135)) if equal else np.random.default_rng(0).uniform(0.2, 2, (8, 135))
    shares = np.broadcast_to(copies / copies.sum(1, keepdims=True), (8, 135)).ravel()
    with pm.Model():
        f = ensemble(data=X.repeat(135, axis=0))
        pm.Normal("y", f, 0.8 / np.sqrt(shares), observed=Y.repeat(135))
        draws = run(expect="gaussian", sweeps=30)
    draws["f"] = draws["f"][:, ::135]
    compare(draws, plain["trees"], normal_loglik(plain["trees"].f))


@pytest.mark.parametrize("basis", BASES)
@pytest.mark.slow
def test_without_a_likelihood_the_chain_recovers_the_prior(basis):
    deep = {"alpha": 0.95, "beta": 1.0, "learn_scale": True}
    with pm.Model():
        ensemble(basis, **deep)
        draws = run(sweeps=30)
    compare(draws, oracle_for(basis=basis, size=100_000, **deep))


@pytest.mark.slow
def test_rescaling_by_itself_recovers_the_prior_of_the_scale():
    with pm.Model():
        ensemble(learn_scale=True, scale=2.0)
        scale = run(draws=9000, plan={"sweeps": 0, "joint_effort": 0.0})["scale"]
    mean, se = chain_mean(2 * stats.t.cdf(scale / 2, 4) - 1)  # uniform, if s is half-t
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
        prior = prior_predictive(1500)
        gaussian = run(expect="gaussian", draws=1800, sweeps=30)
        general = run("general", draws=1500, sweeps=12)
    compare(prior, oracle)
    compare(gaussian, oracle, normal_loglik(oracle.f))
    compare(general, oracle, normal_loglik(oracle.f))


def test_posterior_of_the_number_of_active_variables(plain):
    with pm.Model():
        normal(ensemble())
        idata = sample(3000, tune=100, chains=1, step=new_step())
    oracle = plain["trees"]
    expected, se = weighted_mean(oracle.active[:, None] == np.arange(5), normal_loglik(oracle.f))
    ours = pgp.size_posterior(idata)
    # Averaging p(D | splits) has less variance than counting draws of D, which bounds its error.
    assert (np.abs(ours["active"] - expected) <= 5 * np.hypot(se, 0.5 / np.sqrt(3000))).all()
    assert ours["used"] @ ours.index == pytest.approx(idata.posterior["mu_size"].mean())


@pytest.mark.parametrize(
    ("basis", "name"),
    [("trees", name) for name in LIKELIHOODS]
    + [("mixed", name) for name in ("logit", "quantile", "no gradient", "NaN and minus infinity")],
)
@pytest.mark.slow
def test_general_likelihoods(plain, basis, name):
    observe, terms = LIKELIHOODS[name]
    with pm.Model():
        observe(ensemble(basis))
        surrogate = name in ("poisson", "coupled")
        length = 2400 if basis == "trees" else 4800  # hinges have long tails
        draws = run("general", draws=length, sweeps=5, surrogate=surrogate, terms=terms)
    assert (draws["accepted"]["block"] > 0) == (name == "poisson")
    compare(draws, plain[basis], terms(plain[basis].f).sum(1))


@pytest.mark.compiled
@pytest.mark.slow
def test_the_gaussian_path_in_pymc_with_a_hierarchical_model():
    """Group effects, an intercept, a multiplier, repeated rows and a row-wise sigma."""
    index, z = np.array([0, 0, 2, 3, 4, 5, 7, 7]), np.linspace(0.8, 1.2, 8)
    with pm.Model():
        f = ensemble(learn_scale=True)
        level, effect = pm.Normal("level", 0.5, 0.7), pm.Normal("effect", 0, 0.4, shape=2)
        sigma = pm.LogNormal("sigma", 0, 0.3, shape=2)
        pm.Normal("y", z * (f[index] + level) + effect[GROUP], sigma[GROUP], observed=Y)
        draws = run_in_pymc(expect="gaussian")
    oracle, rng = oracle_for(learn_scale=True), np.random.default_rng(2)
    size = len(oracle.f)
    level, effect = rng.normal(0.5, 0.7, (size, 1)), rng.normal(0, 0.4, (size, 2))
    sigma = rng.lognormal(0, 0.3, (size, 2))
    mean = z * (oracle.f[:, index] + level) + effect[:, GROUP]
    loglik = stats.norm.logpdf(Y, mean, sigma[:, GROUP]).sum(1)
    compare(draws, oracle, loglik, level=level, effect=effect, sigma=sigma)


@pytest.mark.compiled
@pytest.mark.slow
def test_latent_layer(plain):
    with pm.Model():
        latent = pm.Normal("latent", ensemble(), 0.7)
        pm.Bernoulli("y", logit_p=2 * latent, observed=Y > 0)
        draws = run_in_pymc(expect="gaussian")
    oracle = plain["trees"]
    latent = np.random.default_rng(2).normal(oracle.f, 0.7)
    compare(draws, oracle, special.log_expit(2 * latent * np.sign(Y)).sum(1), latent=latent)


@pytest.mark.parametrize("basis", ["trees", "mixed"])
@pytest.mark.parametrize("path", ["gaussian", "general"])
@pytest.mark.slow
def test_two_outputs(basis, path):
    options = {"center": [0.2, -0.1], "scale": [1.0, 0.4], "learn_scale": True}
    oracle = oracle_for(basis=basis, outputs=2, **options)

    def terms(f):
        return normal_terms(Y, f[..., 0, :], np.exp(np.minimum(np.maximum(f[..., 1, :], -30), 30)))

    with pm.Model():
        f = ensemble(basis, shape=(2, 8), **options)
        if path == "gaussian":
            pm.Normal("y", f, 1.2, observed=[Y, -Y / 2])
            loglik = stats.norm.logpdf([Y, -Y / 2], oracle.f, 1.2).sum((1, 2))
        else:
            pm.Normal("y", f[0], pt.exp(f[1]), observed=Y)
            loglik = terms(oracle.f).sum(1)
        draws = run(
            expect=path,
            draws=3000 if basis == "trees" else 7500,
            sweeps=20 if path == "gaussian" else 8,
            surrogate=basis == "trees",
            terms=terms,
        )
    compare(draws, oracle, loglik)


@pytest.mark.compiled
@pytest.mark.slow
def test_two_ensembles(plain):
    with pm.Model():
        normal(ensemble() + GROUP * ensemble("mixed", "tau", X[:, 1:3]))
        idata = sample(3000, tune=100, chains=1, pgbart_gibbs={"sweeps": 8})
    mu, tau = plain["trees"], oracle_for(X[:, 1:3].copy(), seed=2, basis="mixed")
    loglik = normal_loglik(mu.f + GROUP * tau.f)
    compare(read_trace(idata), mu, loglik)
    compare(read_trace(idata, "tau"), tau, loglik)


@pytest.mark.slow
def test_visiting_a_share_of_the_learners(plain):
    with pm.Model():
        normal(ensemble("mixed"))
        draws = run(batch=(1.0, 0.5), sweeps=15)
    compare(draws, plain["mixed"], normal_loglik(plain["mixed"].f))
