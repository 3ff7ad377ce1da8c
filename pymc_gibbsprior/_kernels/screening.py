"""A cheap score of how promising each column is, to steer the proposals of variables."""

import math

import numpy as np

from .jit import Array, entry


@entry
def log_scores(bins: Array, gradient: Array) -> Array:
    """Return, for each binned column, the log mean over cuts of exp(z² / 2).

    z² measures how far the gradient differs between the two sides, summed over the outputs.
    `gradient` is (outputs, N), with mean 0 and variance 1 in each output.
    """
    k, n = gradient.shape
    scores, counts = np.zeros(len(bins)), np.zeros(256)
    sums, halved = np.zeros(256), np.zeros(256)
    for j in range(len(bins)):
        halved.fill(0.0)
        for output in range(k):
            counts.fill(0.0)
            sums.fill(0.0)
            for row in range(n):
                counts[bins[j, row]] += 1
                sums[bins[j, row]] += gradient[output, row]
            n_left = left = 0.0
            n_cuts = 0
            for b in range(256):
                n_left, left = n_left + counts[b], left + sums[b]
                if counts[b] > 0 and n_left < n:
                    halved[n_cuts] += left**2 * n / (2 * n_left * (n - n_left))
                    n_cuts += 1
        highest = total = 0.0
        for cut in range(n_cuts):
            highest = max(highest, halved[cut])
        for cut in range(n_cuts):
            total += math.exp(halved[cut] - highest)
        scores[j] = highest + math.log(total / n_cuts) if n_cuts else 0.0
    return scores
