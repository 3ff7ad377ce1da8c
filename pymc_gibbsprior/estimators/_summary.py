"""What `summary()` returns."""

import textwrap
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from .._kernels.arrays import Floats
from ._family import Tables
from ._inputs import check_prob

_NAMED = 5  # of the features that are not selected


@dataclass(frozen=True, repr=False)
class Summary:
    """Some tables under their captions, and the reasons not to trust them. Print it to read it."""

    tables: dict[str, pd.DataFrame]
    captions: dict[str, str]
    problems: list[str]
    unselected: pd.Series  # the relevance of the features whose rows are not printed

    @classmethod
    def of(cls, found: Tables, relevance: pd.Series, problems: list[str]) -> Self:
        """Part the captions from their tables."""
        captions = {name: caption for name, (caption, _) in found.items()}
        tables = {name: table for name, (_, table) in found.items()}
        return cls(tables, captions, problems, relevance[relevance < 0.5])

    @property
    def is_reliable(self) -> bool:
        """Whether the fit passed every check."""
        return not self.problems

    def __getitem__(self, name: str) -> pd.DataFrame:
        return self.tables[name]

    def __repr__(self) -> str:
        parts, left_out = [], self.unselected
        for name, table in self.tables.items():
            lines = [textwrap.fill(self.captions[name], 100)]
            has_features = table.index.name == "feature"
            shown = table[~table.index.isin(left_out.index)] if has_features else table
            lines.append(_as_text(shown) if len(shown) else "No feature is selected.")
            if has_features and "relevance" in table and len(left_out):
                first = left_out.head(_NAMED).clip(upper=0.49)  # 0.50 would have been selected
                named = [f"{key} ({x:.2f})" for key, x in first.items()]
                more = f", and {len(left_out) - _NAMED:,} more" * (len(left_out) > _NAMED)
                lines.append(textwrap.fill(f"Not selected: {', '.join(named)}{more}.", 100))
            if len(shown) or "relevance" in table:
                parts.append("\n".join(lines))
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

    if "or" in table:  # sets of substitutes, whose members may not fit in a line
        sets = (f"{key!r} ({x:.2f}), or {others}" for key, x, others in table.itertuples())
        return "\n".join(textwrap.fill(text, 100, subsequent_indent="  ") for text in sets)
    rounded = table.round({"relevance": 2, "probability": 2})
    return str(rounded.map(as_text).to_string(max_rows=60))


def intervals(draws: dict[Any, Floats], prob: float) -> pd.DataFrame:
    """Return the `mean`, `low` and `high` of each quantity."""
    rows = [(x.mean(), *np.quantile(x, check_prob(prob))) for x in draws.values()]
    return pd.DataFrame(rows, pd.Index(list(draws), tupleize_cols=False), ["mean", "low", "high"])
