"""The kinds of gradient that the stepping loop can use.

A separable one is worked out lane by lane where it is needed, which is always at the x of the last kick.
Any other fills an array of gradients when the program says so.
"""

from typing import Any, NamedTuple

from numba import carray, types
from numba.extending import intrinsic, overload

from ubusweep.kernels.compiling import OPTIONS
from ubusweep.kernels.elementary import tanh
from ubusweep.kernels.lanes import fma, load, row
from ubusweep.kernels.projections import Projected, fill_projected
from ubusweep.metrics import Array

SUCCESS = 0x600D  # not 0 or 1: a callback that is interrupted returns whatever was in a register
_INLINED = OPTIONS | {"forceinline": True}
_NUMBERS = types.CPointer(types.float64)
EXTERNAL_SIGNATURE = types.intp(types.intp, _NUMBERS, _NUMBERS, types.intp, types.intp, types.intp)


class Diagonal(NamedTuple):
    """λx, with one λ for each lane, padded to whole `Lanes`."""

    eigenvalues: Array


class LogCosh(NamedTuple):
    """mx + height·tanh(sharpness·(x - shift))."""

    m: float
    height: float
    sharpness: float
    shift: float


class Products(NamedTuple):
    """The gradient of a `Projected` potential, for that many chains in each level."""

    potential: Projected
    chains: int


class External(NamedTuple):
    """A C function of (levels, x, g, pitch, chains, d) that returns `SUCCESS`."""

    address: int
    chains: int
    d: int


SeparableForce = Diagonal | LogCosh


def force(field: Any, x: Any, stored: Any, lane: int) -> Any:
    """In compiled code, the gradient at the lanes x."""


def refresh(field: Any, levels: int, x: Any, stored: Any, pitch: int) -> Any:
    """In compiled code, bring the stored gradients of the first levels up to date."""


@intrinsic
def _call(typer: Any, address: Any, arguments: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = context.get_function_pointer_type(types.ExternalFunctionPointer(EXTERNAL_SIGNATURE, None))
        unpacked = [builder.extract_value(values[1], index) for index in range(len(arguments))]
        return builder.call(builder.inttoptr(values[0], pointer), unpacked)

    return types.intp(address, types.Tuple(EXTERNAL_SIGNATURE.args)), emit


def _diagonal(field: Any, x: Any, stored: Any, lane: Any) -> Any:
    return load(row(field.eigenvalues, 0), lane) * x


def _log_cosh(field: Any, x: Any, stored: Any, lane: Any) -> Any:
    return fma(tanh((x - field.shift) * field.sharpness), field.height, x * field.m)


def _stored(field: Any, x: Any, stored: Any, lane: Any) -> Any:
    return load(stored, lane)


@overload(force, jit_options=_INLINED)
def _force(field: Any, x: Any, stored: Any, lane: Any) -> Any:
    return {Diagonal: _diagonal, LogCosh: _log_cosh}.get(field.instance_class, _stored)


def _multiply(field: Any, levels: Any, x: Any, stored: Any, pitch: Any) -> Any:
    fill_projected(field.potential, carray(x, (levels, pitch)), carray(stored, (levels, pitch)), field.chains)
    return SUCCESS


def _call_out(field: Any, levels: Any, x: Any, stored: Any, pitch: Any) -> Any:
    return _call(field.address, (levels, x, stored, pitch, field.chains, field.d))


def _nothing(field: Any, levels: Any, x: Any, stored: Any, pitch: Any) -> Any:
    return SUCCESS


@overload(refresh, jit_options=_INLINED)
def _refresh(field: Any, levels: Any, x: Any, stored: Any, pitch: Any) -> Any:
    return {Products: _multiply, External: _call_out}.get(field.instance_class, _nothing)
