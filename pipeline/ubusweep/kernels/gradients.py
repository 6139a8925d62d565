"""A gradient on arrays, from Python or from Numba, in a form that the stepping loop can call."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numba
import numpy as np

from ubusweep.kernels.calls import C_SIGNATURE
from ubusweep.kernels.compiling import OPTIONS
from ubusweep.kernels.forces import Compiled, CompiledFailure, Interpreted
from ubusweep.metrics import Array

Gradient = Callable[[Array], Array]


def _misshapen(result: Any, x: Array) -> ValueError:
    return ValueError(
        f"grad gave a {type(result).__name__} of shape {np.shape(result)} for x of shape {x.shape}"
    )


def evaluate(grad: Gradient, x: Array) -> Array:
    """A result of another shape is refused, since an assignment would broadcast it."""
    if getattr(result := grad(x), "shape", None) != x.shape:
        raise _misshapen(result, x)
    return result


@cache
def _wrap_jitted(grad: Any) -> Any:
    @numba.njit(**OPTIONS)
    def fill(x: Array, g: Array) -> None:
        result = grad(x)
        if result.shape != x.shape:
            raise ValueError
        g[:] = result

    def wrapper(rows: int, x: Any, g: Any, pitch: int, chains: int, d: int) -> int:
        shape, lanes = (chains, d), chains * d
        positions, gradients = numba.carray(x, (rows, pitch)), numba.carray(g, (rows, pitch))
        try:
            for level in range(rows):
                fill(positions[level, :lanes].reshape(shape), gradients[level, :lanes].reshape(shape))
        except Exception:
            return 0
        return 1

    return numba.cfunc(C_SIGNATURE, **OPTIONS)(wrapper)


def _lender(grad: Gradient, x: Array, held: list[Array | None]) -> Callable[[int], Array]:
    (chains, d), contiguous, double = x.shape[1:], np.ascontiguousarray, x.dtype
    # Levels lie apart if their lanes are padded, and several chains are then gathered on each call.
    views = [x[:levels] for levels in range(len(x) + 1)]
    views = [view.reshape(-1, d) if view.flags.c_contiguous else view for view in views]
    calls = [(view, view.ndim > 2, (levels * chains, d)) for levels, view in enumerate(views)]

    def lend(levels: int) -> Array:
        held[0] = None  # so that the next result can reuse memory that is in the cache
        positions, apart, shape = calls[levels]
        if apart:
            positions = positions.reshape(shape)
        result = contiguous(given := grad(positions), double)
        if result.shape != shape:
            raise _misshapen(given, positions)
        held[0] = result
        return result

    return lend


class ArrayGradient:
    """A function of an array (n, d), bound to positions x and gradients g of shape (levels, chains, d).

    One that Numba has compiled runs with no return to Python. Any other's result is used up before the
    next call, so the loop reads it where it lies.
    """

    def __init__(self, grad: Gradient, x: Array, g: Array, carried: bool) -> None:
        """`carried` says that a program may begin with the last one's gradient."""
        self._g, self._held, self._lent = g, list[Array | None]([None]), np.zeros(1, np.intp)
        self._carried = carried
        self._function = _lender(grad, x, self._held)
        self.field = (
            Compiled(_wrap_jitted(grad).address, *x.shape[1:])
            if numba.extending.is_jitted(grad)
            else Interpreted(id(self._function), x[0].size, self._lent)
        )

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Afterwards a carried gradient is in g, since a model may reuse a lent array in the meantime."""
        try:
            yield
            if self._carried and self._held[0] is not None:  # a period's last call takes every level
                self._g[:] = self._held[0].reshape(self._g.shape)
        except CompiledFailure:
            self._function(len(self._g))  # from Python, it raises what was lost
            raise
        finally:
            self._held[0], self._lent[0] = None, 0
