"""Drawing plain arrays on any back end of arviz-plots."""

import html
import math
import re
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np
import xarray as xr
from arviz_base import rcParams
from arviz_plots import PlotCollection, visuals
from numpy.typing import NDArray

from .._kernels.arrays import Floats
from .legend import LEGENDS, Entry

COLORS = ("#1f77b4", "#ff7f0e", "#2ca02c", "#9467bd", "#8c564b", "#e377c2", "#17becf", "#bcbd22")
GREY = "#8a8a8a"
_DPI = 100
_MARGIN = 1.0  # inches of a panel's width that its y axis takes
_LETTERS = 10  # in an inch of text, at most
_LINES = 6  # of text, in an inch


class Figure:
    """A PlotCollection with named panels, which draws plain arrays."""

    def __init__(
        self,
        panels: list[str],
        columns: int,
        size: tuple[float, float],
        backend: str | None,
        options: dict[str, Any],
    ) -> None:
        columns = min(columns, len(panels))
        inches = (size[0] * columns, size[1] * -(-len(panels) // columns))
        figure: dict[str, Any] = {"figsize": inches}
        asked = options.pop("figure_kwargs", {})
        if (backend or rcParams["plot.backend"]) != "matplotlib" and "figsize" not in asked:
            figure = {"figsize": [int(_DPI * x) for x in inches], "figsize_units": "dots"}
        figure |= asked
        options = {"col_wrap": columns, "figure_kwargs": figure} | options
        data = xr.Dataset(dict.fromkeys(map(_key, panels), 0.0))
        self.collection = PlotCollection.wrap(data, ["__variable__"], backend=backend, **options)
        if self.collection.backend == "matplotlib":
            self.collection.viz["figure"].item().set_layout_engine("constrained")
        self._drawn = 0
        self._width = asked.get("figsize", inches)[0] / columns - _MARGIN

    def draw(self, panel: str, visual: Callable[..., Any], data: Any = 0.0, **kwargs: Any) -> None:
        """Apply one of arviz-plots' visuals to a panel."""
        if "size" in kwargs and visual is visuals.scatter_xy and self.collection.backend == "bokeh":
            kwargs["size"] **= 0.5  # it takes a marker's width, and the others its area
        self._drawn += 1
        label = f"{visual.__name__}_{self._drawn}"
        keep = not visual.__name__.startswith("set_")  # those return no single artist
        self.collection.map(
            visual, label, data=xr.Dataset({_key(panel): data}), store_artist=keep, **kwargs
        )

    def intervals(
        self, panel: str, x: NDArray[Any], y: Floats, low: Floats, high: Floats, color: str
    ) -> None:
        """Draw points on vertical lines."""
        axes = {"plot_axis": ["x", "y_bottom", "y_top"]}
        ends = xr.DataArray([x, low, high], axes, ["plot_axis", "level"])
        self.draw(panel, visuals.ci_line_y, ends, color=color)
        self.draw(panel, visuals.scatter_xy, x=x, y=y, color=color, size=36)

    def band(self, panel: str, x: NDArray[Any], draws: Floats, tail: float, color: str) -> None:
        """Draw the mean of some curves, in an equal-tailed band."""
        low, high = np.quantile(draws, [tail, 1 - tail], axis=0)
        self.draw(
            panel, visuals.fill_between_y, x=x, y_bottom=low, y_top=high, color=color, alpha=0.25
        )
        self.draw(panel, visuals.line_xy, x=x, y=draws.mean(axis=0), color=color, width=2)

    def text(self, panel: str, x: float, y: float, text: str, color: str) -> None:
        """Write a few small words of our own, centred on a point."""
        self.draw(panel, visuals.annotate_xy, text=text, x=x, y=y, color=color, size=9)

    def label(self, panel: str, x: str | None, y: str | None) -> None:
        """Name a panel's axes."""
        for visual, text in (visuals.labelled_x, x), (visuals.labelled_y, y):
            if text is not None:
                [text], options = self._verbatim([text])
                self.draw(panel, visual, text=text, **options)

    def legend(self, panel: str, entries: Sequence[Entry], title: str | None = None) -> None:
        """Say what the colours mean, above the panel."""
        if not entries or self.collection.backend not in LEGENDS:
            return
        labels = [_shorten(entry.label, 36) for entry in entries]
        columns = _LETTERS * (self._width + _MARGIN) // (max(map(len, labels)) + 3)
        (title, *labels), _ = self._verbatim([title or "", *labels])
        entries = [entry._replace(label=text) for entry, text in zip(entries, labels, strict=True)]
        add = LEGENDS[self.collection.backend]
        add(self._plot(panel), entries, title or None, int(np.clip(columns, 1, len(entries))))

    def numbers(self, panel: str, x: NDArray[Any]) -> None:
        """Leave room between the numbers of the x axis. The other back ends do so themselves."""
        if self.collection.backend == "matplotlib":
            length = len(f"{-np.abs(x).max():.0f}") + max(1 - int(np.log10(np.ptp(x) / 5)), 0)
            bins = _LETTERS * self._width // (min(length, 8) + 1)
            self._plot(panel).locator_params("x", nbins=int(np.clip(bins, 3, 6)))

    def _plot(self, panel: str) -> Any:
        return self.collection.viz["plot"][_key(panel)].item()

    def categories(self, panel: str, labels: Sequence[Any] | NDArray[Any]) -> None:
        """Name the positions 0, 1, ... of the x axis, thinning them if they are many."""
        places = np.arange(len(labels))[:: math.ceil(len(labels) / max(_LINES * self._width, 1))]
        texts = [_shorten(labels[i]) for i in places]
        is_tight = len(texts) * (max(map(len, texts)) + 1) > _LETTERS * self._width
        rotation = 90 if is_tight else 0
        texts, options = self._verbatim(texts)
        self.draw(
            panel, visuals.set_xticks, values=places, labels=texts, rotation=rotation, **options
        )
        self.draw(panel, visuals.set_xlim, limits=(-0.6, len(labels) - 0.4))

    def rows(self, panel: str, labels: Sequence[Any], letters: int = 24) -> None:
        """Name the positions 0, 1, ... of the y axis."""
        texts, options = self._verbatim([_shorten(label, letters) for label in labels])
        self.draw(panel, set_yticks, values=np.arange(len(labels)), labels=texts, **options)
        self.draw(panel, visuals.set_ylim, limits=(-0.6, len(labels) - 0.4))

    def _verbatim(self, texts: list[str]) -> tuple[list[str], dict[str, Any]]:
        """Return texts, and options, with which the back end reads no markup in them."""
        if self.collection.backend == "matplotlib":
            return texts, {"parse_math": False}
        return [as_text(text, self.collection.backend) for text in texts], {}


def set_yticks(data: Any, target: Any, values: Any, labels: list[str], **options: Any) -> Any:
    """A visual that arviz-plots has only for the x axis."""
    return visuals.backend_from_object(target).yticks(values, labels, target, **options)


def as_text(text: str, backend: str) -> str:
    """Escape what a back end would take for mathematics or HTML."""
    if backend == "matplotlib":
        return text.replace("$", r"\$")
    if backend == "plotly":
        return html.escape(text, quote=False).replace("$", "&#36;")
    if backend == "bokeh":  # it has no escape, so an invisible character parts each delimiter
        return re.sub(r"\$(?=\$)|\\(?=[(\[])", "\\g<0>\N{WORD JOINER}", text)
    return text


def _key(panel: str) -> str:
    """Return a name that a DataTree can hold, which is one without a slash."""
    return panel.replace("%", "%25").replace("/", "%2F")


def by_color(labels: Sequence[Any], mark: Literal["line", "point"] = "line") -> list[Entry]:
    """Return the legend of things that take the colours in turn, unless those run out."""
    entries = [Entry(str(label), color, mark) for label, color in zip(labels, COLORS, strict=False)]
    return entries if len(labels) <= len(COLORS) else []


def _shorten(label: Any, most: int = 24) -> str:
    return str(label) if len(str(label)) <= most else f"{str(label)[: most - 1]}…"
