"""The statistics that a cell of a bias study gathers in flight."""

from typing import Any

import numpy as np

from ubusweep.estimators.batch import Batch, part_boundaries
from ubusweep.estimators.features.base import DUAL_WEIGHTS, Basis, Features
from ubusweep.estimators.ladder import CHAIN, FINE, HALF
from ubusweep.kernels.sums import gap_moments
from ubusweep.measurements.base import NORMS, Gatherer, per_seed
from ubusweep.measurements.stationarity import Wander
from ubusweep.metrics import METRICS, Array
from ubusweep.study.problem import Problem

BIAS, LAST_CORRECTION, UBU_BIAS, DRIFT = CONTRASTS = range(4)


def record_type(basis: Basis, d: int) -> np.dtype[Any]:
    """The fields of a cell's statistics, all means over its draws and chains."""
    vectors = 0 if basis.mixing is None else len(basis.mixing[0][0]) + 2 * len(CONTRASTS)
    shapes = {
        "gaps": (len(METRICS), 2),  # squares of chain - fine and half - fine
        "wander": (Wander.size,),
        "outside": (),
        "shifts": (len(CONTRASTS), basis.groups, basis.size),
        "grams": (len(METRICS), 2, basis.groups, basis.size, basis.size),
        "vectors": (vectors, d),  # the base vectors, then each contrast's shifts in v and x
    }
    return np.dtype([(name, "<f8", shape) for name, shape in shapes.items()])


class BiasStatistics(Gatherer):
    def __init__(self, problem: Problem, features: Features, mode: Array, seeds: int, draws: int) -> None:
        self._problem, self._features, self._draws = problem, features, draws
        self._early, self._wander = part_boundaries(draws)[0], Wander(problem, mode, seeds, draws, FINE)
        features.reset(seeds, draws)
        self.totals = features.totals | self._wander.totals | {"gaps": np.zeros((seeds, 2, 3))}

    def add(self, batch: Batch) -> None:
        self._features.add(batch, int(batch.first >= self._early))
        for pair, level in enumerate((CHAIN, HALF)):
            self.totals["gaps"][:, pair] += per_seed(
                gap_moments(batch.buffer, batch.shape, level, FINE, 0), batch.seeds
            )
        self._wander.add(batch)

    def _contrasts(self, sums: Array) -> Array:
        """From sums (part, level, ...). The drift is the bias at the start of the run less that after."""
        parts = np.tensordot(self._features.ladder.contrasts, sums - sums[:, FINE, None], (1, 1))
        early, rest = parts[BIAS]
        drift = early / self._early - rest / (self._draws - self._early) if self._early else 0 * rest
        return np.concatenate([parts.sum(axis=1) / self._draws, [drift]]) / self._problem.chains

    def records(self) -> Array:
        basis, samples = self._features.basis, self._draws * self._problem.chains
        records = np.zeros(len(self.totals["gaps"]), record_type(basis, self._problem.d))
        records["wander"] = self._wander.records()
        for seed, record in enumerate(records):  # one at a time, so that its bits do not depend on the tile
            sums = self._features.sums(seed)
            record["gaps"] = NORMS @ self.totals["gaps"][seed].T / samples
            record["outside"] = sums.outside
            record["shifts"] = self._contrasts(sums.features)
            record["grams"] = np.einsum("mij,cgkilj->mcgkl", DUAL_WEIGHTS, sums.gradients) / samples
            if sums.states is not None and sums.vectors is not None:
                shifts = self._contrasts(sums.states).reshape(-1, self._problem.d)
                record["vectors"] = np.concatenate([sums.vectors / samples, shifts])
        return records.view(float).reshape(len(records), -1)
