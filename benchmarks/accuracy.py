"""Selection, accuracy and agreement of chains on simulated data, with default arguments.

A learner named like GibbsBART@cc411cd is ours at that commit.
"""

from common import arguments, draws_of, inclusion_ess, report, score, simulate, worker


def measure(setting, learner, seed, options):
    X, y, test, truth, n_true = simulate(setting, seed)
    sizes = {"chains": options.chains, "draws": options.draws, "tune": options.draws}
    f, _, counts, cpu = draws_of(learner, X, y, test, seed, compile_first=seed == 0, **sizes)
    row = score(f, truth, counts, n_true)
    return row | {"cpu": cpu, "ess_f/s": row["ess"] / cpu, "ess_in/s": inclusion_ess(counts) / cpu}


def rows(options):
    for learner in options.learners:
        name, _, commit = learner.partition("@")
        with worker(commit) as pool:
            for setting in options.settings:
                for seed in range(options.seeds):
                    row = pool.submit(measure, setting, name, seed, options).result()
                    yield {"setting": setting, "learner": learner, "seed": seed} | row


if __name__ == "__main__":
    options = arguments(
        __doc__,
        settings=["A", "B", "C"],
        learners=["GibbsBART", "soft", "GibbsMARS"],
        seeds=10,
        chains=4,
        draws=1000,
    )
    report(rows(options), "setting", "learner")
