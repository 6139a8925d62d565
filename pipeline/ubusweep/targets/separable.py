"""Targets whose coordinates are independent, so that they can be run a range at a time."""

from abc import abstractmethod

from ubusweep.kernels.forces import SeparableForce
from ubusweep.targets.base import SEEDS_PER_TILE, BoundedTarget


class SeparableTarget(BoundedTarget):
    @abstractmethod
    def lane_gradient(self, chains: int, coordinates: range) -> SeparableForce:
        """The gradient on lanes that hold those coordinates of each chain in turn."""

    @property
    def seeds_per_tile(self) -> int:
        """Only as many as it takes to fill the vector registers."""
        return max(1, min(SEEDS_PER_TILE, 256 // self.d))
