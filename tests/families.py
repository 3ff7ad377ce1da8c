"""Likelihoods of the small problem: how to observe each, and its log-density on each row.

Those leave out their constants.
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import special
from small_problem import COUNTS, Y, normal_terms, student_terms

CLASSES = np.array([0, 0, 1, 0, 1, 2, 1, 2])
CUTS = np.array([-0.5, 0.7])
BOUNDS = np.r_[-np.inf, CUTS, np.inf]
TOP = np.minimum(Y, 0.5)


def ordinal_loglik(eta, cdf):
    return np.log(cdf(BOUNDS[CLASSES + 1] - eta) - cdf(BOUNDS[CLASSES] - eta) + 1e-300)


def censored_loglik(eta):
    return np.where(TOP < 0.5, normal_terms(TOP, eta, 0.8), special.log_ndtr((eta - 0.5) / 0.8))


FAMILIES = {
    "student": (
        lambda eta: pm.StudentT("y", nu=2, mu=eta, sigma=0.6, observed=Y),
        lambda eta: student_terms(eta, 2),
    ),
    "quantile": (
        lambda eta: pm.AsymmetricLaplace("y", mu=eta, b=1.2, kappa=2, observed=Y),
        lambda eta: -1.2 * np.maximum(2 * (Y - eta), (eta - Y) / 2),
    ),
    "probit": (
        lambda eta: pm.Bernoulli("y", pm.math.invprobit(eta), observed=Y > 0),
        lambda eta: special.log_ndtr(eta * np.sign(Y)),
    ),
    "logit": (
        lambda eta: pm.Bernoulli("y", logit_p=2 * eta, observed=Y > 0),
        lambda eta: special.log_expit(2 * eta * np.sign(Y)),
    ),
    "binomial": (
        lambda eta: pm.Binomial("y", 5, pm.math.sigmoid(eta), observed=COUNTS),
        lambda eta: COUNTS * eta + 5 * special.log_expit(-eta),
    ),
    "negative binomial": (
        lambda eta: pm.NegativeBinomial("y", pt.exp(eta), 3, observed=COUNTS),
        lambda eta: COUNTS * eta - (COUNTS + 3) * np.logaddexp(np.log(3), eta),
    ),
    "ordered logit": (
        lambda eta: pm.OrderedLogistic("y", eta, CUTS, observed=CLASSES, compute_p=False),
        lambda eta: ordinal_loglik(eta, special.expit),
    ),
    "ordered probit": (
        lambda eta: pm.OrderedProbit("y", eta, CUTS, observed=CLASSES, compute_p=False),
        lambda eta: ordinal_loglik(eta, special.ndtr),
    ),
    "censored log-normal": (
        lambda eta: pm.Censored(
            "y", pm.LogNormal.dist(eta, 0.8), None, np.exp(0.5), observed=np.exp(TOP)
        ),
        censored_loglik,
    ),
    "censored": (
        lambda eta: pm.Censored("y", pm.Normal.dist(eta, 0.8), None, 0.5, observed=TOP),
        censored_loglik,
    ),
}
