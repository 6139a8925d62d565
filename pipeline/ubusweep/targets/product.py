"""A product of identical non-Gaussian densities."""

import math
from collections.abc import Mapping
from functools import cached_property

import numpy as np
from pydantic import field_validator

from ubusweep.errors import LARGEST, SMALLEST
from ubusweep.kernels.forces import LogCosh
from ubusweep.metrics import Array
from ubusweep.records import Positive, Real
from ubusweep.targets.base import TANH_CURVATURE, Constant, proved_constants
from ubusweep.targets.separable import SeparableTarget


class Product(SeparableTarget):
    """f(x) = Σ m·xᵢ²/2 + (L - m)/b² · log cosh(b(xᵢ - s)), with b the sharpness and s the shift."""

    kind = "product"
    sharpness: Positive = 1.0
    shift: Real = 0.0

    @field_validator("m", "sharpness")
    @classmethod
    def _in_range(cls, value: float) -> float:
        if not SMALLEST <= value <= LARGEST:
            raise ValueError(f"must be between {SMALLEST:g} and {LARGEST:g}, not {value:g}")
        return value

    @property
    def _height(self) -> float:
        return (self.L - self.m) / self.sharpness

    def grad(self, x: Array) -> Array:
        return self.m * x + self._height * np.tanh(self.sharpness * (x - self.shift))

    def terms(self, x: Array) -> Array:
        """Each coordinate's share of f."""
        y = self.sharpness * (x - self.shift)
        return np.asarray(
            self.m * x * x / 2 + self._height / self.sharpness * (np.logaddexp(y, -y) - math.log(2))
        )

    def potential(self, x: Array) -> Array:
        return np.asarray(self.terms(x).sum(axis=-1))

    def lane_gradient(self, chains: int, coordinates: range) -> LogCosh:
        return LogCosh(self.m, self._height, self.sharpness, self.shift)

    @property
    def constants(self) -> Mapping[str, Constant]:
        return proved_constants(self.m, self.L, (self.L - self.m) * self.sharpness * TANH_CURVATURE)

    @cached_property
    def mode(self) -> Array:
        if not self.shift or self.m == self.L:
            return np.zeros(self.d)
        from scipy.optimize import brentq

        return np.full(self.d, brentq(self.grad, *sorted((0, self.shift))))
