"""From a curve of distance against steps for each h, the fewest gradient evaluations that reach ε.

The count falls as h grows, until the bias nears ε and it rises steeply. So the least count on the grid is the
minimum, up to the grid's spacing, only if the h on each side of it is known to cost more.
"""

from typing import NamedTuple

import numpy as np
import xarray as xr

from ubusweep.metrics import Array
from ubusweep.schemes import parse_scheme

_LATEST_CROSSING = 0.9  # as a share of the run: a curve that ends just below ε may be there by chance
_MEANINGS = {
    "gradients{}": "the fewest gradient evaluations that reach ε; NaN unless the grid's h bracket them",
    "gradients{}_upper": "the fewest that any h of the grid needed, whether or not that is the minimum",
    "gradients{}_lo": "about the least that an h between best_h and the next could need",
    "gradients{}_per_log": "the fewest gradient evaluations over log(W₀/ε)",
    "gradients{}_note": "why the fewest gradient evaluations are not known",
    "best_h{}": "the h of the grid that needed the fewest",
}


class Curves(NamedTuple):
    """`distance` is over (scheme, metric, d, h, draw), and the others lack the draw."""

    distance: xr.DataArray
    known: xr.DataArray
    """Whether the curve can be trusted."""
    hopeless: xr.DataArray
    """Whether the chain is known never to settle within ε. It may also vary along `epsilon`."""


def steps_to_reach(distance: Array, steps: Array, epsilon: float) -> Array:
    """The first step after which each curve, along the last axis, stays within ε. Infinite if it does not.

    Between two draws the decay is taken to be exponential. A curve may be padded with NaN.
    """
    last = np.where(distance > epsilon, np.arange(distance.shape[-1]), -1).max(axis=-1, keepdims=True)
    around = np.clip(last + np.arange(2), 0, distance.shape[-1] - 1)
    before, after = np.moveaxis(np.take_along_axis(np.broadcast_to(steps, distance.shape), around, -1), -1, 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        above, below = np.moveaxis(np.log(np.take_along_axis(distance, around, -1) / epsilon), -1, 0)
        crossing = before + np.maximum(1, np.ceil((after - before) * above / (above - below)))
    return np.where(below <= 0, np.where(last[..., 0] < 0, 0, crossing), np.inf)


def _counts(results: xr.Dataset, curves: Curves) -> xr.DataArray:
    """The steps that each h needs for each ε."""
    counts = xr.concat(
        [
            xr.apply_ufunc(
                steps_to_reach, curves.distance, results.steps, epsilon, input_core_dims=[["draw"]] * 2 + [[]]
            )
            for epsilon in results.epsilon.values
        ],
        results.epsilon,
    )
    return counts.where(curves.known & ~curves.hopeless, np.inf).transpose(..., "epsilon")


def _gradients_per_step(results: xr.Dataset) -> xr.DataArray:
    counts = [parse_scheme(name).gradients_per_step for name in results.scheme.values]
    return xr.DataArray(counts, {"scheme": results.scheme})


def least_on_grid(results: xr.Dataset, curves: Curves) -> xr.DataArray:
    """The fewest gradients over the grid's h, and infinite where none reaches ε."""
    return _counts(results, curves).min("h") * _gradients_per_step(results)


def log_factor(results: xr.Dataset, distance: xr.DataArray) -> xr.DataArray:
    """log(W₀/ε), where that is positive."""
    start = distance.isel(draw=0).mean("h")
    return xr.apply_ufunc(np.log, (start / results.epsilon).where(start > results.epsilon))


def fewest_gradients(results: xr.Dataset, curves: Curves, suffix: str) -> dict[str, xr.DataArray]:
    """The variables of `_MEANINGS`, over (scheme, metric, d, epsilon)."""
    counts, length, last = _counts(results, curves), results.steps.max("draw"), results.sizes["h"] - 1
    least = counts.min("h")
    best = xr.DataArray(np.arange(last + 1), dims="h").where(counts == least, 0).max("h")  # of ties, the last

    def near_best(values: xr.DataArray, offset: int = 0) -> xr.DataArray:
        return values.broadcast_like(counts).drop_vars("h").isel(h=(best + offset).clip(0, last))

    # An h that has not reached ε yet is out of the race once it has taken as many steps as the best.
    beaten = curves.hopeless | (counts < np.inf) | (length >= least)
    settled = curves.hopeless | curves.known
    doubts = {
        "the start is already within ε": least == 0,
        "no h has a resolved curve": ~settled.any("h"),
        "no h reaches ε: lengthen time or add a smaller h": least == np.inf,
        "the best h is the grid's largest: add a larger h": best == last,
        "the best h is the grid's smallest: add a smaller h": best == 0,
        "an h next to the best is missing or unresolved": ~(near_best(settled, -1) & near_best(settled, 1)),
        "the run ends too soon to rule out a better h: lengthen time": ~near_best(beaten, 1)
        | (least > _LATEST_CROSSING * near_best(length)),
    }
    conditions = [doubt.broadcast_like(least).transpose(*least.dims).values for doubt in doubts.values()]
    note = least.copy(data=np.select(conditions, list(doubts), ""))

    upper = (least * _gradients_per_step(results)).where(least < np.inf)
    fewest, best_h = upper.where(note == ""), near_best(results.h).where(upper > 0)
    lower = fewest * best_h / near_best(results.h, 1)
    values = fewest, upper, lower, fewest / log_factor(results, curves.distance), note, best_h
    return {
        name.format(suffix): value.transpose(*least.dims).drop_attrs().assign_attrs(long_name=meaning)
        for (name, meaning), value in zip(_MEANINGS.items(), values, strict=True)
    }
