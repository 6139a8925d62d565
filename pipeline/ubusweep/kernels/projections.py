"""Gradients of potentials that see x only through its projections on the rows of a table.

Each is two matrix products with an activation between them. The table is taken a block at a time, so that
the second product finds the block and its projections in cache.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import carray

from ubusweep.kernels import thin
from ubusweep.kernels.activations import log_cosh_slopes, softmax_slopes, squared_error_slopes
from ubusweep.kernels.blas import PLAIN, TRANSPOSED, gemm
from ubusweep.kernels.compiling import inline, kernel
from ubusweep.kernels.lanes import WIDTH, aligned_empty, chain_starts, row
from ubusweep.kernels.moves import Moves, spread
from ubusweep.metrics import Array

LOG_COSH, SOFTMAX, SQUARED_ERROR = range(3)
_SMALL_PRODUCT = 10**6  # multiplications; up to here OpenBLAS uses its operands without copying them
_CACHED_PROJECTIONS = 2**15
_CACHED_BLOCK = 2**16
_SHORTEST_BLOCK = 32
_NARROWEST_BLOCK = 64
_GROUP = 24  # chains; with more, blocks get too small
_MOVED_GROUP = 8
_CACHED_ROWS = 256  # of projections; with more, a block of them leaves the L2 cache
_MOST_MOVES = 7  # that the features make from one chain


class Projected(NamedTuple):
    """prior·‖x‖²/2 + scale·Σᵢ loss(tableᵢ·x₁, ..., tableᵢ·xₖ), where x holds k `units` in turn.

    The table's length is a multiple of `WIDTH`, and `longest` bounds the norms of its rows. The `data` of a
    squared error are each row's wanted value, and those of softmax the sum of each class's rows, in turn.
    Where the table is also given in `blocks`, its products come from `thin` and not from BLAS.
    """

    loss: int
    table: Array
    prior: float
    scale: float = 1.0
    units: int = 1
    data: Array = np.empty(0)
    longest: float = np.inf
    blocks: Array = np.empty((0, 0, 0))


def scratch_bytes(units: int, d: int) -> int:
    """Of the projections, weights and sums that one product holds."""
    points = min(_MOVED_GROUP * _MOST_MOVES, max(_MOST_MOVES, _CACHED_ROWS // max(units - 1, 1)))
    return points * 16 * (units * thin.LENGTH + d)


@inline
def _block_shape(rows: int, inputs: int) -> tuple[int, int]:
    """How much of the table goes into one product."""
    length = max(_SHORTEST_BLOCK, min(_SMALL_PRODUCT // (rows * inputs), _CACHED_PROJECTIONS // rows))
    if rows < _GROUP:  # few rows cannot hide the wait for a block that has left the cache
        length = max(WIDTH, min(length, _CACHED_BLOCK // inputs))
    length -= length % WIDTH
    width = _SMALL_PRODUCT // (rows * length)
    return length, inputs if width >= inputs else max(_NARROWEST_BLOCK, width - width % WIDTH)


@inline
def _spared(field: Any) -> int:
    """Softmax ignores a common shift and sums to one, so its first class needs no products."""
    return int(field.loss == SOFTMAX)


@inline
def _group_size(field: Any, most: int, points: int) -> int:
    """How many chains go into one product, with that many points each."""
    return max(1, min(most, _CACHED_ROWS // (points * (field.units - _spared(field)))))


@inline
def _project(field: Any, dgemm: int, weights: Array, part: Any, z: Any) -> None:
    """On a `part` of the table: (first row, rows, inputs in one product)."""
    (inputs, given), (start, count, width) = weights.shape, part
    if len(field.blocks):
        thin.project(row(weights, 0), row(field.blocks, start // thin.LENGTH), (given, inputs, count), z)
        return
    for j in range(0, inputs, width):
        block, some = (row(field.table, start), j, inputs), (row(weights, j), 0, given)
        gemm(
            dgemm,
            (TRANSPOSED, TRANSPOSED),
            (count, given, min(width, inputs - j)),
            block,
            some,
            j > 0,
            (z, 0, count),
        )


@inline
def _pull(field: Any, dgemm: int, z: Any, part: Any, kept: bool, total: Array) -> None:
    (rows, inputs), (start, count, width) = total.shape, part
    if len(field.blocks):
        if not kept:
            total.fill(0.0)
        thin.pull(z, row(field.blocks, start // thin.LENGTH), (rows, inputs, count), row(total, 0))
        return
    for j in range(0, inputs, width):
        block, some = (row(field.table, start), j, inputs), (row(total, 0), j, inputs)
        gemm(dgemm, (PLAIN, PLAIN), (min(width, inputs - j), rows, count), block, (z, 0, count), kept, some)


@inline
def _pull_back(field: Any, dgemm: int, weights: Array, bounds: Any, moves: Any, backwards: bool) -> Array:
    """slopes(weightsᵀ·tableᵀ)·table. In any other order, OpenBLAS's small products are slower."""
    (inputs, given), outputs = weights.shape, field.units - _spared(field)
    rows, moved = len(bounds) * outputs, len(moves.along)
    length, width = (thin.LENGTH, inputs) if len(field.blocks) else _block_shape(max(given, rows), inputs)
    space = aligned_empty(2, max(given, rows) * min(length, len(field.table)))
    total, blocks = aligned_empty(rows, inputs), -(-len(field.table) // length)
    for done in range(blocks):
        start = length * (blocks - 1 - done if backwards else done)
        count = min(length, len(field.table) - start)
        z, sources = carray(row(space, 0), (rows, count)), row(space, 1 if moved else 0)
        _project(field, dgemm, weights, (start, count, width), sources)
        if moved:
            spread(sources, moves, z.size // moved, row(z, 0))
        if field.loss == LOG_COSH:
            log_cosh_slopes(z)
        elif field.loss == SOFTMAX:
            softmax_slopes(z, outputs, bounds)
        else:
            squared_error_slopes(z, outputs, row(field.data, start))
        _pull(field, dgemm, row(z, 0), (start, count, width), done > 0, total)
    return total


@inline
def _gather(field: Any, x: Any, starts: Any) -> Any:
    """The units of the vectors at those offsets as columns, and for softmax a bound on their projections."""
    inputs, spared = field.table.shape[1], _spared(field)
    outputs = field.units - spared
    units, bounds = len(starts) * outputs, np.empty(len(starts))
    weights = aligned_empty(units, inputs).T if len(field.blocks) else aligned_empty(inputs, units)
    for chain, start in enumerate(starts):
        if len(field.blocks) and not spared:  # the columns lie as x does, and a plain copy is vectorised
            copy, bounds[chain] = row(weights.T, chain * outputs), 0.0
            for j in range(outputs * inputs):
                copy[j] = x[start + j]
            continue
        square = 0.0
        for k in range(outputs):
            for j in range(inputs):
                weight = x[start + (spared + k) * inputs + j]
                if spared:
                    weight -= x[start + j]
                    square += weight * weight
                weights[j, chain * outputs + k] = weight
        bounds[chain] = field.longest * np.sqrt(square)
    return weights, bounds


@inline
def _scatter(field: Any, total: Array, x: Any, g: Any, starts: Any) -> None:
    """Add the prior's part at x, and the data's. x may be g."""
    inputs, spared, prior, scale = field.table.shape[1], _spared(field), field.prior, field.scale
    outputs, skipped = field.units - spared, spared * inputs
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
def fill_projected(field: Any, dgemm: int, x: Array, g: Array, chains: int, turn: int) -> None:
    """Write the gradients at x to g. Each row of both begins with that many chains' coordinates.

    On every other `turn` the table is read from its end, which the one before left in the cache.
    """
    starts = chain_starts(x, 0, chains, field.units * field.table.shape[1])
    unmoved, size = Moves(starts[:0], field.data[:0]), _group_size(field, _GROUP, 1)
    for first in range(0, len(starts), size):
        group = starts[first : first + size]
        weights, bounds = _gather(field, row(x, 0), group)
        total = _pull_back(field, dgemm, weights, bounds, unmoved, (turn + first // size) % 2 == 1)
        _scatter(field, total, row(x, 0), row(g, 0), group)


@kernel
def fill_moved(field: Any, dgemm: int, vectors: Array, moves: Any, g: Array) -> None:
    """Write to g the gradients at those `moves` from the first of the `vectors`.

    Each row holds the same number of chains. Only the vectors are projected, so that many points along few
    directions take fewer products.
    """
    d = field.units * field.table.shape[1]
    chains, points = vectors.shape[1] // d, row(g, 0)
    spread(row(vectors, 0), moves, vectors.shape[1], points)
    size = _group_size(field, _MOVED_GROUP, len(g))
    for first in range(0, chains, size):
        last = min(first + size, chains)
        weights, own = _gather(field, row(vectors, 0), chain_starts(vectors, first, last, d))
        own, bounds = own.reshape(len(vectors), -1), np.empty((len(g), last - first))
        for point in range(len(g)):
            for chain in range(last - first):
                bounds[point, chain] = (
                    own[0, chain] + abs(moves.distance[point]) * own[moves.along[point], chain]
                )
        total = _pull_back(field, dgemm, weights, bounds.ravel(), moves, False)
        _scatter(field, total, points, points, chain_starts(g, first, last, d))
