"""The family of Gibbs priors on the variables that an ensemble splits on."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from scipy import special

from ._kernels.structure import urn as polya
from ._validation import MAX_COLUMNS, check_integer, check_real


@dataclass(frozen=True)
class GibbsPrior:
    """A prior on which variables the splits of an ensemble use.

    Of P candidates, D are active, chosen uniformly. Their weights are Dirichlet(a, ..., a), and
    every split draws its variable from those weights.

    Parameters
    ----------
    zeta : float
        The prior on D is proportional to ``D ** -zeta`` on 1, ..., P. Larger is sparser.
    concentration : float
        The Dirichlet parameter a. Smaller values let a few active variables take most splits.
    size_pmf : sequence of float, optional
        Weights of D = 1, 2, ..., in place of `zeta`. They are normalised, and sizes past the
        last have probability 0. With `include`, the first is the weight of no other variable.
    p_empty : float
        The prior probability that f is a constant. Draws in that state have a size of 0, so
        their share is the posterior probability that no variable has an effect.

    Examples
    --------
    >>> prior = pgp.GibbsPrior(zeta=2, p_empty=0.5)
    >>> prior.size_distribution(n_features=3, n_splits=75).round(2)
    array([0.5 , 0.37, 0.09, 0.04])
    """

    zeta: float = 1.0
    concentration: float = 1.0
    size_pmf: Sequence[float] | NDArray[Any] | None = None
    p_empty: float = 0.0

    def __post_init__(self) -> None:
        zeta = check_real("zeta", self.zeta, lambda z: abs(z) <= 1e9, "from -1e9 to 1e9")
        object.__setattr__(self, "zeta", zeta)
        object.__setattr__(self, "concentration", _check_concentration(self.concentration))
        p_empty = check_real("p_empty", self.p_empty, lambda p: 0 <= p < 1, "from 0 to below 1")
        object.__setattr__(self, "p_empty", p_empty)
        if self.size_pmf is not None:
            if zeta != 1:
                raise ValueError("Give `zeta` or `size_pmf`, not both: each sets the prior on D.")
            object.__setattr__(self, "size_pmf", _check_pmf(self.size_pmf))

    @classmethod
    def dart(cls, concentration: float | None = None, *, p_empty: float = 0.0) -> "GibbsPrior":
        """Return DART: all P variables are active, with Dirichlet(A/P, ..., A/P) weights.

        `concentration` is A. By default it is learned as in Linero (2018): A/(A+P) ~ Beta(0.5, 1).
        """
        if concentration is None:
            return _LearnedDart(p_empty=p_empty)
        return _Dart(concentration=concentration, p_empty=p_empty)

    @classmethod
    def spike_and_forest(cls, zeta: float = 1.0, *, p_empty: float = 0.0) -> Self:
        """Return the spike-and-forest prior: equal weights on the active variables."""
        return cls(zeta, math.inf, p_empty=p_empty)

    @classmethod
    def uniform(cls, *, p_empty: float = 0.0) -> "GibbsPrior":
        """Return plain BART's prior: every split draws uniformly from all the variables."""
        return _Dart(concentration=math.inf, p_empty=p_empty)

    def size_distribution(
        self, n_features: int, n_splits: int, *, n_included: int = 0
    ) -> NDArray[np.float64]:
        """Return the exact prior pmf of Q, the number of variables that the splits use.

        Parameters
        ----------
        n_features : int
            P, the number of candidates.
        n_splits : int
            The splits in the whole ensemble. The default trees have about 1.5 each a priori.
        n_included : int
            How many of the candidates are in `include`. Q counts those that a split uses.

        Returns
        -------
        ndarray
            The probabilities of Q = 0, ..., P.
        """
        n_features = check_integer("n_features", n_features, 1, MAX_COLUMNS)
        n_splits = check_integer("n_splits", n_splits, 0)
        n_included = check_integer("n_included", n_included, 0, n_features)
        check_pmf_length(self, n_features, n_included)
        log_pmf = log_size_pmf(self, n_features, n_included)
        pmf = np.zeros(n_features + 1)
        for concentration, weight in concentration_rule(self, n_features):
            pmf += weight * polya.used_pmf(polya.new_urn(log_pmf, concentration), n_splits)
        pmf *= 1 - self.p_empty
        pmf[0] += self.p_empty
        return pmf


class _Dart(GibbsPrior):
    """All variables active, and `concentration` shared out among them."""

    def __repr__(self) -> str:
        arguments = [f"p_empty={self.p_empty}"] if self.p_empty else []
        if math.isinf(self.concentration):
            return f"GibbsPrior.uniform({', '.join(arguments)})"
        if not learns_concentration(self):
            arguments.insert(0, str(self.concentration))
        return f"GibbsPrior.dart({', '.join(arguments)})"


class _LearnedDart(_Dart):
    """DART with a prior on its concentration."""


type Family = Literal["gibbs", "dart", "learned_dart"]
_FAMILIES: dict[Family, type[GibbsPrior]] = {
    "learned_dart": _LearnedDart,
    "dart": _Dart,
    "gibbs": GibbsPrior,
}


def _check_concentration(value: object) -> float:
    return check_real("concentration", value, lambda a: a >= 1e-300, "above 0 (at least 1e-300)")


def _check_pmf(values: object) -> tuple[float, ...]:
    problem = "`size_pmf` must list finite, non-negative weights of D = 1, 2, ..., not all zero."
    try:
        pmf = np.asarray(values, dtype=float)
    except (TypeError, ValueError):
        raise ValueError(problem) from None
    if pmf.ndim != 1 or not np.isfinite(pmf).all() or (pmf < 0).any() or not pmf.any():
        raise ValueError(problem)
    return tuple(pmf.tolist())


def check_pmf_length(prior: GibbsPrior, n_features: int, n_included: int) -> None:
    """Refuse a pmf with more entries than there are sizes."""
    n_sizes = n_features + 1 - max(n_included, 1)
    if prior.size_pmf is not None and len(prior.size_pmf) > n_sizes:
        first = f"the {n_included} in `include` alone" if n_included else "D = 1"
        raise ValueError(
            f"`size_pmf` has {len(prior.size_pmf)} entries, but there are only {n_features} "
            f"variables. Its first entry is the weight of {first}."
        )


def log_size_pmf(prior: GibbsPrior, n_candidates: int, n_included: int = 0) -> NDArray[np.float64]:
    """Return the log prior of 0, ..., P active variables, of which some may be always active."""
    log_pmf = np.full(n_candidates + 1, -np.inf)
    possible = log_pmf[max(n_included, 1) :]
    if isinstance(prior, _Dart):
        possible[-1] = 0.0
    elif prior.size_pmf is None:
        possible[:] = -prior.zeta * np.log(np.arange(1, len(possible) + 1))
    else:
        pmf = np.array(prior.size_pmf[: len(possible)])
        if not pmf.any():
            raise ValueError(
                f"`size_pmf` has no mass on sizes up to the {n_candidates} candidates."
            )
        np.log(pmf, out=possible[: len(pmf)], where=pmf > 0)
    return np.asarray(log_pmf - special.logsumexp(log_pmf))


def is_plain_bart(prior: GibbsPrior) -> bool:
    """Say whether the splits draw their variables independently."""
    return isinstance(prior, _Dart) and math.isinf(prior.concentration)


def learns_concentration(prior: GibbsPrior) -> bool:
    """Say whether the concentration is a parameter."""
    return isinstance(prior, _LearnedDart)


def dirichlet_parameter(
    prior: GibbsPrior, n_candidates: int, rng: np.random.Generator | None = None
) -> float:
    """Return a. Where it is learned, that is a draw from its prior or, without `rng`, a start."""
    if learns_concentration(prior) and rng is not None:
        return _learned_parameter(rng.random())
    return prior.concentration / (n_candidates if isinstance(prior, _Dart) else 1)


def _learned_parameter(quantile: float) -> float:
    return quantile**2 / (1 - quantile**2)


def concentration_rule(prior: GibbsPrior, n_candidates: int) -> list[tuple[float, float]]:
    """Return values of a and their weights, which integrate over its prior."""
    if not learns_concentration(prior):
        return [(dirichlet_parameter(prior, n_candidates), 1.0)]
    logits = np.arange(-30.0, 30.0, 0.1)  # the trapezoid rule converges fast on this scale
    quantiles = special.expit(logits)
    weights = quantiles * (1 - quantiles)
    return list(zip(map(_learned_parameter, quantiles), weights / weights.sum(), strict=True))


def prior_to_dict(prior: GibbsPrior) -> dict[str, Any]:
    """Describe a prior for the stored schema."""
    family = next(name for name, kind in _FAMILIES.items() if isinstance(prior, kind))
    fields = {"family": family, **vars(prior)}
    if not prior.p_empty:  # so that the schema of a model without it stays as it was
        fields.pop("p_empty", None)
    return fields


def prior_from_dict(fields: dict[str, Any]) -> GibbsPrior:
    """Undo `prior_to_dict`."""
    family = _FAMILIES[fields["family"]]
    p_empty = fields.get("p_empty", 0.0)
    return family(fields["zeta"], fields["concentration"], fields["size_pmf"], p_empty)
