"""A store's results and fits, as `run` and `reduce` print them."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import Any

import xarray as xr
from rich.table import Table

from ubusweep.quantities import NOT_CONVEX, STRONG_ERROR, interval_text, with_interval
from ubusweep.report.terminal import MAX_ROWS, number, show, table
from ubusweep.store.results import Groups

# For each kind of study: the values shown, each with the standard error that goes beside it.
_COLUMNS = {
    "bias": ("w2", "w2_lo", "w2_hi", "w2_exact", "w2_upper", "w2_theorem", "n_seeds", "verdict"),
    "local_error": ("alpha", "alpha_theorem", "beta", "beta_theorem", "ratio", "ratio_theorem", "verdict"),
    "convergence": ("gradients", "best_h", "gradients_exact", "best_h_exact"),
}
_LEGEND = {
    "w2": "w2 is the bias ± its standard error; w2_lo and w2_hi bound it at 95%, systematic error included.",
    "w2_upper": STRONG_ERROR,
    "gradients": "gradients come from a coupling, so they are an upper estimate of the fewest that reach ε. "
    "They follow the strong error, which can fall more slowly with h than the bias does.",
}


def _rows_of(dataset: xr.Dataset, like: str) -> list[dict[str, Any]]:
    """A row for each value of the variable `like`, with every variable that has no other dimension."""
    dimensions = dataset[like].dims
    frame = dataset.drop_dims(set(dataset.dims) - set(dimensions)).to_dataframe(dimensions)
    return list(frame.sort_index(axis="columns").reset_index().to_dict("records"))


def results_data(groups: Groups, kind: str) -> dict[str, Any]:
    return {
        "results": _rows_of(groups["results"], _COLUMNS[kind][0]),
        "fits": _rows_of(groups["fits"], "exponent_d"),
    }


def _results_table(results: xr.Dataset, kind: str) -> Table | str:
    # A count that is not known to be the fewest is shown as a bound.
    bounds = {name: f"{name}_upper" for name in _COLUMNS[kind] if name.startswith("gradients")}
    columns = [name for name in _COLUMNS[kind] if results[bounds.get(name, name)].notnull().any()]
    rows, keys = _rows_of(results, _COLUMNS[kind][0]), list(map(str, results[_COLUMNS[kind][0]].dims))
    if len(rows) > MAX_ROWS:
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
        value, low, high = (row[name] for name in with_interval(f"exponent_{axis}"))
        note = row[f"note_{axis}"]
        if math.isnan(value):
            return f"none: {note}"
        return interval_text(value, low, high) + (f" ({note})" if note else "")

    first = next((name for name in fits.quantity.values if _is_sought(results, name)), None)
    rows = [
        [row["scheme"], row["metric"], row["quantity"], *(exponent(row, axis) for axis in axes)]
        for row in _rows_of(fits, "exponent_d")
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
        yield NOT_CONVEX


def show_results(groups: Groups, kind: str) -> None:
    results = groups["results"]
    show(_results_table(results, kind), "", _fits_table(groups["fits"], results), "", *_notes(results))
