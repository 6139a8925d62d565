"""The kernels' random numbers, drawn outside the stepping loop."""

import numba
import numpy as np

from ubusweep.kernels.lanes import row
from ubusweep.kernels.noise import fill_normals


@numba.njit
def _fill(words, normals):
    for pair in range(0, len(normals), 2):
        lanes = words.shape[1]
        fill_normals(row(words, 0), lanes, row(normals, pair), row(normals, pair + 1), 0, lanes)


def next_normals(ensemble, count):
    """The next normals of each lane, as (count, lane), without advancing the ensemble."""
    normals = np.empty((count + count % 2, ensemble.pitch), np.float32)
    _fill(ensemble.words[:4].copy(), normals)
    return normals[:count, : ensemble.lanes].astype(float)
