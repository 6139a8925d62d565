"""Coupled chains, as the arrays that the stepping loop works on."""

import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from ubusweep.kernels.blas import dgemm_address
from ubusweep.kernels.compiling import kernel
from ubusweep.kernels.coupling import Coupling
from ubusweep.kernels.forces import Products, SeparableForce, SignSums
from ubusweep.kernels.gradients import ArrayGradient
from ubusweep.kernels.lanes import WIDTH, aligned_zeros, padded_length
from ubusweep.kernels.loop import LOOPS
from ubusweep.kernels.noise import SHARING, name_lanes, seed_streams
from ubusweep.kernels.program import (
    BURST,
    GRADIENT,
    INCREMENT_ROWS,
    PAIR,
    SHARED,
    Piece,
    Program,
    assemble,
    state_rows,
)
from ubusweep.kernels.projections import Projected
from ubusweep.kernels.sign_sums import Cosines
from ubusweep.metrics import Array

_BLOCK = 768  # lanes times levels that run a whole program together; their rows fit in the L1 cache
_SHORT_BLOCK = 128
_STAGGER = 80
_RUNAWAY = 1e6  # standard deviations of the velocity
_SEED_KEY = 0x243F6A8885A308D3  # digits of π


@kernel
def _all_below(values: Array, limit: float) -> bool:
    """In magnitude, and none is NaN. NumPy would read them twice."""
    below = 0
    for index in range(len(values)):
        below += abs(values[index]) < limit
    return below == len(values)


class Ensemble:
    """Coupled chains for a range of coordinates. A lane is one coordinate of one chain of one stream."""

    def __init__(
        self,
        coupling: Coupling,
        gradient: SeparableForce | Projected | Cosines | Callable[[Array], Array],
        streams: Sequence[bytes],
        chains: int,
        coordinates: range,
        d: int | None = None,
        shared: bool = False,
    ) -> None:
        """Each stream is 16 bytes that name a sequence of random numbers.

        A gradient on whole states takes `d` coordinates at a time, by default all. Each lane has a generator
        of its own, unless they are `shared`.
        """
        self.coupling, d = coupling, d or len(coordinates)
        self.shape = len(streams), chains, len(coordinates)
        self.lanes = len(streams) * chains * len(coordinates)
        self._padded = padded_length(self.lanes)
        self._rows = state_rows(coupling)
        self._levels = self._rows if len(self._rows) > 1 else slice(None)  # a slice is quicker
        self._group = SHARING if shared else WIDTH
        separable = isinstance(gradient, SeparableForce)
        block = min(_BLOCK // len(self._rows), self.lanes) if separable else self.lanes
        self._block = padded_length(block, self._group)
        self.batch = SHARED if shared else BURST if self._padded == self._block <= _SHORT_BLOCK else PAIR
        # Rows a power of two apart would all fall in the same sets of the cache.
        self.pitch = self._padded + _STAGGER * (separable and self._padded % 256 == 0)
        self.state = aligned_zeros((3, len(self._rows), self.pitch))
        self.words = self._seed(streams, coordinates)
        self._normals = np.zeros((0, self._block), np.float32)
        self._increments = aligned_zeros((INCREMENT_ROWS, self._block if coupling.mirrors else 0))
        # Some schemes open a step with the gradient that closed the last one.
        self._carries_gradient = not separable and any(
            level.scheme.name.strip("o").endswith("b") for level in coupling.levels
        )
        self._field: Any = gradient
        self._in_use: Callable[[], AbstractContextManager[None]] = nullcontext
        if isinstance(gradient, Projected):
            self._field = Products(gradient, dgemm_address(), self.lanes // d)
        elif isinstance(gradient, Cosines):
            self._field = SignSums(gradient, self.lanes // d)
        elif not isinstance(gradient, SeparableForce):
            _, x, g = self.state[..., : self.lanes].reshape(3, len(self._rows), -1, d)
            bound = ArrayGradient(gradient, x, g, self._carries_gradient)
            self._field, self._in_use = bound.field, bound.in_use

    def _seed(self, streams: Sequence[bytes], coordinates: range) -> Any:
        names = np.frombuffer(b"".join(streams), "<u4").reshape(-1, 4)
        words = aligned_zeros((8, -(-self.pitch // self._group) * WIDTH), np.uint32)
        name_lanes(words[:4], names, self.shape[1], coordinates.start, len(coordinates), self._group)
        seed_streams(words[:4], _SEED_KEY)
        return words

    def unflatten(self, rows: Any) -> Any:
        """A view of rows of lanes as (..., stream, chain, coordinate)."""
        return rows[..., : self.lanes].reshape(*rows.shape[:-1], *self.shape)

    def current(self) -> Array:
        """A copy of the state, as (v or x, level, stream, chain, coordinate)."""
        return np.asarray(self.unflatten(self.state)[:2, self._rows])

    def bounded(self, scale: float = 1.0) -> bool:
        """Whether every velocity is within reach of a stationary law, or of a start `scale` times as wide."""
        return bool(_all_below(self.state[0].reshape(-1), self._speed_limit(scale)))

    def runaways(self, scale: float = 1.0) -> Any:
        """Which (level, stream) are not."""
        return ~(abs(self.current()[0]).max(axis=(2, 3)) < self._speed_limit(scale))

    def _speed_limit(self, scale: float) -> float:
        return _RUNAWAY * scale * math.sqrt(self.coupling.c)

    def place(self, v: Array | float, x: Array | float) -> None:
        """Put the chains at v and x, which broadcast to (level, stream, chain, coordinate)."""
        state = self.unflatten(self.state)
        state[0, self._levels], state[1, self._levels] = v, x
        if self._carries_gradient:
            first_gradient = self.assemble([])._replace(
                segments=np.array([[0, 1, 1]]),
                instructions=np.array([[GRADIENT, len(self._rows), 0, 0, 0, 0]]),
            )
            self.run(first_gradient, self.new_draws(0))

    def new_draws(self, count: int) -> Array:
        """Room for that many draws, as (v or x, level, draw, lane)."""
        return np.asarray(aligned_zeros((2, len(self._rows), count, self.pitch)))

    def assemble(self, pieces: Sequence[tuple[Piece, int]], repeats: int = 1) -> Program:
        return assemble(self.coupling, pieces, repeats, self.batch)

    def run(self, program: Program, draws: Array, first: int = 0) -> None:
        """Carry out a program, and put its draws in `draws` from number `first` on."""
        assert program.batch == self.batch
        if len(self._normals) < program.normal_rows:
            self._normals = aligned_zeros((program.normal_rows, self._block), np.float32)
        arrays = self.state.reshape(-1, self.pitch), self.words, self._normals, self._increments, draws
        with self._in_use():
            LOOPS[type(self._field)](program, arrays, self._field, self._padded, first)
