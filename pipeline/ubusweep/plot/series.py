"""Which series a plot shows, and how they are told apart: by marker as well as by colour."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, LogNorm

from ubusweep.analysis.selection import Selection, Source
from ubusweep.errors import InputError
from ubusweep.metrics import Array
from ubusweep.quantities import QUANTITIES
from ubusweep.records import suggestion

# From Okabe and Ito's palette for colour-blind readers.
COLOURS = "#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#000000"
TEX = {"d": "d", "h": "h", "epsilon": r"\varepsilon"}
_MARKERS = "osD^P<>p"  # the downward triangle is kept for upper limits
_ORDERED = ListedColormap(colormaps["viridis"](np.linspace(0, 0.85, 218)))  # its yellow is faint on white
_MAX_LEGEND_SERIES = 6


def style(index: int) -> dict[str, Any]:
    return {"color": COLOURS[index % len(COLOURS)], "marker": _MARKERS[index % len(_MARKERS)]}


def setting(axis: str, value: float) -> str:
    return f"${TEX[axis]}$ = " + (f"{value:,}" if axis == "d" else f"{value:.4g}")


class Series(NamedTuple):
    """`at` fixes every dimension of the selection but the one along which the series runs."""

    label: str
    style: dict[str, Any]
    selection: Selection
    at: dict[str, Any]

    def of(self, array: xr.DataArray) -> Array:
        return np.asarray(array.sel({axis: value for axis, value in self.at.items() if axis in array.dims}))


@dataclass(frozen=True)
class Chart:
    quantity: str
    axis: str
    series: Sequence[Series]
    title: str
    scale: tuple[str, ScalarMappable] | None = None
    """The label and colours of a bar that stands in for too long a legend."""

    @classmethod
    def of(cls, selection: Selection, quantity: str, axis: str) -> Self:
        other = across(selection, axis)
        if len(schemes := selection.values("scheme")) == 1:
            return cls.over(selection, quantity, axis, other, schemes[0].upper())
        value = best_resolved([selection], quantity, other)
        selection, order = selection.narrow(**{other: value}), selection.tree.attrs["axes"]["scheme"]
        at = {"metric": selection.values("metric")[0], other: value}
        series = [
            Series(name.upper(), style(order.index(name)), selection, at | {"scheme": name})
            for name in schemes
        ]
        return cls(quantity, axis, series, setting(other, value))

    @classmethod
    def over(cls, selection: Selection, quantity: str, axis: str, other: str, title: str) -> Self:
        """One scheme, with a series for each value of `other`."""
        values = selection.values(other)
        at = {name: selection.values(name)[0] for name in ("scheme", "metric", "d") if name != axis}
        many = len(values) > _MAX_LEGEND_SERIES
        colours = ScalarMappable(LogNorm(values[0], values[-1]), _ORDERED)
        shades = colours.to_rgba(np.array(values)) if many else _ORDERED(np.linspace(0, 1, len(values)))
        series = [
            Series(
                "" if many else setting(other, value),
                style(0 if many else index) | {"color": tuple(shades[index])},
                selection,
                at | {other: value},
            )
            for index, value in enumerate(values)
        ]
        return cls(quantity, axis, series, title, (f"${TEX[other]}$", colours) if many else None)

    @property
    def metric(self) -> str:
        return str(self.series[0].at["metric"])

    @property
    def label(self) -> str:
        return QUANTITIES[self.quantity].label.format(metric=self.metric)

    @property
    def grid(self) -> list[float]:
        return sorted({value for series in self.series for value in series.selection.values(self.axis)})


def across(selection: Selection, axis: str) -> str:
    """The study's other axis."""
    first, second = selection.kind.axes
    if axis not in (first, second):
        raise InputError(f"a {selection.kind_name} study is plotted against {first} or {second}, not {axis}")
    return second if axis == first else first


def fitted_chart(selection: Selection, quantity: str | None, axis: str) -> Chart:
    """Of a quantity that has exponents; by default the study's first."""
    return Chart.of(selection, checked_quantity(quantity, selection.kind.shown), axis)


def best_resolved(selections: Sequence[Selection], quantity: str, axis: str) -> Any:
    """The shared value of an axis that has most points; of equals, the largest d or the smallest h or ε."""
    counts = [part.fitted(quantity).groupby(axis).sum(...) for part in selections]
    total = sum(counts[1:], counts[0])  # the sum keeps the values that all have
    if not total.size:
        raise InputError(f"the stores have no value of {axis} in common")
    best: Any = total.isel({axis: slice(None, None, -1 if axis == "d" else 1)}).idxmax()
    return best.item()


def one_metric(source: Source, metric: str, **ranges: Any) -> Selection:
    if not isinstance(metric, str):
        raise InputError(f"a plot shows one metric, 'P' or 'x', not {metric!r}")
    return Selection.of(source, metric=metric, **ranges)


def one_scheme(selection: Selection) -> Selection:
    """For plots with no room for several: UBU if it is there."""
    schemes = selection.values("scheme")
    return selection.narrow(scheme="ubu" if "ubu" in schemes else schemes[0])


def checked_quantity(quantity: str | None, choices: Sequence[str]) -> str:
    if quantity is not None and quantity not in choices:
        raise InputError(f"this plot has no quantity {quantity!r}; {suggestion(str(quantity), choices)}")
    return quantity or choices[0]
