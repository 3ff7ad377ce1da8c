"""Bayesian nonparametric variable selection for PyMC, with Gibbs priors on weak learners."""

from importlib.metadata import version

from ._analysis.effects import interactions, partial_dependence, predict
from ._analysis.selection import inclusion, select, size_posterior, split_counts, top_models
from ._model.data import set_covariates
from ._model.step import PGBARTGibbs
from ._model.variables import GibbsBART, GibbsMARS
from ._prior import GibbsPrior

__version__ = version("pymc_gibbsprior")
