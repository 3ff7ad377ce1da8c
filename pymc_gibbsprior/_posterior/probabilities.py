"""Each feature's probability of being relevant, or of being in use."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from .precision import Draws, Precision, precision_of
from .trace import Fitted
from .usage import Usage


@dataclass(frozen=True)
class Probabilities:
    """One column of `inclusion`. The tables have the most probable feature first."""

    name: str
    mean: pd.Series
    by_chain: pd.DataFrame
    draws: Draws  # of the features that any draw uses
    used: pd.Index  # their names

    @cached_property
    def precision(self) -> Precision:
        """Of the features in `used`."""
        return precision_of(self.draws)

    @property
    def mcse(self) -> pd.Series:
        """The Monte Carlo error."""
        return pd.Series(self.precision.mcse, self.used).reindex(self.mean.index, fill_value=0.0)

    @property
    def chain_range(self) -> pd.Series:
        """The highest chain's probability less the lowest's."""
        return self.by_chain.max(axis=1) - self.by_chain.min(axis=1)


def probabilities_of(
    fitted: Fitted, usage: Usage, by: str | None = None, names: pd.Index | None = None
) -> Probabilities:
    """Return "relevance" or "prob". By default, the first of those that the trace has.

    `names` are those of the units in `usage`, if they are not the fitted features.
    """
    events, names = usage.events, fitted.features if names is None else names
    by = next(iter(events)) if by is None else by
    if by not in ("relevance", "prob"):
        raise ValueError(f"`by` must be 'relevance' or 'prob', not {by!r}.")
    if by not in events:
        raise ValueError(
            f"The trace does not hold the relevance of {fitted.name!r}: some draws are from an "
            'earlier version, from tuning or from the prior. Pass by="prob", or sample afresh.'
        )
    draws = events[by].reshape(*fitted.shape, -1)
    mean, splits = np.zeros((2, len(names)))
    by_chain = np.zeros((len(mean), fitted.shape[0]))
    mean[usage.features] = events[by].mean(axis=0)
    splits[usage.features] = usage.counts.mean(axis=0)
    by_chain[usage.features] = draws.mean(axis=1).T
    order = np.lexsort((-splits, -mean))
    features = names[order]
    chains = pd.DataFrame(by_chain[order], features, fitted.vectors["chain"].to_numpy())
    used = names[usage.features]
    return Probabilities(by, pd.Series(mean[order], features), chains, draws, used)
