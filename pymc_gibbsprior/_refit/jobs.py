"""What `kfold` and `extend` share: sampling, and handing it to an executor."""

import functools
import threading
import uuid
from collections.abc import Callable, Generator, Mapping, Sequence
from concurrent.futures import Executor, as_completed
from typing import Any

import pymc as pm
import xarray as xr

# PyTensor's compiler keeps global state, so jobs in one process take turns.
ONE_AT_A_TIME = threading.Lock()


def sample_in_full(**options: Any) -> xr.DataTree:
    """Call `pm.sample`, and pass on an interrupt. It would return what it has, or fail."""
    try:
        idata: xr.DataTree = pm.sample(**options)
    except ValueError as error:
        if "Not enough samples" in str(error):
            raise KeyboardInterrupt from error
        raise
    if any(idata.posterior.sizes[dim] < options[f"{dim}s"] for dim in ("chain", "draw")):
        raise KeyboardInterrupt
    return idata


def run_jobs[K](
    function: Callable[..., Any], jobs: Mapping[K, Sequence[Any]], executor: Executor | None
) -> Generator[tuple[K, Any], None, None]:
    """Yield each job's key with its result or its exception, as they finish."""
    if executor is None:
        yield from ((key, _outcome(function, *job)) for key, job in jobs.items())
        return
    # Dask would answer a job that it has seen before with the earlier outcome.
    afresh = functools.partial(_call, function, uuid.uuid4().hex)
    futures = {executor.submit(afresh, *job): key for key, job in jobs.items()}
    try:
        for future in as_completed(futures):
            yield futures[future], _outcome(future.result)
    finally:
        for future in futures:
            future.cancel()


def _call(function: Callable[..., Any], attempt: str, *arguments: Any) -> Any:
    return function(*arguments)


def _outcome(function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except Exception as error:
        return error
