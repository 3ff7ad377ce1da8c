"""The likelihoods. Each sees `eta`: f, plus any group effects and the log of any exposure."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from scipy import special, stats

import pymc_gibbsprior as pgp

from ._inputs import Floats
from ._summary import intervals

type Tables = dict[str, tuple[str, pd.DataFrame]]

_NOISE_LEARNERS = 20
# In sds of y. Without bounds a second ensemble singles out the outliers, and takes the noise to 0
# in the other rows.
_LEAST_NOISE, _NOISE_RANGE = 0.1, 2.0


@dataclass(frozen=True)
class Family:
    """A response with its likelihood. `draws` is the posterior, and xarray aligns it with eta."""

    y: Any
    effect_on: ClassVar[str] = "the mean"
    signature: ClassVar[str | None] = None  # of eta and the parameters, unless all are scalars

    @property
    def unit(self) -> float:
        """The scale of the priors on noise and on group effects."""
        return 1.0

    @property
    def outputs(self) -> list[Any] | None:
        """The labels of the outputs, if f has several."""
        return None

    def parameters(self, unit: Any, features: pd.DataFrame) -> list[Any]:
        """Add the other parameters of `dist` to the model, and return them."""
        return []

    def dist(self, eta: Any, *parameters: Any) -> Any:
        """Return the distribution of y."""
        raise NotImplementedError

    def observe(self, y: Any, weights: Any, *parameters: Any) -> None:
        """Add y. Any weights go into it, since `kfold` cannot hold out a Potential."""
        dist = self.dist
        if weights is None:
            pm.modelcontext(None).register_rv(dist(*parameters), "y", observed=y, dims=("row",))
            return
        pm.CustomDist(
            "y",
            weights,
            *parameters,
            dist=lambda weight, *others: dist(*others[:-1]),  # the last is the size
            logp=lambda value, weight, *others: weight * pm.logp(dist(*others), value),
            signature=self.signature and f"(),{self.signature}->()",
            dtype=np.asarray(self.y).dtype.name,
            observed=y,
            dims="row",
        )

    def draws(self, idata: xr.DataTree, features: pd.DataFrame) -> xr.Dataset:
        """Return what the other methods take as `draws`, for some rows."""
        return idata["posterior"].to_dataset()

    def learned(self, draws: xr.Dataset, prob: float) -> Tables:
        """Return any further tables for the summary, each after its caption."""
        return {}

    def expected(self, eta: xr.DataArray, draws: xr.Dataset) -> Any:
        """Return what effects are changes in, with the shape of eta."""
        return eta

    def quantile(self, eta: xr.DataArray, draws: xr.Dataset, level: xr.DataArray) -> Any:
        """Return a quantile of y in each draw."""
        raise NotImplementedError

    def probabilities(self, eta: xr.DataArray, draws: xr.Dataset) -> xr.DataArray:
        """Return those of the classes, along the dimension `output`."""
        raise NotImplementedError

    def noise_variance(self, eta: xr.DataArray, draws: xr.Dataset) -> Any:
        """Return the variance between rows, on the scale of eta."""
        return np.pi**2 / 3  # of the logistic distribution


class Normal(Family):
    @property
    def unit(self) -> float:
        return float(np.std(self.y))

    def parameters(self, unit: Any, features: pd.DataFrame) -> list[Any]:
        return [pm.HalfNormal("sigma", unit)]

    def dist(self, eta: Any, *parameters: Any) -> Any:
        return pm.Normal.dist(eta, *parameters)

    def quantile(self, eta: xr.DataArray, draws: xr.Dataset, level: xr.DataArray) -> Any:
        return eta + draws["sigma"] * special.ndtri(level)

    def noise_variance(self, eta: xr.DataArray, draws: xr.Dataset) -> Any:
        return draws["sigma"] ** 2


class Transformed(Normal):
    """A learned increasing function of y is normal."""

    def observe(self, y: Any, weights: Any, *parameters: Any) -> None:
        pgp.TransformedNormal("y", *parameters, observed=y, weights=weights, dims="row")

    def draws(self, idata: xr.DataTree, features: pd.DataFrame) -> xr.Dataset:
        return super().draws(idata, features).assign_attrs(g=pgp.transformation(idata))

    def learned(self, draws: xr.Dataset, prob: float) -> Tables:
        g, sigma = draws.attrs["g"], draws["sigma"]
        sigma = sigma.median("row") if "row" in sigma.dims else sigma
        spreads = {
            f"y = {y:.4g}": np.ravel(g.inverse(g(y) + sigma) - g.inverse(g(y) - sigma)) / 2
            for y in np.unique(np.quantile(self.y, [0.1, 0.5, 0.9], method="nearest"))
        }
        caption = (
            f"{g} The typical noise about some values of y, as half the width of its central 68%"
        )
        return {"noise": (caption, intervals(spreads, prob))}

    def expected(self, eta: xr.DataArray, draws: xr.Dataset) -> Any:
        return draws.attrs["g"].mean(eta, draws["sigma"])

    def quantile(self, eta: xr.DataArray, draws: xr.Dataset, level: xr.DataArray) -> Any:
        return draws.attrs["g"].inverse(super().quantile(eta, draws, level))


class Heteroscedastic(Transformed):
    """A second ensemble, "noise", moves the sd of the noise between two bounds."""

    effect_on = "the mean, with each row's noise held as it is,"

    def parameters(self, unit: Any, features: pd.DataFrame) -> list[Any]:
        noise = pgp.GibbsBART("noise", features, m=_NOISE_LEARNERS, dims="row")
        return [unit * (_LEAST_NOISE + _NOISE_RANGE * pm.math.sigmoid(noise))]

    def draws(self, idata: xr.DataTree, features: pd.DataFrame) -> xr.Dataset:
        noise = pgp.predict(idata, features, "noise").drop_vars("row")
        sigma = self.unit * (_LEAST_NOISE + _NOISE_RANGE * special.expit(noise))
        return super().draws(idata, features).assign(sigma=sigma)

    def noise_variance(self, eta: xr.DataArray, draws: xr.Dataset) -> Any:
        return super().noise_variance(eta, draws).mean("row")


class StudentT(Normal):
    def parameters(self, unit: Any, features: pd.DataFrame) -> list[Any]:
        return [*super().parameters(unit, features), pm.Gamma("nu", 2, 0.1)]

    def dist(self, eta: Any, *parameters: Any) -> Any:
        sigma, nu = parameters
        return pm.StudentT.dist(nu, mu=eta, sigma=sigma)

    def quantile(self, eta: xr.DataArray, draws: xr.Dataset, level: xr.DataArray) -> Any:
        return eta + draws["sigma"] * special.stdtrit(draws["nu"], level)

    def noise_variance(self, eta: xr.DataArray, draws: xr.Dataset) -> Any:
        """Take that of a normal with the same central 68%, since its own may be infinite."""
        return (draws["sigma"] * special.stdtrit(draws["nu"], special.ndtr(1))) ** 2


@dataclass(frozen=True)
class Survival(Normal):
    """A log-normal time, of which a censored row shows only a lower bound."""

    is_event: Any = field(kw_only=True)
    effect_on = "the median time"

    @property
    def unit(self) -> float:
        return 2.0  # of log time, whose spread the censoring hides

    def parameters(self, unit: Any, features: pd.DataFrame) -> list[Any]:
        limit = pm.Data("censored_at", np.where(self.is_event, np.inf, self.y))
        return [*super().parameters(unit, features), limit]

    def dist(self, eta: Any, *parameters: Any) -> Any:
        sigma, limit = parameters
        return pm.Censored.dist(pm.LogNormal.dist(eta, sigma), None, limit)

    def expected(self, eta: xr.DataArray, draws: xr.Dataset) -> Any:
        return np.exp(eta)

    def quantile(self, eta: xr.DataArray, draws: xr.Dataset, level: xr.DataArray) -> Any:
        return np.exp(super().quantile(eta, draws, level))


class Poisson(Family):
    def dist(self, eta: Any, *parameters: Any) -> Any:
        return pm.Poisson.dist(pm.math.exp(eta))

    def expected(self, eta: xr.DataArray, draws: xr.Dataset) -> Any:
        return np.exp(eta)

    def quantile(self, eta: xr.DataArray, draws: xr.Dataset, level: xr.DataArray) -> Any:
        return xr.apply_ufunc(stats.poisson.ppf, level, np.exp(eta))

    def noise_variance(self, eta: xr.DataArray, draws: xr.Dataset) -> Any:
        """Take Nakagawa, Johnson and Schielzeth's (2017) log-normal approximation."""
        return np.log1p(1 / self.expected(eta, draws).mean("row") + draws.get("dispersion", 0) ** 2)


class NegativeBinomial(Poisson):
    """`dispersion` is the sd of a row's own rate over its mean, so 0 is a Poisson."""

    def parameters(self, unit: Any, features: pd.DataFrame) -> list[Any]:
        return [pm.Exponential("dispersion", 1)]

    def dist(self, eta: Any, *parameters: Any) -> Any:
        return pm.NegativeBinomial.dist(mu=pm.math.exp(eta), alpha=parameters[0] ** -2)

    def quantile(self, eta: xr.DataArray, draws: xr.Dataset, level: xr.DataArray) -> Any:
        alpha = draws["dispersion"] ** -2
        return xr.apply_ufunc(stats.nbinom.ppf, level, alpha, alpha / (alpha + np.exp(eta)))


@dataclass(frozen=True)
class Classes(Family):
    """y holds places in `labels`."""

    labels: list[Any]


class Binary(Classes):
    @property
    def effect_on(self) -> str:  # type: ignore[override]
        return f"the probability of {self.labels[1]!r}"

    def dist(self, eta: Any, *parameters: Any) -> Any:
        return pm.Bernoulli.dist(logit_p=eta)

    def expected(self, eta: xr.DataArray, draws: xr.Dataset) -> Any:
        return special.expit(eta)

    def probabilities(self, eta: xr.DataArray, draws: xr.Dataset) -> xr.DataArray:
        return xr.DataArray(special.expit(eta * xr.DataArray([-1, 1], dims="output")))


class Ordinal(Classes):
    effect_on = "the mean place in the order of the classes"
    signature = "(),(c)"

    def parameters(self, unit: Any, features: pd.DataFrame) -> list[Any]:
        shares: Floats = np.bincount(self.y).cumsum()[:-1] / len(self.y)
        ordered = pm.distributions.transforms.ordered
        return [pm.Normal("cutpoints", special.logit(shares), 3, transform=ordered, dims="cut")]

    def dist(self, eta: Any, *parameters: Any) -> Any:
        return pm.OrderedLogistic.dist(eta, *parameters)

    def expected(self, eta: xr.DataArray, draws: xr.Dataset) -> Any:
        return special.expit(eta - draws["cutpoints"]).sum("cut")

    def probabilities(self, eta: xr.DataArray, draws: xr.Dataset) -> xr.DataArray:
        below = special.expit(draws["cutpoints"] - eta).drop_vars("cut", errors="ignore")
        padded: xr.DataArray = below.pad(cut=1, constant_values=(0, 1))
        return padded.diff("cut").rename(cut="output")


class Multinomial(Classes):
    effect_on = "the probability of each class"
    signature = "(k)"

    @property
    def outputs(self) -> list[Any]:
        return self.labels

    def dist(self, eta: Any, *parameters: Any) -> Any:
        return pm.Categorical.dist(logit_p=eta)

    def expected(self, eta: xr.DataArray, draws: xr.Dataset) -> Any:
        return eta.copy(data=special.softmax(eta.to_numpy(), eta.get_axis_num("output")))

    def probabilities(self, eta: xr.DataArray, draws: xr.Dataset) -> xr.DataArray:
        return xr.DataArray(self.expected(eta, draws))

    def noise_variance(self, eta: xr.DataArray, draws: xr.Dataset) -> Any:
        return np.pi**2 / 6  # of each class's Gumbel utility
