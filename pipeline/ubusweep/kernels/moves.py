"""Points that lie along a few directions from a state."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ubusweep.kernels.compiling import inline, kernel
from ubusweep.kernels.lanes import WIDTH, fma, load, row, store
from ubusweep.metrics import Array


class Moves(NamedTuple):
    """Among some vectors, point k is the first plus `distance[k]` times the one numbered `along[k]`."""

    along: NDArray[np.intp]
    distance: Array

    def part(self, start: int, stop: int) -> Moves:
        return Moves(self.along[start:stop], self.distance[start:stop])


@inline
def spread(vectors: Any, moves: Any, size: int, points: Any) -> None:
    """The pointers lead to rows of `size` numbers."""
    whole = size - size % WIDTH
    for point in range(len(moves.along)):
        direction, distance, to = moves.along[point] * size, moves.distance[point], point * size
        for at in range(0, whole, WIDTH):
            store(points, to + at, fma(load(vectors, direction + at), distance, load(vectors, at)))
        for at in range(whole, size):
            points[to + at] = fma(vectors[direction + at], distance, vectors[at])


@kernel
def fill_points(vectors: Array, moves: Any, points: Array) -> None:
    """Both arrays are contiguous, and have rows of one size."""
    spread(row(vectors, 0), moves, vectors[0].size, row(points, 0))
