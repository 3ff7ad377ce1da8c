"""`GibbsCausal` finds known effects, says where overlap fails, and is the manual's model."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from helpers import prior_of
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning

from pymc_gibbsprior.estimators import GibbsCausal

SHORT = {"draws": 200, "tune": 200, "chains": 1, "random_state": 0}


def study(n, strength=3.0):
    """Return X, the prognosis, a treatment that follows it, and a generator."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"severity": rng.random(n), "age": rng.uniform(20, 80, n)})
    X["sex"] = rng.choice(["F", "M"], n)
    prognosis = (X["severity"] - 0.5).to_numpy()
    return X, prognosis, rng.random(n) < expit(strength * prognosis), rng


@pytest.mark.slow
def test_a_varying_effect_in_dollars_despite_confounding():
    X, prognosis, treated, rng = study(500)
    effect = np.where(X["sex"] == "F", 4000.0, 1000.0)
    y = rng.normal(3e4 + 2e4 * prognosis + treated * effect, 2000)
    fit = GibbsCausal(**SHORT).fit(X.assign(arm=treated), y, "arm")
    assert y[treated].mean() - y[~treated].mean() > 2 * effect.mean()
    table = pd.concat([fit.average_effect(), fit.average_effect("sex")])
    truths = [effect.mean(), effect[treated].mean(), effect[~treated].mean(), 4000, 1000]
    assert table.index.tolist() == ["all", "treated", "untreated", "F", "M"]
    assert (np.abs(table["mean"] - truths) < table["high"] - table["low"]).all()
    assert (table["high"] - table["low"]).max() < 1500
    assert fit.effect(X)[treated].mean() == pytest.approx(table.loc["treated", "mean"])
    assert fit.get_support().tolist() == [False, False, True, False]
    assert fit.p_constant_ < 0.01


@pytest.mark.compiled
@pytest.mark.slow
def test_a_binary_outcome_gives_changes_in_risk():
    X, prognosis, treated, rng = study(1200)
    risks = expit(4 * prognosis - 1), expit(4 * prognosis + 0.5)
    fit = GibbsCausal(**SHORT).fit(X, rng.random(1200) < np.where(treated, *risks[::-1]), treated)
    mean, low, high = fit.average_effect().loc["all", ["mean", "low", "high"]]
    assert abs(mean - np.mean(risks[1] - risks[0])) < high - low < 0.15
    assert np.std(fit.effect(X) - (risks[1] - risks[0])) < np.std(risks[1] - risks[0])
    assert not fit.get_support().any()
    assert fit.p_constant_ > 0.3


@pytest.mark.compiled
@pytest.mark.slow
def test_a_small_and_noisy_arm_has_its_own_sigma_and_no_modifier():
    X, prognosis, _, rng = study(500)
    treated = rng.random(500) < 0.12
    fit = GibbsCausal(**SHORT).fit(X, rng.normal(prognosis + treated, 1 + 2 * treated), treated)
    sigma = fit.idata_.posterior["sigma"].sel(arm=["untreated", "treated"], chain=0)
    assert (np.abs(sigma.mean("draw") - [1, 3]) < 3 * sigma.std("draw")).all()
    assert not fit.get_support().any()
    assert fit.p_constant_ > 0.3


@pytest.mark.slow
def test_an_average_over_rows_with_no_counterpart_is_named():
    X, prognosis, _, rng = study(200)
    treated = (X["sex"] == "F") & (rng.random(200) < 0.7)
    fit = GibbsCausal(**SHORT | {"draws": 40, "tune": 80})
    with pytest.warns(ConvergenceWarning, match="no counterpart.*The row 'matched'"):
        fit.fit(X, rng.normal(prognosis), treated)
    with pytest.raises(ValueError, match="`by` must be one column"):
        fit.average_effect(X[["sex", "age"]])
    with pytest.warns(UserWarning, match=r"no counterpart in the other arm: 'M' \(\d+%\)\."):
        table = fit.average_effect("sex")
    assert table.loc["M", "unmatched"] > 0.9
    summary = fit.summary()
    assert "'untreated'" in summary.problems[0]
    assert "'treated'" not in summary.problems[0]
    assert summary["average"].loc["matched", "rows"] == 200 - fit.is_unmatched_.sum() > 80
    fit.is_unmatched_[:] = True
    assert "'matched'" not in fit.summary().problems[0]


@pytest.mark.slow
def test_the_manual_has_the_same_model():
    X, prognosis, treated, rng = study(60)
    y = rng.normal(100 * prognosis, 20)
    fit = GibbsCausal(**SHORT | {"draws": 5, "tune": 5}).fit(X, y, treated)
    recipe = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "treatment.py"))
    models = fit.model_, recipe["outcome_model"](X, y, treated, fit.propensity_)
    for name in ("baseline", "effect"):
        first, second = (prior_of(model, name) for model in models)
        np.testing.assert_array_equal(first.schema.to_bytes(), second.schema.to_bytes())
        assert (first.m, first.learner.code) == (second.m, second.learner.code)
        for part in ("center", "scale", "cap", "intercept_scale"):
            np.testing.assert_allclose(getattr(first, part), getattr(second, part))
    draws = fit.idata_.posterior.isel(chain=0, draw=-1)
    given = {name: draws[name].to_numpy() for name in ("baseline_forest", "effect_forest", "sigma")}
    densities = [
        m.compile_logp()(pm.initial_point.make_initial_point_fn(model=m, overrides=given)(0))
        for m in models
    ]
    assert densities[0] == pytest.approx(densities[1])
