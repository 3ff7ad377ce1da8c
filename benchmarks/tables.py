"""Whether noise columns with many levels or many gaps are selected more often than others."""

import numpy as np
import pandas as pd
from common import arguments, friedman, regression, report, timed_sample

import pymc_gibbsprior as pgp


def noise_columns(options):
    """Friedman's function with sigma = 3, and ten noise columns of each of three kinds."""
    for learner in options.learners:
        for seed in range(options.seeds):
            rng = np.random.default_rng(seed)
            X = pd.DataFrame(rng.random((500, 5))).add_prefix("signal ")
            y = friedman(X.to_numpy()) + 3 * rng.standard_normal(500)
            for j in range(10):
                X[f"continuous {j}"] = rng.random(500)
                X[f"levels {j}"] = pd.Categorical(rng.integers(100, size=500))
                X[f"gaps {j}"] = np.where(rng.random(500) < 0.4, np.nan, rng.random(500))
            prob = pgp.inclusion(timed_sample(regression(learner, X, y), seed, False, chains=1)[0])[
                "prob"
            ]
            for kind, own in prob.groupby(prob.index.str.split().str[0]):
                yield {
                    "learner": learner,
                    "kind": kind,
                    "prob": own.mean(),
                    "selected": (own >= 0.5).mean(),
                }


if __name__ == "__main__":
    options = arguments(__doc__, learners=["soft", "GibbsBART", "GibbsMARS"], seeds=5)
    report(noise_columns(options), "learner", "kind")
