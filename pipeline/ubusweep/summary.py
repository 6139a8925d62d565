"""A tree that shows what a store holds and what it found, in place of every array."""

from html import escape
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from dask.utils import format_bytes

from ubusweep.quantities import (
    NOT_CONVEX,
    STRONG_ERROR,
    SYMBOLS,
    UNFINISHED,
    interval_text,
    kind_of,
    with_interval,
)

_LISTED = 8


class StoreTree(xr.DataTree):
    """An `xarray.DataTree` in all but its display.

    Trees that xarray derives from it display as usual, since the fits need not describe what they hold.
    """

    __slots__ = ("_summarised",)

    @classmethod
    def of(cls, tree: xr.DataTree, source: str) -> Self:
        """`source` is where the store lies."""
        result = cls(tree.to_dataset(), dict(tree.children))
        result.encoding["source"] = source
        result._summarised = True
        return result

    def __repr__(self) -> str:  # type: ignore[override]
        if not hasattr(self, "_summarised"):
            return super().__repr__()
        table = [_exponents(self).to_string(index=False)] if "fits" in self else []
        groups = "Groups: " + ", ".join(map(str, self.children))
        return "\n".join(["<xarray.DataTree>", *_contents(self), *table, *_warnings(self), groups])

    __str__ = __repr__

    def _repr_html_(self) -> str:
        arrays = str(super()._repr_html_())
        if not hasattr(self, "_summarised"):
            return arrays
        above, below = ("<br>".join(map(escape, lines(self))) for lines in (_contents, _warnings))
        table = _exponents(self).to_html(index=False, border=0) if "fits" in self else ""
        return f"<p>{above}</p>{table}<p>{below}</p><details><summary>Groups</summary>{arrays}</details>"


def listed(values: Any) -> str:
    texts = [f"{value:.4g}" if isinstance(value, float) else str(value) for value in values]
    return ", ".join(texts) if len(texts) <= _LISTED else f"{len(texts)} values, {texts[0]} to {texts[-1]}"


def describe_target(study: dict[str, Any]) -> str:
    target = study["target"]
    keys = [
        f"{key} = {listed(value) if isinstance(value, list) else value}"
        for key, value in target.items()
        if key != "kind" and "sha256" not in key and value not in (None, [])
    ]
    return f"{target['kind']} target" + (f" ({', '.join(keys)})" if keys else "")


def _contents(tree: xr.DataTree) -> list[str]:
    study = tree.attrs["study"]
    lines = [f"{kind_of(study).title}: {describe_target(study)}"]
    if "results" in tree:
        results = tree["results"]
        axes = [axis for axis in ("scheme", *SYMBOLS) if axis in results.dims]
        lines += [f"{SYMBOLS.get(axis, axis)}: {listed(results[axis].values)}" for axis in axes]
        verdicts, counts = np.unique(results.verdict.values, return_counts=True)
        found = ", ".join(f"{count:,} {verdict}" for verdict, count in zip(verdicts, counts, strict=True))
        sampled = f"{found}; seeds: up to {int(results.n_seeds.max())}"
        lines.append("values: " + ("exact" if "exact" in kind_of(study).shown[0] else sampled))
    size = sum(
        array.nbytes for node in tree.leaves if "coord" in node.dims for array in node.data_vars.values()
    )
    return [*lines, "trajectories: " + (f"{format_bytes(size)}, read on demand" if size else "none kept")]


def _exponents(tree: xr.DataTree) -> pd.DataFrame:
    kind = kind_of(tree.attrs["study"])
    fits = (
        tree["fits"]
        .to_dataset()
        .sel(quantity=list(kind.shown[:2]))
        .to_dataframe(["quantity", "scheme", "metric"])
    )
    columns = {
        f"exponent in {SYMBOLS[axis]} [95%]": [
            interval_text(*row) for row in fits[with_interval(f"exponent_{axis}")].values
        ]
        for axis in kind.axes
    }
    return pd.DataFrame(columns, fits.index).reset_index()


def _warnings(tree: xr.DataTree) -> list[str]:
    if "results" not in tree:
        return ["The store has no results yet: finish its run, or run `ubusweep reduce` where it lies."]
    results = tree["results"]
    applies = {
        STRONG_ERROR: "w2_upper" in results,
        UNFINISHED: not tree.attrs["reduced"],
        NOT_CONVEX: not results.convex.all(),
    }
    return [text for text, shown in applies.items() if shown]
