"""The features that each draw uses, and those of them that are relevant in it."""

from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._kernels.arrays import Floats
from .trace import Fitted

type Events = Annotated[NDArray[np.bool_], "draws, features"]


class Usage(NamedTuple):
    """Of the features that any draw uses. The draws run chain by chain."""

    features: NDArray[np.intp]
    counts: Annotated[NDArray[np.int32], "draws, features"]  # of splits
    is_relevant: Events | None  # None unless every draw says
    inverse_concentration: Annotated[Floats, "draws"]

    @property
    def events(self) -> dict[str, Events]:
        """The events whose probabilities are the columns of `inclusion`, the leading one first."""
        relevance = {} if self.is_relevant is None else {"relevance": self.is_relevant}
        return relevance | {"prob": self.counts > 0}

    def join(self, other: "Usage") -> "Usage":
        """Return what either of two ensembles with the same features uses, or finds relevant."""
        parts = ((each.features, each.counts, each.events["relevance"]) for each in (self, other))
        features, counts, is_relevant = map(np.hstack, zip(*parts, strict=True))
        both = Usage(features, counts, is_relevant, self.inverse_concentration)
        return both.merged(np.arange(features.max(initial=0) + 1))

    def merged(self, unit_of: NDArray[np.intp]) -> "Usage":
        """Return that of some units, each of which is relevant if any of its features is."""
        units, places = np.unique(unit_of[self.features], return_inverse=True)

        def added(values: NDArray[Any]) -> NDArray[np.int32]:
            total = np.zeros((len(units), len(values)), np.int32)
            for place, column in zip(places, values.T, strict=True):
                total[place] += column
            return total.T

        is_relevant = None if self.is_relevant is None else added(self.is_relevant) > 0
        return Usage(units, added(self.counts), is_relevant, self.inverse_concentration)


def read_usage(fitted: Fitted) -> Usage:
    """Read all the draws once."""
    splits, flags, inverse_concentrations = zip(
        *(
            (fitted.features_of(f), f.header.is_relevant, f.header.inverse_concentration)
            for f in fitted.forests()
        ),
        strict=True,
    )
    features, places = np.unique(np.concatenate(splits), return_inverse=True)
    counts = np.zeros((len(splits), len(features)), np.int32)
    np.add.at(counts, (np.repeat(np.arange(len(splits)), list(map(len, splits))), places), 1)
    is_relevant = None
    if all(each is not None for each in flags):
        is_relevant = counts > 0
        is_relevant[counts > 0] = np.concatenate(flags)
    return Usage(features, counts, is_relevant, np.array(inverse_concentrations))
