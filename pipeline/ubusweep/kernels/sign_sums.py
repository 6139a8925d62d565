"""The gradient of a sum of cosines whose frequencies are vectors of signs.

Six signs' share of w·x is one of 64 sums, which are tabulated first. The way back gathers each sine in 64
bins. Six multiplications become one look-up, and the signs take 1/64 of the memory of a matrix. Eight chains
go through together, and a pass takes three bytes of signs, whose four tables stay in the L1 cache.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ubusweep.kernels.compiling import inline, kernel
from ubusweep.kernels.elementary import principal_angle, principal_sin
from ubusweep.kernels.lanes import aligned_empty, chain_starts, load_eight, row, shifted, store
from ubusweep.metrics import Array

SPARE_ROWS = 3  # a pass reads four bytes, and a row may have only one
_BITS = 6
_PASS_TABLES, _PASS_BYTES = 4, 3
_CHAINS = 8
_TABLE = _CHAINS << _BITS
_TERMS_PER_BATCH = 2048


class Cosines(NamedTuple):
    """‖x‖²/2 + amplitude·Σ cos(w·x + π·phase) in d dimensions.

    A row of `signs` is a w, packed from the lowest bit, with 1 for +1. `SPARE_ROWS` more may be read.
    """

    signs: NDArray[np.uint8]
    phases: Array
    amplitude: float
    d: int


@inline
def _tabulate(coordinates: Any, table: Any) -> None:
    """table[entry] = Σ ±coordinates[bit], with + where the entry has that bit set."""
    store(table, 0, load_eight(coordinates, 0) * -1.0)
    store(table, _CHAINS, load_eight(coordinates, 0))
    for bit in range(1, _BITS):
        step, filled = load_eight(coordinates, bit * _CHAINS), _CHAINS << bit
        for start in range(0, filled, _CHAINS):
            below = load_eight(table, start)
            store(table, start, below - step)
            store(table, start + filled, below + step)


@inline
def _collect(bins: Any, coordinates: Any) -> None:
    """The transpose of `_tabulate`. It uses up the bins."""
    for bit in range(_BITS - 1, -1, -1):
        filled, total = _CHAINS << bit, load_eight(bins, 0) * 0.0
        for start in range(0, filled, _CHAINS):
            clear, set_ = load_eight(bins, start), load_eight(bins, start + filled)
            store(bins, start, clear + set_)
            total = total + (set_ - clear)
        store(coordinates, bit * _CHAINS, total)


@inline
def _word(signs: Any, n: int) -> Any:
    """A term's signs for this pass. With a fourth byte, the compiler makes it one load."""
    at = shifted(signs[0], n * signs[1])
    return np.intp(at[0]) | np.intp(at[1]) << 8 | np.intp(at[2]) << 16 | np.intp(at[3]) << 24


@inline
def _entry(word: int, table: int) -> int:
    return table * _TABLE + (word >> _BITS * table) % 2**_BITS * _CHAINS


@inline
def _add_entries(signs: Any, tables: Any, width: int, terms: Any, first: bool, last: bool) -> None:
    """Up to `width` tables' share of the angles z. The first pass adds phases, and the last reduces."""
    phases, z, count = terms
    for n in range(count):
        word = _word(signs, n)
        total = load_eight(tables, _entry(word, 0))
        total = total + phases[n] if first else total + load_eight(z, n * _CHAINS)
        for table in range(1, _PASS_TABLES):
            if table < width:
                total = total + load_eight(tables, _entry(word, table))
        store(z, n * _CHAINS, principal_angle(total) if last else total)


@inline
def _add_to_bins(signs: Any, bins: Any, width: int, terms: Any, first: bool) -> None:
    """The first pass turns angles into sines, a term ahead, so that arithmetic overlaps with the stores."""
    _, z, count = terms
    following = principal_sin(load_eight(z, 0)) if first else load_eight(z, 0)
    for n in range(count):
        word, sines, following = _word(signs, n), following, load_eight(z, (n + 1) * _CHAINS)
        for table in range(_PASS_TABLES):
            if table < width:
                store(bins, _entry(word, table), load_eight(bins, _entry(word, table)) + sines)
        if first:
            store(z, n * _CHAINS, sines)
            following = principal_sin(following)


@inline
def _bin_sines(signs: Any, pitch: int, tables: Array, bins: Array, terms: Any) -> None:
    """`terms` is (phases, room for angles, count). Middle passes gain a tenth from constant arguments."""
    last = (len(tables) - 1) // _PASS_TABLES
    for each in range(last + 1):
        some, group = (shifted(signs, each * _PASS_BYTES), pitch), each * _PASS_TABLES
        if 0 < each < last:
            _add_entries(some, row(tables, group), _PASS_TABLES, terms, False, False)
        else:
            _add_entries(some, row(tables, group), len(tables) - group, terms, each == 0, each == last)
    for each in range(last + 1):
        some, group = (shifted(signs, each * _PASS_BYTES), pitch), each * _PASS_TABLES
        if 0 < each < last:
            _add_to_bins(some, row(bins, group), _PASS_TABLES, terms, False)
        else:
            _add_to_bins(some, row(bins, group), len(bins) - group, terms, each == 0)


@kernel
def fill_cosines(field: Any, x: Array, g: Array, chains: int) -> None:
    """Write the gradients at x to g. Each row of both begins with that many chains' coordinates."""
    d, groups, batch = field.d, -(-field.d // _BITS), min(len(field.phases), _TERMS_PER_BATCH)
    tables, bins = aligned_empty(groups, _TABLE), aligned_empty(groups, _TABLE)
    by_chain, space = aligned_empty(groups * _BITS, _CHAINS), aligned_empty(batch + 1, _CHAINS)
    space[batch] = 0.0  # it is read ahead, and a stray subnormal would be slow
    starts = chain_starts(x, 0, chains, d)
    for first in range(0, len(starts), _CHAINS):
        members = min(_CHAINS, len(starts) - first)
        by_chain.fill(0.0)
        for member in range(members):
            own = shifted(row(x, 0), starts[first + member])
            for j in range(d):
                by_chain[j, member] = own[j] * (1 / math.pi)
        for group in range(groups):
            _tabulate(row(by_chain, group * _BITS), row(tables, group))
        bins.fill(0.0)
        for term in range(0, len(field.phases), batch):
            terms = row(field.phases, term), row(space, 0), min(batch, len(field.phases) - term)
            _bin_sines(row(field.signs, term), field.signs.shape[1], tables, bins, terms)
        for group in range(groups):
            _collect(row(bins, group), row(by_chain, group * _BITS))
        for member in range(members):
            start = starts[first + member]
            own, result = shifted(row(x, 0), start), shifted(row(g, 0), start)
            for j in range(d):
                result[j] = own[j] - field.amplitude * by_chain[j, member]
