"""Gradients of potentials that see x only through its projections on the rows of a table.

Each is two matrix products with an activation between them. The table is taken a block at a time, so that
the second product finds the block and its projections in cache.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import carray

from ubusweep.kernels.activations import log_cosh_slopes, softmax_slopes, squared_error_slopes
from ubusweep.kernels.blas import PLAIN, TRANSPOSED, gemm
from ubusweep.kernels.compiling import inline, kernel
from ubusweep.kernels.lanes import WIDTH, aligned_empty, row
from ubusweep.metrics import Array

LOG_COSH, SOFTMAX, SQUARED_ERROR = range(3)
_SMALL_PRODUCT = 10**6  # multiplications; up to here OpenBLAS uses its operands without copying them
_CACHED_PROJECTIONS = 2**15
_SHORTEST_BLOCK = 32
_NARROWEST_BLOCK = 64
_GROUP = 24  # chains; with more, blocks get too small


class Projected(NamedTuple):
    """prior·‖x‖²/2 + scale·Σᵢ loss(tableᵢ·x₁, ..., tableᵢ·xₖ), where x holds k `units` in turn.

    The table's length is a multiple of `WIDTH`, and `longest` bounds the norms of its rows. The `data` of a
    squared error are each row's wanted value, and those of softmax the sum of each class's rows, in turn.
    """

    loss: int
    table: Array
    prior: float
    scale: float = 1.0
    units: int = 1
    data: Array = np.empty(0)
    longest: float = np.inf


@inline
def _block_shape(rows: int, inputs: int) -> tuple[int, int]:
    """How much of the table goes into one product."""
    length = max(_SHORTEST_BLOCK, min(_SMALL_PRODUCT // (rows * inputs), _CACHED_PROJECTIONS // rows))
    length -= length % WIDTH
    width = _SMALL_PRODUCT // (rows * length)
    return length, inputs if width >= inputs else max(_NARROWEST_BLOCK, width - width % WIDTH)


@inline
def _pull_back(field: Any, dgemm: int, weights: Array, outputs: int, bounds: Any) -> Array:
    """slopes(weightsᵀ·tableᵀ)·table. In any other order, OpenBLAS's small products are slower."""
    (inputs, rows), table = weights.shape, row(field.table, 0)
    length, width = _block_shape(rows, inputs)
    space, total = aligned_empty(1, rows * min(length, len(field.table))), aligned_empty(rows, inputs)
    for start in range(0, len(field.table), length):
        count = min(length, len(field.table) - start)
        z, projections = carray(row(space, 0), (rows, count)), (row(space, 0), 0, count)
        for j in range(0, inputs, width):
            block, part = (table, start * inputs + j, inputs), (row(weights, 0), j * rows, rows)
            shape = count, rows, min(width, inputs - j)
            gemm(dgemm, (TRANSPOSED, TRANSPOSED), shape, block, part, j > 0, projections)
        if field.loss == LOG_COSH:
            log_cosh_slopes(z)
        elif field.loss == SOFTMAX:
            softmax_slopes(z, outputs, bounds)
        else:
            squared_error_slopes(z, outputs, row(field.data, start))
        for j in range(0, inputs, width):
            block, part = (table, start * inputs + j, inputs), (row(total, 0), j, inputs)
            shape = min(width, inputs - j), rows, count
            gemm(dgemm, (PLAIN, PLAIN), shape, block, projections, start > 0, part)
    return total


@inline
def _fill_group(field: Any, dgemm: int, x: Any, g: Any, starts: Any) -> None:
    """For the chains at those offsets from the pointers x and g.

    Softmax ignores a common shift and sums to one, so its first class is spared the products.
    """
    inputs, spared = field.table.shape[1], int(field.loss == SOFTMAX)
    outputs, skipped, prior, scale = field.units - spared, spared * inputs, field.prior, field.scale
    weights, bounds = aligned_empty(inputs, len(starts) * outputs), np.empty(len(starts))
    for chain, start in enumerate(starts):
        square = 0.0
        for k in range(outputs):
            for j in range(inputs):
                weight = x[start + skipped + k * inputs + j]
                if spared:
                    weight -= x[start + j]
                    square += weight * weight
                weights[j, chain * outputs + k] = weight
        bounds[chain] = field.longest * np.sqrt(square)
    total = _pull_back(field, dgemm, weights, outputs, bounds)
    for chain, start in enumerate(starts):
        pulled, rest = row(total, chain * outputs), start + skipped
        for j in range(skipped):
            g[start + j] = prior * x[start + j]
        for k in range(outputs * spared):
            for j in range(inputs):
                pulled[k * inputs + j] -= field.data[skipped + k * inputs + j]
                g[start + j] -= scale * pulled[k * inputs + j]
        for j in range(outputs * inputs):
            g[rest + j] = prior * x[rest + j] + scale * pulled[j]


@kernel
def fill_projected(field: Any, dgemm: int, x: Array, g: Array, chains: int) -> None:
    """Write the gradients at x to g. Each row of both begins with that many chains' coordinates."""
    d = field.units * field.table.shape[1]
    starts = np.empty(len(x) * chains, np.intp)
    for level in range(len(x)):
        for chain in range(chains):
            starts[level * chains + chain] = level * x.shape[1] + chain * d
    for first in range(0, len(starts), _GROUP):
        _fill_group(field, dgemm, row(x, 0), row(g, 0), starts[first : first + _GROUP])
