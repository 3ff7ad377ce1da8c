"""Holding back Ctrl-C until compiled code has returned."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def deferred_interrupts(deliver: bool = True) -> Iterator[None]:
    """Deliver a SIGINT only when the block has ended, or else drop it.

    Numba runs Python code to pass a Generator in and an array out, and does not expect that code
    to raise. A KeyboardInterrupt there crashes the interpreter, or becomes a SystemError that
    loses the draws.
    """
    handler = signal.getsignal(signal.SIGINT)
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        yield  # Python raises nothing in this thread
        return
    held: list[Any] = []
    signal.signal(signal.SIGINT, lambda *arguments: held.append(arguments))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if held and deliver:
            handler(*held[0])
