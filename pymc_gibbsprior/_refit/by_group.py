"""A cross-validation whose observations are groups of rows, since only those are independent."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats import compare
from arviz_stats.utils import ELPDDataLOOKFold

from .._pymc.call_stack import arguments_of


class ELPDByGroup(ELPDDataLOOKFold):  # type: ignore[misc]
    """Its `elpd_i` has the total of each group."""

    def __init__(self, by_row: Any, groups: Any) -> None:
        places, labels = pd.factorize(np.asarray(groups))
        totals = np.bincount(places, by_row.elpd_i.to_numpy())
        self.__dict__.update(vars(by_row), by_row=by_row, n_data_points=len(totals))
        self.elpd_i = xr.DataArray(totals, {"group": labels}, ["group"], "elpd_i")
        self.se = float(np.sqrt(len(totals) * totals.var()))

    @property
    def by_group(self) -> "ELPDByGroup":
        """This result itself."""
        return self

    @property
    def elpd_i(self) -> xr.DataArray:
        """The totals. While `az.compare` stacks models, each is less that of the best model.

        Stacking takes their exponentials, which for a few hundred rows are 0 in every model, and
        then gives equal weights. Neither it nor any difference is changed by a common shift.
        """
        call = arguments_of(compare)
        results = list(call.get("compare_dict", {}).values())
        shapes = {isinstance(each, ELPDByGroup) and each._totals.shape for each in results}
        if shapes != {self._totals.shape} or str(call["method"]).lower() != "stacking":
            return self._totals
        return self._totals - np.max([each._totals for each in results], axis=0)

    @elpd_i.setter
    def elpd_i(self, totals: xr.DataArray) -> None:
        self._totals = totals
