"""A gradient on arrays, from Python or from Numba, as a C function that the stepping loop can call."""

import ctypes
from collections.abc import Callable
from functools import cache
from typing import Any

import numba

from ubusweep.kernels.compiling import OPTIONS
from ubusweep.kernels.forces import EXTERNAL_SIGNATURE, SUCCESS, External
from ubusweep.metrics import Array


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

    One that Numba has compiled runs with no return to Python.
    """

    def __init__(self, grad: Callable[[Array], Array], x: Array, g: Array) -> None:
        levels, chains, d = x.shape
        # Levels lie apart if their lanes are padded, and are then gathered by a copy on each call.
        views: list[tuple[Array, ...]] = [(x[:rows], g[:rows]) for rows in range(levels + 1)]
        views = [tuple(a.reshape(-1, d) if a.flags.c_contiguous else a for a in pair) for pair in views]
        failures: list[BaseException] = []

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

        self._fill, self._failures, self._levels = fill, failures, levels
        if numba.extending.is_jitted(grad):
            address = _wrap_jitted(grad).address
        else:  # declaring only the first argument saves converting the rest on every call
            self._callback = ctypes.CFUNCTYPE(ctypes.c_ssize_t, ctypes.c_ssize_t)(fill)
            address = ctypes.cast(self._callback, ctypes.c_void_p).value
        self.field = External(address, chains, d)

    def failure(self) -> BaseException:
        """Why the last call did not succeed. Compiled code loses its exception, so it is called again."""
        if not self._failures:
            self._fill(self._levels)
        # With nothing caught, a signal arrived in the moment before the callback's `try`.
        return self._failures.pop() if self._failures else KeyboardInterrupt()
