"""A likelihood that is wrong about the noise is named with its remedy, and a right one is not."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from helpers import messages, sample
from scipy.special import expit

import pymc_gibbsprior as pgp

rng = np.random.default_rng(0)
N = 400
X = pd.DataFrame(rng.random((N, 4)), columns=["dose", "age", "site", "year"])
F = 2 * X["dose"].to_numpy() - 1
Y, W = rng.normal(F), rng.lognormal(size=N)
COUNTS = rng.poisson(10 * np.exp(F))
OVERDISPERSED = rng.poisson(10 * np.exp(F) * rng.gamma(4, 0.25, N))
SUCCESSES = rng.binomial(20, rng.beta(6 * expit(F), 6 * expit(-F)))


def normal(f, y):
    pm.Normal("y", f, pm.HalfNormal("sigma", y.std()), observed=y)


def weighted(f, w):
    pm.Potential("y", w * pm.logp(pm.Normal.dist(f, pm.HalfNormal("sigma")), Y))


CASES = {  # the likelihood, and what the warning must say
    "skewed": (lambda f: normal(f, np.exp(F + Y / 2)), "on the prediction.*TransformedNormal"),
    "by a column": (lambda f: normal(f, F + (Y - F) * (0.2 + X["age"])), "'age'.*Let sigma vary"),
    "too small": (lambda f: pm.Normal("y", f, 0.6, observed=Y), "larger.*give it a prior"),
    "Poisson": (
        lambda f: pm.Poisson("y", pm.math.exp(f), observed=OVERDISPERSED),
        "larger.*NegativeBinomial",
    ),
    "binomial": (lambda f: pm.Binomial("y", 20, logit_p=f, observed=SUCCESSES), "BetaBinomial"),
    "raw weights": (lambda f: weighted(f, 10 * W), "larger.*its weights w"),
    "quantile": (
        lambda f: pm.AsymmetricLaplace("y", mu=f, b=pm.HalfNormal("b", 9), q=0.9, observed=Y),
        "larger.*For a quantile",
    ),
    "right normal": (lambda f: normal(f, 1e6 * Y), None),
    "right Poisson": (lambda f: pm.Poisson("y", pm.math.exp(f), observed=COUNTS), None),
    "right logit": (lambda f: pm.Bernoulli("y", logit_p=f, observed=Y > 1.8), None),
    "right weights": (lambda f: weighted(f, W * W.sum() / (W @ W)), None),
}


def said_of(likelihood, table=X, learner=pgp.GibbsBART, **options):
    """Return what sampling and then `select` have said of the noise and of constraints."""
    with messages() as first, pm.Model():
        likelihood(learner("mu", table, **options))
        idata = sample(50, tune=150, chains=1)
    with messages() as second:
        pgp.select(idata)
    first, second = (
        [s for s in "\n".join(said).split("\n") if "noise is" in s or "monotone" in s]
        for said in (first, second)
    )
    assert first == second
    return first


@pytest.mark.slow_but("skewed", "right normal")
@pytest.mark.parametrize("case", CASES)
def test_the_noise_is_checked(case, shallow_nuts):
    likelihood, expected = CASES[case]
    said = said_of(likelihood)
    assert len(said) == (expected is not None)
    assert expected is None or pd.Series(said).str.contains(expected).all(), said


def test_counts_that_pymc_has_wrapped_are_refused():
    with pm.Model():
        pm.Poisson("y", pm.math.exp(pgp.GibbsBART("mu", X)), observed=10**8 * COUNTS)
        with pytest.raises(ValueError, match=r"y.astype\(float\)"):
            pgp.PGBARTGibbs()


@pytest.mark.slow
def test_a_table_of_cases_is_not_taken_for_raw_weights():
    cells = X[:40].round(1).drop_duplicates()
    ones = np.random.default_rng(1).binomial(50, expit(2 * cells["dose"] - 1))
    weights, y = np.r_[ones, 50 - ones], np.repeat([1, 0], len(cells))

    def likelihood(f):
        pm.Potential("y", weights * pm.logp(pm.Bernoulli.dist(logit_p=f), y))

    assert not said_of(likelihood, pd.concat([cells, cells]))


@pytest.mark.slow_but("the wrong way")
@pytest.mark.parametrize(
    ("effect", "is_named"),
    [(-F, True), (3 * F**2, True), (F, False), (0 * F, False)],
    ids=["the wrong way", "a valley", "the right way", "flat"],
)
def test_a_constraint_that_the_data_contradict_is_named(effect, is_named):
    y = effect + X["age"] + Y - F
    said = said_of(lambda f: normal(f, y), learner=pgp.GibbsMARS, monotone={"age": 1, "dose": 1})
    assert [text[:42] for text in said] == ["The data contradict `monotone` for 'dose':"] * is_named
