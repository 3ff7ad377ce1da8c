"""A likelihood as a user would write it for the estimators."""

import numpy as np
import pymc as pm

from pymc_gibbsprior.estimators import Family


class Gamma(Family):
    def priors(self, unit):
        return {"alpha": pm.Exponential.dist(0.1)}

    def dist(self, eta, alpha):
        return pm.Gamma.dist(alpha, alpha / pm.math.exp(eta))

    def mean(self, eta, alpha):
        return np.exp(eta)
