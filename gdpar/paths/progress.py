"""A progress bar on standard error that appears only once the work has proved long."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from threading import Timer

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

QUIET_SECONDS = 1.5
_within_a_bar = ContextVar("within_a_bar", default=False)


def watched() -> bool:
    """Whether a person is looking. Logs and pipes get no bars, nor does work within another."""
    console = Console(stderr=True)
    return (console.is_terminal or console.is_jupyter) and not _within_a_bar.get()


@contextmanager
def progress(task: str, wanted: bool = True) -> Iterator[Callable[[int, int], None]]:
    """Yields a function that takes the steps done and the steps now expected."""
    if not (wanted and watched()):
        yield lambda done, total: None
        return
    columns = TextColumn(task), BarColumn(), TimeElapsedColumn()
    bar = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    row = bar.add_task(task, total=None)
    timer = Timer(QUIET_SECONDS, bar.start)
    timer.start()
    outside = _within_a_bar.set(True)
    try:
        yield lambda done, total: bar.update(row, completed=done, total=total)
    finally:
        _within_a_bar.reset(outside)
        timer.cancel()
        timer.join()
        if bar.live.is_started:
            bar.stop()
