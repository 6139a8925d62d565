"""A sum of functions of one direction each."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from ubusweep.kernels.lanes import padded_length
from ubusweep.kernels.projections import LOG_COSH, Projected
from ubusweep.metrics import Array
from ubusweep.records import Whole
from ubusweep.targets.base import TANH_CURVATURE, BoundedTarget, Constant, proved_constants
from ubusweep.targets.directions import squared_norm_bound, unit_directions
from ubusweep.targets.tabulated import ProjectedTarget


class Ridge(ProjectedTarget, BoundedTarget):
    """f(x) = m‖x‖²/2 + a Σ log cosh(wⱼ·x), over 2d random unit directions, with a‖W‖² ≤ L - m."""

    kind = "ridge"

    seed: Whole = 0

    @property
    def bytes_held(self) -> int:
        return 8 * self.d * (padded_length(2 * self.d) + 1)

    @cached_property
    def _table(self) -> Array:
        return unit_directions(2 * self.d, self.d, np.random.default_rng([self.seed, self.d]))

    @property
    def directions(self) -> Array:
        """W, an array (2d, d)."""
        return self._table[: 2 * self.d]

    @cached_property
    def amplitude(self) -> float:
        """a."""
        return (self.L - self.m) / squared_norm_bound(self._table, 2 * self.d)

    @property
    def _projected(self) -> Projected:
        return Projected(LOG_COSH, self._table, self.m, self.amplitude)

    def potential(self, x: Array) -> Array:
        z = x @ self.directions.T
        return self.m / 2 * np.sum(x * x, axis=1) + self.amplitude * np.logaddexp(z, -z).sum(axis=1)

    @cached_property
    def mode(self) -> Array:
        return np.zeros(self.d)

    @property
    def constants(self) -> Mapping[str, Constant]:
        """H'[y] = a Wᵀ diag(tanh''·Wy) W. For unit rows, ‖Wᵀ diag(u) W‖_F ≤ ‖W‖‖u‖ by Schur's inequality."""
        return proved_constants(self.m, self.L, (self.L - self.m) * TANH_CURVATURE)
