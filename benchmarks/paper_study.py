"""The study in section S.4 of Linero and Du's supplement, on Hitters and WIPP.

WIPP is datasets/WIPP.csv in the GitHub repository theodds/SoftBartPaper. Pass its path as
--wipp; without it only Hitters is run.
"""

from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd
from common import arguments, hitters, regression, report, rmse, timed_sample

import pymc_gibbsprior as pgp

MODELS = {
    "Gibbs": ("GibbsBART", pgp.GibbsPrior()),
    "DART": ("GibbsBART", pgp.GibbsPrior.dart()),
    "spike-and-forest": ("GibbsBART", pgp.GibbsPrior.spike_and_forest()),
    "uniform": ("GibbsBART", pgp.GibbsPrior.uniform()),
    "MARS": ("GibbsMARS", pgp.GibbsPrior()),
}


def long_chains(data, folder):
    """Run 4 chains of 10,000 + 10,000 sweeps, keeping every fifth."""
    for name, (X, y) in data.items():
        for prior in ("Gibbs", "DART"):
            model = regression("GibbsBART", X, y, prior=MODELS[prior][1])
            idata, _ = timed_sample(
                model, 0, False, draws=2000, tune=2000, pgbart_gibbs={"sweeps": 5}
            )
            pgp.plot_chains(idata).savefig(Path(folder, f"{name}_{prior}.png".lower()), dpi=70)
            row = {"data": name, "prior": prior}
            series = {"sigma": idata.posterior["sigma"], "size": idata.posterior["mu_size"]}
            for key, values in (series | {"loglik": idata.sample_stats["ensemble_loglik"]}).items():
                row |= {key: values.mean().item(), f"ess_{key}": az.ess(values).item()}
            yield row


def cross_validation(data, repeats):
    """Score one chain with default arguments, on five folds."""
    for name, (X, y) in data.items():
        for repeat in range(repeats):
            folds = np.random.default_rng(repeat).permutation(len(X)) % 5
            for label, (learner, prior) in MODELS.items():
                predicted = np.zeros(len(X))
                for fold in range(5):
                    test = folds == fold
                    idata, _ = timed_sample(
                        regression(learner, X[~test], y[~test], prior=prior), fold, False, chains=1
                    )
                    predicted[test] = pgp.predict(idata, X[test]).mean(("chain", "draw"))
                yield {"data": name, "model": label, "seed": repeat, "rmse": rmse(predicted, y)}


if __name__ == "__main__":
    options = arguments(__doc__, wipp="", plots="build", repeats=3)
    data = {"Hitters": hitters()}
    if options.wipp:
        table = pd.read_csv(options.wipp)
        data["WIPP"] = table.drop(columns="wipp_y"), table["wipp_y"]
    Path(options.plots).mkdir(exist_ok=True)
    report(long_chains(data, options.plots), "data", "prior")
    report(cross_validation(data, options.repeats), "data", "model")
