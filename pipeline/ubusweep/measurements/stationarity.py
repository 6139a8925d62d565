"""Whether the chain that stands in for the target had reached it by the end of the burn-in."""

import math

import numpy as np

from ubusweep.estimators import mixing
from ubusweep.estimators.batch import Batch, part_boundaries
from ubusweep.kernels.sums import position_moments
from ubusweep.measurements.base import Records, per_seed
from ubusweep.metrics import Array
from ubusweep.study.problem import Problem, relaxation_time

NOT_STATIONARY = "the reference chains had not forgotten their start: lengthen burn_in and time"
MAX_MISSING_VARIANCE = 0.005  # the share that chains from one point may still lack


class Wander:
    """How far one level's positions move over a run. Its `totals` belong in the gatherer's."""

    size = 2

    def __init__(self, problem: Problem, mode: Array, seeds: int, draws: int, level: int) -> None:
        self._mode, self._draws, self._level = mode, draws, level
        self.totals = {"halves": np.zeros((seeds, 2, problem.chains, problem.d)), "squares": np.zeros(seeds)}

    def add(self, batch: Batch) -> None:
        centre = np.tile(self._mode[batch.span], batch.seeds * batch.chains)
        sums, squares = position_moments(batch.buffer, batch.shape, self._level, centre)
        half = int(batch.first >= part_boundaries(self._draws)[1])
        self.totals["halves"][:, half, :, batch.span] += sums.reshape(batch.shape[1:])
        self.totals["squares"] += per_seed(squares, batch.seeds)

    def records(self) -> Array:
        """For each seed, the squares of x between the run's half-means, and about its mean."""
        draws, half = self._draws, part_boundaries(self._draws)[1]
        records = []
        for (first, second), squares in zip(self.totals["halves"], self.totals["squares"], strict=True):
            between_halves = np.sum((first / max(half, 1) - second / (draws - half)) ** 2)
            records.append([between_halves, (squares - np.sum((first + second) ** 2) / draws) / draws])
        return np.array(records)


def split_wander(records: Records) -> list[Array]:
    """Records that start with a `Wander`'s, as that and the rest, each (seed, field)."""
    return np.hsplit(np.concatenate(list(records())), [Wander.size])


def relaxation_seen(problem: Problem, wander: Array, time: float, curvature: float = math.inf) -> float:
    """From the seeds' `Wander.records`. A stated m is not trusted, and a proved one may be pessimistic."""
    between_halves, within_run = wander.mean(axis=0)
    relaxation = max(mixing.measured_relaxation(between_halves, within_run, time), 2 / problem.gamma)
    if curvature < problem.L:  # one that the run has shown
        slowest = relaxation_time(curvature, problem.gamma, problem.c) if curvature > 0 else math.inf
        relaxation = max(relaxation, slowest)
    return min(relaxation, problem.relaxation_time) if problem.constants["m"][1] == "proved" else relaxation


def is_stationary(problem: Problem, wander: Array) -> bool:
    relaxation = relaxation_seen(problem, wander, problem.time)
    return math.exp(-2 * problem.burn_in / relaxation) <= MAX_MISSING_VARIANCE
