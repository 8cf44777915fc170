"""Draws the progress bar of every long job."""

import contextlib
import logging
import time
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn

_SECONDS_BETWEEN_LOGS = 30

logger = logging.getLogger(__name__)


def progress_bar(console: Console | None = None) -> Progress:
    """Returns a bar that is drawn only in a terminal, and is erased when it ends."""
    console = console or Console(stderr=True)
    return Progress(
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        console=console,
        disable=not console.is_terminal,
        transient=True,
        redirect_stdout=False,
        refresh_per_second=4,
        speed_estimate_period=600,  # A training step on a CPU can take a minute.
    )


@contextlib.contextmanager
def progress(title: str, total: int | None, console: Console | None = None) -> Iterator[Callable[[], None]]:
    """Yields a function to call after each item. It draws a bar in a terminal, and else logs at times."""
    bar = progress_bar(console)
    task = bar.add_task(title, total=total)
    logged = time.monotonic()

    def advance() -> None:
        nonlocal logged
        bar.advance(task)
        if bar.disable and time.monotonic() - logged > _SECONDS_BETWEEN_LOGS:
            logged = time.monotonic()
            logger.info("%s: %d of %s", title, bar.tasks[0].completed, total or "?")

    with contextlib.nullcontext() if bar.disable else bar:
        yield advance
