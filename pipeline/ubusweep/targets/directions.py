"""Tables of random unit directions."""

import math

import numpy as np

from ubusweep.kernels.lanes import aligned_zeros, padded_length
from ubusweep.metrics import Array
from ubusweep.threads import one_blas_thread


def unit_directions(count: int, d: int, rng: np.random.Generator) -> Array:
    """Independent rows, uniform on the sphere, and then `padded` in place: there is never a second copy."""
    table = aligned_zeros((padded_length(count), d))
    directions = rng.standard_normal(out=table[:count])
    directions /= np.sqrt(np.einsum("ij,ij->i", directions, directions))[:, None]
    return np.asarray(table)


def squared_norm_bound(table: Array, count: int) -> float:
    """A bound on the largest eigenvalue of tableᵀ·table, for `count` unit directions.

    It is the eigenvalue's limit in high dimension unless the table exceeds that. Small tables fall well
    short of the limit, so scaling by their own eigenvalue would make the target drift with d.
    """
    from scipy.linalg import eigvalsh

    d = table.shape[1]
    with one_blas_thread():
        (largest,) = eigvalsh((table.T @ table).T, subset_by_index=(d - 1, d - 1), overwrite_a=True)
    # Rounding up hides the last bits, which depend on the processor.
    return max((1 + math.sqrt(count / d)) ** 2, math.ceil(largest * 1024) / 1024)
