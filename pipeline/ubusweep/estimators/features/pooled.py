"""Features for product targets, pooled over the coordinates.

Draws go into a histogram of (v, x), so their cost does not depend on how rich the basis is.
"""

import math

import numpy as np

from ubusweep.estimators.batch import Batch
from ubusweep.estimators.features.base import Basis, Features, Sums
from ubusweep.estimators.features.pooled_basis import CORE, DEGREES, pooled_grid
from ubusweep.estimators.ladder import FINE, Ladder
from ubusweep.kernels.sums import deposit
from ubusweep.metrics import Array
from ubusweep.targets import Product

# Samples' worth of the known target mixed into G, so that a region few draws reach is not taken as empty.
_PRIOR_SAMPLES = 500


def _sharpened(nodes: Array) -> Array:
    """Undo, to second order, the blur of sharing a draw between neighbouring nodes on the first axis."""
    sharpened = nodes.copy()
    sharpened[1:-1] -= np.diff(nodes, 2, axis=0) / 12
    return sharpened


class PooledFeatures(Features):
    basis = Basis(1, len(DEGREES), CORE.tolist(), (DEGREES == 0).tolist(), missed=2e-4, linearised=0.25)

    def __init__(self, target: Product, ladder: Ladder, c: float) -> None:
        super().__init__(ladder, c)
        self._grid = grid = pooled_grid(target)
        self._origins = grid.u[0] * math.sqrt(c), grid.x[0]
        self._scales = 1 / (grid.u[1] - grid.u[0]) / math.sqrt(c), 1 / (grid.x[1] - grid.x[0])

    def reset(self, seeds: int, draws: int) -> None:
        self.totals = {
            "weights": np.zeros((2, seeds, len(self.ladder.levels), len(self._grid.x), len(self._grid.u)))
        }

    def add(self, batch: Batch, part: int) -> None:
        deposit(batch.buffer, batch.shape, self._origins, self._scales, self.totals["weights"][part])

    def sums(self, seed: int) -> Sums:
        grid, weights = self._grid, self.totals["weights"][:, seed]
        # Only differences between levels are used, and taking them first keeps their digits.
        by_degree = (weights - weights[:, FINE, None]) @ _sharpened(grid.hermite)
        features = (_sharpened(grid.values).T @ by_degree)[..., np.arange(len(DEGREES)), DEGREES]
        sides = np.tensordot(self.ladder.sides, weights[0] + weights[1], 1)
        samples = sides[0].sum()
        outside = 1 - sides[0, 1:-1, 1:-1].sum() / samples
        return Sums(
            features[:, :, None],
            np.array([[self._gradient_products(side, samples)] for side in sides]),
            outside,
        )

    def _gradient_products(self, weights: Array, samples: float) -> Array:
        grid, size = self._grid, len(DEGREES)
        pairs = (grid.hermite[:, :, None] * grid.hermite[:, None]).reshape(len(grid.u), -1)
        moments = _sharpened(weights @ _sharpened(pairs)).reshape(len(grid.x), *grid.hermite.shape[1:] * 2)
        moments += _PRIOR_SAMPLES * grid.density[:, None, None] * np.eye(moments.shape[-1])
        # Each feature's derivative in v or in x is one function of x times one Hermite polynomial.
        in_v = grid.values * np.sqrt(DEGREES / self.c)
        factors = np.stack([in_v, grid.slopes], axis=-1).reshape(len(grid.x), -1)
        degrees = np.stack([np.maximum(DEGREES - 1, 0), DEGREES], axis=-1).ravel()
        products = np.empty((2 * size, 2 * size))
        for degree in range(moments.shape[-1]):
            rows = degrees == degree
            products[rows] = factors[:, rows].T @ (factors * moments[:, degree, degrees])
        return products.reshape(size, 2, size, 2) * samples / (samples + _PRIOR_SAMPLES)
