"""Selection, accuracy and agreement of chains on simulated data, with default arguments."""

from common import (
    arguments,
    predictions,
    regression,
    report,
    score,
    simulate,
    split_counts,
    timed_sample,
)


def rows(options):
    for setting in options.settings:
        for learner in options.learners:
            for seed in range(options.seeds):
                X, y, test, truth, n_true = simulate(setting, seed)
                model = regression(learner, X, y)
                idata, cpu = timed_sample(model, seed, compile_first=seed == 0)
                f, counts = (
                    predictions(learner, model, idata, test),
                    split_counts(learner, idata, X.shape[1]),
                )
                keys = {"setting": setting, "learner": learner, "seed": seed}
                yield keys | score(f, truth, counts, n_true) | {"cpu": cpu}


if __name__ == "__main__":
    options = arguments(
        __doc__, settings=["A", "B", "C"], learners=["GibbsBART", "GibbsMARS"], seeds=10
    )
    report(rows(options), "setting", "learner")
