"""Calls out of compiled code. They take addresses, so that one cached loop serves every user's gradient."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

NUMBERS = types.CPointer(types.float64)
C_SIGNATURE = types.intp(types.intp, NUMBERS, NUMBERS, types.intp, types.intp, types.intp)


@intrinsic
def call_c(typer: Any, address: Any, arguments: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = context.get_function_pointer_type(types.ExternalFunctionPointer(C_SIGNATURE, None))
        unpacked = [builder.extract_value(values[1], index) for index in range(len(arguments))]
        return builder.call(builder.inttoptr(values[0], pointer), unpacked)

    return types.intp(address, types.Tuple(C_SIGNATURE.args)), emit


@intrinsic
def call_python(typer: Any, identity: Any, number: Any) -> Any:
    """`id(function(number))`, for the function with that `id`. What it raises reaches the kernel's caller.

    The kernel must keep the GIL.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        python = context.get_python_api(builder)
        argument = python.long_from_ssize_t(values[1])
        result = python.call_function_objargs(builder.inttoptr(values[0], python.pyobj), [argument])
        python.decref(argument)
        python.decref(result)  # it passes over a null
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, result)):
            context.call_conv.return_exc(builder)
        return builder.ptrtoint(result, values[0].type)

    return types.intp(types.intp, types.intp), emit


@intrinsic
def numbers_of(typer: Any, identity: Any) -> Any:
    """`PyArray_DATA` of the array with that `id`: the pointer that follows the header of every object."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        place = builder.add(values[0], values[0].type(object.__basicsize__))
        return builder.load(builder.inttoptr(place, context.get_value_type(NUMBERS).as_pointer()))

    return NUMBERS(identity), emit
