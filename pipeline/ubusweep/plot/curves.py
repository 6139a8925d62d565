"""What happens along a run."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from ubusweep.analysis.selection import Source
from ubusweep.analysis.trajectories import draws, pick_coordinates
from ubusweep.plot.marks import GUIDE, axes, finish, key, legend_below
from ubusweep.plot.series import COLOURS, Chart, checked_quantity, one_metric, one_scheme, setting
from ubusweep.schemes import parse_scheme
from ubusweep.theory.checks import require_count


def distance(
    source: Source, quantity: str | None = None, *, metric: str = "P", ax: Axes | None = None, **ranges: Any
) -> Axes:
    """The distance to the target against gradient evaluations, for each h of one scheme at the largest d.

    "distance" is the coupling's upper estimate, which levels off at the strong error. Gaussians also have
    "distance_exact".
    """
    selection = one_scheme(one_metric(source, metric, **ranges))
    selection.require_kind("the distance along a run", "convergence")
    choices = ("distance", "distance_exact") if selection.study["run"]["refine"] else ("distance_exact",)
    quantity = checked_quantity(quantity, choices)
    selection = selection.narrow(d=selection.values("d")[-1])
    scheme, d, results = *selection.values("scheme"), *selection.values("d"), selection.results
    chart, ax = Chart.over(selection, quantity, "draw", "h", f"{scheme.upper()}, {setting('d', d)}"), axes(ax)
    parts = (
        results.steps * parse_scheme(scheme).gradients_per_step,
        results[quantity],
        *selection.interval(quantity),
    )
    for series in chart.series:
        x, y, low, high = (series.of(part)[1:] for part in parts)  # the start has no place on a log axis
        if np.isfinite(y).any():
            ax.plot(x, y, color=series.style["color"], linewidth=0.9, label=series.label)
            ax.fill_between(x, low, high, where=low > 0, color=series.style["color"], alpha=0.25, linewidth=0)
    for epsilon in selection.values("epsilon"):
        ax.axhline(epsilon, linestyle=":", **GUIDE)
    key(ax, r"each $\varepsilon$", linestyle=":", **GUIDE)
    ax.set(xscale="log", xlabel="gradient evaluations")
    what = "exact" if quantity == "distance_exact" else "upper estimate of"
    return finish(ax, chart, f"{what} $W_{chart.metric}$ to the target")


def traces(
    source: Source | xr.Dataset,
    variable: str = "x",
    *,
    coord: int = 0,
    chains: int = 4,
    ax: Axes | None = None,
    **point: Any,
) -> Axes:
    """One coordinate of the first chains against time, from a store's `draws` at a point or from `sample`."""
    require_count(chains=chains)
    variable = checked_quantity(variable, ("x", "v"))
    states = source if isinstance(source, xr.Dataset) else draws(source, **point)
    shown, ax = pick_coordinates(states[[variable]].isel(chain=slice(chains)), coord), axes(ax)
    for chain, values in enumerate(shown[variable].values[..., 0]):
        colour, dashes = COLOURS[chain % len(COLOURS)], ("-", "--", ":", "-.")[chain % 4]
        ax.plot(shown.time, values, dashes, color=colour, linewidth=0.9, label=f"chain {chain}")
    title = f"{states.scheme.upper()}, {setting('d', states.sizes['coord'])}, {setting('h', states.h)}"
    ax.set(xlabel="time", ylabel=f"${variable}_{{{coord}}}$", title=title)
    legend_below(ax)
    return ax
