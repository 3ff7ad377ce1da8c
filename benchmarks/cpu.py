"""The CPU of a whole default `pm.sample` on setting A. The fits take turns, to share the load."""

from common import LEARNERS, arguments, regression, report, simulate, timed_sample


def rows(seeds):
    for seed in range(seeds):
        X, y, *_ = simulate("A", seed)
        for learner in LEARNERS:
            _, cpu = timed_sample(regression(learner, X, y), seed)
            yield {"learner": learner, "seed": seed, "cpu": cpu}


if __name__ == "__main__":
    report(rows(arguments(__doc__, seeds=2).seeds), "learner")
