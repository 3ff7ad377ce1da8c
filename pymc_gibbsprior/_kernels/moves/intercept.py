"""Updates of the intercept, the constant that f has beside its learners.

Its Student-t prior is a normal whose precision has a gamma prior. Each draw begins by drawing
that precision, so the rest of the draw sees a normal prior.
"""

import math

from numpy.random import Generator

from ..compiler.jit import entry
from ..structure.forest import Forest
from .scale import learners_shift_prior, transform_learners

INTERCEPT_DOF = 4.0


@entry
def draw_intercept_precision(forest: Forest, rng: Generator) -> None:
    """Draw it from Gamma((nu + 1) / 2, (nu scale² + intercept²) / 2), for nu degrees of freedom."""
    for output in range(len(forest.outputs) if forest.settings[0].has_intercept else 0):
        own = forest.outputs[output]
        value = forest.intercepts[output].value
        rate = (INTERCEPT_DOF * own.intercept_scale * own.intercept_scale + value * value) / 2
        own.intercept_precision = rng.standard_gamma((INTERCEPT_DOF + 1) / 2) / rate


@entry
def trade_intercept(forest: Forest, output: int, rng: Generator) -> None:
    """Draw a constant that the learners gain and the intercept loses. f stays as it is."""
    linear, precision = learners_shift_prior(forest, output)
    if precision:
        own_precision = forest.outputs[output].intercept_precision
        linear += own_precision * forest.intercepts[output].value
        precision += own_precision
        amount = linear / precision + rng.standard_normal() / math.sqrt(precision)
        transform_learners(forest, output, 1.0, amount)
        forest.intercepts[output].value -= amount
