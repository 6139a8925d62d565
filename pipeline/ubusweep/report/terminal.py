"""Printing numbers, tables and JSON."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

MAX_ROWS = 200  # of one table


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not math.isfinite(value) else value


def print_json(data: Any) -> None:
    """Strict JSON: what is not a finite number is null."""
    print(json.dumps(_plain(data), indent=1))


def number(value: Any, digits: int = 4) -> str:
    if isinstance(value, float):
        return f"{value:.{digits}g}" if math.isfinite(value) else "-"
    return "-" if value is None else str(value)


def show(*parts: Table | str) -> None:
    console = Console(highlight=False, markup=False, emoji=False, width=500)  # a number is never cut short
    for part in parts:
        console.print(part)


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> Table:
    result = Table(
        *header,
        title=title or None,
        title_justify="left",
        box=box.SIMPLE_HEAD,
        show_edge=False,
        pad_edge=False,
        collapse_padding=True,
    )
    for row in rows:
        result.add_row(*(Text(number(value)) for value in row))
    return result
