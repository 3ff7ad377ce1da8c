"""What `kfold` and `extend` share: sampling, and handing it to an executor."""

import functools
import threading
import uuid
from collections.abc import Callable, Generator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from typing import Any

import pymc as pm
import xarray as xr

# PyTensor's compiler keeps global state, so the threads of one process take turns. A worker that
# is forked by the thread whose turn it is goes on as that thread, and so may enter again.
ONE_AT_A_TIME = threading.RLock()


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
    function: Callable[..., Any],
    jobs: Mapping[K, Sequence[Any]],
    executor: Executor | None,
    at_once: int | None = None,
) -> Generator[tuple[K, Any], None, None]:
    """Yield each job's key with its result or its exception, as they finish.

    A process pool cannot cancel the jobs that it has queued, so give it only its size `at_once`.
    """
    if executor is None:
        yield from ((key, _outcome(function, *job)) for key, job in jobs.items())
        return
    # Dask would answer a job that it has seen before with the earlier outcome.
    afresh = functools.partial(_call, function, uuid.uuid4().hex)
    waiting, running = list(jobs), dict[Future[Any], K]()
    try:
        while waiting or running:
            if waiting and len(running) != at_once:
                key = waiting.pop(0)
                future = _outcome(executor.submit, afresh, *jobs[key])
                if isinstance(future, Exception):  # a process has died, and broken its pool
                    yield key, future
                else:
                    running[future] = key
            else:
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    yield running.pop(future), _outcome(future.result)
    finally:
        for future in running:
            future.cancel()


def _call(function: Callable[..., Any], attempt: str, *arguments: Any) -> Any:
    return function(*arguments)


def _outcome(function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except Exception as error:
        return error
