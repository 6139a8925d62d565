"""A Numba type for 16 numbers that are operated on together, on any processor.

LLVM will not vectorise a loop around another loop, and its run-time checks cost as much as a short loop
does. Code written with `Lanes` is always vector code. Operators and the functions below take plain
numbers too, so that a formula is written once for both.
"""

import ctypes
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from ubusweep.kernels.compiling import FEW_REGISTERS, inline

WIDTH = 16
PART = WIDTH // 2 if FEW_REGISTERS else WIDTH
"""How many lanes to take at once where a short formula has many operands."""
REGISTER = PART // 2
"""How many float64 lanes a vector register holds."""
ALIGNMENT = 64


class Lanes(types.Type):
    def __init__(self, dtype: Any, width: int = WIDTH) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(name=f"Lanes({dtype}, {width})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(
            manager, lanes, ir.VectorType(manager.lookup(lanes.dtype).get_value_type(), lanes.width)
        )


def aligned_zeros(shape: tuple[int, ...], dtype: Any = np.float64) -> Any:
    """An array that starts on a cache line."""
    raw: Any = np.zeros(math.prod(shape) + ALIGNMENT, dtype)
    return np.ndarray(shape, dtype, raw, -ctypes.addressof(ctypes.c_char.from_buffer(raw)) % ALIGNMENT)


@inline
def aligned_empty(rows: int, columns: int) -> Any:
    """In compiled code, a float64 array that starts on a cache line."""
    raw = np.empty(rows * columns + ALIGNMENT // 8)
    start = -np.intp(raw.ctypes.data) % ALIGNMENT // 8
    return raw[start : start + rows * columns].reshape(rows, columns)


@inline
def chain_starts(rows: Any, first: int, last: int, d: int) -> Any:
    """In compiled code, where those chains start, in each row in turn."""
    starts = np.empty((len(rows), last - first), np.intp)
    for index in range(len(rows)):
        for chain in range(first, last):
            starts[index, chain - first] = index * rows.shape[1] + chain * d
    return starts.ravel()


def padded_length(length: int, unit: int = WIDTH) -> int:
    return -(-length // unit) * unit


def padded(table: Any) -> Any:
    """The table with rows of zeros, up to a whole number of lanes."""
    result = aligned_zeros((padded_length(len(table)), *table.shape[1:]))
    result[: len(table)] = table
    return result


def _common(*operands: Any) -> Any:
    """Plain numbers take the type of the lanes beside them, or else of the first operand."""
    lanes = {operand for operand in operands if isinstance(operand, Lanes)}
    if len(lanes) > 1:
        raise TypeError(f"mixed lanes: {lanes}")
    return lanes.pop() if lanes else types.unliteral(operands[0])


def _element(numba_type: Any) -> Any:
    return numba_type.dtype if isinstance(numba_type, Lanes) else numba_type


def _with_element(numba_type: Any, dtype: Any) -> Any:
    return Lanes(dtype, numba_type.width) if isinstance(numba_type, Lanes) else dtype


def _operands(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """The arguments as values of the return type."""
    result, values = signature.return_type, []
    for value, given in zip(arguments, signature.args, strict=True):
        if not isinstance(given, Lanes):
            value = context.cast(builder, value, given, _element(result))
            if isinstance(result, Lanes):
                empty = context.get_value_type(result)(ir.Undefined)
                first = builder.insert_element(empty, value, ir.IntType(32)(0))
                value = builder.shuffle_vector(
                    first, empty, ir.VectorType(ir.IntType(32), result.width)(None)
                )
        values.append(value)
    return values


def _define_operator(function: Any, for_floats: str, for_signed: str, for_unsigned: str) -> None:
    @type_callable(function)
    def infer(context: Any) -> Callable[..., Any]:
        return lambda a, b: _common(a, b) if Lanes in (type(a), type(b)) else None

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        dtype = signature.return_type.dtype
        name = for_floats if dtype in types.real_domain else for_signed if dtype.signed else for_unsigned
        return getattr(builder, name)(*_operands(context, builder, signature, arguments))

    for pair in ((Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes)):
        lower_builtin(function, *pair)(emit)


_define_operator(operator.add, "fadd", "add", "add")
_define_operator(operator.sub, "fsub", "sub", "sub")
_define_operator(operator.mul, "fmul", "mul", "mul")
_define_operator(operator.truediv, "fdiv", "", "")
_define_operator(operator.and_, "", "and_", "and_")
_define_operator(operator.or_, "", "or_", "or_")
_define_operator(operator.xor, "", "xor", "xor")
_define_operator(operator.lshift, "", "shl", "shl")
_define_operator(operator.rshift, "", "ashr", "lshr")


def _call_llvm(name: str) -> Callable[..., Any]:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        result, values = signature.return_type, _operands(context, builder, signature, arguments)
        suffix = (f"v{result.width}" if isinstance(result, Lanes) else "") + f"f{_element(result).bitwidth}"
        shape = ir.FunctionType(values[0].type, [value.type for value in values])
        return builder.call(cgutils.get_or_insert_function(builder.module, shape, f"{name}.{suffix}"), values)

    return emit


@intrinsic
def fma(typer: Any, a: Any, b: Any, c: Any) -> Any:
    """a·b + c, with one rounding where the processor can."""
    return _common(a, b, c)(a, b, c), _call_llvm("llvm.fmuladd")


@intrinsic
def splat(typer: Any, a: Any) -> Any:
    """One number in every lane."""
    return Lanes(a)(a), lambda *arguments: _operands(*arguments)[0]


@intrinsic
def sqrt(typer: Any, a: Any) -> Any:
    return a(a), _call_llvm("llvm.sqrt")


@intrinsic
def rint(typer: Any, a: Any) -> Any:
    return a(a), _call_llvm("llvm.rint")


@intrinsic
def clip(typer: Any, a: Any, low: Any, high: Any) -> Any:
    """NaN stays NaN."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value, lowest, highest = _operands(context, builder, signature, arguments)
        value = builder.select(builder.fcmp_ordered(">", lowest, value), lowest, value)
        return builder.select(builder.fcmp_ordered("<", highest, value), highest, value)

    return a(a, low, high), emit


@intrinsic
def reinterpret(typer: Any, a: Any, dtype: Any) -> Any:
    """The same bits as another type of the same size."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(signature.return_type))

    return _with_element(a, dtype.instance_type)(a, dtype), emit


_CONVERSIONS = {
    (types.int32, types.float32): "sitofp",
    (types.float32, types.float64): "fpext",
    (types.float64, types.float64): "bitcast",
    (types.uint32, types.uint64): "zext",
    (types.uint64, types.uint32): "trunc",
}


@intrinsic
def convert(typer: Any, a: Any, dtype: Any) -> Any:
    """The same value as another type."""
    instruction = _CONVERSIONS[_element(a), dtype.instance_type]

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(arguments[0], context.get_value_type(signature.return_type))

    return _with_element(a, dtype.instance_type)(a, dtype), emit


@intrinsic
def row(typer: Any, array: Any, index: Any) -> Any:
    """A pointer to `array[index]`, which unlike a view costs no reference counting."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        fields = context.make_array(array)(context, builder, arguments[0])
        position = context.cast(builder, arguments[1], index, types.intp)
        offset = builder.mul(position, builder.extract_value(fields.strides, 0))
        start = builder.bitcast(fields.data, cgutils.voidptr_t)
        return builder.bitcast(builder.gep(start, [offset]), fields.data.type)

    return types.CPointer(array.dtype)(array, index), emit


@intrinsic
def shifted(typer: Any, pointer: Any, start: Any) -> Any:
    """A pointer to `pointer[start]`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.gep(arguments[0], [arguments[1]])

    return pointer(pointer, types.intp), emit


def _address(context: Any, builder: Any, pointer: Any, arguments: Any, width: int = WIDTH) -> Any:
    vector = context.get_value_type(Lanes(pointer.dtype, width))
    return builder.bitcast(builder.gep(arguments[0], [arguments[1]]), vector.as_pointer())


def _load(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    pointer, width = signature.args[0], signature.return_type.width
    return builder.load(_address(context, builder, pointer, arguments, width), align=1)


def _loader(width: int) -> Any:
    def load(typer: Any, pointer: Any, start: Any) -> Any:
        return Lanes(pointer.dtype, width)(pointer, types.intp), _load

    return intrinsic(load)


load, load_part, load_register, load_four, load_eight = map(_loader, (WIDTH, PART, REGISTER, 4, 8))


@intrinsic
def four_sums(typer: Any, vectors: Any) -> Any:
    """The sum of each of four registers, taken in pairs, as a vector of four."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def add(one: Any, other: Any, *picks: list[int]) -> Any:
            places = ir.VectorType(ir.IntType(32), len(picks[0]))
            return builder.fadd(*(builder.shuffle_vector(one, other, places(pick)) for pick in picks))

        def merge(one: Any, other: Any, gap: int) -> Any:
            """Sums of lanes that far apart, from each vector in turn."""
            lower = [(lane & ~gap) + REGISTER * bool(lane & gap) for lane in range(REGISTER)]
            return add(one, other, lower, [place + gap for place in lower])

        a, b, c, d = cgutils.unpack_tuple(builder, arguments[0])
        sums = merge(merge(a, b, 1), merge(c, d, 1), 2)
        return sums if REGISTER == 4 else add(sums, sums, [0, 1, 2, 3], [4, 5, 6, 7])

    return Lanes(types.float64, 4)(vectors), emit


@intrinsic
def registers(typer: Any, a: Any) -> Any:
    """The lanes as a tuple of vectors of `REGISTER`."""
    result = types.UniTuple(Lanes(a.dtype, REGISTER), a.width // REGISTER)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        places, (value,) = ir.VectorType(ir.IntType(32), REGISTER), arguments
        picks = (places(list(range(start, start + REGISTER))) for start in range(0, a.width, REGISTER))
        return context.make_tuple(
            builder, result, [builder.shuffle_vector(value, value, each) for each in picks]
        )

    return result(a), emit


@intrinsic
def zero_register(typer: Any) -> Any:
    return Lanes(types.float64, REGISTER)(), lambda *_: ir.VectorType(ir.DoubleType(), REGISTER)(None)


@intrinsic
def one_lane(typer: Any, a: Any, index: Any) -> Any:
    return a.dtype(a, types.intp), lambda context, builder, _, arguments: builder.extract_element(*arguments)


@intrinsic
def store(typer: Any, pointer: Any, start: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, pointer, arguments, value.width), align=1)

    return types.void(pointer, types.intp, Lanes(pointer.dtype, value.width)), emit


@intrinsic
def align_stack(typer: Any) -> Any:
    """Make LLVM align the vectors that it spills. Otherwise it may leave them across cache lines."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        with builder.goto_entry_block():
            slot = builder.alloca(ir.IntType(8))
        slot.align = ALIGNMENT
        builder.asm(ir.FunctionType(ir.VoidType(), [slot.type]), "", "r", [slot], side_effect=True)

    return types.void(), emit


@intrinsic
def prefetch(typer: Any, pointer: Any, start: Any) -> Any:
    """Ask for the float64 lanes at `start` to be brought into the cache."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        word = ir.IntType(32)
        address = builder.bitcast(_address(context, builder, pointer, arguments), cgutils.voidptr_t)
        shape = ir.FunctionType(ir.VoidType(), [address.type, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        for offset in range(0, 8 * WIDTH, ALIGNMENT):
            builder.call(function, [builder.gep(address, [word(offset)]), word(0), word(3), word(1)])

    return types.void(pointer, types.intp), emit
