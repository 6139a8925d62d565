"""The stepping loop, and the coupled chains that it works on."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ubusweep.kernels.compiling import inline, kernel
from ubusweep.kernels.coupling import Coupling
from ubusweep.kernels.gradients import SUCCESS, ArrayGradient, CompiledGradient, call_gradient
from ubusweep.kernels.lanes import WIDTH, aligned_zeros, convert, fma, load, row, store
from ubusweep.kernels.noise import derive_streams, fill_normals, seed_streams
from ubusweep.kernels.program import GRADIENT, NEXT_DRAW, NOISE, RECORD, STAGE, Program, assemble, state_rows
from ubusweep.metrics import Array

_BLOCK = 128  # lanes that run a whole program together; all their rows fit in the L1 cache
_RUNAWAY = 1e6  # standard deviations of the velocity
_SEED_KEY, _SIDE_KEY = 0x243F6A8885A308D3, 0x13198A2E03707344  # digits of π


@inline
def _stage(program: Any, index: int, source: Any, result: Any, normals: Any, start: int, stop: int) -> None:
    instruction, coefficients = row(program.instructions, index), row(program.coefficients, index)
    decay, drift, kick_v, kick_x = coefficients[0], coefficients[1], coefficients[2], coefficients[3]
    first, last = instruction[3], instruction[4]
    rows, weights = row(program.term_rows, 0), row(program.term_weights, 0)
    for lane in range(start, stop, WIDTH):
        v, x, g = load(source[0], lane), load(source[1], lane), load(source[2], lane)
        v, x = fma(g, kick_v, v * decay), fma(g, kick_x, fma(v, drift, x))
        for term in range(first, last):
            z = convert(load(row(normals, rows[term]), lane - start), np.float64)
            v, x = fma(z, weights[2 * term], v), fma(z, weights[2 * term + 1], x)
        store(result[0], lane, v)
        store(result[1], lane, x)


@kernel
def _execute(
    program: Any, state: Any, words: Any, normals: Any, gradient: Any, lanes: int, draws: Any, first: int
) -> int:
    """`state` has v, x and ∇f of each level as rows, and `draws` is (2, level, draw, lane)."""
    levels, pitch, block = len(state) // 3, state.shape[1], normals.shape[1]
    capacity = draws.shape[2]
    records = draws.reshape(2 * levels * capacity, pitch)
    positions, forces, parameters = row(state, levels), row(state, 2 * levels), row(gradient.parameters, 0)
    for start in range(0, lanes, block):
        stop, draw = min(start + block, lanes), first
        for segment in range(len(program.segments)):
            for _ in range(program.segments[segment, 2]):
                for index in range(program.segments[segment, 0], program.segments[segment, 1]):
                    instruction = row(program.instructions, index)
                    code, a, b = instruction[0], instruction[1], instruction[2]
                    if code == NOISE:
                        fill_normals(
                            row(words, 4 * a), pitch, row(normals, b), row(normals, b + 1), start, stop
                        )
                    elif code == GRADIENT:
                        arguments = a, positions, forces, parameters, pitch, start, stop
                        if call_gradient(gradient.address, arguments) != SUCCESS:
                            return 0
                    elif code in (STAGE, RECORD):
                        source = row(state, a), row(state, levels + a), row(state, 2 * levels + a)
                        result = source[0], source[1]
                        if code == RECORD:
                            slot = b * capacity + draw
                            result = row(records, slot), row(records, levels * capacity + slot)
                        _stage(program, index, source, result, normals, start, stop)
                    elif code == NEXT_DRAW:
                        draw += 1
                    else:
                        derive_streams(row(words, 0), row(words, 4), pitch, _SIDE_KEY, start, stop)
    return SUCCESS


class Ensemble:
    """Coupled chains for a range of coordinates. A lane is one coordinate of one chain of one stream."""

    def __init__(
        self,
        coupling: Coupling,
        gradient: CompiledGradient | Callable[[Array], Array],
        streams: Sequence[bytes],
        chains: int,
        coordinates: range,
    ) -> None:
        """Each stream is 16 bytes that name a sequence of random numbers."""
        self.coupling = coupling
        self.shape = len(streams), chains, len(coordinates)
        self.lanes = len(streams) * chains * len(coordinates)
        self._padded = -(-self.lanes // WIDTH) * WIDTH
        self._rows = state_rows(coupling)
        separable = isinstance(gradient, CompiledGradient)
        self._block = min(_BLOCK, self._padded) if separable else self._padded
        # Rows an odd number of blocks apart spread evenly over the cache's sets.
        self.pitch = (-(-self._padded // self._block) | 1) * self._block
        self.state = aligned_zeros((3, len(self._rows), self.pitch))
        self.words = self._seed(streams, coordinates)
        self._normals = np.zeros((0, self._block), np.float32)
        if isinstance(gradient, CompiledGradient):
            self._gradient = gradient
        else:
            _, x, g = self.state[..., : self.lanes].reshape(3, len(self._rows), -1, len(coordinates))
            self._bound = ArrayGradient(gradient, x, g)
            self._gradient = self._bound.compiled

    def _seed(self, streams: Sequence[bytes], coordinates: range) -> Any:
        words = aligned_zeros((8, self.pitch), np.uint32)
        identity = self.unflatten(words[:4])
        identity[...] = np.frombuffer(b"".join(streams), "<u4").reshape(-1, 4).T[..., None, None]
        identity[0] ^= np.arange(coordinates.start, coordinates.stop, dtype=np.uint32)
        identity[1] ^= np.arange(self.shape[1], dtype=np.uint32)[:, None]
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
        return bool(abs(self.state[0]).max() < self._speed_limit(scale))

    def runaways(self, scale: float = 1.0) -> Any:
        """Which (level, stream) are not."""
        return ~(abs(self.current()[0]).max(axis=(2, 3)) < self._speed_limit(scale))

    def _speed_limit(self, scale: float) -> float:
        return float(_RUNAWAY * scale * np.sqrt(self.coupling.c))

    def place(self, v: Array | float, x: Array | float) -> None:
        """Put the chains at v and x, which broadcast to (level, stream, chain, coordinate)."""
        state = self.unflatten(self.state)
        state[0, self._rows], state[1, self._rows] = v, x
        if any(level.scheme.name.strip("o").endswith("b") for level in self.coupling.levels):
            # These schemes open a step with the gradient that closed the last one.
            first_gradient = assemble(self.coupling, [])._replace(
                segments=np.array([[0, 1, 1]]), instructions=np.array([[GRADIENT, len(self._rows), 0, 0, 0]])
            )
            self.run(first_gradient, self.new_draws(0))

    def new_draws(self, count: int) -> Array:
        """Room for that many draws, as (v or x, level, draw, lane)."""
        return np.asarray(aligned_zeros((2, len(self._rows), count, self.pitch)))

    def run(self, program: Program, draws: Array, first: int = 0) -> None:
        """Carry out a program, and put its draws in `draws` from number `first` on."""
        if len(self._normals) < program.normal_rows:
            self._normals = aligned_zeros((program.normal_rows, self._block), np.float32)
        state = self.state.reshape(-1, self.pitch)
        arrays = state, self.words, self._normals
        if _execute(program, *arrays, self._gradient, self._padded, draws, first) != SUCCESS:
            raise self._bound.failure()
