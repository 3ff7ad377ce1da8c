"""Bayesian nonparametric variable selection for PyMC, with Gibbs priors on weak learners."""

from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from ._analysis.effect_plot import plot_partial_dependence
from ._analysis.effects import interactions, partial_dependence, predict
from ._analysis.extend import extend
from ._analysis.forest_table import forest_table
from ._analysis.importance import importance
from ._analysis.kfold import KFoldError, kfold
from ._analysis.plots import plot_chains, plot_importance, plot_inclusion, plot_model_size
from ._analysis.selection import inclusion, select, size_posterior, split_counts, top_models
from ._analysis.sets import credible_sets
from ._analysis.shapley import contributions
from ._model.data import set_covariates
from ._model.step import PGBARTGibbs
from ._model.variables import GibbsBART, GibbsMARS
from ._prior import GibbsPrior

if TYPE_CHECKING:
    from ._analysis.bridge import to_pymc_bart

__version__ = version("pymc_gibbsprior")

__all__ = [
    "GibbsBART",
    "GibbsMARS",
    "GibbsPrior",
    "KFoldError",
    "PGBARTGibbs",
    "contributions",
    "credible_sets",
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
    "plot_model_size",
    "plot_partial_dependence",
    "predict",
    "select",
    "set_covariates",
    "size_posterior",
    "split_counts",
    "to_pymc_bart",
    "top_models",
]


def __getattr__(name: str) -> Any:
    """Load the bridge on first use, since it needs pymc-bart's private parts."""
    if name != "to_pymc_bart":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from ._analysis.bridge import to_pymc_bart

    return to_pymc_bart


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
