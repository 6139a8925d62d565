"""A measured quantity on log axes, with its fitted power law and the expected slope."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ubusweep.analysis.selection import Source, named_selections
from ubusweep.plot.marks import GUIDE, axes, draw_points, finish, grid_axis, key, mark_gaps
from ubusweep.plot.series import (
    Chart,
    Series,
    across,
    best_resolved,
    checked_quantity,
    fitted_chart,
    one_metric,
    one_scheme,
    setting,
    style,
)
from ubusweep.quantities import expected_exponent

_DASHES = "--", ":", "-."


def _fitted_logs(chart: Chart, series: Series) -> tuple[Any, Any]:
    selection = series.selection
    used = series.of(selection.fitted(chart.quantity)).astype(bool)
    values = series.of(selection.results[chart.quantity])
    return np.log(selection.values(chart.axis))[used], np.log(values[used])


def _slope_text(slope: float, low: float, high: float) -> str:
    digits = 3 if high - low < 0.1 else 2
    margin = math.ceil((high - low) / 2 * 10**digits) / 10**digits
    return f"slope {slope:.{digits}f} ± {margin:.{digits}f}".replace("-", "−")


def _draw_expected(ax: Axes, chart: Chart, logs: Sequence[tuple[Any, Any]]) -> None:
    """A guide for each expected slope, just below the points."""
    fitted = [series for series, (x, _) in zip(chart.series, logs, strict=True) if len(x) > 1]
    slopes = {expected_exponent(chart.quantity, chart.axis, one.at["scheme"], chart.metric) for one in fitted}
    x, y = np.hstack(logs)
    for index, slope in enumerate(sorted(slopes)):
        ends = x.min() + np.ptp(x) * np.array([0.2, 0.8])
        guide = np.exp(np.min(y - slope * x) - 0.08 * np.ptp(y) + slope * ends)
        label = f"expected: {slope:g}".replace("-", "−")
        ax.plot(np.exp(ends), guide, linestyle=_DASHES[index % len(_DASHES)], label=label, **GUIDE)


def _power_law(chart: Chart, ax: Axes | None) -> Axes:
    """Series of one scheme in one store share a slope, which the legend then gives once."""
    ax, logs, texts = axes(ax), [_fitted_logs(chart, series) for series in chart.series], set()
    shared = len({(id(series.selection), series.at["scheme"]) for series in chart.series}) == 1
    for series, (x, y) in zip(chart.series, logs, strict=True):
        fit = series.selection.exponent(chart.quantity, chart.axis, series.at["scheme"], chart.metric)
        if len(x) > 1:
            line = np.mean(y - fit[0] * x) + fit[0] * x[[0, -1]]
            ax.plot(np.exp(x[[0, -1]]), np.exp(line), color=series.style["color"], linewidth=0.9)
            texts.add(text := _slope_text(*fit))
            series = series if shared else series._replace(label=f"{series.label}: {text}")
        draw_points(ax, series, chart.quantity, np.array(series.selection.values(chart.axis)))
    for text in texts if shared else ():
        key(ax, text, linewidth=0.9)
    _draw_expected(ax, chart, logs)
    mark_gaps(ax, chart)
    grid_axis(ax, chart.axis, chart.grid)
    return finish(ax, chart, chart.label)


def against_h(
    source: Source, quantity: str | None = None, *, metric: str = "P", ax: Axes | None = None, **ranges: Any
) -> Axes:
    """The bias, or another quantity that has exponents, against the step."""
    return _power_law(fitted_chart(one_metric(source, metric, **ranges), quantity, "h"), ax)


def against_d(
    source: Source, quantity: str | None = None, *, metric: str = "P", ax: Axes | None = None, **ranges: Any
) -> Axes:
    """The bias, or another quantity that has exponents, against the dimension."""
    return _power_law(fitted_chart(one_metric(source, metric, **ranges), quantity, "d"), ax)


def steps_to_epsilon(
    source: Source, quantity: str | None = None, *, metric: str = "P", ax: Axes | None = None, **ranges: Any
) -> Axes:
    """The fewest gradient evaluations that reach ε, against ε. The expected slope omits log(W₀/ε)."""
    selection = one_metric(source, metric, **ranges)
    selection.require_kind("steps to ε", "convergence")
    return _power_law(fitted_chart(selection, quantity, "epsilon"), ax)


def collapse(
    source: Source, quantity: str | None = None, *, metric: str = "P", ax: Axes | None = None, **ranges: Any
) -> Axes:
    """One scheme's quantity over its expected power of d. If that power is right, the series coincide."""
    selection = one_scheme(one_metric(source, metric, **ranges))
    chart, ax = fitted_chart(selection, quantity, selection.kind.axes[1]), axes(ax)
    power = expected_exponent(chart.quantity, "d", selection.values("scheme")[0], chart.metric)
    logs = []
    for index, series in enumerate(chart.series):
        # Earlier series are drawn larger, so that a good collapse hides none.
        size, divisor = 8 - 5 * index / max(len(chart.series) - 1, 1), series.at["d"] ** power
        draw_points(ax, series, chart.quantity, np.array(chart.grid), divisor, markersize=size)
        x, y = _fitted_logs(chart, series)
        logs.append((x, y - np.log(divisor)))
    _draw_expected(ax, chart, logs)
    mark_gaps(ax, chart)
    grid_axis(ax, chart.axis, chart.grid)
    return finish(ax, chart, chart.label + (r" / $\sqrt{d}$" if power == 0.5 else f" / $d^{{{power:g}}}$"))


def cost(
    source: Source, quantity: str | None = None, *, metric: str = "P", ax: Axes | None = None, **ranges: Any
) -> Axes:
    """The bias against the gradient evaluations in a unit of simulated time. Lower is better."""
    selection = one_metric(source, metric, **ranges)
    selection.require_kind("the bias against cost", "bias")
    chart, ax = fitted_chart(selection, quantity, "h"), axes(ax)
    for series in chart.series:
        x = series.of(series.selection.results.gradients_per_time)
        draw_points(ax, series, chart.quantity, x, linestyle="-", linewidth=0.9)
    mark_gaps(ax, chart, on_edge=False)
    grid_axis(ax, "gradients", np.unique(selection.results.gradients_per_time).tolist())
    return finish(ax, chart, chart.label)


def compare(
    sources: Mapping[str, Source] | Iterable[Source],
    against: str = "d",
    quantity: str | None = None,
    *,
    metric: str = "P",
    ax: Axes | None = None,
    **ranges: Any,
) -> Axes:
    """A series for each store and scheme, at a value of the other axis that all the stores have."""
    stores = {
        name: one_metric(part.tree, metric, **ranges) for name, part in named_selections(sources).items()
    }
    first = next(iter(stores.values()))
    quantity, other = checked_quantity(quantity, first.kind.shown), across(first, against)
    value = best_resolved(list(stores.values()), quantity, other)
    schemes = {scheme for selection in stores.values() for scheme in selection.values("scheme")}
    series: list[Series] = []
    for name, selection in stores.items():
        # Matplotlib reads dollars as mathematics, and hides a label that starts with an underscore.
        text, row = " " * name.startswith("_") + name.replace("$", r"\$"), selection.narrow(**{other: value})
        for scheme in selection.values("scheme"):
            label = f"{text}, {scheme.upper()}" if len(schemes) > 1 else text
            at = {"scheme": scheme, "metric": row.values("metric")[0], other: value}
            series.append(Series(label, style(len(series)), row, at))
    title = setting(other, value) if len(schemes) > 1 else f"{schemes.pop().upper()}, {setting(other, value)}"
    return _power_law(Chart(quantity, against, series, title), ax)
