"""What a summary says beside the effects: substitutes, pairs, and signal that is spread out."""

import numpy as np
import pandas as pd
import xarray as xr

from .._posterior.effects.pairs import measure_pairs
from .._posterior.effects.shares import Shares
from .._posterior.substitutes import Grouped, spread_signal
from .._posterior.trace import Fitted, find_ensemble, training_codes
from .._validation import listing
from ._family import Tables
from ._inputs import check_prob

_LISTED = 10  # features that carry a signal
_ROWS, _DRAWS = 500, 200  # that its share is measured on


def findings(
    idata: xr.DataTree, name: str, found: Grouped, prob: float, share_of_f: float | None = None
) -> Tables:
    """Return only the tables that have a row. `share_of_f` is that of the variance of y."""
    fitted, relevance = find_ensemble(idata, name), found.probabilities.mean
    selected, codes, tables = relevance.index[relevance >= 0.5], training_codes(idata, fitted), {}
    assert codes is not None
    if found.sets:
        rows = {first: (relevance[first], listing(each[1:])) for first, each in found.sets.items()}
        tables["substitutes"] = (
            "Sets of substitutes, each under its most probable member. At least one member matters, "
            "but the data do not say which. A set's relevance and effect are those of all its members",
            pd.DataFrame(list(rows.values()), list(rows), ["relevance", "or"]).rename_axis("set"),
        )
    units = np.full(len(fitted.features), -1)
    for place, first in enumerate(selected):
        units[fitted.features.get_indexer(found.sets.get(first, [first]))] = place
    units = units[fitted.schema.features.of_column]
    if len(selected) > 1:
        pairs = measure_pairs(idata, fitted, codes, check_prob(prob)[0], units, selected)
        if len(pairs := pairs[pairs["relevance"] >= 0.5]):
            caption = "Pairs that act together on the scale of f, and their shares of its variance"
            tables["pairs"] = f"{caption}, with {prob:.0%} intervals", pairs
    chance, carriers = spread_signal(found.probabilities)
    if len(carriers):
        share = _share_of_rest(fitted, codes, units) * (share_of_f or 1.0)
        tables["spread"] = (
            f"There is {'further ' * bool(len(selected))}signal, with probability {chance:.2f}, "
            "which is spread over too many features for any one or any set to be selected. It "
            f"explains about {share:.0%} of the variance of {'y' if share_of_f else 'f'}, on the "
            "scale of f. These features carry it most often",
            carriers.head(_LISTED).rename_axis("carrier").to_frame("relevance"),
        )
    return tables


def _share_of_rest(fitted: Fitted, codes: np.ndarray, units: np.ndarray) -> float:
    """Return the share of f that is lost if the columns that are in no unit are averaged out."""
    if (units < 0).all():
        return 1.0
    rows = np.random.default_rng(0).permutation(len(codes))[:_ROWS]
    shares = Shares(codes[rows], pd.Index(rows), 1 * (units < 0), None)
    kept = shares.reproduced(fitted.thinned(_DRAWS), np.zeros(1, np.intp))
    return float(np.clip(1 - kept.mean(), 0, 1))
