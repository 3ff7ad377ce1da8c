"""Tables that let a flexible f reproduce Y, so that the noise is estimated as far too small."""

import math

import numpy as np
import pandas as pd
from scipy.special import gammaln

from .._checks import listing, warn
from .._kernels.arrays import Codes, Floats
from .grid import Candidates
from .tables import Label

_MOST_TIES = 0.05  # the chance that two rows share a value of a Y that counts as continuous
_LEAST_REPEATED = 0.01  # of the rows
_BEYOND_CHANCE = 10  # rows with the same X have more ties in Y than others, if X predicts Y
_FALSE_ALARM = 1e-6
_FIRST_LOOK = 64  # rows


def warn_of_leaks(codes: Codes, y: Floats, names: list[Label], candidates: Candidates) -> None:
    """Warn of columns that are Y, and of repeated rows."""
    usable = candidates.grid.columns["variable"] >= 0
    if copies := [names[j] for j in _columns_ordered_as(y, codes) if usable[j]]:
        warn(
            f"X has Y itself, or a transform of it, in {listing(copies)}. The ensemble will "
            "select that and little else. Drop it from X."
        )
    elif n_repeats := _count_repeats(codes, usable, y):
        warn(
            f"{n_repeats} of the {len(y)} rows repeat another row, in both X and Y. The ensemble "
            "can fit such rows exactly, so the noise will be underestimated and intervals too "
            "narrow. Drop the copies or, if they are real, keep the noise away from zero with "
            "its prior, such as an inverse gamma."
        )


def _columns_ordered_as(y: Floats, codes: Codes) -> list[int]:
    """List the columns that rise, or fall, exactly when y rises, where chance would not do that."""
    ties = np.unique(y, return_counts=True)[1]
    log_orderings = gammaln(len(y) + 1) - gammaln(ties + 1).sum()
    if log_orderings < math.log(codes.shape[1] / _FALSE_ALARM):
        return []
    order = np.argsort(y)
    columns = np.arange(codes.shape[1])
    for rows in (order[:: -(-len(y) // _FIRST_LOOK)], order):
        steps = np.sign(np.diff(codes[np.ix_(rows, columns)], axis=0))
        rises = np.sign(np.diff(y[rows]))[:, None]
        columns = columns[(steps == rises).all(axis=0) | (steps == -rises).all(axis=0)]
    return list(columns)


def _count_repeats(codes: Codes, usable: np.ndarray, y: Floats) -> int:
    """Count the rows that copy an earlier one, or return 0 if chance could explain them."""
    least = _LEAST_REPEATED * len(y)
    if len(y) - len(np.unique(y)) < least:
        return 0
    rows = pd.DataFrame({"x": [hash(row[usable].tobytes()) for row in codes], "y": y})
    distinct = rows.drop_duplicates()
    n_repeats = len(rows) - len(distinct)
    tie_chance = _count_pairs(distinct["y"]) / max(math.comb(len(distinct), 2), 1)
    by_chance = _BEYOND_CHANCE * tie_chance * _count_pairs(rows["x"])
    is_continuous = len(distinct) > 1 and tie_chance < _MOST_TIES
    return (
        n_repeats if is_continuous and n_repeats >= least and _count_pairs(rows) > by_chance else 0
    )


def _count_pairs(rows: pd.Series | pd.DataFrame) -> float:
    """Count the pairs of equal rows."""
    counts = rows.value_counts().to_numpy(dtype=float)
    return float(counts @ (counts - 1) / 2)
