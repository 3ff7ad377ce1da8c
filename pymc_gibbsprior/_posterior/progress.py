"""Progress bars for long work."""

import time
from collections.abc import Callable, Iterable, Iterator

from rich.console import Console
from rich.markup import escape
from rich.progress import Progress

PATIENCE = 2.0  # seconds
_REDRAW = 0.2


def progress_bar(is_shown: bool | None = None) -> Progress:
    """Return a bar. By default only a terminal or a notebook shows it, and only while it runs.

    It is redrawn only on request, since a process with a thread for that cannot be forked safely.
    """
    console = Console(stderr=is_shown is None)
    is_seen = console.is_terminal or console.is_jupyter if is_shown is None else is_shown
    return Progress(
        console=console,
        auto_refresh=False,
        transient=is_shown is None,
        redirect_stdout=False,
        disable=not is_seen,
    )


def advance(bar: Progress, label: str) -> Callable[[float], None]:
    """Start a task. Return a function that takes the share that is done, and redraws at times."""
    task, due = bar.add_task(escape(label), total=1), time.monotonic() + _REDRAW
    bar.refresh()

    def show(done: float) -> None:
        nonlocal due
        if done == 1 or time.monotonic() > due:
            bar.update(task, completed=done, refresh=True)
            due = time.monotonic() + _REDRAW

    return show


def with_progress[T](items: Iterable[T], total: int, label: str) -> Iterator[T]:
    """Yield the items. After a wait, a terminal or notebook shows a bar until they are done."""
    deadline = time.monotonic() + PATIENCE
    numbered = enumerate(items)
    for done, item in numbered:
        yield item
        if done + 1 < total and time.monotonic() > deadline:
            break
    else:
        return
    with progress_bar() as bar:
        show = advance(bar, label)
        for done, item in numbered:
            show(done / total)
            yield item
