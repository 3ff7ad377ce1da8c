"""Rows and columns that are no data: a totals row, copies of rows, and Y itself."""

import math

import numpy as np
import pandas as pd
from scipy.special import gammaln

from .._kernels.arrays import Codes, Floats
from .._validation import listing, warn
from .encoding import Encoding
from .grid import Candidates
from .tables import Label, as_label

_MOST_TIES = 0.05  # the chance that two rows share a value of a Y that counts as continuous
_LEAST_REPEATED = 0.01  # of the rows
_LEAST_HEAP = 0.05  # of the rows
_LEAST_DISTINCT = 0.05  # with fewer, the table is a small design with many replicates
_BEYOND_CHANCE = 10  # rows with the same X have more ties in Y than others, if X predicts Y
_FALSE_ALARM = 1e-6
_FIRST_LOOK = 64  # rows, or columns
_FEWEST_SUMMED = 5  # rows
_ROUNDING = 1e-3  # of a total


def refuse_totals(codes: Codes, encoding: Encoding, Y: Floats | None, rows: pd.Index) -> None:
    """Refuse a row that is the sum of the others in most numeric columns, and in at least two."""
    numeric = [j for j, column in enumerate(encoding.columns) if column.dtype == "number"]
    columns = [*(() if Y is None else Y), *(codes[:, j] for j in numeric[:_FIRST_LOOK])]
    totals = []
    for column in columns if len(codes) > _FEWEST_SUMMED else ():
        values = np.nan_to_num(column)
        with np.errstate(all="ignore"):
            is_total = np.abs(values.sum() - 2 * values) < _ROUNDING * np.abs(values)
        is_total &= np.abs(values) == np.abs(values).max()
        if is_total.sum() == 1:
            totals.append(is_total.argmax())
    counts = np.bincount(totals, minlength=1)
    present = sum(not np.isnan(column[counts.argmax()]) for column in columns)
    if counts.max() >= 2 and counts.max() > present / 2:
        raise ValueError(
            f"Row {as_label(rows[counts.argmax()])!r} is the sum of all the other rows, so it "
            "looks like a table's totals, and not like data. Drop it from X and from the response."
        )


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
            "narrow. Keep one of each, as with `drop_duplicates()`, leaving out any column of "
            "identifiers."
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
    """Count the rows that copy an earlier one, or return 0 if chance could explain them.

    A column with no value twice may be an identifier that hides the copies, so it is left out.
    """
    least = _LEAST_REPEATED * len(y)
    is_free = ~_at_a_limit(y)
    codes, y = (codes, y) if is_free.all() else (codes[is_free], y[is_free])
    if len(y) - len(np.unique(y)) < least:
        return 0
    shared = [j for j in np.flatnonzero(usable) if pd.Index(codes[:, j]).has_duplicates]
    rows = pd.DataFrame({"x": [hash(row[shared].tobytes()) for row in codes], "y": y})
    distinct = rows.drop_duplicates()
    n_repeats = len(rows) - len(distinct)
    if not shared or n_repeats < least or len(distinct) < _LEAST_DISTINCT * len(rows):
        return 0
    tie_chance = _count_pairs(distinct["y"]) / max(math.comb(len(distinct), 2), 1)
    agreement = _count_pairs(rows) / _count_pairs(rows["x"])  # in Y, of rows with the same X
    if tie_chance < _MOST_TIES:
        return n_repeats if agreement > _BEYOND_CHANCE * tie_chance else 0
    # A coarse Y often ties. But hardly ever always, and in so many rows.
    is_always = 1 - agreement < (1 - tie_chance) / _BEYOND_CHANCE
    return n_repeats if is_always and tie_chance ** (n_repeats / 2) < _FALSE_ALARM else 0


def _at_a_limit(y: Floats) -> np.ndarray:
    """Mark a heap at either end of a Y that is otherwise continuous, as censoring makes."""
    ends = [y == end for end in (y.min(), y.max())]
    is_heaped = np.any([end & (end.sum() > _LEAST_HEAP * len(y)) for end in ends], axis=0)
    rest = pd.Series(y[~is_heaped])
    return np.asarray(is_heaped & (_count_pairs(rest) < _MOST_TIES * math.comb(len(rest), 2)))


def _count_pairs(rows: pd.Series | pd.DataFrame) -> float:
    """Count the pairs of equal rows."""
    counts = rows.value_counts().to_numpy(dtype=float)
    return float(counts @ (counts - 1) / 2)
