"""Finding one ensemble's statistics among those of all the steps."""

import re
from collections import defaultdict

import xarray as xr

from .._pymc.step import PGBARTGibbs
from .._validation import name_id
from .trace import Fitted

type Statistics = dict[str, xr.DataArray]  # each by chain and draw


def own_statistics(idata: xr.DataTree, fitted: Fitted) -> Statistics:
    """Return what the ensemble's step recorded, or nothing if that cannot be told."""
    if "sample_stats" not in idata.children:
        return {}
    steps = _by_step(idata.children["sample_stats"].to_dataset())
    own = [step for step in steps if _belongs_to(step, fitted)]
    if len(own) != 1:
        return {}
    kept = {
        dim: own[0]["model_size"][dim].isin(fitted.vectors[dim].values) for dim in ("chain", "draw")
    }
    return {name: values.isel(kept, missing_dims="ignore") for name, values in own[0].items()}


def _by_step(stats: xr.Dataset) -> list[Statistics]:
    """Zarr traces number the steps in the names, and others give them a dimension."""
    steps: dict[int, Statistics] = defaultdict(dict)
    for key, values in stats.data_vars.items():
        numbered = re.fullmatch(r"sampler_(\d+)__(.*)", str(key))
        number, name = (int(numbered[1]), numbered[2]) if numbered else (0, str(key))
        if name not in PGBARTGibbs.stats_dtypes_shapes or name == "warning":
            continue
        values = values.expand_dims([dim for dim in ("chain", "draw") if dim not in values.dims])
        values = values.transpose("chain", "draw", ...)
        if values.ndim == 2:
            steps[number][name] = values
        else:
            for step in range(values.shape[2]):
                steps[step][name] = values[:, :, step]
    return [step for step in steps.values() if "model_size" in step]


def _belongs_to(step: Statistics, fitted: Fitted) -> bool:
    if "ensemble_id" in step:
        return bool((step["ensemble_id"] == name_id(fitted.name)).any())
    return bool((step["model_size"] == fitted.scalars["size"]).all())  # format 1 has no id
