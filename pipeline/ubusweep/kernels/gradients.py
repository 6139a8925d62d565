"""Gradients as C functions, so that the stepping loop is compiled once and calls any of them by address.

Each takes (rows, x, g, parameters, pitch, start, stop), fills lanes start to stop of that many rows of g,
and returns `SUCCESS`.
"""

import ctypes
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import types
from numba.extending import intrinsic

from ubusweep.kernels.compiling import OPTIONS, c_function
from ubusweep.kernels.elementary import tanh
from ubusweep.kernels.lanes import WIDTH, fma, load, store
from ubusweep.metrics import Array

SUCCESS = 0x600D  # not 0 or 1: a callback that is interrupted returns whatever was in a register
_NUMBERS = types.CPointer(types.float64)
_SIGNATURE = types.intp(types.intp, _NUMBERS, _NUMBERS, _NUMBERS, types.intp, types.intp, types.intp)


class CompiledGradient(NamedTuple):
    """A `separable` one works on any range of lanes; the others need all of them at once."""

    address: int
    parameters: Array
    separable: bool


@intrinsic
def call_gradient(typer: Any, address: Any, arguments: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = context.get_function_pointer_type(types.ExternalFunctionPointer(_SIGNATURE, None))
        unpacked = [builder.extract_value(values[1], index) for index in range(len(arguments))]
        return builder.call(builder.inttoptr(values[0], pointer), unpacked)

    return types.intp(address, types.Tuple(_SIGNATURE.args)), emit


def _diagonal(rows: int, x: Any, g: Any, eigenvalues: Any, pitch: int, start: int, stop: int) -> int:
    for offset in range(0, rows * pitch, pitch):
        for lane in range(start, stop, WIDTH):
            store(g, offset + lane, load(eigenvalues, lane) * load(x, offset + lane))
    return SUCCESS


def _log_cosh(rows: int, x: Any, g: Any, parameters: Any, pitch: int, start: int, stop: int) -> int:
    m, height, sharpness, shift = parameters[0], parameters[1], parameters[2], parameters[3]
    for offset in range(0, rows * pitch, pitch):
        for lane in range(offset + start, offset + stop, WIDTH):
            at = load(x, lane)
            store(g, lane, fma(tanh((at - shift) * sharpness), height, at * m))
    return SUCCESS


def diagonal_gradient(eigenvalues: Array) -> CompiledGradient:
    """λx, with one λ for each lane."""
    padded = np.concatenate([eigenvalues, np.ones(-len(eigenvalues) % WIDTH)])
    return CompiledGradient(c_function(_diagonal, _SIGNATURE).address, padded, separable=True)


def log_cosh_gradient(m: float, height: float, sharpness: float, shift: float) -> CompiledGradient:
    """mx + height·tanh(sharpness·(x - shift))."""
    parameters = np.array([m, height, sharpness, shift], float)
    return CompiledGradient(c_function(_log_cosh, _SIGNATURE).address, parameters, separable=True)


@cache
def _wrap_jitted(grad: Any) -> Any:
    def wrapper(rows: int, x: Any, g: Any, sizes: Any, pitch: int, start: int, stop: int) -> int:
        shape = int(sizes[0]), int(sizes[1])
        lanes = shape[0] * shape[1]
        positions, gradients = numba.carray(x, (rows, pitch)), numba.carray(g, (rows, pitch))
        try:
            for level in range(rows):
                gradients[level, :lanes].reshape(shape)[:] = grad(positions[level, :lanes].reshape(shape))
        except Exception:
            return 0
        return SUCCESS

    return numba.cfunc(_SIGNATURE, **OPTIONS)(wrapper)


class ArrayGradient:
    """A function of an array (n, d), bound to positions x and gradients g of shape (levels, chains, d).

    One that Numba has compiled runs with no return to Python.
    """

    def __init__(self, grad: Callable[[Array], Array], x: Array, g: Array) -> None:
        levels, chains, d = x.shape
        views = [(x[:rows], g[:rows], g[:rows].shape) for rows in range(levels + 1)]
        failures: list[BaseException] = []

        def fill(rows: int) -> int:
            try:
                positions, gradients, shape = views[rows]
                gradients[...] = grad(positions.reshape(-1, d)).reshape(shape)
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
        self.compiled = CompiledGradient(address, np.array([chains, d], float), separable=False)

    def failure(self) -> BaseException:
        """Why the last call did not succeed. Compiled code loses its exception, so it is called again."""
        if not self._failures:
            self._fill(self._levels)
        # With nothing caught, a signal arrived in the moment before the callback's `try`.
        return self._failures.pop() if self._failures else KeyboardInterrupt()
