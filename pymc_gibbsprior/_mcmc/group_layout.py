"""What the estimators' group effects can add to f, and so what they leave for f to show."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from .._kernels.arrays import Fit, Floats, Integers

_LEAST_MULTIPLIER = 1e-8  # over the largest
_PASSES = 4  # over several terms, in fitting their effects


class Term(NamedTuple):
    """Effects that share an sd. No row has two of them."""

    design: sparse.csr_array  # (effects, rows): what each adds to f, for each unit
    squares: sparse.csr_array  # of those entries
    places: slice  # among all the effects
    prior_scale: float  # of the sd
    is_centred: bool


class Layout(NamedTuple):
    """The terms lie along the dimension "grouping", and their effects end to end along "group"."""

    places: Integers  # (rows, terms), of each row's effect
    values: Floats  # (rows, terms), which multiply it
    sizes: Integers  # this and the rest are by term
    scales: Floats  # of the prior on the sd
    is_centred: Any  # whether the likelihood takes the effects less their mean

    @classmethod
    def find(cls, data: Mapping[Any, Any], name: str) -> Self | None:
        """Read it from a model's data, in the units of one ensemble, if that is beside them."""
        owners = [
            key.removesuffix("_group_places") for key in data if key.endswith("_group_places")
        ]
        multipliers = np.asarray(data.get(f"{name}_multiplier", [float(name in owners)]))
        sizes = np.abs(multipliers)
        if not owners or sizes.min() <= _LEAST_MULTIPLIER * sizes.max():
            return None
        layout = cls(*(np.asarray(data[f"{owners[0]}_group_{part}"]) for part in cls._fields))
        return layout._replace(values=layout.values.astype(float) / multipliers[:, None])

    def terms(self, rows: Any = slice(None)) -> list[Term]:
        """Return them on some of the rows."""
        terms, places, ends = [], self.places[rows], np.cumsum(self.sizes)
        for i, (start, end) in enumerate(zip(ends - self.sizes, ends, strict=True)):
            entries = (self.values[rows, i], (places[:, i] - start, np.arange(len(places))))
            design = sparse.csr_array(entries, (end - start, len(places)))
            own = (slice(start, end), self.scales[i], bool(self.is_centred[i]))
            terms.append(Term(design, design * design, *own))
        return terms


def centre(changes: Floats, sharing: Floats) -> Floats:
    """Take the sum of some changes out of them, in given shares."""
    return np.asarray(changes - changes.sum(axis=-1, keepdims=True) * sharing)


class Rivals(NamedTuple):
    """The terms at some sds. A change in f counts only so far as they could not make it too."""

    terms: list[Term]
    sds: Floats

    def z_squared(self, changes: Floats, curvature: Fit) -> Floats:
        """Return that of each change, as (..., outputs, rows), with the effects integrated out.

        It is the least sum of squares that the effects can leave, their prior's included.
        """
        total: Any = 0.0
        for output, weights in enumerate(curvature):
            left = np.array(changes[..., output, :]).reshape(-1, len(weights))
            found = [np.zeros((len(left), term.design.shape[0])) for term in self.terms]
            for _ in range(_PASSES if len(found) > 1 else 1):
                for term, sd, own in zip(self.terms, self.sds, found, strict=True):
                    variances = 1 / (term.squares @ weights + sd**-2)
                    step = ((term.design @ (left * weights).T).T - own / sd**2) * variances
                    step = centre(step, term.is_centred * variances / variances.sum())
                    own += step
                    left -= step @ term.design
            total += left**2 @ weights
            total += sum(((x / sd) ** 2).sum(axis=1) for x, sd in zip(found, self.sds, strict=True))
        return np.reshape(total, changes.shape[:-2])
