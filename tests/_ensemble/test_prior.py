"""`GibbsPrior` and its urn."""

import dataclasses
import itertools
import math

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracle import variable_probabilities
from scipy import special

from pymc_gibbsprior import GibbsPrior
from pymc_gibbsprior._kernels.structure import urn as polya
from pymc_gibbsprior._prior import dirichlet_parameter, log_size_pmf


@numba.njit
def next_probabilities(urn, sequence):
    for variable in sequence:
        polya.add(urn, variable)
    return np.array([polya.next_chance(urn, j) for j in range(len(urn.order))])


def psi(prior, n, sequence):
    urn = polya.new_urn(log_size_pmf(prior, n), dirichlet_parameter(prior, n))
    return next_probabilities(urn, np.array(sequence, dtype=np.int64))


def log_probability(prior, n, sequence):
    return sum(np.log(psi(prior, n, sequence[:i])[j]) for i, j in enumerate(sequence))


priors = st.one_of(
    st.builds(GibbsPrior, st.floats(-3, 8), st.floats(1e-3, 1e7)),
    st.builds(GibbsPrior.dart, st.floats(1e-2, 1e3)),
    st.builds(GibbsPrior.spike_and_forest, st.floats(0, 4)),
    st.just(GibbsPrior.uniform()),
)


@given(priors, st.integers(1, 300), st.data())
def test_probabilities_sum_to_one_and_ignore_the_order(prior, n, data):
    sequence = data.draw(st.lists(st.integers(0, min(n - 1, 6)), max_size=14))
    assert psi(prior, n, sequence).sum() == pytest.approx(1, abs=1e-8)
    shuffled = data.draw(st.permutations(sequence))
    expected = log_probability(prior, n, shuffled)
    assert log_probability(prior, n, sequence) == pytest.approx(expected, abs=1e-7)


joint_log_prior = numba.njit(lambda urn: polya.log_prior(urn))


@given(priors, st.integers(1, 300), st.data())
def test_the_joint_prior_is_the_product_of_the_urns_chances(prior, n, data):
    sequence = data.draw(st.lists(st.integers(0, min(n - 1, 6)), max_size=14))
    urn = polya.new_urn(log_size_pmf(prior, n), dirichlet_parameter(prior, n))
    next_probabilities(urn, np.array(sequence, dtype=np.int64))
    assert joint_log_prior(urn) == pytest.approx(log_probability(prior, n, sequence), abs=1e-7)


@pytest.mark.parametrize("prior", [GibbsPrior(), GibbsPrior.dart(2.0), GibbsPrior.uniform()])
def test_the_joint_prior_with_weights_sums_to_one(prior):
    weights = np.array([4.0, 1.0, 0.25])
    chances = {}
    for sequence in itertools.product(range(3), repeat=3):
        urn = polya.new_urn(log_size_pmf(prior, 3), dirichlet_parameter(prior, 3), weights, 3)
        next_probabilities(urn, np.array(sequence))
        chances[sequence] = math.exp(joint_log_prior(urn))
    assert sum(chances.values()) == pytest.approx(1)
    assert chances[0, 1, 1] / chances[2, 1, 1] == pytest.approx(16)


def test_a_sequence_has_the_probability_of_the_hierarchical_form():
    n, a, sequence = 5, 0.7, [0, 3, 0, 0, 3, 1]
    pmf, total = np.arange(1, n + 1) ** -1.5, 0.0
    for d in range(1, n + 1):
        for active in itertools.combinations(range(n), d):
            if set(sequence) <= set(active):
                polya_term = np.prod([special.poch(a, sequence.count(j)) for j in active])
                total += (
                    pmf[d - 1] / pmf.sum() / math.comb(n, d) * polya_term / special.poch(a * d, 6)
                )
    assert log_probability(GibbsPrior(1.5, a), n, sequence) == pytest.approx(np.log(total))


@pytest.mark.parametrize("n_splits", [0, 3, 20, 5000])
def test_the_urn_is_stable_with_100_000_variables(n_splits):
    n, sequence = 100_000, np.arange(n_splits) % 7
    used, d = min(n_splits, 7), np.arange(max(min(n_splits, 7), 1), n + 1.0)
    terms = special.gammaln(d + 1) - special.gammaln(d - used + 1) - np.log(d)
    terms += special.gammaln(d) - special.gammaln(d + n_splits)
    expected = special.softmax(terms) @ ((d - used) / (d + n_splits))
    probabilities = psi(GibbsPrior(), n, sequence)
    assert probabilities[used:].sum() == pytest.approx(expected, rel=1e-7)
    assert probabilities.sum() == pytest.approx(1)


@pytest.mark.parametrize("zeta", [-500, 0, 500])
@pytest.mark.parametrize("concentration", [1e-200, 1e-8, 1e12, 1e200])
@pytest.mark.parametrize(("n", "sequence"), [(1, [0, 0]), (3, [0, 1, 2, 2]), (50, [4] * 9)])
def test_extremes_stay_finite(zeta, concentration, n, sequence):
    prior = GibbsPrior(zeta, concentration)
    assert psi(prior, n, sequence).sum() == pytest.approx(1)
    assert prior.size_distribution(n, 12).sum() == pytest.approx(1)


@pytest.mark.parametrize(
    ("prior", "options"),
    [
        (GibbsPrior(), {}),
        (GibbsPrior(size_pmf=[0, 2, 0, 1], concentration=0.4), {"pmf": [0, 2, 0, 1], "a": 0.4}),
        (GibbsPrior.dart(), {"dart": "learned"}),
        (GibbsPrior.dart(2), {"dart": 2}),
        (GibbsPrior.spike_and_forest(0.5), {"a": np.inf, "zeta": 0.5}),
        (GibbsPrior.uniform(), {"uniform": True}),
    ],
)
def test_size_distribution(prior, options):
    rng, size = np.random.default_rng(0), 100_000
    counts = rng.multinomial(9, variable_probabilities(rng, size, 6, **options)[0])
    simulated, pmf = (
        np.bincount((counts > 0).sum(1), minlength=7) / size,
        prior.size_distribution(6, 9),
    )
    assert (np.abs(simulated - pmf) <= 4.5 * np.sqrt(pmf * (1 - pmf) / size)).all()
    assert prior.size_distribution(6, 0) == pytest.approx([1, 0, 0, 0, 0, 0, 0])


@pytest.mark.parametrize(
    "arguments",
    [
        {"zeta": np.nan},
        {"zeta": "1"},
        {"concentration": 0},
        {"size_pmf": [0.5, -0.1]},
        {"size_pmf": [0, 0]},
        {"size_pmf": [[1.0]]},
        {"size_pmf": [1, np.inf]},
        {"size_pmf": [1], "zeta": 2},
    ],
)
def test_an_invalid_prior_is_refused_by_name(arguments):
    with pytest.raises(ValueError, match=next(iter(arguments))):
        GibbsPrior(**arguments)


def test_a_prior_is_an_immutable_value():
    pmf = np.array([1.0, 2.0])
    prior = GibbsPrior(size_pmf=pmf)
    pmf[0] = 9
    assert {prior} == {GibbsPrior(size_pmf=[1, 2])}
    assert GibbsPrior.dart(1.0) not in (GibbsPrior(), GibbsPrior.dart())
    assert [repr(GibbsPrior.dart()), repr(GibbsPrior.uniform())] == [
        "GibbsPrior.dart()",
        "GibbsPrior.uniform()",
    ]
    with pytest.raises(dataclasses.FrozenInstanceError):
        prior.zeta = 2
    with pytest.raises(ValueError, match="size_pmf"):
        prior.size_distribution(1, 5)
