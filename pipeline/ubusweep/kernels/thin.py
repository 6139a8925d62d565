"""Products of a few rows with a large table, for processors with AVX2 alone.

There OpenBLAS copies both operands on every call, which a few rows do not repay. The table is laid out
once instead, in blocks of `LENGTH` of its rows, each block transposed.
"""

from typing import Any

from ubusweep.kernels.compiling import uncounted_inline
from ubusweep.kernels.lanes import (
    WIDTH,
    aligned_zeros,
    fma,
    load,
    load_four,
    prefetch,
    splat,
    store,
    sum_four,
)
from ubusweep.metrics import Array

LENGTH = 7 * WIDTH  # an odd multiple spreads a column of a block over all the sets of the cache
_CHUNK = 64  # inputs; that many of a column stay in the L1 cache
_UNDIVIDED = 256  # inputs; up to here, chunks and their prefetches cost more than they save
_ZEROS = 0.0, 0.0, 0.0, 0.0


def transposed_blocks(table: Array) -> Array:
    """As (block, input, row within the block)."""
    blocks: Array = aligned_zeros((-(-len(table) // LENGTH), table.shape[1], LENGTH))
    for block, start in zip(blocks, range(0, len(table), LENGTH), strict=True):
        block[:, : len(table) - start] = table[start : start + LENGTH].T
    return blocks


@uncounted_inline
def project(weights: Any, block: Any, shape: Any, z: Any) -> None:
    """z (rows, count) = weights (rows, inputs) · block (inputs, count), through pointers."""
    rows, inputs, count = shape
    share = WIDTH * -(-_CHUNK // ((rows + 1) // 2))  # of the next chunk, that each pair of rows fetches
    chunk = _CHUNK if inputs > _UNDIVIDED else inputs
    for first in range(0, inputs, chunk):
        last = min(first + chunk, inputs)
        fetched = last * LENGTH
        for column in range(0, count, WIDTH):
            for one in range(0, rows, 2):  # two rows give eight sums in flight, which hides their latency
                other = min(one + 1, rows - 1)
                if chunk < inputs:
                    for at in range(fetched, fetched + share, WIDTH):
                        prefetch(block, at)
                    fetched += share
                a = b = splat(0.0)
                if first:
                    a, b = load(z, one * count + column), load(z, other * count + column)
                for j in range(first, last):
                    values = load(block, j * LENGTH + column)
                    a = fma(values, weights[one * inputs + j], a)
                    b = fma(values, weights[other * inputs + j], b)
                store(z, one * count + column, a)
                store(z, other * count + column, b)


@uncounted_inline
def _four_more(sums: Any, slopes: Any, columns: Any) -> Any:
    return (
        fma(slopes, columns[0], sums[0]),
        fma(slopes, columns[1], sums[1]),
        fma(slopes, columns[2], sums[2]),
        fma(slopes, columns[3], sums[3]),
    )


@uncounted_inline
def _four_columns(block: Any, places: Any, at: int) -> Any:
    return (
        load_four(block, places[0] + at),
        load_four(block, places[1] + at),
        load_four(block, places[2] + at),
        load_four(block, places[3] + at),
    )


@uncounted_inline
def _add_four(total: Any, at: int, sums: Any, left: int) -> None:
    """No more than are `left` in the row."""
    total[at] += sum_four(sums[0])
    if left > 1:
        total[at + 1] += sum_four(sums[1])
    if left > 2:
        total[at + 2] += sum_four(sums[2])
    if left > 3:
        total[at + 3] += sum_four(sums[3])


@uncounted_inline
def pull(z: Any, block: Any, shape: Any, total: Any) -> None:
    """total (rows, inputs) += z (rows, count) · block (inputs, count)ᵀ, through pointers."""
    rows, inputs, count = shape
    for j in range(0, inputs, 4):
        end = (inputs - 1) * LENGTH
        places = (
            j * LENGTH,
            min((j + 1) * LENGTH, end),
            min((j + 2) * LENGTH, end),
            min((j + 3) * LENGTH, end),
        )
        for one in range(0, rows, 2):
            other = min(one + 1, rows - 1)
            columns = _four_columns(block, places, 0)
            a = _four_more(_ZEROS, load_four(z, one * count), columns)
            b = _four_more(_ZEROS, load_four(z, other * count), columns)
            for at in range(4, count, 4):
                columns = _four_columns(block, places, at)
                a = _four_more(a, load_four(z, one * count + at), columns)
                b = _four_more(b, load_four(z, other * count + at), columns)
            _add_four(total, one * inputs + j, a, inputs - j)
            if other > one:
                _add_four(total, other * inputs + j, b, inputs - j)
