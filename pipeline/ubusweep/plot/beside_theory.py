"""Measurements beside exact values, bounds and expected exponents."""

from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ubusweep.analysis.agreement import TOLERANCES
from ubusweep.analysis.selection import Source
from ubusweep.plot.marks import (
    GUIDE,
    axes,
    dodged,
    draw_points,
    error_bars,
    finish,
    grid_axis,
    key,
    mark_gaps,
)
from ubusweep.plot.series import (
    COLOURS,
    TEX,
    Chart,
    best_resolved,
    checked_quantity,
    fitted_chart,
    one_metric,
    one_scheme,
    setting,
    style,
)
from ubusweep.quantities import QUANTITIES, expected_exponent


def local_slopes(
    source: Source,
    against: str | None = None,
    quantity: str | None = None,
    *,
    metric: str = "P",
    ax: Axes | None = None,
    **ranges: Any,
) -> Axes:
    """The slope between neighbouring values of h (or d, or epsilon), over the band of agreement."""
    selection = one_metric(source, metric, **ranges)
    axis = against or selection.kind.axes[1]
    chart, ax = fitted_chart(selection, quantity, axis), axes(ax)
    middles = np.sqrt(np.multiply(chart.grid, [np.nan, *chart.grid[:-1]], dtype=float))
    for index, series in enumerate(chart.series):
        slopes = series.selection.groups["slopes"].sel(quantity=chart.quantity)
        # Of the two values that a slope joins, the one with fewer seeds sets the width.
        student = series.of(series.selection.student(slopes.dims).broadcast_like(slopes[f"slope_{axis}"]))
        slope, se = series.of(slopes[f"slope_{axis}"]), series.of(slopes[f"slope_{axis}_se"])
        margin = np.where(se > 0, se * np.maximum(student, np.roll(student, 1)), 0)
        x = dodged(chart, index, middles)
        error_bars(ax, series, x, slope, slope - margin, slope + margin, linestyle="-", linewidth=0.6)
    schemes, band = selection.values("scheme"), TOLERANCES[axis]
    for expected in {expected_exponent(chart.quantity, axis, scheme, chart.metric) for scheme in schemes}:
        ax.axhspan(expected - band, expected + band, color="0.93", zorder=0)
        ax.axhline(expected, linestyle="--", **GUIDE)
    key(ax, f"expected ± {band:g}", linestyle="--", **GUIDE)
    ax.use_sticky_edges = False
    grid_axis(ax, axis, chart.grid)
    return finish(ax, chart, f"slope in ${TEX[axis]}$ of {chart.label}", log=False)


def _with_theory(results: Any, *fields: str) -> list[str]:
    """The quantities of these results that have an exact value or a bound, the study's default first."""
    names = [name for name, about in QUANTITIES.items() if any(getattr(about, field) for field in fields)]
    return sorted((name for name in names if name in results), key=lambda name: name != "beta")


def bounds(
    source: Source, quantity: str | None = None, *, metric: str = "P", ax: Axes | None = None, **ranges: Any
) -> Axes:
    """Measured values beside the exact ones, the theorem's bound and the strong error, at one d."""
    selection = one_scheme(one_metric(source, metric, **ranges))
    quantity = checked_quantity(quantity, _with_theory(selection.results, "exact", "theorem"))
    d = best_resolved([selection], quantity, "d")
    chart, ax = Chart.of(selection.narrow(d=d), quantity, selection.kind.axes[1]), axes(ax)
    how = "by coupling" if selection.kind_name == "convergence" else "measured"
    if (chart.series[0].of(selection.results[quantity]) == 0).all():
        how += ": 0"
    series, x = chart.series[0]._replace(label=how, style=style(0)), np.array(chart.grid)
    chart = replace(chart, series=[series], title=f"{chart.title}, {setting('d', d)}")
    draw_points(ax, series, quantity, x)
    about, strong_error = QUANTITIES[quantity], "w2_upper" if quantity == "w2" else ""
    for name, label, look in (
        (about.exact, "exact", {"color": "black", "marker": "+", "markersize": 8, "markeredgewidth": 0.6}),
        (strong_error, "strong error", {"color": COLOURS[1], "linestyle": "--", "marker": "."}),
        (about.theorem, about.theorem_name, {"color": COLOURS[3], "linestyle": "-.", "marker": "*"}),
    ):
        values = series.of(selection.results[name]) if name else np.full(len(x), np.nan)
        if (values > 0).any():
            ax.plot(x, np.where(values > 0, values, np.nan), label=label, linewidth=0.9, **look)
        elif (values == 0).any():
            key(ax, f"{label}: 0", linestyle="")
        elif name and name == about.theorem and (series.at["scheme"], chart.metric) == ("ubu", "P"):
            key(ax, f"{label}: no bound", linestyle="")
    mark_gaps(ax, chart)
    grid_axis(ax, chart.axis, chart.grid)
    return finish(ax, chart, chart.label)


def accuracy(
    source: Source, quantity: str | None = None, *, metric: str = "P", ax: Axes | None = None, **ranges: Any
) -> Axes:
    """Measured over exact values, on a scale that shows their error bars. It needs a Gaussian target."""
    selection = one_metric(source, metric, **ranges)
    quantity = checked_quantity(quantity, _with_theory(selection.results, "exact"))
    chart, ax = Chart.of(selection, quantity, selection.kind.axes[1]), axes(ax)
    for index, series in enumerate(chart.series):
        results = series.selection.results
        exact = series.of(results[QUANTITIES[quantity].exact].where(series.selection.fitted(quantity)))
        x = dodged(chart, index, np.array(chart.grid))
        draw_points(ax, series, quantity, x, np.where(exact > 0, exact, np.nan))
    ax.axhline(1, linestyle="--", **GUIDE)
    ax.ticklabel_format(axis="y", useOffset=False)
    grid_axis(ax, chart.axis, chart.grid)
    return finish(ax, chart, f"{chart.label}: measured / exact", log=False)
