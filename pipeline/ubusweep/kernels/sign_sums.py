"""The gradient of a sum of cosines whose frequencies are vectors of signs.

A byte holds eight signs, so its share of w·x is one of 256 sums, which are tabulated first. The way back
gathers each sine in 256 bins. Eight multiplications become one look-up, and the signs take 1/64 of the
memory of a matrix. Eight chains go through together, and two terms fill the lanes.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from ubusweep.kernels.compiling import inline, kernel
from ubusweep.kernels.elementary import principal_angle, principal_sin
from ubusweep.kernels.lanes import WIDTH, Lanes, aligned_empty, load, row, shifted, store
from ubusweep.metrics import Array

BITS = 8
_TERMS_PER_BATCH = 256
_CHAINS = WIDTH // 2
_TABLE = _CHAINS << BITS


def _half_address(builder: Any, pointer: Any, entry: Any) -> Any:
    halves = builder.bitcast(pointer, ir.VectorType(ir.DoubleType(), _CHAINS).as_pointer())
    return builder.gep(halves, [entry])


def _pick(builder: Any, a: Any, b: Any, start: int, count: int) -> Any:
    positions = ir.VectorType(ir.IntType(32), count)(list(range(start, start + count)))
    return builder.shuffle_vector(a, b, positions)


@intrinsic
def _load_entries(typer: Any, table: Any, first: Any, second: Any) -> Any:
    """Two entries of a table (entries, chains), side by side."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        a, b = (builder.load(_half_address(builder, arguments[0], at), align=1) for at in arguments[1:])
        return _pick(builder, a, b, 0, WIDTH)

    return Lanes(types.float64)(table, types.intp, types.intp), emit


@intrinsic
def _add_to_entries(typer: Any, table: Any, first: Any, second: Any, value: Any) -> Any:
    """Add one half of the value to each entry. They may be the same entry."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        for half, at in enumerate(arguments[1:3]):
            address = _half_address(builder, arguments[0], at)
            part = _pick(builder, arguments[3], arguments[3], half * _CHAINS, _CHAINS)
            builder.store(builder.fadd(builder.load(address, align=1), part), address, align=1)

    return types.void(table, types.intp, types.intp, value), emit


@inline
def _tabulate(coordinates: Any, table: Any) -> None:
    """table[byte] = Σ ±coordinates[bit], with + where the bit is set."""
    for chain in range(_CHAINS):
        table[chain], table[_CHAINS + chain] = -coordinates[chain], coordinates[chain]
    for bit in range(1, BITS):
        step, filled = _load_entries(coordinates, bit, bit), _CHAINS << bit
        for start in range(0, filled, WIDTH):
            below = load(table, start)
            store(table, start, below - step)
            store(table, start + filled, below + step)


@inline
def _collect(bins: Any, coordinates: Any) -> None:
    """The transpose of `_tabulate`, added to the coordinates. It uses up the bins."""
    for bit in range(BITS - 1, 0, -1):
        filled = _CHAINS << bit
        total = load(bins, 0) * 0.0
        for start in range(0, filled, WIDTH):
            clear, set_ = load(bins, start), load(bins, start + filled)
            store(bins, start, clear + set_)
            total = total + (set_ - clear)
        _add_to_entries(coordinates, bit, bit, total)
    for chain in range(_CHAINS):
        coordinates[chain] += bins[_CHAINS + chain] - bins[chain]


@inline
def _add_entries(signs: Any, pitch: int, tables: Any, z: Any, pairs: int, width: int) -> None:
    for pair in range(pairs):
        a, total = shifted(signs, 2 * pair * pitch), load(z, pair * WIDTH)
        for byte in range(width):
            total = total + _load_entries(shifted(tables, byte * _TABLE), a[byte], a[pitch + byte])
        store(z, pair * WIDTH, total)


@inline
def _add_to_bins(signs: Any, pitch: int, bins: Any, z: Any, pairs: int, width: int) -> None:
    for pair in range(pairs):
        a, sines = shifted(signs, 2 * pair * pitch), load(z, pair * WIDTH)
        for byte in range(width):
            _add_to_entries(shifted(bins, byte * _TABLE), a[byte], a[pitch + byte], sines)


def _across_bytes(work: Any) -> Any:
    """That work on up to four bytes at a time. Their number is a constant to the compiler."""

    @inline
    def passes(signs: Any, tables: Array, z: Any, pairs: int) -> None:
        pitch = len(tables)
        for first in range(0, pitch, 4):
            some, table, left = shifted(signs, first), row(tables, first), pitch - first
            if left >= 4:
                work(some, pitch, table, z, pairs, 4)
            elif left == 3:
                work(some, pitch, table, z, pairs, 3)
            elif left == 2:
                work(some, pitch, table, z, pairs, 2)
            else:
                work(some, pitch, table, z, pairs, 1)

    return passes


_add_all_entries, _add_to_all_bins = _across_bytes(_add_entries), _across_bytes(_add_to_bins)


@inline
def _bin_sines(signs: NDArray[np.uint8], phases: Array, tables: Array, bins: Array, space: Array) -> None:
    """Several short loops overlap their work better than one long one."""
    z = row(space, 0)
    for first in range(0, len(phases), _TERMS_PER_BATCH):
        count = min(_TERMS_PER_BATCH, len(phases) - first)
        pairs = (count + 1) // 2
        for n in range(count):
            for chain in range(_CHAINS):
                z[n * _CHAINS + chain] = phases[first + n]
        _add_all_entries(row(signs, first), tables, z, pairs)
        for pair in range(pairs):
            store(z, pair * WIDTH, principal_angle(load(z, pair * WIDTH)))
        for pair in range(pairs):
            store(z, pair * WIDTH, principal_sin(load(z, pair * WIDTH)))
        for lane in range(count * _CHAINS, pairs * WIDTH):  # an odd term has no partner
            z[lane] = 0.0
        _add_to_all_bins(row(signs, first), bins, z, pairs)


@kernel
def rough_gradient(x: Array, signs: NDArray[np.uint8], phases: Array, amplitude: float) -> Array:
    """Of ‖x‖²/2 + amplitude·Σ cos(w·x + phase).

    `signs` has an even number of rows, at least one for each phase: w packed from the lowest bit, 1 for +1.
    """
    d, groups = x.shape[1], signs.shape[1]
    tables, bins = aligned_empty(groups, _TABLE), aligned_empty(groups, _TABLE)
    coordinates, space = aligned_empty(groups, BITS * _CHAINS), aligned_empty(1, _TERMS_PER_BATCH * _CHAINS)
    by_chain = coordinates.reshape(groups * BITS, _CHAINS)
    gradient = np.empty_like(x)
    for first in range(0, len(x), _CHAINS):
        chains = min(_CHAINS, len(x) - first)
        coordinates.fill(0.0)
        for chain in range(chains):
            for j in range(d):
                by_chain[j, chain] = x[first + chain, j]
        for byte in range(groups):
            _tabulate(row(coordinates, byte), row(tables, byte))
        bins.fill(0.0)
        _bin_sines(signs, phases, tables, bins, space)
        coordinates.fill(0.0)
        for byte in range(groups):
            _collect(row(bins, byte), row(coordinates, byte))
        for chain in range(chains):
            for j in range(d):
                gradient[first + chain, j] = x[first + chain, j] - amplitude * by_chain[j, chain]
    return gradient
