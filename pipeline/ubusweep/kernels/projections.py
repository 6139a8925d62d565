"""Gradients of potentials that see x only through its projections on the rows of a table.

Each is two matrix products with an activation between them. The table is taken a block at a time, so that
the second product finds the block and its projections in cache.
"""

from typing import Any, NamedTuple

import numpy as np

from ubusweep.kernels.activations import log_cosh_slopes, softmax_slopes, squared_error_slopes
from ubusweep.kernels.compiling import inline, kernel
from ubusweep.kernels.lanes import WIDTH, aligned_empty, row
from ubusweep.metrics import Array

LOG_COSH, SOFTMAX, SQUARED_ERROR = range(3)
_SMALL_PRODUCT = 10**6  # multiplications; up to here OpenBLAS uses its operands without copying them
_CACHED_PROJECTIONS = 2**15
_NARROWEST_BLOCK = 32
_COPIED_BLOCK = 256
_GROUP = 16  # chains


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
def _block_length(rows: int, inputs: int) -> int:
    length = min(_SMALL_PRODUCT // (rows * inputs), _CACHED_PROJECTIONS // rows)
    return length - length % WIDTH if length >= _NARROWEST_BLOCK else _COPIED_BLOCK


@inline
def _pull_back(field: Any, weights: Array, outputs: int, bounds: Any) -> Array:
    """slopes(weights·tableᵀ)·table, for weights of shape (chains·outputs, inputs)."""
    (rows, inputs), table = weights.shape, field.table
    length = min(_block_length(rows, inputs), len(table))
    space = aligned_empty(1, rows * length)
    total, part = aligned_empty(rows, inputs), aligned_empty(rows, inputs)
    for start in range(0, len(table), length):
        block = table[start : start + length]
        z = space[0, : rows * len(block)].reshape(rows, len(block))
        np.dot(weights, block.T, z)
        if field.loss == LOG_COSH:
            log_cosh_slopes(z)
        elif field.loss == SOFTMAX:
            softmax_slopes(z, outputs, bounds)
        else:
            squared_error_slopes(z, outputs, field.data[start:])
        np.dot(z, block, part if start else total)
        if start:
            sums, terms = row(total, 0), row(part, 0)
            for index in range(total.size):
                sums[index] += terms[index]
    return total


@inline
def _fill_group(field: Any, x: Any, g: Any, starts: Any) -> None:
    """For the chains at those offsets from the pointers x and g.

    Softmax ignores a common shift and sums to one, so its first class is spared the products.
    """
    inputs, spared = field.table.shape[1], int(field.loss == SOFTMAX)
    outputs, skipped, prior, scale = field.units - spared, spared * inputs, field.prior, field.scale
    # By columns, the only order for which OpenBLAS has a fast kernel for small products.
    weights, bounds = aligned_empty(inputs, len(starts) * outputs).T, np.empty(len(starts))
    for chain, start in enumerate(starts):
        square = 0.0
        for k in range(outputs):
            for j in range(inputs):
                weight = x[start + skipped + k * inputs + j]
                if spared:
                    weight -= x[start + j]
                    square += weight * weight
                weights[chain * outputs + k, j] = weight
        bounds[chain] = field.longest * np.sqrt(square)
    total = _pull_back(field, weights, outputs, bounds)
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
def fill_projected(field: Any, x: Array, g: Array, chains: int) -> None:
    """Write the gradients at x to g. Each row of both begins with that many chains' coordinates."""
    d = field.units * field.table.shape[1]
    starts = np.empty(len(x) * chains, np.intp)
    for level in range(len(x)):
        for chain in range(chains):
            starts[level * chains + chain] = level * x.shape[1] + chain * d
    # Groups keep the products small. Where they cannot, the table is best read only once.
    group = _GROUP if _GROUP * d * _NARROWEST_BLOCK <= _SMALL_PRODUCT else max(len(starts), 1)
    for first in range(0, len(starts), group):
        _fill_group(field, row(x, 0), row(g, 0), starts[first : first + group])
