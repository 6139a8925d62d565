"""Features for diagonal Gaussians, where each coordinate's v², vx and x² are complete."""

import numpy as np

from ubusweep.estimators.batch import Batch
from ubusweep.estimators.features.base import Basis, Features, Sums, mixed_products
from ubusweep.estimators.ladder import Ladder
from ubusweep.kernels.sums import add_second_moments
from ubusweep.targets import Gaussian

# Coordinates whose eigenvalues are this close are pooled. That loses the square of it, over 24, of the
# distance, and keeps a cell's statistics small at any d.
_GROUP_RATIO = 1.02
_MIXING = np.array([[[2, 0], [0, 0]], [[0, 1], [1, 0]], [[0, 0], [0, 2]]], float)  # of the vectors v and x


class QuadraticFeatures(Features):
    def __init__(self, target: Gaussian, ladder: Ladder, c: float) -> None:
        super().__init__(ladder, c)
        bins = (np.log(target.eigenvalues / target.m) / np.log(_GROUP_RATIO)).astype(np.intp)
        used = np.bincount(bins) > 0
        self._groups = (np.cumsum(used) - 1)[bins]
        self.basis = Basis(int(used.sum()), 3, [True] * 3, [False, False, True], missed=1e-4, linearised=1)

    def reset(self, seeds: int, draws: int) -> None:
        self.totals = {"moments": np.zeros((2, seeds, len(self.ladder.levels), self.basis.groups, 3))}

    def add(self, batch: Batch, part: int) -> None:
        add_second_moments(batch.buffer, batch.shape, self._groups[batch.span], self.totals["moments"][part])

    def sums(self, seed: int) -> Sums:
        moments = self.totals["moments"][:, seed]
        sides = np.tensordot(self.ladder.sides, moments.sum(axis=0), 1)
        return Sums(moments, mixed_products(_MIXING, sides[..., [[0, 1], [1, 2]]]))
