"""Targets that hold large arrays and have compiled gradients."""

from abc import abstractmethod
from typing import Self

import numpy as np
from pydantic import model_validator

from ubusweep.kernels.blas import dgemm_address
from ubusweep.kernels.projections import Projected, fill_projected
from ubusweep.metrics import Array
from ubusweep.targets.base import Target

MAX_BYTES = 2**32


class TabulatedTarget(Target):
    @model_validator(mode="after")
    def _possible(self) -> Self:
        self.check_keys()
        if self.bytes_held > MAX_BYTES:
            raise ValueError(
                f"d = {self.d} is too large for {self.kind}: its arrays would take "
                f"{self.bytes_held / 2**30:,.2f} GiB, and the limit is {MAX_BYTES // 2**30} GiB"
            )
        return self

    def check_keys(self) -> None:
        """Raise `ValueError` if the keys do not fit together."""

    def as_rows(self, x: Array) -> Array:
        """x as the compiled gradients need it. They check no bounds themselves."""
        x = np.ascontiguousarray(x, np.float64)
        if x.ndim != 2 or x.shape[1] != self.d:
            raise ValueError(f"x must have shape (n, {self.d}), not {x.shape}")
        return x


class ProjectedTarget(TabulatedTarget):
    """f sees x through its projections on the rows of a table."""

    @property
    @abstractmethod
    def gradient_function(self) -> Projected: ...

    def grad(self, x: Array) -> Array:
        x = self.as_rows(x)
        g = np.empty_like(x)
        fill_projected(self.gradient_function, dgemm_address(), x, g, 1)
        return g
