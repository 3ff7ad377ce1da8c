"""Selection, accuracy and agreement of chains on simulated data, with default arguments."""

from common import arguments, draws_of, report, score, simulate


def rows(options):
    for setting in options.settings:
        for learner in options.learners:
            for seed in range(options.seeds):
                X, y, test, truth, n_true = simulate(setting, seed)
                f, _, counts, cpu = draws_of(
                    learner, X, y, test, seed, compile_first=seed == 0, chains=options.chains
                )
                keys = {"setting": setting, "learner": learner, "seed": seed}
                yield keys | score(f, truth, counts, n_true) | {"cpu": cpu}


if __name__ == "__main__":
    options = arguments(
        __doc__, settings=["A", "B", "C"], learners=["GibbsBART", "GibbsMARS"], seeds=10, chains=4
    )
    report(rows(options), "setting", "learner")
