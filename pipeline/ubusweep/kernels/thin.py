"""Products of a few rows with a large table, for processors with AVX2 alone.

There OpenBLAS copies both operands on every call, which a few rows do not repay. The table is laid out
once instead, in blocks of `LENGTH` of its rows, each block transposed. Results come in tiles of up to three
rows, and a row's bits do not depend on its place.
"""

from typing import Any

from ubusweep.kernels.compiling import uncounted_inline
from ubusweep.kernels.lanes import (
    WIDTH,
    aligned_zeros,
    fma,
    four_sums,
    four_zeros,
    load_four,
    one_lane,
    prefetch,
    shifted,
    store,
)
from ubusweep.metrics import Array

LENGTH = 11 * WIDTH  # an odd multiple spreads a column of a block over all the sets of the cache
_CHUNK = 64  # inputs; that many of a column stay in the L1 cache
_UNDIVIDED = 256  # inputs; up to here, chunks and their prefetches cost more than they save
_SIDE_BY_SIDE = 0, 4, 8, 12


def transposed_blocks(table: Array) -> Array:
    """As (block, input, row within the block)."""
    blocks: Array = aligned_zeros((-(-len(table) // LENGTH), table.shape[1], LENGTH))
    for block, start in zip(blocks, range(0, len(table), LENGTH), strict=True):
        block[:, : len(table) - start] = table[start : start + LENGTH].T
    return blocks


@uncounted_inline
def _down(sums: Any, index: int, factors: Any, values: Any) -> Any:
    return (
        fma(values, factors[0], sums[0][index]),
        fma(values, factors[1], sums[1][index]),
        fma(values, factors[2], sums[2][index]),
    )


@uncounted_inline
def _more(sums: Any, factors: Any, block: Any, places: Any, at: int) -> Any:
    """A tile's twelve sums, three factors and one load fill the registers. Another order would spill."""
    a = _down(sums, 0, factors, load_four(block, places[0] + at))
    b = _down(sums, 1, factors, load_four(block, places[1] + at))
    c = _down(sums, 2, factors, load_four(block, places[2] + at))
    d = _down(sums, 3, factors, load_four(block, places[3] + at))
    return (a[0], b[0], c[0], d[0]), (a[1], b[1], c[1], d[1]), (a[2], b[2], c[2], d[2])


@uncounted_inline
def _tile_rows(matrix: Any, pitch: int, one: int, rows: int) -> Any:
    """Three rows from `one` on. Where there are fewer, the last repeats and the compiler drops that work."""
    first = shifted(matrix, one * pitch)
    return first, shifted(first, min(1, rows - 1) * pitch), shifted(first, (rows - 1) * pitch)


@uncounted_inline
def _share(vectors: int, rows: int) -> int:
    return -(-vectors // -(-rows // 3))


@uncounted_inline
def _fetch(block: Any, start: int, vectors: int) -> int:
    for vector in range(vectors):
        prefetch(block, start + vector * WIDTH)
    return start + vectors * WIDTH


def _down_the_rows(tile: Any) -> Any:
    """The work of one tile, extended to all rows. Each tile's height is a constant to the compiler."""

    @uncounted_inline
    def tiles(operands: Any, shape: Any, part: Any, block: Any, fetched: int, share: int) -> int:
        """Each fetches a `share` of the block, from `fetched` on. Returns where that ended."""
        whole, left = divmod(shape[0], 3)
        for index in range(whole):
            fetched = _fetch(block, fetched, share)
            tile(operands, shape, part, 3 * index, 3)
        if left:
            fetched = _fetch(block, fetched, share)
        if left == 2:
            tile(operands, shape, part, 3 * whole, 2)
        elif left:
            tile(operands, shape, part, 3 * whole, 1)
        return fetched

    return tiles


@uncounted_inline
def _no_sums() -> Any:
    zeros = four_zeros(), four_zeros(), four_zeros(), four_zeros()
    return zeros, zeros, zeros


@uncounted_inline
def _load_sums(z: Any) -> Any:
    return load_four(z, 0), load_four(z, 4), load_four(z, 8), load_four(z, 12)


@uncounted_inline
def _store_sums(z: Any, sums: Any) -> None:
    store(z, 0, sums[0])
    store(z, 4, sums[1])
    store(z, 8, sums[2])
    store(z, 12, sums[3])


@uncounted_inline
def _project_tile(operands: Any, shape: Any, span: Any, one: int, rows: int) -> None:
    (weights, block, z), (_, inputs, count), (first, last) = operands, shape, span
    (u, v, w), (a, b, c) = _tile_rows(weights, inputs, one, rows), _tile_rows(z, count, one, rows)
    sums = (_load_sums(a), _load_sums(b), _load_sums(c)) if first else _no_sums()
    for j in range(first, last):
        sums = _more(sums, (u[j], v[j], w[j]), block, _SIDE_BY_SIDE, j * LENGTH)
    _store_sums(a, sums[0])
    if rows > 1:
        _store_sums(b, sums[1])
    if rows > 2:
        _store_sums(c, sums[2])


_project_tiles = _down_the_rows(_project_tile)


@uncounted_inline
def _project_span(operands: Any, shape: Any, span: Any, share: int) -> None:
    """Each tile fetches a `share` of the inputs that follow the span."""
    (weights, block, z), fetched = operands, span[1] * LENGTH
    for column in range(shape[2] // WIDTH):
        columns = weights, shifted(block, column * WIDTH), shifted(z, column * WIDTH)
        fetched = _project_tiles(columns, shape, span, block, fetched, share)


@uncounted_inline
def project(weights: Any, block: Any, shape: Any, z: Any) -> None:
    """z (rows, count) = weights (rows, inputs) · block (inputs, count), through pointers."""
    rows, inputs, _ = shape
    chunk, share = (_CHUNK, _share(_CHUNK, rows)) if inputs > _UNDIVIDED else (inputs, 0)
    for first in range(0, inputs, chunk):
        _project_span((weights, block, z), shape, (first, min(first + chunk, inputs)), share)


@uncounted_inline
def _add_four(total: Any, sums: Any, wanted: int) -> None:
    added = four_sums(sums)
    if wanted == 4:
        store(total, 0, load_four(total, 0) + added)
    else:
        for lane in range(wanted):
            total[lane] += one_lane(added, lane)


@uncounted_inline
def _pull_tile(operands: Any, shape: Any, wanted: int, one: int, rows: int) -> None:
    (z, block, total), (_, inputs, count) = operands, shape
    (u, v, w), (a, b, c) = _tile_rows(z, count, one, rows), _tile_rows(total, inputs, one, rows)
    places = 0, min(1, wanted - 1) * LENGTH, min(2, wanted - 1) * LENGTH, (wanted - 1) * LENGTH
    sums = _no_sums()
    for four in range(count // WIDTH * 4):  # a multiple of four, so that unrolling leaves no remainder
        at = 4 * four
        sums = _more(sums, (load_four(u, at), load_four(v, at), load_four(w, at)), block, places, at)
    _add_four(a, sums[0], wanted)
    if rows > 1:
        _add_four(b, sums[1], wanted)
    if rows > 2:
        _add_four(c, sums[2], wanted)


_pull_tiles = _down_the_rows(_pull_tile)


@uncounted_inline
def _pull_inputs(operands: Any, shape: Any, first: int, wanted: int, share: int) -> None:
    """For up to four inputs. Each tile fetches a `share` of four later ones."""
    z, block, total = operands
    columns = z, shifted(block, first * LENGTH), shifted(total, first)
    _pull_tiles(columns, shape, wanted, block, (first + 8) * LENGTH, share)


@uncounted_inline
def pull(z: Any, block: Any, shape: Any, total: Any) -> None:
    """total (rows, inputs) += z (rows, count) · block (inputs, count)ᵀ, through pointers."""
    rows, inputs, _ = shape
    share = _share(4 * LENGTH // WIDTH, rows) if inputs > _UNDIVIDED else 0
    for four in range(inputs // 4):
        _pull_inputs((z, block, total), shape, 4 * four, 4, share)
    if inputs % 4:
        _pull_inputs((z, block, total), shape, inputs - inputs % 4, inputs % 4, 0)
