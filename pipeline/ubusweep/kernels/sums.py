"""Sums over a buffer of draws, (v or x, level, draw, lane), whose `shape` is (draws, seeds, chains, width).

Each lane is summed on its own first, so a seed's result does not depend on the seeds beside it.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from ubusweep.kernels.compiling import inline, kernel
from ubusweep.kernels.lanes import clip, fma, row

_POINTS = 128  # deposited together, from as many draws as that takes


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
            for coordinate in range(width):
                for part in range(3):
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


@intrinsic
def _add_pair(typer: Any, nodes: Any, at: Any, right: Any, weight: Any) -> Any:
    """Add weight·(1 - right, right) to nodes `at` and `at + 1`, with one store where Numba would use two."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pair = ir.VectorType(ir.DoubleType(), 2)
        rights, weights = (
            builder.insert_element(builder.insert_element(pair(None), value, at_0), value, at_1)
            for value in arguments[2:]
        )
        shares = builder.fadd(builder.fmul(rights, pair([-1.0, 1.0])), pair([1.0, 0.0]))
        address = builder.bitcast(builder.gep(arguments[0], [arguments[1]]), pair.as_pointer())
        total = builder.fadd(builder.load(address, align=8), builder.fmul(shares, weights))
        builder.store(total, address, align=8)

    at_0, at_1 = map(ir.IntType(32), range(2))
    return types.void(nodes, types.intp, types.float64, types.float64), emit


@inline
def _deposit_points(points: Any, count: int, corners: Any, origins: Any, scales: Any, grid: Any) -> None:
    """Two loops, since only the first can be vector code. It overwrites `points`, (v or x, point)."""
    v, x, near, far = row(points, 0), row(points, 1), row(grid, 0), row(grid, 1)
    rows, columns = grid.shape
    for point in range(count):
        column, v[point] = _locate(v[point], origins[0], scales[0], columns)
        line, x[point] = _locate(x[point], origins[1], scales[1], rows)
        corners[point] = line * columns + column
    for point in range(count):
        at, right, up = np.intp(corners[point]), v[point], x[point]
        _add_pair(near, at, right, 1 - up)
        _add_pair(far, at, right, up)


@kernel
def deposit(draws: Any, shape: Any, origins: Any, scales: Any, weights: Any) -> None:
    """Share each (v, x) among its four nearest nodes of `weights`, (seed, level, x node, v node).

    The sum of a function's node values by these weights is the sum of its bilinear interpolant over the
    draws. Draws beyond the grid fall on its edge.
    """
    count, seeds, chains, width = shape
    lanes, points, corners = chains * width, np.empty((2, 2 * _POINTS)), np.empty(2 * _POINTS, np.uint32)
    held_v, held_x = row(points, 0), row(points, 1)
    for seed in range(seeds):
        for level in range(draws.shape[1]):
            grid, all_v, all_x, held = weights[seed, level], draws[0, level], draws[1, level], 0
            for draw in range(count):
                v, x = row(all_v, draw), row(all_x, draw)
                for start in range(seed * lanes, (seed + 1) * lanes, _POINTS):
                    size = min(_POINTS, (seed + 1) * lanes - start)
                    for lane in range(size):
                        held_v[held + lane], held_x[held + lane] = v[start + lane], x[start + lane]
                    held += size
                    if held >= _POINTS:
                        _deposit_points(points, held, corners, origins, scales, grid)
                        held = 0
            _deposit_points(points, held, corners, origins, scales, grid)
