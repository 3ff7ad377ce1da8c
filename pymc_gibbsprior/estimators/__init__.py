"""Estimators in scikit-learn's style. Each builds an ordinary PyMC model."""

from importlib.util import find_spec

if find_spec("sklearn") is None:
    raise ImportError("The estimators need scikit-learn. Run: pip install scikit-learn")

from ._causal import GibbsCausal
from ._family import Family
from ._predictors import GibbsClassifier, GibbsRegressor

__all__ = ["Family", "GibbsCausal", "GibbsClassifier", "GibbsRegressor"]
