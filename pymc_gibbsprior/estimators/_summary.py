"""What `summary()` returns, and the checks behind its last line."""

import textwrap
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats.base import array_stats

import pymc_gibbsprior as pgp

from ._inputs import Floats, check_prob

_MOST_RHAT = 1.05
_MOST_DIVERGENT = 0.01  # of the draws
_ENOUGH_DRAWS = 100  # in a chain, for the checks to mean anything


@dataclass(frozen=True, repr=False)
class Summary:
    """Some tables under their captions, and the reasons not to trust them. Print it to read it."""

    tables: dict[str, pd.DataFrame]
    captions: dict[str, str]
    problems: list[str]

    @property
    def is_reliable(self) -> bool:
        """Whether the fit passed every check."""
        return not self.problems

    def __getitem__(self, name: str) -> pd.DataFrame:
        return self.tables[name]

    def __repr__(self) -> str:
        parts = [
            f"{textwrap.fill(self.captions[name], 100)}\n{_as_text(table)}"
            for name, table in self.tables.items()
        ]
        reasons = [
            textwrap.fill(f"- {text}", 100, subsequent_indent="  ") for text in self.problems
        ]
        verdict = "Do not rely on this fit yet." if reasons else "The fit passed its checks."
        return "\n\n".join([*parts, "\n".join([verdict, *reasons])])


def _as_text(table: pd.DataFrame) -> str:
    def as_text(value: Any) -> str:
        if not isinstance(value, float):
            return str(value)
        return "" if np.isnan(value) else f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"

    rounded = table.round({"relevance": 2})
    return str(rounded.map(as_text).to_string(max_rows=60))


def intervals(draws: dict[Any, Floats], prob: float) -> pd.DataFrame:
    """Return the `mean`, `low` and `high` of each quantity."""
    rows = [(x.mean(), *np.quantile(x, check_prob(prob))) for x in draws.values()]
    return pd.DataFrame(rows, pd.Index(list(draws), tupleize_cols=False), ["mean", "low", "high"])


def quietly(function: Any, *arguments: Any) -> tuple[Any, list[str]]:
    """Return a function's result, and what it warned of."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        result = function(*arguments)
    return result, [str(each.message) for each in caught if each.category is UserWarning]


def unchecked(idata: xr.DataTree) -> list[str]:
    """Say so if there are too few draws for the checks."""
    sizes = idata["posterior"].sizes
    if sizes["chain"] > 1 and sizes["draw"] >= _ENOUGH_DRAWS:
        return []
    return [f"The checks need at least 2 `chains` of {_ENOUGH_DRAWS} `draws`."]


def find_problems(idata: xr.DataTree, selector: str, others: dict[str, Floats]) -> list[str]:
    """Check the selection of one ensemble, the model's parameters and some `others` by chain."""
    _, problems = quietly(pgp.inclusion, idata, selector)
    problems = [
        text.replace(
            "idata = pymc_gibbsprior.extend(idata, model,",
            "fit.idata_ = pymc_gibbsprior.extend(fit.idata_, fit.model_,",
        )
        for text in problems
    ]
    if unchecked(idata):
        return problems
    posterior = idata["posterior"]
    own = tuple(name[:-6] for name in map(str, posterior) if name.endswith("_forest"))
    own += ("y_scores", "y_rest")  # 'y_transformation' stands for them
    names = [name for name in map(str, posterior) if not name.startswith(own)]
    quantities = {repr(name): posterior[name].to_numpy() for name in names} | others
    with np.errstate(all="ignore"):  # a transformation may be the identity in every draw
        rhats = {
            name: float(np.fmax.reduce(array_stats.rhat(draws, chain_axis=0, draw_axis=1), None))
            for name, draws in quantities.items()
        }
    if high := [f"{name} ({rhat:.2f})" for name, rhat in rhats.items() if rhat > _MOST_RHAT]:
        problems.append(f"R-hat is above {_MOST_RHAT} for {', '.join(high)}. Raise `draws`.")
    is_divergent = np.asarray(idata["sample_stats"].to_dataset().get("diverging", False))
    if is_divergent.mean() > _MOST_DIVERGENT:
        problems.append(
            f"NUTS diverged in {is_divergent.mean():.0%} of the draws. Sample `fit.model_` with "
            "pm.sample(target_accept=0.95), and put the result in `fit.idata_`."
        )
    return problems
