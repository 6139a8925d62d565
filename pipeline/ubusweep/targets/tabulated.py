"""Targets that hold large arrays and have compiled gradients."""

from abc import abstractmethod
from functools import cached_property
from typing import Self

import numpy as np
from pydantic import model_validator

from ubusweep.kernels.blas import dgemm_address
from ubusweep.kernels.compiling import HAS_AVX2
from ubusweep.kernels.moves import Moves
from ubusweep.kernels.projections import Projected, fill_moved, fill_projected, scratch_bytes
from ubusweep.kernels.thin import transposed_blocks
from ubusweep.metrics import Array
from ubusweep.targets.base import Target

MAX_BYTES = 2**32
_MAX_COPIED = 2**29  # bytes of a table; a larger one is not held twice for the sake of speed
_SHARED_PROJECTIONS_FROM = 16  # inputs; with fewer, a projection costs no more than combining two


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
    def _projected(self) -> Projected: ...

    @property
    def _units(self) -> int:
        """Those of `_projected`, known without building it."""
        return 1

    @property
    def bytes_working(self) -> int:
        return min(self.bytes_held, _MAX_COPIED) + scratch_bytes(self._units, self.d)

    @cached_property
    def gradient_function(self) -> Projected:
        field = self._projected
        if HAS_AVX2 and field.table.nbytes <= _MAX_COPIED:
            return field._replace(blocks=transposed_blocks(field.table))
        return field

    def grad(self, x: Array) -> Array:
        x = self.as_rows(x)
        g = np.empty_like(x)
        fill_projected(self.gradient_function, dgemm_address(), x, g, 1, 0)
        return g

    def grad_around(self, vectors: Array, moves: Moves, out: Array) -> None:
        if (field := self.gradient_function).table.shape[1] < _SHARED_PROJECTIONS_FROM:
            super().grad_around(vectors, moves, out)
        else:
            fill_moved(
                field, dgemm_address(), vectors.reshape(len(vectors), -1), moves, out.reshape(len(out), -1)
            )
