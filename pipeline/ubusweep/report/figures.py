"""Which figures a report holds, and their files at the width of a journal's column."""

from collections.abc import Callable, Iterator
from functools import partial
from io import BytesIO
from typing import Any, NamedTuple

from matplotlib import style
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from ubusweep import plot
from ubusweep.analysis.selection import Selection
from ubusweep.quantities import QUANTITIES, STRONG_ERROR, SYMBOLS
from ubusweep.schemes import parse_scheme

_WIDTH, _HEIGHT, _DPI = 3.4, 2.7, 300  # inches, without the legend
_STYLE = {
    "font.size": 8,
    "axes.titlesize": 8,
    "legend.fontsize": 7,
    "lines.markersize": 4,
    "pdf.fonttype": 42,  # journals refuse Type 3 fonts
}
_AGAINST = {"d": plot.against_d, "h": plot.against_h, "epsilon": plot.steps_to_epsilon}


class Planned(NamedTuple):
    name: str
    caption: str
    draw: Callable[..., Any]


def _of_one_scheme(part: Selection, quantity: str) -> Iterator[Planned]:
    about, axis = QUANTITIES[quantity], part.kind.axes[1]
    for along in part.kind.axes[::-1]:
        if along == axis or len(part.values(along)) > 1:
            caption = f"The {about.words} against {SYMBOLS[along]}. The lines share the fitted slope."
            yield Planned(f"against-{along}", caption, _AGAINST[along])
    if len(part.values("d")) > 1 and part.fitted(quantity).any():
        caption = (
            f"The {about.words} over its expected power of d. If that power is right, the series coincide."
        )
        yield Planned("collapse", caption, plot.collapse)
    if quantity == "w2" or any(name and part.results[name].count() for name in (about.exact, about.theorem)):
        caption = f"The measured {about.words} beside what else is known of it."
        yield Planned("bounds", caption + f" {STRONG_ERROR}" * (quantity == "w2"), plot.bounds)


def _of_all_schemes(part: Selection, quantity: str) -> Iterator[Planned]:
    about, axis = QUANTITIES[quantity], part.kind.axes[1]
    if len(part.values("scheme")) > 1:
        caption = f"Each scheme's {about.words}, with the slope fitted at this d alone."
        yield Planned("schemes", caption, _AGAINST[axis])
        if quantity == "w2":
            yield Planned("cost", "The bias at equal cost. The lowest scheme is the best.", plot.cost)
    if part.kind_name == "convergence":
        return  # its local slopes show the grid's h, and its costs are upper estimates
    for along in part.kind.axes[::-1]:
        if part.groups["slopes"][f"slope_{along}"].sel(quantity=quantity).count():
            caption = (
                f"Local slopes of the {about.words} in {SYMBOLS[along]}, with their sampling error alone."
            )
            yield Planned(f"slopes-{along}", caption, partial(plot.local_slopes, against=along))
    if (part.fitted(quantity) & (part.results[about.exact] > 0)).any():
        yield Planned("accuracy", f"The measured {about.words} over the exact one.", plot.accuracy)


def _extras(part: Selection) -> Iterator[Planned]:
    """Figures of other quantities than those that are judged."""
    if part.kind_name == "convergence":
        caption = "The distance to the target along a run, at each h."
        yield Planned("distance", caption, plot.distance)
        caption = "N, the fewest gradient evaluations that reach ε. The expected slope omits log(W₀/ε)."
        yield Planned("gradients", caption, plot.steps_to_epsilon)
    elif "ratio" in part.results and (part.results.ratio * part.results.ratio_theorem > 0).any():
        caption = "The ratio in the paper's inequality (10), beside its bound C₀h."
        yield Planned("ratio", caption, partial(plot.bounds, quantity="ratio"))


def plan_figures(selection: Selection, metric: str) -> Iterator[Planned]:
    """Each `draw` takes only the axes."""
    whole, schemes = selection.narrow(metric=metric), selection.values("scheme")
    scopes: list[tuple[str | None, Callable[..., Iterator[Planned]]]] = [
        (name, _of_one_scheme) for name in schemes
    ]
    scopes.insert(0 if len(schemes) > 1 else 1, (None, _of_all_schemes))
    for scheme, figures in scopes:
        part = whole.narrow(scheme=scheme)
        planned = [
            Planned(f"{quantity}-{name}", caption, partial(draw, quantity=quantity))
            for quantity in selection.kind.judged
            for name, caption, draw in figures(part, quantity)
        ]
        prefix = parse_scheme(scheme).name if scheme else "all"  # a store's text must not choose a path
        for name, caption, draw in planned + list(_extras(part) if scheme else ()):
            yield Planned(
                f"{prefix}-{metric}-{name}",
                caption,
                partial(draw, selection.tree, metric=metric, scheme=scheme),
            )


def render(planned: Planned) -> dict[str, bytes]:
    """The figure in each format, whatever style the caller has set."""
    with style.context(["default", _STYLE]):
        figure = Figure((_WIDTH, _HEIGHT), dpi=_DPI, layout="constrained")
        FigureCanvasAgg(figure)
        if legend := planned.draw(ax=figure.subplots()).get_legend():
            figure.set_figheight(_HEIGHT + legend.get_window_extent().height / _DPI)
        files = {}
        for ending, metadata in (("png", None), ("pdf", {"CreationDate": None})):
            figure.savefig(buffer := BytesIO(), format=ending, metadata=metadata)
            figure.set_layout_engine("none")  # both formats get one layout
            files[ending] = buffer.getvalue()
    return files
