"""ArviZ's model comparison, and `kfold`."""

from concurrent.futures import ThreadPoolExecutor

import arviz as az
import numpy as np
import pymc as pm
import pymc_bart as pmb
import pytest
from helpers import dask_client, regression, sample, step_data
from scipy import special, stats

import pymc_gibbsprior as pgp
from pymc_gibbsprior._refit.belonging import check_belongs

pytestmark = pytest.mark.filterwarnings("ignore:Folds? .* did not converge")

X, y = step_data(30)
FOLDS = np.arange(30) % 3
OPTIONS = {"tune": 20, "cores": 1, "progressbar": False}


def constant_mean():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, 3), 1.5, observed=y)
    return model


@pytest.fixture(scope="module")
def fitted():
    model = regression(X, y)
    idata = sample(model=model)
    return idata, model, pgp.kfold(idata, model, folds=FOLDS, random_seed=7, **OPTIONS)


def test_kfold_equals_a_loop_written_by_hand(fitted):
    expected = np.zeros(30)
    for fold in range(3):
        test = fold == FOLDS
        with pm.Model():
            mu = pgp.GibbsBART("mu", X, y, m=5)
            pm.Normal("y", mu[np.flatnonzero(~test)], 0.5, observed=y[~test])
            same_prior = {"_recorded": check_belongs(*fitted[:2])}
            f = pgp.predict(sample(random_seed=7 + fold, pgbart_gibbs=same_prior), X[test])
        expected[test] = special.logsumexp(
            stats.norm.logpdf(y[test], f, 0.5), axis=(0, 1), b=1 / 40
        )
    np.testing.assert_allclose(fitted[2].elpd_i, expected, rtol=1e-6)
    assert fitted[2].elpd == pytest.approx(expected.sum())


@pytest.mark.slow
def test_a_fold_that_did_not_converge_shows_and_warns():
    model = constant_mean()
    idata = sample(300, tune=100, model=model)
    options = {"k": 2, "cores": 1, "progressbar": False}
    good = pgp.kfold(idata, model, tune=100, **options)
    assert good.folds["converged"].all()
    assert not good.warning
    with pytest.warns(UserWarning, match="Folds 0, 1 of 2 did not converge.*tune=4000"):
        bad = pgp.kfold(
            idata, model, tune=0, nuts={"step_scale": 1e-5, "max_treedepth": 1}, **options
        )
    assert not bad.folds["converged"].any()
    assert bad.warning


@pytest.mark.slow
@pytest.mark.compiled
def test_a_wrong_likelihood_gets_its_score_and_is_not_said_to_be_unconverged():
    rng = np.random.default_rng(0)
    x = rng.random(400)
    with pm.Model() as model:
        y = rng.normal(0, 0.1 + 2 * (x > 0.75))
        pm.Normal("y", pgp.GibbsBART("mu", x, m=5), pm.HalfNormal("sigma"), observed=y)
    with pytest.warns(UserWarning, match="The noise is less even"):
        idata = sample(400, tune=200, model=model)
    result = pgp.kfold(idata, model, k=2, tune=200, cores=1, progressbar=False)
    assert result.folds["converged"].all()
    assert not result.warning


@pytest.mark.slow
def test_results_do_not_depend_on_the_executor(fitted, tmp_path):
    idata, model, expected = fitted
    with dask_client() as client, ThreadPoolExecutor(2) as threads:
        for executor in (client.get_executor(), threads):
            result = pgp.kfold(
                idata, model, folds=FOLDS, random_seed=7, executor=executor, **OPTIONS
            )
            np.testing.assert_array_equal(result.elpd_i, expected.elpd_i)
        # The same call, after its cause of failure has gone, is not answered from Dask's memory.
        needed = tmp_path / "needed"
        options = {"folds": FOLDS, "random_seed": 7, "executor": client.get_executor()} | OPTIONS
        options["callback"] = lambda **_: needed.stat()
        with pytest.raises(pgp.KFoldError) as caught:
            pgp.kfold(idata, model, **options)
        needed.touch()
        result = pgp.kfold(idata, model, finished=caught.value.finished, **options)
        np.testing.assert_array_equal(result.elpd_i, expected.elpd_i)


class Recording(ThreadPoolExecutor):
    """Notes the rows of each fold, and fails on the folds that hold a given row."""

    def __init__(self, bad_rows=()):
        super().__init__(1)
        self.rows, self.bad_rows = [], bad_rows

    def submit(self, function, *job):
        self.rows.append(job[2])
        return super().submit(
            *((int, "broken") if np.isin(self.bad_rows, job[2]).any() else (function, *job))
        )


def test_a_failed_fold_is_named_and_the_others_are_kept(fitted):
    idata, model, expected = fitted
    options = {"folds": FOLDS, "random_seed": 7} | OPTIONS
    with (
        Recording([1]) as executor,
        pytest.raises(pgp.KFoldError, match=r"fold 1: .*broken") as caught,
    ):
        pgp.kfold(idata, model, executor=executor, **options)
    with Recording() as executor:
        result = pgp.kfold(
            idata, model, executor=executor, finished=caught.value.finished, **options
        )
    assert len(executor.rows) == 1
    np.testing.assert_array_equal(result.elpd_i, expected.elpd_i)


def test_groups_are_held_out_whole(fitted):
    groups = np.repeat(list("abcde"), 6)
    with Recording(range(30)) as executor, pytest.raises(pgp.KFoldError):
        pgp.kfold(*fitted[:2], k=3, groups=groups, executor=executor)
    assert sorted(g for rows in executor.rows for g in set(groups[rows])) == list("abcde")
    for arguments in (
        {"k": 1},
        {"tune": -1},
        {"draws": 0},
        {"groups": groups[1:]},
        {"folds": np.zeros(30)},
        {"var_name": "mu"},
    ):
        with pytest.raises(ValueError, match=next(iter(arguments))):
            pgp.kfold(*fitted[:2], **arguments)


def test_out_of_fold_predictions_are_those_that_were_scored(fitted):
    options = {"folds": FOLDS, "random_seed": 7} | OPTIONS
    draws = pgp.kfold(*fitted[:2], predictions=["mu", "y"], **options).predictions
    scores = special.logsumexp(stats.norm.logpdf(y, draws["mu"], 0.5), axis=(0, 1), b=1 / 40)
    np.testing.assert_allclose(scores, fitted[2].elpd_i, rtol=1e-6)
    assert (draws["y"] - draws["mu"]).std() == pytest.approx(0.5, rel=5 / np.sqrt(2400))
    for name in ("nothing", "mu_size"):
        with pytest.raises(ValueError, match="`predictions`"):
            pgp.kfold(*fitted[:2], predictions=name, **options)


def test_with_groups_the_standard_errors_are_by_group(fitted):
    groups = np.repeat(list("edcba"), 6)
    model = constant_mean()
    results = [
        pgp.kfold(*pair, k=2, groups=groups, **OPTIONS)
        for pair in (fitted[:2], (sample(model=model), model))
    ]
    trees, plain = (result.by_row.elpd_i.to_numpy().reshape(5, 6).sum(1) for result in results)
    assert results[0].se == pytest.approx(np.sqrt(5 * trees.var()))
    for scores in (results, [result.by_group for result in results]):
        table = az.compare(dict(enumerate(scores)), round_to="none")
        assert table["dse"].max() == pytest.approx(np.sqrt(5 * (trees - plain).var()))


def test_compare_takes_kfold_results(fitted, capsys):
    model = constant_mean()
    plain = pgp.kfold(sample(model=model), model, folds=FOLDS, tune=20, cores=1)
    assert "Folds" in capsys.readouterr().out
    assert list(az.compare({"plain": plain, "trees": fitted[2]}).index) == ["trees", "plain"]


@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
@pytest.mark.slow
def test_loo_across_kinds_of_model():
    models = {
        learner.__name__: regression(X, y, learner)
        for learner in (pgp.GibbsBART, pgp.GibbsMARS, pmb.BART)
    }
    fits = {}
    for name, model in (models | {"plain": constant_mean()}).items():
        fits[name] = pm.compute_log_likelihood(
            sample(100, tune=100, model=model), model=model, progressbar=False
        )
    for name in models:
        expected = stats.norm.logpdf(y, fits[name].posterior["mu"], 0.5)
        np.testing.assert_allclose(fits[name].log_likelihood["y"], expected)
    ranking = az.compare(fits)
    assert set(ranking.index) == set(fits)
    assert ranking["rank"]["GibbsBART"] < ranking["rank"]["plain"]


@pytest.mark.parametrize("unit", [1.0, 1e-3], ids=["far below 0", "far above 0"])
def test_stacking_weighs_large_groups_by_which_model_wins_them(unit):
    """The exponentials of such totals are 0, or infinite."""
    groups = np.arange(1800) % 3
    noise = unit * np.random.default_rng(0).normal(0, np.where(groups, 1, 3))
    results = {}
    for name, sigma in {"narrow": 1.0, "wide": 3.0, "far too wide": 9.0}.items():
        with pm.Model() as model:
            pm.Normal("y", 0.01 * unit * pm.Normal("mean"), sigma * unit, observed=noise)
        idata = sample(5, tune=5, chains=1, model=model)
        results[name] = pgp.kfold(idata, model, k=2, groups=groups, **OPTIONS | {"tune": 5})
    table = az.compare(results, round_to="none").loc[list(results)]
    np.testing.assert_allclose(table["weight"], [2 / 3, 1 / 3, 0], atol=0.01)
    totals = np.array([result.elpd_i for result in results.values()])
    np.testing.assert_allclose(totals.sum(axis=1), table["elpd"])
    gaps = totals - totals[table["rank"].argmin()]
    np.testing.assert_allclose(table["dse"], np.sqrt(3 * gaps.var(axis=1)))


def test_the_chains_can_be_left_to_pymc(fitted):
    result = pgp.kfold(*fitted[:2], k=2, chains=None, draws=5, predictions="mu", **OPTIONS)
    assert result.predictions.sizes["chain"] == 2


@pytest.mark.parametrize("limit", ["each row's own", "one for all"])
def test_a_draw_out_of_fold_keeps_only_a_limit_that_is_not_the_rows_outcome(limit):
    is_censored = y > 2
    observed = np.where(is_censored, 2 - X[:, 1] * (limit != "one for all"), y)
    upper = 2.0 if limit == "one for all" else np.where(is_censored, observed, np.inf)
    with pm.Model() as model:
        pm.Censored("y", pm.Normal.dist(pm.Normal("mu"), 2), None, upper, observed=observed)
    draws = pgp.kfold(sample(model=model), model, k=2, predictions="y", **OPTIONS).predictions["y"]
    assert (draws == observed).any() == (limit == "one for all")
    assert (draws[..., is_censored] > 2).any() == (limit != "one for all")
