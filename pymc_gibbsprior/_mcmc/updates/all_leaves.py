"""A joint draw of s and the leaves of all the trees, for Gaussian likelihoods of many rows.

Many rows pin each tree down, given the others. The trees then trade values only in tiny steps, and
s, which follows the size of those values, takes hundreds of draws to forget where it was.
"""

import math

import numpy as np
from numpy.random import Generator

from ..._kernels.arrays import Floats, Record
from ..._kernels.moves.scale import SCALE_DOF
from ..._kernels.moves.table import Tally
from ..._kernels.stored.products import products_of
from ..._kernels.stored.vector import stored_forest
from ..._kernels.structure.forest import RAMP_GAIN
from ..._kernels.structure.gates import LEAF, STEP
from ..chain import Chain
from ..density import QuadraticDensity, Target, slice_step
from ..parameters import Parameters
from ..plans import MANY_ROWS

EFFORT = 30  # pairs of leaves for each visit to a tree
_MOST_LEAVES = 1000
_WINDOW = 2.0  # of the slice, in log s


def draw_all_leaves(
    chain: Chain, target: Target, parameters: Parameters, tally: Tally, rng: Generator
) -> None:
    """Draw s with the leaves integrated out, and then the leaves. Products do so in each sweep."""
    ensemble, forest, density = chain.ensemble, chain.forest, target.density
    if chain.n_rows <= MANY_ROWS or chain.is_null or ensemble.learner.right_side_void:
        return
    plan = parameters.plans.gaussian
    n_leaves = ensemble.m + int(chain.urn.totals["n_splits"][0])
    if not isinstance(density, QuadraticDensity) or n_leaves > _MOST_LEAVES:
        return
    if rng.random() * n_leaves**2 >= EFFORT * plan.sweeps * plan.visits:
        return
    sizes = forest.slots["size"][: ensemble.m]
    places = np.nonzero(np.arange(sizes.max()) < sizes[:, None])  # in the stored order
    nodes = forest.nodes[places]
    is_leaf = nodes["column"] == LEAF
    leaves = products_of(stored_forest(*ensemble.describe(forest, chain.urn, False)))
    is_step = np.append(False, nodes["cut_type"][~is_leaf] == STEP)[np.abs(leaves.paths)]
    gains = np.where(leaves.paths.any(axis=1) & ~is_step.any(axis=1), RAMP_GAIN, 1.0)

    roots = np.sqrt(target.power * density.curvature)
    slopes = target.power * (density.linear - density.curvature * chain.intercept[:, None])
    grams, linear = np.zeros((len(roots), n_leaves, n_leaves)), np.zeros((len(roots), n_leaves))
    start = 0
    for weights in leaves.chunks(chain.codes.T):
        rows = slice(start, start := start + weights.shape[1])
        linear += slopes[:, rows] @ weights.T
        for gram, root in zip(grams, roots, strict=True):
            gram += (scaled := weights * root[rows]) @ scaled.T

    for output, own in enumerate(forest.outputs):
        information, basis = np.linalg.eigh(grams[output] * np.outer(gains, gains))
        information = np.maximum(information, 0.0)
        scores = (gains * linear[output]) @ basis
        if ensemble.learn_scale:
            own["precision"] = _draw_precision(
                own, ensemble.variance_share, information, scores, rng
            )
        variances = 1 / (own["precision"] + information)
        noise = rng.standard_normal(n_leaves) @ basis  # so that no choice of basis shows
        values = gains * (basis @ (variances * scores + np.sqrt(variances) * noise))
        forest.coefficients["value"][places[0][is_leaf], places[1][is_leaf], output] = values
    chain.refresh_fit()


def _draw_precision(
    own: Record, variance_share: float, information: Floats, scores: Floats, rng: Generator
) -> float:
    """Update the leaves' prior precision p, under their marginal likelihood.

    In the basis that parts them, its log is the sum of (score² / (p + λ) - log(1 + λ / p)) / 2.
    """
    old = float(own["precision"])

    def log_density(log_factor: float) -> float:  # of s
        precision = old * math.exp(-2 * log_factor)
        if precision < own["least_precision"]:
            return -math.inf
        square = 1 / (variance_share * precision * own["prior_scale"] ** 2 * SCALE_DOF)
        # Less its value at the old precision, which may be too large to take differences of.
        fit = scores**2 * (old - precision) / ((precision + information) * (old + information))
        marginal = np.sum(fit - np.log1p(information / precision)) / 2
        return float(marginal + log_factor - (SCALE_DOF + 1) / 2 * math.log1p(square))

    return old * math.exp(-2 * slice_step(log_density, _WINDOW, rng))
