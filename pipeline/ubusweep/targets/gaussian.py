"""The Gaussian target, whose bias is known exactly."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from pydantic import field_validator, model_validator

from ubusweep.kernels.forces import Diagonal
from ubusweep.kernels.lanes import padded
from ubusweep.metrics import Array
from ubusweep.records import Positive
from ubusweep.targets.base import Constant, proved_constants, require_order
from ubusweep.targets.separable import SeparableTarget, of_copies


class Gaussian(SeparableTarget):
    """f(x) = Σ λᵢxᵢ²/2, with λ spaced from m to L, or a list that is repeated to fill d."""

    kind = "gaussian"
    spectrum: Literal["linear", "geometric"] | tuple[Positive, ...] = "linear"

    @field_validator("spectrum", mode="wrap")
    @classmethod
    def _known_spectrum(cls, value: Any, validate: Any) -> Any:
        try:
            if spectrum := validate(value):
                return spectrum
        except ValueError:
            pass
        raise ValueError(f"must be 'linear', 'geometric' or a list of positive numbers, not {value!r:.60}")

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if isinstance(self.spectrum, tuple):
            if self.d % len(self.spectrum):
                raise ValueError(
                    f"d = {self.d} is not a multiple of the {len(self.spectrum)} listed eigenvalues"
                )
            for key, value in (("m", min(self.spectrum)), ("L", max(self.spectrum))):
                if key in self.model_fields_set and getattr(self, key) != value:
                    raise ValueError(
                        f"{key} = {getattr(self, key):g}, but the listed spectrum gives {value:g}"
                    )
                self.__dict__[key] = value
        require_order(self.m, self.L)
        return self

    @cached_property
    def eigenvalues(self) -> Array:
        if isinstance(self.spectrum, tuple):
            return np.resize(self.spectrum, self.d)
        return (np.linspace if self.spectrum == "linear" else np.geomspace)(self.m, self.L, self.d)

    def grad(self, x: Array) -> Array:
        return self.eigenvalues * x

    def potential(self, x: Array) -> Array:
        return np.asarray((x * x) @ self.eigenvalues / 2)

    def lane_gradient(self, chains: int, coordinates: range) -> Diagonal:
        return Diagonal(padded(of_copies(self.eigenvalues, coordinates)[None].repeat(chains, axis=0).ravel()))

    @property
    def constants(self) -> Mapping[str, Constant]:
        return proved_constants(self.m, self.L, 0.0)

    @cached_property
    def mode(self) -> Array:
        return np.zeros(self.d)
