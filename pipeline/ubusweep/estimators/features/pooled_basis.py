"""Functions of one coordinate's (v, x) for a product target: cosines in x times Hermite polynomials in v.

The cosines are taken in an angle that turns fastest where the density is high and where the potential
bends. None lives in the tails alone, so few samples suffice to estimate their inner products.
"""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial.hermite_e import hermevander

from ubusweep.metrics import Array
from ubusweep.targets import Product

_COUNTS, _CORE_COUNTS = (14, 10, 10, 8, 7), (8, 6, 6, 4, 0)  # functions of x, for each degree in v
DEGREES = np.repeat(np.arange(len(_COUNTS)), _COUNTS)
CORE = np.concatenate([np.arange(count) < core for count, core in zip(_COUNTS, _CORE_COUNTS, strict=True)])
_REACH = 8.0  # standard deviations, or the same fall in density
_SPACING = 0.2  # of the shortest length on which the target changes
_MAX_NODES = 4096


class Grid(NamedTuple):
    """The basis at the nodes. Feature k is `values[:, k]` times Hermite polynomial `DEGREES[k]` of v/√c."""

    u: Array
    x: Array
    hermite: Array
    values: Array
    slopes: Array
    density: Array
    """The target's weight at each x."""


def _x_nodes(line: Product) -> Array:
    from scipy.optimize import brentq

    mode, reach = line.mode[0], 1.01 * _REACH / math.sqrt(line.m)

    def fall(x: Any) -> Any:
        return line.terms(x) - line.terms(mode) - _REACH**2 / 2

    low, high = brentq(fall, mode - reach, mode), brentq(fall, mode, mode + reach)
    nodes = (high - low) * max(line.sharpness, math.sqrt(line.L)) / _SPACING
    return np.linspace(low, high, min(_MAX_NODES, math.ceil(nodes)))


def pooled_grid(target: Product) -> Grid:
    return _grid(target.m, target.L, target.sharpness, target.shift)


@lru_cache(maxsize=4)
def _grid(m: float, L: float, sharpness: float, shift: float) -> Grid:
    from scipy.interpolate import CubicSpline

    line = Product(d=1, m=m, L=L, sharpness=sharpness, shift=shift)
    u, x = np.linspace(-_REACH, _REACH, round(2 * _REACH / _SPACING) + 1), _x_nodes(line)
    density = np.exp(line.terms(x).min() - line.terms(x))
    density /= density.sum()

    def integral(y: Array) -> Array:
        return np.asarray(CubicSpline(x, y).antiderivative()(x))

    bend = min(sharpness, _SPACING / (x[1] - x[0]))  # no finer than the grid can follow
    distance = 0.35 * bend * (x - shift)
    rate = density**0.25 * (1 + 5 * bend / math.sqrt(m) * np.exp(-np.logaddexp(distance, -distance)))
    rate *= np.pi / integral(rate)[-1]
    waves = np.arange(1, _COUNTS[0] - 1)
    angles, one = np.outer(integral(rate), waves), np.ones_like(x)
    value = np.column_stack([one, x - density @ x, np.cos(angles)])
    slope = np.column_stack([0 * one, one, -waves * rate[:, None] * np.sin(angles)])
    primitive = integral(value)  # features of x alone matter through their slopes
    values = np.hstack([primitive - density @ primitive, *(value[:, :count] for count in _COUNTS[1:])])
    slopes = np.hstack([value, *(slope[:, :count] for count in _COUNTS[1:])])
    hermite = hermevander(u, len(_COUNTS) - 1) / np.sqrt([math.factorial(j) for j in range(len(_COUNTS))])
    return Grid(u, x, hermite, values, slopes, density)
