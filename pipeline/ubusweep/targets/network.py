"""The posterior of a two-layer network's hidden weights."""

import math
from collections.abc import Mapping
from functools import cached_property

import numpy as np

from ubusweep.kernels.lanes import padded, padded_length
from ubusweep.kernels.projections import SQUARED_ERROR, Projected
from ubusweep.metrics import Array
from ubusweep.records import Count, Positive, Real, Whole
from ubusweep.targets.base import TANH_CURVATURE, Constant, proved_constants, require_order
from ubusweep.targets.directions import squared_norm_bound, unit_directions
from ubusweep.targets.tabulated import ProjectedTarget


class Network(ProjectedTarget):
    """f(x) = λ‖x‖²/2 + β Σᵢ (Σₖ tanh(uᵢ·xₖ)/√width - yᵢ)²/2, where x holds `width` units xₖ in turn.

    There are 2d random unit inputs uᵢ, and yᵢ = ±1 is the sign of a random network of the same shape. The
    output layer is fixed, since the Hessian would otherwise be unbounded. λ and β are chosen so that the
    Hessian lies between m and L, and m may be negative.
    """

    kind = "network"

    m: Real = 1.0
    L: Positive = 10.0
    width: Count = 4
    seed: Whole = 0

    def check_keys(self) -> None:
        require_order(self.m, self.L)
        if self.prior <= 0:
            lowest = -self.L * self._bend / (1 + self._bend)
            raise ValueError(
                f"m = {self.m:g} leaves no Gaussian prior: with this L it must exceed {lowest:.4g}"
            )
        if self.d % self.width:
            raise ValueError(f"d = {self.d} must be a multiple of the network's width, {self.width}")

    @property
    def bytes_held(self) -> int:
        return 8 * (padded_length(2 * self.d) * (self.d // self.width + 1) + self.d)

    @property
    def _largest_error(self) -> float:
        """A bound on |output - y|/√width."""
        return 1 + 1 / math.sqrt(self.width)

    @property
    def _bend(self) -> float:
        """In its projections, one example's loss has a Hessian between -bend and 1 + bend."""
        return self._largest_error * TANH_CURVATURE

    @property
    def _strength(self) -> float:
        """A bound on β‖U‖²."""
        return (self.L - self.m) / (1 + 2 * self._bend)

    @cached_property
    def prior(self) -> float:
        """λ."""
        return self.m + self._bend * self._strength

    @cached_property
    def noise_precision(self) -> float:
        """β."""
        return self._strength / squared_norm_bound(self._table, 2 * self.d)

    @cached_property
    def _table(self) -> Array:
        return unit_directions(
            2 * self.d, self.d // self.width, np.random.default_rng([self.seed, self.d, 0])
        )

    @cached_property
    def _wanted(self) -> Array:
        teacher = np.random.default_rng([self.seed, self.d, 1]).standard_normal((1, self.d))
        return padded(np.copysign(math.sqrt(self.width), self._outputs(teacher)[0]))

    @property
    def inputs(self) -> Array:
        """U, an array (2d, d/width)."""
        return self._table[: 2 * self.d]

    @property
    def labels(self) -> Array:
        """y."""
        return np.sign(self._wanted[: 2 * self.d])

    def _outputs(self, x: Array) -> Array:
        weights = x.reshape(len(x), self.width, -1)
        pieces = np.array_split(self.inputs, 1 + self.width // 16)  # so that memory does not grow with width
        sums = [np.tanh(weights @ piece.T).sum(axis=1) for piece in pieces]
        return np.hstack(sums) / math.sqrt(self.width)

    @property
    def _units(self) -> int:
        return self.width

    @property
    def _projected(self) -> Projected:
        scale = self.noise_precision / self.width
        return Projected(SQUARED_ERROR, self._table, self.prior, scale, self._units, self._wanted)

    def potential(self, x: Array) -> Array:
        errors = self._outputs(x) - self.labels
        return (self.prior * np.sum(x * x, axis=1) + self.noise_precision * np.sum(errors**2, axis=1)) / 2

    @property
    def constants(self) -> Mapping[str, Constant]:
        """L1s is bounded as for `Ridge`, through the third derivative of one example's loss.

        That has three terms in tanh'·tanh'', and one in the error times tanh''', which is at most 2.
        """
        one_example = TANH_CURVATURE * (1 + 2 / math.sqrt(self.width)) + 2 * self._largest_error
        return proved_constants(self.m, self.L, self._strength * one_example)
