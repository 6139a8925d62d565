"""A gradient on arrays, from Python or from Numba, as a C function that the stepping loop can call."""

import ctypes
from collections.abc import Callable
from functools import cache
from typing import Any

import numba
import numpy as np

from ubusweep.kernels.compiling import OPTIONS
from ubusweep.kernels.forces import EXTERNAL_SIGNATURE, SUCCESS, External
from ubusweep.metrics import Array

_DOUBLE = np.dtype(np.float64)


@cache
def _wrap_jitted(grad: Any) -> Any:
    def wrapper(rows: int, x: Any, g: Any, pitch: int, chains: int, d: int) -> int:
        shape, lanes = (chains, d), chains * d
        positions, gradients = numba.carray(x, (rows, pitch)), numba.carray(g, (rows, pitch))
        try:
            for level in range(rows):
                gradients[level, :lanes].reshape(shape)[:] = grad(positions[level, :lanes].reshape(shape))
        except Exception:
            return 0
        return SUCCESS

    return numba.cfunc(EXTERNAL_SIGNATURE, **OPTIONS)(wrapper)


class ArrayGradient:
    """A function of an array (n, d), bound to positions x and gradients g of shape (levels, chains, d).

    One that Numba has compiled runs with no return to Python. With a single level, a result is used up
    before the next call, so the loop reads it where it lies.
    """

    def __init__(self, grad: Callable[[Array], Array], x: Array, g: Array) -> None:
        levels, chains, d = x.shape
        # Levels lie apart if their lanes are padded, and are then gathered by a copy on each call.
        views: list[tuple[Array, ...]] = [(x[:rows], g[:rows]) for rows in range(levels + 1)]
        views = [tuple(a.reshape(-1, d) if a.flags.c_contiguous else a for a in pair) for pair in views]
        failures: list[BaseException] = []
        held: list[Array | None] = [None]
        lent = np.zeros(1, np.intp)
        slot, first, shape, contiguous = lent.data, x[0], (chains, d), np.ascontiguousarray

        def fill(rows: int) -> int:
            try:
                positions, gradients = views[rows]
                if positions.ndim == 2:
                    gradients[...] = grad(positions)
                else:
                    gradients[...] = grad(positions.reshape(-1, d)).reshape(gradients.shape)
            except BaseException as error:  # nothing can be raised through compiled code
                failures.append(error)
                return 0
            return SUCCESS

        def lend(rows: int) -> int:
            try:
                held[0] = None  # so that the next result can reuse memory that is in the cache
                result = contiguous(grad(first), _DOUBLE)
                if result.shape != shape:
                    raise ValueError(f"grad gave shape {result.shape} for x of shape {shape}")
                held[0], slot[0] = result, id(result)
            except BaseException as error:
                failures.append(error)
                return 0
            return SUCCESS

        self._fill, self._failures, self._levels, self._held, self._g = fill, failures, levels, held, g
        if numba.extending.is_jitted(grad):
            address = _wrap_jitted(grad).address
        else:  # declaring only the first argument saves converting the rest on every call
            self._callback = ctypes.CFUNCTYPE(ctypes.c_ssize_t, ctypes.c_ssize_t)(
                fill if levels > 1 else lend
            )
            address = ctypes.cast(self._callback, ctypes.c_void_p).value
        self.field = External(address, chains, d, lent)

    def settle(self) -> None:
        """Copy a lent result to g, since a model may reuse its array before the loop goes on."""
        if self._held[0] is not None:
            self._g[0] = self._held[0]
        self._held[0], self.field.lent[0] = None, 0

    def failure(self) -> BaseException:
        """Why the last call did not succeed. Compiled code loses its exception, so it is called again."""
        if not self._failures:
            self._fill(self._levels)
        # With nothing caught, a signal arrived in the moment before the callback's `try`.
        return self._failures.pop() if self._failures else KeyboardInterrupt()
