"""Whether measured exponents agree with the expected ones.

An expected exponent is a limit, and a fit over a whole grid can be precise enough to miss it through the
bend at large h alone. So the slope at the end of the grid nearest that limit is held against a tolerance.
"""

import math
from functools import cache
from itertools import product
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from ubusweep.analysis.selection import Selection, Source
from ubusweep.quantities import expected_exponent

TOLERANCES = {"d": 0.05, "h": 0.1, "epsilon": 0.1}
Verdict = Literal["agrees", "better", "worse", "inconclusive", "undetermined"]


class Agreement(NamedTuple):
    """`exponent` is fitted over the whole grid and `slope` from `first` to `last`, with 95% intervals."""

    scheme: str
    metric: str
    quantity: str
    axis: str
    exponent: float
    exponent_lo: float
    exponent_hi: float
    slope: float
    slope_lo: float
    slope_hi: float
    first: float
    last: float
    expected: float
    tolerance: float
    verdict: Verdict
    note: str


def judge(whole: tuple[float, ...], end: tuple[float, ...], expected: float, axis: str) -> Verdict:
    """From the intervals (low, high) over the whole grid and at its end. Only the end can disagree."""
    least, most = expected - TOLERANCES[axis], expected + TOLERANCES[axis]
    if math.isnan(whole[0]):
        return "undetermined"
    if end[0] > most or end[1] < least:
        return "better" if (end[0] > most) != (axis == "d") else "worse"
    return "agrees" if any(least <= low and high <= most for low, high in (end, whole)) else "inconclusive"


def _end_of_grid(selection: Selection, quantity: str, axis: str, scheme: str, metric: str) -> tuple[Any, ...]:
    """The two values nearest the limit that give a slope."""
    values = selection.values(axis)
    if selection.kind_name == "convergence":  # the best h moves in jumps, and local slopes with it
        return tuple(values)
    used = selection.fitted(quantity).sel(scheme=scheme, metric=metric).transpose(..., axis).values
    inward = -1 if axis == "d" else 1
    pairs = [np.flatnonzero(row[::inward])[:2].tolist() for row in used if row.sum() > 1]
    nearest = min(pairs, key=lambda pair: pair[::-1], default=range(len(values)))
    return tuple(sorted(values[::inward][index] for index in nearest))


def agreements(selection: Selection) -> list[Agreement]:
    @cache
    def part(axis: str, values: tuple[Any, ...]) -> Selection:
        return (
            selection if list(values) == selection.values(axis) else selection.narrow(**{axis: list(values)})
        )

    found, kind = [], selection.kind
    cases = product(selection.values("metric"), selection.values("scheme"), kind.judged, kind.axes)
    for metric, scheme, quantity, axis in cases:
        case = quantity, axis, scheme, metric
        values, expected = _end_of_grid(selection, *case), expected_exponent(*case)
        whole, end = selection.exponent(*case), part(axis, values).exponent(*case)
        note = selection.groups["fits"][f"note_{axis}"].sel(quantity=quantity, scheme=scheme, metric=metric)
        first, last = (values[0], values[-1]) if math.isfinite(end[0]) else (math.nan, math.nan)
        verdict = judge(whole[1:], end[1:], expected, axis)
        judgement = expected, TOLERANCES[axis], verdict, note.item()
        found.append(Agreement._make((scheme, metric, quantity, axis, *whole, *end, first, last, *judgement)))
    return found


def agreement(source: Source, **ranges: Any) -> pd.DataFrame:
    """Each exponent beside the one that theory leads to expect, with a verdict.

    `slope` is taken between the two smallest h or the two largest d that are resolved, and over the whole
    grid in a convergence study. If its interval lies outside expected ± tolerance, the verdict is "better"
    or "worse". Otherwise it is "agrees" if that interval or the exponent's lies inside, and "inconclusive"
    if neither does. With no exponent it is "undetermined", and `note` says why.
    """
    return pd.DataFrame(agreements(Selection.of(source, **ranges)))
