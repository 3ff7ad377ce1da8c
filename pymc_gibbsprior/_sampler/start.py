"""Where a chain starts: apart from the others, and at about the right level."""

import math

import numpy as np
from numpy.random import Generator

from .._kernels.moves.table import Plan, new_menu, new_tally
from .chain import Chain
from .density import Density, Target
from .sweeps import sweep

# A whole forest from the prior can use hundreds of variables, which take long to leave.
_MOST_SCATTERED = 12
_MOST_HALVINGS = 40


def scatter(chain: Chain, target: Target, plan: Plan, rng: Generator) -> None:
    """Draw s at random, and some of the learners from the prior.

    Their coefficients are halved until they cost the log-likelihood at most 1 for each row.
    """
    outputs = chain.forest.outputs
    precision = outputs["precision"].copy()
    if chain.ensemble.learn_scale:
        precision *= np.exp(2 * rng.random(len(precision)))
    lowest = float(target.density(chain.fit)[0]) - chain.fit.size
    visits = min(math.ceil(chain.ensemble.m / 2), _MOST_SCATTERED)
    regrow = plan._replace(
        sweeps=1, visits=visits, tries=2, moves=new_menu({"prior": 1}), slides=0.0, transfers=0
    )
    sweep(chain, Target(target.density, target.curvature, 0.0), regrow, new_tally(), rng)
    chain.level[:] = 0.0
    chain.refresh_fit()
    for _ in range(_MOST_HALVINGS):
        if target.density(chain.fit)[0] >= lowest:
            break
        for output in range(len(precision)):
            chain.stretch(output, 0.5)
    outputs["precision"] = precision


def find_level(chain: Chain, density: Density) -> None:
    """Shift each output to about the best constant, however far off its center is."""
    for output, scale in enumerate(chain.ensemble.scale):
        if not chain.level_prior(output)[1]:
            return

        def score(shift: float, output: int = output, scale: float = scale) -> float:
            trial = chain.fit.copy()
            trial[output] += shift
            z = shift / scale  # the prior's tails are about those of s
            penalty = 2.5 * np.log1p(z**2 / 4) if chain.ensemble.learn_scale else z**2 / 2
            value = float(density(trial)[0]) - penalty
            return float(value) if np.isfinite(value) else -np.inf

        best = 0.0
        best_score = score(0.0)
        for step in np.repeat(scale * 2.0 ** np.arange(30, -15, -1), 2):
            for shift in (best - step, best + step):
                if (new_score := score(shift)) > best_score:
                    best = shift
                    best_score = new_score
        chain.shift(output, best)
