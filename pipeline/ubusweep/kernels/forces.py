"""The kinds of gradient that the stepping loop can use.

A separable one is worked out lane by lane where it is needed, which is always at the x of the last kick.
Any other fills an array of gradients when the program says so. With few registers, so does `LogCosh` for
its tanh, a block of lanes at a time.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import carray
from numba.extending import overload
from numpy.typing import NDArray

from ubusweep.kernels.calls import call_c, call_python, numbers_of
from ubusweep.kernels.compiling import FEW_REGISTERS, UNCOUNTED, inline
from ubusweep.kernels.elementary import fill_tanh, tanh
from ubusweep.kernels.lanes import WIDTH, fma, load_register, row, shifted
from ubusweep.kernels.projections import Projected, fill_projected
from ubusweep.kernels.sign_sums import Cosines, fill_cosines
from ubusweep.metrics import Array

_INLINED = UNCOUNTED | {"forceinline": True}


class CompiledFailure(Exception):
    """A `Compiled` gradient raised something, which a C function cannot pass on."""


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
    dgemm: int
    chains: int


class SignSums(NamedTuple):
    """The gradient of a potential of `Cosines`, for that many chains in each level."""

    potential: Cosines
    chains: int


class Compiled(NamedTuple):
    """The address of a C function of (levels, x, g, pitch, chains, d) that returns whether it succeeded."""

    address: int
    chains: int
    d: int


class Interpreted(NamedTuple):
    """The `id` of a Python function of the number of levels.

    It returns an array of their gradients, with `size` numbers for each, and keeps it alive. `lent` holds
    that array's `id` while it is to be read.
    """

    function: int
    size: int
    lent: NDArray[np.intp]


SeparableForce = Diagonal | LogCosh


def source(field: Any, level: int, stored: Any) -> Any:
    """In compiled code, what `force` needs of a level: first of all, where its gradients lie."""


def force(field: Any, x: Any, gradients: Any, lane: int) -> Any:
    """In compiled code, the gradient at a register of lanes x, divided by `unit`."""


def unit(field: Any) -> Any:
    """In compiled code, a factor that `force` leaves to the kick, which saves a product in each lane."""


def refresh(field: Any, levels: int, x: Any, stored: Any, pitch: int, turn: int, lanes: Any) -> Any:
    """In compiled code, bring what the first levels store up to date, at that turn of a period.

    The lanes are (start, stop), and are all of them unless the field is separable.
    """


def _own_row(field: Any, level: Any, stored: Any) -> Any:
    return (stored,)


def _lent_array(field: Any, level: Any, stored: Any) -> Any:
    """A lent array has no padding, so its last few numbers are copied to the stored row."""
    if not field.lent[0]:
        return stored, stored, 0
    numbers, size = shifted(numbers_of(field.lent[0]), level * field.size), field.size
    whole = size - size % WIDTH
    for lane in range(whole, size):
        stored[lane] = numbers[lane]
    return numbers, stored, whole


@overload(source, jit_options=_INLINED)
def _source(field: Any, level: Any, stored: Any) -> Any:
    return _lent_array if field.instance_class is Interpreted else _own_row


def _diagonal(field: Any, x: Any, gradients: Any, lane: Any) -> Any:
    return load_register(row(field.eigenvalues, 0), lane) * x


def _log_cosh(field: Any, x: Any, gradients: Any, lane: Any) -> Any:
    term = load_register(gradients[0], lane) if FEW_REGISTERS else tanh(x, field.sharpness, field.shift)
    return fma(term, field.height / field.m, x)


def _stored(field: Any, x: Any, gradients: Any, lane: Any) -> Any:
    return load_register(gradients[0], lane)


def _lent_or_stored(field: Any, x: Any, gradients: Any, lane: Any) -> Any:
    lent, stored, whole = gradients
    return load_register(lent if lane < whole else stored, lane)


@overload(force, jit_options=_INLINED)
def _force(field: Any, x: Any, gradients: Any, lane: Any) -> Any:
    kinds = {Diagonal: _diagonal, LogCosh: _log_cosh, Interpreted: _lent_or_stored}
    return kinds.get(field.instance_class, _stored)


def _least_curvature(field: Any) -> Any:
    return field.m


def _one(field: Any) -> Any:
    return 1.0


@overload(unit, jit_options=_INLINED)
def _unit(field: Any) -> Any:
    return _least_curvature if field.instance_class is LogCosh else _one


@inline
def _fill_rows(field: Any, x: Any, stored: Any, shape: Any, turn: int) -> None:
    fill_projected(field.potential, field.dgemm, carray(x, shape), carray(stored, shape), field.chains, turn)


def _multiply(field: Any, levels: Any, x: Any, stored: Any, pitch: Any, turn: Any, lanes: Any) -> Any:
    _fill_rows(field, x, stored, (levels, pitch), turn)


@inline
def _fill_sines(field: Any, x: Any, stored: Any, shape: Any) -> None:
    fill_cosines(field.potential, carray(x, shape), carray(stored, shape), field.chains)


def _sum_sines(field: Any, levels: Any, x: Any, stored: Any, pitch: Any, turn: Any, lanes: Any) -> Any:
    _fill_sines(field, x, stored, (levels, pitch))


def _call_compiled(field: Any, levels: Any, x: Any, stored: Any, pitch: Any, turn: Any, lanes: Any) -> Any:
    if not call_c(field.address, (levels, x, stored, pitch, field.chains, field.d)):
        raise CompiledFailure


def _call_interpreted(field: Any, levels: Any, x: Any, stored: Any, pitch: Any, turn: Any, lanes: Any) -> Any:
    field.lent[0] = call_python(field.function, levels)


def _store_tanh(field: Any, levels: Any, x: Any, stored: Any, pitch: Any, turn: Any, lanes: Any) -> Any:
    for level in range(levels):
        start, count = level * pitch + lanes[0], lanes[1] - lanes[0]
        fill_tanh(shifted(x, start), shifted(stored, start), count, field.sharpness, field.shift)


def _nothing(field: Any, levels: Any, x: Any, stored: Any, pitch: Any, turn: Any, lanes: Any) -> Any:
    pass


@overload(refresh, jit_options=_INLINED)
def _refresh(field: Any, levels: Any, x: Any, stored: Any, pitch: Any, turn: Any, lanes: Any) -> Any:
    kinds = {
        LogCosh: _store_tanh if FEW_REGISTERS else _nothing,
        Products: _multiply,
        SignSums: _sum_sines,
        Compiled: _call_compiled,
        Interpreted: _call_interpreted,
    }
    return kinds.get(field.instance_class, _nothing)
