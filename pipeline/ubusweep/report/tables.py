"""The report's tables: all the digits as CSV, and what a paper would print as LaTeX."""

import json
from collections.abc import Callable
from typing import Any

import pandas as pd

from ubusweep.analysis.selection import Selection
from ubusweep.analysis.tables import tabulate
from ubusweep.quantities import QUANTITIES, STRONG_ERROR, SYMBOLS, with_interval
from ubusweep.report import latex
from ubusweep.summary import listed

_KEYS = "scheme", "metric", "d", "h", "epsilon"
# For each kind of study, the columns that are printed and their headings.
_PRINTED = {
    "bias": {
        "w2": "bias",
        "w2_lo": "95% from",
        "w2_hi": "to",
        "w2_exact": "exact",
        "w2_upper": "strong error",
        "w2_theorem": "Thm 10",
        "n_seeds": "seeds",
        "verdict": "verdict",
    },
    "local_error": {
        "alpha": "α",
        "alpha_se": "s.e. of α",
        "alpha_theorem": "bound on α",
        "beta": "β",
        "beta_se": "s.e. of β",
        "beta_theorem": "bound on β",
        "verdict": "verdict",
    },
    "convergence": {
        "gradients": "gradients",
        "gradients_se": "s.e.",
        "gradients_upper": "at most",
        "best_h": "best h",
        "gradients_exact": "exact",
        "gradients_exact_upper": "exact, at most",
        "best_h_exact": "its best h",
    },
}


def printed_results(selection: Selection) -> pd.DataFrame:
    frame = tabulate(selection, "results").dropna(axis="columns", how="all")
    headings = {key: SYMBOLS.get(key, key) for key in _KEYS} | _PRINTED[selection.kind_name]
    return frame[[name for name in headings if name in frame]].rename(columns=headings)


def printed_exponents(
    agreement: pd.DataFrame, interval: Callable[[float, float, float], str]
) -> pd.DataFrame:
    def intervals(name: str) -> pd.Series:
        return pd.Series([interval(*row) for row in agreement[with_interval(name)].values], dtype=object)

    columns = {
        "scheme": agreement.scheme,
        "metric": agreement.metric,
        "quantity": [QUANTITIES[name].words for name in agreement.quantity],
        "in": agreement.axis.map(SYMBOLS),
        "whole grid": intervals("exponent"),
        "end of grid": intervals("slope"),
        "expected": agreement.expected,
        "verdict": agreement.verdict,
    }
    if columns["end of grid"].equals(columns["whole grid"]):
        del columns["end of grid"]
    return pd.DataFrame(columns)


def settings(selection: Selection, joined: Callable[[Any], str] = listed) -> pd.DataFrame:
    """The study's keys, without those left to a default that depends on d."""
    rows = [
        (table, key, joined(value) if isinstance(value, list) else str(value))
        for table, keys in selection.study.items()
        for key, value in keys.items()
        if value not in (None, [])
    ]
    return pd.DataFrame(rows, columns=["table", "key", "value"])


def constants(selection: Selection) -> pd.DataFrame:
    """What the defaults came to at each d."""
    problems = [selection.tree.attrs["problems"][str(d)] for d in selection.values("d")]
    rows = [
        {"d": problem["d"]}
        | {name: f"{value:.4g} ({basis})" for name, (value, basis) in problem["constants"].items()}
        | {key: problem[key] for key in ("convex", "c", "burn_in", "time")}
        for problem in problems
    ]
    return pd.DataFrame(rows)


def _inert(value: Any) -> Any:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe comes first."""
    if not isinstance(value, str) or not value.lstrip().startswith(("=", "+", "-", "@")):
        return value
    return value if pd.notna(pd.to_numeric(value, errors="coerce")) else f"'{value}"


def csv(frame: pd.DataFrame) -> str:
    return str(frame.map(_inert).to_csv(index=False, lineterminator="\n"))


def table_files(selection: Selection, agreement: pd.DataFrame, left_out: pd.DataFrame) -> dict[str, bytes]:
    names = "results", "fits", "slopes", *["curves"] * ("distance" in selection.results)
    data = {name: tabulate(selection, name) for name in names}
    data |= {"exponents": agreement, "left_out": left_out, "study": settings(selection, json.dumps)}
    if "w2_upper" in selection.results:  # a table is read far from its page
        for name in ("fits", "slopes"):
            data[name]["remark"] = data[name].quantity.map({"w2_upper": STRONG_ERROR})
        data["results"]["remark"] = STRONG_ERROR
    texts = {f"{name}.csv": csv(frame) for name, frame in data.items()} | {
        "exponents.tex": latex.tabular(
            printed_exponents(agreement, latex.interval), "Exponents with 95% intervals."
        ),
        "results.tex": latex.tabular(printed_results(selection), "The value at each point of the grid."),
        "study.tex": latex.tabular(settings(selection), "The study's settings."),
    }
    return {f"tables/{name}": text.encode() for name, text in texts.items()}
