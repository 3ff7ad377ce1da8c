"""What `kfold` and `extend` share in handing work to an executor."""

import functools
import threading
import uuid
from collections.abc import Callable
from concurrent.futures import Executor, Future
from typing import Any

# PyTensor's compiler keeps global state, so jobs in one process take turns.
ONE_AT_A_TIME = threading.Lock()


def submit_afresh[T](executor: Executor, function: Callable[..., T], *arguments: Any) -> Future[T]:
    """Submit a job. Dask would answer one that it has seen before with the earlier outcome."""
    return executor.submit(functools.partial(_call, function, uuid.uuid4().hex), *arguments)


def _call[T](function: Callable[..., T], attempt: str, *arguments: Any) -> T:
    return function(*arguments)
