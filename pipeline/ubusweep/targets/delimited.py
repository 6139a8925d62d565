"""Tables in text files, as spreadsheets, pandas, R and NumPy write them."""

import csv
import io
import json
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd

from ubusweep.errors import InputError
from ubusweep.metrics import Array
from ubusweep.targets.columns import Layout, is_index, matches, split_columns

_SEPARATORS = "\t;|, "  # in order of preference, since decimal commas split lines evenly too
_ROWS_EXAMINED = 200
_TRUTHS = {"true": 1.0, "false": 0.0}
_NUMBERS = {
    mark: re.compile(
        rf"[+-]?(\d*|[1-9]\d{{0,2}}([{other} '’]\d{{3}})+)([{mark}]\d*)?(e[+-]?\d+)?", re.IGNORECASE
    )
    for mark, other in (".,", ",.")
}
_TO_PLAIN = {mark: str.maketrans(mark, ".", other + " '’") for mark, other in (".,", ",.")}


class _Row(NamedTuple):
    line: int
    cells: list[str]


def read_delimited(content: bytes, layout: Layout) -> tuple[Array, dict[int, str]]:
    """The features, and the label on each line that holds an example."""
    text = content.decode(json.detect_encoding(content), "backslashreplace")
    text = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-").rstrip("\x1a")
    if "\0" in text:
        raise InputError("it is not a text file; save it as CSV or NPZ")
    separator = max(_SEPARATORS, key=lambda separator: _usual_width(text, separator)[1])
    width = _usual_width(text, separator)[0]
    if width < 2:
        raise InputError("it holds no table with a label and a feature")
    try:
        rows = list(_rows(text, separator))
    except csv.Error as error:
        raise InputError(f"it has an unclosed quote or is not a table ({error})") from None
    names, rows = _split_header(rows, width, layout)
    label, others = split_columns(names, layout)
    cells = _rectangle(rows, len(names))
    kept = [i for i in others if any(cells[:, i]) or names[i]]
    kept = [i for i in kept if not is_index(names[i], cells[:, i].tolist())]
    for i in kept:
        if not names[i]:
            raise InputError(f"column {i + 1} has values but no name in the header")
    table = pd.DataFrame(cells[:, kept], [row.line for row in rows], [names[i] for i in kept], dtype=object)
    return _numbers(table, separator, layout), dict(zip(table.index, cells[:, label], strict=True))


def _rows(text: str, separator: str) -> Iterator[_Row]:
    """Without empty rows, and without the empty cells at the end of a row."""
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
    for raw in reader:
        cells = [cell.strip() for cell in raw]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield _Row(reader.line_num, cells[1:] if separator == " " and cells[0] == "#" else cells)


def _usual_width(text: str, separator: str) -> tuple[int, int]:
    """The commonest number of cells above one in the first rows, and how many rows have it."""
    try:
        widths = Counter(len(row.cells) for row in islice(_rows(text, separator), _ROWS_EXAMINED))
    except csv.Error:  # with the wrong separator, a quoted cell may never end
        return 1, 0
    return max((pair for pair in widths.items() if pair[0] > 1), key=lambda pair: pair[1], default=(1, 0))


def _split_header(rows: list[_Row], width: int, layout: Layout) -> tuple[list[str], list[_Row]]:
    """Titles above the header are dropped, and so are comments and repeats of the header below it."""
    if isinstance(layout.label, int):
        return [str(i) for i in range(width)], [row for row in rows if not _is_comment(row)]
    wide = [row for row in rows[:_ROWS_EXAMINED] if len(row.cells) >= max(2, width - 1)]
    labelled = [row for row in wide if matches(row.cells, layout.label)]
    header = (labelled or [row for row in wide if sum(map(bool, row.cells)) >= width - 1] or wide)[0]
    body = [
        row for row in rows if row.line > header.line and row.cells != header.cells and not _is_comment(row)
    ]
    if not body:
        raise InputError("it has no rows below its header")
    # R leaves the row names out of the header.
    return [""] * (width - len(header.cells)) + header.cells, body


def _is_comment(row: _Row) -> bool:
    return row.cells[0].startswith("# ")


def _rectangle(rows: list[_Row], width: int) -> np.ndarray:
    for line, cells in rows:
        if len(cells) > width:
            raise InputError(f"row {line} has {len(cells)} cells, but the table has {width} columns")
    return np.array([cells + [""] * (width - len(cells)) for _, cells in rows], object).reshape(-1, width)


def number(cell: str, mark: str) -> float:
    """The cell's value with this decimal mark, or NaN."""
    if _NUMBERS[mark].fullmatch(cell):
        try:
            return float(cell.translate(_TO_PLAIN[mark]))
        except ValueError:  # the pattern lets through a sign or a mark with no digits
            return math.nan
    return _TRUTHS.get(cell.casefold(), math.nan)


def _numbers(table: pd.DataFrame, separator: str, layout: Layout) -> Array:
    """One decimal mark must serve the whole table. If both do and they disagree, the user has to say."""
    codes, distinct = pd.factorize(table.to_numpy().ravel())
    marks = layout.decimal or (".," if separator == ";" or any("," in cell for cell in distinct) else ".")
    readings = [
        np.array([number(cell, mark) for cell in distinct])[codes].reshape(table.shape) for mark in marks
    ]
    best, *rivals = sorted(readings, key=lambda values: np.count_nonzero(~np.isfinite(values)))
    _refuse_first(table, ~np.isfinite(best), "is not a number; correct it, or list the column in `ignore`")
    for rival in rivals:
        if np.isfinite(rival).all():
            _refuse_first(table, rival != best, 'can be read in two ways; set decimal = "." or ","')
    return best


def _refuse_first(table: pd.DataFrame, faulty: np.ndarray, fault: str) -> None:
    for i, j in np.argwhere(faulty)[:1]:
        raise InputError(
            f"row {table.index[i]}, column {table.columns[j]!r}: {table.iat[i, j]!r:.60} {fault}"
        )
