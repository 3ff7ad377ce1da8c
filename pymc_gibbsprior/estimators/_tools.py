"""Three things that the tools which run an estimator do not tell it.

tests/estimators/test_scikit_learn.py pins them.
"""

from types import FrameType
from typing import Any

import pandas as pd
from joblib.parallel import get_active_backend

from .._data import tables
from .._pymc.call_stack import frames

_RECODING = ("sklearn.ensemble.", "sklearn.multiclass")


def is_in_worker() -> bool:
    """Say whether this runs in one of joblib's processes or threads."""
    return bool(get_active_backend()[0].nesting_level)


def is_asked_for_risk() -> bool:
    """Say whether a scorer of scikit-survival's is predicting. It takes high values to be bad."""
    calls = ((call.f_globals.get("__name__"), call.f_code.co_name) for call in frames())
    return ("sksurv.metrics", "_do_predict") in calls


def targets_before_recoding() -> list[pd.Series] | None:
    """Return None unless a tool of scikit-learn's has replaced the labels by their sorted places.

    If one has, list the categorical columns that the running tools were given. Their order is
    found nowhere else. A worker's call stack ends below most tools, so there the list may be empty.
    """
    calls = [f for f in frames() if f.f_globals.get("__name__", "").startswith("sklearn.")]
    if not any(map(_recodes, calls)):
        return None
    given: list[Any] = []
    for variables in (call.f_locals for call in calls):
        given += [*variables.get("args", ()), variables.get("kwargs", {}).get("y")]
    columns = (tables.read_table(x).iloc[:, 0] for x in given if len(getattr(x, "shape", ())) == 1)
    return [column for column in columns if column.dtype == "category"]


def _recodes(call: FrameType) -> bool:
    if call.f_code.co_name == "_fit_and_predict":  # of `cross_val_predict`
        return bool(call.f_locals["method"] != "predict")
    return bool(call.f_globals["__name__"].startswith(_RECODING))
