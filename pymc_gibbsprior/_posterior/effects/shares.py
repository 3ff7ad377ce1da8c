"""Sobol's shares of the variance of one draw of f.

Let g(i, k) be f on row i, with one feature's values taken from a donor, row k. The total effect is
the mean over i of the variance over k, and the main effect the variance over k of the mean over i.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import Annotated

import numpy as np
import pandas as pd

from ..._kernels.arrays import Codes, Fit, Floats, Integers
from ..._kernels.stored.products import Paths, Products, Steps, crossed, products_of
from ..._kernels.stored.vector import StoredForest
from ..trace import Fitted
from .link import CHUNK, Link, adds_a_constant, on_response_scale

type Effects = Annotated[Floats, "total and main, outputs"]
type Respond = Callable[[Annotated[Floats, "outputs, rows, values"]], Floats]

MOST_DONORS = 1000
MOST_DONORS_WITH_LINK = 100  # for then every pair of a row and a donor is evaluated
_GOLDEN = (math.sqrt(5) - 1) / 2
_ROUNDING = 1e-13  # of a value


class Shares:
    """The shares of some units, which are features or groups, on some rows."""

    def __init__(
        self,
        codes: Codes,
        rows: pd.Index,
        unit_of_column: Integers,
        inverse_link: Link | None,
    ) -> None:
        self._columns = np.ascontiguousarray(codes.T)
        self._rows = rows.to_numpy()
        self._unit_of_column = unit_of_column
        self._inverse_link = inverse_link
        self._n_donors = min(MOST_DONORS_WITH_LINK if inverse_link else MOST_DONORS, len(codes))
        self._orders: dict[int, Integers] = {}

    def of_draws(
        self, fitted: Fitted
    ) -> Iterator[tuple[Integers, Annotated[Floats, "units, 2, outputs"]]]:
        """Yield the units that each draw uses, with their total and main shares."""
        is_plain = adds_a_constant(self._inverse_link, fitted)
        for number, forest in enumerate(fitted.forests()):
            respond = self._responder(fitted, number)
            leaves = products_of(forest)
            labels = leaves.labels(self._unit_of_column)
            units = np.unique(labels[labels >= 0])
            cases = [(labels == unit, self._donors(unit, number)) for unit in units.tolist()]
            f = leaves.total(self._columns) + forest.constant[:, None]
            if is_plain[number]:
                effects = [self._of_f(leaves, *case) for case in cases]
            else:
                effects = list(self._of_response(leaves, cases, f, respond))
            response = respond(f[..., None])[..., 0]
            yield units, np.reshape(effects, (-1, 2, len(f))) / _variance(response)

    def reproduced(
        self, fitted: Fitted, units: Integers
    ) -> Annotated[Floats, "draws, outputs, units"]:
        """Return the R² with which the first 1, 2, ... units give f, the rest averaged out.

        A constant draw counts as 0, as it does in the shares.
        """

        def of_draw(number: int, forest: StoredForest) -> Floats:
            leaves = products_of(forest)
            labels = leaves.labels(self._unit_of_column)
            fits = []
            for k in range(len(units)):
                steps = np.isin(labels, units[: k + 1])
                values = leaves.values * leaves.factor(~steps).mean_weights(self._columns)
                fits.append(leaves.factor(steps).total(self._columns, values))
            fits.append(leaves.total(self._columns))
            f = np.stack(fits, axis=-1) + forest.constant[:, None, None]
            response = self._responder(fitted, number)(f)
            misses = (response[..., :-1] - response[..., -1:]).var(axis=1)
            variance = _variance(response[..., -1])[:, None]
            return np.where(np.isinf(variance), 0.0, 1 - misses / variance)

        return np.array(list(itertools.starmap(of_draw, enumerate(fitted.forests()))))

    def _donors(self, unit: int, number: int) -> Integers:
        """Return all the rows, or some evenly spaced in the unit's order and new in each draw."""
        n = len(self._rows)
        if self._n_donors == n:
            return np.arange(n)
        if unit not in self._orders:
            self._orders[unit] = np.lexsort(self._columns[self._unit_of_column == unit])
        places = (np.arange(self._n_donors) + (0.5 + number * _GOLDEN) % 1) * n / self._n_donors
        return np.take(self._orders[unit], places.astype(int), mode="clip")

    def _of_f(self, leaves: Products, steps: Steps, donors: Integers) -> Effects:
        """Use that g is a sum over leaves of a factor on the rows times one on the donors."""
        _, own, rest = leaves.apart(steps)
        firsts, members = _alike(rest.paths)
        on_donors = (own.values[:, None] * members) @ own.weights(self._columns, donors)
        on_donors -= on_donors.mean(axis=-1, keepdims=True)
        covariances = on_donors @ on_donors.swapaxes(1, 2) / len(donors)
        squares = np.zeros(covariances.shape[1:])
        sums = np.zeros(len(firsts))
        for weights in rest.of_leaves(firsts).chunks(self._columns):
            squares += weights @ weights.T
            sums += weights.sum(axis=1)
        n = len(self._rows)
        moments = np.array([squares / n, np.outer(sums, sums) / n**2])
        return np.asarray(np.tensordot(moments, covariances, ((1, 2), (1, 2))).clip(0.0))

    def _of_response(
        self, leaves: Products, cases: list[tuple[Steps, Integers]], f: Fit, respond: Respond
    ) -> Iterator[Effects]:
        columns = self._columns
        for batch in itertools.batched(cases, max(CHUNK // (f.size * self._n_donors), 1)):
            g = [crossed(leaves, steps, columns, f, columns, donors) for steps, donors in batch]
            for part in np.split(respond(np.concatenate(g, -1)), len(batch), -1):
                yield np.array([part.var(axis=2).mean(axis=1), part.mean(axis=1).var(axis=1)])

    def _responder(self, fitted: Fitted, number: int) -> Respond:
        """Return the inverse link, for the values of one draw."""
        if self._inverse_link is None:
            return lambda f: f
        chain, draw = divmod(number, fitted.shape[1])
        part = fitted.part(chain, slice(draw, draw + 1))

        def respond(f: Floats) -> Floats:
            coords = {"row": self._rows, "value": np.arange(f.shape[-1])}
            return np.asarray(on_response_scale(self._inverse_link, part, f[None], coords)[0])

        return respond


def _alike(paths: Paths) -> tuple[Integers, Annotated[Floats, "distinct paths, leaves"]]:
    """Return one leaf for each distinct product of gates, and 1 for all the leaves that have it."""
    keys = np.sort(paths).view((np.void, paths.shape[1] * paths.itemsize)).ravel()
    _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
    return firsts, 1.0 * (places == np.arange(len(firsts))[:, None])


def _variance(f: Fit) -> Floats:
    """Return it over the rows, or infinity for a constant, of which everything has a share of 0."""
    variance = f.var(axis=1)
    return np.where(variance <= (_ROUNDING * np.abs(f).max(axis=1)) ** 2, np.inf, variance)
