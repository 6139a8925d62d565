"""The kernels' random numbers, drawn outside the stepping loop."""

import numba
import numpy as np

from ubusweep.kernels import noise
from ubusweep.kernels.lanes import WIDTH, row, store
from ubusweep.kernels.program import SHARED


@numba.njit
def _fill(words, normals):
    for pair in range(0, len(normals), 2):
        lanes = words.shape[1]
        for lane in range(0, lanes, WIDTH):
            (one, other), state = noise.next_normals(noise.load_state(row(words, 0), lanes, lane))
            noise.store_state(row(words, 0), lanes, lane, state)
            store(row(normals, pair), lane, one)
            store(row(normals, pair + 1), lane, other)


def next_normals(ensemble, count):
    """The next normals of each lane, as (count, lane), without advancing the ensemble."""
    turns = noise.SHARING // WIDTH if ensemble.batch == SHARED else 1
    normals = np.empty(((count + count % 2) * turns, ensemble.words.shape[1]), np.float32)
    _fill(ensemble.words[:4].copy(), normals)
    # From (normal, turn, group, stream) to (normal, group, turn, stream).
    normals = (
        normals.reshape(count + count % 2, turns, -1, WIDTH).swapaxes(1, 2).reshape(count + count % 2, -1)
    )
    return normals[:count, : ensemble.lanes].astype(float)
