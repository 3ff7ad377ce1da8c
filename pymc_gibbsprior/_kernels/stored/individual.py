"""Each row's own curve: f, as one column runs over a grid.

A leaf's weight is a factor on the grid times a factor on the rows, and a learner that does not
use the column is the same all along the grid.
"""

from typing import Annotated

import numpy as np

from ..arrays import Codes, Floats
from ..compiler.jit import entry, inline
from ..structure.gates import LEAF
from .evaluate import DEPTH, Stack, descend, fill, predict, repeat_top
from .records import VALUES, NodeRecords, Outline
from .vector import StoredForest

type Curves = Annotated[Floats, "outputs, grid, rows"]

_BLOCK = 256  # rows evaluated together


def individual_curves(forest: StoredForest, codes: Codes, target: int, grid: Floats) -> Curves:
    """Return f on each row, with a column set to each value of `grid`."""
    outline = forest.outline
    learner_of = np.cumsum(outline["parent"] < 0)
    uses = np.isin(learner_of, learner_of[outline["column"] == target])
    flat = predict(forest._replace(outline=outline[~uses]), codes)
    out = np.repeat(flat[:, None], len(grid), axis=1)
    on_rows = np.empty((DEPTH, _BLOCK))
    on_grid = np.empty((DEPTH, len(grid)))
    _add_curves(forest.records, outline[uses], codes, target, grid, on_rows, on_grid, out)
    return out


@inline
def _add_outer(value: float, on_grid: Floats, on_rows: Floats, out: Floats, start: int) -> None:
    for point in range(len(on_grid)):
        height = value * on_grid[point]
        if height != 0:
            target = out[point][start:]
            for row in range(len(on_rows)):
                target[row] += height * on_rows[row]


@entry
def _add_curves(
    records: NodeRecords,
    outline: Outline,
    codes: Codes,
    target: int,
    grid: Floats,
    on_rows: Stack,
    on_grid: Stack,
    out: Curves,
) -> None:
    for start in range(0, len(codes), _BLOCK):
        n = min(_BLOCK, len(codes) - start)
        top = 0
        for node in outline:
            if node.parent < 0:
                top = 0
                fill(on_rows[0], 1.0)
                fill(on_grid[0], 1.0)
            if node.column == target:
                descend(records, node.offset, grid, on_grid, top)
                repeat_top(on_rows, top)
            elif node.column >= 0:
                descend(records, node.offset, codes[start : start + n, node.column], on_rows, top)
                repeat_top(on_grid, top)
            elif node.column == LEAF:
                for output in range(len(out)):
                    value = records[node.offset + VALUES + output]
                    _add_outer(value, on_grid[top], on_rows[top][:n], out[output], start)
            top += 1 if node.column >= 0 else -1
