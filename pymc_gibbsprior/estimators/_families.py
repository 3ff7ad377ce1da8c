"""The likelihoods that come with the estimators."""

from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from numpy.typing import NDArray
from scipy import special, stats
from xarray import DataArray

import pymc_gibbsprior as pgp

from .._data.tables import as_label
from ._family import Family, Parameters, Tables
from ._summary import intervals

_NOISE_LEARNERS = 20
# In sds of y. Without bounds a second ensemble singles out the outliers, and takes the noise to 0
# in the other rows.
_LEAST_NOISE, _NOISE_RANGE = 0.1, 2.0


class Normal(Family):
    """eta is in the units of y, and `sigma` is the scale of the noise."""

    is_linear = shows_signal = True
    spread = "sigma"

    def unit(self, y: NDArray[Any]) -> float:
        return float(np.std(y))

    def priors(self, unit: Any) -> Parameters:
        return {"sigma": pm.HalfNormal.dist(unit)}

    def dist(self, eta: Any, *args: Any, **parameters: Any) -> Any:
        return pm.Normal.dist(eta, parameters["sigma"])

    def mean(self, eta: DataArray, *args: Any, **draws: Any) -> Any:
        return eta

    def simulate(self, level: DataArray, eta: DataArray, *args: Any, **draws: Any) -> Any:
        return eta + draws["sigma"] * special.ndtri(level)

    def noise_variance(self, eta: DataArray, *args: Any, **draws: Any) -> Any:
        return (draws["sigma"] ** 2).mean(set(draws["sigma"].dims) & {"row"})


class Transformed(Normal):
    """A learned increasing function g of y is normal."""

    is_linear = False

    def observe(self, y: Any, weights: Any, eta: Any, parameters: Parameters) -> None:
        pgp.TransformedNormal("y", eta, **parameters, observed=y, weights=weights, dims="row")

    def draws(self, idata: xr.DataTree, y: NDArray[Any], features: pd.DataFrame) -> Parameters:
        return super().draws(idata, y, features) | {"g": pgp.transformation(idata)}

    def learned(self, y: NDArray[Any], prob: float, sigma: DataArray, g: Any) -> Tables:
        sigma = sigma.median("row") if "row" in sigma.dims else sigma
        spreads = {
            f"y = {at:.4g}": np.ravel(g.inverse(g(at) + sigma) - g.inverse(g(at) - sigma)) / 2
            for at in np.unique(np.quantile(y, [0.1, 0.5, 0.9], method="nearest"))
        }
        caption = (
            f"{g} The typical noise about some values of y, as half the width of its central 68%"
        )
        return {"noise": (caption, intervals(spreads, prob))}

    def mean(self, eta: DataArray, sigma: DataArray, g: Any) -> Any:
        return g.mean(eta, sigma)

    def simulate(self, level: DataArray, eta: DataArray, sigma: DataArray, g: Any) -> Any:
        return g.inverse(super().simulate(level, eta, sigma=sigma))


class Heteroscedastic(Transformed):
    """A second ensemble, "noise", moves the sd of the noise between two bounds."""

    effect_on = "the mean, with each row's noise held as it is,"

    def add_parameters(self, y: NDArray[Any], unit: Any, features: pd.DataFrame) -> Parameters:
        noise = pgp.GibbsBART("noise", features, m=_NOISE_LEARNERS, dims="row")
        return {"sigma": unit * (_LEAST_NOISE + _NOISE_RANGE * pm.math.sigmoid(noise))}

    def draws(self, idata: xr.DataTree, y: NDArray[Any], features: pd.DataFrame) -> Parameters:
        noise = pgp.predict(idata, features, "noise").drop_vars("row")
        sigma = self.unit(y) * (_LEAST_NOISE + _NOISE_RANGE * special.expit(noise))
        return {"sigma": sigma, "g": pgp.transformation(idata)}


class StudentT(Normal):
    def priors(self, unit: Any) -> Parameters:
        return super().priors(unit) | {"nu": pm.Gamma.dist(2, 0.1)}

    def dist(self, eta: Any, sigma: Any, nu: Any) -> Any:
        return pm.StudentT.dist(nu, mu=eta, sigma=sigma)

    def simulate(self, level: DataArray, eta: DataArray, sigma: DataArray, nu: DataArray) -> Any:
        return eta + sigma * special.stdtrit(nu, level)

    def noise_variance(self, eta: DataArray, sigma: DataArray, nu: DataArray) -> Any:
        """Take that of a normal with the same central 68%, since its own may be infinite."""
        return (sigma * special.stdtrit(nu, special.ndtr(1))) ** 2


class Poisson(Family):
    def dist(self, eta: Any, *args: Any, **parameters: Any) -> Any:
        return pm.Poisson.dist(pm.math.exp(eta))

    def mean(self, eta: DataArray, *args: Any, **draws: Any) -> Any:
        return np.exp(eta)

    def simulate(self, level: DataArray, eta: DataArray, *args: Any, **draws: Any) -> Any:
        return xr.apply_ufunc(stats.poisson.ppf, level, np.exp(eta))

    def noise_variance(self, eta: DataArray, dispersion: Any = 0.0) -> Any:
        """Take Nakagawa, Johnson and Schielzeth's (2017) log-normal approximation."""
        return np.log1p(1 / self.mean(eta).mean("row") + dispersion**2)


class NegativeBinomial(Poisson):
    """`dispersion` is the sd of a row's own rate over its mean, so 0 is a Poisson."""

    spread = "dispersion"

    def priors(self, unit: Any) -> Parameters:
        return {"dispersion": pm.Exponential.dist(1)}

    def dist(self, eta: Any, dispersion: Any) -> Any:
        return pm.NegativeBinomial.dist(mu=pm.math.exp(eta), alpha=dispersion**-2)

    def simulate(self, level: DataArray, eta: DataArray, dispersion: DataArray) -> Any:
        alpha = dispersion**-2
        return xr.apply_ufunc(stats.nbinom.ppf, level, alpha, alpha / (alpha + np.exp(eta)))


class Classes(Family):
    """y holds places in `labels`."""

    def __init__(self, labels: list[Any]) -> None:
        self.labels = labels

    def probabilities(self, eta: DataArray, *args: Any, **draws: Any) -> Any:
        """Return those of the classes, along the dimension `output`."""
        return self.mean(eta)

    def noise_variance(self, eta: DataArray, *args: Any, **draws: Any) -> Any:
        return np.pi**2 / 3  # of the logistic distribution


class Binary(Classes):
    def __init__(self, labels: list[Any]) -> None:
        super().__init__(labels)
        self.effect_on = f"the probability of {as_label(labels[1])!r}"

    def dist(self, eta: Any) -> Any:
        return pm.Bernoulli.dist(logit_p=eta)

    def mean(self, eta: DataArray) -> Any:
        return special.expit(eta)

    def probabilities(self, eta: DataArray) -> Any:
        return special.expit(eta * DataArray([-1, 1], dims="output"))


class Ordinal(Classes):
    effect_on = "the mean place in the order of the classes"
    signature = "(),(c)"

    def add_parameters(self, y: NDArray[Any], unit: Any, features: pd.DataFrame) -> Parameters:
        pm.modelcontext(None).add_coord("cut", [f"after {label}" for label in self.labels[:-1]])
        centers = special.logit(np.bincount(y).cumsum()[:-1] / len(y))
        ordered = pm.distributions.transforms.ordered
        return {"cutpoints": pm.Normal("cutpoints", centers, 3, transform=ordered, dims="cut")}

    def draws(self, idata: xr.DataTree, y: NDArray[Any], features: pd.DataFrame) -> Parameters:
        return {"cutpoints": idata["posterior"]["cutpoints"]}

    def dist(self, eta: Any, cutpoints: Any) -> Any:
        return pm.OrderedLogistic.dist(eta, cutpoints)

    def mean(self, eta: DataArray, cutpoints: DataArray) -> Any:
        return special.expit(eta - cutpoints).sum("cut")

    def probabilities(self, eta: DataArray, cutpoints: DataArray) -> Any:
        below = special.expit(cutpoints - eta).drop_vars("cut", errors="ignore")
        return below.pad(cut=1, constant_values=(0, 1)).diff("cut").rename(cut="output")


class Multinomial(Classes):
    effect_on = "the probability of each class"
    signature = "(k)"

    def __init__(self, labels: list[Any]) -> None:
        super().__init__(labels)
        self.outputs = list(map(as_label, labels))

    def dist(self, eta: Any) -> Any:
        return pm.Categorical.dist(logit_p=eta)

    def mean(self, eta: DataArray) -> Any:
        return eta.copy(data=special.softmax(eta.to_numpy(), eta.get_axis_num("output")))

    def noise_variance(self, eta: DataArray) -> Any:
        return np.pi**2 / 6  # of each class's Gumbel utility
