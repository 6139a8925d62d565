"""The kernels' random numbers, drawn outside the stepping loop."""

import numba
import numpy as np

from ubusweep.kernels import noise
from ubusweep.kernels.lanes import WIDTH, row, store


@numba.njit
def _fill(words, normals):
    for pair in range(0, len(normals), 2):
        lanes = words.shape[1]
        for lane in range(0, lanes, WIDTH):
            one, other = noise.next_normals(row(words, 0), lanes, lane)
            store(row(normals, pair), lane, one)
            store(row(normals, pair + 1), lane, other)


def next_normals(ensemble, count):
    """The next normals of each lane, as (count, lane), without advancing the ensemble."""
    normals = np.empty((count + count % 2, ensemble.pitch), np.float32)
    _fill(ensemble.words[:4].copy(), normals)
    return normals[:count, : ensemble.lanes].astype(float)
