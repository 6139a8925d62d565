"""A progress bar on stderr, with the time remaining."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

from rich.console import Console
from rich.progress import (
    BarColumn,
    Progress,
    TaskProgressColumn,
    TextColumn,
    TimeElapsedColumn,
    TimeRemainingColumn,
)

_LOG_SECONDS, _NOTEBOOK_SECONDS = 60, 0.5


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
    bar = Progress(*columns, console=console, speed_estimate_period=86400, redirect_stdout=False)
    task, drawn = bar.add_task(label, total=total), time.monotonic()
    with _display(bar) if shown else nullcontext((lambda: None, math.inf)) as (redraw, interval):

        def advance(amount: float) -> None:
            nonlocal drawn
            bar.advance(task, amount)
            if time.monotonic() > drawn + interval:
                redraw()
                drawn = time.monotonic()

        advance(0)  # the rate is measured from here
        yield advance
        bar.update(task, completed=total)


@contextmanager
def _display(bar: Progress) -> Iterator[tuple[Callable[[], None], float]]:
    """Gives what draws the bar again, and the seconds between calls of it. A terminal needs none."""
    if bar.console.is_jupyter:  # where Rich's live display would need ipywidgets
        from IPython.display import display

        output = display(bar.make_tasks_table(bar.tasks), display_id=True)
        yield lambda: output.update(bar.make_tasks_table(bar.tasks)), _NOTEBOOK_SECONDS
        output.update(bar.make_tasks_table(bar.tasks))
    else:
        with bar:
            seconds = math.inf if bar.console.is_terminal else _LOG_SECONDS
            yield lambda: bar.console.print(bar.get_renderable()), seconds
