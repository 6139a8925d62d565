"""Bayesian multinomial regression on real data."""

import math
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, StrictInt

from ubusweep.kernels.lanes import padded, padded_length
from ubusweep.kernels.projections import SOFTMAX, Projected
from ubusweep.metrics import Array
from ubusweep.records import Whole
from ubusweep.targets.base import BoundedTarget, Constant, proved_constants
from ubusweep.targets.columns import Layout
from ubusweep.targets.dataset import DIGITS, Dataset, read_dataset
from ubusweep.targets.tabulated import ProjectedTarget
from ubusweep.threads import one_blas_thread

PathText = Annotated[str, BeforeValidator(lambda value: str(value) if isinstance(value, Path) else value)]
Names = Annotated[
    tuple[str, ...], BeforeValidator(lambda value: (value,) if isinstance(value, str) else value)
]


class Multinomial(ProjectedTarget, BoundedTarget):
    """f(x) = m‖x‖²/2 - Σᵢ log softmax(uᵢ·x₁, ..., uᵢ·x_K)[yᵢ], where x holds the K classes' xₖ in turn.

    Every example is used. Its d/K predictors uᵢ are an intercept and random mixtures of the data's columns,
    made orthogonal and of equal length, so each one that a larger d adds is as well measured as the rest.
    """

    kind = "multinomial"
    path_keys = ("data",)

    data: PathText = DIGITS
    label: str | StrictInt | None = None
    ignore: Names = ()
    decimal: Literal[".", ","] | None = None
    seed: Whole = 0

    def check_keys(self) -> None:
        classes, largest = self.dataset.classes, self.dataset.classes * (self.dataset.rank + 1)
        if self.d % classes or self.d > largest:
            raise ValueError(
                f"d = {self.d} is impossible for {self.data}: with {classes} classes and {self.dataset.rank} "
                f"independent columns, d must be a multiple of {classes} up to {largest}"
            )

    @cached_property
    def dataset(self) -> Dataset:
        return read_dataset(self.data, Layout(self.label, self.ignore, self.decimal))

    @property
    def bytes_held(self) -> int:
        table = 8 * padded_length(len(self.dataset.labels)) * (self.d // self.dataset.classes)
        return self.dataset.features.nbytes + self.dataset.labels.nbytes + table + 16 * self.d

    def identity(self) -> dict[str, Any]:
        return {"kind": self.kind, "m": self.m, "L": self.L, "seed": self.seed, "data": self.dataset.digest}

    @cached_property
    def _table(self) -> Array:
        """UᵀU = 2(L - m)·I, because softmax has a curvature of at most 1/2."""
        columns = self.dataset.rescaled()
        shape = (self.d // self.dataset.classes - 1, columns.shape[1])
        mixtures = np.random.default_rng(self.seed).standard_normal(shape)
        with one_blas_thread():
            q, r = np.linalg.qr(np.column_stack([np.ones(len(columns)), columns @ mixtures.T]))
        return padded(q * np.copysign(math.sqrt(2 * (self.L - self.m)), np.diag(r)))

    @property
    def predictors(self) -> Array:
        """U, an array (examples, d/K)."""
        return self._table[: len(self.dataset.labels)]

    @cached_property
    def _class_sums(self) -> Array:
        sums = np.zeros((self.dataset.classes, self._table.shape[1]))
        np.add.at(sums, self.dataset.labels, self.predictors)
        return sums

    @cached_property
    def _longest(self) -> float:
        return float(np.linalg.norm(self.predictors, axis=1).max())

    @property
    def _units(self) -> int:
        return self.dataset.classes

    @property
    def _projected(self) -> Projected:
        sums = self._class_sums.ravel()
        return Projected(SOFTMAX, self._table, self.m, units=self._units, data=sums, longest=self._longest)

    def potential(self, x: Array) -> Array:
        from scipy.special import logsumexp

        logits = x.reshape(len(x), self.dataset.classes, -1) @ self.predictors.T
        misfit = logsumexp(logits, axis=1).sum(axis=1) - x @ self._class_sums.ravel()
        return self.m / 2 * np.sum(x * x, axis=1) + misfit

    @property
    def constants(self) -> Mapping[str, Constant]:
        """L1s ≤ κ‖U‖² max ‖uᵢ‖ by Schur's inequality, where κ bounds log-sum-exp's third derivative.

        Along a unit y that derivative is diag(q) - qpᵀ - pqᵀ, with q = (diag(p) - ppᵀ)y. Its squared
        Frobenius norm is at most ‖q‖²(1 + 2‖p‖²), and ‖q‖ ≤ min(1/2, 1 - ‖p‖²), so κ² = 1/2 will do.
        """
        return proved_constants(self.m, self.L, math.sqrt(2) * (self.L - self.m) * self._longest)
