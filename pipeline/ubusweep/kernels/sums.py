"""Sums over a buffer of draws, (v or x, level, draw, lane), whose `shape` is (draws, seeds, chains, width).

Each lane is summed on its own first, so a seed's result does not depend on the seeds beside it.
"""

from typing import Any

import numpy as np

from ubusweep.kernels.compiling import inline, kernel
from ubusweep.kernels.lanes import clip, fma, row


@inline
def _add_products(v: Any, x: Any, products: Any) -> None:
    vv, vx, xx = row(products, 0), row(products, 1), row(products, 2)
    for lane in range(products.shape[1]):
        vv[lane] = fma(v[lane], v[lane], vv[lane])
        vx[lane] = fma(v[lane], x[lane], vx[lane])
        xx[lane] = fma(x[lane], x[lane], xx[lane])


@kernel
def add_second_moments(draws: Any, shape: Any, groups: Any, totals: Any) -> None:
    """Add v², vx and x² to `totals`, (seed, level, group, 3), by each coordinate's group."""
    count, seeds, chains, width = shape
    products = np.empty((3, seeds * chains * width))
    for level in range(draws.shape[1]):
        products[:] = 0
        for draw in range(count):
            _add_products(row(draws[0, level], draw), row(draws[1, level], draw), products)
        for chain in range(seeds * chains):
            pooled = totals[chain // chains, level]
            for part in range(3):
                for coordinate in range(width):
                    pooled[groups[coordinate], part] += products[part, chain * width + coordinate]


@kernel
def gap_moments(draws: Any, shape: Any, one: int, other: int, first: int) -> Any:
    """v², vx and x² of the difference between two levels, summed over draws from `first`: (3, lane)."""
    count, seeds, chains, width = shape
    products = np.zeros((3, seeds * chains * width))
    vv, vx, xx = row(products, 0), row(products, 1), row(products, 2)
    for draw in range(first, first + count):
        v1, x1 = row(draws[0, one], draw), row(draws[1, one], draw)
        v2, x2 = row(draws[0, other], draw), row(draws[1, other], draw)
        for lane in range(products.shape[1]):
            v, x = v1[lane] - v2[lane], x1[lane] - x2[lane]
            vv[lane], vx[lane], xx[lane] = fma(v, v, vv[lane]), fma(v, x, vx[lane]), fma(x, x, xx[lane])
    return products


@kernel
def position_moments(draws: Any, shape: Any, level: int, centre: Any) -> Any:
    """x and x² of one level, measured from a centre for each lane and summed over draws: (2, lane)."""
    moments = np.zeros((2, len(centre)))
    first, second = row(moments, 0), row(moments, 1)
    for draw in range(shape[0]):
        positions = row(draws[1, level], draw)
        for lane in range(len(centre)):
            x = positions[lane] - centre[lane]
            first[lane], second[lane] = first[lane] + x, fma(x, x, second[lane])
    return moments


@inline
def _locate(value: float, origin: float, scale: float, nodes: int) -> tuple[Any, float]:
    place = clip((value - origin) * scale, 0.0, nodes - 1.001)
    place = place if place == place else 0.0  # NaN must not become an index
    return np.int32(place), place - np.int32(place)


@kernel
def deposit(draws: Any, shape: Any, origins: Any, scales: Any, weights: Any) -> None:
    """Share each (v, x) among its four nearest nodes of `weights`, (seed, level, x node, v node).

    The sum of a function's node values by these weights is the sum of its bilinear interpolant over the
    draws. Draws beyond the grid fall on its edge.
    """
    count, seeds, chains, width = shape
    lanes, rows, columns = chains * width, weights.shape[2], weights.shape[3]
    corners, shares = np.empty(lanes, np.uint32), np.empty((2, lanes))
    along, across = row(shares, 0), row(shares, 1)
    (v_origin, x_origin), (v_scale, x_scale) = origins, scales
    for seed in range(seeds):
        for level in range(draws.shape[1]):
            near, far = row(weights[seed, level], 0), row(weights[seed, level], 1)
            for draw in range(count):
                v, x = row(draws[0, level], draw), row(draws[1, level], draw)
                for lane in range(lanes):
                    column, along[lane] = _locate(v[seed * lanes + lane], v_origin, v_scale, columns)
                    line, across[lane] = _locate(x[seed * lanes + lane], x_origin, x_scale, rows)
                    corners[lane] = line * columns + column
                for lane in range(lanes):
                    at, right, up = np.intp(corners[lane]), along[lane], across[lane]
                    near[at] += (1 - right) * (1 - up)
                    near[at + 1] += right * (1 - up)
                    far[at] += (1 - right) * up
                    far[at + 1] += right * up
