"""A progress bar for loops that turn out to be long."""

import time
from collections.abc import Iterable, Iterator

from rich.console import Console
from rich.markup import escape
from rich.progress import Progress

PATIENCE = 2.0  # seconds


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
    console = Console(stderr=True)
    is_hidden = not (console.is_terminal or console.is_jupyter)
    with Progress(console=console, transient=True, redirect_stdout=False, disable=is_hidden) as bar:
        task = bar.add_task(escape(label), total=total)
        for done, item in numbered:
            bar.update(task, completed=done)
            yield item
