"""Estimators in scikit-learn's style. Each builds an ordinary PyMC model, from the public names."""

from importlib.util import find_spec

if find_spec("sklearn") is None:
    raise ImportError("The estimators need scikit-learn. Run: pip install scikit-learn")

from ._causal import GibbsCausal
from ._predictors import GibbsClassifier, GibbsRegressor

__all__ = ["GibbsCausal", "GibbsClassifier", "GibbsRegressor"]
