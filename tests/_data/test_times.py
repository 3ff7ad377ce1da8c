"""What censored times show without a model, and the knots of their baseline."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special, stats

from pymc_gibbsprior._data.knots import place_time_knots
from pymc_gibbsprior._data.times import Times, kaplan_meier
from pymc_gibbsprior._kernels.transformation import find_heights

rng = np.random.default_rng(0)
DAYS, LEAVES = np.ceil(30 * rng.weibull(1.3, (2, 200)))


def censored(time, event, entry=0.0):
    return Times(time, np.where(event, time, np.inf), 0 * time + entry)


def test_kaplan_meier_and_its_band_are_scipys_and_a_weight_counts_rows():
    time, event, counts = np.minimum(DAYS, LEAVES), DAYS <= LEAVES, 1 + np.arange(200) % 3
    repeated = stats.CensoredData.right_censored(time.repeat(counts), ~event.repeat(counts))
    theirs, at = stats.ecdf(repeated).sf, np.arange(1, 40, 2.5)
    band = theirs.confidence_interval(0.9, method="log-log")
    expected = [each.evaluate(at) for each in (theirs, band.low, band.high)]
    ours = kaplan_meier(censored(time, event), 1.0 * counts)
    np.testing.assert_allclose(ours.at(at, 0.9), expected)
    later = kaplan_meier(censored(time, event), 1.0 * counts, given=10).at(at, 0.9)[0]
    np.testing.assert_allclose(later, np.minimum(expected[0] / theirs.evaluate(10), 1))


def test_a_row_is_at_risk_only_after_its_entry():
    times = censored(np.array([2.0, 4, 5, 6]), [True, True, False, True], np.array([0, 0, 2, 4.5]))
    estimate = kaplan_meier(times, np.ones(4))
    np.testing.assert_allclose(estimate.survival, [1 / 2, 1 / 4, 0])
    assert times.at_risk(np.array([0, 3, 5.5])).tolist() == [2, 2, 1]


def test_with_intervals_it_maximises_the_likelihood():
    time = np.minimum(np.ceil(DAYS / 10), 6)
    lower = np.maximum(time - rng.integers(1, 4, 200), 0)
    upper = time + rng.integers(0, 2, 200)
    holds = (lower[:, None] < np.arange(1, 8)) & (np.arange(1, 8) <= upper[:, None])
    best = optimize.minimize(lambda x: -np.log(holds @ special.softmax(x)).sum(), np.zeros(7))
    estimate = kaplan_meier(Times(lower, upper, 0 * time), np.ones(200))
    np.testing.assert_allclose(estimate.survival, 1 - special.softmax(best.x).cumsum(), atol=2e-3)


def test_the_starting_log_normal_sees_through_censoring_and_late_entry():
    time, entry = np.exp(rng.normal(5, 0.7, 20_000)), rng.uniform(0, 150, 20_000)
    times = censored(np.minimum(time, 160), time < 160, entry).take(time > entry)
    np.testing.assert_allclose(times.log_normal(), [5, 0.7], atol=0.04)


def test_rounded_times_are_heaps_that_reach_back_to_the_time_before():
    years = np.minimum(np.ceil(DAYS / 20), 3)
    placed = place_time_knots(censored(years, DAYS < 70))
    np.testing.assert_array_equal(placed.knots[1:-1], [1, 2, 3])
    np.testing.assert_array_equal(placed.heaps, [1, 2, 3, np.nan])


TIMES = st.floats(1e-3, 1e4) | st.sampled_from([0.0, 0.3, 0.1 + 0.2, 1.0, 1e9])


@given(st.lists(st.tuples(TIMES, st.booleans()), max_size=40), st.integers(0))
def test_any_times_have_an_increasing_baseline(rows, seed):
    time, event = np.transpose([(2.0, True), *rows])
    knots, _, shares, design, base = place_time_knots(censored(time, event))
    scores = np.random.default_rng(seed).uniform(-1.4, 1.4, design.shape[1])
    assert (np.diff(find_heights(scores, design, base, shares)) > 0).all()
    assert 0 < knots[0] < time.max() < knots[-1]
