"""The stored format: it reads as documented, and whatever else is given is refused."""

import itertools
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from fixtures.make_fixture import build_model, table
from helpers import fit, hard_trees, regression, sample, step_data
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import pymc_gibbsprior as pgp
from pymc_gibbsprior._data.schema import Schema
from pymc_gibbsprior._ensemble.prior_draw import draw_stored
from pymc_gibbsprior._kernels.stored import products
from pymc_gibbsprior._kernels.stored.vector import FORMAT_VERSION, read_forest

FIXTURES = Path(__file__).parents[1] / "fixtures"
X, y = step_data()


def payload_of(vector):
    ring = vector[1:]
    start = np.flatnonzero(np.isnan(np.roll(ring, 1)) & ~np.isnan(ring))[0]
    return np.roll(ring, -start)[: np.count_nonzero(~np.isnan(ring))]


def signed(body):
    """Return a stored vector with these numbers and their checksum."""
    body = np.asarray(body, "<f8")
    return np.r_[0.0, body, zlib.crc32(body.tobytes()), np.nan]


def slow_predict(payload, x):
    """Evaluate one row, as docs/format.md describes."""
    k = int(payload[3])
    center, _, level = payload[10 : 10 + 3 * k].reshape(3, k)
    is_null = payload[11 + 3 * k]
    numbers = iter(payload[16 + 6 * k if payload[0] > 2 else 15 + 3 * k :])
    if payload[0] > 3:
        for _ in range(-(-int(next(numbers)) // 52)):  # the flags of relevance
            next(numbers)

    def take(n):
        return [next(numbers) for _ in range(int(n))]

    def gate_of(gate, first, value):
        missing = np.isnan(value)
        if gate > 10:  # one less the gate that falls, and has missing values on its other side
            return 1 - gate_of({11: 1, 12: 0, 13: 10, 14: 9}[gate], first, value)
        if gate < 4:
            return [value <= first, value <= first or missing, missing, not missing][gate]
        if gate == 4:
            bits = sum(int(word) << 52 * i for i, word in enumerate(take(first // 52 + 1)))
            return bits >> (0 if missing else int(value) + 1) & 1
        if gate < 9:
            slope, median = take(2)
            ceiling = next(numbers) if gate >= 7 else np.inf
            return min(max(0, slope * ((median if missing else value) - first)), ceiling)
        _, *points = take(first + 1)
        return gate == 10 if missing else np.interp(value, points, np.linspace(1, 0, len(points)))

    def node():
        column = int(next(numbers))
        if column < 0:
            return np.array(take(k)) if column == -1 else 0.0
        weight = gate_of(int(next(numbers)), next(numbers), x[column])
        return weight * node() + (1 - weight) * node()

    return center + level + (1 - is_null) * sum(node() for _ in range(int(payload[2])))


def curves(forest, codes, grid):
    """Return f on each row, as the first column runs over a grid."""
    leaves, f = products.products_of(forest), products.predict(forest, codes)
    points = np.arange(len(grid))
    return products.crossed(leaves, leaves.columns == 0, codes.T.copy(), f, grid[None], points)


def assert_reads_as_documented(vector, codes):
    forest = read_forest(vector)

    def slowly(rows):
        return np.array([slow_predict(payload_of(vector), row) for row in rows]).T

    np.testing.assert_allclose(products.predict(forest, codes), slowly(codes), atol=1e-10)
    grid, few = np.array([0.1, 0.45, np.nan]), codes[:20]
    expected = np.stack([slowly(np.c_[np.full(20, value), few[:, 1:]]) for value in grid], axis=1)
    np.testing.assert_allclose(curves(forest, few, grid), expected.swapaxes(1, 2), atol=1e-10)
    [means] = products.mean_curves(forest, few.T.copy(), np.array([0]), grid[None])
    np.testing.assert_allclose(means, expected.mean(axis=-1), atol=1e-10)


def messy_rows():
    rng = np.random.default_rng(0)
    rows = rng.random((300, 3))
    rows[:, 1] = np.arange(300) % 130
    rows[5, 0] = 999
    rows[rng.random(rows.shape) < 0.1] = np.nan
    return rows


def prior_draw(learner, **options):
    options |= {"shape": (2, 300), "center": [1, -2], "prior": pgp.GibbsPrior.uniform()}
    with pm.Model() as model:
        learner("mu", messy_rows(), beta=1.0, split_rules={1: "SubsetSplit"}, **options)
    ensemble = model["mu_forest"].owner.op.ensemble
    return draw_stored(ensemble, np.random.default_rng(0)), ensemble.schema.encoding.codes(
        messy_rows()
    )


@pytest.mark.parametrize(
    ("learner", "options"),
    [
        (pgp.GibbsBART, {"soft": False}),
        (pgp.GibbsBART, {}),
        (pgp.GibbsMARS, {}),
        (pgp.GibbsMARS, {"gates": ["hinge"]}),
    ],
)
def test_a_draw_reads_as_documented(learner, options):
    assert_reads_as_documented(*prior_draw(learner, **options))


def soft_tree(is_null):
    header = [2, 2, 1, 1, 3, 0, 1, 2 * (not is_null), 2, 1, 0.5, 1, 7, 0, is_null, 0.2, 0.3, 0.5]
    nodes = [0, 9, 3, 0.4, 0.1, 0.2, 0.7, 2, 10, 2, 0.3, 0.4, 0.6, -1, 1, -1, -2, -1, 4]
    return signed(header + nodes)


@pytest.mark.parametrize("is_null", [False, True])
def test_ramps_the_intercept_and_the_empty_state_read_as_documented(is_null):
    assert_reads_as_documented(soft_tree(is_null), messy_rows())
    assert (np.ptp(products.predict(read_forest(soft_tree(is_null)), X)) == 0) == is_null


def test_a_later_version_asks_for_an_upgrade():
    body = payload_of(soft_tree(False))[:-1]
    with pytest.raises(ValueError, match=rf"format version {FORMAT_VERSION + 1}\. Upgrade"):
        read_forest(signed([FORMAT_VERSION + 1, *body[1:]]))


def read_all_ways(vector, codes):
    """Use a vector as the analysis does. Say whether it was read, or else refused."""
    try:
        forest = read_forest(vector)
    except ValueError:
        return False
    codes = np.resize(codes, (len(codes), min(forest.header.n_columns, 10)))
    if forest.header.n_columns == codes.shape[1]:
        with np.errstate(all="ignore"):
            assert products.predict(forest, codes).shape == (len(forest.constant), len(codes))
            assert forest.split_columns.max(initial=0) < codes.shape[1]
            curves(forest, codes, codes[:2, 0].copy())
            products.mean_curves(forest, codes.T.copy(), np.array([0]), np.zeros((1, 2)))
    return True


NUMBERS = st.integers(-3, 12).map(float) | st.floats()


@settings(max_examples=200)
@given(arrays(np.float64, st.integers(0, 60), elements=NUMBERS))
def test_arbitrary_numbers_are_refused(numbers):
    for vector in (numbers, signed([2, *numbers]), np.r_[0, 1, numbers, np.nan]):
        assert not read_all_ways(vector, X)


@pytest.fixture(scope="module")
def bodies():
    vectors = [prior_draw(learner, m=2)[0] for learner in (hard_trees, pgp.GibbsMARS)]
    vectors.append(soft_tree(False))
    return [payload_of(vector)[:-1] for vector in vectors]


def test_an_edited_draw_with_a_true_checksum_gives_an_error_or_a_result(bodies):
    outcomes = []

    @settings(max_examples=400)
    @given(data=st.data())
    def edit(data):
        body = list(data.draw(st.sampled_from(bodies)))
        for _ in range(data.draw(st.integers(1, 3))):
            at = data.draw(st.integers(0, len(body) - 1))
            body[at : at + data.draw(st.integers(0, 2))] = data.draw(st.lists(NUMBERS, max_size=2))
        outcomes.append(read_all_ways(signed(body), messy_rows()[:20]))

    edit()
    assert 10 < sum(outcomes) < len(outcomes) - 10


@pytest.fixture(scope="module")
def idata():
    return fit(pd.DataFrame(X, columns=list("abc")), y, hard_trees)


def test_a_schema_with_any_byte_edited_gives_an_error_or_a_schema(idata):
    text, n_read = idata.constant_data["mu_schema"].to_numpy().tobytes(), 0
    for at, piece in itertools.product(range(len(text)), (b"", b"9", b"-1", b"null", b"[]", b'"')):
        try:
            schema = Schema.from_bytes(np.frombuffer(text[:at] + piece + text[at + 1 :], np.uint8))
        except ValueError:
            continue
        n_read += 1
        assert len(schema.features.of_column) == len(schema.encoding.columns)
        assert schema.features.of_column.max() < len(schema.features.names)
    assert 10 < n_read < 3 * len(text)


READERS = [
    pgp.inclusion,
    pgp.size_posterior,
    pgp.interactions,
    lambda trace: pgp.predict(trace, X),
    lambda trace: pgp.partial_dependence(trace, X, 0),
    lambda trace: pgp.to_pymc_bart(trace, X),
]


def with_posterior(trace, posterior):
    changed = trace.copy()
    changed["posterior"] = posterior
    return changed


DAMAGE = {
    "averaged": (lambda draws: draws.mean("chain"), "not a stored forest"),
    "cut": (lambda draws: draws.isel(mu_forest_dim_0=slice(50)), "not a stored forest"),
    "filled": (lambda draws: draws.fillna(0), "not a stored forest"),
    "rounded": (lambda draws: draws.round(6), "not a stored forest"),
    "float32": (lambda draws: draws.astype("float32"), "float32"),
    "float32 and back": (lambda draws: draws.astype("float32").astype(float), "float32"),
}


@pytest.mark.parametrize("name", DAMAGE)
def test_damaged_forests_are_refused(idata, name):
    damage, message = DAMAGE[name]
    damaged = with_posterior(idata, damage(idata.posterior.to_dataset()))
    for read in READERS:
        with pytest.raises(ValueError, match=message):
            read(damaged)


def joined(one, other):
    parts = [one.posterior.to_dataset(), other.posterior.to_dataset().assign_coords(chain=[2, 3])]
    return with_posterior(one, xr.concat(parts, "chain", join="outer"))


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        ("cba", {}),
        ("abc", {"groups": {"g": ["a", "b"]}}),
        ("abc", {"prior": pgp.GibbsPrior(zeta=2)}),
    ],
)
def test_fits_of_different_models_cannot_be_joined(idata, columns, options):
    both = joined(idata, fit(pd.DataFrame(X, columns=list(columns)), y, hard_trees, **options))
    for read in READERS:
        with pytest.raises(ValueError, match="Only fits of one model can be joined"):
            read(both)


def test_joining_chains_of_unequal_length_says_what_is_left_out(idata):
    shorter = idata.isel(draw=slice(15), missing_dims="ignore")
    with pytest.warns(UserWarning, match="unequal lengths.*leaves out 10"):
        assert pgp.predict(joined(idata, shorter), X).shape == (4, 15, 40)


@pytest.mark.compiled
@pytest.mark.parametrize("name", ["trees", "hinges"])
@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_saved_trace_of_each_version_predicts_the_same(version, name):
    trace = xr.open_datatree(FIXTURES / f"format_{version}.nc")
    np.testing.assert_allclose(pgp.predict(trace, table(), name), trace.posterior[name], atol=1e-10)
    assert set(pgp.inclusion(trace, name).index) == {"size", "when", "labels", "gaps"}
    with build_model():
        pgp.set_covariates(name, table()[::-1])
        result = pm.sample_posterior_predictive(trace, var_names=[name], progressbar=False)
    np.testing.assert_allclose(
        result.posterior_predictive[name], trace.posterior[name][..., ::-1], atol=1e-10
    )


def test_the_saved_trace_of_version_5_has_each_gate_both_ways():
    trace = xr.open_datatree(FIXTURES / "format_5.nc")
    kinds = pgp.forest_table(trace, "hinges", chain=[0, 1], draw=range(8)).groupby("kind")["slope"]
    assert (kinds.min()[["step", "ramp", "hinge"]] < 0).all()
    assert (kinds.max()[["step", "ramp", "hinge"]] > 0).all()


def test_a_chain_can_start_from_a_forest_of_version_1():
    draw = xr.open_datatree(FIXTURES / "format_1.nc").posterior.isel(chain=0, draw=-1)
    start = {"trees_forest": draw["trees_forest"].to_numpy()}
    options = {"initvals": start, "tune": 0, "chains": 1}
    options["pgbart_gibbs"] = {"sweeps": 1, "batch": 0.01}
    later = sample(1, model=build_model(center=0, scale=1), **options)
    before = pgp.split_counts(xr.open_datatree(FIXTURES / "format_1.nc"), "trees")[0, -1]
    assert np.abs(pgp.split_counts(later, "trees") - before.to_numpy()).sum() < before.sum() / 2


def test_a_chain_cannot_start_from_the_forest_of_another_model(idata):
    start = {"mu_forest": idata.posterior["mu_forest"][0, -1].to_numpy()}
    other = regression(pd.DataFrame(X + 1, columns=list("abc")), y, hard_trees)
    with pytest.raises(ValueError, match="from a different model"):
        sample(model=other, initvals=start)
