"""Bayesian nonparametric variable selection for PyMC, with Gibbs priors on weak learners."""

from typing import TYPE_CHECKING, Any

from ._plots.effects import plot_partial_dependence
from ._plots.pairs import plot_interactions
from ._plots.selection import plot_chains, plot_importance, plot_inclusion, plot_model_size
from ._posterior.credible_sets import credible_sets
from ._posterior.effects.contrasts import effects
from ._posterior.effects.importance import importance
from ._posterior.effects.pairs import interactions
from ._posterior.effects.prediction import partial_dependence, predict
from ._posterior.effects.shapley import contributions
from ._posterior.forest_table import forest_table
from ._posterior.selection import inclusion, select, size_posterior, split_counts, top_models
from ._posterior.transformation import transformation
from ._prior import GibbsPrior
from ._pymc.data import set_covariates
from ._pymc.step import PGBARTGibbs
from ._pymc.transformed import TransformedNormal
from ._pymc.variables import GibbsBART, GibbsMARS
from ._refit.extend import extend
from ._refit.kfold import KFoldError, kfold

if TYPE_CHECKING:
    from ._plots.bridge import to_pymc_bart

__version__ = "0.4.0"

__all__ = [
    "GibbsBART",
    "GibbsMARS",
    "GibbsPrior",
    "KFoldError",
    "PGBARTGibbs",
    "TransformedNormal",
    "contributions",
    "credible_sets",
    "effects",
    "extend",
    "forest_table",
    "importance",
    "inclusion",
    "interactions",
    "kfold",
    "partial_dependence",
    "plot_chains",
    "plot_importance",
    "plot_inclusion",
    "plot_interactions",
    "plot_model_size",
    "plot_partial_dependence",
    "predict",
    "select",
    "set_covariates",
    "size_posterior",
    "split_counts",
    "to_pymc_bart",
    "top_models",
    "transformation",
]


def __getattr__(name: str) -> Any:
    """Load the bridge on first use, since it needs pymc-bart's private parts."""
    if name != "to_pymc_bart":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from ._plots.bridge import to_pymc_bart

    return to_pymc_bart


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
