"""Where a chain starts: apart from the others, and at about the right height."""

import math

import numpy as np
from numpy.random import Generator

from ..._kernels.moves.table import Plan, new_menu, new_tally
from ..chain import Chain
from ..density import Density, climb
from ..paths.gaussian import QuadraticDensity

# A whole forest from the prior can use hundreds of variables, which take long to leave.
_MOST_SCATTERED = 12
_MOST_HALVINGS = 40


def regrow(chain: Chain, n_learners: int, rng: Generator) -> None:
    """Draw some of the learners from the prior, given the others."""
    plan = Plan(1, n_learners, tries=2, moves=new_menu({"prior": 1}), slides=0.0, transfers=0)
    chain.follow(plan, QuadraticDensity(0.0, 0 * chain.fit, 0 * chain.fit), 1.0, new_tally(), rng)


def scatter(chain: Chain, density: Density, rng: Generator) -> None:
    """Draw s at random, and some of the learners from the prior, unless the user gave a forest.

    Their coefficients are halved until they cost the log-likelihood at most 1 for each row.
    """
    if chain.size or chain.fit.any() or not chain.ensemble.candidates.n_variables:
        return
    outputs = chain.forest.outputs
    precision = outputs["precision"].copy()
    if chain.ensemble.learn_scale:
        precision *= np.exp(2 * rng.random(len(precision)))
    lowest = float(density(chain.fit)[0]) - chain.fit.size
    regrow(chain, min(math.ceil(chain.ensemble.m / 2), _MOST_SCATTERED), rng)
    chain.intercept[:] = 0.0
    chain.refresh_fit()
    for _ in range(_MOST_HALVINGS):
        if density(chain.fit)[0] >= lowest:
            break
        for output in range(len(precision)):
            chain.stretch(output, 0.5)
    outputs["precision"] = precision


def shift_to_best_constant(chain: Chain, density: Density) -> None:
    """Shift each output to about the best constant, however far off its center is."""
    for output, scale in enumerate(chain.ensemble.scale):
        if not chain.shift_prior(output)[1]:
            return

        def score(shift: float, output: int = output, scale: float = scale) -> float:
            trial = chain.fit.copy()
            trial[output] += shift
            z = shift / scale  # the prior's tails are about those of s
            penalty = 2.5 * np.log1p(z**2 / 4) if chain.ensemble.learn_scale else z**2 / 2
            return float(density(trial)[0] - penalty)

        chain.shift(output, climb(score, np.repeat(scale * 2.0 ** np.arange(30, -15, -1), 2), 0.0))
