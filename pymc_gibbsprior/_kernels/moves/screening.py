"""A cheap score of how promising each column is, to steer the proposals of variables."""

import math
from typing import Annotated

import numpy as np

from ..arrays import Bytes, Fit, Floats
from ..compiler.jit import entry

type ByBin = Annotated[Floats, "bins"]

_N_BINS = 256


def log_scores(bins: Annotated[Bytes, "columns, padded rows"], gradient: Fit) -> Floats:
    """Return, for each binned column, the log mean over cuts of exp(z² / 2).

    z² measures how far the gradient differs between the two sides, summed over the outputs.
    `gradient` has mean 0 and variance 1 in each output.
    """
    scores = np.zeros(len(bins))
    _fill_scores(bins, gradient, np.zeros(_N_BINS), np.zeros(_N_BINS), np.zeros(_N_BINS), scores)
    return scores


@entry
def _fill_scores(
    bins: Bytes, gradient: Fit, counts: ByBin, sums: ByBin, half_squares: ByBin, scores: Floats
) -> None:
    n = gradient.shape[1]
    for j in range(len(bins)):
        n_cuts = 0
        for output in range(len(gradient)):
            for row in range(n):
                counts[bins[j, row]] += 1
                sums[bins[j, row]] += gradient[output, row]
            n_left = left = 0.0
            n_cuts = 0
            for b in range(_N_BINS):
                n_left += counts[b]
                left += sums[b]
                if counts[b] > 0 and n_left < n:
                    half_squares[n_cuts] += left * left * n / (2 * n_left * (n - n_left))
                    n_cuts += 1
                counts[b] = sums[b] = 0.0
        highest = total = 0.0
        for cut in range(n_cuts):
            highest = max(highest, half_squares[cut])
        for cut in range(n_cuts):
            total += math.exp(half_squares[cut] - highest)
            half_squares[cut] = 0.0
        scores[j] = highest + math.log(total / n_cuts) if n_cuts else 0.0
