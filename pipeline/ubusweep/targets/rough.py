"""A target whose third derivative is bounded along any one direction, but not as a matrix."""

import math
from collections.abc import Mapping
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ubusweep.kernels.sign_sums import SPARE_ROWS, Cosines, fill_cosines
from ubusweep.metrics import Array
from ubusweep.records import Whole
from ubusweep.targets.base import Constant
from ubusweep.targets.tabulated import TabulatedTarget

_STRENGTH = 0.2


class Rough(TabulatedTarget):
    """f(x) = ‖x‖²/2 + a Σ cos(wₙ·x + θₙ), over N = d² random wₙ in {±1}^d, with a = 0.2·√(2/dN).

    As d grows L1 stays level and L1s grows as √d: it meets Paulin and Whalley's Assumption 2 but not 6.
    """

    kind = "rough"

    seed: Whole = 0

    @property
    def _packed_shape(self) -> tuple[int, int]:
        return self.d**2 + SPARE_ROWS, -(-self.d // 8)

    @property
    def bytes_held(self) -> int:
        return math.prod(self._packed_shape) + 8 * self.d * (self.d + 1)

    @cached_property
    def _signs(self) -> NDArray[np.uint8]:
        return np.random.default_rng([self.seed, self.d, 0]).integers(
            256, size=self._packed_shape, dtype=np.uint8
        )

    @cached_property
    def _half_turns(self) -> Array:
        return np.random.default_rng([self.seed, self.d, 1]).uniform(0, 2, self.d**2)

    @property
    def phases(self) -> Array:
        """θ."""
        return math.pi * self._half_turns

    @property
    def amplitude(self) -> float:
        """a."""
        return _STRENGTH * math.sqrt(2 / self.d**3)

    def frequencies(self, terms: slice = slice(None)) -> Array:
        """The wₙ as rows. All of them take 8d³ bytes."""
        return (
            2.0 * np.unpackbits(self._signs[: self.d**2][terms], axis=1, count=self.d, bitorder="little") - 1
        )

    @cached_property
    def gradient_function(self) -> Cosines:
        return Cosines(self._signs, self._half_turns, self.amplitude, self.d)

    def grad(self, x: Array) -> Array:
        x = self.as_rows(x)
        fill_cosines(self.gradient_function, x, g := np.empty_like(x), 1)
        return g

    def potential(self, x: Array) -> Array:
        total, phases = np.sum(x * x, axis=1) / 2, self.phases
        for start in range(0, self.d**2, self.d):
            terms = slice(start, start + self.d)
            total += self.amplitude * np.cos(x @ self.frequencies(terms).T + phases[terms]).sum(axis=1)
        return total

    @property
    def constants(self) -> Mapping[str, Constant]:
        """The edges of the semicircle that the Hessian's eigenvalues fill at a typical point of a large d.

        They are not bounds. Each d's own sampled range would make c = 1/L, and so the bias, jitter with d.
        """
        return {"m": Constant(1 - 2 * _STRENGTH, "sampled"), "L": Constant(1 + 2 * _STRENGTH, "sampled")}
