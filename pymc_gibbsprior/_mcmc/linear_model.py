"""One output of f as a linear model, given the splits, for the moves that take f along."""

import functools
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.random import Generator
from threadpoolctl import ThreadpoolController

from .._kernels.arrays import Floats
from .._kernels.learners import linear
from .._kernels.moves.intercept import draw_intercept_precision
from .chain import Chain

_MOST_VALUES = 2**24  # of the coefficients' functions on the rows, which are held at once
_MANY_SPLITS = 170  # above which the chance of a move falls with their square


class LinearModel(NamedTuple):
    """The coefficients of `linear`, and then a shift of f. Their priors are independent normals."""

    chain: Chain
    output: int
    values: Floats  # the coefficients, but for the shift
    functions: Floats  # (coefficients, rows)
    prior_slopes: Floats  # of the log prior, at the present values
    prior_precisions: Floats

    @classmethod
    def find(cls, chain: Chain, output: int, n_observations: int, rng: Generator) -> Self | None:
        """Return it, or None by a chance that depends on the splits alone."""
        state, n_splits = chain.pinned.state, int(chain.urn.totals["n_splits"][0])
        is_small = n_splits * max(chain.n_rows, n_observations) <= _MOST_VALUES
        if not is_small or rng.random() >= (_MANY_SPLITS / (n_splits + 1)) ** 2:
            return None
        draw_intercept_precision(chain.pinned.forest, rng)
        values = np.empty(n_splits)
        size = linear.read_coefficients(state, output, values) * (not chain.is_null)
        values = values[:size]
        functions = np.ones((size + 1, chain.n_rows))
        if size:
            linear.evaluate_functions(state, functions[:size])
        own = float(chain.forest.outputs["precision"][output])
        shift_slope, shift_precision = chain.shift_prior(output)
        if not shift_precision:  # nothing can carry a constant
            functions[-1], shift_precision = 0.0, 1.0
        slopes = np.append(-own * values, shift_slope)
        precisions = np.append(np.full(size, own), shift_precision)
        return cls(chain, output, values, functions, slopes, precisions)

    def move(self, steps: Floats) -> None:
        """Add to the coefficients, and bring the chain's fit up to date."""
        chain = self.chain
        if len(self.values):
            linear.write_coefficients(chain.pinned.state, self.output, self.values + steps[:-1])
        if self.functions[-1].any():
            chain.shift(self.output, steps[-1])
        chain.refresh_fit()


def load_kernels(chain: Chain) -> None:
    """Call each kernel that a `LinearModel` will, on a chain that is about to be dropped."""
    values = np.zeros(chain.ensemble.max_splits)
    size = linear.read_coefficients(chain.pinned.state, 0, values)
    linear.evaluate_functions(chain.pinned.state, np.zeros((size, chain.n_rows)))
    linear.write_coefficients(chain.pinned.state, 0, values)


def on_one_thread() -> Any:
    """Return a context for linear algebra, in which the draws do not depend on the cores."""
    return _blas().limit(limits=1)


_blas = functools.cache(ThreadpoolController)
