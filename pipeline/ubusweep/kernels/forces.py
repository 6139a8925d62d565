"""The kinds of gradient that the stepping loop can use.

A separable one is worked out lane by lane where it is needed, which is always at the x of the last kick.
Any other fills an array of gradients when the program says so.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import carray, types
from numba.extending import intrinsic, overload
from numpy.typing import NDArray

from ubusweep.kernels.compiling import OPTIONS
from ubusweep.kernels.elementary import tanh
from ubusweep.kernels.lanes import WIDTH, fma, load, row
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
    """A C function of (levels, x, g, pitch, chains, d) that returns `SUCCESS`.

    If there is one level, it may put the `id` of a NumPy array in `lent`, to be read in place of g.
    """

    address: int
    chains: int
    d: int
    lent: NDArray[np.intp]


SeparableForce = Diagonal | LogCosh


def source(field: Any, stored: Any) -> Any:
    """In compiled code, what `force` needs of a level whose row of stored gradients is given."""


def force(field: Any, x: Any, gradients: Any, lane: int) -> Any:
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


@intrinsic
def _numbers_of(typer: Any, identity: Any) -> Any:
    """`PyArray_DATA` of the array with that `id`: the pointer that follows the header of every object."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        place = builder.add(values[0], values[0].type(object.__basicsize__))
        return builder.load(builder.inttoptr(place, context.get_value_type(_NUMBERS).as_pointer()))

    return _NUMBERS(identity), emit


def _own_row(field: Any, stored: Any) -> Any:
    return stored


def _lent_array(field: Any, stored: Any) -> Any:
    """A lent array has no padding, so its last few numbers are copied to the stored row."""
    if not field.lent[0]:
        return stored, stored, 0
    numbers, size = _numbers_of(field.lent[0]), field.chains * field.d
    whole = size - size % WIDTH
    for lane in range(whole, size):
        stored[lane] = numbers[lane]
    return numbers, stored, whole


@overload(source, jit_options=_INLINED)
def _source(field: Any, stored: Any) -> Any:
    return _lent_array if field.instance_class is External else _own_row


def _diagonal(field: Any, x: Any, gradients: Any, lane: Any) -> Any:
    return load(row(field.eigenvalues, 0), lane) * x


def _log_cosh(field: Any, x: Any, gradients: Any, lane: Any) -> Any:
    return fma(tanh((x - field.shift) * field.sharpness), field.height, x * field.m)


def _stored(field: Any, x: Any, gradients: Any, lane: Any) -> Any:
    return load(gradients, lane)


def _lent_or_stored(field: Any, x: Any, gradients: Any, lane: Any) -> Any:
    lent, stored, whole = gradients
    return load(lent if lane < whole else stored, lane)


@overload(force, jit_options=_INLINED)
def _force(field: Any, x: Any, gradients: Any, lane: Any) -> Any:
    kinds = {Diagonal: _diagonal, LogCosh: _log_cosh, Products: _stored, External: _lent_or_stored}
    return kinds[field.instance_class]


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
