"""What every target provides."""

import math
from abc import abstractmethod
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from ubusweep.kernels.moves import Moves, fill_points
from ubusweep.kernels.projections import Projected
from ubusweep.kernels.sign_sums import Cosines
from ubusweep.metrics import Array
from ubusweep.records import Count, Positive, Record
from ubusweep.threads import one_blas_thread

MAX_DIMENSION = 10**8
SEEDS_PER_TILE = 8
TANH_CURVATURE = 4 / math.sqrt(27)
"""The largest |tanh''|."""


class Constant(NamedTuple):
    """A constant of the paper's assumptions, and how it is known. Only a user's own are `stated`."""

    value: float
    basis: Literal["proved", "sampled", "stated"]


def proved_constants(m: float, L: float, third: float) -> dict[str, Constant]:
    """`third` bounds L1s, and so L1 too."""
    values = {"m": m, "L": L, "L1": third, "L1s": third}
    return {name: Constant(value, "proved") for name, value in values.items()}


def require_order(m: float, L: float) -> None:
    if m > L:
        raise ValueError(f"m = {m:g} must not exceed L = {L:g}")


class Target(Record):
    """A density proportional to exp(-f) in d dimensions.

    The fields are the keys of a study's `[target]` table, and `d`. Building one checks them and nothing
    more: anything large is a `cached_property`.
    """

    section = "[target]"
    kind: ClassVar[str]
    path_keys: ClassVar[tuple[str, ...]] = ()
    """Keys that may name a file, which a study file gives relative to itself."""

    d: Annotated[Count, Field(le=MAX_DIMENSION)]

    def __eq__(self, other: object) -> bool:
        """By the keys alone: pydantic would compare the cached arrays too, and fail."""
        keys = type(self).model_fields
        return type(other) is type(self) and all(getattr(self, key) == getattr(other, key) for key in keys)

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """A target with other keys is built anew: pydantic would keep the cached arrays of the old ones."""
        if not update:
            return super().model_copy(deep=deep)
        return type(self)(**{key: getattr(self, key) for key in self.model_fields_set} | dict(update))

    @abstractmethod
    def grad(self, x: Array) -> Array:
        """∇f at each row of x, an array (n, d). A row's result depends on that row alone."""

    def replace_by_grad(self, x: Array) -> None:
        x[...] = self.grad(x)

    def grad_around(self, vectors: Array, moves: Moves, out: Array) -> None:
        """∇f at points made from (vector, n, d), written to (point, n, d). Both arrays are contiguous.

        Two points go into each call, so that a large matrix is read once for both.
        """
        for first in range(0, len(out), 2):
            fill_points(vectors, moves.part(first, first + 2), pair := out[first : first + 2])
            self.replace_by_grad(pair.reshape(-1, self.d))

    @abstractmethod
    def potential(self, x: Array) -> Array:
        """f at each row of x, up to a constant."""

    @property
    @abstractmethod
    def constants(self) -> Mapping[str, Constant]:
        """`m` and `L`, which bound the Hessian, and `L1` and `L1s` where they are known without sampling."""

    @property
    def gradient_function(self) -> Callable[[Array], Array] | Projected | Cosines:
        """`grad` in the form that the stepping loop calls fastest."""
        return self.grad

    def check(self) -> None:
        """Refuse faults that only show when the target is evaluated."""

    @property
    def convex(self) -> bool:
        """Whether strong convexity is guaranteed."""
        m = self.constants["m"]
        return m.value > 0 and m.basis != "sampled"

    @cached_property
    def mode(self) -> Array:
        """A point where the gradient vanishes, at which chains start."""
        from scipy.optimize import minimize, root

        # A start that is symmetric, as zero is for a network, could hold the search on a saddle.
        start = 1e-3 * np.random.default_rng(0).standard_normal(self.d)
        with one_blas_thread():
            near = minimize(self._value_and_gradient, start, jac=True, method="L-BFGS-B", tol=1e-13).x
            # Rounding in f stops that at half the digits. The gradient alone gives the rest.
            L = self.constants["L"].value
            options = {"sigma_0": 1 / L, "fatol": 1e-12 * (L * self.d) ** 0.5, "ftol": 0, "maxfev": 5000}
            found = root(lambda x: self.grad(x[None])[0], near, method="df-sane", options=options)
        return np.asarray(found.x)

    def _value_and_gradient(self, x: Array) -> tuple[float, Array]:
        return float(self.potential(x[None])[0]), self.grad(x[None])[0]

    @property
    def seeds_per_tile(self) -> int:
        """How many seeds share each call of `grad`, so that matrix products have rows to work on."""
        return SEEDS_PER_TILE

    @property
    def bytes_held(self) -> int:
        """The memory that the target's own arrays take, known without building them."""
        return 8 * self.d

    @property
    def bytes_working(self) -> int:
        """The memory that a compiled gradient may take beyond `bytes_held`, on any processor."""
        return 0

    def identity(self) -> dict[str, Any]:
        """What a store must agree on, as JSON and the same for every d. A file is named by its content."""
        return {"kind": self.kind, **self.model_dump(mode="json", exclude={"d"})}


class BoundedTarget(Target):
    """A family whose Hessian lies between a chosen m and L for every d."""

    m: Positive = 1.0
    L: Positive = 10.0

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        require_order(self.m, self.L)
        return self
