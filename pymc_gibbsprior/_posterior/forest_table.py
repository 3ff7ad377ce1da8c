"""The nodes of some draws, as a table."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd
import xarray as xr

from .._data.encoding import Column
from .._data.schema import Schema
from .._kernels.stored import records as field
from .._kernels.stored.records import NodeRecords, subset_bit
from .._kernels.stored.vector import StoredForest
from .._kernels.structure.gates import GATES, HINGE, LEAF, LEVELS, MISSINGNESS, THRESHOLD
from .._validation import check_integer
from .effects.grids import in_own_units
from .trace import find_ensemble

_NODE = ["chain", "draw", "learner", "node", "parent", "side", "kind", "feature", "column", "rule"]
_GATE = ["cut", "points", "levels", "slope", "ceiling", "missing"]


def forest_table(
    idata: xr.DataTree,
    var_name: str | None = None,
    *,
    chain: int | Sequence[int] = 0,
    draw: int | Sequence[int] = -1,
) -> pd.DataFrame:
    """List the splits, hinges and leaves of some draws, in the names and units of X.

    f is the sum of the leaves' values, each times the gates on the way to it. A node on the
    "yes" side of its parent gets the parent's gate, and one on the "no" side 1 less that.

    Parameters
    ----------
    idata : DataTree
    var_name : str, optional
        The ensemble. It may be left out where the model has one.
    chain, draw : int or list of int
        Positions in the trace. By default, the last draw of the first chain.

    Returns
    -------
    DataFrame
        A row for each node, parents first. `node` numbers those of one `chain` and `draw`, and
        a root has the `parent` -1. `rule` is the gate in words, and `missing` its value where
        the `column` is missing. The rest depends on `kind`:

        - "constant" and "leaf": `value`, or `value_{output}` for each of several outputs;
        - "step": the gate is 1 up to the `cut` or, if the `slope` is positive, above it;
        - "ramp": it falls from 1 to 0, by an equal amount between each two `points`, or with a
          positive `slope` it rises;
        - "levels": it is 1 for these `levels`;
        - "missing": it only asks whether the value is missing;
        - "hinge": it is ``slope * (x - cut)``, kept between 0 and `ceiling`.

        A slope in time is per microsecond. Ramps and hinges read an ordered category as 0, 1, ...

    Examples
    --------
    >>> nodes = pgp.forest_table(idata, draw=[0, -1])
    >>> bool(nodes["rule"].str.startswith("dose").any())
    True
    """
    fitted = find_ensemble(idata, var_name)
    outputs = fitted.schema.outputs
    values = ["value"] if outputs is None else [f"value_{output}" for output in outputs]
    draws = _positions("draw", draw, fitted.shape[1])
    rows = []
    for i in _positions("chain", chain, fitted.shape[0]):
        for part in (fitted.part(i, slice(j, j + 1)) for j in draws):
            place = {dim: part.vectors[dim].item() for dim in ("chain", "draw")}
            rows += [place | node for node in _nodes(part.first, fitted.schema, values)]
    table = pd.DataFrame(rows, columns=[*_NODE, *_GATE, *values], dtype=object)
    return table.astype(dict.fromkeys(_NODE[2:5], int) | dict.fromkeys(_GATE[3:] + values, float))


def _positions(name: str, given: Any, length: int) -> list[int]:
    listed = given if pd.api.types.is_list_like(given) else [given]
    return [check_integer(name, place, -length, length - 1) % length for place in listed]


def _nodes(forest: StoredForest, schema: Schema, names: list[str]) -> Iterator[dict[str, Any]]:
    constant = dict(zip(names, forest.constant, strict=True))
    yield {"learner": -1, "node": -1, "parent": -1, "kind": "constant"} | constant
    learner = -1
    for node, (at, column, parent) in enumerate(forest.outline.tolist()):
        learner += parent < 0
        row = {"learner": learner, "node": node, "parent": parent}
        if parent >= 0:
            row["side"] = "yes" if node == parent + 1 else "no"
        if column == LEAF:
            yield (
                row
                | {"kind": "leaf"}
                | dict(zip(names, forest.records[at + field.VALUES :], strict=False))
            )
        elif column >= 0:
            own = schema.encoding.columns[column]
            row["feature"] = schema.features.names[schema.features.of_column[column]]
            row["column"] = own.name
            yield row | _gate(forest.records[at:], own)


def _gate(record: NodeRecords, column: Column) -> dict[str, Any]:
    gate = GATES[int(record[field.GATE])]
    name = column.name
    missing = gate["missing_left"]
    sign = gate["sign"]
    if gate["family"] == MISSINGNESS:
        rule = f"{name} is missing" if missing else f"{name} is not missing"
        return {"kind": "missing", "rule": rule, "missing": missing}
    if gate["family"] == LEVELS:
        levels = [x for i, x in enumerate(column.levels) if subset_bit(record, 0, i + 1)]
        missing = subset_bit(record, 0, 0)
        return {
            "kind": "levels",
            "levels": levels,
            "rule": f"{name} in {levels}",
            "missing": missing,
        }
    [cut] = _shown(column, record[field.CUT : field.CUT + 1])
    if gate["family"] == THRESHOLD:
        cut = column.levels[int(cut)] if column.levels else cut
        rule = f"{name} {'>' if sign > 0 else '<='} {_text(cut)}"
        return {"kind": "step", "cut": cut, "slope": sign, "rule": rule, "missing": missing}
    if gate["family"] == HINGE:
        slope = record[field.SLOPE]
        ceiling = record[field.CEILING] if gate["capped"] else math.inf
        return {
            "kind": "hinge",
            "cut": cut,
            "slope": slope,
            "ceiling": ceiling,
            "rule": f"{name} {'above' if slope > 0 else 'below'} {_text(cut)}, by how much",
            "missing": min(max(slope * (record[field.MEDIAN] - record[field.KNOT]), 0), ceiling),
        }
    points = _shown(column, record[field.POINTS :][: int(record[field.N_POINTS])])
    zero, one = (_text(point) for point in (points[0], points[-1])[:: int(sign)])
    rule = f"{name} is {'high' if sign > 0 else 'low'}: 1 at {one}, 0 at {zero}"
    return {"kind": "ramp", "points": points, "slope": sign, "rule": rule, "missing": missing}


def _shown(column: Column, codes: NodeRecords) -> list[Any]:
    return list(pd.Series(in_own_units(column, codes)))


def _text(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)
