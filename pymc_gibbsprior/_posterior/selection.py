"""Which variables matter."""

from collections import Counter
from typing import Literal

import numpy as np
import pandas as pd
import xarray as xr

from .._data.tables import Label
from .._kernels.structure.sizes import active_pmf, given_included
from .._validation import check_integer, check_real, listing, warn
from .agreement import doubts_of_probabilities
from .bayes_factor import bayes_factors
from .checks import warn_of_faults
from .probabilities import probabilities_of
from .spread import find_spread
from .substitutes import Groups, as_finding, grouped
from .trace import Fitted, find_ensemble, training_codes
from .usage import read_usage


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
    used, counts, *_ = read_usage(fitted)
    full = np.zeros((len(counts), len(fitted.features)), counts.dtype)
    full[:, used] = counts
    return fitted.label(full, {"feature": fitted.features}, "split_counts")


def leading_features(fitted: Fitted) -> list[Label]:
    """Return those that `select` would or, if there are none, the most probable feature."""
    mean = probabilities_of(fitted, read_usage(fitted)).mean
    return list(mean.index[: max(int((mean >= 0.5).sum()), 1)])


def inclusion(
    idata: xr.DataTree, var_name: str | None = None, *, groups: Groups = None
) -> pd.DataFrame:
    """Return the posterior probabilities that each feature is in use, and that it is relevant.

    It warns if another seed could change the selection, and says what to run. It also warns if a
    chain froze, ran out of room or fitted the response exactly, and if the data contradict a prior
    or the likelihood.

    Parameters
    ----------
    idata : DataTree
    var_name : str, optional
        The ensemble. It may be left out where the model has one.
    groups : mapping or "auto", optional
        ``{"name": [features]}``: sets that take the place of their members, and count in a draw if
        any member does. "auto" takes the sets of substitutes that `select` reports. The table then
        has `members` too, and a set has no `prior` or `bayes_factor`.

    Returns
    -------
    DataFrame
        Indexed by feature, with the highest `prob` first.

        - `prob` is the share of draws that use the feature, `mcse` the Monte Carlo error of that,
          and `chain_range` the highest chain's share less the lowest's.
        - `splits` is the mean number of splits on it.
        - `prior` is the probability that it is in use, before the data.
        - `bayes_factor` is the evidence for its use, given the other features. It is a lower bound
          if `prob` is 1, an upper bound if `prob` is 0, and NaN if that bound would say nothing.
        - `relevance` is the share of draws in which its effect stands above the noise, and
          `relevance_mcse` the Monte Carlo error of that.

        What a trace of an earlier version or a prior draw does not hold is NaN.

    Examples
    --------
    >>> table = pgp.inclusion(idata)
    >>> table.loc["dose", ["relevance", "prob"]].tolist()
    [1.0, 1.0]
    """
    fitted = find_ensemble(idata, var_name)
    usage = read_usage(fitted)
    alone = {"prior": fitted.prior_inclusion, "bayes_factor": bayes_factors(fitted, usage)}
    _, sets, usage, names, _ = grouped(idata, fitted, usage, groups)
    evidence = pd.DataFrame(alone, fitted.features).drop(list(sets), errors="ignore")
    found = {by: probabilities_of(fitted, usage, by, names) for by in usage.events}
    splits = np.zeros(len(names))
    splits[usage.features] = usage.counts.mean(axis=0)
    in_use, relevance = found["prob"], found.get("relevance")
    columns = {
        "prob": in_use.mean,
        "mcse": in_use.mcse,
        "chain_range": in_use.chain_range,
        "splits": splits,
        **evidence,
        "relevance": np.nan if relevance is None else relevance.mean,
        "relevance_mcse": np.nan if relevance is None else relevance.mcse,
    }
    warn_of_faults(idata, fitted, doubts_of_probabilities(relevance or in_use))
    table = pd.DataFrame(columns, names)
    if groups is not None:
        table["members"] = [sets.get(name, [name]) for name in names]
    return table.sort_values(["prob", "relevance", "splits"], ascending=False, kind="stable")


def select(
    idata: xr.DataTree,
    var_name: str | None = None,
    *,
    threshold: float = 0.5,
    fdr: float | None = None,
    by: Literal["relevance", "prob"] = "relevance",
    groups: Groups = "auto",
) -> list[Label]:
    """Return the features whose effect stands above the noise, most probable first.

    Features that stand for each other are one finding. It is the label of the most probable, so it
    still picks a column of X, but it is printed with the others, and its `members` lists them all.
    If nothing is selected though there is signal, a warning says so. It also warns as `inclusion`
    does.

    Parameters
    ----------
    idata : DataTree
    var_name : str, optional
        The ensemble. It may be left out where the model has one.
    threshold : float
        Select features with at least this probability.
    fdr : float, optional
        Select instead the largest set whose expected share of false discoveries is at most this.
    by : {"relevance", "prob"}
        The column of `inclusion` to go by. "prob" asks only whether a feature is in use, and
        gives the median probability model, with no sets but those that you name.
    groups : mapping, "auto" or None
        Sets of your own, as for `inclusion`. None judges each feature alone.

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
    is_auto = isinstance(groups, str) and groups == "auto"
    groups = None if is_auto and by == "prob" else groups
    probabilities, sets, *_ = found = grouped(
        idata, fitted, read_usage(fitted), groups, by, threshold
    )
    prob = probabilities.mean.to_numpy()
    if fdr is None:
        n = int((prob >= threshold).sum())
    else:
        false_share = np.cumsum(1 - prob) / np.arange(1, len(prob) + 1)
        n = int(((false_share <= fdr + 1e-12) & (prob > 0)).sum())
        threshold = np.r_[1.0, prob, 0.0][n : n + 2].mean()
    warn_of_faults(idata, fitted, doubts_of_probabilities(probabilities, threshold))
    codes = training_codes(idata, fitted) if prob[0] < 0.5 and not n else None
    if codes is not None and (spread := find_spread(idata, fitted, codes, found, [])):
        warn(
            f"Nothing is selected, but there is signal, with probability {spread.probability:.2f}. "
            "It is spread over too many substitutes for any set to hold. The features that carry "
            f"it most often are {listing(spread.carriers.index[:5])}. `inclusion` has them all."
        )
    selected = probabilities.mean.index[:n].tolist()
    return [as_finding(sets[name]) if is_auto and name in sets else name for name in selected]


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
