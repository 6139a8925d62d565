"""Points, their intervals, the marks of those that have no value, and the frame around them."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator
from matplotlib.transforms import ScaledTranslation

from ubusweep.metrics import Array
from ubusweep.plot.series import Chart, Series

AXIS_LABELS = {
    "gradients": "gradient evaluations per unit of time",
    "d": "dimension $d$",
    "h": "step $h$",
    "epsilon": r"accuracy $\varepsilon$",
}
GUIDE: dict[str, Any] = {"color": "0.35", "linewidth": 0.9, "zorder": 1}
_HOLLOW: dict[str, Any] = {"linestyle": "", "markerfacecolor": "white"}
_MAX_TICKS = 6
_EDGE = 0.96  # the height at which points that have no value are marked


def axes(ax: Axes | None) -> Axes:
    return pyplot.subplots(layout="constrained")[1] if ax is None else ax


def key(ax: Axes, label: str, **look: Any) -> None:
    """An entry of the legend that stands for marks of any colour."""
    if label not in ax.get_legend_handles_labels()[1]:
        look.setdefault("color", "0.2")
        ax.plot([], [], label=label, **look)


def dodged(chart: Chart, index: int, x: Array) -> Array:
    """Moved a little sideways, so that series which coincide stay visible."""
    count, span = len(chart.series), math.log(chart.grid[-1] / chart.grid[0])
    return np.asarray(x * math.exp((index - (count - 1) / 2) * span * min(0.03, 0.1 / count)))


def error_bars(ax: Axes, series: Series, x: Array, y: Array, low: Array, high: Array, **look: Any) -> None:
    """Filled markers for values that have an interval, and hollow ones for those that have none."""
    barred = np.isfinite(y) & np.isfinite(high)
    look = {"linestyle": "", **series.style, **look}
    ax.plot(x, np.where(barred, y, np.nan), **look, label=series.label, zorder=3)
    if (reach := np.array([y - low, high - y])[:, barred].clip(0)).any():
        ax.errorbar(
            x[barred], y[barred], reach, fmt="none", color=series.style["color"], capsize=2, linewidth=0.8
        )
    if (bare := np.isfinite(y) & ~barred).any():
        ax.plot(x[bare], y[bare], **series.style, **_HOLLOW)


def draw_points(
    ax: Axes, series: Series, quantity: str, x: Array, divisor: Array | float = 1.0, **look: Any
) -> None:
    """One series, with an upper limit where that is all that is known."""
    parts = series.selection.results[quantity], *series.selection.interval(quantity)
    value, low, high = (series.of(part) / divisor for part in parts)
    error_bars(ax, series, x, np.where(value > 0, value, np.nan), low, high, **look)
    if (limited := np.isnan(value) & np.isfinite(high)).any():
        ax.plot(x[limited], high[limited], color=series.style["color"], marker="v", **_HOLLOW)


def mark_gaps(ax: Axes, chart: Chart, on_edge: bool = True) -> None:
    """Mark the points that have no value along the top edge, and explain every special mark in the legend."""
    for index, series in enumerate(chart.series):
        results, x = series.selection.results, np.array(series.selection.values(chart.axis))
        value, high = map(series.of, (results[chart.quantity], series.selection.interval(chart.quantity)[1]))
        if (np.isnan(value) & np.isfinite(high)).any():
            key(ax, "unresolved: at most", marker="v", **_HOLLOW)
        if ((value > 0) & ~np.isfinite(high)).any():
            key(ax, "no error bar", marker="o", **_HOLLOW)
        reasons = np.full(len(x), "unknown") if "epsilon" in results.dims else series.of(results.verdict)
        for reason, label, marker in (
            ("diverged", "diverged", "x"),
            ("unresolved", "no estimate", "$?$"),
            ("missing", "not run", r"$\emptyset$"),
            ("unknown", "fewest not known", "$?$"),
        ):
            if on_edge and (at := x[np.isnan(value) & np.isnan(high) & (reasons == reason)]).size:
                look: dict[str, Any] = {
                    "marker": marker,
                    "linestyle": "",
                    "ms": 5.5,
                    "mew": 0.4 if "$" in marker else 1,
                }
                edge = dodged(chart, index, at), np.full(len(at), _EDGE)
                ax.plot(*edge, color=series.style["color"], transform=ax.get_xaxis_transform(), **look)
                key(ax, label, **look)
                ax.set_ymargin(0.12)


def grid_axis(ax: Axes, axis: str, values: Sequence[float]) -> None:
    """A logarithmic x axis, with ticks at values of the grid that lie far enough apart to be read."""
    ax.set_xscale("log")
    ticks, gap = [values[0]], (values[-1] / values[0]) ** (1 / (_MAX_TICKS + 0.5))
    for value in values[1:]:
        if value >= ticks[-1] * gap:
            ticks.append(value)
    ax.set_xticks(ticks, [f"{tick:,}" if axis == "d" else f"{tick:.3g}" for tick in ticks])
    ax.xaxis.set_minor_locator(NullLocator())
    margin = max((values[-1] / values[0]) ** 0.08, 1.02) if len(values) > 1 else 2
    ax.set(xlabel=AXIS_LABELS[axis], xlim=(values[0] / margin, values[-1] * margin))


def finish(ax: Axes, chart: Chart, ylabel: str, log: bool = True) -> Axes:
    convex = all(series.selection.results.convex.all() for series in chart.series)
    ax.set(ylabel=ylabel, title=chart.title + ("" if convex else " (convexity not guaranteed)"))
    if not any(
        np.isfinite(line.get_ydata()).any() for line in ax.lines if line.get_transform() is ax.transData
    ):
        ax.text(0.5, 0.5, "no values to show", transform=ax.transAxes, ha="center")
        ax.set_yticks([])
    elif log:
        ax.set_yscale("log")
    if chart.scale:
        label, colours = chart.scale
        ax.figure.colorbar(colours, ax=ax, label=label, aspect=30, pad=0.02)
    legend_below(ax)
    return ax


def legend_below(ax: Axes) -> None:
    """Where it hides no data, in as many columns as fit."""
    if not ax.get_legend_handles_labels()[0]:
        return
    drop = (14 + 2.5 * ax.xaxis.label.get_fontproperties().get_size_in_points()) / 72  # ticks, then two lines
    below = ax.transAxes + ScaledTranslation(0, -drop, ax.figure.dpi_scale_trans)
    spacing = {
        "borderaxespad": 0,
        "borderpad": 0,
        "columnspacing": 1,
        "handlelength": 1.6,
        "handletextpad": 0.4,
    }
    for columns in (3, 2, 1):
        legend = ax.legend(
            loc="upper center",
            bbox_to_anchor=(0.5, 0),
            bbox_transform=below,
            ncols=columns,
            frameon=False,
            **spacing,
        )
        if legend.get_window_extent().width <= 1.08 * ax.get_window_extent().width:
            break
