"""`Family`, the likelihood of an estimator."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from numpy.typing import NDArray

from .._refit.jobs import ONE_AT_A_TIME

type Parameters = dict[str, Any]  # by name: the model's variables, or their draws
type Tables = dict[str, tuple[str, pd.DataFrame]]  # by name, each after its caption


class Family(ABC):
    """A likelihood of your own, for ``GibbsRegressor(family=...)``.

    Write `dist` and `mean`, and `priors` if there are other parameters. Both get those by name,
    after `eta`, which is f plus any group effects and the log of any exposure. Weights, groups,
    intervals, effects and the checks then work as for the families that come with the package.
    The intervals come from one simulated y for each draw. The prior on f finds its own units if
    `eta` is a location, a log or a logit. For a location, also define `unit` to return `y.std()`.

    Examples
    --------
    >>> class Gamma(Family):
    ...     def priors(self, unit):
    ...         return {"alpha": pm.Exponential.dist(0.1)}
    ...     def dist(self, eta, alpha):
    ...         return pm.Gamma.dist(alpha, alpha / pm.math.exp(eta))
    ...     def mean(self, eta, alpha):
    ...         return np.exp(eta)
    >>> fit = GibbsRegressor(family=Gamma()).fit(X, np.exp(y))
    >>> bool((fit.predict_interval(X) > 0).all())
    True
    """

    effect_on = "the mean"
    is_linear = False  # whether the mean is eta itself, which makes effects cheaper
    outputs: list[Any] | None = None  # their labels, if f has several
    signature: str | None = None  # of eta and the parameters, unless all are scalars

    def unit(self, y: NDArray[Any]) -> float:
        """Return the scale of the prior on the groups' sd. Give `y.std()` if eta has y's units."""
        return 1.0

    def priors(self, unit: Any) -> Parameters:
        """Return the prior of each other parameter, by name, as the `.dist` of one number."""
        return {}

    @abstractmethod
    def dist(self, eta: Any, *args: Any, **parameters: Any) -> Any:
        """Return the distribution of y, as a `.dist` of PyMC's."""

    @abstractmethod
    def mean(self, eta: xr.DataArray, *args: Any, **parameters: Any) -> Any:
        """Return what `predict` averages, and what effects are changes in. Use NumPy here."""

    # The rest is for the package's own families.

    spread: str | None = None  # the parameter that a treatment may multiply, as it does the noise
    shows_signal = False  # whether the ranks of y show how much f must carry, and so can set m

    def add_parameters(self, y: NDArray[Any], unit: Any, features: pd.DataFrame) -> Parameters:
        """Add them to the model."""
        priors = self.priors(unit)
        for name, prior in priors.items():
            if getattr(prior, "ndim", None) != 0 or prior.name:
                raise ValueError(
                    f"The prior of {name!r} must be the `.dist` of one number, such as "
                    "pm.HalfNormal.dist(1)."
                )
        return {name: pm.modelcontext(None).register_rv(x, name) for name, x in priors.items()}

    def observe(self, y: Any, weights: Any, eta: Any, parameters: Parameters) -> None:
        """Add y to the model. Any weights go into it, since `kfold` cannot hold out a Potential."""
        law = self.dist(eta, **parameters)
        if weights is None:
            pm.modelcontext(None).register_rv(law, "y", observed=y, dims=("row",))
            return
        names = list(parameters)

        def named(values: Any) -> Parameters:
            return dict(zip(names, values, strict=False))  # `dist` also gets a size

        pm.CustomDist(
            "y",
            1.0 if weights is None else weights,
            eta,
            *parameters.values(),
            dist=lambda weight, eta, *others: self.dist(eta, **named(others)),
            logp=lambda y, weight, eta, *others: (
                weight * pm.logp(self.dist(eta, **named(others)), y)
            ),
            signature=self.signature and f"(),{self.signature}->()",
            dtype=law.dtype,
            observed=y,
            dims="row",
        )

    def draws(self, idata: xr.DataTree, y: NDArray[Any], features: pd.DataFrame) -> Parameters:
        """Return those of the parameters, for some rows. xarray aligns them with eta."""
        return {name: idata["posterior"][name] for name in self.priors(1.0)}

    def simulate(self, level: xr.DataArray, eta: xr.DataArray, *args: Any, **draws: Any) -> Any:
        """Return a y for each draw. A family that can does so by its quantile at `level`."""
        eta, *values = xr.broadcast(eta, *draws.values())
        with ONE_AT_A_TIME:
            law = self.dist(eta.to_numpy(), **dict(zip(draws, map(np.array, values), strict=True)))
            return eta.copy(data=pm.draw(law, random_seed=0, mode="FAST_COMPILE"))

    def noise_variance(self, eta: xr.DataArray, *args: Any, **draws: Any) -> Any:
        """Return the variance between rows on the scale of eta, or None if that is not known."""
        return None

    def learned(self, y: NDArray[Any], prob: float, *args: Any, **draws: Any) -> Tables:
        """Return any further tables for the summary."""
        return {}
