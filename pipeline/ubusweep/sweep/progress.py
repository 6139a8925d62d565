"""A progress bar on stderr, with the time remaining."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import (
    BarColumn,
    Progress,
    TaskProgressColumn,
    TextColumn,
    TimeElapsedColumn,
    TimeRemainingColumn,
)

_LOG_SECONDS = 60


@contextmanager
def progress_bar(label: str, total: float, shown: bool) -> Iterator[Callable[[float], None]]:
    """Gives a function that adds finished work. A log file gets a line a minute in place of the bar."""
    console = Console(stderr=True)
    columns = (
        TextColumn(label),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        "left",
        TimeRemainingColumn(),
    )
    with Progress(
        *columns, console=console, disable=not shown, speed_estimate_period=86400, redirect_stdout=False
    ) as bar:
        task, logged = bar.add_task(label, total=total), time.monotonic()

        def advance(amount: float) -> None:
            nonlocal logged
            bar.advance(task, amount)
            if (
                shown
                and not (console.is_terminal or console.is_jupyter)
                and time.monotonic() > logged + _LOG_SECONDS
            ):
                console.print(bar.get_renderable())
                logged = time.monotonic()

        advance(0)  # the rate is measured from here
        yield advance
        bar.update(task, completed=total)
