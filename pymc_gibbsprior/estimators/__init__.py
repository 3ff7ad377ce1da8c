"""Estimators in scikit-learn's style. Each builds an ordinary PyMC model, from the public names."""

from ._causal import GibbsCausal
from ._predictors import GibbsClassifier, GibbsRegressor

__all__ = ["GibbsCausal", "GibbsClassifier", "GibbsRegressor"]
