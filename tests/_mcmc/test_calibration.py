"""Simulation-based calibration (Talts and others, 2018), on a table too large for an oracle."""

import numpy as np
import pymc as pm
import pytest
from helpers import normal_sampler
from scipy import stats

import pymc_gibbsprior as pgp
from pymc_gibbsprior._ensemble.prior_draw import draw_stored
from pymc_gibbsprior._kernels.stored.products import predict
from pymc_gibbsprior._kernels.stored.vector import read_forest
from pymc_gibbsprior._mcmc.adaptation import Adaptation
from pymc_gibbsprior._mcmc.draw import Rest


@pytest.mark.parametrize(
    ("learner", "options"),
    [(pgp.GibbsBART, {}), (pgp.GibbsMARS, {}), (pgp.GibbsMARS, {"monotone": {0: 1, 3: -1}})],
    ids=["soft", "mixed", "monotone"],
)
@pytest.mark.slow
def test_a_truth_from_the_prior_has_a_uniform_rank_in_a_chain_that_starts_afresh(learner, options):
    rng = np.random.default_rng(0)
    data = rng.lognormal(size=(40, 5))
    data[rng.random(data.shape) < 0.1] = np.nan
    with pm.Model() as model:
        learner("mu", data, m=5, scale=1.0, **options)
    prior = model["mu_forest"].owner.op.ensemble
    sampler = normal_sampler(prior, data, 60)

    def summary(vector):
        forest = read_forest(vector)
        header, f = forest.header, predict(forest, data)[0]
        sizes = header.n_used, len(forest.split_columns)
        return f[0], f.std(), header.scale[0], *sizes, *header.cut_shares

    ranks = []
    for _ in range(300):
        truth, vector = draw_stored(prior, rng), prior.start()
        y = rng.normal(predict(read_forest(truth), data))
        rest = Rest({"y": y, "precision": np.ones_like(y)})
        sampler.reset(Adaptation(10))
        chain, draws = sampler.resume(vector), []
        for i in range(-10, 18):
            sampler.draw(chain, rest, i < 0, rng)
            if i >= 0 and i % 2:
                chain.store(vector, rng)
                draws.append(summary(vector))
        tie_breakers = 1e-9 * rng.standard_normal((10, 8))
        jittered = np.array([summary(truth), *draws]) + tie_breakers
        ranks.append((jittered[1:] < jittered[0]).sum(0))
    counts = [np.bincount(column, minlength=10) for column in np.transpose(ranks)]
    assert stats.chisquare(counts, axis=1).pvalue.min() > 0.001 / 8
