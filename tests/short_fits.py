"""Running the manual's code with fewer draws than it asks for."""

import pymc as pm

from pymc_gibbsprior.estimators import _base, _sampling


def shorten_every_fit(monkeypatch, draws, tune, chains):
    """Return a list that gets the trace of each `pm.sample` and of each estimator."""
    sample, kept = pm.sample, []
    size = {"draws": draws, "tune": tune, "chains": chains, "cores": 1}

    def briefly(**options):
        if "trace" in options:  # a round of `extend` or of an estimator
            return sample(**options)
        brief = size | {"tune": min(options.get("tune", tune), tune)}
        kept.append(sample(**options | brief | {"quiet": True, "random_seed": 0}))
        return kept[-1]

    def briefly_in_an_estimator(build, doubts_of, selector, settings):
        brief = settings._replace(**size, seed=0, progressbar=False)
        model, idata = _sampling.sample(build, doubts_of, selector, brief)
        kept.append(idata)
        return model, idata

    monkeypatch.setattr(pm, "sample", briefly)
    monkeypatch.setattr(_base, "sample", briefly_in_an_estimator)
    return kept
