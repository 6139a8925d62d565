"""Results as text for a terminal, or as JSON."""

import json
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

Groups = Mapping[str, xr.Dataset]
_MAX_ROWS = 200
# For each kind of study: the values shown, each with the standard error that goes beside it.
_COLUMNS = {
    "bias": ("w2", "w2_lo", "w2_hi", "w2_exact", "w2_upper", "w2_theorem", "n_seeds", "verdict"),
    "local_error": ("alpha", "alpha_theorem", "beta", "beta_theorem", "ratio", "ratio_theorem", "verdict"),
    "convergence": ("gradients", "best_h", "gradients_exact", "best_h_exact"),
}
_LEGEND = {
    "w2": "w2 is the bias ± its standard error; w2_lo and w2_hi bound it at 95%, systematic error included.",
    "w2_upper": "w2_upper measures the strong error, which can fall more slowly with h than the bias does.",
    "gradients": "gradients come from a coupling, so they are an upper estimate of the fewest that reach ε. "
    "They follow the strong error, which can fall more slowly with h than the bias does.",
}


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


def rows_of(dataset: xr.Dataset, like: str) -> list[dict[str, Any]]:
    """A row for each value of the variable `like`, with every variable that has no other dimension."""
    dimensions = dataset[like].dims
    frame = dataset.drop_dims(set(dataset.dims) - set(dimensions)).to_dataframe(dimensions)
    return list(frame.reset_index().to_dict("records"))


def results_data(groups: Groups, kind: str) -> dict[str, Any]:
    return {
        "results": rows_of(groups["results"], _COLUMNS[kind][0]),
        "fits": rows_of(groups["fits"], "exponent_d"),
    }


def _results_table(results: xr.Dataset, kind: str) -> Table | str:
    # A count that is not known to be the fewest is shown as a bound.
    bounds = {name: f"{name}_upper" for name in _COLUMNS[kind] if name.startswith("gradients")}
    columns = [name for name in _COLUMNS[kind] if results[bounds.get(name, name)].notnull().any()]
    rows, keys = rows_of(results, _COLUMNS[kind][0]), list(map(str, results[_COLUMNS[kind][0]].dims))
    if len(rows) > _MAX_ROWS:
        return f"{len(rows):,} results, too many to list here: use --json, report or ubusweep.open."

    def cell(row: dict[str, Any], name: str) -> str:
        if name in bounds and math.isnan(row[name]) and not math.isnan(row[bounds[name]]):
            return f"≤ {number(row[bounds[name]])}"
        se = row.get(f"{name}_se", math.nan) if name != "w2_upper" else math.nan
        return number(row[name]) + (f" ± {se:.1e}" if math.isfinite(se) else "")

    lines = ([number(row[key], 12) for key in keys] + [cell(row, name) for name in columns] for row in rows)
    return table("", keys + columns, lines)


def _is_sought(results: xr.Dataset, quantity: str) -> bool:
    """Whether a count has a value or a reason for having none. An exact-only study seeks no sampled one."""
    notes = results.get(f"{quantity.removesuffix('_per_log')}_note")
    return notes is None or bool(results[quantity].notnull().any() or (notes != "").any())


def _fits_table(fits: xr.Dataset, results: xr.Dataset) -> Table | str:
    axes = [str(name).removeprefix("points_") for name in fits.data_vars if str(name).startswith("points_")]

    def exponent(row: dict[str, Any], axis: str) -> str:
        value, low, high = (row[f"exponent_{axis}{end}"] for end in ("", "_lo", "_hi"))
        note = row[f"note_{axis}"]
        if math.isnan(value):
            return f"none: {note}"
        return f"{value:.3f} [{low:.3f}, {high:.3f}]" + (f" ({note})" if note else "")

    first = next((name for name in fits.quantity.values if _is_sought(results, name)), None)
    rows = [
        [row["scheme"], row["metric"], row["quantity"], *(exponent(row, axis) for axis in axes)]
        for row in rows_of(fits, "exponent_d")
        if row["quantity"] == first
        or results[row["quantity"]].sel(scheme=row["scheme"], metric=row["metric"]).notnull().any()
    ]
    return table("", ["scheme", "metric", "quantity", *(f"exponent in {axis} [95%]" for axis in axes)], rows)


def _notes(results: xr.Dataset) -> Iterable[str]:
    yield from (text for name, text in _LEGEND.items() if name in results and results[name].notnull().any())
    for note, count in Counter(results.note.values.ravel().tolist()).items():
        if note:
            yield f"{count} not resolved: {note}."
    for name in ("gradients", "gradients_exact"):
        notes = results[f"{name}_note"].values.ravel().tolist() if name in results else []
        for note, count in Counter(filter(None, notes)).items():
            yield f"{count} of {name} left out of the fits: {note}."
    if not results.convex.all():
        yield "The target is not guaranteed to be strongly convex, so the paper's results need not apply."


def show_results(groups: Groups, kind: str) -> None:
    results = groups["results"]
    show(_results_table(results, kind), "", _fits_table(groups["fits"], results), "", *_notes(results))
