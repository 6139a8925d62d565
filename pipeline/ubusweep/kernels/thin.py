"""Products of a few rows with a large table, for processors with AVX2 or AVX-512.

With AVX2 alone, OpenBLAS copies both operands on every call, which a few rows do not repay. With AVX-512 it
does not fetch the table ahead. The table is laid out once instead, in blocks of `LENGTH` of its rows, each
block transposed. Results come in tiles of a few rows, and a row's bits do not depend on its place.
"""

from typing import Any

from ubusweep.kernels.compiling import FEW_REGISTERS, uncounted_inline
from ubusweep.kernels.lanes import (
    REGISTER,
    WIDTH,
    aligned_zeros,
    fma,
    four_sums,
    load_four,
    load_register,
    one_lane,
    prefetch,
    shifted,
    store,
    zero_register,
)
from ubusweep.metrics import Array

_COLUMNS = 4 * REGISTER
_HEIGHT = 3 if FEW_REGISTERS else 4  # rows of a tile; with few registers, its sums and operands fill them
# An odd multiple spreads a column of a block over all the sets of the cache.
LENGTH = (11 if FEW_REGISTERS else 5) * _COLUMNS
_CHUNK = 64 if FEW_REGISTERS else 32  # inputs; that many of a column stay in the L1 cache
_UNDIVIDED = 256  # inputs; up to here, chunks and their prefetches cost more than they save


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
        fma(values, factors[3], sums[3][index]),
    )


@uncounted_inline
def _more(sums: Any, factors: Any, block: Any, places: Any, at: int) -> Any:
    """One load at a time serves all rows. Another order would spill."""
    a = _down(sums, 0, factors, load_register(block, places[0] + at))
    b = _down(sums, 1, factors, load_register(block, places[1] + at))
    c = _down(sums, 2, factors, load_register(block, places[2] + at))
    d = _down(sums, 3, factors, load_register(block, places[3] + at))
    return (
        (a[0], b[0], c[0], d[0]),
        (a[1], b[1], c[1], d[1]),
        (a[2], b[2], c[2], d[2]),
        (a[3], b[3], c[3], d[3]),
    )


@uncounted_inline
def _four_places(count: int, pitch: int) -> Any:
    """Where there are fewer, the last repeats and the compiler drops that work."""
    return 0, min(1, count - 1) * pitch, min(2, count - 1) * pitch, (count - 1) * pitch


@uncounted_inline
def _tile_rows(matrix: Any, pitch: int, one: int, rows: int) -> Any:
    first, (_, a, b, c) = shifted(matrix, one * pitch), _four_places(rows, pitch)
    return first, shifted(first, a), shifted(first, b), shifted(first, c)


@uncounted_inline
def _pace(rows: int, inputs: int) -> int:
    """How many numbers to fetch in each turn of a tile's loop, so that the tiles fetch what they use up."""
    return -(-_COLUMNS // -(-rows // _HEIGHT)) if inputs > _UNDIVIDED else 0


@uncounted_inline
def _fetch_before_loop(ahead: Any, count: int) -> Any:
    """With AVX2 a tile fetches its share at once. With AVX-512 that stalls it, so it fetches in each turn."""
    if not FEW_REGISTERS:
        return ahead
    for vector in range(-(-count // WIDTH)):
        prefetch(ahead, vector * WIDTH)
    return shifted(ahead, count)


@uncounted_inline
def _fetch_in_loop(ahead: Any, pace: int) -> Any:
    if FEW_REGISTERS:
        return ahead
    prefetch(ahead, 0)
    return shifted(ahead, pace)


def _down_the_rows(tile: Any) -> Any:
    """The work of one tile, extended to all rows. Each tile's height is a constant to the compiler."""

    @uncounted_inline
    def tiles(operands: Any, shape: Any, part: Any, ahead: Any, pace: int) -> Any:
        """They fetch the block from `ahead` on. Returns where that ended."""
        whole, left = divmod(shape[0], _HEIGHT)
        for index in range(whole):
            ahead = tile(operands, shape, part, (_HEIGHT * index, _HEIGHT), ahead, pace)
        if _HEIGHT > 3 and left == 3:
            ahead = tile(operands, shape, part, (_HEIGHT * whole, 3), ahead, pace)
        elif left == 2:
            ahead = tile(operands, shape, part, (_HEIGHT * whole, 2), ahead, pace)
        elif left:
            ahead = tile(operands, shape, part, (_HEIGHT * whole, 1), ahead, pace)
        return ahead

    return tiles


@uncounted_inline
def _no_sums() -> Any:
    zeros = zero_register(), zero_register(), zero_register(), zero_register()
    return zeros, zeros, zeros, zeros


@uncounted_inline
def _load_sums(z: Any, places: Any) -> Any:
    a, b, c, d = places
    return load_register(z, a), load_register(z, b), load_register(z, c), load_register(z, d)


@uncounted_inline
def _store_sums(z: Any, places: Any, sums: Any) -> None:
    store(z, places[0], sums[0])
    store(z, places[1], sums[1])
    store(z, places[2], sums[2])
    store(z, places[3], sums[3])


@uncounted_inline
def _project_tile(operands: Any, shape: Any, part: Any, tile: Any, ahead: Any, pace: int) -> Any:
    (weights, block, z), (_, inputs, count), (first, last, places), (one, rows) = operands, shape, part, tile
    (t, u, v, w), (a, b, c, d) = _tile_rows(weights, inputs, one, rows), _tile_rows(z, count, one, rows)
    sums, ahead = _no_sums(), _fetch_before_loop(ahead, pace * (last - first))
    if first:
        sums = _load_sums(a, places), _load_sums(b, places), _load_sums(c, places), _load_sums(d, places)
    for j in range(first, last):
        sums = _more(sums, (t[j], u[j], v[j], w[j]), block, places, j * LENGTH)
        ahead = _fetch_in_loop(ahead, pace)
    _store_sums(a, places, sums[0])
    if rows > 1:
        _store_sums(b, places, sums[1])
    if rows > 2:
        _store_sums(c, places, sums[2])
    if rows > 3:
        _store_sums(d, places, sums[3])
    return ahead


_project_tiles = _down_the_rows(_project_tile)


@uncounted_inline
def project(weights: Any, block: Any, shape: Any, z: Any) -> None:
    """z (rows, count) = weights (rows, inputs) · block (inputs, count), through pointers."""
    rows, inputs, count = shape
    pace = _pace(rows, inputs)
    chunk = _CHUNK if pace else inputs
    for first in range(0, inputs, chunk):
        last = min(first + chunk, inputs)
        ahead = shifted(block, last * LENGTH)
        for start in range(0, count, _COLUMNS):
            # Where only half of a tile's columns are left, both halves work on those.
            half = _COLUMNS // 2 if _COLUMNS == WIDTH or start + _COLUMNS <= count else 0
            part = first, last, (0, REGISTER, half, half + REGISTER)
            columns = weights, shifted(block, start), shifted(z, start)
            ahead = _project_tiles(columns, shape, part, ahead, pace)


@uncounted_inline
def _add_four(total: Any, sums: Any, wanted: int) -> None:
    added = four_sums(sums)
    if wanted == 4:
        store(total, 0, load_four(total, 0) + added)
    else:
        for lane in range(wanted):
            total[lane] += one_lane(added, lane)


@uncounted_inline
def _pull_tile(operands: Any, shape: Any, wanted: int, tile: Any, ahead: Any, pace: int) -> Any:
    (z, block, total), (_, inputs, count), (one, rows) = operands, shape, tile
    (t, u, v, w), (a, b, c, d) = _tile_rows(z, count, one, rows), _tile_rows(total, inputs, one, rows)
    places, sums = _four_places(wanted, LENGTH), _no_sums()
    turns = count // WIDTH * (WIDTH // REGISTER)  # a known multiple, so that unrolling leaves no remainder
    ahead = _fetch_before_loop(ahead, pace * turns)
    for turn in range(turns):
        at = REGISTER * turn
        factors = load_register(t, at), load_register(u, at), load_register(v, at), load_register(w, at)
        sums = _more(sums, factors, block, places, at)
        ahead = _fetch_in_loop(ahead, pace)
    _add_four(a, sums[0], wanted)
    if rows > 1:
        _add_four(b, sums[1], wanted)
    if rows > 2:
        _add_four(c, sums[2], wanted)
    if rows > 3:
        _add_four(d, sums[3], wanted)
    return ahead


_pull_tiles = _down_the_rows(_pull_tile)


@uncounted_inline
def _pull_inputs(operands: Any, shape: Any, first: int, wanted: int, pace: int) -> None:
    """For up to four inputs, while four later ones are fetched."""
    z, block, total = operands
    columns = z, shifted(block, first * LENGTH), shifted(total, first)
    _pull_tiles(columns, shape, wanted, shifted(block, (first + 8) * LENGTH), pace)


@uncounted_inline
def pull(z: Any, block: Any, shape: Any, total: Any) -> None:
    """total (rows, inputs) += z (rows, count) · block (inputs, count)ᵀ, through pointers."""
    rows, inputs, _ = shape
    pace = _pace(rows, inputs)
    for four in range(inputs // 4):
        _pull_inputs((z, block, total), shape, 4 * four, 4, pace)
    if inputs % 4:
        _pull_inputs((z, block, total), shape, inputs - inputs % 4, inputs % 4, 0)
