"""What a summary says beside the effects: substitutes, pairs, and signal that is spread out."""

import pandas as pd
import xarray as xr

from .._posterior.effects.pairs import measure_pairs
from .._posterior.spread import find_spread
from .._posterior.substitutes import Grouped
from .._posterior.trace import find_ensemble
from .._validation import listing
from ._family import Tables
from ._inputs import check_prob

_LISTED = 10  # features that carry a signal


def findings(
    idata: xr.DataTree,
    names: list[str],
    table: pd.DataFrame,
    found: Grouped,
    prob: float,
    share_of_f: float | None = None,
) -> Tables:
    """Return only the tables that have a row. `share_of_f` is that of the variance of y."""
    fits, relevance = [find_ensemble(idata, name) for name in names], found.probabilities.mean
    codes = fits[0].read(table.loc[:, fits[0].schema.encoding.names])[0]
    selected, tables = relevance.index[relevance >= 0.5], {}
    if found.sets:
        rows = {first: (relevance[first], listing(each[1:])) for first, each in found.sets.items()}
        tables["substitutes"] = (
            "Sets of substitutes, each under its most probable member. At least one member "
            "matters, but the data do not say which. A set's relevance and effect are those of all "
            "its members together",
            pd.DataFrame(list(rows.values()), list(rows), ["relevance", "or"]).rename_axis("set"),
        )
    if len(selected) > 1:
        tail = check_prob(prob)[0]
        units = found.places(selected), selected
        each = {fitted.name: measure_pairs(idata, fitted, codes, tail, *units) for fitted in fits}
        pairs = pd.concat(each, names=["ensemble"])
        is_first = pairs.index.get_level_values(0) == names[0]
        pairs = pairs.droplevel(0) if is_first[pairs["relevance"] >= 0.5].all() else pairs
        if len(pairs := pairs[pairs["relevance"] >= 0.5]):
            caption = "Pairs that act together on the scale of f, and their shares of its variance"
            tables["pairs"] = f"{caption}, with {prob:.0%} intervals", pairs
    for fitted in fits:
        if not (spread := find_spread(idata, fitted, codes, found, selected)):
            continue
        share_of_f = share_of_f if fitted is fits[0] else None
        whole = "y" if share_of_f else "f" if len(fits) == 1 else repr(fitted.name)
        chance, share = spread.probability, spread.share * (share_of_f or 1.0)
        tables["spread"] = (
            f"There is {'further ' * bool(len(selected))}signal, with probability {chance:.2f}, "
            "which is spread over too many features for any one or any set to be selected. It "
            f"explains about {share:.0%} of the variance of {whole}, on the "
            "scale of f. These features carry it most often",
            spread.carriers.head(_LISTED).rename_axis("carrier").to_frame("share of draws"),
        )
        break
    return tables
