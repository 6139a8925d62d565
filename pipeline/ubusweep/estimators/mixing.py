"""Whether chains had time to forget their start, judged from their own movement."""

import math

import numpy as np

from ubusweep.metrics import Array


def _variance_of_mean(length: Array) -> Array:
    """Of an Ornstein-Uhlenbeck process of unit variance, over `length` relaxation times."""
    return np.asarray(2 * (length + np.expm1(-length)) / length**2)


_LENGTHS = np.geomspace(1e6, 0.5, 200)
_WANDER = (
    4 * (_variance_of_mean(_LENGTHS / 2) - _variance_of_mean(_LENGTHS)) / (1 - _variance_of_mean(_LENGTHS))
)


def measured_relaxation(between_halves: float, within_run: float, time: float) -> float:
    """The relaxation time that would set a run's two half-means this far apart, given its variance.

    Both arguments are mean squares. It is infinite where the run is too short to tell.
    """
    if not between_halves < _WANDER[-1] * within_run:
        return math.inf
    return time / float(np.interp(between_halves / within_run, _WANDER, _LENGTHS))


def slowest_curvature(positions: Array, gradients: Array) -> float:
    """The curvature along which the seeds' mean positions, the rows, differ most.

    A slow direction stands out there, however many fast ones there are and however it is turned.
    """
    positions, gradients = positions - positions.mean(axis=0), gradients - gradients.mean(axis=0)
    spreads, combinations = np.linalg.eigh(positions @ positions.T)
    if not spreads[-1] > 0:
        return math.inf
    return float((combinations[:, -1] @ positions) @ (combinations[:, -1] @ gradients) / spreads[-1])


def transient(relaxation: float, burn_in: float, time: float) -> float:
    """The share of the variance that chains from one point still lack, on average over the run."""
    if math.isinf(relaxation):
        return 1.0
    rate = 2 / relaxation
    return math.exp(-rate * burn_in) * -math.expm1(-rate * time) / (rate * time)
