"""Targets whose coordinates are independent, so that they can be run a range at a time."""

from abc import abstractmethod

import numpy as np

from ubusweep.kernels.forces import SeparableForce
from ubusweep.metrics import Array
from ubusweep.targets.base import SEEDS_PER_TILE, BoundedTarget


def of_copies(values: Array, coordinates: range) -> Array:
    """Those of the values, when they are repeated without end."""
    start = coordinates.start % len(values)
    stop = start + len(coordinates)
    return (values if stop <= len(values) else np.tile(values, -(-stop // len(values))))[start:stop]


class SeparableTarget(BoundedTarget):
    @abstractmethod
    def lane_gradient(self, chains: int, coordinates: range) -> SeparableForce:
        """The gradient on lanes that hold those coordinates of each chain in turn."""

    @property
    def seeds_per_tile(self) -> int:
        """Only as many as it takes to fill the vector registers."""
        return max(1, min(SEEDS_PER_TILE, 256 // self.d))
