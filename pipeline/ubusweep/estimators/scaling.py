"""Power laws: the exponent along one axis of a grid, and local slopes."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from ubusweep.metrics import Array

# Points more precise than this count equally, so that the fit does not depend on where the noise is least.
_EQUAL_WEIGHT_BELOW = 0.02


class Measured(NamedTuple):
    """Arrays of one shape. Values that are NaN or not positive stay out of a fit."""

    value: Array
    se: Array
    seeds: Array
    systematic: Array


class Exponent(NamedTuple):
    """`lo` and `hi` allow for sampling, systematic error and lack of fit; `se` for sampling alone."""

    value: float
    lo: float
    hi: float
    se: float
    misfit: float
    """The scatter about the power law that sampling does not explain, in natural logarithms."""
    points: int
    note: str


def _usable(data: Measured) -> NDArray[np.bool_]:
    return np.asarray((data.value > 0) & np.isfinite(data.value) & np.isfinite(data.se))


def fit_exponent(name: str, axis: Array, data: Measured) -> Exponent:
    """The common slope of log value on log axis, the arrays' last dimension.

    Each row has a constant of its own, so that a bend along the other axis does not leak into this one.
    """
    used = _usable(data)
    used = used & (used.sum(axis=1, keepdims=True) > 1)
    if not used.any():
        cause = (
            f"the grid has one {name}" if len(axis) < 2 else f"no two resolved values differ in {name} alone"
        )
        return Exponent(math.nan, math.nan, math.nan, math.nan, math.nan, 0, cause)
    rows, columns = np.nonzero(used)
    rows = np.unique(rows, return_inverse=True)[1]
    variance, systematic = (data.se[used] / data.value[used]) ** 2, data.systematic[used] / data.value[used]
    weight = 1 / (variance + _EQUAL_WEIGHT_BELOW**2)
    share = weight / np.bincount(rows, weight)[rows]
    x, y = (z - np.bincount(rows, share * z)[rows] for z in (np.log(axis[columns]), np.log(data.value[used])))
    influence = weight * x / (weight @ x**2)
    slope = float(influence @ y)

    free = 1 - share - influence * x  # each point's part of the residual degrees of freedom
    spare = len(x) - int(rows.max()) - 2
    excess = float(weight @ ((y - slope * x) ** 2 - free * variance))
    misfit = max(0.0, excess / float(weight @ free)) if spare else 0.0
    parts = np.append(influence**2 * variance, misfit * (influence @ influence))
    freedoms = np.append(np.maximum(data.seeds[used] - 1, 1), max(spare, 1))
    margin = float(np.linalg.norm(influence * systematic))
    if parts.any():  # Satterthwaite's degrees of freedom
        margin += stdtrit(1 / np.sum((parts / parts.sum()) ** 2 / freedoms), 0.975) * math.sqrt(parts.sum())
    note = "" if spare else f"two values of {name} cannot show a lack of fit"
    se = math.sqrt(parts[:-1].sum())
    return Exponent(
        slope, slope - margin, slope + margin, se, math.sqrt(misfit) if spare else math.nan, len(x), note
    )


def local_slopes(axis: Array, data: Measured) -> tuple[Array, Array]:
    """The slope from each value to the one before it on the last dimension, and its standard error."""
    value = np.where(_usable(data), data.value, np.nan)
    run, relative = np.diff(np.log(axis), prepend=np.nan), data.se / value
    slope = np.diff(np.log(value), prepend=np.nan) / run
    return slope, np.hypot(relative, np.roll(relative, 1, axis=-1)) / run
