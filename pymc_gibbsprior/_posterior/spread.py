"""Signal that is spread over more features than any set of substitutes can hold.

Each draw then fits y with other features, so none is probable. Pure noise looks the same in that
respect. But under noise f is often about constant, and here it never is.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from .._data.tables import Label
from .._kernels.arrays import Codes
from .._kernels.stored.products import products_of
from .._mcmc.relevance import THRESHOLD
from .information import Informed
from .substitutes import Grouped
from .trace import Fitted

_MOST_DRAWS = 500
_SURE = 0.95  # the probability at which it is reported
_LEAST_SHARE = 0.25  # of f. Beside a strong signal, useless features do a little patching


class Spread(NamedTuple):
    """What the features that are not selected do together."""

    probability: float  # that it stands above the noise
    share: float  # of the variance of f
    carriers: pd.Series  # the probability that each is in use, from the highest


def find_spread(
    idata: xr.DataTree, fitted: Fitted, codes: Codes, found: Grouped, selected: Sequence[Label]
) -> Spread | None:
    """Average the other features out of f, and return what that loses if it is surely something."""
    rows, is_kept = Informed.of(idata, fitted, codes), found.places(selected) >= 0
    columns, draws = np.ascontiguousarray(rows.codes.T), []
    for forest in fitted.thinned(_MOST_DRAWS).forests():
        leaves = products_of(forest)
        steps, f = is_kept[leaves.columns], leaves.total(columns)
        values = leaves.values * leaves.factor(~steps).mean_weights(columns)
        parts = rows.counted(np.array([f, f - leaves.factor(steps).total(columns, values)]))
        whole, rest = rows.z_squared(parts - parts.mean(axis=-1, keepdims=True))
        draws.append((rest > max(THRESHOLD, _LEAST_SHARE * whole), rest / (whole or 1.0)))
    probability, share = np.mean(draws, axis=0).tolist()
    in_use = pd.Series((found.usage.counts > 0).mean(axis=0), found.features[found.usage.features])
    carriers = in_use.drop(selected, errors="ignore").sort_values(ascending=False, kind="stable")
    return Spread(probability, min(share, 1.0), carriers) if probability >= _SURE else None
