"""Results as pandas tables."""

from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd
import xarray as xr

from ubusweep.analysis.selection import Selection, Source, named_selections
from ubusweep.errors import InputError
from ubusweep.quantities import expected_exponent
from ubusweep.records import suggestion
from ubusweep.theory.checks import require_positive

_ORDER = "scheme", "metric", "quantity", "d", "h", "epsilon", "draw"


def _frame(dataset: xr.Dataset, like: str) -> pd.DataFrame:
    """A row for each value of the variable `like`, whose relatives come first."""
    dimensions = [name for name in _ORDER if name in dataset[like].dims]
    names = [str(name) for name, array in dataset.data_vars.items() if set(array.dims) <= set(dimensions)]
    names.sort(key=lambda name: (not name.startswith(like), name.lower()))
    return dataset[names].to_dataframe(dimensions).reset_index()


def _fits(selection: Selection) -> pd.DataFrame:
    fits = _frame(selection.groups["fits"], "exponent_d")
    for axis in selection.kind.axes:
        rows = fits[["quantity", "scheme", "metric"]].values
        fits[f"expected_{axis}"] = [expected_exponent(quantity, axis, *rest) for quantity, *rest in rows]
    return fits


def tabulate(selection: Selection, what: str) -> pd.DataFrame:
    results = selection.results
    makers = {
        "results": lambda: _frame(results, selection.kind.shown[0]),
        "fits": lambda: _fits(selection),
        "slopes": lambda: _frame(selection.groups["slopes"], "slope_d"),
    }
    if "distance" in results:
        makers["curves"] = lambda: _frame(results, "distance").dropna(subset="steps", ignore_index=True)
    if what not in makers:
        raise InputError(f"there is no table {what!r}; {suggestion(str(what), makers)}")
    return makers[what]()


def table(source: Source, what: str = "results", **ranges: Any) -> pd.DataFrame:
    """The "results", "fits" or "slopes" of a store, or a convergence study's "curves", as a flat table.

    The ranges are those of `refit`. Columns named w2_upper measure the strong error, not the bias.
    """
    return tabulate(Selection.of(source, **ranges), what)


def compare(
    sources: Mapping[str, Source] | Iterable[Source], what: str = "fits", **ranges: Any
) -> pd.DataFrame:
    """One `table` of several stores, with each one's name in the column `store`."""
    tables = {name: tabulate(part, what) for name, part in named_selections(sources, **ranges).items()}
    return pd.concat(tables, names=["store"]).reset_index("store").reset_index(drop=True)


def recommend_step(source: Source, bias: float, metric: str = "P", **ranges: Any) -> pd.DataFrame:
    """For each scheme and d, the largest h of the grid whose 95% interval lies at or below `bias`.

    It is a measured point, never an extrapolation, and no smaller h may have diverged or be shown to
    exceed `bias`. Where there is none, h is NaN.
    """
    require_positive(bias=bias)
    selection = Selection.of(source, metric=metric, **ranges)
    selection.require_kind("a step size", "bias")
    rows, keys = tabulate(selection, "results"), ["scheme", "metric", "d"]
    rows["beyond"] = (rows.w2_lo > bias) | (rows.verdict == "diverged")
    good = rows[(rows.w2_hi <= bias) & ~rows.groupby(keys).beyond.cummax()]
    best = good.drop_duplicates(keys, keep="last")[[*keys, "h", "w2", "w2_hi", "gradients_per_time"]]
    return rows[keys].drop_duplicates().merge(best, how="left")
