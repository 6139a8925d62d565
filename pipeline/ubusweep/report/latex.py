"""Tables as LaTeX, in which all text stays text."""

import math
from typing import Any

import pandas as pd

from ubusweep.report.terminal import number

_MAX_FLOATING_ROWS = 45
_ESCAPES = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[*`"}  # special after a line break, or after ! and ?
    | dict.fromkeys(map(chr, [*range(32), 127]), " ")
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", '"': r"\texttt{\char34}"}
    | {"α": r"$\alpha$", "β": r"$\beta$", "γ": r"$\gamma$", "ε": r"$\varepsilon$", "₀": "$_0$"}
)


class Mathematics(str):
    """Our own markup, which is not escaped."""


def interval(value: float, low: float, high: float) -> Mathematics:
    return Mathematics(rf"${value:.3f}\ [{low:.3f}, {high:.3f}]$" if math.isfinite(value) else "--")


def cell(value: Any) -> str:
    if isinstance(value, Mathematics):
        return value
    if not isinstance(value, float):
        return str(value).translate(_ESCAPES).replace("--", "-{}-")
    if not math.isfinite(value):
        return "--"
    digits, _, power = number(value).partition("e")
    return rf"${digits}\times10^{{{int(power)}}}$" if power else f"${digits}$"


def tabular(frame: pd.DataFrame, note: str) -> str:
    """For \\input. A table too long for a page is a longtable."""
    long = len(frame) > _MAX_FLOATING_ROWS
    environment = "longtable" if long else "tabular"
    columns = "".join("r" if kind.kind in "if" else "l" for kind in frame.dtypes)
    header, *rows = (
        " & ".join(map(cell, row)) + r" \\" for row in [frame.columns, *frame.itertuples(index=False)]
    )
    lines = [
        f"% {note}",
        r"% Needs \usepackage{booktabs" + ",longtable" * long + "}.",
        rf"\begin{{{environment}}}{{{columns}}}",
        r"\toprule",
        header,
        r"\midrule" + r"\endhead" * long,
        *rows,
        r"\bottomrule",
        rf"\end{{{environment}}}",
    ]
    return "\n".join(lines) + "\n"
