"""How long an estimator samples, what it keeps, and what it then says."""

import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import messages
from sklearn.exceptions import ConvergenceWarning

import pymc_gibbsprior as pgp
from pymc_gibbsprior._posterior.agreement import Doubt
from pymc_gibbsprior._refit.continuation import Runner
from pymc_gibbsprior.estimators import GibbsRegressor, _base, _sampling

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.random((80, 4)), columns=list("abcd"))
y = rng.normal(X @ [3, 0.6, 0.4, 0], 0.5)
SMALL = {"family": "normal", "m": 5, "tune": 50, "chains": 2, "random_state": 0}


def forests(fit):
    return fit.idata_.posterior["mu_forest"].to_numpy()


@pytest.fixture(scope="module")
def auto():
    return GibbsRegressor(**SMALL).fit(X, y)


@pytest.mark.slow
class TestUntilItRepeats:
    def test_it_stops_once_every_relevance_is_precise(self, auto):
        first = auto.idata_.isel(draw=slice(250), missing_dims="ignore")
        with messages():
            assert pgp.inclusion(first)["relevance_mcse"].max() > 0.025
        assert 0.0125 < pgp.inclusion(auto.idata_)["relevance_mcse"].max() <= 0.025
        assert str(auto.summary()).endswith("The fit passed its checks.")

    @pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
    def test_the_seed_alone_fixes_the_draws(self, auto, monkeypatch):
        monkeypatch.setattr("pymc_gibbsprior._refit.growing._LONG_ROUND", 0.0)  # a slow machine
        again = GibbsRegressor(**SMALL, n_jobs=2).fit(X, y)
        np.testing.assert_array_equal(forests(again), forests(auto))

    def test_a_nuisance_is_no_problem_and_two_problems_get_one_piece_of_advice(self, auto):
        fit = pickle.loads(pickle.dumps(auto))
        fit.idata_.posterior["sigma"][1] += 1
        assert fit.summary().is_reliable
        fit.idata_.sample_stats["diverging"][:, ::10] = True
        [problem] = fit.summary().problems
        assert problem.startswith("NUTS diverged in 10% of the draws. Sample `fit.model_`")
        fit.idata_.sample_stats["rejected_no_room"][:] = 1
        room, nuts = fit.summary().problems
        assert room.endswith("Fit again with m=10, which makes more room.")
        assert nuts == "NUTS diverged in 10% of the draws."
        fit.idata_ = fit.idata_.isel(chain=[0])
        assert "at least 2 `chains`" in str(fit.summary())


@pytest.fixture
def never_satisfied(monkeypatch, cheap_draws):
    """Make every number of draws 25 times as small. Return the function that sets the doubt."""
    for name in ("AUTO_TUNING", "_FIRST_DRAWS", "_LONG_CHAIN", "_MOST_DRAWS", "ROUND"):
        monkeypatch.setattr(_sampling, name, getattr(_sampling, name) // 25)

    def doubt(stay_apart):
        doubts = [Doubt("it", 9.0, stay_apart)]
        monkeypatch.setattr(_base, "find_doubts", lambda *arguments, threshold: doubts)

    return doubt


@pytest.mark.filterwarnings("ignore:The chains disagree", "ignore:The noise is")
@pytest.mark.parametrize(("stay_apart", "shape"), [(False, (2, 340)), (True, (12, 40))])
@pytest.mark.slow
def test_it_adds_draws_or_chains_up_to_the_cap(never_satisfied, stay_apart, shape):
    """The cap is here 720 draws, with 20 of tuning for each chain."""
    never_satisfied(stay_apart)
    fit = GibbsRegressor(**SMALL | {"tune": 5}).fit(X, y)
    assert forests(fit).shape[:2] == shape
    assert len(np.unique(forests(fit)[:, -1, 0])) == shape[0]


@pytest.mark.filterwarnings("ignore:The chains disagree", "ignore:The noise is")
@pytest.mark.parametrize(("m", "expected"), [(None, 200), (50, 50)])
@pytest.mark.slow
def test_it_starts_again_with_more_trees_unless_m_is_given(
    never_satisfied, monkeypatch, m, expected
):
    never_satisfied(True)
    monkeypatch.setattr("pymc_gibbsprior._pymc.step.trees_for", lambda *arguments: 200)
    fit = GibbsRegressor(**SMALL | {"tune": 5, "m": m}).fit(X, y)
    assert fit.m_ == expected
    assert len(forests(fit)) == {50: 12, 200: 4}[expected]
    copy = pickle.loads(pickle.dumps(fit))
    options = {"draws": 1, "tune": 50, "progressbar": False}
    assert pgp.extend(copy.idata_.isel(chain=[0]), copy.model_, **options).posterior.sizes["draw"]


@pytest.mark.filterwarnings("ignore:The chains disagree", "ignore:The noise is")
@pytest.mark.parametrize(("n_runs", "shape"), [(0, None), (1, (1, 10)), (5, (2, 20))])
def test_an_interrupt_keeps_what_was_drawn(never_satisfied, monkeypatch, n_runs, shape):
    never_satisfied(False)
    run, left = Runner.run, [None] * n_runs

    def interrupted(*arguments):
        if not left:
            raise KeyboardInterrupt
        return left.pop() or run(*arguments)

    monkeypatch.setattr(Runner, "run", interrupted)
    fit = GibbsRegressor(**SMALL | {"tune": 5})
    if shape is None:
        with pytest.raises(KeyboardInterrupt):
            fit.fit(X, y)
    else:
        with pytest.warns(UserWarning, match="interrupted by KeyboardInterrupt") as caught:
            assert forests(fit.fit(X, y)).shape[:2] == shape
        assert [w.filename for w in caught if "interrupted" in str(w.message)] == [__file__]
        assert np.isfinite(fit.predict(X)).all()


@pytest.mark.parametrize(
    ("is_terminal", "verbose", "is_shown"),
    [("1", False, True), ("0", False, False), ("0", True, True)],
)
def test_a_terminal_shows_the_progress(monkeypatch, capsys, is_terminal, verbose, is_shown):
    monkeypatch.setenv("TTY_COMPATIBLE", is_terminal)
    monkeypatch.setenv("TERM", "xterm")
    with messages():
        GibbsRegressor(**SMALL | {"tune": 2}, draws=3, verbose=verbose).fit(X, y)
    assert ("2 new chains of 3 draws" in "".join(capsys.readouterr())) == is_shown


@pytest.mark.slow
def test_a_set_number_of_draws_that_is_too_small_is_told_what_to_pass():
    with pytest.warns(ConvergenceWarning, match=r"Fit again with chains=2 and draws=\d+, or add"):
        fit = GibbsRegressor(**SMALL, draws=100).fit(X, y)
    assert forests(fit).shape[:2] == (2, 100)
