"""Gathering a cell's statistics again from its stored states."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from ubusweep.errors import WorkError
from ubusweep.estimators.batch import Batch, batch_end
from ubusweep.kernels.lanes import aligned_zeros
from ubusweep.measurements import measurement_at
from ubusweep.metrics import Array
from ubusweep.simulate import batch_capacity
from ubusweep.store.cells import Cells, Outcome
from ubusweep.store.schema import HEADER
from ubusweep.study.cells import Point
from ubusweep.targets import Target


class _Chunk:
    """Room for one chunk of states, used again for the next. With one chain nothing is copied."""

    def __init__(self, levels: int, chains: int, draws: int, slab: int) -> None:
        self._chains, self._shape = chains, (2, levels, draws, chains * slab)
        # With room to spare, for `from_draw` to start anywhere in the first level.
        self._memory = aligned_zeros((math.prod(self._shape) + draws * chains * slab,))
        as_stored = 2, levels, chains, draws, slab
        self.stored = self.from_draw(0).reshape(as_stored) if chains == 1 else np.empty(as_stored)

    def from_draw(self, draw: int) -> Array:
        """A `Batch`'s buffer. Unlike a slice it is contiguous, as the kernels were compiled for."""
        start = draw * self._shape[-1]
        return np.asarray(self._memory[start : start + math.prod(self._shape)].reshape(self._shape))

    def interleave_chains(self, width: int) -> None:
        """A store keeps each chain's draws together, and a batch each draw's chains."""
        if self._chains > 1:
            lanes = self.from_draw(0)[..., : self._chains * width]
            # One item for each state, since NumPy copies short rows of numbers slowly.
            state = np.dtype((np.void, 8 * width))
            lanes.view(state)[...] = self.stored[..., :width].view(state)[..., 0].swapaxes(2, 3)


def _stored_batches(cells: Cells, point: Point, seed: int, levels: int) -> Iterator[Batch]:
    """Each is overwritten by a later one."""
    problem, length = cells.problem, cells.draws_per_chunk
    draws, capacity = len(problem.walk(point).kept), batch_capacity(problem, 1)
    chunk = _Chunk(levels, problem.chains, length, problem.slab)
    for coordinates, start in cells.chunk_starts(point):
        cells.read_states(point, seed, start, coordinates, chunk.stored)
        chunk.interleave_chains(len(coordinates))
        first, stop = start, min(draws, start + length)
        while first < stop:
            end = min(stop, batch_end(first, draws, capacity))
            yield Batch(chunk.from_draw(first - start), first, end - first, 1, problem.chains, coordinates)
            first = end


def replay(
    cells: Cells, target: Target, point: Point, seed: int, abandoned: Callable[[], bool] = bool
) -> Array:
    """A cell's record, as a block of one."""
    stored = next(cells.records(point, [seed]))
    if stored[0, 0] != Outcome.FINISHED:
        return stored
    measurement = measurement_at(cells.problem, point)
    gatherer = measurement.gatherer(target, [seed], len(cells.problem.walk(point).kept))
    for batch in _stored_batches(cells, point, seed, len(measurement.levels)):
        if abandoned():
            raise WorkError(f"the replay of {point} was stopped")
        gatherer.add(batch)
    return np.hstack([stored[:, :HEADER], gatherer.records()])
