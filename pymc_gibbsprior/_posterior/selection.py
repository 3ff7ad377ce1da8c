"""Which variables matter."""

from collections import Counter

import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats.base import array_stats
from numpy.typing import NDArray

from .._data.tables import Label
from .._kernels.arrays import Floats
from .._kernels.structure.sizes import active_pmf, given_included
from .._validation import check_integer, check_real
from .checks import warn_of_faults
from .trace import Fitted, find_ensemble

_DISAGREEMENT = 0.3  # between the highest and the lowest chain's probability


def split_counts(idata: xr.DataTree, var_name: str | None = None) -> xr.DataArray:
    """Count the splits on each feature in each draw.

    Parameters
    ----------
    idata : DataTree
    var_name : str, optional
        The ensemble. It may be left out where the model has one.

    Returns
    -------
    DataArray
        With dimensions (chain, draw, feature).

    Examples
    --------
    >>> bool((pgp.split_counts(idata).sel(feature="dose") > 0).all())
    True
    """
    fitted = find_ensemble(idata, var_name)
    used, counts = used_counts(fitted)
    full = np.zeros((len(counts), len(fitted.features)), counts.dtype)
    full[:, used] = counts
    return fitted.label(full, {"feature": fitted.features}, "split_counts")


def used_counts(fitted: Fitted) -> tuple[NDArray[np.intp], NDArray[np.int32]]:
    """Return the features that any draw uses, and their counts as (draws, those features)."""
    draws = list(fitted.split_features())
    used, places = np.unique(np.concatenate(draws), return_inverse=True)
    counts = np.zeros((len(draws), len(used)), np.int32)
    np.add.at(counts, (np.repeat(np.arange(len(draws)), list(map(len, draws))), places), 1)
    return used, counts


def summarise(fitted: Fitted) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the table of `inclusion`, and each chain's probabilities in the same order."""
    used, counts = used_counts(fitted)
    present = (counts > 0).reshape(*fitted.shape, -1)
    by_chain = np.zeros((len(fitted.features), fitted.shape[0]))
    by_chain[used] = present.mean(axis=1).T
    mcse, splits = np.zeros((2, len(by_chain)))
    splits[used] = counts.mean(axis=0)
    for j, draws in zip(used, np.moveaxis(present, -1, 0), strict=True):
        if not draws.all():
            mcse[j] = array_stats.mcse(draws.astype(float), chain_axis=0, draw_axis=1)
    prob = np.zeros(len(by_chain))
    prob[used] = present.mean(axis=(0, 1))
    columns = {
        "prob": prob,
        "mcse": mcse,
        "chain_range": np.ptp(by_chain, axis=1),
        "splits": splits,
        "prior": fitted.prior_inclusion,
        "bayes_factor": _bayes_factor(prob, fitted.prior_inclusion, len(counts)),
    }
    order = np.lexsort((-splits, -prob))
    chains = pd.DataFrame(by_chain, fitted.features, fitted.vectors["chain"].to_numpy())
    return pd.DataFrame(columns, fitted.features).iloc[order], chains.iloc[order]


def _bayes_factor(prob: Floats, prior: Floats, n_draws: int) -> Floats:
    """Return the posterior odds over the prior odds.

    Where all draws agree, one more that does not is added, which gives a bound. That is NaN if it
    points the other way, as it does when the prior alone makes a feature all but certain.
    """
    bounded = prob.clip(1 / (n_draws + 1), n_draws / (n_draws + 1))
    with np.errstate(all="ignore"):
        factor = bounded / (1 - bounded) / (prior / (1 - prior))
    is_unresolved = np.where(factor < 1, prob == 1, prob == 0) | (prior == 0) | (prior == 1)
    return np.where(is_unresolved, np.nan, factor)


def leading_features(fitted: Fitted) -> list[Label]:
    """Return the median probability model or, if that is empty, the most probable feature."""
    prob = summarise(fitted)[0]["prob"]
    return list(prob.index[: max(int((prob >= 0.5).sum()), 1)])


def _doubtful(by_chain: pd.DataFrame, threshold: float) -> dict[Label, float]:
    """Return the ranges of the features that some chains would select, and others clearly not."""
    lowest = by_chain.min(axis=1)
    highest = by_chain.max(axis=1)
    ranges = (highest - lowest)[(lowest < threshold) & (highest >= threshold)]
    return dict(ranges[ranges > _DISAGREEMENT].items())


def inclusion(idata: xr.DataTree, var_name: str | None = None) -> pd.DataFrame:
    """Return the posterior probability that the ensemble uses each feature, highest first.

    It warns if chains fall on both sides of 0.5 and differ by more than 0.3. It also warns if
    they disagree on s or the model size, if one froze, ran out of room or fitted the response
    exactly, and if the data contradict a prior.

    Parameters
    ----------
    idata : DataTree
    var_name : str, optional
        The ensemble. It may be left out where the model has one.

    Returns
    -------
    DataFrame
        Indexed by feature. `prob` is the share of draws that use it, `mcse` the Monte Carlo
        error of that, `chain_range` the highest chain's share less the lowest's, and `splits`
        the mean number of splits on it. `prior` is the probability before the data, and
        `bayes_factor` the posterior odds over the prior odds: a lower bound if every draw uses the
        feature, an upper bound if none does, and NaN if the prior leaves no room for evidence.
        Both are NaN for a trace of format 1, which does not hold its whole prior.

    Examples
    --------
    >>> table = pgp.inclusion(idata)
    >>> list(table)
    ['prob', 'mcse', 'chain_range', 'splits', 'prior', 'bayes_factor']
    >>> float(table.loc["dose", "prob"])
    1.0
    """
    fitted = find_ensemble(idata, var_name)
    table, by_chain = summarise(fitted)
    warn_of_faults(idata, fitted, _doubtful(by_chain, 0.5))
    return table


def select(
    idata: xr.DataTree,
    var_name: str | None = None,
    *,
    threshold: float = 0.5,
    fdr: float | None = None,
) -> list[Label]:
    """Return the selected features, most probable first.

    It warns if the chains disagree enough to change the list, and of faults as `inclusion` does.

    Parameters
    ----------
    idata : DataTree
    var_name : str, optional
        The ensemble. It may be left out where the model has one.
    threshold : float
        Select features with at least this probability. 0.5 gives the median probability model.
    fdr : float, optional
        Select instead the largest set whose expected share of false discoveries is at most this.

    Examples
    --------
    >>> "dose" in pgp.select(idata, fdr=0.1)
    True
    """
    threshold = check_real("threshold", threshold, lambda p: 0 <= p <= 1, "from 0 to 1")
    if fdr is not None:
        fdr = check_real("fdr", fdr, lambda p: 0 <= p <= 1, "from 0 to 1")
        if threshold != 0.5:
            raise ValueError("Give `threshold` or `fdr`, not both.")
    fitted = find_ensemble(idata, var_name)
    table, by_chain = summarise(fitted)
    prob = table["prob"].to_numpy()
    if fdr is None:
        n = int((prob >= threshold).sum())
    else:
        false_share = np.cumsum(1 - prob) / np.arange(1, len(prob) + 1)
        n = int(((false_share <= fdr + 1e-12) & (prob > 0)).sum())
        threshold = np.r_[1.0, prob, 0.0][n : n + 2].mean()
    warn_of_faults(idata, fitted, _doubtful(by_chain, threshold))
    return list(table.index[:n].tolist())


def top_models(idata: xr.DataTree, var_name: str | None = None, *, n: int = 10) -> pd.DataFrame:
    """Return the most probable sets of features.

    With many uncertain features, even the best set is improbable. To see which columns stand in
    for each other, use `credible_sets`.

    Parameters
    ----------
    idata : DataTree
    var_name : str, optional
    n : int
        How many sets to return at most.

    Returns
    -------
    DataFrame
        With columns `features` (a tuple, in the order of X), `size` and `prob`.

    Examples
    --------
    >>> "dose" in pgp.top_models(idata, n=3)["features"][0]
    True
    """
    fitted = find_ensemble(idata, var_name)
    n = check_integer("n", n, 1)
    sets = Counter(tuple(np.unique(features).tolist()) for features in fitted.split_features())
    names = fitted.schema.features.names
    rows = [(tuple(names[j] for j in s), len(s), c / sets.total()) for s, c in sets.most_common(n)]
    return pd.DataFrame(rows, columns=["features", "size", "prob"])


def size_posterior(idata: xr.DataTree, var_name: str | None = None) -> pd.DataFrame:
    """Return the posterior of the model size.

    Parameters
    ----------
    idata : DataTree
    var_name : str, optional

    Returns
    -------
    DataFrame
        Indexed by size, from 0 to the number of candidates. `used` is the pmf of Q, the number
        of features that some split uses. `active` is the pmf of D, which also counts active
        features that no split happens to use, and all of `include`. With `p_empty`, the first
        row has the probability of no effect.

    Examples
    --------
    >>> pgp.size_posterior(idata).sum().round(6).tolist()
    [1.0, 1.0]
    """
    fitted = find_ensemble(idata, var_name)
    included = set(fitted.schema.included)
    log_pmf = given_included(fitted.schema.log_size_pmf, len(included))
    used, active = np.zeros((2, len(log_pmf)))
    states: Counter[tuple[int, int, float]] = Counter()
    for forest in fitted.forests():
        used[forest.header.n_used] += 1
        if forest.header.is_null:
            active[0] += 1
        else:
            n_known = len(included.union(fitted.features_of(forest).tolist()))
            states[len(forest.split_columns), n_known, forest.header.inverse_concentration] += 1
    for state, count in states.items():
        active += count * active_pmf(log_pmf, *state)
    return pd.DataFrame({"used": used, "active": active}).rename_axis("size") / used.sum()
