"""Does it help to do what the warning on chains that disagree says?

`draws` starts from a fit that is too short, and extends it as told. `chains` fits a table on which
more draws do not help, and compares two disjoint sets of 4, and of 16.
"""

import re
import warnings

import numpy as np
from common import arguments, regression, report, timed_sample
from real_tables import load

import pymc_gibbsprior as pgp


def advice(idata):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        pgp.inclusion(idata)
    return " ".join(str(warning.message) for warning in caught)


def draws(options):
    for table in options.tables:
        for seed in range(options.seeds):
            model = regression("soft", *load(table))
            short = {"draws": 100, "tune": 300, "pgbart_gibbs": {"sweeps": 1}}
            idata, _ = timed_sample(model, seed, False, **short)
            if asked := re.search(r"draws=(\d+)", advice(idata)):
                more = int(asked[1])
                longer = pgp.extend(idata, model, draws=more, random_seed=seed, progressbar=False)
                yield {"table": table, "warned": 1, "still warned": "disagree" in advice(longer)}


def chains(options):
    idata, _ = timed_sample(regression("soft", *load(options.table)), 0, False, chains=32)
    print(advice(idata.isel(chain=slice(4), missing_dims="ignore")))
    by_chain = (pgp.split_counts(idata) > 0).mean("draw").to_numpy()
    rng = np.random.default_rng(0)
    for n in (4, 16):
        pairs = [rng.permutation(by_chain)[: 2 * n].reshape(2, n, -1) for _ in range(1000)]
        gaps = np.ptp(np.mean(pairs, axis=2), axis=1).max(axis=1)
        yield {"table": f"{options.table}, {n} chains", "largest gap": gaps.mean()}


if __name__ == "__main__":
    options = arguments(
        __doc__, parts=["draws", "chains"], seeds=3, tables=["diabetes", "Auto+"], table="concrete+"
    )
    for part in options.parts:
        report({"draws": draws, "chains": chains}[part](options), "table", summary="sum")
